"""Folders of pictures, against Pillow."""

import json
import struct
import unittest
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from safetensors.numpy import save_file
from support import BUILD, Case, description, predictions

RANDOM = np.random.default_rng(0)


def smooth_picture(width, height):
    coarse = RANDOM.integers(0, 256, (4, 5, 4), dtype=np.uint8)
    bands = [Image.fromarray(coarse[..., i]).resize((width, height)) for i in range(4)]
    return Image.merge("RGBA", bands)


def as_pillow_shows(path, size, mode):
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode == "I;16":
        picture = Image.fromarray((np.array(picture) / 257).round().astype(np.uint8))
    white = Image.new("RGBA", picture.size, "white")
    flat = Image.alpha_composite(white, picture.convert("RGBA")).convert(mode)
    return np.array(flat.resize(size, Image.Resampling.BILINEAR), float).ravel()


def make_mirror_run(shape):
    """A run whose prediction is its input, so that `keel predict` prints the pixels."""
    count = int(np.prod(shape))
    described = {
        "model": {"architecture": "mlp", "hidden": []},
        "inputs": {"dtype": "u8", "shape": shape, "mean": [0], "deviation": [1]},
        "outputs": {"mean": [0] * count, "deviation": [1] * count},
    }
    Path("mirror").mkdir(exist_ok=True)
    Path("mirror/run.json").write_text(json.dumps({"format_version": 1, "description": described}))
    weights = {"0.weight": np.eye(count, dtype="f4"), "0.bias": np.zeros(count, "f4")}
    save_file(weights, "mirror/model.safetensors")


def make_set(folder, count, size=None):
    for name, colour in ("red", (200, 40, 40)), ("blue", (40, 40, 200)):
        Path(folder, name, "nested").mkdir(parents=True)
        for i in range(count):
            picture = Image.new("RGB", size or tuple(RANDOM.integers(20, 90, 2)), colour)
            picture.save(Path(folder, name, [f"{i}.png", f"{i}.JPG", f"nested/{i}.jpeg"][i % 3]))


class Pictures(Case):
    def test_every_kind_decodes_as_in_pillow(self):
        Path("kinds").mkdir()
        for mode in "1", "L", "LA", "P", "RGB", "RGBA":
            smooth_picture(41, 30).convert(mode).save(f"kinds/{mode}.png")
        deep = np.array(smooth_picture(30, 41).convert("L")).astype(np.uint16) * 257
        Image.fromarray(deep).save("kinds/deep.png")
        smooth_picture(5, 3).convert("RGB").save("kinds/tiny.png")
        smooth_picture(9, 7).convert("RGB").save("kinds/png.jpg", "PNG")
        for mode in "L", "RGB", "CMYK":
            smooth_picture(50, 37).convert(mode).save(f"kinds/{mode}.jpg")
        smooth_picture(896, 704).convert("RGB").save("kinds/large.jpg", progressive=True)
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x112] = orientation
            smooth_picture(40, 24).convert("RGB").save(f"kinds/turned{orientation}.jpg", exif=exif)
        for mode, shape in ("RGB", [7, 9, 3]), ("L", [7, 9]):
            make_mirror_run(shape)
            rows = self.keel("predict mirror --data kinds")
            self.assertEqual(len(rows), 21)
            for row in rows:
                expected = as_pillow_shows(row["file"], (9, 7), mode)
                np.testing.assert_allclose(row["prediction"], expected, 0, 2, err_msg=row["file"])

    def test_a_folder_of_mixed_sizes_trains_with_strays_passed_over(self):
        make_set("set", 12)
        for stray in ".DS_Store", "red/.DS_Store", "red/._0.png", "red/notes.txt", "mean.npy":
            Path("set", stray).write_text("x")
        Path("set/.ipynb_checkpoints").mkdir()
        self.keel("train mlp --data set --out run --hidden 8 --steps 30")
        self.assertIn("24 pictures, read as 32 x 32 in colour", self.remarks)
        self.assertIn("passed over 1 file", self.remarks)
        rows = self.keel("predict run --data set")
        self.assertEqual(predictions(rows), [row["file"].split("/")[1] for row in rows])
        self.assertRegex(
            self.run_keel("predict run --data set/red/0.png"), r"\nred,.*,set/red/0.png"
        )

    def test_splits_are_used_and_small_pictures_keep_their_size(self):
        make_set("set/train", 6, (10, 6))
        make_set("set/test_set", 2)
        self.assertIn("test_accuracy", self.keel("train mlp --data set --hidden 8 --steps 2"))
        self.assertIn("11 rows to train on, 1 held out", self.remarks)
        make_set("set/val", 2)
        self.keel("train mlp --data set --out run --hidden 8 --steps 2")
        self.assertIn("12 rows to train on, 4 held out", self.remarks)
        self.assertEqual(description("run")["inputs"]["shape"], [6, 10, 3])
        np.testing.assert_allclose(description("run")["inputs"]["mean"], [120, 40, 120], 0, 1.5)

    @unittest.skipIf(BUILD.name == "address", "the sanitizer's own memory would count")
    def test_memory_stays_far_below_the_size_of_the_set(self):
        make_set("set", 600, (8, 8))
        line = "train mlp --data set --image-size 256 --hidden 1 --batch 4 --steps 3"
        self.assertLess(self.keel(line)["peak_rss_mb"], 1200 * 256 * 256 * 3 / 1e6 / 3)

    def test_a_bad_picture_is_named(self):
        make_set("set", 3)
        for name in "set/red/bad.png", "set/red/bad.jpg":
            smooth_picture(90, 90).convert("RGB").save(name)
            whole = Path(name).read_bytes()
            Path(name).write_bytes(whole[: len(whole) * 2 // 3])
            self.refused("train mlp --data set", f"{name}: the ")
            Path(name).write_text("<html>")
            self.refused("train mlp --data set", f"{name}: is neither PNG nor JPEG")
            Path(name).unlink()
        whole = bytearray(Path("set/red/0.png").read_bytes())
        struct.pack_into(">II", whole, 16, 10000, 10000)
        struct.pack_into(">I", whole, 29, zlib.crc32(whole[12:29]))
        Path("set/red/0.png").write_bytes(whole)
        self.refused("train mlp --data set", "claims 10000 x 10000 pixels, more than the file can")


if __name__ == "__main__":
    unittest.main()
