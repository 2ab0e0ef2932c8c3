# SPDX-License-Identifier: BSD-3-Clause
"""Results and progress as text: a table for a terminal, or Markdown."""

import re
import sys
from collections.abc import Iterator, Sequence

from .groups import CASES, GROUPS
from .model import Case, Group, Result

HEADINGS = ("case", "unit", "rdmsg", "peer", "", "ratio", "spread", "better", "target")


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def figure(value: float) -> str:
    """Three digits, which is more than any of them repeats to."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def verdict(case: Case, result: Result, missed: str = "missed") -> str:
    if case.target is None:
        return ""
    side = "at most" if case.metric.lower_is_better else "at least"
    unit = f" {case.metric.unit}" if case.target.of == "rdmsg" else ""
    if case.lacks_load(result):
        missed += ", as the load fell short"
    return f"{side} {case.target.bound:.3g}{unit}: {'met' if case.is_met(result) else missed}"


def rows(case: Case, result: Result, missed: str = "missed") -> Iterator[Sequence[str]]:
    """The cells under HEADINGS. The case's own row is followed by its details."""
    unit = case.metric.unit
    if case.is_absolute:
        ratio, spread = "", f"{figure(result['rdmsg_min'])} to {figure(result['rdmsg_max'])}"
    else:
        ratio = f"{result['ratio']:.2f}"
        spread = f"{result['ratio_min']:.2f} to {result['ratio_max']:.2f}"
    yield (case.title, unit, figure(result["rdmsg"]), figure(result["peer"]), case.peer.name, ratio,
           spread, "lower" if case.metric.lower_is_better else "higher",
           verdict(case, result, missed))
    for detail in case.also:
        yield (f"  {detail.title}", detail.metric.unit, figure(result["rdmsg_also"][detail.key]),
               *[""] * 6)
    for other in case.others:
        yield ("  also", unit, "", figure(result["others"][other.name]), other.name, *[""] * 4)


def print_row(cells: Sequence[str]) -> None:
    width = max(len(case.title) for case in CASES)
    layout = f"{{:{width}}}  {{:6}}  {{:>7}}  {{:>7}} {{:10}}  {{:>6}}  {{:>14}}  {{:6}}  {{}}"
    print(layout.format(*cells).rstrip(), flush=True)


def print_result(case: Case, result: Result) -> None:
    for cells in rows(case, result):
        print_row(cells)


def print_heading(group: Group) -> None:
    print(f"\n{group.about}")
    print_row(HEADINGS)


def conditions(result: Result) -> str:
    text = (f"Medians over {result['rounds']} x {result['seconds']:g} s, on {result['machine']}, "
            f"with {result['versions']}.")
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def print_markdown(results: dict[Case, Result]) -> None:
    for group in GROUPS:
        cases = [case for case in group.cases if case in results]
        if not cases:
            continue
        print(f"### {group.name}\n\n{group.about}\n")
        print("| Case | rdmsg | Against | Ratio | Spread | Target |\n|---|---|---|---|---|---|")
        for case in cases:
            for cells in rows(case, results[case], "**missed**"):
                print(markdown_row(*cells))
        print()
    for text in dict.fromkeys(map(conditions, results.values())):
        print(re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", text))


def markdown_row(*cells: str) -> str:
    title, unit, ours, theirs, peer, ratio, spread, _, target = cells
    unit = unit.replace("us", "µs")
    return " | ".join(["", title.replace("  ", "… "), ours and f"{ours} {unit}".strip(),
                       theirs and f"{peer}: {theirs} {unit}", ratio,
                       spread if ratio or not spread else f"{spread} {unit}",
                       target.replace(" us:", " µs:"), ""]).strip()
