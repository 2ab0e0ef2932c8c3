# SPDX-License-Identifier: BSD-3-Clause
"""Puts a build's net_rdmsg plug-in where EAL will load it."""

import os
import shutil
import stat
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


@contextmanager
def staged_plugin(build: Path) -> Iterator[Path]:
    built = build / "drivers/net" / PLUGIN
    if not built.exists():
        raise Failure(f"{built} was not found: build it with usertools/quickstart.")
    places = [build, os.environ.get("XDG_RUNTIME_DIR"), os.path.expanduser("~"), "/run"]
    safe = [place for place in places if place and is_safe(Path(place).resolve())]
    if not safe:
        raise Failure("EAL loads no plug-in from under a world-writable folder: set "
                      "XDG_RUNTIME_DIR to a folder of your own that is elsewhere.")
    with tempfile.TemporaryDirectory(prefix=".rdmsg-plugin-", dir=safe[0]) as folder:
        for file in built, build / "librdmsg.so.0":
            Path(shutil.copy(file, folder)).chmod(0o755)
        yield Path(folder, PLUGIN).resolve()
