"""PyTorch's time for a training workload of keel-bench, as one JSON object."""

import argparse
import json
import statistics
import time
from collections.abc import Callable

import torch

BATCHES = 16
WORKLOADS = {"small": (32, 64), "mlp": (100, 1000)}  # batch size, hidden width
HALF_DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}


def make_step(workload: str, dtype: str, compiled: bool) -> Callable[[int], None]:
    """Forward, cross-entropy, backward and fused AdamW, on batches that rotate."""
    batch, hidden = WORKLOADS[workload]
    model = torch.nn.Sequential(
        torch.nn.Linear(784, hidden),
        torch.nn.ReLU(),
        torch.nn.Linear(hidden, hidden),
        torch.nn.ReLU(),
        torch.nn.Linear(hidden, 10),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    batches = [(torch.randn(batch, 784), torch.randint(10, (batch,))) for _ in range(BATCHES)]

    def plain_loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(inputs), targets)

    def mixed_loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", dtype=HALF_DTYPES[dtype]):
            return plain_loss(inputs, targets)

    loss = plain_loss if dtype == "f32" else mixed_loss
    run = torch.compile(loss) if compiled else loss

    def step(number: int) -> None:
        run(*batches[number % BATCHES]).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def median_ms(step: Callable[[int], None], seconds: float) -> float:
    """The same method as bench/measure.h."""

    def durations(length: float) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + length
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            step(len(times))
            times.append(time.perf_counter() - start)
        return times

    step(0)  # compiles
    durations(seconds / 5)
    return 1e3 * statistics.median(durations(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--dtype", choices=["f32", *HALF_DTYPES], default="f32")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    # keel flushes denormals, so PyTorch should not be slowed by them either.
    torch.set_flush_denormal(True)
    result: dict[str, object] = {"version": torch.__version__}
    for mode in ("eager", "compiled"):
        step = make_step(arguments.workload, arguments.dtype, mode == "compiled")
        result[mode] = median_ms(step, arguments.seconds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
