# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-perf as a contender."""

import json
import os

from .links import End, Link
from .model import Bench, Contender, Figures
from .process import Launch, run_pair


class Rdmsg(Contender):
    """Over shm."""

    name = "rdmsg"

    def __init__(self, *options: str, link: Link = Link(), keys: str = "") -> None:
        self.options = options
        self.link = link
        self.keys = keys
        self.tools = link.tools

    def address(self) -> str:
        return f"compare-{os.getpid()}"

    def device(self, end: End, host: int) -> list[str]:
        return ["--dev", f"shm,{self.keys}"]

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        with self.link.ends() as (near, far):
            server = [bench.perf, *self.device(near, 1), "--listen", self.address()]
            client = [bench.perf, *self.device(far, 2), "--connect", self.address(),
                      *self.options, "--size", str(size), "--json",
                      "--seconds", f"{bench.seconds:f}", "--warmup", f"{bench.seconds / 5:f}"]
            return [run_pair(bench, Launch(server, near.through), Launch(client, far.through),
                             lambda server: "listening on" in server.log(), self.parse)]

    @staticmethod
    def parse(output: str) -> Figures:
        result = json.loads(output.splitlines()[-1])
        if result["errors"] != 0 or result["messages"] == 0:
            raise ValueError
        return {key: value for key, value in result.items() if isinstance(value, (int, float))}


class Roce(Rdmsg):
    """Over the link's DPDK ports."""

    def address(self) -> str:
        return "198.18.0.1:7400"

    def device(self, end: End, host: int) -> list[str]:
        return ["--vdev", end.vdev, "--", "--dev", f"roce,ip=198.18.0.{host}/24,{self.keys}"]
