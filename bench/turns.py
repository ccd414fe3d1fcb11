"""Running keel and a peer in turns, and making tables of their times."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

Result = dict[str, Any]


@dataclass
class Bench:
    threads: int
    rounds: int
    seconds: float
    runs: Path | None
    tables: Path | None = None

    def run(self, *command: object, **variables: str) -> Result:
        words = [str(word) for word in command]
        print(" ".join(words), file=sys.stderr)
        environment = os.environ | {"OMP_NUM_THREADS": str(self.threads)} | variables
        result: Result = json.loads(subprocess.check_output(words, env=environment))
        return result

    def timed(self, *command: object) -> Result:
        start = time.perf_counter()
        result = self.run(*command)
        return result | {"seconds": time.perf_counter() - start}

    def keel(self, *arguments: object, seconds: float, **variables: str) -> Result:
        flags = ["--threads", self.threads, "--seconds", seconds, "--json"]
        return self.run("build/keel-bench", arguments[0], *flags, *arguments[1:], **variables)

    def instruction_set(self) -> str:
        return str(self.keel("small", seconds=0)["isa"])

    def limits(self) -> dict[str, float]:
        return self.run("build/peers/limits")

    @cached_property
    def usual_limits(self) -> dict[str, float]:
        """The medians of some rounds, which the captions give."""
        rounds = self.in_turns(self.limits)
        return {key: median(rounds, key) for key in rounds[0]}

    def in_turns(self, measure: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
        return [measure() for _ in range(self.rounds)]


def median(rounds: list[dict[str, float]], key: str) -> float:
    return statistics.median(times[key] for times in rounds)


def ratio(rounds: list[dict[str, float]], slower: str, faster: str) -> float:
    """Taken within each round, since the machine's speed drifts between them."""
    return statistics.median(times[slower] / times[faster] for times in rounds)


def median_round(rounds: list[dict[str, float]], slower: str, faster: str) -> dict[str, float]:
    """The round with the median ratio. A row that shows times shows one round's, so that its ratios
    are the quotients of those times."""
    return sorted(rounds, key=lambda times: times[slower] / times[faster])[(len(rounds) - 1) // 2]


def spread(rounds: list[dict[str, float]], slower: str, faster: str) -> str:
    ratios = [times[slower] / times[faster] for times in rounds]
    return f"{min(ratios):.2f}–{max(ratios):.2f}×"


def three_digits(value: float) -> str:
    """With no exponent for a thousand or more."""
    return f"{float(f'{value:.3g}'):g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])
