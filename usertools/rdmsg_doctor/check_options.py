# SPDX-License-Identifier: BSD-3-Clause
"""Checks for the options that the verbs driver refuses as it opens a port."""

import re
from typing import NamedTuple

from .config import Config
from .exam import Exam
from .rdma import DEVICES, Device, Port

NOT_ON_IWARP = ("gid", "mtu", "sl", "pkey")
HIGHEST_PRIORITY = 7


class Refusal(NamedTuple):
    check: str
    text: str


def refused_by_iwarp(config: Config) -> list[str]:
    return ["cm"] * (config.options["cm"] == "tcp") + [
        key for key in NOT_ON_IWARP if config.number(key) is not None]


def has_gid(exam: Exam, device: Device, port: Port, index: int) -> bool:
    """An unused entry is all zeros, or on InfiniBand may have the subnet's prefix alone."""
    if port.is_ethernet:
        return any(gid.index == index for gid in port.gids)
    text = exam.host.text(f"{DEVICES}/{device.name}/ports/{port.number}/gids/{index}")
    return any(int(group, 16) for group in text.split(":")[4:])


def infiniband_mtu(exam: Exam, device: Device, port: Port) -> int | None:
    """sysfs does not show it."""
    said = exam.host.ask("ibv_devinfo", "-d", device.name, "-i", str(port.number))
    found = re.search(r"active_mtu:\s+(\d+)", said)
    return int(found[1]) if found else None


def refusals(exam: Exam, device: Device, port: Port, cm: str) -> dict[str, Refusal]:
    """By key. An Ethernet port's MTU is left to check_mtu(), since the host can raise it."""
    config, name, refused = exam.config, f"Port {port.number} of {device.name}", {}
    if device.is_iwarp:
        keys = refused_by_iwarp(config)
        given = " or ".join(f"{key}={config.options[key]}" for key in keys)
        return dict.fromkeys(keys, Refusal(
            "iwarp", f"{device.name} is an iWARP device, which takes no {given}."))
    if config.number("pkey") is not None and cm != "tcp":
        refused["pkey"] = Refusal("options", "pkey= needs cm=tcp at both ends: with rdma_cm, the "
                                  "partition is that of the address's interface.")
    if port.is_ethernet and (config.number("sl") or 0) > HIGHEST_PRIORITY:
        refused["sl"] = Refusal("options", f"{name} is Ethernet, where sl= is a priority of 0 to "
                                f"{HIGHEST_PRIORITY}.")
    index, mtu = config.number("gid"), config.number("mtu")
    if index is not None and port.is_active() and not has_gid(exam, device, port, index):
        refused["gid"] = Refusal("gid", f"{name} has no GID {index}.")
    if mtu and port.is_active() and not port.is_ethernet:
        largest = infiniband_mtu(exam, device, port)
        if largest and mtu > largest:
            refused["mtu"] = Refusal("mtu", f"{name} has an MTU of {largest}, below mtu={mtu}.")
    return refused


def check_options(exam: Exam, device: Device, port: Port, corrected: str) -> None:
    for key, refusal in refusals(exam, device, port, exam.config.options["cm"]).items():
        exam.refused.add(key)
        exam.add("fail", refusal.check, refusal.text, exam.again(corrected))
