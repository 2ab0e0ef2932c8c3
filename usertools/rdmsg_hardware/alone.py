# SPDX-License-Identifier: BSD-3-Clause
"""The checks that a host makes by itself: the doctor's, and the test suites."""

import json
import sys

from rdmsg_doctor.command import BadUsage

from .build import SUITES
from .child import Child, Failed
from .report import FAILED, NOT_RUN, Check, Part
from .session import CHECKOUT, Session
from .suites import run_suite
from .target import Target


def ask_doctor(session: Session, spec: str) -> list[dict[str, str]]:
    command = [sys.executable, str(CHECKOUT / "usertools/rdmsg-doctor"), "--json", "--dev", spec]
    with Child(command, name="rdmsg-doctor") as doctor:
        said = doctor.finish(session.patience, good=(0, 1, 2))
        if doctor.process.returncode == 2:
            raise BadUsage(said.strip().removeprefix("rdmsg-doctor: "))
        try:
            return list(json.loads(said[said.index("{\n"):])["findings"])
        except ValueError:
            raise doctor.failure("gave no findings") from None


def consult_doctor(session: Session, part: Part, spec: str) -> None:
    if not session.wants("doctor"):
        return
    session.begin("doctor")
    try:
        findings = ask_doctor(session, spec)
    except Failed as failed:
        session.add(part, Check("doctor", FAILED, failed.text, failed.output))
        return
    for finding in findings:
        verdict = finding["level"].replace("fail", FAILED)
        fix = f"$ {finding['fix']}" if finding.get("fix") else ""
        check = Check(f"doctor/{finding['check']}", verdict, finding["text"], fix)
        if check not in part.checks:  # as it may be, of a first port
            session.add(part, check)
    if any(finding["level"] == "fail" for finding in findings):
        session.say("The run goes on, but you may save time by pressing Ctrl-C and mending that.")


def run_suites(session: Session, part: Part, target: Target) -> None:
    def spec(suite: str, driver: str) -> str:
        # Some cases wait for the device to give up, which Soft-RoCE otherwise never does.
        hasty = suite == "conformance" and target.link != "iWARP"
        return target.spec(driver, **({"ack_timeout": "250ms"} | target.keys if hasty else {}))

    runs = {f"{suite}/{driver}": [suite, driver] for suite in SUITES for driver in target.drivers}
    if "mlx5" in target.drivers:
        runs["conformance/verbs-to-mlx5"] = ["conformance", "mlx5", "verbs"]
    for name, (suite, driver, *dialler) in sorted(runs.items()):
        if not session.wants(name):
            continue
        if target.link == "DPDK":
            session.add(part, Check(name, NOT_RUN, "the suite opens no DPDK port"))
        else:
            run_suite(session, part, name, [
                session.build / SUITES[suite], spec(suite, driver), target.any_port(),
                *(spec(suite, each) for each in dialler)])
