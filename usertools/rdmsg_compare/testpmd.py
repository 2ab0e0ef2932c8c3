# SPDX-License-Identifier: BSD-3-Clause
"""DPDK's testpmd as a contender: frames with no protocol, and so what a link can carry."""

import re
import time

from .links import End, Link
from .model import Bench, Contender, Figures
from .process import Launch, Process, running


class Testpmd(Contender):
    """From txonly to rxonly, counted at the receiver. A frame is a message and `overhead` bytes."""

    name = "testpmd"

    def __init__(self, link: Link, overhead: int = 0) -> None:
        self.link = link
        self.overhead = overhead
        self.tools = {"dpdk-testpmd": "dpdk-dev", "stdbuf": "coreutils", **link.tools}

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        with self.link.ends() as (near, far):
            receiving = launch(near, bench.server_cpu, "--forward-mode=rxonly")
            sending = launch(far, bench.client_cpu, "--forward-mode=txonly",
                             f"--txpkts={size + self.overhead}")
            with running(receiving, bench.server_cpu) as receiver:
                receiver.await_ready(is_forwarding, "did not start")
                with running(sending, bench.client_cpu) as sender:
                    sender.await_ready(is_forwarding, "did not start")
                    receiver.await_ready(lambda _: rate_since_last(receiver) > 0, "got no frames")
                    time.sleep(bench.seconds / 5)
                    rate_since_last(receiver)
                    time.sleep(bench.seconds)
                    rate = rate_since_last(receiver)
                    if rate == 0:
                        raise sender.failure("stopped sending")
        return [{"msgs_per_sec": rate, "bytes_per_sec": rate * size}]


def launch(end: End, cpu: int, *options: str) -> Launch:
    """The lcore that reads commands sleeps, so it shares the CPU of the one that forwards."""
    return Launch(["dpdk-testpmd", "--no-huge", "-m256", "--no-pci", "--no-shconf",
                   "--no-telemetry", f"--lcores=(0,1)@{cpu}", "--vdev", end.vdev, "--",
                   "--interactive", "--auto-start", "--total-num-mbufs=8192", "--no-mlockall",
                   *options],
                  [*end.through, "stdbuf", "-oL"], {"RUNTIME_DIRECTORY": "/dev/null"})


def is_forwarding(process: Process) -> bool:
    return "testpmd>" in process.output()


def rate_since_last(receiver: Process) -> float:
    def rates() -> list[str]:
        return re.findall(r"Rx-pps: +(\d+) ", receiver.output())

    shown = len(rates())
    receiver.type("show port stats 0")
    receiver.await_ready(lambda _: len(rates()) > shown, "did not show its statistics")
    return float(rates()[-1])
