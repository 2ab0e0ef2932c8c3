# SPDX-License-Identifier: BSD-3-Clause
"""The versions of a host's software, and its processor."""

import os
import platform
import re
from pathlib import Path

from rdmsg_doctor.host import Host

from .build import PERF
from .child import Failed, run
from .session import CHECKOUT, Session


def read_versions(session: Session) -> dict[str, str]:
    def ask(pattern: str, *command: str | Path) -> str:
        """Only what matches, since the rest may be a complaint with anything in it."""
        try:
            found = re.search(pattern, run(command, session.patience, good=(0, 1)), re.M)
        except Failed:
            found = None
        return found[1] if found else "not found"

    host = Host()
    system = " ".join(host.field("/etc/os-release", "PRETTY_NAME=")).strip('"')
    processor = " ".join(host.field("/proc/cpuinfo", "model name")[1:]) or "unnamed"
    return {
        "rdmsg": ask(r"^rdmsg-perf (.+)", session.build / PERF, "--version"),
        "commit": ask(r"^([0-9a-f]+(-dirty)?)$", "git", "-C", CHECKOUT, "describe", "--always",
                      "--dirty", "--exclude=*"),
        "system": f"{system}, Linux {platform.release()}",
        "processor": f"{processor} ({platform.machine()}), CPUs: {os.cpu_count()}, "
                     f"NUMA nodes: {len(host.nodes())}",
        "compiler": ask(r"^(.* \d+\.\d+.*)", "cc", "--version"),
        "rdma-core": ask(r"^1\.\d+\.(\d+\.\d+)", "pkg-config", "--modversion", "libibverbs"),
        "perftest": ask(r"^Version: (\S+)", "ib_send_bw", "--version"),
        "UCX": ask(r"^# (?:Library v|UCT v|V)ersion[:= ]+(\S+)", "ucx_info", "-v"),
    }
