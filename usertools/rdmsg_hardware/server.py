# SPDX-License-Identifier: BSD-3-Clause
"""The end that listens in each job, whichever host asks for it."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Protocol

from .child import Child, Failed
from .jobs import JOBS
from .programs import RIVALS, program_for, why_not
from .session import Session
from .target import Target

FEWEST, MOST = 10, 5_000_000  # messages of a rival
# For a server to say why its client failed.
GRACE_SECONDS = 1


@dataclass
class Offer:
    address: str
    drivers: list[str]
    why_not: dict[str, str]  # for each rival


class Server(Protocol):
    offer: Offer

    def start(self, job: str, program: str, count: int) -> int:
        """Returns its port once it listens."""

    def stop(self, is_due: bool) -> str:
        """Returns its output. It fails on a crash or, if its end is due, on any unclean one."""


class LocalServer:
    def __init__(self, session: Session, target: Target) -> None:
        self.session, self.target = session, target
        self.offer = Offer(target.address, target.drivers,
                           {rival: why_not(rival, target) for rival in RIVALS})
        self.running = ExitStack()
        self.child: Child | None = None

    def start(self, job: str, program: str, count: int) -> int:
        self.close()
        if job not in JOBS or program not in (*self.target.drivers, *JOBS[job].rivals) or not (
                isinstance(count, int) and FEWEST <= count <= MOST):
            raise Failed("the other host has no such job: use one commit on both")
        end = program_for(self.session, self.target, program, JOBS[job], count)
        child = self.child = self.running.enter_context(end.serve())
        child.name = f"the listening {child.name}"
        port = child.watch(lambda: end.listening_port(child), self.session.patience)
        if port is None:
            failure = child.failure(child.fate(self.session.patience))
            self.close()
            raise failure
        return port

    def stop(self, is_due: bool) -> str:
        child = self.child
        if child is None:
            return ""
        with closing(self):
            if is_due:
                return child.finish(self.session.patience)
            status = child.watch(child.process.poll, GRACE_SECONDS)
            if status is not None and status < 0:
                raise child.failure(child.fate(0))
            return child.output() + ("" if status is None else f"It {child.fate(0)}.")

    def close(self) -> None:
        self.child = None
        self.running.close()
