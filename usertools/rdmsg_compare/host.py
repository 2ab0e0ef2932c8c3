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
from dataclasses import replace
from pathlib import Path

from .iceoryx import Iceoryx, build_iceoryx
from .model import Bench, Case, Failure
from .ucx import INSTALL, Ucx, build_ucx, find_ucx, is_outdated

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


def say(sentence: str) -> None:
    print(f"rdmsg-compare: {sentence}", file=sys.stderr)


def add_peers(bench: Bench, cases: Sequence[Case], ucx: Sequence[Path], folder: Path) -> Bench:
    """Builds those that the cases need. No ratio rests on iceoryx, so they can do without."""
    needed = {contender.name for case in cases for contender in case.contenders}
    programs = {}
    if Ucx.name in needed:
        programs[Ucx.name] = build_ucx(find_ucx(ucx), folder)
        if is_outdated(programs[Ucx.name]):
            say(f"UCX {programs[Ucx.name].version} is old, so no target is judged against it: "
                f"install the current one with {INSTALL}.")
    if Iceoryx.name in needed:
        try:
            programs[Iceoryx.name] = build_iceoryx(folder)
        except Failure as failure:
            say(f"iceoryx is left out. {failure}")
    return replace(bench, programs=programs)


def fit(case: Case, bench: Bench) -> Case:
    """Leaves out what the peers that were found cannot give."""
    if isinstance(case.peer, Ucx) and is_outdated(bench.programs[Ucx.name]):
        case = replace(case, target=None)
    return replace(case, others=tuple(other for other in case.others if other.name in bench.programs
                                      or not isinstance(other, Iceoryx)))


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return (f"2 of {os.cpu_count()} CPUs of {model[1] if model else platform.machine()}, "
            f"Linux {platform.release().partition('-')[0]}")


def versions(bench: Bench) -> str:
    found = [f"{name} {program.version}" for name, program in bench.programs.items()]
    if shutil.which(bench.perf):
        said = subprocess.run([bench.perf, "--version"], capture_output=True, text=True,
                              errors="replace").stdout
        found[:0] = [f"rdmsg {version}" for version in re.findall(r"rdmsg-perf (.+)", said)]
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
    """Starts again where loopback is the only interface, since UCX listens on TCP."""
    if os.environ.pop(ISOLATED, None):
        set_interface_flags, up = 0x8914, 1
        with socket.socket() as handle:
            fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))
        return
    unshare = ["unshare", "--map-current-user", "--keep-caps", "--net"]
    if shutil.which("unshare") and not subprocess.call([*unshare, "true"],
                                                       stderr=subprocess.DEVNULL):
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], {**os.environ, ISOLATED: "1"})
    say("User namespaces are not available, so UCX's TCP ports are open on this host's loopback "
        "interface during its runs.")
