# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-perf as a contender."""

import json
import os
import secrets
import tempfile

from .links import End, Link
from .model import Bench, Contender, Failure, Figures
from .process import Launch, run_pair, running


class Rdmsg(Contender):
    """Over shm."""

    def __init__(self, *options: str, link: Link = Link(), keys: str = "",
                 payload: str = "summed", name: str = "rdmsg") -> None:
        self.name = name
        self.payload = payload
        self.options = options
        self.link = link
        self.keys = keys
        self.tools = link.tools

    def address(self) -> str:
        return f"compare-{os.getpid()}"

    def device(self, end: End, host: int) -> list[str]:
        return ["--dev", f"shm,{self.keys}"]

    def settings(self, bench: Bench, size: int) -> list[str]:
        return ["--size", str(size), "--json", "--seconds", f"{bench.seconds:f}",
                "--warmup", f"{bench.warmup:f}", "--payload", self.payload, *self.options]

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        with self.link.ends() as (near, far):
            server = [bench.perf, *self.device(near, 1), "--listen", self.address()]
            client = [bench.perf, *self.device(far, 2), "--connect", self.address(),
                      *self.settings(bench, size)]
            return [run_pair(bench, Launch(server, near.through), Launch(client, far.through),
                             lambda server: "listening on" in server.log(), self.parse)]

    @staticmethod
    def parse(output: str) -> Figures:
        result = json.loads(output.splitlines()[-1])
        if result["errors"] != 0 or result["messages"] == 0:
            raise ValueError
        result["in_flight_updates_per_message"] = result["in_flight_updates"] / result["messages"]
        return {key: value for key, value in result.items() if isinstance(value, (int, float))}


class Defaults(Rdmsg):
    """Short of memory, rdmsg-perf narrows the library's limits, which flatters it."""

    @staticmethod
    def parse(output: str) -> Figures:
        if keys := json.loads(output.splitlines()[-1])["app_keys"]:
            raise Failure(f"rdmsg-perf could not use the library's defaults, and set {keys}: allow "
                          "it more memory.")
        return Rdmsg.parse(output)


class Pairs(Rdmsg):
    """One process, in which each client worker shares a CPU with its own server."""

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        launch = Launch([bench.perf, "--paired", *self.settings(bench, size)])
        with running(launch, f"{bench.server_cpu},{bench.client_cpu}") as process:
            process.await_success(bench.seconds)
            return [process.figures(self.parse)]


class Tcp(Defaults):
    def address(self) -> str:
        return f"{self.link.server_ip}:7400"

    def device(self, end: End, host: int) -> list[str]:
        return ["--dev", f"tcp,{self.keys}"]


class EncryptedTcp(Tcp):
    def measure(self, bench: Bench, size: int) -> list[Figures]:
        with tempfile.NamedTemporaryFile("w") as key:
            print(secrets.token_hex(32), file=key, flush=True)
            self.keys = f"psk_file={key.name}"
            return super().measure(bench, size)


class Roce(Rdmsg):
    """Over the link's DPDK ports."""

    def address(self) -> str:
        return "198.18.0.1:7400"

    def device(self, end: End, host: int) -> list[str]:
        return ["--vdev", end.vdev, "--", "--dev", f"roce,ip=198.18.0.{host}/24,{self.keys}"]
