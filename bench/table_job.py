"""keel train table with its defaults: its error beside LightGBM's and CatBoost's, and its cost."""

import json
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error
from turns import Bench, Result, table, three_digits

TRAIN = ["build/keel", "train", "table", "--json"]
PEERS = {"lightgbm": "LightGBM", "catboost": "CatBoost"}
GENERATED_ROWS = [10_000, 100_000, 1_000_000]

# An index of the tables under KEEL_DATA. docs/benchmarks.md explains the keys.
SEVEN: dict[str, dict[str, Any]] = {
    "credit": {"target": "default", "task": "classify"},
    "concrete": {"target": "strength", "task": "regress"},
    "insurance": {"target": "charges", "task": "regress"},
    "telco": {"target": "Churn", "task": "classify", "ids": ["customerID"]},
    "bike-hour": {
        "target": "cnt",
        "task": "regress",
        "ids": ["instant"],
        "ignore": ["casual", "registered"],
    },
    "kc-house": {"target": "price", "task": "regress", "ids": ["id"]},
    "bank-full": {"target": "deposit", "task": "classify"},
}


@dataclass
class Job:
    folder: Path
    name: str
    entry: dict[str, Any]

    def file(self, split: str) -> Path:
        plain = self.folder / f"{self.name}-{split}.csv"
        return plain if plain.exists() else plain.with_suffix(".csv.gz")

    def flags(self, bench: Bench) -> list[object]:
        problem = ["--target", self.entry["target"], "--task", self.entry["task"]]
        return ["--data", self.file("train"), *problem, "--threads", bench.threads]


def error_of_predictions(job: Job, rows: list[Result]) -> float:
    truth = [row[job.entry["target"]] for row in rows]
    if job.entry["task"] == "regress":
        predictions = [row["prediction"] for row in rows]
        return float(root_mean_squared_error([float(cell) for cell in truth], predictions))
    classes = sorted(rows[0]["probabilities"])
    shares = np.array([[row["probabilities"][name] for name in classes] for row in rows])
    # They are f32, and scikit-learn expects sums that are 1 to more digits.
    return float(log_loss(truth, shares / shares.sum(axis=1, keepdims=True), labels=classes))


def run_keel(bench: Bench, job: Job) -> Result:
    """keel is not told of the ids. The test rows reach it only after training."""
    ignore = ["--ignore", ",".join(job.entry["ignore"])] if job.entry.get("ignore") else []
    with tempfile.TemporaryDirectory() as folder:
        run, test = Path(folder, "run"), ["--data", job.file("test")]
        result = bench.timed(*TRAIN, *job.flags(bench), *ignore, "--out", run)
        flags = ["--keep", job.entry["target"], "--threads", bench.threads, "--json"]
        rows: Any = bench.run("build/keel", "predict", run, *test, *flags)
        call = bench.keel("predict", "--model", run, *test, seconds=bench.seconds)
    return result | {"error": error_of_predictions(job, rows), "row_us": 1e3 * call["ms"]}


def run_peer(bench: Bench, job: Job, library: str) -> Result:
    if job.entry.get(library) is not None:
        return {"error": job.entry[library]}
    ignore = [*job.entry.get("ignore", []), *job.entry.get("ids", [])]
    flags = [*job.flags(bench), "--test", job.file("test"), "--ignore", *ignore]
    return bench.run(sys.executable, "bench/peers/table.py", library, *flags)


def error_cell(result: Result) -> str:
    error = result["error"]
    return f"{error:,.0f}" if error >= 1000 else f"{error:#.4g}"


def errors_row(job: Job, sides: dict[str, Result]) -> list[str]:
    return [
        job.name,
        "log-loss" if job.entry["task"] == "classify" else "RMSE",
        *(error_cell(side) for side in sides.values()),
        *(f"{side['seconds']:.1f}" if "seconds" in side else "" for side in sides.values()),
        three_digits(sides["keel"]["row_us"]),
    ]


def summary_row(library: str, results: dict[str, dict[str, Result]]) -> list[str]:
    ratios = {
        name: sides["keel"]["error"] / sides[library]["error"] for name, sides in results.items()
    }
    worst = max(ratios, key=lambda name: ratios[name])
    return [
        f"{PEERS[library]} {version(library)}",
        f"{sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}",
        f"{ratios[worst]:.3f}, on {worst}",
        f"{statistics.geometric_mean(ratios.values()):.3f}",
    ]


def errors(bench: Bench, folder: Path, index: dict[str, dict[str, Any]]) -> str:
    jobs = [Job(folder, name, entry) for name, entry in index.items()]
    results = {
        job.name: {"keel": run_keel(bench, job)}
        | {library: run_peer(bench, job, library) for library in PEERS}
        for job in jobs
    }
    names = ["keel", *PEERS.values()]
    header = ["table", "error", *names, *(f"{name}, s" for name in names), "keel, one row, µs"]
    each = table(header, [errors_row(job, results[job.name]) for job in jobs])
    header = ["keel's error over that of", "keel wins", "worst ratio", "geometric mean"]
    return f"{each}\n\n{table(header, [summary_row(library, results) for library in PEERS])}"


def seven_tables(bench: Bench) -> str:
    return errors(bench, Path(os.environ["KEEL_DATA"], "tables"), SEVEN)


def other_tables(bench: Bench) -> str:
    assert bench.tables
    return errors(bench, bench.tables, json.loads((bench.tables / "index.json").read_text()))


def generate(path: Path, count: int, seed: int) -> None:
    """Ten numbers, categories of 5 and 1,000 values, a date, and a noisy class."""
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(count, 10))
    kinds, shops, days = (generator.integers(size, size=count) for size in (5, 1000, 1461))
    logits = numbers[:, 0] * numbers[:, 1] + np.sin(2 * numbers[:, 2]) + numbers[:, 3:6].mean(1)
    logits += (kinds - 2) / 2 + np.sin(shops**2) + np.cos(2 * np.pi * days / 365.25)
    answers = np.where(generator.logistic(size=count) < logits, "yes", "no")
    dates = np.datetime64("2020-01-01") + days
    with path.open("w") as file:
        print(*(f"x{i}" for i in range(10)), "kind", "shop", "day", "answer", sep=",", file=file)
        for row, kind, shop, date, answer in zip(
            numbers, kinds, shops, dates, answers, strict=True
        ):
            cells = ",".join(f"{number:.4f}" for number in row)
            file.write(f"{cells},kind{kind},shop{shop},{date},{answer}\n")


def table_scaling(bench: Bench) -> str:
    rows, earlier = [], None
    with tempfile.TemporaryDirectory() as name:
        job = Job(Path(name), "generated", {"target": "answer", "task": "classify"})
        generate(job.folder / "generated-test.csv", 20_000, seed=0)
        for count in GENERATED_ROWS:
            generate(job.folder / "generated-train.csv", count, seed=count)
            own = run_keel(bench, job)
            row = [f"{count:,}"]
            for key, digits in ("seconds", 1), ("peak_rss_mb", 0):
                row += [
                    f"{own[key]:.{digits}f}",
                    f"{own[key] / earlier[key]:.1f}×" if earlier else "",
                ]
            rows.append([*row, error_cell(own), error_cell(run_peer(bench, job, "lightgbm"))])
            earlier = own
    header = ["rows", "time, s", "growth", "peak memory, MB", "growth", "log-loss", "LightGBM's"]
    return table(header, rows)
