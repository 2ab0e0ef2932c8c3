# SPDX-License-Identifier: BSD-3-Clause
"""ucx_perftest as a contender."""

import csv

from .links import End, Link
from .model import Bench, Contender, Figures
from .process import Launch, free_port, is_listening, run_pair


class Ucx(Contender):
    """UCP, the layer that applications use, with its defaults and every transport asked for."""

    name = "UCX"
    PROBE_BYTES = 64 << 20
    PROBE_MESSAGES = 20_000

    def __init__(self, *tests: str, transports: str = "sm,self", link: Link = Link()) -> None:
        self.tests = tests
        self.transports = transports
        self.link = link
        self.tools = {"ucx_perftest": "ucx-utils", **link.tools}
        self.rates: dict[tuple[str, int], float] = {}

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        with self.link.ends() as ends:
            return [self.run_timed(bench, ends, test, size) for test in self.tests]

    def run_timed(self, bench: Bench, ends: tuple[End, End], test: str, size: int) -> Figures:
        # ucx_perftest takes a count and no duration, so the run before gives the count.
        probe = min(self.PROBE_MESSAGES, self.PROBE_BYTES // size) * min(1, 2 * bench.seconds)
        rate = (self.rates.get((test, size))
                or self.run(bench, ends, test, size, probe)["msgs_per_sec"])
        # A latency test counts two messages for each iteration.
        iterations = rate * bench.seconds / (2 if "lat" in test else 1)
        figures = self.run(bench, ends, test, size, iterations)
        self.rates[test, size] = figures["msgs_per_sec"]
        return figures

    def run(self, bench: Bench, ends: tuple[End, End], test: str, size: int,
            iterations: float) -> Figures:
        count = max(10, round(iterations))
        port = free_port()
        server = ["ucx_perftest", "-p", str(port)]
        client = [*server, ends[0].kernel_ip, "-t", test, "-s", str(size), "-n", str(count),
                  "-w", str(count // 5), "-f", "-v"]
        return run_pair(bench, self.launch(server, ends[0]), self.launch(client, ends[1]),
                        lambda server: is_listening(server, port),
                        lambda output: self.parse(output, size))

    def launch(self, command: list[str], end: End) -> Launch:
        devices = end.interface if self.transports == "tcp" else "all"
        return Launch(command, end.through,
                      {"UCX_TLS": self.transports, "UCX_NET_DEVICES": devices})

    @staticmethod
    def parse(output: str, size: int) -> Figures:
        # Its warnings go to the same stream, and start with a timestamp in brackets.
        lines = [line for line in output.splitlines() if not line.startswith("[")]
        row = list(csv.DictReader(lines, restval=""))[-1]
        rate = float(row["overall_mr"])
        return {"p50_us": float(row["50.0_percentile_lat"]), "msgs_per_sec": rate,
                "bytes_per_sec": rate * size}
