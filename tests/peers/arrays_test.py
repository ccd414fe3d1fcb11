"""Training on and predicting from the files that NumPy writes."""

import json
import resource
import struct
import subprocess
import time
import unittest
import zipfile
from pathlib import Path

import numpy as np
from support import BUILD, Case, description, predictions

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3)) * [1, 100, 0.01] + [0, 5000, 0]
Y = (X[:, 0] > 0) * 2 - 1
LITTLE_MEMORY = 96_000_000
QUICK = "train mlp --steps 5 --data "


class Arrays(Case):
    def test_every_way_to_save_a_set_gives_one_result(self):
        np.savez("plain.npz", x=X, y=Y)
        loss = self.keel(QUICK + "plain.npz")["valid_loss"]
        np.savez_compressed("packed.npz", X=np.asfortranarray(X), Y=Y[:, None], names=["a", "b"])
        np.savez("unnamed.npz", X.astype(">f8"), Y.astype(np.float32))
        np.savez("one_hot.npz", train_data=X, train_labels=np.eye(2)[(Y + 1) // 2])
        np.save("lone.npy", np.c_[X, Y])
        np.save("first.npy", np.c_[Y, X])
        np.save("middle.npy", np.c_[X[:, :1], Y, X[:, 1:]])
        Path("folder").mkdir()
        np.save("folder/x_train.npy", X)
        np.save("folder/y_train.npy", Y)
        ways = "packed.npz", "unnamed.npz", "one_hot.npz", "lone.npy", "folder"
        for way in *ways, "first.npy --target 1", "middle.npy --target 2":
            self.assertAlmostEqual(self.keel(QUICK + way)["valid_loss"], loss, 5, way)

    def test_inspect_shows_the_members_that_it_can(self):
        np.savez("set.npz", x=X, names=["a", "b"])
        self.assertEqual([each["name"] for each in self.keel("inspect set.npz")["tensors"]], ["x"])
        self.assertIn("names.npy: the dtype '<U1'", self.remarks)

    def test_a_test_split_is_scored_and_predicted_but_chooses_nothing(self):
        np.savez("set.npz", x_train=X[:150], y_train=Y[:150], x_test=X[150:], y_test=Y[150:])
        loss = self.keel(QUICK + "set.npz")["valid_loss"]
        self.assertIn("135 rows to train on, 15 held out", self.remarks)
        np.savez("set.npz", x_train=X[:150], y_train=Y[:150], x_test=X[150:], y_test=-Y[150:])
        self.assertEqual(self.keel(QUICK + "set.npz")["valid_loss"], loss)
        splits = {"x_train": X[:150], "y_train": Y[:150], "x_test": X[150:], "y_test": Y[150:]}
        np.savez("set.npz", x_val=X[:20], y_val=Y[:20], **splits)
        accuracy = self.keel("train mlp --data set.npz --out run")["test_accuracy"]
        self.assertIn("150 rows to train on, 20 held out", self.remarks)
        inputs = description("run")["inputs"]
        np.testing.assert_allclose(inputs["mean"], X[:150].mean(0), 1e-6)
        np.testing.assert_allclose(inputs["deviation"], X[:150].std(0), 1e-6)
        predicted = np.array(predictions(self.keel("predict run --data set.npz")), int)
        self.assertAlmostEqual((predicted == Y[150:]).mean(), accuracy, 6)
        self.assertGreater(accuracy, 0.9)
        np.save("row.npy", X[150])
        self.assertEqual(predictions(self.keel("predict run --data row.npy")), [str(predicted[0])])
        np.save("narrow.npy", X[:, :2])
        self.refused("predict run --data narrow.npy", "narrow.npy: its rows are 2, but the model")

    def test_numbers_far_from_zero_keep_their_digits(self):
        seconds = np.arange(200) * 37 % 60
        times = 1_700_000_000_000 + seconds
        for dtype in np.int64, np.float64:
            np.savez("set.npz", x=times.astype(dtype), y=(2 * times).astype(dtype))
            out = dtype.__name__
            flags = f"--task regress --valid set.npz --out {out}"
            rmse = self.keel(f"train mlp --data set.npz --steps 200 {flags}")["valid_rmse"]
            inputs = description(out)["inputs"]
            np.testing.assert_allclose(inputs["mean"], times.mean(), 0, 1e-3)
            np.testing.assert_allclose(inputs["deviation"], seconds.std(), 1e-9)
            errors = np.array(predictions(self.keel(f"predict {out} --data set.npz"))) - 2 * times
            np.testing.assert_allclose(np.sqrt((errors**2).mean()), rmse, 1e-2)
            self.assertLess(rmse, 4)

    def test_copies_of_a_row_stay_on_one_side(self):
        random = np.random.default_rng(3)
        order = random.permutation(800) % 200
        x, y = random.normal(size=(200, 8)), random.integers(0, 2, 200)
        np.savez("set.npz", x=x[order], y=y[order])
        self.keel(QUICK + "set.npz")
        self.assertIn("600 rows each repeat an earlier one", self.remarks)
        self.assertIn("720 rows to train on, 80 held out", self.remarks)

    def test_several_values_are_regressed_in_their_own_units(self):
        targets = np.c_[X[:, 1] * 2, X[:, 0]]
        np.savez("set.npz", x=X, y=targets)
        rmse = self.keel("train mlp --data set.npz --valid set.npz --out run")["valid_rmse"]
        errors = np.array(predictions(self.keel("predict run --data set.npz"))) - targets
        np.testing.assert_allclose(np.sqrt((errors**2).mean()), rmse, 1e-3)
        self.assertLess(rmse, 20)

    def test_labels_come_back_with_all_their_digits(self):
        for labels in [123456792, 2**24 + 1], [2**62, 2**62 + 1], [0.1, 0.25]:
            y = np.array(labels)[(Y + 1) // 2]
            np.savez("set.npz", x=X, y=y)
            self.keel(f"{QUICK}set.npz --task classify --out {labels[0]}")
            classes = description(str(labels[0]))["outputs"]["classes"]
            self.assertCountEqual(classes, map(str, labels))

    def test_the_limit_on_classes_is_the_stated_one(self):
        line = "train mlp --steps 1 --hidden 1 --task classify --data set.npz --valid few.npz"
        np.savez("few.npz", x=[0, 1], y=[0, 1])
        np.savez("set.npz", x=np.arange(65537), y=np.arange(65537) % 65536)
        self.keel(line)
        np.savez("set.npz", x=np.arange(65537), y=np.arange(65537))
        self.refused(line, "y.npy: classes must be one label a row or one-hot, and at most 65536")

    def test_sequences_are_scaled_by_feature_where_one_would_dwarf_the_others(self):
        alike = RANDOM.normal(size=(200, 4, 3)) * [1, 2, 3] + [0, 5, 0]
        for name, x, axes in ("alike", alike, None), ("times", alike + [1.7e9, 0, 0], (0, 1)):
            np.savez("set.npz", x=x, y=Y)
            self.keel(f"{QUICK}set.npz --valid set.npz --out {name}")
            inputs = description(name)["inputs"]
            np.testing.assert_allclose(inputs["mean"], np.atleast_1d(x.mean(axes)), 1e-9)
            np.testing.assert_allclose(inputs["deviation"], np.atleast_1d(x.std(axes)), 1e-6)

    def test_a_dcgan_centres_values_before_it_rounds_them(self):
        images = RANDOM.integers(0, 9, (10, 4, 4))
        losses = []
        for values in images, images + 10**12, images + 1e12:
            np.save("set.npy", values)
            line = "train dcgan --data set.npy --channels 1 --steps 3"
            losses.append(self.keel(line)["valid_loss"])
        np.testing.assert_allclose(losses, losses[0], 1e-5)

    def test_a_dcgan_takes_more_epochs_of_a_small_set(self):
        np.save("set.npy", RANDOM.integers(0, 9, (222, 2, 2)))
        line = "train dcgan --data set.npy --channels 1 --batch 2"
        self.assertEqual(self.keel(line)["steps"], 2000)
        self.assertEqual(self.keel(line + " --epochs 1")["steps"], 100)

    def test_large_values_that_lie_close_are_told_apart(self):
        for x in 1.7e9 + Y / 8, 10**18 + Y * 10**5, (4 * 10**9 + Y).astype("u4"), Y * 2**62:
            np.savez("set.npz", x=x, y=Y)
            result = self.keel("train mlp --data set.npz --steps 100 --hidden 8")
            self.assertEqual(result["valid_accuracy"], 1, x[0])

    def test_bad_arrays_are_named(self):
        cases = {
            "holds a, b. Name the arrays x and y": {"a": X, "b": Y},
            "has 200 rows, but bad.npz: y.npy has 199 labels": {"x": X, "y": Y[1:]},
            "x.npy: row 8, counted from 1, holds NaN": {
                "x": np.where(np.arange(200)[:, None] == 7, np.nan, X),
                "y": Y,
            },
            "y.npy: the dtype '<U1', strings, is not": {"x": X, "y": ["a"] * 200},
            "y_test.npy: has 1 targets a row": {"x": X, "y": X, "x_test": X, "y_test": X[:, 0]},
            "x.npy: row 1, counted from 1, holds NaN or infinity, or a value past the limit": {
                "x": X * 1e60,
                "y": Y,
            },
            f"x.npy: the values at place 2 of the last axis, from {2**60 - 1} to": {
                "x": np.c_[Y, Y + 2**60],
                "y": Y,
            },
            "y.npy: the values at place 1": {"x": X, "y": np.arange(200) - 2**62},
            "the dtype c128": {"x": X * 1j, "y": Y},
        }
        for message, arrays in cases.items():
            np.savez("bad.npz", **arrays)
            self.refused(QUICK + "bad.npz", message)
        np.savez("bad.npz", x=X, y=Y)
        whole = bytearray(Path("bad.npz").read_bytes())
        Path("bad.npz").write_bytes(whole[:3000])
        self.refused(QUICK + "bad.npz", "bad.npz: cannot open: the file is cut off")
        Path("bad.npz").write_bytes(whole[:1000] + b"?" + whole[1001:])
        self.refused(QUICK + "bad.npz", "bad.npz: x.npy: is damaged")
        struct.pack_into("<I", whole, whole.index(b"PK\1\2") + 24, 4_000_000_000)
        Path("bad.npz").write_bytes(whole)
        self.refused("inspect bad.npz", "claims 4000000000 bytes, more than the archive can hold")
        with zipfile.ZipFile("notes.zip", "w") as notes:
            notes.writestr("notes.txt", "")
        self.refused(QUICK + "notes.zip", "no npy file in it; unpack it first")


def start_in_little_memory(line):
    return subprocess.Popen(
        [BUILD / "keel", *line.split(), "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (LITTLE_MEMORY,) * 2),
    )


class LargeArrays(Case):
    """Arrays that stay in their files give what they give in memory."""

    def setUp(self):
        super().setUp()
        self.x = RANDOM.random((LITTLE_MEMORY // 4000 + 2000, 1000), np.float32)
        self.y = RANDOM.integers(0, 3, len(self.x))

    def in_little_memory(self, line):
        output, remarks = start_in_little_memory(line).communicate()
        self.assertTrue(output, remarks)
        return json.loads(output)

    def test_each_layout_trains_and_predicts_as_in_memory(self):
        np.savez("set.npz", x=self.x, y=self.y)
        np.save("lone.npy", np.insert(self.x, 4, self.y, 1))
        line = "train mlp --hidden 2 --steps 3 --threads 1 --data "
        loss = self.keel(line + "set.npz --out run")["valid_loss"]
        for way in "set.npz", "lone.npy --target 5":
            self.assertEqual(self.in_little_memory(line + way)["valid_loss"], loss, way)
        np.save("columns.npy", np.asfortranarray(self.x))
        line = "predict run --threads 1 --data "
        self.assertEqual(self.in_little_memory(line + "columns.npy"), self.keel(line + "set.npz"))

    def test_an_array_that_is_saved_again_during_training_is_an_error(self):
        Path("set").mkdir()
        np.save("set/x.npy", self.x)
        np.save("set/y.npy", self.y)
        line = "train mlp --hidden 2 --steps 1000000 --threads 1 --data set --out run"
        with start_in_little_memory(line) as training:
            while training.poll() is None and not Path("run/metrics.jsonl").exists():
                time.sleep(0.01)
            np.save("set/x.npy", self.x[::-1])
            self.assertIn("set/x.npy: the file has changed since", training.communicate()[1])
        self.assertEqual(training.returncode, 1)


if __name__ == "__main__":
    unittest.main()
