# SPDX-License-Identifier: BSD-3-Clause
"""Runs cases in interleaved rounds, and works out their ratios."""

import statistics
from collections.abc import Iterable, Sequence

from .model import Bench, Case, Contender, Figures, Metric, Result
from .table import show_progress

# A contender, at one size.
Entry = tuple[Contender, int]
# For each entry, each round's figures for each variant.
Runs = dict[Entry, list[list[Figures]]]


def entries(cases: Iterable[Case]) -> list[Entry]:
    return list(dict.fromkeys((contender, case.size) for case in cases
                              for contender in case.contenders))


def batches(cases: Iterable[Case]) -> list[list[Case]]:
    """Cases that have a contender in common run together, so that it runs once for all."""
    found: list[list[Case]] = []
    for case in cases:
        sharing = [batch for batch in found if set(entries(batch)) & set(entries([case]))]
        if not sharing:
            found.append([case])
            continue
        for batch in sharing[1:]:
            sharing[0] += batch
            found.remove(batch)
        sharing[0].append(case)
    return found


def compare(cases: Sequence[Case], bench: Bench, rounds: int) -> list[Result]:
    turns = entries(cases)
    runs: Runs = {entry: [] for entry in turns}
    for done in range(rounds):
        show_progress(f"{cases[0].title}: round {done + 1} of {rounds}")
        for contender, size in turns:
            runs[contender, size].append(contender.measure(bench, size))
        turns.reverse()
    return [summarise(case, runs) for case in cases]


def summarise(case: Case, runs: Runs) -> Result:
    def series(contender: Contender, metric: Metric) -> list[float]:
        variants = list(zip(*runs[contender, case.size]))
        return [figures[metric.key] / metric.scale for figures in case.metric.best(variants)]

    def net(contender: Contender, metric: Metric = case.metric) -> list[float]:
        if case.baseline is None:
            return series(contender, metric)
        return [gross - base for gross, base in zip(series(contender, metric),
                                                    series(case.baseline, metric))]

    ours, theirs = net(case.ours), net(case.peer)
    ratios = [our / their for our, their in zip(ours, theirs)]
    result: Result = {
        "case": case.name,
        "title": case.title,
        "size": case.size,
        "payload": case.ours.payload,
        "unit": case.metric.unit,
        "better": "lower" if case.metric.lower_is_better else "higher",
        "rounds": len(ratios),
        "rdmsg": statistics.median(ours),
        "rdmsg_min": min(ours),
        "rdmsg_max": max(ours),
        "rdmsg_also": {detail.key: statistics.median(net(case.ours, detail.metric))
                       for detail in case.also},
        "peer_name": case.peer.name,
        "peer": statistics.median(theirs),
        "others": {other.name: statistics.median(net(other)) for other in case.others},
        "ratio": statistics.median(ratios),
        "ratio_min": min(ratios),
        "ratio_max": max(ratios),
        "ratios": ratios,
    }
    if case.target is not None:
        result |= {"target": case.target.bound, "target_of": case.target.of,
                   "met": case.is_met(result)}
    return result
