# SPDX-License-Identifier: BSD-3-Clause
"""A record is a text file of facts, one a line, and each must go on being true.

    NAME            it exists
    NAME == VALUE   it has this value
    NAME >= VALUE   it has this value, or a greater one
    NAME <= VALUE   it has this value, or a smaller one
"""

import re

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30,
         "ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}


def split(fact):
    return re.fullmatch(r"(.*?)(?: ([=<>]=) (.*))?", fact).groups()


def amount(text):
    number, unit = re.fullmatch(r"(\d+)(.*)", text).groups()
    return int(number) * UNITS[unit]


def keeps(old, new):
    (_, relation, was), (_, new_relation, now) = split(old), split(new)
    if relation != new_relation or relation not in (">=", "<="):
        return old == new
    return amount(now) >= amount(was) if relation == ">=" else amount(now) <= amount(was)


def compare(recorded, facts):
    """Returns the breaks and the additions, as lines for a reader."""
    by_name = {split(fact)[0]: fact for fact in facts}
    breaks, additions = [], []
    for old in recorded:
        new = by_name.pop(split(old)[0], None)
        if new is None:
            breaks.append(f"removed: {old}")
        elif not keeps(old, new):
            breaks.append(f"changed: {old}, which is now {new}")
        elif new != old:
            additions.append(f"widened: {new}")
    return breaks, additions + [f"added: {fact}" for fact in by_name.values()]


def read(folder):
    return {path.stem: path.read_text().splitlines() for path in sorted(folder.glob("*.txt"))}


def write(folder, parts):
    folder.mkdir(exist_ok=True)
    for stale in read(folder).keys() - parts.keys():
        (folder / f"{stale}.txt").unlink()
    for name, facts in parts.items():
        (folder / f"{name}.txt").write_text("".join(f"{fact}\n" for fact in facts))
