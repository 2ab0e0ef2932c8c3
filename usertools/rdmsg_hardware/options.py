# SPDX-License-Identifier: BSD-3-Clause
"""The command line."""

import argparse
import fnmatch
import ipaddress
import re
import shlex
import socket
from pathlib import Path

from rdmsg_doctor.command import BadUsage, Parser

from .peer import DEFAULT_PORT
from .target import PCI_ADDRESS

COMMAND = "usertools/quickstart hardware"
GROUPS = "doctor", "conformance", "engine", "transfer", "benchmark"


def endpoint(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"\[(.+)\](?::(\d+))?|([^:]+)(?::(\d+))?|(.*:.*:.*)", text)
    port = int(found[2] or found[4] or DEFAULT_PORT) if found else -1
    if not found or port > 65535:
        raise argparse.ArgumentTypeError(f"'{text}' is not HOST or HOST:PORT")
    return found[1] or found[3] or found[5], port


def dpdk_port(text: str) -> str:
    if not PCI_ADDRESS.fullmatch(text.partition(",")[0]) and not text.startswith("net_"):
        raise argparse.ArgumentTypeError(
            f"'{text}' is neither a PCI address, such as 0000:3b:00.0, nor a virtual port, such "
            "as net_af_packet0,iface=eth1")
    return text


def seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,5}(\.\d*)?", text) or float(text) < 0.01:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds, from 0.01")
    return float(text)


def make_parser() -> Parser:
    parser = Parser(
        prog=COMMAND, usage="[IP] [KEYS] [options]",
        description="Tries rdmsg on an RDMA device or a DPDK port, and writes one file to paste "
        "into a bug report. It goes on after any failure, and takes about ten minutes. The file "
        "holds no address, and no name of a host or a user.",
        epilog="Exit status: 0 nothing failed, 1 a check failed, 2 bad usage.",
        examples=[f"{COMMAND}                        # this host's RDMA device",
                  f"{COMMAND} --listen 198.18.0.1    # two hosts: on this one,",
                  f"{COMMAND} --connect 198.18.0.1   # and on the other",
                  f"{COMMAND} --port 3b:00.0 --port 3b:00.1  # DPDK, with a cable between"])
    add = parser.add_argument
    add("ip", metavar="IP", nargs="?", default="",
        help="this host's address on the device; for a DPDK port, IP/LEN that no host has")
    add("keys", metavar="KEYS", nargs="?", default="",
        help="options of the drivers, such as dev=mlx5_1,cm=tcp")
    add("--port", action="append", default=[], type=dpdk_port,
        help="a DPDK port: a PCI address, or as for --vdev; twice for two that are joined")
    hosts = parser.add_mutually_exclusive_group()
    hosts.add_argument("--listen", metavar="HOST", type=endpoint,
                       help=f"wait for a second host on this address, at TCP port {DEFAULT_PORT}")
    hosts.add_argument("--connect", metavar="HOST", type=endpoint, help="be the second host")
    add("--only", metavar="NAMES", default="*",
        help="just these checks, such as doctor,benchmark or 'transfer/*/mlx5'")
    add("--output", metavar="FILE", type=Path, help="by default build/hardware-report.md")
    add("--seconds", metavar="S", type=seconds, default=2, help="of each job; 2 by default")
    add("--patience", metavar="S", type=seconds, default=90,
        help="after which a check has hung; 90 by default")
    add("--eal", metavar="OPTIONS", type=shlex.split, default=[],
        help="more for EAL with --port, as in --eal='--iova-mode=pa'")
    add("--built", metavar="FOLDER", type=Path, help="use this build as it is")
    return parser


def parse_keys(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise BadUsage(f"'{text}' is not a list of keys such as dev=mlx5_1,cm=tcp.")
    return {key.strip().lower().replace("-", "_"): value.strip() for key, _, value in pairs}


def own_address(text: str) -> str:
    try:
        address = ipaddress.ip_address(text.strip("[]"))
    except ValueError:
        raise BadUsage(f"'{text}' is not an IP address: give this host's on the device, or name "
                       "the device as in dev=mlx5_0.") from None
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind(socket.getaddrinfo(str(address), 0)[0][4])
    except OSError:
        raise BadUsage(f"{address} is not an address of this host: to reach another, give "
                       "--listen there and --connect here.") from None
    return str(address)


def port_addresses(text: str, is_dialler: bool) -> list[str]:
    """Of a DPDK port, and of a second one. The default is of the range for benchmarks."""
    text = text or f"198.19.200.{1 + is_dialler}"
    try:
        first = ipaddress.IPv4Interface(text if "/" in text else f"{text}/24")
        return [f"{first.ip + step}/{first.network.prefixlen}" for step in (0, 1)]
    except ValueError:
        raise BadUsage(f"'{text}' is not an IPv4 address such as 198.18.0.1/24, which a DPDK "
                       "port needs.") from None


def parse(argv: list[str]) -> argparse.Namespace:
    args = make_parser().parse_intermixed_args(argv)
    if "=" in args.ip and not args.keys:
        args.ip, args.keys = "", args.ip
    args.keys = parse_keys(args.keys)
    if args.keys.get("cm", "rdma").lower() not in ("rdma", "tcp"):
        raise BadUsage(f"There is no cm={args.keys['cm']}: give cm=rdma or cm=tcp.")
    for name in args.only.split(","):
        if not fnmatch.filter(GROUPS, name.partition("/")[0]):
            raise BadUsage(f"'{name}' names no group of checks: give any of {', '.join(GROUPS)}.")
    if len(args.port) > (1 if args.listen or args.connect else 2):
        raise BadUsage("There are two ends: give --port twice on one host, or once on each of two.")
    if args.eal and not args.port:
        raise BadUsage("--eal is for a DPDK port: give --port too.")
    if args.port:
        args.port_ips = port_addresses(args.ip or args.keys.get("ip", ""), bool(args.connect))
    elif args.ip:
        args.ip = own_address(args.ip)
    return args
