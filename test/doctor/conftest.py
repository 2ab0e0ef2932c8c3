# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of the two tools share."""

import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["RDMSG_BUILD"])
os.environ["PATH"] = os.pathsep.join(
    [str(BUILD / "app"), str(SOURCE / "usertools"), os.environ["PATH"]])
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


def run(*words, status=0, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=120,
                          **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def unprivileged():
    """A prefix under which even root obeys file modes and the memlock limit."""
    dropped = "--bounding-set=-dac_override,-dac_read_search,-ipc_lock"
    return ["setpriv", dropped] if os.geteuid() == 0 else []
