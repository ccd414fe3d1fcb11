"""What the files beside tokenizer.json declare, against transformers' AutoTokenizer."""

import json
import os
import random
import unittest
from pathlib import Path

from support import Case
from tokenizers import AddedToken, Tokenizer
from tokenizers import pre_tokenizers as steps
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from models import SPECIAL, marked_tokenizer, prose, small_model, small_tokenizer

NAMES = ["<a>", "<a>b", "[PAD]", "<tool>", "she", "a>b", "é", "<|im_end|>", "ol>x", "<z>"]
KEYS = ["bos_token", "eos_token", "unk_token", "pad_token", "mask_token", "image_token"]
FLAGS = ["lstrip", "rstrip", "normalized", "special", "single_word"]
TEXT = " ".join(NAMES) + "x" + "y".join(NAMES + SPECIAL) + " <tool> <a> said 12"
TEXT += "</s>she<s> e\u0301<bos><mask><unk>"

# A model_type, the class that the settings name, and whether the vocabulary is of characters.
CLASSES = [
    ("llama", "LlamaTokenizer", True),
    ("llama", "LlamaTokenizerFast", True),
    ("llama", None, True),
    ("mistral", "LlamaTokenizer", True),
    ("phi3", "LlamaTokenizer", True),
    ("gemma3_text", "GemmaTokenizer", True),
    ("gemma3_text", None, True),
    ("gemma3_text", "PreTrainedTokenizerFast", False),
    ("qwen2", "PreTrainedTokenizerFast", False),
    ("qwen2", "Qwen2Tokenizer", False),
    ("qwen3", None, False),
    ("qwen3", "PreTrainedTokenizerFast", False),
    ("smollm3", None, False),
]


def write(name, value):
    Path(name).write_text(json.dumps(value))


def random_token(draw, **fixed):
    options = draw.sample(FLAGS, draw.randint(0, 4))
    token = {"content": draw.choice(NAMES)} | {name: draw.random() < 0.4 for name in options}
    return token | fixed


def random_names(draw, **marks):
    def token():
        return draw.choice([draw.choice(NAMES), random_token(draw, **marks)])

    names = {key: token() for key in draw.sample(KEYS, draw.randint(0, 3))}
    extras = {
        "additional_special_tokens": draw.sample(NAMES, 2),
        "extra_special_tokens": draw.choice([{}, {"x_token": "<z>"}, draw.sample(NAMES, 2)]),
    }
    return names | {key: value for key, value in extras.items() if draw.random() < 0.3}


def write_random_folder(draw, plain, kind):
    theirs = Tokenizer.from_str(plain)
    settings = random_names(draw, __type="AddedToken")
    settings["tokenizer_class"] = "GPT2TokenizerFast" if kind == "pair" else kind
    options = "split_special_tokens", "add_prefix_space", "add_bos_token", "add_eos_token", "legacy"
    for option in options:
        settings |= {option: draw.random() < 0.6} if draw.random() < 0.4 else {}
    if kind == "pair":
        theirs.model.save(".")
    else:
        theirs.add_tokens([AddedToken(**random_token(draw)) for _ in range(draw.randint(0, 2))])
        theirs.save("tokenizer.json")
    if draw.random() < 0.5:
        own = {i: token.__getstate__() for i, token in theirs.get_added_tokens_decoder().items()}
        more = {i: random_token(draw) for i in draw.sample(range(330, 340), 2)}
        settings["added_tokens_decoder"] = more | own
    if draw.random() < 0.5:
        write("special_tokens_map.json", random_names(draw))
    if draw.random() < 0.5:
        write("added_tokens.json", dict(zip(draw.sample(NAMES, 2), [325, 324], strict=True)))
    write("tokenizer_config.json", settings)


class Declarations(Case):
    def ids(self, folder="."):
        return self.keel(f"tokenize {folder}", TEXT.encode())

    def test_random_folders(self):
        plain = small_tokenizer().to_str()
        for seed in range(int(os.environ.get("KEEL_TEST_PROGRAMS", "100"))):
            for file in Path().iterdir():
                file.unlink()
            draw = random.Random(seed)
            kind = draw.choice(["GPT2Tokenizer", "PreTrainedTokenizerFast", "pair"])
            write_random_folder(draw, plain, kind)
            with self.subTest(seed):
                self.assertEqual(self.ids(), AutoTokenizer.from_pretrained(".").encode(TEXT))

    def test_the_class_of_each_family(self):
        files = {False: small_tokenizer().to_str(), True: marked_tokenizer().to_str()}
        for seed in range(int(os.environ.get("KEEL_TEST_PROGRAMS", "26"))):
            for file in Path().iterdir():
                file.unlink()
            model_type, kind, is_marked = CLASSES[seed % len(CLASSES)]
            write_random_folder(random.Random(seed), files[is_marked], kind)
            write("config.json", {"model_type": model_type})
            with self.subTest(seed):
                self.assertEqual(self.ids(), AutoTokenizer.from_pretrained(".").encode(TEXT))

    def test_numbers_that_only_python_writes(self):
        small_model("model", "llama")
        theirs = PreTrainedTokenizerFast(tokenizer_object=small_tokenizer(), pad_token="1" * 30)
        theirs.save_pretrained("model")
        self.assertIn(str(int(1e30)), Path("model/tokenizer_config.json").read_text())
        config = json.loads(Path("model/config.json").read_text())
        write("model/config.json", config | {"limits": [float("inf"), -(2**64), float("nan")]})
        self.assertEqual(self.keel(f"tokenize model --text {'1' * 30}"), [320])
        self.keel("generate model --max-tokens 1")

    def test_an_added_token_takes_the_next_id_whatever_it_says(self):
        file = json.loads(small_tokenizer().to_str())
        file["added_tokens"].append(file["added_tokens"][0] | {"id": 900, "content": "<tool>"})
        write("tokenizer.json", file)
        self.assertEqual(self.ids(), Tokenizer.from_file("tokenizer.json").encode(TEXT).ids)

    def test_what_keel_lacks_is_named(self):
        small_tokenizer().save("tokenizer.json")
        cases = {
            "T5Tokenizer": {"tokenizer_class": "T5Tokenizer"},
            "LlamaTokenizer": {"tokenizer_class": "LlamaTokenizerFast"},
            "auto_map": {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}},
            "fast_tokenizer_files": {"fast_tokenizer_files": ["tokenizer.4.0.json"]},
            "<|im_start|>": {"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": {}},
        }
        for name, settings in cases.items():
            write("tokenizer_config.json", settings)
            self.refused("tokenize . --text a", f'"{name}"')

    def test_transformers_keeps_the_steps_of_a_tuned_model(self):
        small_model("base", "llama")
        theirs = small_tokenizer()
        theirs.pre_tokenizer = steps.Sequence([steps.Split("h", "isolated"), theirs.pre_tokenizer])
        theirs.save("base/tokenizer.json")
        write("base/tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer"})
        Path("text.txt").write_text(prose(200))
        self.keel("train gpt --from base --data text.txt --context 8 --steps 1 --out run")
        expected, tuned = theirs.encode(TEXT).ids, AutoTokenizer.from_pretrained("run")
        self.assertEqual([self.ids("base"), self.ids("run"), tuned.encode(TEXT)], [expected] * 3)
        self.assertEqual(tuned.eos_token, "<|endoftext|>")


if __name__ == "__main__":
    unittest.main()
