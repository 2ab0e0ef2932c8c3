# SPDX-License-Identifier: BSD-3-Clause
"""DPDK's testpmd as a contender: frames with no protocol, and so what a link can carry."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from .links import End, Link
from .model import Bench, Contender, Figures
from .plugin import staged_plugin
from .process import Launch, Process, running


class Testpmd(Contender):
    """From txonly to rxonly, counted at the receiver. A frame is a message and `overhead` bytes."""

    payload = "untouched"

    def __init__(self, link: Link, overhead: int = 0, name: str = "testpmd") -> None:
        self.name = name
        self.link = link
        self.overhead = overhead
        self.tools = {"dpdk-testpmd": "dpdk-dev", "stdbuf": "coreutils", **link.tools}

    def ends(self, bench: Bench) -> AbstractContextManager[tuple[End, End]]:
        return self.link.ends()

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        with self.ends(bench) as (near, far):
            receiving = launch(near, bench.server_cpu, "--auto-start", "--forward-mode=rxonly")
            sending = launch(far, bench.client_cpu, "--auto-start", "--forward-mode=txonly",
                             f"--txpkts={size + self.overhead}")
            with running(receiving, bench.server_cpu) as receiver:
                receiver.await_ready(has_prompt, "did not start")
                with running(sending, bench.client_cpu) as sender:
                    sender.await_ready(has_prompt, "did not start")
                    receiver.await_ready(lambda _: rate_since_last(receiver) > 0, "got no frames")
                    time.sleep(bench.warmup)
                    rate_since_last(receiver)
                    time.sleep(bench.seconds)
                    rate = rate_since_last(receiver)
                    if rate == 0:
                        raise sender.failure("stopped sending")
        return [{"msgs_per_sec": rate, "bytes_per_sec": rate * size}]


class TestpmdOverRdmsg(Testpmd):
    """With the plug-in of the build that rdmsg-perf is from."""

    def __init__(self) -> None:
        super().__init__(Link(), name="net_rdmsg")

    @contextmanager
    def ends(self, bench: Bench) -> Iterator[tuple[End, End]]:
        address = f"rdmsg-compare-{os.getpid()}"
        with staged_plugin(bench.perf) as plugin:
            near, far = (End(vdev=f"net_rdmsg0,{role}={address}", eal=["-d", str(plugin)])
                         for role in ("listen", "connect"))
            yield near, far


def launch(end: End, cpu: int, *options: str, more_vdevs: Sequence[str] = ()) -> Launch:
    """The lcore that reads commands sleeps, so it shares the CPU of the one that forwards."""
    return Launch(["dpdk-testpmd", "--no-huge", "-m256", "--no-pci", "--no-shconf",
                   "--no-telemetry", f"--lcores=(0,1)@{cpu}", *end.eal,
                   *(f"--vdev={vdev}" for vdev in (end.vdev, *more_vdevs)), "--",
                   "--interactive", "--total-num-mbufs=8192", "--no-mlockall", *options],
                  [*end.through, "stdbuf", "-oL"], {"RUNTIME_DIRECTORY": "/dev/null"})


def has_prompt(process: Process) -> bool:
    return "testpmd>" in process.output()


def rate_since_last(receiver: Process) -> float:
    def rates() -> list[str]:
        return re.findall(r"Rx-pps: +(\d+) ", receiver.output())

    shown = len(rates())
    receiver.type("show port stats 0")
    receiver.await_ready(lambda _: len(rates()) > shown, "did not show its statistics")
    return float(rates()[-1])
