# SPDX-License-Identifier: BSD-3-Clause
"""iperf3 as a contender: bytes with no messages, and so what TCP can carry."""

import json

from .links import Link
from .model import Bench, Contender, Figures
from .process import Launch, run_pair

# It counts time in whole seconds, so it is given a length instead: what a fast link takes.
BYTES_PER_SECOND = 4 << 30


class Iperf(Contender):
    name = "iperf3"
    payload = "untouched"

    def __init__(self, link: Link) -> None:
        self.link = link
        self.tools = {"iperf3": "iperf3", **link.tools}

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        server = ["iperf3", "--server", "--one-off", "--forceflush", "--bind", self.link.server_ip]
        client = ["iperf3", "--client", self.link.server_ip, "--json", "--length", str(size),
                  "--bytes", str(max(size, int(bench.seconds * BYTES_PER_SECOND)))]
        with self.link.ends() as (near, far):
            return [run_pair(bench, Launch(server, near.through), Launch(client, far.through),
                             lambda started: "listening" in started.output(), self.parse)]

    @staticmethod
    def parse(output: str) -> Figures:
        return {"bytes_per_sec": json.loads(output)["end"]["sum_received"]["bits_per_second"] / 8}
