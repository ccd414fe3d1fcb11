"""Recipes against what Python computes from their files."""

import random
import unittest
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from support import Case, description
from torch import nn


def spans_of(tags):
    """By conlleval's rules: a span starts at B-, or at I- after O or another type."""
    spans, start = set(), None
    for place, (before, tag) in enumerate(zip(["O", *tags], [*tags, "O"], strict=True)):
        breaks = tag[0] != "I" or tag[1:] != before[1:]
        if start is not None and breaks:
            spans.add((start, place, before[2:]))
            start = None
        if tag != "O" and breaks:
            start = place
    return spans


class Recipes(Case):
    def test_span_f1_is_that_of_the_predicted_tags(self):
        chance = random.Random(0)
        tags = ["O", "B-a", "I-a", "B-b", "I-b"]
        lines = []
        for _ in range(150):
            for tag in chance.choices(tags, k=chance.randint(1, 12)):
                lines.append(f"w{tag if chance.random() < 0.8 else chance.choice(tags)} {tag}")
            lines.append("")
        Path("spans.txt").write_text("\n".join(lines))
        result = self.keel("train tagger --data spans.txt --valid spans.txt --epochs 3 --out run")
        matched = found = right = 0
        for sentence in self.run_keel("predict run --data spans.txt").strip().split("\n\n"):
            columns = list(zip(*(line.split() for line in sentence.split("\n")), strict=True))
            theirs, ours = spans_of(columns[1]), spans_of(columns[2])
            matched, found, right = (
                matched + len(theirs & ours),
                found + len(ours),
                right + len(theirs),
            )
        self.assertTrue(0.3 * right < matched < 0.9 * right)
        self.assertAlmostEqual(result["valid_f1"], 2 * matched / (found + right), 6)
        self.assertAlmostEqual(result["valid_precision"], matched / found, 6)

    def test_pytorch_gives_the_lstms_perplexity(self):
        words = random.Random(0).choices("a b c d e <eos>".split(), k=200) + ["<eos>"]
        Path("text.txt").write_text(" ".join(words[:-1]))
        line = "train lstm --data text.txt --valid text.txt --batch 1 --steps 15 --out run"
        perplexity = self.keel(line)["valid_perplexity"]
        vocabulary = description("run")["outputs"]["classes"]
        model = nn.ModuleDict({"embedding": nn.Embedding(7, 200), "lstm": nn.LSTM(200, 200, 2)})
        model["decoder"] = nn.Linear(200, 7)
        model.load_state_dict(load_file("run/model.safetensors"))
        ids = torch.tensor([vocabulary.index(word) for word in ["<eos>", *words]])
        logits = model["decoder"](model["lstm"](model["embedding"](ids[:-1]))[0])
        expected = nn.functional.cross_entropy(logits, ids[1:]).exp().item()
        self.assertAlmostEqual(perplexity / expected, 1, 4)
        first = self.keel("generate run --temperature 0 --max-tokens 1")["tokens"]
        self.assertEqual(first, [logits[0].argmax().item()])

    def test_pytorch_gives_the_cnns_probabilities(self):
        images = np.random.default_rng(0).normal(size=(40, 3, 9, 12)).astype(np.float32)
        np.savez("set.npz", x=images, y=np.arange(40) % 3)
        self.keel("train cnn --data set.npz --steps 9 --channels 5 --flip --shift 1 --out run")
        features = nn.Conv2d(3, 5, 3, padding=1, bias=False), nn.BatchNorm2d(5), nn.ReLU()
        head = nn.Flatten(), nn.Dropout(), nn.Linear(120, 128), nn.ReLU(), nn.Linear(128, 3)
        model = nn.Sequential()
        model.features, model.head = nn.Sequential(*features, nn.MaxPool2d(2)), nn.Sequential(*head)
        model.load_state_dict(load_file("run/model.safetensors"))
        inputs = description("run")["inputs"]
        scaled = (torch.tensor(images) - inputs["mean"][0]) / inputs["deviation"][0]
        expected = model.eval()(scaled).softmax(1).amax(1).detach()
        rows = self.keel("predict run --data set.npz")
        np.testing.assert_allclose([row["probability"] for row in rows], expected, 1e-5)

    def test_a_dcgan_draws_sheets_from_unsorted_images_of_any_size(self):
        Path("set").mkdir()
        for i in range(12):
            Image.new("RGB", (19, 11), (250, 10 * i, 0)).save(f"set/{i}.png")
        self.keel("train dcgan --data set --epochs 2 --channels 4 --out run")
        self.assertEqual(Image.open("run/samples/epoch-002.png").size, (8 * 19, 8 * 11))
        self.keel("generate run --samples 5 --out five.png")
        sheet = Image.open("five.png")
        self.assertEqual((sheet.mode, sheet.size), ("RGB", (3 * 19, 2 * 11)))


if __name__ == "__main__":
    unittest.main()
