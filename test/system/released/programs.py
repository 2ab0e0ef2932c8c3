# SPDX-License-Identifier: BSD-3-Clause
"""Runs the programs whose answers are recorded."""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
DEADLINE = 120


def output_of(*command, statuses=(0,), env=None):
    run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                         timeout=DEADLINE, env=env)
    if run.returncode not in statuses:
        sys.exit(f"{run.stderr}{shlex.join(map(str, command))} failed: see its message above.")
    return run.stdout


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          **options) as process:
        try:
            yield process
        finally:
            process.terminate()
