# SPDX-License-Identifier: BSD-3-Clause
"""Reserves and mounts hugepages, and keeps a record by which just that can be undone."""

import fcntl
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from .command import KIB, Failure, format_size
from .host import Host

RESERVER = "dpdk-hugepages.py"
MOUNT_SOURCE = "rdmsg"


def run(*words: str) -> str:
    """Returns its complaint, if any. Callers judge by the state that it leaves."""
    if not shutil.which(words[0]):
        package = "dpdk" if words[0] == RESERVER else "mount"
        raise Failure(f"{words[0]} was not found: install the package {package}.")
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          errors="replace")
    return done.stderr.strip().partition("\n")[0].rstrip(".")


@dataclass(frozen=True)
class Reserved:
    page_size: int
    node: int | None  # None on a kernel without NUMA
    before: int
    added: int

    def __str__(self) -> str:
        place = "" if self.node is None else f" on node {self.node}"
        return f"{self.added} pages of {format_size(self.page_size)}{place}"

    def set_pool(self, host: Host, count: int) -> None:
        size = self.page_size // KIB
        said = run(RESERVER, f"--pagesize={size}K", f"--reserve={count * size}K",
                   *([] if self.node is None else [f"--node={self.node}"]))
        got = host.pages(self.page_size, self.node).reserved
        if got != count:
            raise Failure(f"The kernel has {got} pages of {format_size(self.page_size)} and not "
                          f"{count} ({said}): free some memory, or reserve them at boot.")

    def do(self, host: Host) -> None:
        self.set_pool(host, self.before + self.added)

    def undo(self, host: Host) -> None:
        """What others have added since stays, and so does what was there before."""
        now = host.pages(self.page_size, self.node).reserved
        if now > self.before:
            self.set_pool(host, max(now - self.added, self.before))


@dataclass(frozen=True)
class Mounted:
    page_size: int
    folder: str
    owner: int
    made: list[str]  # folders, innermost first

    def __str__(self) -> str:
        return f"the mount {self.folder}"

    def do(self, host: Host) -> None:
        os.makedirs(self.folder, exist_ok=True)
        said = run("mount", "-t", "hugetlbfs", "-o",
                   f"pagesize={self.page_size},uid={self.owner},nosuid,nodev",
                   MOUNT_SOURCE, self.folder)
        if self.folder not in host.hugepage_mounts():
            raise Failure(f"{self.folder} cannot be mounted ({said}): give --no-mount, and EAL "
                          "--in-memory.")

    def undo(self, host: Host) -> None:
        """One that somebody has put in its place has another source, and stays."""
        if self.folder in host.hugepage_mounts(MOUNT_SOURCE):
            said = run("umount", self.folder)
            if self.folder in host.hugepage_mounts(MOUNT_SOURCE):
                raise Failure(f"{self.folder} cannot be unmounted ({said}): end the programs that "
                              "use it, and undo again.")
        for folder in self.made:
            with suppress(OSError):
                os.rmdir(folder)


Step = Reserved | Mounted


class Record:
    """The steps in force. Each is written before it is taken, so that a crash loses none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps: list[Step] = []
        try:
            for fields in json.loads(path.read_text()):
                self.steps.append(Mounted(**fields) if "folder" in fields else Reserved(**fields))
        except FileNotFoundError:
            pass
        except (ValueError, TypeError):
            raise Failure(f"{path} is not a record of this tool: name another with --record, or "
                          "remove it.") from None

    def save(self) -> None:
        if self.steps:
            draft = self.path.with_name(f"{self.path.name}.new")
            draft.write_text(json.dumps([asdict(step) for step in self.steps]))
            draft.replace(self.path)
        else:
            self.path.unlink(missing_ok=True)

    def take(self, host: Host, steps: list[Step]) -> None:
        """All of them, or none."""
        kept = len(self.steps)
        try:
            for step in steps:
                self.steps.append(step)
                self.save()
                step.do(host)
        except BaseException:
            while len(self.steps) > kept:
                self.undo_last(host)
            raise

    def undo_last(self, host: Host) -> Step:
        self.steps[-1].undo(host)
        step = self.steps.pop()
        self.save()
        return step


@contextmanager
def locked_record(path: Path) -> Iterator[Record]:
    """The lock is on the pools, which all records share."""
    pools = os.open("/sys/kernel/mm", os.O_RDONLY)
    try:
        fcntl.flock(pools, fcntl.LOCK_EX)
        yield Record(path)
    finally:
        os.close(pools)
