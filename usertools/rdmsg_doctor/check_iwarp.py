# SPDX-License-Identifier: BSD-3-Clause
"""Checks a port of an iWARP device, whose connections are TCP's and have no GID or path MTU."""

from .check_path import add_address
from .exam import Exam
from .rdma import Device, Port


def check_tcp_ports(exam: Exam, device: Device) -> None:
    if device.is_soft and any(each["driver"] == "tcp" for each in exam.config.devices):
        exam.add("warn", "iwarp", f"{device.name} and the tcp driver would need the same TCP port, "
                 "so an engine with both cannot listen.", exam.again(f"verbs,dev={device.name}"))
    elif device.is_soft or exam.host.runs("iwpmd"):
        exam.ok("iwarp", f"{device.name} shares TCP's ports with the kernel, so a listener needs "
                "one that no TCP service has.")
    else:
        exam.add("warn", "iwarp", f"iwpmd is not seen to run. Without it the kernel does not know "
                 f"which TCP ports {device.name} has taken, and gives them to others too.",
                 f"{exam.as_root('apt-get', 'install', 'rdma-core')} && "
                 + exam.as_root("systemctl", "start", "iwpmd"))


def check_iwarp(exam: Exam, device: Device, port: Port) -> None:
    if port.addresses:
        exam.ok("gid", f"iWARP finds peers by IP address, and this port has {port.addresses[0]}.")
    # One in another network namespace cannot be seen.
    elif port.interface and port.is_active():
        exam.add("fail", "gid", f"{port.interface} has no IP address, so no peer can dial "
                 f"{device.name}.", add_address(exam, port.interface))
    check_tcp_ports(exam, device)
