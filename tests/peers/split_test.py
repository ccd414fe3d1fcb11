"""The patterns of a Split step, against the Oniguruma in Hugging Face's tokenizers.

KEEL_TEST_PROGRAMS=N tries N random patterns, and every code point for each property.
"""

import json
import os
import random
import subprocess
import unicodedata
import unittest

from support import BUILD, Case
from tokenizers import Regex, Tokenizer, models
from tokenizers import pre_tokenizers as steps

TRIALS = int(os.environ.get("KEEL_TEST_PROGRAMS", "0"))
BYTES = steps.ByteLevel(add_prefix_space=False, use_regex=False)
CHARACTERS = [*"abfksKS12 \n\n\t-]&_é中ſ²ßか", "\u180e", "\u212a", "\u0301", "\U0002ebf0"]
MEMBERS = r"a b f k s 1 é 中 a-f K-T \- \] \n \t \x20 \u00e9 \x{4E2D} \s \S \d \w \W \h \H".split()
MEMBERS += r"\p{L} \P{L} \p{^N} \p{Han} \p{Mn} \p{lu} \p{Punct} - & ^".split()
ATOMS = [*MEMBERS[:8], *MEMBERS[10:-1], " ", ".", "]", "}", "^", "$", *r"\A \z \Z \b \B".split()]
REPEATS = "? * + ?? *? +? ?+ *+ ++ {2} {1,2} {,2} {2,} {2}? {1,2}? {1,2}+ {2}+ {1,2}{2}".split()
GROUPS = "( (?: (?> (?= (?! (?<= (?<! (?i: (?m: (?-i: (?:(?i) (a(?m)".split()
PROPERTIES = "L Lu Ll Lt Lm Lo M Mn Mc Me N Nd Nl No P Pc Pd Ps Pe Pi Pf Po S Sm Sc Sk So Z Zs Cc"
PROPERTIES += " Cf Co Arabic Bopomofo Cyrillic Devanagari Greek Han Hangul Hebrew Hiragana Katakana"
PROPERTIES += " Khmer Lao Latin Myanmar Thai Letter Mark Number Punctuation Symbol Separator Digit"


def random_class(draw, depth):
    def side():
        return "".join(
            random_class(draw, depth - 1) if depth and draw.random() < 0.2 else draw.choice(MEMBERS)
            for _ in range(draw.randint(1, 3))
        )

    sides = "&&".join(side() for _ in range(draw.choice([1, 1, 1, 2])))
    return f"[{draw.choice(['', '^'])}{sides}]"


def random_pattern(draw, depth=2):
    def part():
        kind = draw.random()
        if depth and kind < 0.25:
            atom = f"{draw.choice(GROUPS)}{random_pattern(draw, depth - 1)})"
        else:
            atom = random_class(draw, 1) if kind < 0.5 else draw.choice(ATOMS)
        return atom + (draw.choice(REPEATS) if draw.random() < 0.4 else "")

    choices = range(draw.choice([1, 1, 2]))
    return "|".join("".join(part() for _ in range(draw.randint(1, 2))) for _ in choices)


class Splits(Case):
    def agrees(self, step, text):
        """Each piece that tokenizers cuts is one token, so any other cut gives other ids."""
        pipeline = steps.Sequence([step, BYTES])
        pieces = [piece for piece, _ in pipeline.pre_tokenize_str(text)]
        words = {word: i for i, word in enumerate(sorted({*BYTES.alphabet(), *pieces}))}
        theirs = Tokenizer(models.BPE(words, [], ignore_merges=True))
        theirs.pre_tokenizer = pipeline
        theirs.save("tokenizer.json")
        line = [BUILD / "keel", "tokenize", "tokenizer.json", "--json", "--encoding", "utf-8"]
        done = subprocess.run(line, input=text.encode(), capture_output=True)
        self.remarks = done.stderr.decode()
        if done.returncode == 1 and "pattern" in self.remarks:
            return None
        self.assertEqual(done.returncode, 0, self.remarks)
        return json.loads(done.stdout) == [words[piece] for piece in pieces]

    def test_where_the_dialects_differ(self):
        patterns = [r"\d{1,3}+", r"\d{2}?", r"\d{,2}", r" +$", r"^.", r"(?m).{3}", r"\h+", r"\d*"]
        patterns += [r"[\p{L}&&[^\p{Han}a]]+", r"[^\S\n]+", r"\w+", r"\b", r"a(?i)b|k", r"\v|\Z"]
        patterns += [r"(?i:[sdmt]|ll|ve|re)", r"\p{Katakana}+", "", r"[^[^\s]]+"]
        text = "12345 aB aK k \n\nface中x²e\u0301\vſ カー、\n"
        for pattern in patterns:
            for manner in ("isolated", False), ("removed", True):
                self.assertTrue(self.agrees(steps.Split(Regex(pattern), *manner), text), pattern)
        self.assertTrue(self.agrees(steps.Split(Regex(r"[^\S\n]+"), "isolated"), " " * 90_000))

    def test_patterns_as_large_as_real_ones(self):
        upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
        word = r"[^\r\n\p{L}\p{N}]?%s(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
        cased = "|".join(word % form for form in (f"{upper}*{lower}+", f"{upper}+{lower}*"))
        patterns = [
            cased + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
            r"[\p{Han}]+|" + cased.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]"),
            r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+| ?[\p{P}\p{S}]+[\r\n]*""",
            r" ?[^(\s|[.,!?…。，、।۔،])]+",
            r"\s?[!-/:-~！-／：-～‘-‟　-。]+|[一-龥ࠀ-一가-퟿]+",
        ]
        text = "".join(random.Random(0).choices([*CHARACTERS, "'LL", "(.", "。", "Word"], k=3000))
        for pattern in patterns:
            self.assertTrue(self.agrees(steps.Split(Regex(pattern), "isolated"), text), pattern)

    def test_other_syntax_is_quoted(self):
        for syntax in r"\1", r"\p{Emoji}", "[:alpha:]]", "(?x) a", "(?~a)", r"\R", r"\p{C}":
            pattern = "[" + syntax if syntax.startswith("[") else "(a)" + syntax
            self.assertIsNone(self.agrees(steps.Split(Regex(pattern), "isolated"), "aa"))
            self.assertIn(f'"{syntax}"', self.remarks)
        self.assertIsNone(self.agrees(steps.Split(Regex("(?i)ss"), "isolated"), "aßa"))

    def test_random_patterns(self):
        followed = 0
        for seed in range(TRIALS or 120):
            draw = random.Random(seed)
            pattern, text = random_pattern(draw), "".join(draw.choices(CHARACTERS, k=150))
            try:
                step = steps.Split(Regex(pattern), "isolated")
            except Exception:  # tokenizers has no class of its own for a bad pattern
                continue
            with self.subTest(pattern):
                agrees = self.agrees(step, text)
                self.assertIsNot(agrees, False)
                followed += agrees is True
        self.assertGreater(followed, 60)

    def test_properties_are_those_of_unicode_16(self):
        """Python 3.11 has Unicode 14, so what it finds unassigned holds all that is newer."""
        points = [*range(32, 0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]
        newer = [point for point in points if unicodedata.category(chr(point)) == "Cn"]
        chosen = points if TRIALS else sorted({*points[::97], *newer[::41], 0x1171E, 0x11DE0})
        text = "".join(map(chr, chosen))
        for pattern in [*(rf"\p{{{name}}}+" for name in PROPERTIES.split()), r"\w+", r"[\w]+"]:
            self.assertTrue(self.agrees(steps.Split(Regex(pattern), "isolated"), text), pattern)
        self.assertTrue(self.agrees(steps.Digits(), text))


if __name__ == "__main__":
    unittest.main()
