# SPDX-License-Identifier: BSD-3-Clause
"""What is tried: a port of an RDMA device, or a DPDK port."""

import ipaddress
import re
from dataclasses import dataclass, field

from rdmsg_doctor.host import Host
from rdmsg_doctor.rdma import DEVICES, read_devices

from .build import DESCRIBE_PORT
from .child import Failed, run
from .path import End, Path
from .session import Session

PCI_ADDRESS = re.compile(r"([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.I)
LIMITS = ("max_qp", "max_qp_wr", "max_sge", "max_cqe", "max_mr", "max_srq", "max_qp_rd_atom")


@dataclass
class Target:
    link: str  # InfiniBand, RoCE, iWARP or DPDK
    drivers: list[str]
    keys: dict[str, str]
    address: str  # empty if it has none
    facts: dict[str, str] = field(default_factory=dict)
    firmware: str = ""
    node: int | None = None
    eal: list[str] = field(default_factory=list)
    # For perftest and UCX.
    device: str = ""
    port: str = ""
    gid: str = ""

    def spec(self, driver: str, **more: str) -> str:
        return ",".join([driver, *(f"{key}={value}" for key, value in (self.keys | more).items())])

    def any_port(self) -> str:
        return f"[{self.address}]:0" if ":" in self.address else f"{self.address}:0"


@dataclass
class RdmaPort:
    """As libibverbs sees it, with what only sysfs knows."""

    device: str
    number: str
    fields: dict[str, str]  # of ibv_devinfo, the device's and the port's
    addresses: dict[str, str]  # each with its GID's index, on RoCE
    kernel_driver: str = ""
    is_soft: bool = False
    node: int | None = None

    def word(self, key: str) -> str:
        """Without the number that follows it, as in PORT_ACTIVE (4)."""
        return re.sub(r" \(\d+\)$", "", self.fields.get(key, "unknown"))

    def link(self) -> str:
        if self.word("transport") == "iWARP":
            return "iWARP"
        return "RoCE" if self.word("link_layer") == "Ethernet" else "InfiniBand"


def gid_addresses(text: str) -> dict[str, str]:
    """IPv4 first, and RoCE v2 where an address has both."""
    gids = [(ipaddress.IPv6Address(gid), index)
            for wanted in ("2", "1")
            for index, gid in re.findall(rf"GID\[ *(\d+)\]:\s+(\S+), RoCE v{wanted}", text)]
    addresses: dict[str, str] = {}
    for gid, index in sorted(gids, key=lambda pair: pair[0].ipv4_mapped is None):
        if not gid.is_link_local:
            addresses.setdefault(str(gid.ipv4_mapped or gid), index)
    return addresses


def parse_devinfo(text: str) -> list[RdmaPort]:
    ports = []
    for block in text.split("hca_id:")[1:]:
        common, *own = re.split(r"^\s+port:", block, flags=re.M)
        for each in own:
            fields = dict(re.findall(r"^\t+(\w+):\t+(.+)", common + each, re.M))
            port = RdmaPort(common.split()[0], each.split()[0], fields, {})
            port.addresses = gid_addresses(each) if port.link() == "RoCE" else {}
            ports.append(port)
    return ports


def rdma_ports(session: Session) -> list[RdmaPort]:
    with_none = 255
    ports = parse_devinfo(run(["ibv_devinfo", "-v"], session.patience, good=(0, with_none)))
    known = {(device.name, str(port.number)): (device, port)
             for device in read_devices(Host()) for port in device.ports}
    for port in ports:
        if (port.device, port.number) in known:
            device, seen = known[port.device, port.number]
            port.kernel_driver, port.is_soft, port.node = device.kind(), device.is_soft, device.node
            port.addresses = port.addresses or dict.fromkeys(seen.addresses, "")
    return ports


def pci_facts(folder: str) -> dict[str, str]:
    vendor, device, speed, width = (Host().text(f"{folder}/{name}") for name in (
        "vendor", "device", "current_link_speed", "current_link_width"))
    slot = f", {speed} x{width}" if speed else ""
    return {"PCI": f"vendor {vendor}, device {device}{slot}"} if vendor else {}


def rdma_facts(port: RdmaPort) -> dict[str, str]:
    return {
        "device": f"{port.device}, {port.link()}, {port.kernel_driver or 'not in /sys'}, vendor "
                  f"{port.word('vendor_id')}, part {port.word('vendor_part_id')}, board "
                  f"{port.word('board_id')}",
        **pci_facts(f"{DEVICES}/{port.device}/device"),
        "port": f"{port.number}, {port.word('state')}, {port.word('active_width')} at "
                f"{port.word('active_speed')}, MTU {port.word('active_mtu')}",
        "limits": ", ".join(f"{key}={port.word(key)}" for key in LIMITS),
    }


def rdma_ends(every: list[RdmaPort], address: str, keys: dict[str, str],
              facing: str) -> list[tuple[RdmaPort, End]]:
    """`address` was asked for, or is empty. `facing` is the one by which the peer was met."""
    ports = [port for port in every if keys.get("dev", port.device) == port.device
             and keys.get("port", "auto") in (port.number, "auto")]
    if not ports:
        others = ", ".join(f"{port.device} port {port.number}" for port in every)
        raise Failed(f"libibverbs has no such device and port, only {others}" if others else
                     "libibverbs sees no RDMA device: for a DPDK port, give --port")

    def addresses(port: RdmaPort) -> list[str]:
        # On InfiniBand, one that the port lacks is just for the set-up over TCP.
        if address and (address in port.addresses or port.link() != "InfiniBand"):
            return [address]
        return [""] if address or not port.addresses else list(port.addresses)

    return [(port, End(port.link(), each, keys.get("cm", "").lower(),
                       port.word("state") == "PORT_ACTIVE", port.is_soft,
                       each == facing != "", port.word("sm_lid")))
            for port in [port for port in ports if address in port.addresses] or ports
            for each in addresses(port)]


def address_on(path: Path, end: End, facing: str) -> str:
    """A set-up over TCP may go by the way that the hosts met."""
    if path.cm != "tcp" or end.address and (path.is_routed or end.link != "InfiniBand"):
        return end.address
    return facing or "127.0.0.1"


def rdma_target(every: list[RdmaPort], port: RdmaPort, address: str, keys: dict[str, str],
                cm: str) -> Target:
    keys = keys | ({"cm": cm} if cm else {})
    keys.setdefault("dev", port.device)
    if sum(each.device == port.device for each in every) > 1:
        keys.setdefault("port", port.number)
    gid = port.addresses.get(address, "") or [*port.addresses.values(), ""][0]
    is_connectx = (port.kernel_driver or port.device).startswith("mlx5")
    return Target(port.link(), ["verbs"] + ["mlx5"] * is_connectx, keys, address, rdma_facts(port),
                  port.word("fw_ver"), port.node, device=port.device, port=port.number,
                  gid=keys["gid"] if keys.get("gid", "").isdigit() else gid)


def dpdk_target(port: str, ip: str, keys: dict[str, str], eal: list[str]) -> Target:
    """`port` is as EAL takes it: a PCI address or a virtual device, with any arguments."""
    name = port.partition(",")[0]
    target = Target("DPDK", ["roce"], keys | {"ip": ip}, ip.partition("/")[0])
    if PCI_ADDRESS.fullmatch(name):
        name = name.lower() if name.count(":") == 2 else f"0000:{name.lower()}"
        folder = f"/sys/bus/pci/devices/{name}"
        target.facts, target.node = pci_facts(folder), Host().device_node(folder)
        # With no files, two processes can each have a port.
        target.eal = ["-a", port, "--in-memory", *eal]
    else:
        target.eal = ["--vdev", port, *eal]
    target.keys.setdefault("port", name)
    return target


def describe_port(session: Session, target: Target) -> str:
    virtual = ["--no-pci", "--no-huge", "--no-shconf"] * (target.eal[0] == "--vdev")
    said = run([session.build / DESCRIBE_PORT, "--no-telemetry", *virtual, *target.eal, "--",
                target.keys["port"]], session.patience)
    facts = dict(re.findall(r"^(device|firmware|limits|offloads)\t(.*)", said, re.M))
    target.firmware = facts.pop("firmware", "")
    target.facts = facts | target.facts
    return "DPDK has found the port"
