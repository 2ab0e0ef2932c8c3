# SPDX-License-Identifier: BSD-3-Clause
"""Lays out columns in a given width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from .words import printable

Row = TypeVar("Row")

GAP = " "
MAX_CELL = 48


@dataclass
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], str]
    spare: int = 0  # where they do not all fit, the highest goes first, and 0 never
    align: str = ">"
    least: int = 0  # so that figures which change do not move the other columns


def shortened(text: str) -> str:
    return text if len(text) <= MAX_CELL else text[:MAX_CELL - 3] + "..."


def lay_out(columns: list[Column[Row]], rows: Sequence[Row], width: int | None) -> list[str]:
    """The titles, and then a line for each row."""
    cells = [[column.title, *(shortened(printable(column.cell(row))) for row in rows)]
             for column in columns]
    widths = {i: max(column.least, *map(len, cells[i])) for i, column in enumerate(columns)
              if any(cells[i][1:]) or not column.spare}
    for i in sorted(widths, key=lambda i: -columns[i].spare):
        if width is not None and columns[i].spare and (
                sum(widths.values()) + len(GAP) * (len(widths) - 1) > width):
            del widths[i]
    return [GAP.join(f"{cells[i][line]:{columns[i].align}{widths[i]}}" for i in widths).rstrip()
            for line in range(len(rows) + 1)]
