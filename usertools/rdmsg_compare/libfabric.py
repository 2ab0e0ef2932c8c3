# SPDX-License-Identifier: BSD-3-Clause
"""libfabric's fi_pingpong as a contender."""

from .model import Bench, Contender, Figures
from .process import Launch, free_port, is_listening, run_pair


class FiPingpong(Contender):
    """Over the shm provider. It gives only a mean, which stands in for the median."""

    name = "libfabric"
    tools = {"fi_pingpong": "libfabric-bin"}
    # It takes a count and no duration.
    ROUND_TRIPS_PER_SECOND = 500_000

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        port = free_port()
        command = ["fi_pingpong", "-p", "shm", "-e", "rdm", "-S", str(size),
                   "-I", str(round(self.ROUND_TRIPS_PER_SECOND * bench.seconds))]
        return [run_pair(bench, Launch([*command, "-B", str(port)]),
                         Launch([*command, "-P", str(port), "127.0.0.1"]),
                         lambda server: is_listening(server, port), self.parse)]

    @staticmethod
    def parse(output: str) -> Figures:
        names, values = (line.split() for line in output.splitlines()[-2:])
        return {"p50_us": float(values[names.index("usec/xfer")])}
