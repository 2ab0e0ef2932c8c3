# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-hugepages: its command line, and the steps that a configuration comes to."""

import argparse
import json
import os
import pwd
import shlex
from dataclasses import asdict
from pathlib import Path

from . import config
from .command import (MIB, BadUsage, Failure, Parser, exit_status, format_size, parse_size,
                      printable, unwind_on_signals)
from .host import Host
from .rdma import DEVICES
from .reservation import Mounted, Record, Reserved, Step, locked_record

PROGRAM = "rdmsg-hugepages"
USUAL_MOUNT = "/dev/hugepages"


def user_id(text: str) -> int:
    try:
        return int(text) if text.isdigit() else pwd.getpwnam(text).pw_uid
    except KeyError:
        raise argparse.ArgumentTypeError(f"there is no user '{text}'") from None


def make_parser() -> Parser:
    parser = Parser(
        prog=PROGRAM, usage="size|setup|show|undo [options]",
        description="Reserves the hugepages that a configuration of rdmsg takes, until the next "
        "boot. size prints how many. setup adds what is lacking, and mounts them. show prints the "
        "host's state. undo takes back what setup did, and nothing else. setup and undo need root.",
        epilog="Exit status: 0 done, 1 failed, 2 bad usage.",
        examples=["rdmsg-hugepages size --dev verbs --workers 2",
                  "sudo rdmsg-hugepages setup --dev verbs --workers 2 --user $USER"])
    parser.add_argument("action", choices=["size", "setup", "show", "undo"])
    config.add_options(parser, "shm")
    parser.add_argument("--page-size", metavar="SIZE", type=parse_size,
                        help="2M by default, or else the kernel's smallest")
    parser.add_argument("--node", metavar="N", type=int,
                        help="the NUMA node; by default that of the device that --dev names, or "
                        "else of the first allowed CPU")
    mount = parser.add_mutually_exclusive_group()
    mount.add_argument("--mount", metavar="FOLDER", type=Path,
                       help=f"where to mount; by default a mount that exists, or {USUAL_MOUNT}")
    mount.add_argument("--no-mount", action="store_true", help="for EAL's --in-memory")
    parser.add_argument("--user", type=user_id, help="the owner of the mount; root by default")
    parser.add_argument("--record", metavar="FILE", type=Path,
                        default=Path("/run/rdmsg-hugepages.json"),
                        help="where setup notes what undo takes back; %(default)s by default")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def choose_page_size(host: Host, asked: int | None) -> int:
    sizes = host.page_sizes()
    if not sizes:
        raise Failure("The kernel has no hugepages: boot one that has, or give EAL --no-huge.")
    if asked is not None and asked not in sizes:
        raise BadUsage(f"The kernel has no pages of {format_size(asked)}: give --page-size "
                       f"{' or '.join(map(format_size, sizes))}.")
    return asked or (2 * MIB if 2 * MIB in sizes else sizes[0])


def choose_node(host: Host, asked: int | None, options: dict[str, str]) -> int | None:
    nodes = host.nodes()
    if asked is not None and asked not in (nodes or [0]):
        raise BadUsage(f"The host has no node {asked}: give --node "
                       f"{' or '.join(map(str, nodes or [0]))}.")
    first_cpu, port = min(host.allowed_cpus()), options.get("port")
    choices = [asked, host.device_node(f"{DEVICES}/{options.get('dev')}/device"),
               *(host.device_node(f"/sys/bus/pci/devices/{name}")
                 for name in (port, f"0000:{port}")),
               *(node for node in nodes if first_cpu in host.node_cpus(node)), *nodes]
    return next((node for node in choices if node in nodes), None)


def choose_folder(host: Host, args: argparse.Namespace, size: int) -> str:
    if args.mount is not None:
        return str(args.mount.resolve())
    mounts = host.hugepage_mounts()
    for folder in mounts:
        if mounts[folder] == size and args.user in (None, os.stat(folder).st_uid):
            return folder
    if USUAL_MOUNT not in mounts:
        return USUAL_MOUNT
    return f"{USUAL_MOUNT}-{format_size(size).replace(' ', '')}-{args.user or 0}"


def plan_mount(host: Host, folder: str, size: int, owner: int | None) -> list[Step]:
    if any(each.isspace() or each in "\\#" for each in folder):
        raise BadUsage(f"EAL cannot find a mount named '{folder}': give --mount a name without "
                       "spaces, backslashes or #.")
    mounted = host.hugepage_mounts().get(folder)
    if mounted == size and owner in (None, os.stat(folder).st_uid):
        return []
    if mounted or (os.path.exists(folder) and os.listdir(folder)):
        raise Failure(f"A mount would hide what is in {folder}: give --mount an empty folder.")
    missing = [str(each) for each in (Path(folder), *Path(folder).parents) if not each.exists()]
    return [Mounted(size, folder, owner or 0, missing)]


def say(args: argparse.Namespace, lines: list[str], fields: dict[str, object]) -> None:
    print(json.dumps(fields) if args.json else "\n".join(map(printable, lines)))


def size_or_set_up(host: Host, args: argparse.Namespace) -> None:
    size = choose_page_size(host, args.page_size)
    sized = config.measure_on(host, "shm" if args.dev is None else args.dev, args)
    node, needed = choose_node(host, args.node, sized.options), sized.pages(size)
    lines = [f"The configuration takes {needed} pages of {format_size(size)} "
             f"({format_size(needed * size)})."]
    fields: dict[str, object] = {"page_size": size, "pages": needed, "node": node}
    if args.action == "setup":
        with locked_record(args.record) as record:
            pages = host.pages(size, node)
            lacking = needed - pages.free
            steps: list[Step] = []
            if lacking * size > host.memory_figure("MemAvailable"):
                raise Failure(f"{format_size(lacking * size)} of hugepages is more than the host "
                              "has available: free some memory, or ask for less.")
            if lacking > 0:
                steps.append(Reserved(size, node, pages.reserved, lacking))
            eal = ["--in-memory"]
            if not args.no_mount:
                eal = ["--huge-dir", choose_folder(host, args, size)]
                steps += plan_mount(host, eal[1], size, args.user)
            record.take(host, steps)
        lines += [f"Added {step}." for step in steps] or ["The host has them already."]
        lines.append(f"Give EAL: {shlex.join(eal)}")
        fields |= {"added": [asdict(step) for step in steps], "eal_options": eal}
    say(args, lines, fields)


def show(host: Host, args: argparse.Namespace) -> None:
    nodes: list[int | None] = [*host.nodes()] or [None]
    pools = [(node, size, host.pages(size, node)) for node in nodes for size in host.page_sizes()]
    mounts, steps = host.hugepage_mounts(), Record(args.record).steps
    lines = [f"Node {node or 0}: {pages.reserved} pages of {format_size(size)}, {pages.free} free"
             for node, size, pages in pools]
    lines += [f"Mounted: {folder}, with pages of {format_size(size)}"
              for folder, size in mounts.items()] or ["Mounted: nothing"]
    lines.append(f"To undo: {', '.join(map(str, steps)) or 'nothing'}")
    say(args, lines, {
        "pools": [{"node": node, "page_size": size, **asdict(pages)}
                  for node, size, pages in pools],
        "mounts": [{"folder": folder, "page_size": size} for folder, size in mounts.items()],
        "added": [asdict(step) for step in steps]})


def undo(host: Host, args: argparse.Namespace) -> None:
    with locked_record(args.record) as record:
        steps = [record.undo_last(host) for _ in range(len(record.steps))]
    say(args, [f"Took back {step}." for step in steps] or ["There is nothing to undo."],
        {"undone": [asdict(step) for step in steps]})


def act(argv: list[str]) -> int:
    args, host = make_parser().parse_args(argv), Host()
    if args.action in ("setup", "undo") and not host.is_root():
        raise Failure(f"Only root can change hugepages: run {args.action} under sudo.")
    # So that a set-up that is cut short is rolled back.
    unwind_on_signals()
    {"show": show, "undo": undo}.get(args.action, size_or_set_up)(host, args)
    return 0


def main(argv: list[str]) -> int:
    return exit_status(PROGRAM, lambda: act(argv), 1)
