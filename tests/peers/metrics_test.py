"""The scorer against scikit-learn's metrics and its dummy estimators."""

import ctypes
import unittest
import warnings

import numpy as np
from library import LibraryCase
from sklearn import dummy, metrics

FIGURES = "loss accuracy balanced_accuracy f1 auc rmse mae r2".split()
FIELDS = """rows model baseline has_prior baseline_class baseline_means beats_baseline class_count
known_count counts answer_counts precisions recalls confusion""".split()


def read(address, count, kind=ctypes.c_double):
    return np.array((kind * count).from_address(address))


def figures_of_classes(truth, probabilities, known, answers=None):
    answers = probabilities.argmax(1) if answers is None else answers
    width = max(2, probabilities.shape[1], truth.max() + 1)
    padded = np.pad(probabilities, ((0, 0), (0, width - probabilities.shape[1])))
    is_ranked = known == 2 and (truth < 2).any()
    return {
        "loss": metrics.log_loss(truth, padded, labels=range(width)),
        "accuracy": metrics.accuracy_score(truth, answers),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, answers),
        "f1": metrics.f1_score(truth, answers, average="macro"),
        "auc": metrics.roc_auc_score(truth[truth < 2], padded[truth < 2, 1])
        if is_ranked
        else np.nan,
    }


def figures_of_values(truth, values):
    return {
        "loss": metrics.mean_squared_error(truth, values),
        "rmse": metrics.root_mean_squared_error(truth, values),
        "mae": metrics.mean_absolute_error(truth, values),
        "r2": metrics.r2_score(truth, values),
    }


class Metrics(LibraryCase):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="ignore"))
        self.random = np.random.default_rng(0)

    def scorer(self, classes, width=1, prior=None):
        prior = None if prior is None else np.ascontiguousarray(prior, dtype=np.float64)
        address = None if prior is None else prior.ctypes.data
        return self.call(
            "scorer_new", self.context, self.options("scorer", classes, width, address)
        )

    def score(self, scorer, predictions, truth, answers=None):
        for rows in np.array_split(np.arange(len(truth)), 3):
            given = [predictions[rows], truth[rows]] + ([] if answers is None else [answers[rows]])
            self.call("scorer_add", scorer, *map(self.to_keel, given), None)
        self.assertEqual(self.error(), "")
        fields = read(self.call("scorer_scores", scorer), len(FIELDS), ctypes.c_int64)
        return dict(zip(FIELDS, fields.tolist(), strict=True))

    def error(self):
        message = ctypes.string_at(self.call("error_message", self.context)).decode()
        self.call("clear_error", self.context)
        return message

    def assert_figures(self, address, wanted):
        for name, ours in zip(FIGURES, read(address, len(FIGURES)), strict=True):
            np.testing.assert_allclose(ours, wanted.get(name, np.nan), 1e-9, 1e-12, err_msg=name)

    def check_classes(self, rows, known, labels, has_prior, has_answers):
        truth = self.random.choice(labels, rows)
        weights = self.random.integers(0, 4, (rows, known)) + np.eye(known)[truth % known]
        probabilities = weights / weights.sum(1, keepdims=True)
        answers = self.random.integers(0, known, rows) if has_answers else None
        trained = self.random.integers(0, known, 6) if has_prior else truth[truth < known]
        trained = trained if len(trained) else np.zeros(1, int)
        prior = np.bincount(trained, minlength=known) if has_prior else None
        scores = self.score(self.scorer(known, prior=prior), probabilities, truth, answers)
        self.assert_figures(
            scores["model"], figures_of_classes(truth, probabilities, known, answers)
        )

        width = scores["class_count"]
        baseline = dummy.DummyClassifier().fit(trained, trained)
        shares = np.zeros((rows, width))
        shares[:, baseline.classes_] = baseline.predict_proba(truth)
        self.assert_figures(scores["baseline"], figures_of_classes(truth, shares, known))
        self.assertEqual(scores["baseline_class"], baseline.predict(truth)[0])

        answers = probabilities.argmax(1) if answers is None else answers
        precisions, recalls, _, counts = metrics.precision_recall_fscore_support(
            truth, answers, labels=range(width)
        )
        np.testing.assert_allclose(read(scores["precisions"], width), precisions)
        np.testing.assert_allclose(read(scores["recalls"], width), recalls)
        np.testing.assert_equal(read(scores["counts"], width, ctypes.c_int64), counts)
        np.testing.assert_equal(
            read(scores["confusion"], width * width, ctypes.c_int64),
            metrics.confusion_matrix(truth, answers, labels=range(width)).ravel(),
        )

    def test_classes_with_ties_and_absent_and_unknown_classes(self):
        cases = [(2, [0, 1]), (2, [1]), (2, [0, 1, 2]), (2, [2]), (3, [0, 2]), (5, range(7))]
        for number, (known, labels) in enumerate(cases):
            for turn, rows in enumerate((1, 7, 200)):
                with self.subTest(known=known, labels=labels, rows=rows):
                    self.check_classes(rows, known, labels, (number + turn) % 2, turn == 1)

    def test_many_classes_have_no_confusion(self):
        truth, answers = self.random.integers(0, 60000, 4), self.random.integers(0, 60000, 4)
        answers[0] = truth[0]
        probabilities = (np.arange(60000) == answers[:, None]).astype(np.float32)
        scores = self.score(self.scorer(60000), probabilities, truth)
        self.assertEqual(scores["confusion"], 0)
        self.assertEqual(
            read(scores["model"], 4)[3], metrics.f1_score(truth, answers, average="macro")
        )

    def test_values(self):
        for rows, width, spread, offset, noise in [
            (100, 1, 1, 0, 0.3),
            (100, 3, 1, 5, 2),
            (50, 1, 1000, 1.7e9, 30),
            (50, 2, 1e38, 0, 1e37),
            (50, 1, 1e-30, 0, 1e-31),
            (20, 1, 0, 4, 1),
            (20, 1, 0, 4, 0),
            (1, 1, 1, 0, 1),
        ]:
            truth = offset + spread * self.random.normal(size=(rows, width))
            values = truth + noise * self.random.normal(size=truth.shape)
            for trained in (truth, values):
                with self.subTest(rows=rows, spread=spread, noise=noise):
                    prior = None if trained is truth else trained.mean(0)
                    scores = self.score(self.scorer(0, width, prior), values, truth)
                    self.assert_figures(scores["model"], figures_of_values(truth, values))
                    means = dummy.DummyRegressor().fit(trained, trained).predict(truth)
                    self.assert_figures(scores["baseline"], figures_of_values(truth, means))

    def test_values_whose_squares_overflow(self):
        truth, values = self.random.normal(size=(2, 30, 1))
        wanted = figures_of_values(truth, values)
        wanted.update(loss=np.inf, rmse=wanted["rmse"] * 1e300, mae=wanted["mae"] * 1e300)
        scores = self.score(self.scorer(0), values * 1e300, truth * 1e300)
        self.assert_figures(scores["model"], wanted)

    def test_bad_rows_are_refused_and_leave_no_trace(self):
        scorer, even = self.scorer(2), np.full((2, 2), 0.5)
        for probabilities, truth, cause in [
            (even, [0, -1], "-1 in row 1 is no class"),
            (even, [0.5, 1], "0.5 in row 0 is no class"),
            (even, [0, 1, 1], "targets must be [2, 1]"),
            (even[:, :1], [0, 1], "predictions must be [2, 2]"),
            (even * np.nan, [0, 1], "nan in row 0"),
        ]:
            self.call("scorer_add", scorer, self.to_keel(probabilities), self.to_keel(truth), None)
            self.assertIn(cause, self.error())
        scores = self.score(scorer, even[:0], np.zeros(0))
        self.assertEqual(scores["rows"], 0)
        self.assert_figures(scores["model"], {})
        self.assertIsNone(self.scorer(2, prior=[0, 0]))
        self.assertIn("prior", self.error())


if __name__ == "__main__":
    unittest.main()
