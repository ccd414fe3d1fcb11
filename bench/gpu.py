"""Times the training steps on a GPU beside PyTorch, in bf16, and prints a table.

scripts/test-gpu calls this, with a Python whose PyTorch has CUDA.
"""

import argparse
import sys
from pathlib import Path

from accuracy import accuracy_table
from steps import AIMS
from turns import Bench, median_round, table, three_digits


def row(bench: Bench, workload: str, tokens: str, device: str, peer_device: str) -> list[str]:
    def measure() -> dict[str, float]:
        flags = ["--dtype", "bf16", "--tokens", tokens, "--device"]
        peer = [sys.executable, "bench/peers/pytorch.py", workload, *flags, peer_device]
        torch = bench.run(*peer, "--threads", bench.threads, "--seconds", bench.seconds)
        own = bench.keel(workload, *flags, device, seconds=bench.seconds)
        return {"eager": torch["eager"], "compiled": torch["compiled"], "keel": own["ms"]}

    ms = median_round(bench.in_turns(measure), "compiled", "keel")
    times = [three_digits(ms[key]) for key in ("eager", "compiled", "keel")]
    name = f"`{workload}`" + (f", {tokens.replace(',', ' × ')}" if workload == "gpt2" else "")
    return [name, *times, *(f"{ms[key] / ms['keel']:.2f}×" for key in ("eager", "compiled"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--peer-device", default="cuda")
    parser.add_argument("--only", choices=AIMS, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--accuracy", action="store_true", help="train every recipe instead")
    parser.add_argument("--runs", type=Path, help="a folder to keep those runs in, and go on from")
    arguments = parser.parse_args()
    if arguments.accuracy:
        print(accuracy_table(2, arguments.runs, arguments.device))
        return
    bench = Bench(1, arguments.rounds, 1, None)
    header = ["workload", "PyTorch eager", "`torch.compile`", "keel", "over eager", "over compiled"]
    rows = []
    for workload in arguments.only or AIMS:
        for tokens in ["4,64", "8,1024"] if workload == "gpt2" else ["4,64"]:
            rows.append(row(bench, workload, tokens, arguments.device, arguments.peer_device))
            print(rows[-1], file=sys.stderr)
    print(table(header, rows))


if __name__ == "__main__":
    main()
