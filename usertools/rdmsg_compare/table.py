# SPDX-License-Identifier: BSD-3-Clause
"""Results and progress as text: a table for a terminal, or Markdown."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from .groups import CASES, DETAILS
from .model import Result

HEADINGS = ("case", "payload", "unit", "rdmsg", "peer", "", "ratio", "spread", "better", "target")


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def figure(value: float) -> str:
    """Three digits, which is more than any of them repeats to."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def is_absolute(result: Result) -> bool:
    """Whether its target is not a ratio."""
    return result.get("target_of") == "rdmsg"


def verdict(result: Result, missed: str = "missed") -> str:
    if "target" not in result:
        return ""
    side = "at most" if result["better"] == "lower" else "at least"
    unit = f" {result['unit']}" if is_absolute(result) else ""
    if any(DETAILS[key].falls_short(result) for key in result["rdmsg_also"]):
        missed += ", as the load fell short"
    return f"{side} {result['target']:.3g}{unit}: {'met' if result['met'] else missed}"


def rows(result: Result, missed: str = "missed") -> Iterator[Sequence[str]]:
    """The cells under HEADINGS. The case's own row is followed by its details."""
    unit = result["unit"]
    if is_absolute(result):
        ratio, spread = "", f"{figure(result['rdmsg_min'])} to {figure(result['rdmsg_max'])}"
    else:
        ratio = f"{result['ratio']:.2f}"
        spread = f"{result['ratio_min']:.2f} to {result['ratio_max']:.2f}"
    yield (result["title"], result["payload"], unit, figure(result["rdmsg"]),
           figure(result["peer"]), result["peer_name"], ratio, spread, result["better"],
           verdict(result, missed))
    for key, value in result["rdmsg_also"].items():
        yield (f"  {DETAILS[key].title}", "", DETAILS[key].metric.unit, figure(value), *[""] * 6)
    for name, value in result["others"].items():
        yield ("  also", "", unit, "", figure(value), name, *[""] * 4)


def by_group(results: Iterable[Result]) -> list[list[Result]]:
    """Saved results may be of a group as it once was, which its description then tells apart."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result["group"], result["about"]), []).append(result)
    return list(groups.values())


def print_row(cells: Sequence[str]) -> None:
    width = max(len(case.title) for case in CASES)
    layout = "{:" + str(width) + "}  {:9}  {:6}  {:>7}  {:>7} {:10}  {:>6}  {:>14}  {:6}  {}"
    print(layout.format(*cells).rstrip(), flush=True)


def print_result(result: Result, earlier: Sequence[Result]) -> None:
    if conditions(result) not in map(conditions, earlier):
        print(f"{conditions(result)} The ratio is rdmsg / peer.")
    if not earlier or earlier[-1]["about"] != result["about"]:
        print(f"\n{result['about']}")
        print_row(HEADINGS)
    for cells in rows(result):
        print_row(cells)


def conditions(result: Result) -> str:
    return (f"Medians over {result['rounds']} x {result['seconds']:g} s, on {result['machine']}, "
            f"with {result['versions']}.")


def escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", text)


def print_markdown(results: Sequence[Result]) -> None:
    for number, group in enumerate(by_group(results)):
        print("\n" * (number > 0) + escaped(f"### {group[0]['group']}\n\n{group[0]['about']}\n"))
        print("| Case | Payload | rdmsg | Against | Ratio | Spread | Target |\n" + "|---" * 7 + "|")
        for result in group:
            for cells in rows(result, "**missed**"):
                print(markdown_row(*cells))
        for text in dict.fromkeys(map(conditions, group)):
            print(f"\n{escaped(text)}")


def markdown_row(*cells: str) -> str:
    title, payload, unit, ours, theirs, peer, ratio, spread, _, target = cells
    unit = unit.replace("us", "µs")
    return " | ".join(["", escaped(title).replace("  ", "… "), payload,
                       ours and f"{ours} {unit}".strip(),
                       theirs and f"{peer}: {theirs} {unit}", ratio,
                       spread if ratio or not spread else f"{spread} {unit}",
                       target.replace(" us:", " µs:"), ""]).strip()
