# SPDX-License-Identifier: BSD-3-Clause
"""try-hardware: the order of a run, on one host or on either of two."""

import argparse
import os
import re
import resource
import signal
from contextlib import closing, suppress
from dataclasses import replace

from rdmsg_doctor.command import BadUsage, exit_status, unwind_on_signals
from rdmsg_doctor.host import Host

from . import options, peer
from .alone import consult_doctor, run_suites
from .build import build
from .child import Failed
from .path import End, Path, choose_alone
from .redact import own_names
from .report import FAILED, NOT_RUN, Check, Part, Report
from .server import FEWEST, LocalServer
from .session import CHECKOUT, Session
from .target import (Target, address_on, describe_port, dpdk_target, rdma_ends, rdma_ports,
                     rdma_target)
from .together import Pair
from .versions import read_versions

ONE_DEVICE = "Two processes on one RDMA device, which loops the traffic back: it crosses no cable."
ONE_PORT = ("One process, with no port: a port cannot send to itself. To try it with traffic, give "
            "a second --port or a second host.")
TWO_PORTS = "Two processes on one host, each with a DPDK port."
TWO_HOSTS = "Two hosts."


def open_session(args: argparse.Namespace) -> Session:
    folder = (args.built or CHECKOUT / "build").resolve()
    names = own_names(CHECKOUT, folder)
    host, _ = args.listen or args.connect or ("", 0)
    names.hosts += [] if re.fullmatch(r"[\d.]*|.*:.*", host) else [host]
    title = ("The listening host" if args.listen else "The dialling host" if args.connect else
             "This host")
    session = Session(Report(names, [Part(title)]), args.output or folder / "hardware-report.md",
                      folder, args.only.split(","), args.seconds, args.patience)
    if args.built and not folder.is_dir():
        raise BadUsage(f"{args.built} is not a folder: give --built a build, or leave it out.")
    folder.mkdir(exist_ok=True)
    os.environ["PATH"] = os.pathsep.join([str(folder / "app"), *os.get_exec_path()])
    # The apps do this themselves, but not the suites or the rivals.
    for limit in resource.RLIMIT_MEMLOCK, resource.RLIMIT_NOFILE:
        with suppress(ValueError):
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    return session


def stay_near(node: int | None) -> None:
    near = set() if node is None else Host().node_cpus(node) & os.sched_getaffinity(0)
    if len(near) >= 2:
        os.sched_setaffinity(0, near)


def agree(session: Session, args: argparse.Namespace, line: peer.Line | None,
          ends: list[End]) -> Path | None:
    """A host whose peer is lost still checks itself, and the loss is reported after that."""
    path, jobs = None, session.report.parts[-1]
    if line:
        with suppress(peer.Lost):
            path = (peer.agree_as_listener if args.listen else peer.agree_as_dialler)(line, ends)
    if path and path.refusal:
        session.add(jobs, Check("path", FAILED, path.refusal))
    elif path and path.warning:
        session.add(jobs, Check("path", "warn", path.warning))
    return path


def find_rdma_target(session: Session, part: Part, args: argparse.Namespace,
                     line: peer.Line | None) -> list[Target]:
    facing = line.own_address() if line else ""
    session.begin("device")
    try:
        every = rdma_ports(session)
        choices = rdma_ends(every, args.ip, args.keys, facing)
    except Failed as failed:
        session.add(part, Check("device", FAILED, failed.text, failed.output))
        agree(session, args, line, [])
        return []
    ends = [end for _, end in choices]
    path = agree(session, args, line, ends) or choose_alone(ends)
    port, end = choices[path.end]
    return [rdma_target(every, port, args.ip or address_on(path, end, facing), args.keys, path.cm)]


def find_targets(session: Session, part: Part, args: argparse.Namespace,
                 line: peer.Line | None) -> list[Target]:
    if not args.port:
        return find_rdma_target(session, part, args, line)
    targets = [dpdk_target(port, ip, args.keys, args.eal)
               for port, ip in zip(args.port, args.port_ips)]
    agree(session, args, line, [End("DPDK", targets[0].address, "rdma")])
    for number, target in enumerate(targets, 1):
        session.attempt(part, f"device/{number}", lambda: describe_port(session, target))
    return targets


def check_host(session: Session, args: argparse.Namespace,
               line: peer.Line | None = None) -> list[Target]:
    """Returns what can go on to the jobs."""
    part = session.report.parts[0]
    targets = find_targets(session, part, args, line)
    for target, suffix in zip(targets, ("", " 2")):
        spec = target.spec(target.drivers[0])
        facts = target.facts | {"options": " ".join([*target.eal, "--dev", spec])}
        session.say(f"Trying --dev {spec}, at {target.address or 'no address'}.")
        part.versions[f"firmware{suffix}"] = target.firmware or "not reported"
        part.device |= {key + suffix: value for key, value in facts.items()}
        consult_doctor(session, part, spec)
    if not targets:
        consult_doctor(session, part, Target("", [], args.keys, "").spec("verbs"))
        return []
    if not targets[0].address:
        session.add(part, Check("address", FAILED, "the device has no IP address"))
        return []
    stay_near(targets[0].node)
    run_suites(session, part, targets[0])
    return targets


def start_port(session: Session, target: Target) -> str:
    with closing(LocalServer(session, target)) as server:
        server.start("transfer/ping", "roce", FEWEST)
        return "roce starts the port, and listens on it"


def run_on_one_host(session: Session, args: argparse.Namespace, jobs: Part) -> None:
    targets = check_host(session, args)
    if len(args.port) == 1:
        session.attempt(jobs, "port", lambda: start_port(session, targets[0]))
        keys = {key: value for key, value in targets[0].keys.items() if key != "port"}
        Pair(session, jobs, replace(targets[0], keys=keys, eal=[]), None).run_all(ONE_PORT)
    elif targets:
        with closing(LocalServer(session, targets[0])) as server:
            Pair(session, jobs, targets[-1], server).run_all(TWO_PORTS if args.port else ONE_DEVICE)


def run_as_dialler(session: Session, args: argparse.Namespace, jobs: Part) -> peer.Line | None:
    session.begin("the wait for the other host")
    try:
        line = peer.dial(session, *args.connect)
    except peer.Lost as lost:
        session.add(jobs, Check("peer", FAILED, str(lost)))
        check_host(session, args)
        return None
    targets = check_host(session, args, line)
    part, offer = peer.await_part(session, line)
    session.report.parts.insert(1, part)
    for check in part.checks:
        if check.verdict == FAILED:
            session.say(f"{FAILED:<8}{check.name} on the other host: {check.text}")
    if not targets or not offer:
        session.add(jobs, Check("jobs", NOT_RUN, "a host has no device that it can use"))
    elif any(check.verdict == FAILED for check in jobs.checks):
        session.add(jobs, Check("jobs", NOT_RUN, "there is no path between the hosts"))
    else:
        Pair(session, jobs, targets[0], peer.RemoteServer(session, line, offer)).run_all(TWO_HOSTS)
    return line


def run_as_listener(session: Session, args: argparse.Namespace) -> tuple[str, bool]:
    session.begin("the wait for the other host")
    line = peer.accept(session, args.listener)
    targets = check_host(session, args, line)
    if not targets:
        return peer.serve(session, line, session.report.parts[0], None)
    with closing(LocalServer(session, targets[0])) as server:
        return peer.serve(session, line, session.report.parts[0], server)


def run(session: Session, args: argparse.Namespace) -> tuple[str, bool]:
    """Returns the report's text, and whether all was well."""
    report, jobs, line = session.report, Part("Between the two ends"), None
    report.parts.append(jobs)
    if not args.built:
        build(session, report.parts[0], bool(args.port))
    session.begin("versions")
    report.parts[0].versions = read_versions(session)
    if session.only != ["*"]:
        report.parts[0].device["only"] = args.only
    try:
        if args.listen:
            return run_as_listener(session, args)
        if args.connect:
            line = run_as_dialler(session, args, jobs)
        else:
            run_on_one_host(session, args, jobs)
        report.unfinished = ""
    except peer.Lost as lost:
        session.add(jobs, Check("peer", FAILED, str(lost)))
    for pattern in sorted(set(session.only) - session.matched) if not report.count(FAILED) else ():
        session.add(jobs, Check("--only", FAILED, f"no check is called {pattern}"))
    text, is_well = report.text(), report.count(FAILED) == 0
    if line:
        with suppress(OSError):
            line.send(report=text, is_well=is_well)
    return text, is_well


def try_hardware(argv: list[str]) -> int:
    args = options.parse(argv)
    session = open_session(args)
    args.listener = args.listen and peer.listen(*args.listen)
    unwind_on_signals()
    session.begin("its start")
    try:
        text, is_well = run(session, args)
        status = int(not is_well)
    except KeyboardInterrupt:
        text, status = session.report.text(), 128 + signal.SIGINT
    session.write(text)
    session.say("")
    session.say("".join(text.splitlines()[1:2]))
    session.say(f"Paste this file into a bug report, or send it if all went well: {session.output}")
    return status


def main(argv: list[str]) -> int:
    return exit_status("try-hardware", lambda: try_hardware(argv), 1)
