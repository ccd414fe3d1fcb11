"""keel_constraint_schema against Python's jsonschema, and against the JSON Schema test suite."""

import ctypes
import datetime
import gzip
import json
import os
import random
import unittest

import jsonschema
from support import BUILD, Case

ROUNDS = int(os.environ.get("KEEL_TEST_PROGRAMS", 250))
SPELLINGS = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 4}]
NAMES = ["a", "ab", "b", "é", "", "😀"]
SCALARS = [None, True, False, 0, 1, -3, 12, 2.5, -0.125, 'a"b', "1a", "aab", *NAMES]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["a", "^a*b?$", "b$|^é", r"^\d", r"^(?!a)\W?.$", r"^(?=.*b)[^\d\s]+$", "^(ab|😀){1,2}$"]
FORMATS = "date time date-time duration uuid ipv4 ipv6 hostname idn-hostname email uri".split()


def random_value(draw, depth=2):
    kind = draw.randrange(4 if depth else 2)
    if kind < 2:
        return draw.choice(SCALARS)
    values = [random_value(draw, depth - 1) for _ in range(draw.randrange(3))]
    return values if kind == 2 else {draw.choice(NAMES): value for value in values}


def random_schema(draw, depth, is_inside=False):
    """Any keywords may stand beside each other. Only a property or an item refers to the root."""

    def inner():
        return random_schema(draw, depth - 1, True)

    def branches():
        return [random_schema(draw, depth - 1, is_inside) for _ in range(draw.randint(1, 3))]

    makers = {
        "enum": lambda: [random_value(draw) for _ in range(5)],
        "pattern": lambda: draw.choice(PATTERNS),
        "multipleOf": lambda: draw.choice([1, 2, 3, 25]),
        "required": lambda: draw.sample(NAMES, draw.randint(1, 2)),
        "propertyNames": lambda: {"enum": draw.sample(NAMES, 4)},
    }
    for name in "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
        makers[name] = lambda: draw.choice([-100, -3, -0.1, 0, 1e-7, 1, 2.5, 12, 2**53 + 1, 1e300])
    for name in "Length", "Items", "Properties":
        makers["min" + name] = makers["max" + name] = lambda: draw.randrange(4)
    nested = {
        "properties": lambda: {name: inner() for name in draw.sample(NAMES, 3)},
        "prefixItems": lambda: [inner(), inner()],
        "additionalProperties": inner,
        "items": inner,
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], branches),
    }
    if draw.random() < 0.1:
        return draw.choice([False, {"const": random_value(draw)}])
    schema = {name: makers[name]() for name in draw.sample(sorted(makers), draw.randrange(4))}
    for name in draw.sample(sorted(nested), draw.randint(1, 2) if depth else 0):
        schema[name] = nested[name]()
    if draw.random() < 0.7:
        schema["type"] = draw.sample(TYPES, draw.randint(1, 3)) if depth < 2 else TYPES[4:]
    if is_inside and draw.random() < 0.15:
        schema["$ref"] = "#"
    return schema


def is_in_order(value):
    """Whether keel can be sure to take it: an undeclared key must follow the required ones."""
    if isinstance(value, dict):
        return len(value) < 2 and all(map(is_in_order, value.values()))
    return not isinstance(value, list) or all(map(is_in_order, value))


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


@unittest.skipIf(BUILD.name == "address", "a sanitized library cannot be loaded into Python")
class Schemas(Case):
    def setUp(self):
        """A token's id is its byte."""
        super().setUp()
        shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
        hidden = [byte for byte in range(256) if byte not in shown]
        vocabulary = {chr(byte): byte for byte in shown}
        vocabulary |= {chr(256 + i): byte for i, byte in enumerate(hidden)}
        model = {"type": "BPE", "vocab": vocabulary, "merges": []}
        text = json.dumps({"pre_tokenizer": {"type": "ByteLevel"}, "model": model})
        (self.folder / "tokenizer.json").write_text(text)
        self.library = ctypes.PyDLL(BUILD / "libkeel.so")
        for name in "context_new", "load_tokenizer", "constraint_schema", "constraint_mask":
            getattr(self.library, "keel_" + name).restype = ctypes.c_void_p
        self.library.keel_error_message.restype = ctypes.c_char_p
        self.library.keel_constraint_advance.argtypes = ctypes.c_void_p, ctypes.c_int64
        self.library.keel_constraint_advance.restype = ctypes.c_bool
        self.library.keel_constraint_matched.restype = ctypes.c_bool
        self.context = ctypes.c_void_p(self.library.keel_context_new(None))
        self.addCleanup(self.library.keel_context_free, self.context)
        tokenizer = self.library.keel_load_tokenizer(self.context, b"tokenizer.json")
        self.tokenizer = ctypes.c_void_p(tokenizer)
        self.constraint = None

    def takes(self, schema):
        self.library.keel_constraint_free(self.constraint)
        made = self.library.keel_constraint_schema(self.tokenizer, json.dumps(schema).encode())
        self.constraint = ctypes.c_void_p(made)
        self.message = self.library.keel_error_message(self.context).decode()
        self.library.keel_clear_error(self.context)
        return made is not None

    def accepts(self, text):
        self.library.keel_constraint_reset(self.constraint)
        advance = self.library.keel_constraint_advance
        is_read = all(
            advance(self.constraint, byte) for byte in text.encode(errors="surrogatepass")
        )
        return is_read and self.library.keel_constraint_matched(self.constraint)

    def write(self, draw, favorites=b'"""",]]}}\\ab1'):
        """Random bytes that the masks allow. None if they have not ended soon."""
        self.library.keel_constraint_reset(self.constraint)
        text = bytearray()
        while len(text) < 300:
            mask = ctypes.string_at(self.library.keel_constraint_mask(self.constraint), 32)
            bits = int.from_bytes(mask, "little")
            is_matched = self.library.keel_constraint_matched(self.constraint)
            self.assertTrue(bits or is_matched, f"a dead end after {text}")
            if is_matched and (not bits or draw.random() < 0.2):
                return json.loads(text.decode(), object_pairs_hook=without_repeats), text
            liked = [byte for byte in favorites if bits >> byte & 1]
            if not liked or draw.random() < 0.5:
                liked = [byte for byte in range(bits.bit_length()) if bits >> byte & 1]
            text.append(draw.choice(liked))
            self.assertTrue(self.library.keel_constraint_advance(self.constraint, text[-1]))
        return None

    def check_writing(self, schema, draw, count):
        validator = jsonschema.Draft202012Validator(schema)
        written = [each for _ in range(count) if (each := self.write(draw))]
        for value, text in written:
            self.assertTrue(validator.is_valid(value), (schema, text))
        return len(written)

    def test_random_schemas_allow_what_is_valid_and_nothing_else(self):
        taken = written = 0
        for seed in range(ROUNDS):
            draw = random.Random(seed)
            schema = random_schema(draw, 2)
            validator = jsonschema.Draft202012Validator(schema)
            is_taken = self.takes(schema)
            if not is_taken and "no value satisfies" not in self.message:
                self.assertRegex(self.message, "oneOf|too large", schema)
                continue
            for value in (random_value(draw) for _ in range(15)):
                text = json.dumps(value, **draw.choice(SPELLINGS))
                is_accepted, is_valid = is_taken and self.accepts(text), validator.is_valid(value)
                if is_accepted or is_in_order(value):
                    self.assertEqual(is_accepted, is_valid, (schema, text))
            taken += is_taken
            written += self.check_writing(schema, draw, 4) if is_taken else 0
        self.assertGreater(taken, ROUNDS / 2)
        self.assertGreater(written, 3 * taken)

    def test_formats_hold(self):
        draw, checker = random.Random(0), jsonschema.FormatChecker()
        checker.checks("date-time", ValueError)(datetime.datetime.fromisoformat)
        checker.checks("time", ValueError)(lambda text: datetime.time.fromisoformat(text).tzinfo)
        for name in sorted(set(FORMATS) & set(checker.checkers)):
            self.assertTrue(self.takes({"type": "string", "format": name}), self.message)
            written = [each[0] for _ in range(10) if (each := self.write(draw, b'"@.:209'))]
            self.assertTrue(written, name)
            for value in written:
                self.assertTrue(checker.conforms(value, name), (name, value))
        for name, text in [
            ("duration", "P1Y2M3DT4H5M6S"),
            ("hostname", "www.my-site.example"),
            ("email", "first.last+tag@mail.example.org"),
            ("uri", "https://example.org:8080/a%20b/?q=1&r=/#top"),
            ("uri-reference", "../a?b"),
            ("ipv6", "2001:db8::8a2e:370:7334"),
        ]:
            self.assertTrue(self.takes({"format": name}), self.message)
            self.assertTrue(self.accepts(json.dumps(text)), text)
            self.assertFalse(self.accepts(json.dumps(text + " ")), text)

    def test_the_suite_has_no_invalid_instance_that_is_accepted(self):
        with gzip.open(self.real_files("schemas/draft2020-12.json.gz")) as file:
            groups = [group for groups in json.load(file).values() for group in groups]
        draw, taken, valid, accepted = random.Random(0), 0, 0, 0
        for group in groups:
            if not self.takes(group["schema"]):
                continue
            taken += 1
            for test in group["tests"]:
                answers = [self.accepts(json.dumps(test["data"], **each)) for each in SPELLINGS]
                self.assertTrue(test["valid"] or not any(answers), (group["schema"], test))
                valid += test["valid"]
                accepted += all(answers)
            self.check_writing(group["schema"], draw, max(2, ROUNDS // 100))
        print(f"\n{taken} of {len(groups)} schemas; {accepted} of their {valid} valid instances")
        self.assertGreaterEqual(taken, 150)
        self.assertGreater(accepted, 0.85 * valid)

    def test_the_answers_of_e2e_are_accepted(self):
        self.assertTrue(self.takes(json.loads(self.real_files("chat/e2e.schema.json").read_text())))
        with gzip.open(self.real_files("chat/e2e-test.jsonl.gz")) as file:
            for line in file:
                answer = json.loads(line)["messages"][-1]["content"]
                self.assertTrue(self.accepts(answer), answer)


if __name__ == "__main__":
    unittest.main()
