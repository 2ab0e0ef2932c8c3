#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Checks that a library's headers, its version map and both of its forms name the same symbols."""
import re
import subprocess
import sys
from pathlib import Path


def defined(*nm_arguments):
    """Leaves out the names of versions, and what compilers and sanitizers add."""
    table = subprocess.check_output(["nm", "--defined-only", *nm_arguments], text=True)
    return set(re.findall(r"^\w+ [^A] ([A-Za-z]\w*)(?:@.*)?$", table, re.M))


def listed(text):
    return set(re.findall(r"^\t(\w+);$", text, re.M))


def differences(shared, static, version_map, *headers):
    declared = {name for header in headers for name in re.findall(
        r"^RDMSG_API [^;(]*?(\w+)[(;]", Path(header).read_text(), re.M)}
    public, _, internal = map(listed, Path(version_map).read_text().partition("RDMSG_INTERNAL"))
    for name in declared - public:
        yield f"{name} is public but not exported: add it to {version_map}."
    for name in public - declared:
        yield f"{name} is in {version_map} but in no public header: declare it with RDMSG_API."
    for library, option in (shared, "--dynamic"), (static, "--extern-only"):
        exported = defined(option, library)
        for name in (public | internal) - exported:
            yield f"{name} is not in {library}: define it."
        for name in exported - declared - internal:
            yield f"{name} is internal, but {library} exports it: hide it."


if __name__ == "__main__":
    sys.exit("\n".join(sorted(differences(*sys.argv[1:]))) or None)
