# SPDX-License-Identifier: BSD-3-Clause
"""UCX as a contender, and where to find it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from . import peers
from .links import Link
from .model import Bench, Contender, Failure, Figures, Program
from .process import Launch

INSTALL = "'micromamba create -y -p DIR -c conda-forge ucx', and give --ucx DIR"
# The release against which the targets were set. Earlier ones are much slower.
TARGETS_RELEASE = (1, 22)


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def release_in(prefix: Path) -> tuple[int, ...]:
    """Empty if it has no UCX."""
    try:
        header = (prefix / "include/ucp/api/ucp_version.h").read_text(errors="replace")
    except OSError:
        return ()
    return numbers(" ".join(re.findall(r"define UCP_API_M(?:AJ|IN)OR +(\d+)", header)))


def find_ucx(given: Sequence[Path]) -> Path:
    for prefix in given:
        if not release_in(prefix):
            raise Failure(f"{prefix} has no include/ucp/api/ucp_version.h: give --ucx the folder "
                          "that UCX is installed under.")
    usual = filter(None, [os.environ.get("CONDA_PREFIX"), "/usr/local", "/usr"])
    newest = max(given or map(Path, usual), key=release_in)
    if not release_in(newest):
        raise Failure(f"UCX was not found: install it with {INSTALL}.")
    return newest.resolve()


def build_ucx(prefix: Path, folder: Path) -> Program:
    libraries = next((found.parent for pattern in ("lib*/libucp.so", "lib/*/libucp.so")
                      for found in prefix.glob(pattern)), prefix / "lib")
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
    return peers.build("ucx", folder, [f"-I{prefix}/include", f"-L{libraries}", "-lucp", "-lucs",
                                       f"-Wl,--disable-new-dtags,-rpath,{libraries}"])


def is_outdated(ucx: Program) -> bool:
    return numbers(ucx.version) < TARGETS_RELEASE


class Ucx(Contender):
    """UCP, the layer that applications use, with its defaults on the transports asked for."""

    name = "UCX"
    # Few sends outstanding keep their buffers in the cache, and many keep the link busy.
    STREAM_WINDOWS = (2, 32)

    def __init__(self, test: str, *, windows: Sequence[int] = STREAM_WINDOWS,
                 transports: str = "sm,self", link: Link = Link()) -> None:
        self.test = test
        self.variants = ("am", "tag") if test in ("lat", "rate", "mixed") else ("rma",)
        self.windows = (1,) if test == "lat" else windows
        self.transports = transports
        self.link = link
        self.tools = link.tools

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        with self.link.ends() as ends:
            launches = [Launch([], end.through, {
                "UCX_TLS": self.transports,
                "UCX_NET_DEVICES": end.interface if self.transports == "tcp" else "all",
            }) for end in ends]
            return [peers.run(bench, bench.programs[self.name].path, launches, self.test, variant,
                              size, window)
                    for variant in self.variants for window in self.windows]
