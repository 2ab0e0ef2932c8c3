# SPDX-License-Identifier: BSD-3-Clause
"""Runs the programs that are measured, each on its own CPU."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .model import Bench, Failure, Figures

TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    through: Sequence[str] = ()  # a command that ends by executing this one
    env: dict[str, str] = field(default_factory=dict)


class Process:
    """A running program, whose output collects in files so that it never blocks on a pipe."""

    def __init__(self, launch: Launch, cpu: int | str) -> None:
        self.name = Path(launch.command[0]).name
        self.stdout = tempfile.TemporaryFile()
        self.stderr = tempfile.TemporaryFile()
        self.child = subprocess.Popen(["taskset", "-c", str(cpu), *launch.through, *launch.command],
                                      stdin=subprocess.PIPE, bufsize=0, stdout=self.stdout,
                                      stderr=self.stderr, env={**os.environ, **launch.env})

    def output(self) -> str:
        return os.pread(self.stdout.fileno(), 1 << 20, 0).decode(errors="replace")

    def log(self) -> str:
        return os.pread(self.stderr.fileno(), 1 << 20, 0).decode(errors="replace")

    def failure(self, what: str) -> Failure:
        return Failure(f"{self.name} {what}. It said:\n{self.log()}{self.output()}".rstrip())

    def figures(self, parse: Callable[[str], Figures]) -> Figures:
        try:
            return parse(self.output())
        except (ValueError, LookupError):
            raise self.failure("gave results that cannot be read") from None

    def type(self, line: str) -> None:
        assert self.child.stdin is not None
        try:
            self.child.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self.failure("ended too soon") from None

    def await_ready(self, is_ready: Callable[["Process"], bool],
                    otherwise: str = "did not start listening") -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not is_ready(self):
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise self.failure(otherwise)
            time.sleep(0.005)

    def await_success(self, seconds: float) -> None:
        try:
            status = self.child.wait(seconds + TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure("did not finish in time") from None
        if status != 0:
            raise self.failure(f"failed with status {status}")


@contextmanager
def running(launch: Launch, cpu: int | str) -> Iterator[Process]:
    process = Process(launch, cpu)
    with process.stdout, process.stderr, process.child:
        try:
            yield process
        finally:
            process.child.kill()


def run_pair(bench: Bench, listener: Launch, caller: Launch,
             is_ready: Callable[[Process], bool], parse: Callable[[str], Figures]) -> Figures:
    """Runs a server and then its client, and reads the figures from the client's output."""
    with running(listener, bench.server_cpu) as server:
        server.await_ready(is_ready)
        with running(caller, bench.client_cpu) as client:
            client.await_success(bench.seconds)
            server.await_success(0)
            return client.figures(parse)
