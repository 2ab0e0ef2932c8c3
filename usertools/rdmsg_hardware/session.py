# SPDX-License-Identifier: BSD-3-Clause
"""One run: it shows its progress, and saves the report before each check."""

import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from rdmsg_doctor.command import printable

from .child import Failed
from .report import FAILED, NOT_RUN, PASSED, Check, Part, Report, excerpt

CHECKOUT = Path(__file__).resolve().parents[2]
SHOWN_LINES = 6


@dataclass
class Allowance:
    """For the failures of like checks, so that a dead device takes minutes and not hours."""

    seconds: float
    failures: int = 20

    def charge(self, since: float) -> None:
        self.seconds -= time.monotonic() - since
        self.failures -= 1

    def is_spent(self) -> bool:
        return self.seconds <= 0 or self.failures <= 0


@dataclass
class Session:
    report: Report
    output: Path
    build: Path
    only: list[str]
    seconds: float  # of each measurement
    patience: float  # for a program that shows no progress
    matched: set[str] = field(default_factory=set)  # of `only`
    allowances: dict[str, Allowance] = field(default_factory=dict)

    def wants(self, name: str) -> bool:
        matching = {each for each in self.only
                    if fnmatchcase(name, each) or fnmatchcase(name, f"{each}/*")}
        self.matched |= matching
        return bool(matching)

    def allowance(self, group: str) -> Allowance:
        return self.allowances.setdefault(group, Allowance(3 * self.patience))

    def write(self, text: str) -> None:
        """Onto the disk, since the next check may take the host down."""
        with open(self.output, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            if self.output.is_file():
                os.fsync(file.fileno())

    def show(self, text: str) -> None:
        """Until the next line replaces it."""
        if sys.stdout.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\033[K{printable(text)[:width]}", end="", flush=True)

    def say(self, text: str) -> None:
        self.show("")
        print(printable(text.expandtabs()), flush=True)

    def begin(self, name: str) -> None:
        self.report.unfinished = f"The run ended during {name}."
        self.write(self.report.text())
        self.show(f"{'...':<8}{name}")

    def add(self, part: Part, check: Check) -> None:
        part.checks.append(check)
        self.say(f"{check.verdict:<8}{check.name:<32} {check.text}".rstrip())
        for line in excerpt(check.output, SHOWN_LINES):
            self.say(f"{'':<8}| {line}")

    def attempt(self, part: Part, name: str, work: Callable[[], str], group: str = "",
                verdict: str = FAILED) -> bool:
        """Whether it passed. `work` says what it found, and a failure gets that verdict."""
        allowance, start = self.allowance(group or name), time.monotonic()
        if allowance.is_spent():
            self.add(part, Check(name, NOT_RUN, "too many like it have failed"))
            return False
        self.begin(name)
        try:
            check = Check(name, PASSED, work())
        except Failed as failed:
            allowance.charge(start)
            check = Check(name, verdict, failed.text, failed.output)
        self.add(part, check)
        return check.verdict == PASSED
