# SPDX-License-Identifier: BSD-3-Clause
"""Chooses the port and the address of each end, and how their connections are set up."""

import ipaddress
import itertools
import socket
from dataclasses import dataclass
from typing import Any

DISCARD_PORT = 9


@dataclass
class End:
    """A port with one of its addresses, as far as the other host must know it."""

    link: str  # as a Target's
    address: str  # empty if it has none
    cm: str  # empty if either will do
    is_active: bool = True
    is_soft: bool = False
    is_facing: bool = False  # the hosts met at this address
    manager: str = ""  # on InfiniBand, the subnet manager's LID

    def wire(self) -> str:
        return "RoCE" if self.link == "DPDK" else self.link


@dataclass
class Path:
    """One host's part of the choice."""

    end: int  # among those that it offered
    cm: str  # empty for the driver's default
    is_routed: bool  # whether the two ends' addresses reach each other
    refusal: str = ""  # why no job can run
    warning: str = ""


def choose_alone(ends: list[End]) -> Path:
    end = max(ends, key=lambda end: (end.is_facing, end.is_active, not end.is_soft,
                                     bool(end.address)))
    is_routed = bool(end.address)
    return Path(ends.index(end), end.cm or default_cm(end, is_routed), is_routed)


def default_cm(end: End, is_routed: bool) -> str:
    """rdma_cm needs IP over InfiniBand."""
    return "tcp" if end.link == "InfiniBand" and not is_routed else ""


def source_for(address: str) -> str:
    """Where this host's route to it starts, or nothing. No packet is sent."""
    version = ipaddress.ip_address(address).version
    try:
        with socket.socket(socket.AF_INET if version == 4 else socket.AF_INET6,
                           socket.SOCK_DGRAM) as probe:
            probe.connect((address, DISCARD_PORT))
            return str(probe.getsockname()[0])
    except OSError:
        return ""


def nearness(far: End, near: End) -> tuple[int, int]:
    """IPv4 first, and then the longest common prefix."""
    if not far.address or not near.address:
        return -1, 0
    one, other = ipaddress.ip_address(far.address), ipaddress.ip_address(near.address)
    if one.version != other.version:
        return -1, 1
    return int(one.version == 4), -(int(one) ^ int(other)).bit_length()


def refusal(far: End, near: End) -> str:
    if far.wire() != near.wire():
        return (f"the listening host has {far.wire()} and the dialling one {near.wire()}: name "
                "devices of one kind with dev=")
    if far.cm and near.cm and far.cm != near.cm:
        return f"the listening host has cm={far.cm} and the dialling one cm={near.cm}"
    return ""


def choose_pair(listeners: list[End], diallers: list[End]) -> tuple[Path, Path]:
    """On the dialling host, whose routes decide."""
    sources = {far.address: source_for(far.address) for far in listeners if far.address}

    def has_route(far: End, near: End) -> bool:
        # The kernel knows nothing of a DPDK port's routes.
        return bool(far.address and near.address) and (
            near.link == "DPDK" or sources[far.address] == near.address)

    def rank(pair: tuple[End, End]) -> tuple[Any, ...]:
        far, near = pair
        return (not refusal(far, near), far.is_active + near.is_active,
                far.is_facing and near.is_facing, has_route(far, near) or far.link == "InfiniBand",
                -far.is_soft - near.is_soft, has_route(far, near), far.manager == near.manager,
                nearness(far, near))

    far, near = max(itertools.product(listeners, diallers), key=rank)
    is_routed = has_route(far, near)
    cm = far.cm or near.cm or default_cm(far, is_routed)
    if refusal(far, near):
        paths = choose_alone(listeners), choose_alone(diallers)
        paths[1].refusal = refusal(far, near)
        return paths
    warning = "" if is_routed or default_cm(far, is_routed) == cm == "tcp" else (
        "the dialling host has no route from its device to the address of the other's: see 'ip "
        "route', or give each host its IP")
    return (Path(listeners.index(far), cm, is_routed),
            Path(diallers.index(near), cm, is_routed, warning=warning))
