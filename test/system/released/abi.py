#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Holds the libraries to the C ABI of the last release, with abidiff, or records a release's."""

import argparse
import lzma
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from programs import ROOT, output_of

BASELINE = Path(__file__).resolve().parent / "abi"
LIBRARIES = "librdmsg.so", "lib/node/librdmsg_node.so"
UNUSED_FIELDS = {"reserved", "padding"}
SUPPRESSIONS = """
[suppress_type]
name_regexp = ^rte_
drop = yes
[suppress_function]
symbol_version = RDMSG_INTERNAL
"""


def suppressions(scratch):
    (scratch / "suppressions").write_text(SUPPRESSIONS)
    return "--suppressions", scratch / "suppressions"


def dump(library, headers, scratch):
    """The public part of a library's ABI, as XML with no paths."""
    public = tempfile.mkdtemp(dir=scratch)
    for header in headers:
        shutil.copy(header, public)
    text = output_of("abidw", "--exported-interfaces-only", "--drop-private-types",
                     "--headers-dir", public, *suppressions(scratch), "--no-architecture",
                     "--no-corpus-path", "--no-comp-dir-path", "--no-elf-needed",
                     "--no-parameter-names", "--no-show-locs", "--short-locs", library)
    if "<abi-instr" not in text:
        sys.exit(f"{library} has no debug information: configure with -Ddebug=true.")
    return text


def enums_library(headers, flags, scratch):
    """No function names an enumeration, so this library exports a variable of each."""
    source = "".join(f'#include "{header}"\n' for header in headers)
    for header in headers:
        for name in re.findall(r"^enum (\w+) \{", header.read_text(), re.M):
            source += f"enum {name} {name};\n"
    (scratch / "enums.c").write_text(source)
    output_of("cc", "-g", "-shared", "-fPIC", *flags, "-o", scratch / "enums.so",
              scratch / "enums.c")
    return scratch / "enums.so"


def dumps(libraries, headers, flags, scratch):
    return {library.stem: dump(library, headers, scratch)
            for library in [*libraries, enums_library(headers, flags, scratch)]}


def members(record):
    return {member[0].get("name"): member for member in record.iterfind("data-member")}


def definition(tree, member):
    return tree.find(f".//*[@id='{member[0].get('type-id')}']")


def cut_additions(trees, old, new, in_union=False):
    """Cuts the allowed additions from today's struct or union. Yields lost or moved fields.

    abidiff can be told to let a struct grow, but then allows any other change to it too. And it
    takes a field's new name for harmless, even if two fields have traded places.
    """
    was, now = members(old), members(new)
    is_union = old.tag == "union-decl"
    if is_union or in_union or next(iter(was), None) == "size":
        length = int(old.get("size-in-bits"))
        for name in now.keys() - was.keys():
            if is_union or int(now[name].get("layout-offset-in-bits")) >= length:
                new.remove(now[name])
                if not is_union:
                    new.set("size-in-bits", str(length))
    yield from was.keys() - now.keys() - UNUSED_FIELDS
    for name in was.keys() & now.keys():
        if name not in UNUSED_FIELDS and was[name].attrib != now[name].attrib:
            yield name
        inner = [definition(tree, found[name]) for tree, found in zip(trees, (was, now))]
        if inner[0].get("is-anonymous") and inner[1].get("is-anonymous"):
            yield from cut_additions(trees, *inner, in_union=is_union)


def breaks(released_text, now_text, scratch):
    """Returns a report, which is empty if programs written for the release still work."""
    trees = released, now = [ElementTree.fromstring(text) for text in (released_text, now_text)]
    report = ""
    for old in released.iterfind(".//class-decl[data-member]"):
        if old.get("is-anonymous"):
            continue
        name = old.get("name")
        found = now.findall(f".//class-decl[@name='{name}'][data-member]")
        report += "" if found else f"struct {name} is gone.\n"
        for new in found:
            report += "".join(f"struct {name} has lost or moved '{field}'.\n"
                              for field in cut_additions(trees, old, new))
    for name, tree in ("released", released), ("now", now):
        (scratch / name).write_text(ElementTree.tostring(tree, "unicode").replace('"', "'"))
    run = subprocess.run(["abidiff", "--no-default-suppression", "--no-added-syms",
                          *suppressions(scratch), scratch / "released", scratch / "now"],
                         capture_output=True, text=True)
    if run.returncode != 0:
        report += f"{run.stdout}{run.stderr}abidiff ended with status {run.returncode}.\n"
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "record"])
    parser.add_argument("--source", type=Path, default=ROOT, metavar="FOLDER",
                        help="the checkout that was built (default: this one)")
    parser.add_argument("--build", type=Path, metavar="FOLDER",
                        help="its build (default: its build/)")
    arguments = parser.parse_args()
    build = arguments.build or arguments.source / "build"
    headers = sorted(arguments.source.resolve().glob("lib/*/rdmsg*.h"))
    flags = [*(f"-I{header.parent}" for header in headers),
             *shlex.split(output_of("pkg-config", "--cflags", "libdpdk"))]
    report = ""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        found = dumps([build / library for library in LIBRARIES], headers, flags, scratch)
        for name, text in found.items():
            baseline = BASELINE / f"{name}.abi.xz"
            if arguments.action == "record":
                baseline.write_bytes(lzma.compress(text.encode()))
            else:
                report += breaks(lzma.decompress(baseline.read_bytes()).decode(), text, scratch)
    if report:
        sys.exit(f"{report}This breaks programs built for the last release: keep the old beside "
                 "the new.")


if __name__ == "__main__":
    main()
