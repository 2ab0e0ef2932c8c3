# SPDX-License-Identifier: BSD-3-Clause
"""How rdmsg-perf, perftest and ucx_perftest are started for a job, and how they are read."""

import re
import shutil
import socket
from dataclasses import dataclass

from rdmsg_compare.model import Figures
from rdmsg_compare.rdmsg import Rdmsg

from .build import PERF
from .child import Child
from .jobs import PERFTEST, UCX, Job
from .session import Session
from .target import Target

RIVALS = {PERFTEST: ("ib_send_bw", "perftest"), UCX: ("ucx_perftest", "ucx-utils")}


def why_not(rival: str, target: Target) -> str:
    """Empty if it can run."""
    program, package = RIVALS[rival]
    if target.link == "DPDK" or (rival, target.link) == (UCX, "iWARP"):
        return f"it does not run on {'iWARP' if target.link == 'iWARP' else 'a DPDK port'}"
    return "" if shutil.which(program) else f"{program} is not installed (Debian's {package})"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


@dataclass
class Program:
    """One end of one job. `name` is a rival's, or that of rdmsg's driver."""

    session: Session
    target: Target
    name: str
    job: Job
    count: int  # of messages, for a rival
    port: int = 0

    def serve(self) -> Child:
        raise NotImplementedError

    def dial(self, address: str, port: int) -> Child:
        raise NotImplementedError

    def listening_port(self, server: Child) -> int | None:
        """A rival says that it waits before it listens, and sleeps only after."""
        has_said = "Waiting for" in server.output() and server.process.returncode is None
        return self.port if has_said and server.is_asleep() else None

    def read(self, output: str) -> Figures:
        raise NotImplementedError


class Perf(Program):
    def start(self, *options: str) -> Child:
        eal = [*self.target.eal, "--"] if self.target.eal else []
        return Child([self.session.build / PERF, *eal, "--json", "--dev",
                      self.target.spec(self.name, **self.job.keys), *options])

    def serve(self) -> Child:
        return self.start("--listen", self.target.any_port())

    def alone(self, *options: str) -> Child:
        seconds = self.session.seconds
        return self.start(*options, *self.job.options.split(), "--size", str(self.job.size),
                          "--seconds", f"{seconds:f}", "--warmup", f"{seconds / 5:f}")

    def dial(self, address: str, port: int) -> Child:
        return self.alone("--connect", f"[{address}]:{port}" if ":" in address else
                          f"{address}:{port}")

    def listening_port(self, server: Child) -> int | None:
        found = re.search(r"listening on \S*:(\d+) ", server.output())
        return int(found[1]) if found else None

    def read(self, output: str) -> Figures:
        return Rdmsg.parse(re.findall(r"^\{.*", output, re.M)[-1])


class Perftest(Program):
    def start(self, port: int, *peer: str) -> Child:
        target, program = self.target, self.job.rivals[PERFTEST]
        options = ["-d", target.device, "-i", target.port, "-p", str(port), "-F",
                   "-s", str(self.job.size), "-n", str(self.count)]
        if program.endswith("_bw"):
            options.append("--noPeak")
        if target.link == "iWARP":
            options.append("--rdma_cm")
        elif target.gid:
            options += ["-x", target.gid]
        if ":" in target.address:
            options.append("--ipv6-addr")
        return Child(["stdbuf", "-oL", program, *options, *peer], name=program)

    def serve(self) -> Child:
        self.port = free_port()
        return self.start(self.port)

    def dial(self, address: str, port: int) -> Child:
        return self.start(port, address)

    def read(self, output: str) -> Figures:
        heading, row = re.findall(r"^ *(#bytes.*)\n(?:.*\n)*? *(\d[\d.\s]*?)$", output, re.M)[-1]
        numbers = [float(word) for word in row.split()]
        if "t_typical" in heading:
            return {"p50_us": numbers[4]}
        # Its MB has always been a MiB.
        return {"bytes_per_sec": numbers[3] * (1 << 20), "msgs_per_sec": numbers[4] * 1e6}


class Ucx(Program):
    def start(self, port: int, *options: str) -> Child:
        target = self.target
        env = {"UCX_TLS": "rc", "UCX_NET_DEVICES": f"{target.device}:{target.port}",
               "UCX_HANDLE_ERRORS": "none"}
        if target.gid:
            env["UCX_IB_GID_INDEX"] = target.gid
        return Child(["stdbuf", "-oL", "ucx_perftest", *options, "-p", str(port),
                      *["-6"] * (":" in target.address)], env, name="ucx_perftest")

    def serve(self) -> Child:
        self.port = free_port()
        return self.start(self.port)

    def dial(self, address: str, port: int) -> Child:
        return self.start(port, address, "-t", self.job.rivals[UCX], "-s", str(self.job.size),
                          "-n", str(self.count), "-w", str(self.count // 5), "-f", "-v")

    def read(self, output: str) -> Figures:
        row = re.findall(r"^ *\d+(?:,[\d.]+){7}$", output, re.M)[-1]
        _, median, _, _, _, mebibytes, _, rate = map(float, row.split(","))
        return {"p50_us": median, "bytes_per_sec": mebibytes * (1 << 20), "msgs_per_sec": rate}


def program_for(session: Session, target: Target, name: str, job: Job, count: int) -> Program:
    return {PERFTEST: Perftest, UCX: Ucx}.get(name, Perf)(session, target, name, job, count)
