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


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose, re.M)}


def links(root):
    pages = [page for pattern in ("*.md", "doc/**/*.md", "test/**/*.md")
             for page in Path(root).glob(pattern)]
    dead = []
    for page in pages:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or anchor and anchor not in anchors(target):
                dead.append(f"{page} links to {name}#{anchor}, which is not there.")
    if dead or not pages:
        sys.exit("\n".join(dead) or f"{root} has no pages.")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (update_reference, reference, guide, links)}
    checks[sys.argv[1]](*sys.argv[2:])
