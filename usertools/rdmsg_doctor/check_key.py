# SPDX-License-Identifier: BSD-3-Clause
"""Checks the key file, which the library has read, and notes traffic that is left open."""

import re

from .exam import Exam

USUAL_FILE = "~/.config/rdmsg/psk"


def report_problem(exam: Exam, problem: str) -> None:
    if mended := re.fullmatch(r"(.*?)(: run| with) `(.*)`\.", problem):
        exam.add("fail", "key", mended[1] + ("." if mended[2] == ": run" else " like this."),
                 mended[3])
    elif "without OpenSSL" in problem:
        exam.add("fail", "key", problem, exam.as_root("apt-get", "install", "libssl-dev"))
    else:
        exam.add("fail", "key", problem, exam.again())


def check_key(exam: Exam) -> None:
    config = exam.config
    crosses_network = any(device["driver"] != "shm" for device in config.devices)
    if config.psk_problem:
        report_problem(exam, config.psk_problem)
    elif not config.psk_file and crosses_network:
        exam.add("note", "key", "There is no key, so whoever can reach a listener can connect, and "
                 "nothing is encrypted.", exam.again(f"{config.spec},psk_file={USUAL_FILE}"))
    elif not config.encrypt and crosses_network:
        encrypted = re.sub(r"(,\s*encrypt\s*=)[^,+]*", r"\1on", config.spec, flags=re.I)
        exam.add("note", "key", "With encrypt=off, what crosses a network can be read and changed "
                 "on its way.", exam.again(encrypted))
    elif config.psk_file:
        exam.ok("key", f"Peers must prove a key of {config.psk_file}, and "
                + ("all that crosses a network" if config.encrypt and crosses_network else
                   "nothing") + " is encrypted.")
