# SPDX-License-Identifier: BSD-3-Clause
"""The kernel's RDMA devices, ports and GIDs, as sysfs shows them."""

import ipaddress
from dataclasses import dataclass

from .host import Host

DEVICES = "/sys/class/infiniband"
PATH_MTUS = (256, 512, 1024, 2048, 4096)
IFF_UP = 1
SOFT_DEVICES = ("rxe", "Software iWARP stack")  # as they describe themselves
OTHER_TRANSPORTS = ("usNIC", "usNIC UDP", "unspecified")  # node types; the last is Amazon's EFA


@dataclass(frozen=True)
class Gid:
    index: int
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    version: int  # of RoCE
    interface: str

    def rank(self) -> tuple[bool, int, bool]:
        """The higher, the more peers it reaches."""
        return not self.address.is_link_local, self.version, self.address.version == 4


@dataclass(frozen=True)
class Port:
    number: int
    state: str
    physical_state: str
    is_ethernet: bool
    interface: str  # Ethernet, or IP over InfiniBand; may be empty
    gids: tuple[Gid, ...]  # with RoCE only
    addresses: tuple[str, ...]  # of its interface, or with RoCE in its GIDs

    def is_active(self) -> bool:
        return self.state.startswith("ACTIVE")

    def best_gid(self) -> Gid | None:
        usable = [gid for gid in self.gids if not gid.address.is_link_local]
        return max(usable, key=Gid.rank) if usable else None


@dataclass(frozen=True)
class Device:
    name: str
    is_supported: bool  # InfiniBand, RoCE or iWARP
    is_iwarp: bool
    is_soft: bool
    kernel_driver: str
    uverbs: str  # empty if ib_uverbs does not serve it
    node: int | None
    ports: tuple[Port, ...]

    def is_connectx(self) -> bool:
        return self.kernel_driver.startswith("mlx5")

    def surely_has_srq(self) -> bool:
        """sysfs does not say. Some NICs have none, and verbs uses none on iWARP or Broadcom's."""
        return not self.is_iwarp and (self.is_soft or self.kernel_driver.startswith("mlx"))

    def kind(self) -> str:
        if self.is_soft:
            return "Soft-iWARP" if self.is_iwarp else "Soft-RoCE"
        return (self.kernel_driver or "an unknown driver") + ", iWARP" * self.is_iwarp

    def header_bytes(self) -> int:
        """What the kernel takes off an interface's MTU before it picks the path MTU."""
        return 80 if self.is_soft else 96


def interface_is_up(host: Host, interface: str) -> bool:
    return bool(host.number(f"/sys/class/net/{interface}/flags") & IFF_UP)


def read_gids(host: Host, folder: str) -> tuple[Gid, ...]:
    gids = []
    for index in host.names(f"{folder}/gids"):
        text = host.text(f"{folder}/gids/{index}")
        if text.strip("0:") in ("", "fe8"):
            continue
        address = ipaddress.IPv6Address(text)
        version = 2 if host.text(f"{folder}/gid_attrs/types/{index}").endswith("v2") else 1
        gids.append(Gid(int(index), address.ipv4_mapped or address, version,
                        host.text(f"{folder}/gid_attrs/ndevs/{index}")))
    return tuple(gids)


def find_interface(host: Host, device: str, number: int, gids: tuple[Gid, ...]) -> str:
    """A port that is down may have no GID to name it."""
    if gids:
        return gids[0].interface
    for name in host.names(f"{device}/device/net"):
        if host.number(f"/sys/class/net/{name}/dev_port") == number - 1:
            return name
    return host.text(f"{device}/parent")


def find_iwarp_interface(host: Host, folder: str) -> str:
    """The port's one GID starts with the interface's MAC address, which its VLANs have too."""
    gid = host.text(f"{folder}/gids/0").replace(":", "")
    names = [name for name in host.names("/sys/class/net")
             if gid and host.text(f"/sys/class/net/{name}/address").replace(":", "") == gid[:12]]
    return host.text(f"{folder}/gid_attrs/ndevs/0") or next(iter(names), "")


def read_port(host: Host, device: str, number: int, is_iwarp: bool) -> Port:
    folder = f"{device}/ports/{number}"
    is_ethernet = host.text(f"{folder}/link_layer") == "Ethernet"
    gids = read_gids(host, folder) if is_ethernet and not is_iwarp else ()
    interface = (is_iwarp and find_iwarp_interface(host, folder)
                 or find_interface(host, device, number, gids))
    addresses = [str(gid.address) for gid in gids if not gid.address.is_link_local]
    return Port(number, host.text(f"{folder}/state").partition(": ")[2],
                host.text(f"{folder}/phys_state").partition(": ")[2], is_ethernet,
                interface, gids, tuple(addresses if gids else host.addresses(interface)))


def read_devices(host: Host) -> list[Device]:
    uverbs = {host.text(f"/sys/class/infiniband_verbs/{name}/ibdev"): name
              for name in host.names("/sys/class/infiniband_verbs")}
    devices = []
    for name in host.names(DEVICES):
        folder = f"{DEVICES}/{name}"
        node_type = host.text(f"{folder}/node_type").partition(": ")[2]
        is_iwarp = node_type == "RNIC"
        ports = tuple(read_port(host, folder, int(port), is_iwarp)
                      for port in host.names(f"{folder}/ports"))
        if ports:
            devices.append(Device(
                name, node_type not in OTHER_TRANSPORTS, is_iwarp,
                is_soft=host.text(f"{folder}/node_desc") in SOFT_DEVICES,
                kernel_driver=host.link_name(f"{folder}/device/driver"),
                uverbs=uverbs.get(name, ""), node=host.device_node(f"{folder}/device"),
                ports=ports))
    return devices
