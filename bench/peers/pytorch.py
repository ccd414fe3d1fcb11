"""PyTorch's time for a workload of keel-bench, as one JSON object."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import nn

BATCHES = 16
HALF_DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}

Batch = tuple[torch.Tensor, torch.Tensor]
Workload = tuple[nn.Module, Callable[[], Batch]]


def mlp(batch: int, hidden: int) -> Workload:
    layers = [nn.Linear(784, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Linear(hidden, 10))
    return model, lambda: (torch.randn(batch, 784), torch.randint(10, (batch,)))


def cnn(layout: torch.memory_format, batch: int, width: int) -> Workload:
    layers: list[nn.Module] = []
    for inputs, outputs in (1, width), (width, 2 * width):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(2 * width * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)]
    model = nn.Sequential(*layers).to(memory_format=layout)
    return model, lambda: (
        torch.randn(batch, 1, 28, 28).to(memory_format=layout),
        torch.randint(10, (batch,)),
    )


def normed(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Residual(nn.Module):  # type: ignore[misc, unused-ignore]
    """With groups, it is ResNeXt's bottleneck."""

    def __init__(self, inputs: int, outputs: int, stride: int, groups: int) -> None:
        super().__init__()
        narrow, relu = outputs // 2, nn.ReLU(inplace=True)
        if groups == 1:
            layers = [normed(inputs, outputs, 3, stride), relu, normed(outputs, outputs, 3)]
        else:
            layers = [normed(inputs, narrow, 1), relu, normed(narrow, narrow, 3, stride, groups)]
            layers += [relu, normed(narrow, outputs, 1)]
        self.branch = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if inputs == outputs else normed(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def residual(width: int, groups: int, batch: int) -> Workload:
    layers, channels = [normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for i in range(blocks):
            layers.append(Residual(channels, width << stage, 2 if stage and not i else 1, groups))
            channels = width << stage
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)]
    layout = torch.channels_last
    return nn.Sequential(*layers).to(memory_format=layout), lambda: (
        torch.randn(batch, 3, 128, 128).to(memory_format=layout),
        torch.randint(10, (batch,)),
    )


class LanguageModel(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10000, width)
        self.dropout = nn.Dropout(0.5)
        self.lstm = nn.LSTM(width, width, 2, dropout=0.5)
        self.decoder = nn.Linear(width, 10000)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        states = self.lstm(self.dropout(self.embedding(words)))[0]
        return self.decoder(self.dropout(states)).flatten(0, 1)


def lstm(batch: int, width: int) -> Workload:
    return LanguageModel(width), lambda: (
        torch.randint(10000, (35, batch)),
        torch.randint(10000, (35 * batch,)),
    )


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 3 * 768))
        self.output = nn.Linear(768, 768)
        layers = nn.LayerNorm(768), nn.Linear(768, 3072), nn.GELU("tanh"), nn.Linear(3072, 768)
        self.mlp = nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.heads(x).unflatten(2, (3, 12, 64)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt2(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(50257, 768) * 0.02)
        self.positions = nn.Parameter(torch.randn(1024, 768) * 0.02)
        self.blocks = nn.Sequential(*(Block() for _ in range(12)), nn.LayerNorm(768))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = nn.functional.embedding(ids, self.tokens) + self.positions[: ids.shape[1]]
        return nn.functional.linear(self.blocks(x), self.tokens).flatten(0, 1)


def gpt2(rows: int, length: int) -> Workload:
    return Gpt2(), lambda: (
        torch.randint(50257, (rows, length)),
        torch.randint(50257, (rows * length,)),
    )


class Adapted(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        # They take seconds to import, and only this workload needs them.
        from peft import LoraConfig, get_peft_model
        from transformers import AutoModelForCausalLM

        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        base = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        config = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
        self.model = get_peft_model(base, config).train()

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, use_cache=False).logits.flatten(0, 1)


def lora(rows: int, length: int) -> Workload:
    return Adapted(), lambda: (
        torch.randint(49152, (rows, length)),
        torch.randint(49152, (rows * length,)),
    )


class Classifier(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, kind: str, name: str) -> None:
        super().__init__()
        import transformers

        self.model = getattr(transformers, kind).from_pretrained(name, num_labels=10).train()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.model(inputs).logits


def vit(batch: int) -> Workload:
    model = Classifier("AutoModelForImageClassification", "facebook/dinov2-small")
    return model, lambda: (torch.randn(batch, 3, 224, 224), torch.randint(10, (batch,)))


def bert(rows: int, length: int) -> Workload:
    model = Classifier("AutoModelForSequenceClassification", "google-bert/bert-base-uncased")
    return model, lambda: (torch.randint(30522, (rows, length)), torch.randint(10, (rows,)))


# Where there are several ways to write a workload, the fastest counts.
WORKLOADS: dict[str, list[Callable[[argparse.Namespace], Workload]]] = {
    "small": [lambda flags: mlp(32, 64)],
    "mlp": [lambda flags: mlp(flags.batch or 100, flags.width or 1000)],
    "cnn": [
        lambda flags: cnn(torch.contiguous_format, flags.batch or 64, flags.width or 32),
        lambda flags: cnn(torch.channels_last, flags.batch or 64, flags.width or 32),
    ],
    "lstm": [lambda flags: lstm(flags.batch or 20, flags.width or 650)],
    "gpt2": [lambda flags: gpt2(*map(int, (flags.tokens or "4,64").split(",")))],
    "resnet": [lambda flags: residual(64, 1, flags.batch or 16)],
    "resnext": [lambda flags: residual(256, 32, flags.batch or 8)],
    "vit": [lambda flags: vit(flags.batch or 8)],
    "bert": [lambda flags: bert(*map(int, (flags.tokens or "8,128").split(",")))],
    "lora": [lambda flags: lora(*map(int, (flags.tokens or "2,256").split(",")))],
}


def make_member() -> Callable[[int], None]:
    """Scatters each row into a mask as wide as the values' range, and gathers the references."""
    references, rows = torch.randperm(30000)[:8192], torch.randint(30000, (10000, 500))

    def step(number: int) -> None:
        mask = torch.zeros(10000, 30000, dtype=torch.bool).scatter_(1, rows, True)
        mask.gather(1, references.expand(10000, -1))

    return step


def make_step(
    way: Callable[[argparse.Namespace], Workload], flags: argparse.Namespace, compiled: bool
) -> Callable[[int], None]:
    """Forward, cross-entropy, backward and fused AdamW, on batches that rotate."""
    # A default device would slow every call of the step.
    with torch.device(flags.device):
        model, draw_batch = way(flags)
        batches = [draw_batch() for _ in range(BATCHES)]
    if torch.distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def plain_loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(inputs), targets)

    def mixed_loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs.device.type, dtype=HALF_DTYPES[flags.dtype]):
            return plain_loss(inputs, targets)

    loss = plain_loss if flags.dtype == "f32" else mixed_loss
    waits = flags.device.startswith("cuda")
    run = torch.compile(loss) if compiled else loss

    def step(number: int) -> None:
        run(*batches[number % BATCHES]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if waits:
            torch.cuda.synchronize()

    return step


def is_before(end: float) -> bool:
    """With several ranks, by rank 0's clock."""
    if not torch.distributed.is_initialized():
        return time.perf_counter() < end
    answer = torch.tensor(time.perf_counter() < end, dtype=torch.uint8)
    torch.distributed.broadcast(answer, 0)
    return bool(answer)


def durations(step: Callable[[int], None], seconds: float, fewest: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < fewest or is_before(end):
        start = time.perf_counter()
        step(len(times))
        times.append(time.perf_counter() - start)
    return times


def warmed(step: Callable[[int], None], seconds: float) -> Callable[[int], None]:
    step(0)  # compiles
    durations(step, seconds / 5, 1)
    return step


def median_ms(step: Callable[[int], None], seconds: float) -> float:
    """The same method as bench/measure.h."""
    return 1e3 * statistics.median(durations(step, seconds, 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=[*WORKLOADS, "member"])
    parser.add_argument("--dtype", choices=["f32", *HALF_DTYPES], default="f32")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--width", type=int)
    parser.add_argument("--tokens")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--eager-only", action="store_true")
    parser.add_argument("--on-request", action="store_true", help="once for each line of input")
    parser.add_argument("--meet", metavar="FILE", help="under mpirun, for the ranks of Gloo")
    arguments = parser.parse_args()
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"]) if arguments.meet else 0
    if arguments.meet:
        ranks = int(os.environ["OMPI_COMM_WORLD_SIZE"])
        place = f"file://{arguments.meet}"
        torch.distributed.init_process_group("gloo", place, world_size=ranks, rank=rank)
    torch.set_num_threads(arguments.threads)
    torch.backends.cudnn.benchmark = True
    # keel flushes denormals, so PyTorch should not be slowed by them either.
    torch.set_flush_denormal(True)
    if arguments.workload == "member":
        steps = {"eager": [warmed(make_member(), arguments.seconds)]}
    else:
        steps = {
            mode: [
                warmed(make_step(way, arguments, mode == "compiled"), arguments.seconds)
                for way in WORKLOADS[arguments.workload]
            ]
            for mode in (["eager"] if arguments.eager_only else ["eager", "compiled"])
        }
    for _ in sys.stdin if arguments.on_request else [""]:
        times = {
            mode: min(median_ms(step, arguments.seconds) for step in ways)
            for mode, ways in steps.items()
        }
        if rank == 0:
            print(json.dumps({"version": torch.__version__, **times}), flush=True)
    if arguments.meet:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
