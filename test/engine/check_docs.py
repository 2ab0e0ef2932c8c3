#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Checks that the guide, its example and the reference are true."""
import difflib
import os
import re
import subprocess
import sys
from pathlib import Path

DEADLINE = 60


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True,
                          timeout=DEADLINE).stdout


def update_reference(generator, page):
    Path(page).write_text(output_of(generator))


def reference(generator, page):
    difference = "".join(difflib.unified_diff(
        Path(page).read_text().splitlines(True), output_of(generator).splitlines(True),
        page, "the library"))
    if difference:
        sys.exit(f"{difference}\nThe page is out of date: run ninja -C build update-reference.")


def unindented(code):
    return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"


def guide(page, example):
    blocks = re.findall(r"^```c\n(.*?)^```", Path(page).read_text(), re.M | re.S)
    source = unindented(Path(example).read_text())
    if not blocks:
        sys.exit(f"{page} shows no code.")
    for block in blocks:
        if unindented(block) not in source:
            sys.exit(f"{page} shows code that is not in {example}:\n{block}")


def echo(program):
    start = [program, "--no-huge", "-m", "128", "--no-pci", "--no-shconf", "--no-telemetry",
             f"--lcores=0@({','.join(map(str, os.sched_getaffinity(0)))})", "--"]
    address = f"echo-test-{os.getpid()}"
    # More than a connection holds at once, so that the client meets EAGAIN.
    words = ["", "x" * 1024] + [f"word {i}" for i in range(2000)]

    lonely = subprocess.run([*start, "shm", "connect", address], capture_output=True, text=True,
                            timeout=DEADLINE)
    assert lonely.returncode == 1 and "Nobody is listening" in lonely.stderr, lonely

    # The server may hold one message and has few credits to send with, so it meets EAGAIN too.
    with subprocess.Popen([*start, "shm,tx_cap=1", "listen", address], stdout=subprocess.PIPE,
                          text=True) as server:
        try:
            assert any("listening on" in line for line in server.stdout)
            for spec in "shm", "shm,window=16":
                echoed = output_of(*start, spec, "connect", address, *words)
                assert echoed.splitlines() == words
            server.terminate()
            assert server.wait(DEADLINE) == 0
        finally:
            server.kill()


if __name__ == "__main__":
    checks = {check.__name__: check for check in (update_reference, reference, guide, echo)}
    checks[sys.argv[1]](*sys.argv[2:])
