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

from models import SPECIAL, prose, small_model, small_tokenizer

NAMES = ["<a>", "<a>b", "[PAD]", "<tool>", "she", "a>b", "é", "<|im_end|>", "ol>x", "<z>"]
KEYS = ["bos_token", "eos_token", "unk_token", "pad_token", "mask_token", "image_token"]
TEXT = " ".join(NAMES) + "x" + "y".join(NAMES + SPECIAL) + " <tool> <a> said 12"


def write(name, value):
    Path(name).write_text(json.dumps(value))


def random_token(draw, **fixed):
    options = draw.sample(["lstrip", "rstrip", "normalized", "special"], draw.randint(0, 4))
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


def write_random_folder(draw, plain):
    kind = draw.choice(["GPT2Tokenizer", "PreTrainedTokenizerFast", "pair"])
    theirs = Tokenizer.from_str(plain)
    settings = random_names(draw, __type="AddedToken")
    settings["tokenizer_class"] = "GPT2TokenizerFast" if kind == "pair" else kind
    for option in "split_special_tokens", "add_prefix_space", "add_bos_token", "add_eos_token":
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
            write_random_folder(random.Random(seed), plain)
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
            "Qwen2Tokenizer": {"tokenizer_class": "Qwen2Tokenizer"},
            "auto_map": {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}},
            "fast_tokenizer_files": {"fast_tokenizer_files": ["tokenizer.4.0.json"]},
            "single_word": {"added_tokens_decoder": {"9": {"content": "a", "single_word": True}}},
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
