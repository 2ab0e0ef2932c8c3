# SPDX-License-Identifier: BSD-3-Clause
"""Puts the net_rdmsg plug-in where EAL will load it."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .model import Failure

PLUGIN = "librte_net_rdmsg.so"


def is_safe(folder: Path) -> bool:
    """EAL refuses a plug-in with a world-writable folder anywhere above it."""
    return os.access(folder, os.W_OK) and not any(
        above.stat().st_mode & stat.S_IWOTH for above in (folder, *folder.parents))


def find_library(perf: str | Path) -> Path:
    """The one that rdmsg-perf loads, in a build folder or installed."""
    listing = subprocess.run(["ldd", perf], capture_output=True, text=True).stdout
    found = re.search(r"librdmsg\.so\.\d+ => (/.*) \(0x", listing)
    if found is None:
        raise Failure(f"{perf} loads no librdmsg: give the real rdmsg-perf with --perf.")
    return Path(found[1])


@contextmanager
def staged_plugin(perf: str | Path) -> Iterator[Path]:
    library = find_library(perf)
    plugins = [folder / PLUGIN for folder in (library.parent, library.parent / "drivers/net")]
    built = next(filter(Path.exists, plugins), None)
    if built is None:
        raise Failure(f"{PLUGIN} is not with {library}: build it with usertools/quickstart.")
    places = [os.environ.get("XDG_RUNTIME_DIR"), "/run", os.path.expanduser("~"), library.parent]
    safe = [place for place in places if place and is_safe(Path(place).resolve())]
    if not safe:
        raise Failure("EAL loads no plug-in from under a world-writable folder: set "
                      "XDG_RUNTIME_DIR to a folder of your own that is elsewhere.")
    with tempfile.TemporaryDirectory(prefix=".rdmsg-plugin-", dir=safe[0]) as folder:
        for file in built, library:
            Path(shutil.copy(file, folder)).chmod(0o755)
        yield Path(folder, PLUGIN).resolve()
