# SPDX-License-Identifier: BSD-3-Clause
"""Reads the state of a host from /sys, /proc and /dev, or from a copy of them."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .command import KIB

CAP_IPC_LOCK = 14
MAX_CPUS = 8192
ASK_SECONDS = 10


def parse_cpus(text: str) -> set[int]:
    """Reads "0,2-5". Raises ValueError on anything else."""
    cpus: set[int] = set()
    for part in filter(None, text.split(",")):
        first, dash, last = part.partition("-")
        low, high = int(first), int(last if dash else first)
        if not low <= high < MAX_CPUS:
            raise ValueError(part)
        cpus.update(range(low, high + 1))
    return cpus


def format_cpus(cpus: set[int]) -> str:
    starts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    ends = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in zip(starts, ends))


@dataclass(frozen=True)
class Pages:
    """The hugepages of one size, on one node or on all."""

    reserved: int
    free: int


@dataclass(frozen=True)
class Host:
    """What is missing or unreadable reads as empty, since kernels differ in what they show."""

    root: Path = Path("/")

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def exists(self, name: str) -> bool:
        return os.path.exists(self.path(name))

    def may_use(self, name: str) -> bool:
        return os.access(self.path(name), os.R_OK | os.W_OK)

    def text(self, name: str) -> str:
        try:
            with open(self.path(name), "rb", buffering=0) as file:
                return os.fsdecode(file.read()).strip()
        except OSError:
            return ""

    def number(self, name: str, default: int = 0) -> int:
        try:
            return int(self.text(name), 0)
        except ValueError:
            return default

    def names(self, folder: str) -> list[str]:
        """Shortest first, which puts 2 before 10."""
        try:
            return sorted(os.listdir(self.path(folder)), key=lambda name: (len(name), name))
        except OSError:
            return []

    def link_name(self, name: str) -> str:
        return self.path(name).resolve().name if self.exists(name) else ""

    def field(self, name: str, key: str) -> list[str]:
        """The words that follow a key at the start of a line."""
        for line in self.text(name).splitlines():
            if line.startswith(key):
                return line[len(key):].split()
        return []

    def memory_figure(self, key: str) -> int:
        words = self.field("/proc/meminfo", f"{key}:")
        return int(words[0]) * KIB if words else 0

    def cgroup_folders(self, controller: str) -> list[str]:
        """This process's own and then each ancestor's, of version 1 or else 2."""
        rows = (line.split(":", 2) for line in self.text("/proc/self/cgroup").splitlines())
        paths = {row[1]: row[2] for row in rows if len(row) == 3}
        version = controller if controller in paths else ""
        mount, parts = Path("/sys/fs/cgroup", version), Path(paths.get(version, "/")).parts[1:]
        # A container may have only its own part of the tree mounted.
        while parts and not self.exists(str(mount.joinpath(*parts))):
            parts = parts[1:]
        return [str(mount.joinpath(*parts[:depth])) for depth in range(len(parts), -1, -1)]

    def memory_limits(self) -> list[tuple[int, str]]:
        """Bytes, and what sets them."""
        limits = [(self.number(f"{folder}/{name}"), f"the limit in {folder}/{name}")
                  for folder in self.cgroup_folders("memory")
                  for name in ("memory.max", "memory.limit_in_bytes")]
        addresses = "".join(self.field("/proc/self/limits", "Max address space")[:1])
        limits.append((int(addresses) if addresses.isdigit() else 0, "ulimit -v"))
        return [limit for limit in limits if limit[0] > 0]

    def cpuset(self) -> set[int]:
        """Empty if there is none."""
        lists = (self.text(f"{folder}/cpuset.{name}") for folder in self.cgroup_folders("cpuset")
                 for name in ("cpus.effective", "effective_cpus"))
        return parse_cpus(next(filter(None, lists), ""))

    def memlock(self) -> tuple[int | None, int | None]:
        """The soft and the hard limit in bytes, or None for no limit."""
        words = self.field("/proc/self/limits", "Max locked memory")[:2] or ["", ""]
        soft, hard = (int(word) if word.isdigit() else None for word in words)
        return soft, hard

    def ignores_memlock(self) -> bool:
        """The capability counts only outside every user namespace."""
        capabilities = self.field("/proc/self/status", "CapEff:") or ["0"]
        outermost = self.text("/proc/self/uid_map").split() in ([], ["0", "0", "4294967295"])
        return outermost and bool(int(capabilities[0], 16) >> CAP_IPC_LOCK & 1)

    def user_id(self) -> str:
        """The effective one, or nothing if that is not known."""
        return "".join(self.field("/proc/self/status", "Uid:")[1:2])

    def is_root(self) -> bool:
        return self.user_id() == "0"

    def cpus(self, name: str) -> set[int]:
        try:
            return parse_cpus(self.text(f"/sys/devices/system/{name}"))
        except ValueError:
            return set()

    def allowed_cpus(self) -> set[int]:
        allowed = parse_cpus("".join(self.field("/proc/self/status", "Cpus_allowed_list:")))
        return allowed & self.cpus("cpu/online") or allowed

    def nodes(self) -> list[int]:
        names = self.names("/sys/devices/system/node")
        return [int(name[4:]) for name in names if re.fullmatch(r"node\d+", name)]

    def node_cpus(self, node: int) -> set[int]:
        return self.cpus(f"node/node{node}/cpulist")

    def device_node(self, folder: str) -> int | None:
        node = self.number(f"{folder}/numa_node", -1)
        return node if node >= 0 else None

    def page_sizes(self) -> list[int]:
        names = self.names("/sys/kernel/mm/hugepages")
        return [int(name.removeprefix("hugepages-").removesuffix("kB")) * KIB for name in names]

    def pages(self, size: int, node: int | None) -> Pages:
        """Surplus pages are not reserved, and those promised to a mapping are not free."""
        name = f"hugepages/hugepages-{size // KIB}kB"
        whole = f"/sys/kernel/mm/{name}"
        folder = whole if node is None else f"/sys/devices/system/node/node{node}/{name}"
        unpromised = self.number(f"{whole}/free_hugepages") - self.number(f"{whole}/resv_hugepages")
        return Pages(
            self.number(f"{folder}/nr_hugepages") - self.number(f"{folder}/surplus_hugepages"),
            min(self.number(f"{folder}/free_hugepages"), unpromised))

    def hugepage_mounts(self, source: str | None = None) -> dict[str, int]:
        """The page size of each, or of each that was mounted under one name."""
        mounts = {}
        for words in (line.split(" ") for line in self.text("/proc/self/mounts").split("\n")):
            size = words[2:3] == ["hugetlbfs"] and re.search(r"pagesize=(\d+)([KMG])", words[3])
            if size and source in (None, words[0]):
                folder = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), words[1])
                mounts[folder] = int(size[1]) << 10 * " KMG".index(size[2])
        return mounts

    def routed_interfaces(self) -> list[str]:
        """Those with an IPv4 route, or an IPv6 address of global scope."""
        ipv4 = [line.split() for line in self.text("/proc/net/route").splitlines()[1:]]
        ipv6 = [line.split() for line in self.text("/proc/net/if_inet6").splitlines()]
        return [words[0] for words in ipv4] + [words[5] for words in ipv6 if words[3] == "00"]

    def ipv4_addresses(self) -> list[str]:
        found = re.findall(r"-- ([\d.]+)\n\s+/32 host LOCAL", self.text("/proc/net/fib_trie"))
        return list(dict.fromkeys(found))

    def has_ipv4_address(self, address: str) -> bool:
        return address in self.ipv4_addresses()

    def addresses(self, interface: str) -> list[str]:
        """Its own and its VLANs' or partitions', IPv4 first. Routes say whose those are."""
        def is_ours(name: str) -> bool:
            return name == interface or self.exists(f"/sys/class/net/{name}/lower_{interface}") or (
                self.text(f"/sys/class/net/{name}/parent") == interface != "")

        def dotted(word: str) -> str:
            return ".".join(map(str, int(word, 16).to_bytes(4, sys.byteorder)))

        routes = (line.split() for line in self.text("/proc/net/route").splitlines()[1:])
        subnets = [ipaddress.IPv4Network(f"{dotted(words[1])}/{dotted(words[7])}")
                   for words in routes
                   if is_ours(words[0]) and int(words[7], 16) and not int(words[2], 16)]
        ipv6 = (line.split() for line in self.text("/proc/net/if_inet6").splitlines())
        return [address for address in self.ipv4_addresses()
                if any(ipaddress.IPv4Address(address) in subnet for subnet in subnets)] + [
            str(ipaddress.IPv6Address(int(words[0], 16))) for words in ipv6
            if words[3] == "00" and is_ours(words[5])]

    def runs(self, program: str) -> bool:
        return any(self.text(f"/proc/{pid}/comm") == program
                   for pid in self.names("/proc") if pid.isdigit())

    def ask(self, program: str, *words: str) -> str:
        """For what the kernel tells only through netlink. A copy of a host gives no answer."""
        path = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
        if self != Host() or path is None:
            return ""
        try:
            return subprocess.run([path, *words], capture_output=True, text=True, errors="replace",
                                  stdin=subprocess.DEVNULL, timeout=ASK_SECONDS).stdout
        except subprocess.TimeoutExpired:
            return ""
