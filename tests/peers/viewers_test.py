"""The real pprof and TensorBoard's own reader open what keel writes."""

import io
import json
import math
import re
import shutil
import subprocess
import time
import unittest
from pathlib import Path

import numpy as np
import torch
from library import LibraryCase
from PIL import Image
from support import BUILD, Case
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

MLP = "train mlp --data rows.npz --hidden 300 --batch 50 --out run"
PARAMETERS = 4 * (40 * 300 + 300 + 300 * 3 + 3)


def write_rows():
    x = np.random.default_rng(0).normal(size=(600, 40)).astype("f4")
    np.savez("rows.npz", x=x, y=x[:, :3].argmax(1))


def read_events(folder):
    return EventAccumulator(folder, size_guidance={"scalars": 0, "images": 0}).Reload()


def picture(event):
    return np.array(Image.open(io.BytesIO(event.encoded_image_string)))


def read_tags(case, path, *flags):
    if not shutil.which("go"):
        print("\nskipped for want of Go, which has pprof")
        case.skipTest("no pprof")
    command = ["go", "tool", "pprof", "-tags", "-unit=B", *flags, path]
    blocks = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {
        block.split(":")[0].strip(): {
            name: float(size) for size, name in re.findall(r"([\d.]+)B \(.*?\): (.*)", block)
        }
        for block in blocks.strip().split("\n\n")
    }


class Runs(Case):
    def test_events_hold_the_metrics_also_after_a_resume_that_goes_back(self):
        write_rows()
        self.keel(MLP + " --epochs 2")
        shutil.copy("run/checkpoint.safetensors", "earlier")
        self.keel(MLP + " --resume --epochs 4")
        shutil.copy("earlier", "run/checkpoint.safetensors")
        self.keel(MLP + " --resume --epochs 3")
        lines = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
        events = read_events("run")
        for key in "valid_loss", "valid_accuracy", "rss_mb", "peak_device_mb":
            expected = [(line["step"], np.float32(line[key])) for line in lines if key in line]
            self.assertGreaterEqual(len(expected), 3)
            self.assertEqual([(each.step, each.value) for each in events.Scalars(key)], expected)

    def test_the_sheets_of_dcgan_are_in_its_events(self):
        np.savez("p.npz", x=np.random.default_rng(0).integers(0, 256, (40, 8, 8), "u1"))
        self.keel("train dcgan --data p.npz --channels 4 --batch 20 --epochs 2 --out run")
        sheets = sorted(Path("run/samples").iterdir())
        images = read_events("run").Images("samples")
        self.assertEqual(len(images), 2)
        for image, sheet in zip(images, sheets, strict=True):
            np.testing.assert_array_equal(picture(image), np.array(Image.open(sheet)))

    def test_pprof_finds_the_bytes_by_device_kind_and_module(self):
        write_rows()
        for flags in "", " --eager":
            shutil.rmtree("run", ignore_errors=True)
            result = self.keel(MLP + " --steps 5 --memory-profile run/memory.prof" + flags)
            tags = read_tags(self, "run/memory.prof")
            self.assertEqual(list(tags["device"]), ["cpu"])
            self.assertEqual(tags["kind"]["parameter"], PARAMETERS)
            self.assertAlmostEqual(tags["kind"]["optimiser"] / PARAMETERS, 2, delta=0.02)
            in_use = tags["device"]["cpu"] - tags["kind"].get("cache", 0)
            self.assertLessEqual(in_use, 1.001e6 * result["peak_device_mb"])
            weights = read_tags(self, "run/memory.prof", "-tagfocus=kind=parameter")["module"]
            self.assertEqual(sorted(weights.values()), [4 * 903, 4 * 41 * 300])
            if not flags:
                self.assertGreaterEqual(tags["kind"]["activation"], 4 * 50 * 300)
                self.assertGreater(tags["kind"]["gradient"], 0)

    def test_pprof_follows_a_running_job(self):
        write_rows()
        line = MLP + " --steps 100000000 --threads 1 --memory-profile live.prof"
        job = subprocess.Popen([BUILD / "keel", *line.split()], stderr=subprocess.DEVNULL)
        self.addCleanup(job.wait)
        self.addCleanup(job.kill)
        versions = set()
        while len(versions) < 2:
            self.assertIsNone(job.poll())
            time.sleep(0.05)
            if Path("live.prof").exists():
                versions.add(Path("live.prof").read_bytes())
        self.assertIn("optimiser", read_tags(self, "live.prof")["kind"])

    def test_a_profiled_run_has_its_steps_and_phases_and_the_same_weights(self):
        write_rows()
        self.keel(MLP + "-plain --steps 30")
        self.keel(MLP + " --steps 30 --profile 3,1,2,2")
        self.assertRegex(self.remarks, r"4 steps of .*\n(.*\n)*matmul\S* +\w+ +forward +\d+ ")
        weights = [Path(run, "model.safetensors").read_bytes() for run in ("run", "run-plain")]
        self.assertEqual(*weights)
        names = [
            each["name"] for each in json.loads(Path("run/trace.json").read_text())["traceEvents"]
        ]
        schedule = torch.profiler.schedule(wait=3, warmup=1, active=2, repeat=2)
        recorded = [f"ProfilerStep#{i}" for i in range(30) if "RECORD" in schedule(i).name]
        self.assertEqual([name for name in names if "#" in name], recorded)
        self.assertLess({"load the data and build the model", "capture a step"}, set(names))

    def test_mistakes_are_named(self):
        write_rows()
        for schedule in "1,2", "1,2,0", "1,-2,3", "1,2,3,4,5", "a,b,c", "1,2,3,":
            self.run_keel(f"{MLP} --profile {schedule}", 2)
            self.assertIn("WAIT,WARMUP,ACTIVE", self.remarks)
        self.refused(MLP + " --memory-profile none/m.prof", "none/m.prof")
        self.keel(MLP + "2 --steps 2 --profile 5,0,1")
        self.assertIn("the run ended before", self.remarks)


class Library(LibraryCase):
    def test_scalars_and_images_of_every_kind(self):
        events = self.call("events_new", self.context, "logs/a", 0)
        for step, value in enumerate((1.5, math.inf, math.nan)):
            self.call("events_scalar", events, "<é>/x", step + 2**40, value)
        levels = [torch.randint(0, 256, (50, 70, *more)).byte() for more in ((), (3,), (4,))]
        for step, image in enumerate(levels + [each / 255 for each in levels]):
            self.call("events_image", events, "pictures", step, self.to_keel(image))
        read = read_events("logs/a")
        found = [(each.step - 2**40, each.value) for each in read.Scalars("<é>/x")]
        np.testing.assert_equal(found, [(0, 1.5), (1, math.inf), (2, math.nan)])
        for event, image in zip(read.Images("pictures"), 2 * levels, strict=True):
            np.testing.assert_array_equal(picture(event), image)


unittest.main()
