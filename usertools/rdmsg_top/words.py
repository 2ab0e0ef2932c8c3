# SPDX-License-Identifier: BSD-3-Clause
"""Writes figures, and text that came from elsewhere, for people to read."""

import re

from .model import SECOND


def printable(text: str) -> str:
    """Plain ASCII on one line, whose length is its width."""
    return re.sub(r"[^ -~]", lambda match: match[0].encode("unicode_escape").decode(), text)


def quantity(value: float | None) -> str:
    if value is None:
        return "-"
    for prefix in ["", "k", "M", "G", "T", "P", "E"]:
        if value < 999.5:
            break
        value /= 1000
    return f"{value:.3g}{prefix}" if value >= 1 else f"{round(value, 2):g}"


def duration(ns: int) -> str:
    for unit, size, limit in [("us", 1e-6, 1000), ("ms", 1e-3, 1000), ("s", 1, 120),
                              ("min", 60, 120), ("h", 3600, 48)]:
        if (value := ns / SECOND / size) < limit:
            return f"{int(value)}{unit}"
    return f"{int(ns / SECOND / 86400)}d"


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count} {noun}{'' if count == 1 else plural}"
