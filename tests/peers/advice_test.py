"""A model's own settings for generating, against transformers' generate."""

import json
import os
import pty
import subprocess
import unittest
from pathlib import Path

import torch
from support import BUILD, Case
from transformers import AutoModelForCausalLM

from models import CHATML, small_model, small_tokenizer

PROMPT = "she said so she said the sea"
GENERATE = f"generate model --prompt '{PROMPT}'"
GENERATION = Path("model/generation_config.json")


class Advice(Case):
    def setUp(self):
        super().setUp()
        small_model("model", "llama", max_position_embeddings=64)
        self.ids = small_tokenizer().encode(PROMPT).ids
        self.config = json.loads(Path("model/config.json").read_text())

    def configure(self, **changes):
        Path("model/config.json").write_text(json.dumps(self.config | changes))

    def check(self, generation=None, ids=None):
        """Returns the tokens, with the one that ends them."""
        if generation is not None:
            GENERATION.write_text(json.dumps({"max_new_tokens": 16} | generation))
        theirs, prompt = AutoModelForCausalLM.from_pretrained("model"), ids or self.ids
        expected = theirs.generate(torch.tensor([prompt]))[0, len(prompt) :].tolist()
        ours = self.keel("generate model" if ids else GENERATE)
        ended = ours["finish"] == "stop"
        self.assertEqual(ours["tokens"], expected[: len(expected) - ended], generation)
        self.assertEqual(self.remarks, "")
        return expected

    def test_each_rule_gives_their_text(self):
        plain = self.check({})
        self.assertEqual(self.check({"do_sample": False, "temperature": 0.7, "top_k": 9}), plain)
        stuck = {"sequence_bias": [[[plain[0]], 50.0]]}
        rules = [
            stuck,
            stuck | {"no_repeat_ngram_size": 3},
            {"sequence_bias": [[[plain[1], 9], 50.0]]},
            {"bad_words_ids": [plain[2:4], [plain[6]]]},
            {"suppress_tokens": [plain[3], 9999]},
            {"begin_suppress_tokens": plain[:2]},
            {"encoder_repetition_penalty": 5.0},
            {"encoder_repetition_penalty": 5.0, "encoder_no_repeat_ngram_size": 2},
            {"repetition_penalty": 0.3},
            {"forced_eos_token_id": 9},
            {"eos_token_id": [400, plain[2]]},
            {"eos_token_id": plain[2], "min_new_tokens": 3},
            {"eos_token_id": plain[2], "min_length": len(self.ids) + 3},
            {"max_new_tokens": None, "max_length": len(self.ids) + 3},
        ]
        for rule in rules:
            self.assertNotEqual(self.check(rule), plain, rule)
        self.check({"bos_token_id": 5, "forced_bos_token_id": 9}, ids=[5])
        text = small_tokenizer().decode(plain, False)
        stop = next(letter for letter in text[4:] if letter.isascii() and letter.isalnum())
        GENERATION.write_text(json.dumps({"stop_strings": [stop]}))
        self.assertEqual(self.keel(GENERATE)["text"], text[: text.index(stop)])

    def test_config_json_serves_only_alone(self):
        plain = self.check({})
        self.configure(repetition_penalty=0.3, eos_token_id=plain[2], max_length=40)
        self.assertEqual(self.check({}), plain)
        GENERATION.unlink()
        self.assertNotEqual(self.check(), plain)

    def test_rotary_settings_in_two_places(self):
        rope = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "rope_theta": 50.0}
        rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 60}
        self.configure(rope_parameters=rope, rope_scaling={})
        inner = self.check({})
        self.configure(rope_parameters=rope, original_max_position_embeddings=8)
        self.assertNotEqual(self.check({}), inner)

    def test_who_samples_and_among_which(self):
        def drawn(generation, flags=""):
            GENERATION.write_text(json.dumps(generation))
            results = self.keel(f"{GENERATE} --max-tokens 1 --samples 2000 {flags}")
            return {result["tokens"][0] for result in results}

        logits = AutoModelForCausalLM.from_pretrained("model")(torch.tensor([self.ids])).logits
        chances = (logits[0, -1] / logits[0, -1].std()).softmax(0)
        sampling = {"do_sample": True, "temperature": logits[0, -1].std().item()}
        self.assertEqual(drawn(sampling), {*chances.topk(50).indices.tolist()})
        likely = (chances >= 0.3 * chances.max()).nonzero().flatten().tolist()
        self.assertEqual(drawn(sampling | {"min_p": 0.3, "top_k": 0}), {*likely})
        self.assertGreater(len(drawn(sampling, "--no-generation-config")), 50)
        self.assertGreater(len(drawn({})), 50)

    def test_other_settings_are_refused_by_name(self):
        GENERATION.write_text('{"num_beams": 4, "typical_p": 1, "top_h": null, "top_k": "many"}')
        self.refused(GENERATE, "num_beams, top_k. Add --no-generation-config")
        self.keel(f"{GENERATE} --no-generation-config --max-tokens 1")

    def test_a_chat_ends_where_the_context_does(self):
        Path("model/tokenizer_config.json").write_text(json.dumps({"chat_template": CHATML}))
        chat = self.keel("generate model --chat --prompt so --min-tokens 100")
        self.assertIn("the chat fills the model's context of 64", self.remarks)
        text = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nso<|im_end|>\n"
        prompt = small_tokenizer().encode(text + "<|im_start|>assistant\n").ids
        self.assertEqual(len(prompt) + len(chat["tokens"]), 65)
        self.assertEqual([chat[key] for key in ("finish", "filled_context")], ["length", True])
        plain = self.keel(f"{GENERATE} --min-tokens 100")
        self.assertEqual((len(plain["tokens"]), plain["forgotten"]), (100, len(self.ids)))
        self.assertIn("past the model's context", self.remarks)

    def test_a_conversation_at_a_terminal_remembers_until_the_context_is_full(self):
        template = CHATML.replace("system\\nBe brief.", "")
        Path("model/tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
        flags = "--temperature 0 --max-tokens 3 --regex [a-z]+"
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"so\n\n\xff\n" + b"x" * 99 + b"\nshe\nso\nso\n\x04")
        command = [BUILD / "keel", "generate", "model", "--chat", *flags.split()]
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, check=True)
        os.close(keyboard)
        os.close(terminal)
        answers = done.stdout.splitlines()
        self.assertEqual(len(answers), 4)
        self.assertRegex(done.stderr, "(?s)not UTF-8.*Shorten the prompt.*forgets the oldest 2")
        turns = zip(["user", "assistant", "user"], ["so", answers[0], "she"], strict=True)
        Path("talk.json").write_text(json.dumps([{"role": r, "content": c} for r, c in turns]))
        result = self.keel(f"generate model --messages talk.json {flags}")
        self.assertEqual(result["text"], answers[1])
        ids = self.keel("tokenize model --messages talk.json")
        self.assertEqual(result["prompt_tokens"], len(ids))


if __name__ == "__main__":
    unittest.main()
