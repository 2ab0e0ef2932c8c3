# SPDX-License-Identifier: BSD-3-Clause
"""Checks how a port fits the site's fabric: its partitions, and its lossless priorities."""

import re

from .exam import Exam
from .rdma import DEVICES, Device, Port

FULL_MEMBER = 0x8000


def partitions_in_use(exam: Exam, port: Port, table: list[int]) -> set[int]:
    """rdma_cm takes that of the interface with the address, and cm=tcp one that will do."""
    if exam.config.options["cm"] == "tcp":
        asked = exam.config.number("pkey")
        best = [asked] if asked else sorted(table, key=lambda key: key < FULL_MEMBER)[:1]
        return {key & ~FULL_MEMBER for key in best}
    return {exam.host.number(f"/sys/class/net/{name}/pkey") & ~FULL_MEMBER
            for name in exam.host.routed_interfaces()
            if name.partition(".")[0] == port.interface} - {0}


def check_partition(exam: Exam, device: Device, port: Port) -> None:
    folder = f"{DEVICES}/{device.name}/ports/{port.number}/pkeys"
    keys = (exam.host.number(f"{folder}/{index}") for index in exam.host.names(folder))
    table = [key for key in keys if key & ~FULL_MEMBER]
    name = f"Port {port.number} of {device.name}"
    remedy = "Only the subnet manager's partitions.conf can change that, and this finds it."
    find_manager = exam.as_root("sminfo", "-C", device.name, "-P", str(port.number))
    for partition in sorted(partitions_in_use(exam, port, table)):
        if partition | FULL_MEMBER in table:
            exam.ok("partition", f"{name} is a full member of partition {partition:#06x}.")
        elif partition in table:
            exam.add("warn", "partition", f"{name} is a limited member of partition "
                     f"{partition:#06x}, so it reaches only full members, and not itself. {remedy}",
                     find_manager)
        else:
            exam.add("fail", "partition", f"{name} is no member of partition {partition:#06x}. "
                     f"{remedy}", find_manager)


def traffic_class(exam: Exam, device: Device, port: Port) -> int:
    default = f"/sys/kernel/config/rdma_cm/{device.name}/ports/{port.number}/default_roce_tos"
    asked = exam.config.number("tclass")
    if asked is not None:
        return asked
    return exam.host.number(default) if exam.config.options["cm"] == "rdma" else 0


def check_service_level(exam: Exam, guarded: str, lossless: list[int], dscp: int) -> None:
    """It is the priority in a VLAN tag. rdma_cm takes the route's, which is not looked up here."""
    level = exam.config.number("sl")
    if level is None and exam.config.options["cm"] == "tcp":
        level = dscp >> 3
    fix = exam.again(exam.config.spec_with(sl=str(lossless[0])))
    if level is None:
        exam.add("note", "priority", f"{guarded}. Unless the VLAN's egress map leads there, give "
                 "that service level at both ends.", fix)
    elif level in lossless:
        exam.ok("priority", f"{guarded}, and the service level is {level}.")
    else:
        exam.add("warn", "priority", f"{guarded}, but the service level is {level}, which drops "
                 "under congestion. Change it at both ends.", fix)


def check_priority(exam: Exam, device: Device, port: Port, interface: str) -> None:
    """Of a RoCE port. `interface` has the address, and may be a VLAN."""
    said = exam.host.ask("dcb", "pfc", "show", "dev", port.interface, "prio-pfc")
    lossless = [int(priority) for priority in re.findall(r"(\d):on\b", said)]
    if not lossless:
        if said:
            exam.ok("priority", f"{port.interface} has no priority flow control, so congestion "
                    "costs retries unless the link pauses as a whole.")
        return
    said = exam.host.ask("dcb", "-N", "app", "show", "dev", port.interface, "dscp-prio")
    by_dscp = {int(dscp): int(priority) for dscp, priority in re.findall(r"(\d+):(\d)", said)}
    guarded = (f"{port.interface} has flow control on priority "
               f"{' and '.join(map(str, lossless))}")
    dscp = traffic_class(exam, device, port) >> 2
    fitting = sorted(each for each, priority in by_dscp.items() if priority in lossless)
    if by_dscp.get(dscp, 0) in lossless:
        exam.ok("priority", f"{guarded}, and DSCP {dscp} takes priority {by_dscp.get(dscp, 0)}.")
    elif fitting:
        exam.add("warn", "priority", f"{guarded}, but DSCP {dscp} takes priority "
                 f"{by_dscp.get(dscp, 0)}, which drops under congestion. Use the site's DSCP for "
                 "RoCE at both ends.",
                 exam.again(exam.config.spec_with(tclass=str(fitting[0] << 2))))
    elif interface == port.interface:
        exam.add("note", "priority", f"{guarded}, to which no DSCP leads, and frames without a "
                 "VLAN tag carry no priority. So they may be dropped under congestion.",
                 exam.as_root("dcb", "app", "add", "dev", interface, "dscp-prio",
                              f"{lossless[0] << 3}:{lossless[0]}"))
    else:
        check_service_level(exam, guarded, lossless, dscp)
