# SPDX-License-Identifier: BSD-3-Clause
"""Reads back what --json printed. A result is shown as it was saved, whatever its case is now."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

from .groups import CASES, DETAILS
from .model import Failure, Result

TEXTS = ("group", "about", "case", "title", "payload", "unit", "better", "peer_name", "machine",
         "versions")
NUMBERS = ("rounds", "seconds", "rdmsg", "rdmsg_min", "rdmsg_max", "peer", "ratio", "ratio_min",
           "ratio_max")

# Results of version 1 have no title and no payload. These names then meant something else.
VERSION_1_TITLES = {case.name: case.title for case in CASES} | {
    "4k": "4 KiB stream, shared pool",
    "4k-private": "4 KiB stream, private pool",
    "1m": "1 MiB stream, shared pool",
    "1m-private": "1 MiB stream, private pool",
    "busy": "1,000 busy, larger rx_budget",
}
VERSION_1_NOTE = ("Saved in version 1: nobody wrote or read the payload, rdmsg-perf fitted its "
                  "mbufs and budgets to each case, and the targets were set for that.")


def parse(line: bytes) -> Result:
    result: Result = {**json.loads(line)}
    if "payload" not in result:
        result |= {"payload": "untouched", "title": VERSION_1_TITLES[result["case"]],
                   "about": f"{result['about']} {VERSION_1_NOTE}"}
    numbers = [result[key] for key in NUMBERS]
    numbers += [*result["rdmsg_also"].values(), *result["others"].values()]
    if result.keys() & {"target", "target_of", "met"}:
        numbers += [result["target"], result["met"], result[result["target_of"]]]
    if not (all(map(math.isfinite, numbers)) and result["rdmsg_also"].keys() <= DETAILS.keys()
            and "".join([*(result[key] for key in TEXTS), *result["others"]]).isprintable()):
        raise ValueError
    return result


def load(paths: Iterable[Path]) -> list[Result]:
    """A later result replaces an earlier one of the same case, if their groups are alike."""
    results: dict[tuple[str, str], Result] = {}
    for path in paths:
        try:
            lines = path.read_bytes().splitlines()
        except OSError as error:
            raise Failure(f"{path} cannot be read ({error.strerror}): give a file that holds the "
                          "output of --json.") from None
        for number, line in enumerate(lines, 1):
            try:
                for result in [parse(line)] if line.strip() else []:
                    results[result["case"], result["about"]] = result
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError,
                    RecursionError):
                raise Failure(f"Line {number} of {path} is not a result: give a file that holds "
                              "the output of --json.") from None
    places = {case.name: place for place, case in enumerate(CASES)}
    return sorted(results.values(), key=lambda result: places.get(result["case"], len(places)))
