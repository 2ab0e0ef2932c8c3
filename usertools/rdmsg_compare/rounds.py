# SPDX-License-Identifier: BSD-3-Clause
"""Runs a case in interleaved rounds, and works out its ratios."""

import statistics
from typing import Any

from .model import Bench, Case, Figures
from .table import show_progress


def compare(case: Case, bench: Bench, rounds: int) -> dict[str, Any]:
    """Returns the case's result as its JSON object."""
    ours: list[Figures] = []
    theirs: list[Figures] = []
    turns = [(case.ours, ours), (case.peer, theirs)]
    for done in range(rounds):
        show_progress(f"{case.title}: round {done + 1} of {rounds}")
        for contender, results in turns:
            results.append(case.metric.best(contender.measure(bench, case.size)))
        turns.reverse()

    def scaled(results: list[Figures], key: str = case.metric.key) -> list[float]:
        return [figures[key] / case.metric.scale for figures in results]

    ratios = [our / their for our, their in zip(scaled(ours), scaled(theirs))]
    return {
        "case": case.name,
        "size": case.size,
        "unit": case.metric.unit,
        "better": "lower" if case.metric.lower_is_better else "higher",
        "rounds": rounds,
        "rdmsg": statistics.median(scaled(ours)),
        "rdmsg_also": {key: statistics.median(scaled(ours, key)) for key, _ in case.also},
        "peer_name": case.peer.name,
        "peer": statistics.median(scaled(theirs)),
        "ratio": statistics.median(ratios),
        "ratio_min": min(ratios),
        "ratio_max": max(ratios),
        "ratios": ratios,
    }
