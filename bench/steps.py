"""The training steps beside PyTorch's, and beside their floors."""

import json
import os
import subprocess
import sys

from general import ONLY_AVX2
from turns import Bench, median_round, spread, table, three_digits

# The speedups aimed at: in general, and with AVX2 alone.
AIMS = {
    "small": (8, 6),
    "mlp": (2.5, 1.6),
    "cnn": (3, 2.5),
    "lstm": (1.8, 1.4),
    "gpt2": (2.5, 1.5),
    "resnet": (2, 1.8),
    "resnext": (1.5, 1.3),
    "vit": (1.6, 1.3),
    "bert": (1.8, 1.4),
    "lora": (2, 1.5),
}
ADAMW_BYTES = 28


def measure(bench: Bench, flags: list[str], variables: dict[str, str]) -> list[dict[str, float]]:
    """PyTorch stays open between the rounds, so that it compiles only once."""
    command = [sys.executable, "bench/peers/pytorch.py", *flags, "--on-request"]
    command += ["--threads", str(bench.threads), "--seconds", str(bench.seconds)]
    environment = os.environ | {"OMP_NUM_THREADS": str(bench.threads)} | variables
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as peer:

        def one_round() -> dict[str, float]:
            assert peer.stdin and peer.stdout
            print(file=peer.stdin, flush=True)
            torch = json.loads(peer.stdout.readline())
            own = bench.keel(*flags, seconds=bench.seconds, **variables)
            times = {key: torch[key] for key in ("eager", "compiled")}
            return times | {"peer": min(times.values()), "keel": own["ms"]}

        return bench.in_turns(one_round)


def row(bench: Bench, workload: str, dtype: str, is_held: bool) -> list[str]:
    flags, variables = [workload, "--dtype", dtype], ONLY_AVX2 if is_held else {}
    rounds = measure(bench, flags, variables)
    ms = median_round(rounds, "peer", "keel")
    profile = bench.keel(*flags, "--profile", seconds=bench.seconds / 4, **variables)
    floor = 1e3 * profile["gflop"] / bench.usual_limits[dtype]
    floor += 1e-6 * ADAMW_BYTES * profile["parameters"] / bench.usual_limits["bandwidth"]
    return [
        f"`{workload}`",
        f"{dtype}, AVX2" if is_held else dtype,
        *(three_digits(ms[key]) for key in ("eager", "compiled", "keel")),
        f"{ms['peer'] / ms['keel']:.2f}×",
        spread(rounds, "peer", "keel"),
        f"{AIMS[workload][profile['isa'] == 'avx2']}×",
        "" if is_held else f"{ms['keel'] / floor:.2f}×",
        f"{profile['outside_products']:.0%}",
    ]


def steps(bench: Bench) -> str:
    instruction_set = bench.instruction_set()
    kinds = [("f32", False)]
    kinds += [("bf16", False)] if instruction_set == "avx512bf16" else []
    kinds += [("f32", True)] if instruction_set.startswith("avx512") else []
    header = [
        "workload",
        "dtype",
        "PyTorch eager, ms",
        "`torch.compile`, ms",
        "keel, ms",
        "speedup",
    ]
    header += ["range", "aim", "time / floor", "outside products"]
    rows = []
    for workload in AIMS:
        for kind in kinds:
            rows.append(row(bench, workload, *kind))
            print(*rows[-1], sep=" | ", file=sys.stderr)
    return table(header, rows)
