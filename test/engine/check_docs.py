#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Checks that the guides and the reference are true."""
import difflib
import re
import subprocess
import sys
from pathlib import Path

DEADLINE = 60


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True,
                          timeout=DEADLINE).stdout


def update_reference(generator, page):
    Path(page).write_text(output_of(generator))


def reference(generator, page):
    difference = "".join(difflib.unified_diff(
        Path(page).read_text().splitlines(True), output_of(generator).splitlines(True),
        page, "the library"))
    if difference:
        sys.exit(f"{difference}\nThe page is out of date: run ninja -C build update-reference.")


def unindented(code):
    return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"


def guide(page, examples, *others):
    blocks = re.findall(r"^```c\n(.*?)^```", Path(page).read_text(), re.M | re.S)
    paths = [*Path(examples).glob("*.[ch]"), *map(Path, others)]
    source = unindented("".join(path.read_text() for path in paths))
    if not blocks:
        sys.exit(f"{page} shows no code.")
    for block in blocks:
        if unindented(block) not in source:
            sys.exit(f"{page} shows code that is not in {examples}:\n{block}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (update_reference, reference, guide)}
    checks[sys.argv[1]](*sys.argv[2:])
