# SPDX-License-Identifier: BSD-3-Clause
"""One examination: what every check is given, and the findings that it adds."""

import shlex
from dataclasses import dataclass, field
from typing import Literal

from .command import tool
from .config import Config
from .host import Host, format_cpus

Level = Literal["ok", "note", "warn", "fail"]
RDMA_CHECKS = ("device", "access", "port", "options", "gid", "mtu", "iwarp", "partition",
               "memlock")


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    text: str
    fix: str | None  # a shell command; only what is ok has none


@dataclass(frozen=True)
class Advice:
    """The --dev to use, once whatever failed is fixed."""

    dev: str
    address: str | None = None  # of this host, for peers to dial


@dataclass
class Exam:
    host: Host
    config: Config
    typed: list[str]  # the configuration's options but --dev
    cpus: set[int] | None = None
    hugepages: bool = False
    findings: list[Finding] = field(default_factory=list)
    # The checks of the device set these, for those that follow.
    node: int | None = None
    pinned_bytes: int = 0
    needs_hugepages: bool = False
    refused: set[str] = field(default_factory=set)  # keys that the device in hand does not take

    def ok(self, check: str, text: str) -> None:
        self.findings.append(Finding(check, "ok", text, None))

    def add(self, level: Level, check: str, text: str, fix: str) -> None:
        # auto goes on without an RDMA device that it cannot use.
        if level == "fail" and check in RDMA_CHECKS and self.config.is_auto():
            level, text = "warn", f"{text} Until then, auto may fall back on tcp."
        finding = Finding(check, level, text, fix)
        if finding not in self.findings:
            self.findings.append(finding)

    def count(self, level: Level) -> int:
        return sum(finding.level == level for finding in self.findings)

    def as_root(self, *words: str) -> str:
        return shlex.join(words if self.host.is_root() else ("sudo", *words))

    def write_as_root(self, line: str, name: str) -> str:
        return f"echo {shlex.quote(line)} | {self.as_root('tee', name)}"

    def again(self, dev: str | None = None, cpus: set[int] | None = None) -> str:
        """The fix for a mistake in the configuration: the same examination, corrected."""
        words = [tool("rdmsg-doctor"), "--dev", dev or self.config.whole_spec(), *self.typed]
        chosen = cpus or self.cpus
        if cpus and len(cpus) < self.config.workers:
            words = [word for word in words if not word.startswith("--workers=")]
            words.append(f"--workers={len(cpus)}")
        if self.host != Host():
            words += ["--root", str(self.host.root)]
        if chosen:
            words += ["--cpus", format_cpus(chosen)]
        return shlex.join(words + ["--hugepages"] * self.hugepages)
