"""Two ranks against one, beside DistributedDataParallel; and the cost model of docs/ranks.md."""

import math
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from turns import Bench, median, median_round, table, three_digits

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
MPIRUN += ["--mca", "btl", "self,vader"]
PARAMETERS = {"cnn": 421_834, "mlp": 1_796_010, "lstm": 19_780_400}
BUCKET_BYTES = 4 << 20
SMALL_SUMS = 4  # in a trainer's step
# GB/s for each rank, and the ms of one hop.
NETWORKS = {"10 Gb/s": (1.25, 0.03), "100 Gb/s": (12.5, 0.002)}


def step_ms(alone_ms: float, workload: str, count: int, bandwidth: float, hop_ms: float) -> float:
    size = 4 * PARAMETERS[workload]
    hops = 2 * math.ceil(size / BUCKET_BYTES) + SMALL_SUMS * 2 * math.log2(count)
    moving = 2 * (count - 1) / count * size / bandwidth / 1e6
    return alone_ms + moving + hops * hop_ms


def measure(bench: Bench, workload: str) -> dict[str, float]:
    flags = [workload, "--threads", 1, "--seconds", 2 * bench.seconds]
    keel = ["build/keel-bench", *flags, "--json"]
    torch = [sys.executable, "bench/peers/pytorch.py", *flags, "--eager-only"]
    times = bench.run(*MPIRUN, "build/peers/allreduce")
    times["one"] = bench.run(*keel)["ms"]
    times["two"] = bench.run(*MPIRUN, *keel, "--shard")["ms"]
    with ThreadPoolExecutor() as pool:
        times["apart"] = max(pool.map(lambda _: float(bench.run(*keel)["ms"]), range(2)))
    hop_ms = times["latency_ms"] / 2
    times["predicted"] = step_ms(times["apart"], workload, 2, times["bandwidth"], hop_ms)
    times["torch one"] = bench.run(*torch, OMP_NUM_THREADS="1")["eager"]
    with tempfile.TemporaryDirectory() as folder:
        shared = [*MPIRUN, *torch, "--meet", f"{folder}/ranks"]
        times["torch two"] = bench.run(*shared, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")[
            "eager"
        ]
    return times


def measured_row(name: str, rounds: list[dict[str, float]]) -> list[str]:
    own, peer = median_round(rounds, "one", "two"), median_round(rounds, "torch one", "torch two")
    return [
        f"`{name}`",
        *(three_digits(own[key]) for key in ("one", "apart", "two", "predicted")),
        f"{2 * own['one'] / own['two']:.2f}×",
        *(three_digits(peer[key]) for key in ("torch one", "torch two")),
        f"{2 * peer['torch one'] / peer['torch two']:.2f}×",
    ]


def ranks(bench: Bench) -> str:
    runs = {name: [measure(bench, name) for _ in range(bench.rounds)] for name in PARAMETERS}
    header = ["workload", "one rank", "apart", "two ranks", "predicted", "speedup"]
    header += ["PyTorch, one", "two", "its speedup"]
    measured = [measured_row(name, rounds) for name, rounds in runs.items()]
    cases = [(network, count) for network in NETWORKS for count in (8, 64)]
    alone = {name: median(rounds, "one") for name, rounds in runs.items()}
    predicted = [
        [f"`{name}`", f"{4e-6 * PARAMETERS[name]:.1f}"]
        + [f"{ms / step_ms(ms, name, count, *NETWORKS[network]):.0%}" for network, count in cases]
        for name, ms in alone.items()
    ]
    bandwidth = statistics.median(median(rounds, "bandwidth") for rounds in runs.values())
    columns = [f"{count} ranks, {network}" for network, count in cases]
    return (
        f"{table(header, measured)}\n\n"
        f"The ranks summed {bandwidth:.1f} GB/s. These efficiencies are predicted, not measured, "
        "for such ranks on a network link each:\n\n"
        f"{table(['workload', 'gradients, MB', *columns], predicted)}"
    )
