"""The model of a table run against NumPy, from the run's own files."""

import csv
import ctypes
import datetime as dt
import random
import unittest

import numpy as np
import torch
from library import LibraryCase
from safetensors.numpy import load_file
from support import description

WORDS = "red big old cat dog hat sun fog".split()


def make_columns(count):
    draw = random.Random(0)
    shops = [draw.randrange(40) for _ in range(count)]
    effects = [draw.gauss(0, 1) for _ in range(40)]
    values = [effects[shop] + draw.gauss(0, 1) for shop in shops]
    return {
        "x": [f"{draw.gauss(0, 1):.3f}" for _ in shops],
        "gap": ["" if row % 7 == 0 else f"{draw.random():.3f}" for row in range(count)],
        "hour": [str(draw.randrange(24)) for _ in shops],
        "soil": [draw.choice("abc") for _ in shops],
        "flag": [draw.choice(["yes", "no"]) for _ in shops],
        "shop": [f"s{shop}" for shop in shops],
        "day": [
            str(dt.datetime(2020, 1, 1) + dt.timedelta(hours=draw.randrange(9**4))) for _ in shops
        ],
        "note": [" ".join(draw.choices(WORDS, k=4)) for _ in shops],
        "title": [" ".join(draw.choices(WORDS, k=draw.randint(3, 6))) for _ in shops],
        "kind": ["pqr"[(value > -1) + (value > 1)] for value in values],
        "value": [f"{100 + 10 * value:.2f}" for value in values],
    }


COLUMNS = make_columns(300)
INPUTS = list(COLUMNS)[:-2]


def split(features, rows):
    """The numbers, each category's ids with its size, and each text's slots with its buckets."""
    place = features["numbers"]
    numbers, categories, texts = rows[:, :place], [], []
    for size in features["categories"]:
        categories.append((rows[:, place].astype(int), size))
        place += 1
    for text in features["texts"]:
        texts.append((rows[:, place : place + text["slots"]].astype(int), text["buckets"]))
        place += text["slots"]
    return numbers, categories, texts


def embed(own, weights, numbers, categories, texts):
    parts = [numbers]
    for i, x in enumerate(numbers.T):
        frequency, phase, mixture, offset = (
            own(f"inputs.numbers.{name}")[i] for name in ("frequency", "phase", "mixture", "offset")
        )
        parts.append(np.cos(2 * np.pi * np.outer(x, frequency) + phase) @ mixture.T + offset.T)
    for ids, size in categories:
        if size <= 9:
            parts.append(2 * ids[:, None] - 1 if size == 2 else np.eye(size)[ids])
    start = 0
    for ids, size in categories:
        if size > 9:
            parts.append((own("inputs.large.weight") * weights["inputs.large.gains"])[start + ids])
            start += size
    for i, (slots, _) in enumerate(texts):
        table = own(f"inputs.text_{i}.weight") * weights[f"inputs.text_{i}.gains"]
        parts.append(table[slots + 1].sum(1) / np.sqrt(slots.shape[1]))
    return np.hstack(parts) * own("inputs.scale").T


def forward(run, rows):
    weights, described, outputs = load_file(f"{run}/model.safetensors"), description(run), []
    for network in range(described["model"]["networks"]):

        def own(name, network=network):
            return weights[name][network].astype(float)

        x = embed(own, weights, *split(described["inputs"]["features"], rows))
        for layer in range(len(described["model"]["hidden"])):
            y = x @ own(f"layers.{layer}.weight") + own(f"layers.{layer}.bias")
            y = y / (1 + np.exp(-y))
            x = x + y if layer > 0 and x.shape == y.shape else y
        outputs.append(x @ own("head.weight") + own("head.bias"))
    if "range" in weights:
        scaling = described["outputs"]
        return np.clip(outputs, *weights["range"]).mean(0) * scaling["deviation"] + scaling["mean"]
    odds = np.exp(np.mean(outputs, 0) * weights["sharpness"])
    return odds / odds.sum(1, keepdims=True)


def category_gains(ids, size, targets):
    groups = [targets[ids == each] for each in np.unique(ids)]
    counts, means = np.array([len(group) for group in groups]), [g.mean(0) for g in groups]
    noise = sum(len(group) * group.var(0).sum() for group in groups) / (len(ids) - len(groups))
    weights = 1 / np.convolve(1 / counts, [0.25, 1, 0.25], "valid")
    bends = weights @ ((np.diff(means, 2, axis=0) / 2) ** 2).sum(1)
    excess = max(bends / noise - len(weights) - 4 * np.sqrt(len(weights)), 0)
    signal = excess / (1.5 * weights.sum()) + 5e-4 * min(16 / size, 1) ** 2
    strength = np.bincount(ids, minlength=size) * signal
    return strength / (strength + 1)


class TableModel(LibraryCase):
    def train(self, run, inputs, target, flags="--networks 3 --hidden 12,12,7"):
        with open("table.csv", "w", newline="") as file:
            names = [*inputs, target]
            csv.writer(file).writerows([names, *zip(*map(COLUMNS.get, names), strict=True)])
        self.keel(f"train table --data table.csv --threads 1 --steps 12 --out {run} {flags}")
        self.predictor = self.call("open_run", self.context, run)
        return self.from_cells("encode_rows", inputs).astype(float)

    def from_cells(self, call, inputs):
        def strings(texts):
            return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))

        rows = list(zip(*map(COLUMNS.get, inputs), strict=True))
        cells = strings([cell for row in rows for cell in row])
        made = self.call(call, self.predictor, len(inputs), strings(inputs), len(rows), cells, None)
        return self.copy(made).numpy()

    def check_run(self, run, inputs, rows):
        ours = self.from_cells("predict_rows", inputs)
        np.testing.assert_allclose(ours, forward(run, rows), 2e-5)
        printed = [
            list(row["probabilities"].values()) if "probabilities" in row else [row["prediction"]]
            for row in self.keel(f"predict {run} --data table.csv --threads 1")
        ]
        np.testing.assert_allclose(printed, ours, 2e-7)

    def check_gains(self, run, rows, targets):
        weights = load_file(f"{run}/model.safetensors")
        _, categories, texts = split(description(run)["inputs"]["features"], rows)
        gains = [category_gains(ids, size, targets) for ids, size in categories if size > 9]
        np.testing.assert_allclose(weights["inputs.large.gains"][:, 0], np.hstack(gains), 1e-4)
        self.assertTrue(min(map(max, gains)) < 0.05 and max(map(max, gains)) > 0.2)
        self.assertEqual(len(texts), 2)
        for i, (slots, buckets) in enumerate(texts):
            repeats = np.maximum(np.bincount(slots[slots >= 0] + 1, minlength=buckets + 1) - 1, 0)
            ours = weights[f"inputs.text_{i}.gains"][:, 0]
            np.testing.assert_allclose(ours, repeats / (repeats + 300), 1e-6)

    def test_classes_from_every_kind_of_column(self):
        rows = self.train("run", INPUTS, "kind")
        self.check_run("run", INPUTS, rows)
        self.check_gains("run", rows, np.eye(3)[["pqr".index(kind) for kind in COLUMNS["kind"]]])

    def test_values_from_every_kind_of_column(self):
        rows = self.train("run", INPUTS, "value")
        values = np.array(COLUMNS["value"], float)[:, None]
        self.check_run("run", INPUTS, rows)
        self.check_gains("run", rows, values)
        scaling, ends = description("run")["outputs"], load_file("run/model.safetensors")["range"]
        ends = ends * scaling["deviation"] + scaling["mean"]
        np.testing.assert_allclose(ends, [values.min(), values.max()], 1e-5)

    def test_one_kind_of_column_alone(self):
        for i, name in enumerate(["x", "flag", "soil", "shop", "day", "note"]):
            with self.subTest(name):
                rows = self.train(name, [name], ("kind", "value")[i % 2], "--networks 2 --hidden 5")
                self.check_run(name, [name], rows)


class Average(LibraryCase):
    def test_a_span_of_1_gives_the_weights_of_averaged_model(self):
        ours, average = (self.call("linear", self.context, 3, 2) for _ in range(2))
        theirs = torch.nn.Linear(3, 2)
        for name, weight in theirs.state_dict().items():
            self.call("assign", self.call("find_tensor", ours, name), self.to_keel(weight))
        optimizer, peer = (
            self.call("adamw", ours, None),
            torch.optim.AdamW(theirs.parameters(), 0.1),
        )
        self.call("optimizer_set_learning_rate", optimizer, 0, 0.1)
        self.call("optimizer_keep_average", optimizer, average, 1.0)
        averaged = torch.optim.swa_utils.AveragedModel(theirs)
        for x, y in zip(torch.randn(9, 4, 3), torch.randn(9, 4, 2), strict=True):
            outputs = self.call("forward", ours, self.to_keel(x))
            self.call("minimize", optimizer, self.call("mse_loss", outputs, self.to_keel(y)))
            peer.zero_grad()
            torch.nn.functional.mse_loss(theirs(x), y).backward()
            peer.step()
            averaged.update_parameters(theirs)
        for name, weight in averaged.module.state_dict().items():
            self.assert_close(self.call("find_tensor", average, name), weight)


if __name__ == "__main__":
    unittest.main()
