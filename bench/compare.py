"""Runs keel and its peers in turns, and rewrites the tables of docs/benchmarks.md.

bench/run installs the peers and calls this.
"""

import argparse
import os
import re
import sys
from importlib.metadata import version
from pathlib import Path

from accuracy import DTYPES, accuracy_table
from chat_job import chat_table
from embed_job import embed
from general import general_rows
from image_job import image_accuracy
from loading import loading_rows
from quantized import large_lora, quantized
from ranks import ranks
from steps import steps
from table_job import other_tables, seven_tables, table_scaling
from text_job import text, text_accuracy
from turns import Bench, median, median_round, ratio, spread, table, three_digits

PAGE = Path("docs/benchmarks.md")
PRODUCTS = [(2048, 2048, 2048), (100, 1000, 1000), (256, 768, 3072)]
MLPS = ["small", "mlp"]
NETWORKS = ["cnn", "lstm", "gpt2"]
DECODED_WEIGHTS = 123.6e6  # of GPT-2, without its table of positions
TRANSPOSES = ["nn", "nt", "tn", "tt"]


def has_avx512(bench: Bench) -> bool:
    return bench.instruction_set().startswith("avx512")


def machine(bench: Bench) -> str:
    info = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", info, re.MULTILINE))
    processor = "{} (family {}, model {})".format(
        *(fields.get(name, "unknown") for name in ("model name", "cpu family", "model"))
    )
    limits = bench.usual_limits
    peaks = ", ".join(
        f"{limits[dtype]:.0f} GFLOP/s in {dtype}" for dtype in ("f32", "bf16") if dtype in limits
    )
    onednn = bench.run("build/peers/onednn", "f32", 1, 1, 1, "nn", 0)["version"]
    return (
        f"*{processor}, {bench.instruction_set()}, {bench.threads} threads: {peaks}, "
        f"{limits['bandwidth']:.0f} GB/s. PyTorch {version('torch')}, oneDNN {onednn}.*"
    )


def lora(bench: Bench) -> str:
    ways = [[], ["--recompute"], ["--weights", "q8_0"], ["--weights", "q4_0", "--recompute"]]
    rows = []
    for flags in ways:
        result = bench.keel("lora", *flags, seconds=bench.seconds)
        name = f"`{' '.join(flags)}`" if flags else "none"
        rows.append([name, three_digits(result["ms"]), f"{result['peak_rss_mb']:.0f}"])
    return table(["flags", "ms", "peak memory, MB"], rows)


def chat(bench: Bench) -> str:
    return chat_table(bench)


def general(bench: Bench) -> str:
    dtypes = DTYPES[: 2 if bench.instruction_set() == "avx512bf16" else 1]
    return table(*general_rows(bench, dtypes))


def relative(bench: Bench, first: list[str], second: list[str]) -> float:
    """One time of keel's over another. They are close, so the turns are many and short."""
    sides = [("first", first), ("second", second)]
    rounds = [
        {
            name: bench.keel(*flags, seconds=bench.seconds / 16)["ms"]
            for name, flags in sides[:: 1 if turn % 2 else -1]
        }
        for turn in range(
            (16 if first[0] in MLPS else 1 if first[0] == "gpt2" else 2) * bench.rounds
        )
    ]
    return ratio(rounds, "first", "second")


def overheads(bench: Bench) -> str:
    workloads = [*MLPS, *NETWORKS]

    def row(name: str, first: list[str], second: list[str]) -> list[str]:
        return [name, *(f"{relative(bench, [w, *first], [w, *second]):.2f}" for w in workloads)]

    rows = [row(f"{dtype} over f32", ["--dtype", dtype], []) for dtype in DTYPES[1:]]
    rows.append(row("with the divergence check over without", [], ["--unchecked"]))
    rows.append(row("under the profiler over without", ["--profile"], []))
    rows.append(row(f"one thread over {bench.threads}", ["--threads", "1"], []))
    peaks = (bench.keel(w, seconds=0)["peak_rss_mb"] for w in workloads)
    rows.append(["peak memory in f32, MB", *(f"{x:.0f}" for x in peaks)])
    return table(["", *(f"`{w}`" for w in workloads)], rows)


def recheck(bench: Bench) -> str:
    workloads = [*MLPS, "cnn"]
    rows = [
        [name, *(f"{relative(bench, [w, flag], [w]):.2f}" for w in workloads)]
        for name, flag in (("captured, with the call", "--recheck"), ("eager", "--eager"))
    ]
    return table(["step", *(f"`{w}`" for w in workloads)], rows)


def member(bench: Bench) -> str:
    def measure() -> dict[str, float]:
        flags = ["--threads", bench.threads, "--seconds", bench.seconds]
        peer = bench.run(sys.executable, "bench/peers/pytorch.py", "member", *flags)
        return {"peer": peer["eager"], "keel": bench.keel("member", seconds=bench.seconds)["ms"]}

    rounds = bench.in_turns(measure)
    ms = median_round(rounds, "peer", "keel")
    row = [three_digits(ms["peer"]), three_digits(ms["keel"]), f"{ms['peer'] / ms['keel']:.1f}×"]
    header = ["PyTorch, ms", "keel, ms", "speedup", "range"]
    return table(header, [[*row, spread(rounds, "peer", "keel")]])


def decode(bench: Bench) -> str:
    def row(dtype: str) -> list[str]:
        def measure() -> dict[str, float]:
            ms = bench.keel("decode", "--dtype", dtype, seconds=2 * bench.seconds)["ms"]
            rate = 1e-6 * DECODED_WEIGHTS * (4 if dtype == "f32" else 2) / ms
            return {"ms": ms, "rate": rate} | bench.limits()

        found = median_round(bench.in_turns(measure), "rate", "bandwidth")
        limits = [
            f"{three_digits(found[limit])}, {found['rate'] / found[limit]:.0%}"
            for limit in ("bandwidth", "reading")
        ]
        return [dtype, three_digits(found["ms"]), three_digits(found["rate"]), *limits]

    header = ["weights", "ms per token", "weights read, GB/s"]
    header += ["bandwidth, GB/s, and share", "read-only loop, GB/s, and share"]
    return table(header, [row(dtype) for dtype in DTYPES])


def mask(bench: Bench) -> str:
    rounds = bench.in_turns(lambda: bench.keel("mask", seconds=bench.seconds))
    figures = [f"{1e3 * median(rounds, 'ms'):.1f}", f"{median(rounds, 'compile_ms'):.1f}"]
    return table(["mean mask, µs", "slowest compile, ms"], [figures])


def product_cell(bench: Bench, kind: str, shape: tuple[int, int, int], transposes: str) -> str:
    dtype, _, held = kind.partition(", ")
    variables = {"KEEL_ISA": "avx2", "DNNL_MAX_CPU_ISA": "AVX2"} if held else {}
    seconds = bench.seconds / 8

    def measure() -> dict[str, float]:
        flags = ["--dtype", dtype, "--shape", ",".join(map(str, shape)), "--transpose", transposes]
        peer = bench.run("build/peers/onednn", dtype, *shape, transposes, seconds, **variables)
        own = bench.keel("gemm", *flags, seconds=seconds, **variables)
        return {"peer": peer["ms"], "keel": own["ms"]}

    ms = median_round(bench.in_turns(measure), "peer", "keel")
    megaflops = 2e-6 * shape[0] * shape[1] * shape[2]
    rates = [f"{megaflops / ms[key]:.0f}" for key in ("keel", "peer")]
    return f"{rates[0]} / {rates[1]}, {ms['peer'] / ms['keel']:.0%}"


def products(bench: Bench) -> str:
    kinds = ["f32"]
    kinds += ["bf16"] if bench.instruction_set() == "avx512bf16" else []
    kinds += ["f32, AVX2"] if has_avx512(bench) else []
    rows = [
        [kind, " × ".join(map(str, shape))]
        + [product_cell(bench, kind, shape, transposes) for transposes in TRANSPOSES]
        for kind in kinds
        for shape in PRODUCTS
    ]
    return table(["dtype", "m × n × k", *TRANSPOSES], rows)


def accuracy(bench: Bench) -> str:
    return accuracy_table(bench.threads, bench.runs)


def loading(bench: Bench) -> str:
    header = ["cells", "file, MB", "`wc -w`, s", "keel, s", "ratio", "peak memory, MB"]
    return table(header, loading_rows(bench.rounds))


TABLES = [steps, general, overheads, recheck, products, member, decode, mask]
TABLES += [lora, large_lora, chat, embed, quantized, ranks, loading, accuracy]
TABLES += [text, text_accuracy, image_accuracy, table_scaling, other_tables]
SECTIONS = {section.__name__: section for section in TABLES} | {"table": seven_tables}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SECTIONS, nargs="+", help="the tables to rewrite")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for each training step's timing")
    parser.add_argument("--runs", type=Path, help="a folder to keep the runs in, and go on from")
    parser.add_argument("--tables", type=Path, help="for other_tables: a folder with an index.json")
    arguments = parser.parse_args()
    names = arguments.only or [n for n in SECTIONS if arguments.tables or n != "other_tables"]
    if "other_tables" in names and not arguments.tables:
        parser.error("other_tables needs --tables FOLDER")
    bench = Bench(
        arguments.threads, arguments.rounds, arguments.seconds, arguments.runs, arguments.tables
    )
    caption = machine(bench)
    for name in names:
        figures = f"{SECTIONS[name](bench)}\n\n{caption}\n"
        print(figures)
        if name == "other_tables":
            continue
        page, start, end = PAGE.read_text(), f"<!-- {name} -->\n", f"<!-- end of {name} -->"
        PAGE.write_text(page[: page.index(start)] + start + figures + page[page.index(end) :])


if __name__ == "__main__":
    main()
