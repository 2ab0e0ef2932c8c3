# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of try-hardware share."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ["RDMSG_BUILD"])
TOOL = SOURCE / "usertools/try-hardware"
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
os.environ["MLX5_MODEL_LIBRARY"] = str(BUILD / "test/driver/mlx5/model/libmlx5_model.so")
os.environ.pop("RDMSG_TEST_FILTER", None)


def run(*words, status=0, **env):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=500,
                          env=os.environ | env)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


def checks(report):
    """Each name with its verdict and the start of its text."""
    rows = re.findall(r"^(ok|FAIL|not run|note|warn) +(\S+) *(.*)", report, re.M)
    return {name: f"{verdict}: {text}" for verdict, name, text in rows}


@pytest.fixture
def isolated():
    """A prefix for a host called zebra with only loopback, since perftest listens everywhere."""
    prefix = ["unshare", "--map-root-user", "--net", "--uts", "sh", "-ec",
              'hostname zebra; ip link set lo up; exec "$@"', "-"]
    need(subprocess.call([*prefix, "true"]) == 0, "It needs user namespaces.")
    return prefix
