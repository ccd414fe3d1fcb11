"""What keel train table learns from made-up tables, and whether its figures are fair."""

import csv
import datetime as dt
import json
import math
import random
import unittest
from pathlib import Path

import numpy as np
import openpyxl
from safetensors.numpy import load_file
from support import Case

TABLE = "train table --threads 1 --networks 2 --hidden 32 "
WORDS = "red big old cat dog hat sun fog tin oak elm ice pen cup map net".split()


def write(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


class TableRecipe(Case):
    def setUp(self):
        super().setUp()
        self.draw = random.Random(0)

    def train(self, make_row, count, flags, recipe=TABLE):
        write("train.csv", [make_row() for _ in range(count)])
        write("test.csv", [make_row() for _ in range(400)])
        return self.keel(f"{recipe} --data train.csv --test test.csv {flags}")

    def check_beats_mlp(self, make_row, count=800):
        def with_noise():
            return {"x": round(self.draw.random(), 3), **make_row()}

        self.assertGreater(self.train(with_noise, count, "--steps 150")["test_accuracy"], 0.95)
        theirs = self.keel("train mlp --threads 1 --steps 150 --data train.csv --test test.csv")
        self.assertLess(theirs["test_accuracy"], 0.8)

    def test_it_learns_the_cycle_of_an_hour(self):
        self.check_beats_mlp(lambda: {"hour": (h := self.draw.randrange(24)), "y": "ab"[h % 3 > 0]})

    def test_it_learns_the_weekday_of_a_date(self):
        def make_row():
            day = dt.date(2000, 1, 1) + dt.timedelta(self.draw.randrange(9000))
            return {"day": day, "y": "ab"[day.weekday() in (1, 4, 6)]}

        self.check_beats_mlp(make_row)

    def test_it_learns_a_word_in_a_text(self):
        def make_row():
            words = self.draw.sample(WORDS, 6)
            return {"note": " ".join(words), "y": "ab"["oak" in words]}

        self.check_beats_mlp(make_row)

    def test_it_learns_a_large_category_of_numbers(self):
        answers = self.draw.choices("ab", k=200)
        self.check_beats_mlp(
            lambda: {"shop_id": (shop := self.draw.randrange(200)), "y": answers[shop]}, 1600
        )

    def noise(self):
        row = {name: round(self.draw.random(), 3) for name in "abcdef"}
        return row | {"shop": f"s{self.draw.randrange(100)}", "y": self.draw.choice("ab")}

    def test_noise_scores_no_better_than_the_baseline(self):
        rows = [self.noise() for _ in range(300)]
        write("twice.csv", rows + rows[:150])
        line = "train table --threads 1 --hidden 32 --data twice.csv --epochs 25"
        last, best = self.keel(line + " --keep-last"), self.keel(line)
        self.assertLess(last["train_loss"], 0.55)
        self.assertLess(abs(last["valid_accuracy"] - 0.5), 0.08)
        self.assertGreater(last["valid_loss"], math.log(2))
        self.assertAlmostEqual(best["valid_loss"], best["valid_baseline_loss"], delta=0.015)

    def test_calibration_finds_the_lowest_loss_and_the_stored_model_has_it(self):
        def make_row():
            row = self.noise()
            return row | {"y": "ab"[self.draw.random() < (0.9 if row["a"] > 0.5 else 0.1)]}

        result = self.train(make_row, 200, "--valid test.csv --epochs 50 --keep-last --out run")
        rows = self.keel("predict run --data test.csv --keep y")
        right = np.array([row["probabilities"][row["y"]] for row in rows])

        def loss(factor):
            return np.log1p(((1 - right) / right) ** factor).mean()

        sharpness = load_file("run/model.safetensors")["sharpness"].item()
        self.assertLess(sharpness, 0.8)
        self.assertLess(loss(1), min(loss(0.95), loss(1.05), loss(1 / sharpness) - 0.01))
        self.assertAlmostEqual(result["valid_loss"], loss(1), 3)
        self.assertAlmostEqual(result["test_loss"], loss(1), 5)

    def line(self):
        x = round(self.draw.random(), 3)
        return {"x": x, "soil": (soil := self.draw.choice("ab")), "y": 50 * x + 9 * (soil == "a")}

    def test_the_figures_of_values_are_those_of_the_stored_model(self):
        result = self.train(self.line, 200, "--valid test.csv --epochs 15 --out run")
        scores = self.keel("evaluate run --data test.csv")
        self.assertGreater(scores["r2"], 0.99)
        for key in "rmse", "mae", "r2":
            self.assertAlmostEqual(result[f"valid_{key}"], scores[key], 4)

    def test_every_way_to_take_the_steps_learns_alike(self):
        expected = self.train(self.line, 200, "--epochs 10")["test_r2"]
        self.assertGreater(expected, 0.98)
        for flags in "--dtype bf16", "--dtype f16", "--accumulate 3", "--eager":
            result = self.keel(f"{TABLE} --data train.csv --test test.csv --epochs 10 {flags}")
            self.assertAlmostEqual(result["test_r2"], expected, delta=0.015, msg=flags)

    def test_a_handful_of_rows_or_of_distinct_ones(self):
        pairs = ["red,a", "blue,b"]
        for name, lines in {
            "two": pairs * 40,
            "three": pairs * 30 + ["green,b"] * 20,
            "few": [f"{i}.5,{'ab'[i > 2]}" for i in range(6)],
            "values": [f"{i}.5,{i * i}.25" for i in range(5)],
        }.items():
            with self.subTest(name):
                Path("table.csv").write_text("\n".join(["x,y", *lines]))
                line = f"train table --threads 1 --hidden 8 --data table.csv --out {name}"
                self.assertTrue(math.isfinite(self.keel(line)["valid_loss"]))
                self.assertTrue(self.keel(f"evaluate {name} --data table.csv")["beats_baseline"])

    def test_a_workbook_and_json_lines_give_the_weights_of_the_csv(self):
        rows = [
            {
                "day": dt.date(2024, 1, 1) + dt.timedelta(self.draw.randrange(400)),
                "note": " ".join(self.draw.sample(WORDS, 4)),
                "hour": self.draw.randrange(6),
                "gap": None if row % 9 == 4 else round(self.draw.random(), 2),
                **self.noise(),
            }
            for row in range(80)
        ]
        write("t.csv", rows)
        Path("t.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
        book = openpyxl.Workbook()
        for cells in [rows[0], *(row.values() for row in rows)]:
            book.active.append(list(cells))
        book.save("t.xlsx")
        weights = set()
        for ending in "csv", "jsonl", "xlsx":
            self.keel(f"{TABLE} --data t.{ending} --steps 4 --out {ending}")
            self.assertRegex(self.remarks, r"day +date.*\n +note +text")
            weights.add(Path(ending, "model.safetensors").read_bytes())
        self.assertEqual(len(weights), 1)


if __name__ == "__main__":
    unittest.main()
