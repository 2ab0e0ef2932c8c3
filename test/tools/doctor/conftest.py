# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of the two tools share."""

import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[3]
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


# --dev, --workers, --data-room, --cache, --senders and --held. An mbuf of the first three takes
# half of a page and more, and one of the fourth spills into another.
USAGES = [("shm,max_message=1m", 1, 2176, 256, 16, 256),
          ("shm,max_conns=8,max_message=64k,rx_budget=256", 8, 2176, 512, 1, 0),
          ("shm+tcp,max_conns=64,max_message=1m", 2, 2176, 256, 4, 256),
          ("shm,max_conns=64,max_message=1m", 2, 4224, 0, 2, 100),
          ("shm,max_conns=8,max_message=1m,rx_budget=64,send_budget=64", 1, 65535, 32, 1, 1)]


def usage_options(usage):
    names = "dev", "workers", "data-room", "cache", "senders", "held"
    return [f"--{name}={value}" for name, value in zip(names, usage)]


def on_model(nic):
    """A prefix for a host with the model of a NIC: mlx5 or bnxt."""
    return ["env", f"MLX5_MODEL_LIBRARY={BUILD}/test/driver/mlx5/model/libmlx5_model.so",
            f"BNXT_MODEL_LIBRARY={BUILD}/test/driver/bnxt/libbnxt_model.so",
            SOURCE / f"test/driver/{nic}/on-model"]


def set_up_for_real(eal, usage, pools, through=(), **options):
    run(*through, "env", "RUNTIME_DIRECTORY=/dev/null", BUILD / "test/tools/doctor/sized",
        "--no-pci", "--no-telemetry", f"--lcores=0@{min(os.sched_getaffinity(0))}", *eal, "--",
        *usage, pools, **options)
