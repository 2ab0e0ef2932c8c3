#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Holds a build to the recorded interface, or records what has been added to it."""

import argparse
import sys
from pathlib import Path

import product
import record
from programs import ROOT

RECORDS = Path(__file__).resolve().parent / "interface"
SKIPPED = 77


def differences(folder, parts):
    recorded = record.read(folder)
    breaks, additions = [], []
    for name in sorted(recorded.keys() | parts.keys()):
        broken, added = record.compare(recorded.get(name, []), parts.get(name, []))
        breaks += (f"{name}.txt: {line}" for line in broken)
        additions += (f"{name}.txt: {line}" for line in added)
    for line in additions + breaks:
        print(line)
    return breaks, additions


def check(folder, parts):
    breaks, additions = differences(folder, parts)
    if breaks:
        print("This breaks what was released: keep the old beside the new. If it was never "
              "released, run test/system/released/interface.py record --force.")
        return 1
    if additions:
        print("Nothing protects these yet: run ninja -C build record-interface.")
        return SKIPPED
    return 0


def update(folder, parts, force):
    breaks, _ = differences(folder, parts)
    if breaks and not force:
        print("Nothing was recorded, since entries would be dropped or changed: if they were never "
              "released, run test/system/released/interface.py record --force.")
        return 1
    record.write(folder, parts)
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "record"])
    parser.add_argument("--force", action="store_true", help="record breaks too")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="FOLDER",
                        help="a complete build (default: the checkout's build/)")
    arguments = parser.parse_args()
    try:
        parts = product.interface(arguments.build.resolve())
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing: run ninja -C {arguments.build}.")
    if arguments.action == "check":
        return check(RECORDS, parts)
    return update(RECORDS, parts, arguments.force)


if __name__ == "__main__":
    sys.exit(main())
