# SPDX-License-Identifier: BSD-3-Clause
"""Runs a program that may fail, crash or hang, even in the kernel, and outlives it."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

# A process that is stuck in a driver does not die of any signal.
REAP_SECONDS = 5
NAP_SECONDS = 0.02
KEPT_BYTES = 1 << 18
PR_SET_PDEATHSIG = 1

Found = TypeVar("Found")


class Failed(Exception):
    """What went wrong in a check, and what its programs said."""

    def __init__(self, text: str, output: str = "") -> None:
        super().__init__(text)
        self.text, self.output = text, output


def die_with_parent() -> None:
    """Or a run that is killed would leave a program that polls for ever."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


class Child:
    """Both of its streams go to one file, so that they stay in order and it never blocks."""

    def __init__(self, command: Sequence[str | Path], env: dict[str, str] | None = None,
                 name: str = "") -> None:
        self.name = name or Path(command[0]).name
        self.file = tempfile.TemporaryFile()
        self.read_to = 0
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=self.file, stderr=self.file,
                env={**os.environ, **(env or {})}, start_new_session=True,
                preexec_fn=die_with_parent)
        except OSError as error:
            self.file.close()
            raise Failed(f"{self.name} cannot be run ({error.strerror})") from None

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(REAP_SECONDS)
        self.file.close()

    def output(self) -> str:
        """Its end, from the start of a line: half an address would not be known for one."""
        start = max(os.fstat(self.file.fileno()).st_size - KEPT_BYTES, 0)
        text = os.pread(self.file.fileno(), KEPT_BYTES, start).decode(errors="replace")
        return text.partition("\n")[2] if start else text

    def next_line(self) -> str | None:
        """The first whole one that was not yet taken."""
        line, end, _ = os.pread(self.file.fileno(), KEPT_BYTES, self.read_to).partition(b"\n")
        if not end and len(line) < KEPT_BYTES:
            return None
        self.read_to += len(line + end)
        return line.decode(errors="replace") + "\n"

    def is_asleep(self) -> bool:
        return "\nState:\tS" in Path(f"/proc/{self.process.pid}/status").read_text()

    def fate(self, seconds: float) -> str:
        status = self.process.returncode
        if status is None:
            return f"hung, and was killed after {seconds:g} s"
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def failure(self, what: str) -> Failed:
        return Failed(f"{self.name} {what}", self.output())

    def watch(self, look: Callable[[], Found | None], seconds: float) -> Found | None:
        """None if the program ends, or the time is up, before that finds something."""
        deadline = time.monotonic() + seconds
        while True:
            has_ended = self.process.poll() is not None
            found = look()
            if found is not None or has_ended or time.monotonic() > deadline:
                return found
            time.sleep(NAP_SECONDS)

    def finish(self, seconds: float, good: Sequence[int] = (0,)) -> str:
        if self.watch(self.process.poll, seconds) not in good:
            raise self.failure(self.fate(seconds))
        return self.output()


def run(command: Sequence[str | Path], seconds: float, good: Sequence[int] = (0,)) -> str:
    with Child(command) as child:
        return child.finish(seconds, good)
