# SPDX-License-Identifier: BSD-3-Clause
"""Checks the way out of a port: its state and, on InfiniBand and RoCE, its GIDs and its MTU."""

import shlex

from .check_fabric import check_partition, check_priority
from .exam import Exam
from .host import Host
from .rdma import PATH_MTUS, Device, Gid, Port, interface_is_up

# Only the user knows it. The shell refuses the command until it is set.
ADDRESS = '"${ADDRESS:?set it to an address such as 198.18.0.1/24}"'
JUMBO_HEADROOM = 104


def active_mtu(host: Host, device: Device, interface: str) -> int:
    """Of a RoCE port, which sysfs does not show. 0 if the interface is too narrow for any."""
    room = host.number(f"/sys/class/net/{interface}/mtu") - device.header_bytes()
    return max((mtu for mtu in PATH_MTUS if mtu <= room), default=0)


def has_ip_over_infiniband(host: Host, port: Port) -> bool:
    """A partition's interface is named after its parent."""
    return any(name.partition(".")[0] == port.interface for name in host.routed_interfaces())


def set_link(exam: Exam, interface: str, *settings: str) -> str:
    return exam.as_root("ip", "link", "set", "dev", interface, *settings)


def add_address(exam: Exam, interface: str) -> str:
    return f"{exam.as_root('ip', 'address', 'add')} {ADDRESS} dev {shlex.quote(interface)}"


def check_state(exam: Exam, device: Device, port: Port) -> None:
    name = f"Port {port.number} of {device.name}"
    if port.is_active():
        layer = f"Ethernet, as {port.interface}" if port.is_ethernet else "InfiniBand"
        exam.ok("port", f"{name} is active on {layer}.")
    elif port.is_ethernet and not interface_is_up(exam.host, port.interface):
        exam.add("fail", "port", f"{name} is down, since {port.interface} is.",
                 set_link(exam, port.interface, "up"))
    elif port.is_ethernet:
        exam.add("fail", "port", f"{name} has no carrier: check the cable and the switch, and "
                 "negotiate again.", exam.as_root("ethtool", "--negotiate", port.interface))
    elif port.state in ("INIT", "ARMED"):
        exam.add("fail", "port", f"{name} has a link, but no subnet manager has set it up. One "
                 "host or switch of the fabric must run one.",
                 f"{exam.as_root('apt-get', 'install', 'opensm')} && "
                 + exam.as_root("systemctl", "restart", "opensm"))
    else:
        disabled, number = port.physical_state == "Disabled", str(port.number)
        exam.add("fail", "port", f"{name} is disabled." if disabled else
                 f"{name} has no link: check the cable and the switch, and reset the port.",
                 exam.as_root("ibportstate", "-C", device.name, "-P", number, "-D", "0", number,
                              "enable" if disabled else "reset"))


def check_infiniband(exam: Exam, port: Port) -> None:
    if exam.config.options["cm"] == "tcp" or has_ip_over_infiniband(exam.host, port):
        exam.ok("gid", "InfiniBand finds peers by LID, and its subnet manager sets the MTU.")
        return
    fix = exam.as_root("modprobe", "ib_ipoib")
    if port.interface:
        fix = f"{add_address(exam, port.interface)} && {set_link(exam, port.interface, 'up')}"
    exam.add("fail", "gid", "rdma_cm needs an address on IP over InfiniBand, and this port has "
             "none. cm=tcp at both ends does without it.", fix)


def check_version(exam: Exam, device: Device, port: Port, gid: Gid, corrected: str) -> None:
    """Of a GID that has an address."""
    over_tcp, named = exam.config.options["cm"] == "tcp", exam.config.number("gid") is not None
    described = f"GID {gid.index} is {gid.address} on {gid.interface}, with RoCE v{gid.version}"
    mode = f"/sys/kernel/config/rdma_cm/{device.name}/ports/{port.number}/default_roce_mode"
    if gid.version == 2 and not over_tcp and not named and exam.host.text(mode).endswith("v1"):
        exam.add("warn", "gid", f"{described}, but rdma_cm is set to RoCE v1, which crosses no "
                 "router and reaches no v2 peer.", exam.write_as_root("RoCE v2", mode))
    elif gid.version == 2:
        exam.ok("gid", f"{described}.")
    elif any(each.version == 2 for each in port.gids):
        exam.add("warn", "gid", f"{described}, which crosses no router and reaches no v2 peer. "
                 "The port has v2 too.", exam.again(corrected))
    elif named:
        exam.ok("gid", f"{described}, the port's only version: peers must use v1, in this subnet.")
    else:
        exam.add("fail" if over_tcp else "warn", "gid", f"{described}, the port's only version: "
                 "peers must use v1, in this subnet, and cm=tcp needs gid= at both ends.",
                 exam.again(corrected))


def check_gid(exam: Exam, device: Device, port: Port, corrected: str) -> Gid | None:
    index = exam.config.number("gid")
    gid = port.best_gid()
    if gid is None:
        exam.add("fail", "gid", f"{port.interface} has no IP address, so {device.name} has no GID "
                 "that a peer can dial.", add_address(exam, port.interface))
        return None
    if index is not None:
        gid = next((each for each in port.gids if each.index == index), None)
    if gid is None:
        return None  # check_options() has said so
    if gid.address.is_link_local:
        exam.add("fail" if exam.config.options["cm"] == "rdma" else "warn", "gid",
                 f"GID {index} is the link-local {gid.address}, which reaches no peer by its "
                 "ordinary address.", exam.again(corrected))
    else:
        check_version(exam, device, port, gid, corrected)
    return gid


def check_mtu(exam: Exam, device: Device, port: Port, interface: str) -> None:
    frame = exam.host.number(f"/sys/class/net/{interface}/mtu")
    largest, asked = active_mtu(exam.host, device, interface), exam.config.number("mtu")
    # A VLAN can be no wider than the interface under it.
    interfaces = dict.fromkeys([port.interface, interface])
    wide = (asked or PATH_MTUS[-1]) + JUMBO_HEADROOM
    fix = " && ".join(set_link(exam, name, "mtu", str(wide)) for name in interfaces
                      if exam.host.number(f"/sys/class/net/{name}/mtu") < wide)
    text = f"The MTU of {interface}, {frame}, holds a path MTU of {largest}"
    if largest == 0:
        exam.add("fail", "mtu", f"The MTU of {interface}, {frame}, holds no RoCE packet.", fix)
    elif asked and asked > largest:
        exam.add("fail", "mtu", f"{text}, below mtu={asked}.", fix)
    elif not asked and largest < PATH_MTUS[-1]:
        exam.add("note", "mtu", f"{text}. 4096 is faster, if peers and switches take it too.", fix)
    else:
        exam.ok("mtu", f"{text}.")


def check_path(exam: Exam, device: Device, port: Port, corrected: str) -> None:
    """`corrected` is the --dev to suggest when the options are at fault."""
    if not port.is_ethernet:
        check_infiniband(exam, port)
        if port.is_active():
            check_partition(exam, device, port)
    elif port.is_active() or port.gids:
        gid = check_gid(exam, device, port, corrected)
        interface = gid.interface if gid else port.interface
        # One in another network namespace cannot be seen.
        if exam.host.exists(f"/sys/class/net/{interface}/mtu"):
            check_mtu(exam, device, port, interface)
        if not device.is_soft:
            check_priority(exam, device, port, interface)
