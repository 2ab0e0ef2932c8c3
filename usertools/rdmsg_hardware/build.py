# SPDX-License-Identifier: BSD-3-Clause
"""Builds just the programs that a run needs."""

from pathlib import Path

from .child import Child
from .report import Part
from .session import CHECKOUT, Session

PERF, SIZER = "app/rdmsg-perf", "app/rdmsg-size"
DESCRIBE_PORT = "usertools/describe-port"
SUITES = {name: f"test/tools/hardware/{name}" for name in ("conformance", "engine")}
STEP_SECONDS = 900


def step(session: Session, *command: str | Path) -> None:
    with Child(command) as child:
        while (line := child.watch(child.next_line, STEP_SECONDS)) is not None:
            session.show(f"{'...':<8}{line.strip()}")
        if child.process.returncode != 0:
            raise child.failure(child.fate(STEP_SECONDS))


def build_apps(session: Session, for_dpdk: bool) -> str:
    # A build that is there keeps its options.
    if not (session.build / "build.ninja").exists():
        step(session, "meson", "setup", session.build, CHECKOUT, "-Dtests=false")
    step(session, "ninja", "-C", session.build, "-k0", PERF, SIZER, *[DESCRIBE_PORT] * for_dpdk)
    return ""


def build_suites(session: Session) -> str:
    if not (session.build / "test").is_dir():
        step(session, "meson", "setup", "--reconfigure", session.build, CHECKOUT, "-Dtests=true")
    step(session, "ninja", "-C", session.build, "-k0", *SUITES.values())
    return ""


def build(session: Session, part: Part, for_dpdk: bool) -> None:
    session.say(f"Building into {session.build}, which may take a few minutes.")
    session.attempt(part, "build/apps", lambda: build_apps(session, for_dpdk))
    if not for_dpdk:
        session.attempt(part, "build/suites", lambda: build_suites(session))
