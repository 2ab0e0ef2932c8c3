# SPDX-License-Identifier: BSD-3-Clause
"""Reads back what --json printed."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

from .groups import CASES
from .model import Case, Failure, Result


def parse(line: bytes) -> tuple[Case, Result]:
    result = json.loads(line)
    case = {case.name: case for case in CASES}[result["case"]]
    numbers = [result[key] for key in ("rounds", "seconds", "rdmsg", "rdmsg_min", "rdmsg_max",
                                       "peer", "ratio", "ratio_min", "ratio_max")]
    numbers += [result["rdmsg_also"][detail.key] for detail in case.also]
    numbers += [result["others"][other.name] for other in case.others]
    if not all(map(math.isfinite, numbers)) or not {"machine", "versions"} <= result.keys():
        raise ValueError
    return case, result


def load(paths: Iterable[Path]) -> dict[Case, Result]:
    """A later result replaces an earlier one of the same case."""
    results: dict[Case, Result] = {}
    for path in paths:
        try:
            lines = path.read_bytes().splitlines()
        except OSError as error:
            raise Failure(f"{path} cannot be read ({error.strerror}): give a file that holds the "
                          "output of --json.") from None
        for number, line in enumerate(lines, 1):
            try:
                results.update([parse(line)] if line.strip() else [])
            except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
                raise Failure(f"Line {number} of {path} is not a result: give a file that holds "
                              "the output of this release's --json.") from None
    return results
