#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Checks that each row of a page's "Tests" columns cites tests, and that all of them exist."""
import fnmatch
import re
import sys
from pathlib import Path

DECLARATIONS = {
    "*.c": (r"^\s*[A-Z_]*(?:CASE|OFFENCE|STAGE|SLOW_LINK)[A-Z_]*\("
            r"\s*(?:(?:sim|shm|tcp|roce),\s*)?([a-z0-9_]+)"),
    "*.sh": r"^case_(\w+)\(\) \{",
    "*.py": r"^def (test_\w+)",
}


def declared_tests(folder):
    return {name for files, pattern in DECLARATIONS.items() for path in folder.rglob(files)
            for name in re.findall(pattern, path.read_text(), re.M)}


def rows_with_tests(page):
    for table in re.findall(r"^\|.*\| Tests \|\n\|[-|]+\n((?:\|.*\n)+)", page.read_text(), re.M):
        for row in table.splitlines():
            cells = row.split("|")
            yield cells[1].strip(), re.findall(r"`([^`]+)`", cells[-2])


def main(page, folder):
    tests = declared_tests(folder)
    rows = list(rows_with_tests(page))
    faults = [] if rows else ["No table has a Tests column."]
    for title, cited in rows:
        if not cited:
            faults.append(f"{title} cites no test.")
        faults += [f"{title} cites {name}, which no file under {folder} declares."
                   for name in cited if not fnmatch.filter(tests, name)]
    if faults:
        sys.exit("\n".join(f"{page}: {fault}" for fault in faults))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
