# SPDX-License-Identifier: BSD-3-Clause
"""Compiles and runs the programs of app/perf/peers, which do the job over other libraries."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .model import Bench, Failure, Figures, Program
from .process import Launch, run_pair

HERE = Path(__file__).resolve().parent
# The folder that has perf/: where it is installed, or else the checkout's.
SOURCES = HERE.parent if (HERE.parent / "perf").is_dir() else HERE.parents[1] / "app"


def build(name: str, folder: Path, flags: Sequence[str]) -> Program:
    program = folder / name
    sources = [f"{SOURCES}/perf/{file}.c" for file in (f"peers/{name}", "peers/peer", "histogram")]
    compiler = shlex.split(os.environ.get("CC") or "cc")
    # As meson.build compiles rdmsg-perf.
    command = [*compiler, "-std=gnu11", "-O3", f"-I{SOURCES}", "-o", str(program), *sources, *flags]
    try:
        for step in command, [str(program), "--version"]:
            run = subprocess.run(step, capture_output=True, text=True, errors="replace")
            if run.returncode != 0:
                raise Failure(f"The program for {name} cannot be built. {shlex.join(step)} "
                              f"said:\n{run.stderr.rstrip()}")
    except OSError as error:
        raise Failure(f"{error.filename} cannot be run ({error.strerror}): install Debian's "
                      "package gcc or set CC, and let TMPDIR be where programs may run.") from None
    return Program(program, run.stdout.strip())


def parse(output: str) -> Figures:
    # A library's warnings go to the same stream.
    [line] = (line for line in output.splitlines() if line.startswith("{"))
    figures: Figures = json.loads(line)
    if figures["errors"] != 0:
        raise Failure(f"A peer's sum was wrong for {figures['errors']} messages: report this.")
    return figures


def run(bench: Bench, program: Path, ends: Sequence[Launch], *job: object,
        seen_as: Path | None = None) -> Figures:
    """`ends` has how to start the server and the client, which find the program's folder at
    `seen_as`. `job` is the test, the variant, the size and the window."""
    folder = seen_as or program.parent
    with tempfile.NamedTemporaryFile(dir=program.parent) as board:
        server, client = (
            Launch([str(folder / program.name), role, str(folder / Path(board.name).name),
                    *map(str, (*job, bench.warmup, bench.seconds))], end.through, end.env)
            for role, end in zip(("server", "client"), ends))
        return run_pair(bench, server, client, lambda server: "ready" in server.log(), parse)
