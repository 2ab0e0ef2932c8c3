# SPDX-License-Identifier: BSD-3-Clause
"""Draws the ratios, their spreads and their targets as SVG."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from .model import Result
from .table import by_group, is_absolute, verdict

# Mid tones, which show on a light page and on a dark one.
INK, MET, MISSED, REPORTED = "#7a828c", "#1f9d55", "#e5533d", "#3b8be0"
WIDTH, LEFT, RIGHT, ROW, TOP = 1060, 430, 830, 22, 62
LEAST_POWER, MOST_POWER = -5, 5


def position(ratio: float) -> int:
    power = math.log2(min(max(ratio, 2 ** LEAST_POWER), 2 ** MOST_POWER))
    return round(LEFT + (RIGHT - LEFT) * (power - LEAST_POWER) / (MOST_POWER - LEAST_POWER))


def text(x: int, y: int, words: str, colour: str = INK, style: str = "") -> str:
    return f'<text x="{x}" y="{y + 4}" fill="{colour}" {style}>{escape(words)}</text>'


def axis(bottom: int) -> Iterator[str]:
    for power in range(LEAST_POWER, MOST_POWER + 1):
        x = position(2 ** power)
        yield (f'<path d="M{x} {TOP}V{bottom}" stroke="{INK}" '
               f'stroke-opacity="{0.9 if power == 0 else 0.2}"/>')
        for y in TOP - 10, bottom + 10:
            yield text(x, y, f"1/{2 ** -power}" if power < 0 else str(2 ** power),
                       style='text-anchor="middle"')


def row(result: Result, y: int) -> Iterator[str]:
    colour = REPORTED if "target" not in result else MET if result["met"] else MISSED
    lower = result["better"] == "lower"
    yield text(20, y, f"{result['title']} / {result['peer_name']}{' ↓' if lower else ''}"
               + ", untouched" * (result["payload"] == "untouched"))
    yield (f'<path d="M{position(result["ratio_min"])} {y}H{position(result["ratio_max"])}" '
           f'stroke="{colour}" stroke-width="3" stroke-opacity="0.55"/>')
    yield f'<circle cx="{position(result["ratio"])}" cy="{y}" r="4.5" fill="{colour}"/>'
    if "target" in result:
        arm = -5 if lower else 5
        yield (f'<path d="M{position(result["target"]) + arm} {y - 8}h{-arm}v16h{arm}" '
               f'fill="none" stroke="{INK}" stroke-width="2"/>')
    yield text(RIGHT + 52, y, f"{result['ratio']:.2f}", colour, 'text-anchor="end"')
    yield text(RIGHT + 64, y, verdict(result), colour)


def draw(results: Sequence[Result]) -> str:
    """Leaves out the cases whose target is not a ratio."""
    rows: list[str] = []
    y = TOP + ROW // 2
    for group in by_group(result for result in results if not is_absolute(result)):
        rows.append(text(8, y, group[0]["group"], style='font-weight="bold"'))
        y += ROW
        for result in group:
            rows += row(result, y)
            y += ROW
    height = y + ROW
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">',
        "<title>rdmsg's ratios to its peers</title>",
        text(8, 16, "Dot: the median ratio. Line: lowest to highest. Bracket: the target, open to "
                    "the side that meets it. ↓: lower is better."),
        *axis(y - ROW // 2), *rows, "</svg>\n"])
