"""Runs keel and its peers in turns, and rewrites the tables of docs/benchmarks.md.

bench/run installs the peers and calls this.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PAGE = Path("docs/benchmarks.md")
PRODUCTS = [(2048, 2048, 2048), (100, 1000, 1000), (256, 768, 3072)]
TRANSPOSES = ["nn", "nt", "tn", "tt"]

Result = dict[str, Any]


@dataclass
class Bench:
    threads: int
    rounds: int
    seconds: float

    def run(self, *command: object, **variables: str) -> Result:
        words = [str(word) for word in command]
        print(" ".join(words), file=sys.stderr)
        environment = os.environ | {"OMP_NUM_THREADS": str(self.threads)} | variables
        result: Result = json.loads(subprocess.check_output(words, env=environment))
        return result

    def keel(self, *arguments: object, seconds: float, **variables: str) -> Result:
        flags = ["--threads", self.threads, "--seconds", seconds, "--json"]
        return self.run("build/keel-bench", *arguments, *flags, **variables)

    def in_turns(self, measure: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
        return [measure() for _ in range(self.rounds)]


def median(rounds: list[dict[str, float]], key: str) -> float:
    return statistics.median(times[key] for times in rounds)


def ratio(rounds: list[dict[str, float]], slower: str, faster: str) -> float:
    """Taken within each round, since the machine's speed drifts between them."""
    return statistics.median(times[slower] / times[faster] for times in rounds)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def machine(bench: Bench) -> str:
    info = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", info, re.MULTILINE))
    limits = [bench.run("build/peers/limits") for _ in range(bench.rounds)]
    peaks = ", ".join(
        f"{median(limits, dtype):.0f} GFLOP/s in {dtype}"
        for dtype in ("f32", "bf16")
        if dtype in limits[0]
    )
    torch = subprocess.check_output(
        [sys.executable, "-c", "import torch; print(torch.__version__)"], text=True
    )
    processor = "{} (family {}, model {})".format(
        *(fields.get(name, "unknown") for name in ("model name", "cpu family", "model"))
    )
    rows = [
        ["processor", f"{processor}, {bench.threads} threads"],
        ["instruction set", bench.keel("small", seconds=0)["isa"]],
        ["measured limits", f"{peaks}, {median(limits, 'bandwidth'):.0f} GB/s"],
        ["PyTorch", torch.strip()],
        ["oneDNN", bench.run("build/peers/onednn", "f32", 1, 1, 1, "nn", 0)["version"]],
    ]
    return table(["", ""], rows)


def step_row(bench: Bench, workload: str) -> list[str]:
    def measure() -> dict[str, float]:
        flags = ["--threads", bench.threads, "--seconds", bench.seconds]
        torch = bench.run(sys.executable, "bench/peers/pytorch.py", workload, *flags)
        return {
            "eager": torch["eager"],
            "compiled": torch["compiled"],
            "peer": min(torch["eager"], torch["compiled"]),
            "keel": bench.keel(workload, seconds=bench.seconds)["ms"],
        }

    rounds = bench.in_turns(measure)
    times = [f"{median(rounds, key):.3g}" for key in ("eager", "compiled", "keel")]
    return [f"`{workload}`", *times, f"{ratio(rounds, 'peer', 'keel'):.2f}×"]


def steps(bench: Bench) -> str:
    header = ["workload", "PyTorch eager", "`torch.compile`", "keel", "keel is faster by"]
    return table(header, [step_row(bench, workload) for workload in ("small", "mlp")])


def product_cell(bench: Bench, shape: tuple[int, int, int], transposes: str, avx2: bool) -> str:
    variables = {"KEEL_ISA": "avx2", "DNNL_MAX_CPU_ISA": "AVX2"} if avx2 else {}
    seconds = bench.seconds / 4

    def measure() -> dict[str, float]:
        flags = ["--shape", ",".join(map(str, shape)), "--transpose", transposes]
        peer = bench.run("build/peers/onednn", "f32", *shape, transposes, seconds, **variables)
        own = bench.keel("gemm", *flags, seconds=seconds, **variables)
        return {"peer": peer["ms"], "keel": own["ms"]}

    rounds = bench.in_turns(measure)
    megaflops = 2e-6 * shape[0] * shape[1] * shape[2]
    rates = [f"{megaflops / median(rounds, key):.0f}" for key in ("keel", "peer")]
    return f"{rates[0]} / {rates[1]}, {ratio(rounds, 'peer', 'keel'):.0%}"


def products(bench: Bench) -> str:
    has_avx512 = bench.keel("small", seconds=0)["isa"].startswith("avx512")
    rows = [
        [
            " × ".join(map(str, shape)),
            "f32, AVX2" if avx2 else "f32",
            *(product_cell(bench, shape, transposes, avx2) for transposes in TRANSPOSES),
        ]
        for avx2 in ([False, True] if has_avx512 else [False])
        for shape in PRODUCTS
    ]
    return table(["m × n × k", "dtype", *TRANSPOSES], rows)


SECTIONS = {"machine": machine, "steps": steps, "products": products}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SECTIONS, help="print one table, and leave the page")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each training step's timing")
    arguments = parser.parse_args()
    bench = Bench(arguments.threads, arguments.rounds, arguments.seconds)
    if arguments.only:
        print(SECTIONS[arguments.only](bench))
        return
    page = PAGE.read_text()
    for name, section in SECTIONS.items():
        text = section(bench)
        print(text + "\n")
        start, end = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
        page = page[: page.index(start)] + f"{start}{text}\n" + page[page.index(end) :]
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
