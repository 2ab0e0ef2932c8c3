# SPDX-License-Identifier: BSD-3-Clause
"""Runs a suite of cmocka cases. After each one that fails, a fresh process takes the rest."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .child import Child, Failed
from .report import FAILED, NOT_RUN, PASSED, Check, Part
from .session import Session

TOTAL = re.compile(r"\[=+\] .*Running (\d+) test")
MARK = re.compile(r"\[ +(RUN|OK|SKIPPED|FAILED|ERROR) +\] (\w+)$")


@dataclass
class Tally:
    total: int = 0
    passed: int = 0
    skipped: int = 0
    failed: int = 0
    case: str = ""  # the one that is running
    since: float = 0

    def done(self) -> int:
        return self.passed + self.skipped + self.failed


def follow(session: Session, name: str, child: Child, tally: Tally) -> None:
    """Until the last case, or the first failure."""
    said = ""
    while (line := child.watch(child.next_line,
                               tally.since + session.patience - time.monotonic())) is not None:
        mark = MARK.search(line)
        if total := TOTAL.match(line):
            tally.total = tally.done() + int(total[1])
        elif not mark:
            said += line
            if time.monotonic() > tally.since + session.patience:
                break
        elif mark[1] == "RUN":
            tally.case, tally.since, said = mark[2], time.monotonic(), ""
            session.show(f"{'...':<8}{name}: {tally.done() + 1} of {tally.total}, {tally.case}")
        elif mark[1] in ("FAILED", "ERROR"):
            raise Failed("failed", said)
        else:
            tally.passed += mark[1] == "OK"
            tally.skipped += mark[1] == "SKIPPED"
            tally.case = ""
            if tally.done() == tally.total:
                child.finish(session.patience)
                return
    raise Failed(child.fate(session.patience), said)


def run_suite(session: Session, part: Part, name: str, command: Sequence[str | Path]) -> None:
    tally, allowance, is_whole = Tally(), session.allowance(name), True
    while True:
        session.begin(name)
        tally.case, tally.since = "", time.monotonic()
        try:
            with Child(command, {"RDMSG_TEST_FROM": str(tally.done())}) as child:
                follow(session, name, child, tally)
            break
        except Failed as failed:
            allowance.charge(tally.since)
            is_whole = False
            culprit = tally.case or ("end" if 0 < tally.total == tally.done() else "start")
            session.add(part, Check(f"{name}/{culprit}", FAILED, failed.text, failed.output))
        tally.failed += bool(tally.case)
        if not tally.case or tally.done() >= tally.total or allowance.is_spent():
            break
    counts = {"skipped": tally.skipped, "failed": tally.failed,
              "not run": tally.total - tally.done()}
    text = ", ".join([f"{tally.passed} of {tally.total} cases passed",
                      *(f"{count} {what}" for what, count in counts.items() if count)])
    session.add(part, Check(name, PASSED if is_whole else "note" if tally.total else NOT_RUN,
                            text if tally.total else "it did not start"))
