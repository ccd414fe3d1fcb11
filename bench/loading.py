"""How long `keel train` takes on a large CSV, beside `wc -w`."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from turns import median_round

ROWS = 1_000_000
COLUMNS = 20


def timed(command: list[str]) -> tuple[float, bytes]:
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    start = time.perf_counter()
    output = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, output


def loading_row(name: str, cell_format: str, scale: float, rounds: int) -> list[str]:
    values = np.random.default_rng(0).normal(size=(ROWS, COLUMNS)) * scale
    values[:, -1] = values[:, 0] > 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        header = ",".join(f"c{i}" for i in range(COLUMNS))
        formats = [cell_format] * (COLUMNS - 1) + ["%d"]
        np.savetxt(path, values, formats, ",", header=header, comments="")
        train = ["build/keel", "train", "mlp", "--data", str(path), "--steps", "1", "--json"]

        def measure(turn: int) -> dict[str, float]:
            peer = timed(["wc", "-w", str(path)])[0]
            own, result = timed([*train, "--out", f"{folder}/{turn}"])
            return {"peer": peer, "keel": own, "peak": json.loads(result)["peak_rss_mb"]}

        found = median_round([measure(turn) for turn in range(rounds)], "keel", "peer")
        figures = (found["peer"], found["keel"], found["keel"] / found["peer"])
        return [
            name,
            f"{path.stat().st_size / 1e6:.0f}",
            *(f"{figure:.2f}" for figure in figures),
            f"{found['peak']:.0f}",
        ]


def loading_rows(rounds: int) -> list[list[str]]:
    kinds = [("whole numbers", "%d", 30), ("4 decimals", "%.4f", 1), ("17 digits", "%.17g", 1)]
    return [loading_row(name, cell_format, scale, rounds) for name, cell_format, scale in kinds]
