# SPDX-License-Identifier: BSD-3-Clause
"""What a comparison is made of."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

# One run's results, under the names that rdmsg-perf gives them in its JSON.
Figures = dict[str, float]
# A case's JSON object.
Result = dict[str, Any]


class Failure(Exception):
    """A sentence that names the cause and the remedy."""


@dataclass(frozen=True)
class Program:
    """One that does the job over a peer's library."""

    path: Path
    version: str  # of the library


@dataclass(frozen=True)
class Bench:
    """What every run shares."""

    perf: str
    server_cpu: int
    client_cpu: int
    seconds: float
    programs: dict[str, Program] = field(default_factory=dict)  # by their contenders' names

    @property
    def warmup(self) -> float:
        return self.seconds / 5


@dataclass(frozen=True)
class Metric:
    key: str
    unit: str
    scale: float
    lower_is_better: bool = False

    def best(self, variants: Sequence[Sequence[Figures]]) -> Sequence[Figures]:
        """By the median of its rounds: the best of each round would reward noise."""
        pick = min if self.lower_is_better else max
        return pick(variants, key=lambda runs: statistics.median(run[self.key] for run in runs))


class Contender:
    """One side of a case."""

    name: str
    payload = "summed"  # what it does with the bytes, in the words of rdmsg-perf --payload
    tools: dict[str, str] = {}  # each program that it needs, and its Debian package

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        """Runs once in each of its variants. The best of them stands for the contender."""
        raise NotImplementedError


@dataclass(frozen=True)
class Detail:
    """A further figure of rdmsg's."""

    key: str  # in the case's JSON
    title: str
    metric: Metric
    least: float | None = None  # of a background load: with less, the target is not met

    def falls_short(self, result: Result) -> bool:
        return self.least is not None and result["rdmsg_also"][self.key] < self.least


@dataclass(frozen=True)
class Target:
    bound: float  # the most, if lower is better, and otherwise the least
    of: Literal["ratio", "rdmsg"] = "ratio"


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    size: int
    metric: Metric
    ours: Contender
    peer: Contender
    target: Target | None = None
    also: tuple[Detail, ...] = ()
    others: tuple[Contender, ...] = ()  # reported, with no ratio
    baseline: Contender | None = None  # whose figures are taken off everyone's

    @property
    def contenders(self) -> list[Contender]:
        return [self.ours, self.peer, *self.others, *filter(None, [self.baseline])]

    def is_met(self, result: Result) -> bool:
        assert self.target is not None
        if any(detail.falls_short(result) for detail in self.also):
            return False
        value: float = result[self.target.of]
        bound = self.target.bound
        return value <= bound if self.metric.lower_is_better else value >= bound


@dataclass(frozen=True)
class Group:
    name: str
    about: str  # what is compared, and over which links
    cases: tuple[Case, ...]


LATENCY = Metric("p50_us", "us", 1, lower_is_better=True)
RATE = Metric("msgs_per_sec", "Mmsg/s", 1e6)
BANDWIDTH = Metric("bytes_per_sec", "GB/s", 1e9)
