# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-doctor: its command line, the order of its checks, and its report."""

import argparse
import json
import shlex
from dataclasses import asdict, replace
from pathlib import Path

from . import config
from .check_cpus import check_cpus
from .check_key import check_key
from .check_memory import check_memory
from .check_roce import check_roce
from .check_verbs import check_verbs, default_driver, report_no_device
from .command import BadUsage, Parser, exit_status, printable
from .exam import Advice, Exam
from .host import Host, parse_cpus

PROGRAM = "rdmsg-doctor"
UNEXAMINED = 3


def cpu_list(text: str) -> set[int]:
    try:
        if cpus := parse_cpus(text):
            return cpus
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a list of CPUs such as 2,4-7")


def make_parser() -> Parser:
    parser = Parser(
        prog=PROGRAM, usage="[options]",
        description="Checks that this host, and this user, can run a configuration of rdmsg. It "
        "changes nothing: each finding comes with the command that fixes it.",
        epilog="Exit status: 0 nothing failed, 1 a check failed, 2 bad usage, 3 the host could "
        "not be examined.",
        examples=["rdmsg-doctor", "rdmsg-doctor --dev verbs,max_conns=1000 --workers 2"])
    config.add_options(parser, "verbs if the host has an RDMA device, and otherwise shm")
    parser.add_argument("--cpus", metavar="LIST", type=cpu_list,
                        help="the workers' CPUs, as for EAL's -l; by default all that are allowed")
    parser.add_argument("--hugepages", action="store_true",
                        help="the program runs on hugepages, so too few is a failure")
    parser.add_argument("--strict", action="store_true", help="exit with 1 on a warning too")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--root", metavar="FOLDER", type=Path, default=Path("/"),
                        help="read sys, proc, dev and etc under this folder")
    return parser


def check_device(exam: Exam, alone: bool) -> Advice:
    if exam.config.uses_verbs():
        return check_verbs(exam)
    if exam.config.driver == "roce":
        return check_roce(exam)
    if alone and default_driver(exam.host) == "shm":
        report_no_device(exam)
    else:
        exam.ok("device", f"{exam.config.driver} needs no device.")
    return Advice(exam.config.spec)


def check_devices(exam: Exam) -> Advice:
    """Several devices are recommended as they were typed, less the options that they refuse."""
    whole, advices, specs = exam.config, [], []
    for exam.config in whole.parts():
        advices.append(check_device(exam, len(whole.devices) == 1))
        part = replace(exam.config, before="", after="")
        specs.append(part.spec_with(**dict.fromkeys(exam.refused)) if exam.refused else part.spec)
        exam.refused = set()
    exam.config = whole
    if len(whole.devices) == 1:
        return advices[0]
    return Advice("+".join(specs), next((each.address for each in advices if each.address), None))


def print_text(exam: Exam, advice: Advice) -> None:
    for finding in exam.findings:
        print(printable(f"{finding.level:<5} {finding.check:<10} {finding.text}"))
        if finding.fix:
            print(printable(f"{'':<16} $ {finding.fix}"))
    remarks = [f"peers dial {advice.address}"] if advice.address else []
    if list(map(config.driver_of, config.JOINT.split(advice.dev))) == ["shm"]:
        remarks.append("within this host only; auto reaches others too")
    elif exam.count("fail"):
        remarks.append("fix what failed first")
    print()
    print(printable(f"Recommended: --dev {shlex.quote(advice.dev)}"
                    + (f"  ({'; '.join(remarks)})" if remarks else "")))


def print_json(exam: Exam, advice: Advice) -> None:
    print(json.dumps({
        "ok": exam.count("fail") == 0,
        "dev": exam.config.spec,
        "pinned_bytes": exam.pinned_bytes,
        "memory_bytes": exam.config.memory_bytes(),
        "findings": [asdict(finding) for finding in exam.findings],
        "recommended": asdict(advice),
    }, indent=2))


def examine(argv: list[str]) -> int:
    args = make_parser().parse_args(argv)
    host = Host(args.root)
    if not host.exists("/sys/devices/system/cpu/online") or not host.allowed_cpus():
        raise BadUsage(f"{args.root} does not hold a host's sys and proc: mount them, or correct "
                       "--root.")
    spec = default_driver(host) if args.dev is None else args.dev
    exam = Exam(host, config.measure_on(host, spec, args), config.typed_options(args), args.cpus,
                args.hugepages)
    advice = check_devices(exam)
    check_key(exam)
    check_memory(exam)
    check_cpus(exam)
    (print_json if args.json else print_text)(exam, advice)
    return int(exam.count("fail") > 0 or (args.strict and exam.count("warn") > 0))


def main(argv: list[str]) -> int:
    return exit_status(PROGRAM, lambda: examine(argv), UNEXAMINED)
