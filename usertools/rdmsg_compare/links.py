# SPDX-License-Identifier: BSD-3-Clause
"""What joins the two processes of a run."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .model import Failure
from .process import TIMEOUT_SECONDS

# For unshare: it lasts until its input ends. UCX finds interfaces through /sys.
HOLD_NAMESPACE = ["--net", "--mount", "sh", "-c", "mount -t sysfs sysfs /sys && echo && exec cat"]


@dataclass(frozen=True)
class End:
    through: Sequence[str] = ()  # the command that takes a program there
    interface: str = "lo"
    vdev: str = ""  # the DPDK port
    eal: Sequence[str] = ()  # what else EAL needs for that port


class Link:
    """This host's own memory and loopback interface."""

    tools: dict[str, str] = {}
    server_ip = "127.0.0.1"

    @contextmanager
    def ends(self) -> Iterator[tuple[End, End]]:
        """Yields the server's end and the client's."""
        yield End(), End()


class Memif(Link):
    def __init__(self, buffer_size: int = 2048) -> None:
        self.buffer_size = buffer_size

    @contextmanager
    def ends(self) -> Iterator[tuple[End, End]]:
        port = f"net_memif0,socket=/rdmsg-compare-{os.getpid()},bsize={self.buffer_size}"
        yield End(vdev=f"{port},role=server"), End(vdev=f"{port},role=client")


class Veth(Link):
    """A pair between two namespaces, since within one the kernel would take TCP over loopback."""

    tools = {"ip": "iproute2", "mount": "mount", "nsenter": "util-linux", "unshare": "util-linux"}
    server_ip = "198.18.1.1"

    @contextmanager
    def ends(self) -> Iterator[tuple[End, End]]:
        with ExitStack() as stack:
            outer = stack.enter_context(namespace(["unshare", "--map-root-user", *HOLD_NAMESPACE]))
            # One user namespace owns both, or the pair could not span them.
            inner = stack.enter_context(namespace([*entering(outer), "unshare", *HOLD_NAMESPACE]))
            server, client = (End(entering(pid), f"veth{host}", f"net_af_packet0,iface=veth{host}")
                              for host, pid in enumerate((outer, inner), 1))
            configure(server, f"link add {server.interface} type veth "
                              f"peer name {client.interface} netns {inner}")
            for host, end in enumerate((server, client), 1):
                configure(end, f"address add 198.18.1.{host}/24 dev {end.interface}\n"
                               f"link set {end.interface} up")
            for end in server, client:
                await_carrier(end)
            yield server, client


def entering(pid: int) -> list[str]:
    return ["nsenter", f"--target={pid}", "--user", "--preserve-credentials", "--net", "--mount",
            f"--wd={os.getcwd()}"]


@contextmanager
def namespace(command: Sequence[str]) -> Iterator[int]:
    """Yields the id of a process that is in it."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True) as holder:
        assert holder.stdout is not None
        complaint = holder.stdout.readline().strip()
        if complaint:
            raise Failure(f"A namespace cannot be made ({complaint}): allow user namespaces, or "
                          "leave out the cases that need one.")
        yield holder.pid


def configure(end: End, script: str) -> str:
    run = subprocess.run([*end.through, "ip", "-batch", "-"], input=script, text=True,
                         capture_output=True)
    if run.returncode != 0:
        raise Failure(f"A veth pair cannot be made ({' '.join(run.stderr.split())}): load the "
                      "veth module, or leave out the group veth.")
    return run.stdout


def await_carrier(end: End) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while "state UP" not in configure(end, f"link show {end.interface}"):
        if time.monotonic() > deadline:
            raise Failure("The veth pair did not come up: leave out the group veth.")
        time.sleep(0.02)
