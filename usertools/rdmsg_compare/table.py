# SPDX-License-Identifier: BSD-3-Clause
"""Results and progress, for a terminal."""

import sys
from typing import Any

from .groups import CASES
from .model import Case, Group


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def print_row(*cells: str) -> None:
    width = max(len(case.title) for case in CASES)
    layout = f"{{:{width}}}  {{:6}}  {{:>7}}  {{:>7}} {{:7}}  {{:>6}}  {{:>14}}  {{}}"
    print(layout.format(*cells, *[""] * 8).rstrip(), flush=True)


def print_result(case: Case, result: dict[str, Any]) -> None:
    print_row(case.title, result["unit"], f"{result['rdmsg']:.3f}", f"{result['peer']:.3f}",
              result["peer_name"], f"{result['ratio']:.2f}",
              f"{result['ratio_min']:.2f} to {result['ratio_max']:.2f}", result["better"])
    for key, title in case.also:
        print_row(f"  {title}", result["unit"], f"{result['rdmsg_also'][key]:.3f}")


def print_heading(group: Group) -> None:
    print(f"\n{group.about}")
    print_row("case", "unit", "rdmsg", "peer", "", "ratio", "spread", "better")
