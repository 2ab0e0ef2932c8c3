# SPDX-License-Identifier: BSD-3-Clause
"""Finds the programs and CPUs, and keeps the runs apart from the rest of the machine."""

import fcntl
import os
import platform
import re
import shutil
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from .model import Bench, Case, Failure

ISOLATED = "RDMSG_COMPARE_ISOLATED"


def find_perf(given: str | None) -> str:
    built = Path(__file__).resolve().parents[2] / "build/app/rdmsg-perf"
    found = shutil.which(given) if given else shutil.which(str(built)) or shutil.which("rdmsg-perf")
    if found is None:
        raise Failure(f"{given or 'rdmsg-perf'} was not found: build it with "
                      "usertools/quickstart, or give its path with --perf.")
    return found


def prepare(cases: Sequence[Case], perf: str | None, seconds: float) -> Bench:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Failure("Only one CPU is allowed here, and each of the two processes needs its own: "
                      "widen the CPU affinity, or use a larger machine.")
    tools = {"taskset": "util-linux"}
    for case in cases:
        for contender in case.contenders:
            tools |= contender.tools
    for tool, package in tools.items():
        if shutil.which(tool) is None:
            raise Failure(f"{tool} was not found: install Debian's package {package}.")
    return Bench(find_perf(perf), cpus[0], cpus[1], seconds)


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return (f"2 of {os.cpu_count()} CPUs of {model[1] if model else platform.machine()}, "
            f"Linux {platform.release().partition('-')[0]}")


def versions(bench: Bench) -> str:
    """Of those that are installed."""
    found = []
    for name, command, pattern in (("rdmsg", [bench.perf, "--version"], r"rdmsg-perf (.+)"),
                                   ("UCX", ["ucx_info", "-v"], r"(?i)version:? ([\d.]+)"),
                                   ("libfabric", ["fi_info", "--version"], r"libfabric: (\S+)")):
        if shutil.which(command[0]):
            said = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
            found += [f"{name} {version}" for version in re.findall(pattern, said)[:1]]
    return ", ".join(found)


def idle_seconds(cpu: int) -> float:
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(row[4]) + int(row[5]) for row in rows if row[0] == f"cpu{cpu}")
    return ticks / os.sysconf("SC_CLK_TCK")


def is_disturbed(bench: Bench) -> bool:
    """Whether other work is using either CPU, which slows the sides unequally."""
    pause = 0.2
    before = {cpu: idle_seconds(cpu) for cpu in (bench.server_cpu, bench.client_cpu)}
    time.sleep(pause)
    return any(idle_seconds(cpu) - idle < 0.75 * pause for cpu, idle in before.items())


def isolate_network() -> None:
    """Starts again where loopback is the only interface, since the peers listen on all."""
    if os.environ.pop(ISOLATED, None):
        set_interface_flags, up = 0x8914, 1
        with socket.socket() as handle:
            fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))
        return
    unshare = ["unshare", "--map-current-user", "--keep-caps", "--net"]
    if shutil.which("unshare") and not subprocess.call([*unshare, "true"],
                                                       stderr=subprocess.DEVNULL):
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], {**os.environ, ISOLATED: "1"})
    print("rdmsg-compare: User namespaces are not available, so a peer's set-up port is "
          "open on every interface for a moment in each run.", file=sys.stderr)
