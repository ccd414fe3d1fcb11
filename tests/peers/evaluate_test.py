"""keel evaluate on a table, against scikit-learn on what keel predict gives."""

import csv
import unittest
import warnings

import numpy as np
from sklearn import dummy, metrics
from support import Case

HEADER = ["strong", "noise", "soil", "y"]


def make_rows(count, seed, target):
    random = np.random.default_rng(seed)
    rows = []
    for strong, noise, error in random.normal(size=(count, 3)):
        soil = random.choice(["clay", "sand", "loam"])
        value = 2 * strong + 2 * (soil == "clay") + error / 2
        rows.append([f"{strong:.3f}", f"{noise:.3f}", soil, target(value)])
    return rows


def write_table(path, rows, **style):
    with open(path, "w", newline="") as file:
        csv.writer(file, **style).writerows([HEADER, *rows])


def column(rows, name):
    return [row[HEADER.index(name)] for row in rows]


class Evaluate(Case):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="ignore"))

    def train(self, target):
        rows = make_rows(300, 0, target)
        write_table("train.csv", rows)
        self.keel(
            "train mlp --data train.csv --hidden 8 --epochs 5 --lr 0.03 --out run --threads 1"
        )
        return column(rows, "y")

    def predict(self, rows):
        write_table("rows.csv", rows)
        return self.keel("predict run --data rows.csv --threads 1")

    def assert_figures(self, ours, **wanted):
        for name, value in wanted.items():
            self.assertAlmostEqual(ours[name], value, delta=1e-6 * (1 + abs(value)), msg=name)

    def check_classes(self, ours, truth, names, probabilities):
        answers = np.array(names)[probabilities.argmax(1)]
        self.assert_figures(
            ours,
            loss=metrics.log_loss(
                [names.index(name) for name in truth], probabilities, labels=range(len(names))
            ),
            accuracy=metrics.accuracy_score(truth, answers),
            balanced_accuracy=metrics.balanced_accuracy_score(truth, answers),
            f1=metrics.f1_score(truth, answers, average="macro"),
        )
        return answers

    def test_classes_with_gaps_other_spellings_and_a_new_class(self):
        trained = self.train(lambda value: "yes" if value > 2 else "no")
        clean = make_rows(80, 1, lambda value: "yes" if value > 0 else "no")
        clean[3][3] = clean[9][3] = "maybe"
        truth, names = column(clean, "y"), ["no", "yes", "maybe"]
        written = [[*row[:3], row[3].upper() if i == 5 else row[3]] for i, row in enumerate(clean)]
        write_table("test.csv", [["1", "1", "clay", ""], *written, ["1", "1", "sand", "NA"]])
        ours = self.keel("evaluate run --data test.csv --threads 1")
        self.assertEqual((ours["rows"], ours["skipped"]), (80, 2))

        predicted = [row["probabilities"] for row in self.predict(clean)]
        probabilities = np.array([[row.get(name, 0) for name in names] for row in predicted])
        answers = self.check_classes(ours, truth, names, probabilities)
        is_known = np.array(truth) != "maybe"
        self.assert_figures(
            ours, auc=metrics.roc_auc_score(np.array(truth)[is_known], probabilities[is_known, 1])
        )
        self.assertEqual(
            ours["confusion"], metrics.confusion_matrix(truth, answers, labels=names).tolist()
        )
        precisions, recalls, _, counts = metrics.precision_recall_fscore_support(
            truth, answers, labels=names
        )
        self.assertEqual([each["name"] for each in ours["classes"]], names)
        for each, *wanted in zip(ours["classes"], precisions, recalls, counts, strict=True):
            self.assertEqual([each["precision"], each["recall"], each["count"]], wanted)

        shares = dummy.DummyClassifier().fit(trained, trained).predict_proba(truth)
        self.check_classes(ours["baseline"], truth, names, np.pad(shares, ((0, 0), (0, 1))))
        self.assertEqual(ours["baseline"]["prediction"], "no")

        write_table("one.csv", [row for row in clean if row[3] == "yes"])
        self.assertIsNone(self.keel("evaluate run --data one.csv --threads 1")["auc"])

    def test_values_with_decimal_commas_and_the_columns_that_matter(self):
        self.train(lambda value: f"{value:.3f}")
        rows = make_rows(200, 1, lambda value: f"{value:.3f}")
        commas = [[cell.replace(".", ",") for cell in row] for row in rows]
        write_table("test.csv", commas, delimiter=";")
        ours = self.keel("evaluate run --data test.csv --threads 1")
        truth = np.array(column(rows, "y"), float)
        values = [row["prediction"] for row in self.predict(rows)]
        rmse = metrics.root_mean_squared_error(truth, values)
        self.assert_figures(
            ours,
            loss=metrics.mean_squared_error(truth, values),
            rmse=rmse,
            mae=metrics.mean_absolute_error(truth, values),
            r2=metrics.r2_score(truth, values),
        )
        mean = np.full(200, ours["baseline"]["prediction"])
        self.assert_figures(ours["baseline"], r2=metrics.r2_score(truth, mean))

        self.assertEqual(
            [each["column"] for each in ours["importance"]], ["strong", "soil", "noise"]
        )
        random = np.random.default_rng(2)
        for each in ours["importance"]:
            shuffled = np.tile(rows, (10, 1))
            random.shuffle(shuffled[:, HEADER.index(each["column"])])
            values = [row["prediction"] for row in self.predict(shuffled.tolist())]
            drop = metrics.root_mean_squared_error(np.tile(truth, 10), values) - rmse
            self.assertAlmostEqual(each["drop"], drop, delta=0.02 + 0.1 * drop)

        line = "evaluate run --data test.csv --threads 1 --importance-rows 50"
        self.assertEqual(self.keel(line)["importance_rows"], 50)
        self.assertEqual(self.keel(line), self.keel(line))
        self.assertNotEqual(self.keel(line), self.keel(line + " --seed 1"))


if __name__ == "__main__":
    unittest.main()
