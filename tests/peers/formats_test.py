"""keel and Python read each other's files, and share memory through DLPack."""

import csv
import ctypes
import json
import unittest

import numpy as np
import torch
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from library import DTYPES, LibraryCase, function
from safetensors.torch import load_file, save_file
from support import Case, description

WIDENED = "int8 int16 uint16 uint32 uint64 float8_e4m3fn float8_e5m2".split()


def arrays_in(path):
    if path.suffix == ".safetensors":
        return {name: value.double().numpy() for name, value in load_file(path).items()}
    loaded = np.load(path)
    return dict(loaded) if path.suffix == ".npz" else {path.stem: loaded}


def real_arrays(case):
    paths = sorted(case.real_files("formats").iterdir())
    paths = [path for path in paths if path.suffix in (".npy", ".npz", ".safetensors")]
    case.assertGreater(len(paths), 15)
    return paths


class Commands(Case):
    def test_inspect_gives_numpys_figures_for_the_real_files(self):
        for path in real_arrays(self):
            expected = arrays_in(path)
            if any(array.dtype.names for array in expected.values()):
                self.refused(f"inspect {path}", "a structured dtype, is not supported")
                continue
            tensors = {each["name"]: each for each in self.keel(f"inspect {path}")["tensors"]}
            self.assertEqual(tensors.keys(), expected.keys())
            for name, array in expected.items():
                array = array.astype(np.float64)
                self.assertEqual(tensors[name]["shape"], list(array.shape))
                self.assertEqual(tensors[name]["nan"], np.isnan(array).sum())
                for key, reduce in ("min", np.nanmin), ("max", np.nanmax), ("mean", np.nanmean):
                    with np.errstate(invalid="ignore"):
                        value = reduce(array) if array.size else np.nan
                    if np.isfinite(value):
                        np.testing.assert_allclose(tensors[name][key], value, 1e-12, 1e-15)
                    else:
                        self.assertIsNone(tensors[name][key])

    def test_pytorch_gives_the_same_probabilities_from_the_saved_weights(self):
        path = self.real_files("tabular/penguins.csv")
        self.keel(f"train mlp --data {path} --target species --out run --epochs 2")
        rows = list(csv.DictReader(path.read_text().splitlines()))
        features = []
        for column in description("run")["inputs"]["columns"]:
            cells = np.array([row[column["name"]] for row in rows])
            if column["kind"] == "number":
                values = np.where(cells == "NA", "nan", cells).astype(float)
                features.append(np.nan_to_num((values - column["mean"]) / column["deviation"]))
            features += [cells == value for value in column.get("values", [])]
            features += [cells == "NA"] if column.get("missing") else []
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        model = torch.nn.Sequential(
            linear(len(features), 64), relu(), linear(64, 64), relu(), linear(64, 3)
        )
        model.load_state_dict(load_file("run/model.safetensors"))
        best = model(torch.tensor(np.array(features).T).float()).softmax(1).detach().max(1)
        predicted = self.keel(f"predict run --data {path}")
        classes = description("run")["outputs"]["classes"]
        self.assertEqual([classes.index(row["prediction"]) for row in predicted], best[1].tolist())
        np.testing.assert_allclose([row["probability"] for row in predicted], best[0], 1e-5)
        self.assertIn("model/0.weight", load_file("run/checkpoint.safetensors"))


class Library(LibraryCase):
    def values(self, tensor):
        return self.to_torch(self.call("cast", tensor, DTYPES.index("float64"))).clone().numpy()

    def test_the_real_files_give_numpys_values(self):
        for path in real_arrays(self):
            if path.suffix == ".safetensors":
                file = self.call("load_safetensors", self.context, str(path))
                for name, array in arrays_in(path).items():
                    got = self.values(self.call("dictionary_get", file, name))
                    np.testing.assert_array_equal(got, array, strict=True)
            elif path.suffix == ".npy" and not np.load(path).dtype.names:
                got = self.values(self.call("load_npy", self.context, str(path)))
                np.testing.assert_array_equal(got, np.load(path).astype(float), strict=True)

    def test_files_go_both_ways_in_every_dtype(self):
        source = torch.arange(24.0).reshape(2, 3, 4) * 1.75
        tensors = {name: source.to(getattr(torch, name)) for name in DTYPES + WIDENED}
        save_file(tensors, "theirs.safetensors")
        file = self.call("load_safetensors", self.context, "theirs.safetensors")
        self.call("save_verified", file, "ours.safetensors")
        self.call("save_shards", file, "shards", 300)
        index = json.loads((self.folder / "shards/model.safetensors.index.json").read_text())
        for name, tensor in tensors.items():
            for path in "ours.safetensors", "shards/" + index["weight_map"][name]:
                back = load_file(path)[name]
                self.assertTrue(torch.equal(back.double(), tensor.double()), name)
                self.assertTrue(name in WIDENED or back.dtype == tensor.dtype)
            self.call("save_npy", self.call("dictionary_get", file, name), "ours.npy")
            np.testing.assert_array_equal(np.load("ours.npy"), tensor.double())
        for code in "<f2 >f4 >f8 |i1 >i2 >i4 <i8 |u1 >u2 <u4 >u8 |b1".split():
            for order in "CF":
                array = (source.numpy() - 9 * (code[1] != "u")).astype(code, order=order)
                np.save(f"{code}{order}.npy", array)
                got = self.values(self.call("load_npy", self.context, f"{code}{order}.npy"))
                np.testing.assert_array_equal(got, array)

    def test_dlpack_shares_pytorchs_memory(self):
        theirs = torch.arange(12.0).reshape(3, 4).T[1:]
        capsule = torch.utils.dlpack.to_dlpack(theirs)
        types = ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
        managed = function(ctypes.pythonapi, "PyCapsule_GetPointer", *types)(capsule, b"dltensor")
        function(ctypes.pythonapi, "PyCapsule_SetName", *types)(capsule, b"used_dltensor")
        ours = self.call("from_dlpack", self.context, managed)
        self.assertEqual(self.to_torch(ours).data_ptr(), theirs.data_ptr())
        self.call("assign", ours, self.call("neg", ours))
        self.assertTrue(torch.equal(theirs, -torch.arange(12.0).reshape(3, 4).T[1:]))


class Blocks(LibraryCase):
    FORMATS = {"Q8_0": 64, "Q4_0": 65, "Q5_0": 66, "Q4_K": 67, "Q6_K": 68}

    def test_quantizing_gives_ggmls_bytes(self):
        values = torch.randn(600, 128) * torch.logspace(-9, 4, 600)[:, None]
        values[0] = 0
        # Halves, and equal magnitudes of both signs.
        values[1:100] = torch.randint(-254, 255, (99, 128)) / 2
        values[1:100, ::32] = 127
        values[100:200] = torch.randint(-16, 17, (100, 128)) / 4
        values[200:300] = values[200:300].bfloat16()
        for name in "Q8_0", "Q4_0":
            ours = self.call("quantize", self.to_keel(values), self.FORMATS[name])
            theirs = quants.quantize(values.numpy(), GGMLQuantizationType[name])
            np.testing.assert_array_equal(self.copy(ours).numpy(), theirs)

    def test_any_bytes_dequantize_as_in_ggml(self):
        for name, number in self.FORMATS.items():
            kind = GGMLQuantizationType[name]
            blocks = torch.randint(256, (100, 3 * GGML_QUANT_SIZES[kind][1]), dtype=torch.uint8)
            ours = self.call("dequantize", self.to_keel(blocks), number)
            with np.errstate(invalid="ignore"):
                theirs = quants.dequantize(blocks.numpy(), kind)
            np.testing.assert_array_equal(self.copy(ours).numpy(), theirs)


if __name__ == "__main__":
    unittest.main()
