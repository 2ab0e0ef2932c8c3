# SPDX-License-Identifier: BSD-3-Clause
"""What a comparison is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

# One run's results, under the names that rdmsg-perf gives them in its JSON.
Figures = dict[str, float]


class Failure(Exception):
    """A sentence that names the cause and the remedy."""


@dataclass(frozen=True)
class Bench:
    """What every run shares."""

    perf: str
    server_cpu: int
    client_cpu: int
    seconds: float


@dataclass(frozen=True)
class Metric:
    key: str
    unit: str
    scale: float
    lower_is_better: bool = False

    def best(self, runs: Sequence[Figures]) -> Figures:
        pick = min if self.lower_is_better else max
        return pick(runs, key=lambda figures: figures[self.key])


class Contender:
    """One side of a case."""

    name: str
    tools: dict[str, str] = {}  # each program that it needs, and its Debian package

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        """Runs once in each of its variants. The best of them stands for the round."""
        raise NotImplementedError


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    size: int
    metric: Metric
    ours: Contender
    peer: Contender
    also: tuple[tuple[str, str], ...] = ()  # the key and title of figures that only rdmsg has


@dataclass(frozen=True)
class Group:
    name: str
    about: str  # what is compared, and over which links
    cases: tuple[Case, ...]


LATENCY = Metric("p50_us", "us", 1, lower_is_better=True)
RATE = Metric("msgs_per_sec", "Mmsg/s", 1e6)
BANDWIDTH = Metric("bytes_per_sec", "GB/s", 1e9)
