# SPDX-License-Identifier: BSD-3-Clause
"""The command line."""

import argparse
import itertools
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from . import as_json, live, prometheus, view
from .model import ORDERS, Process
from .sampler import Sampler
from .telemetry import runtime_folder
from .words import printable

ABOUT = """\
Shows the rates, stalls, errors and drops of each rdmsg worker and connection
in this user's running processes. On a terminal the view is live; elsewhere it
is printed once.

examples:
  rdmsg-top --sort bytes
  rdmsg-top --pid 1234 --json --count 10
"""
TABLE_TOP = 20
UNITS = {"": 1.0, "s": 1.0, "ms": 1e-3, "min": 60.0}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}: see --help.\n")


def seconds(typed: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(|s|ms|min)", typed.strip().lower())
    if not match or not 0.01 <= (value := float(match[1]) * UNITS[match[2]]) <= 3600:
        raise argparse.ArgumentTypeError(f"'{typed}' is not a time from 10ms to 60min")
    return value


def whole(typed: str) -> int:
    if not re.fullmatch(r"\d{1,9}", typed):
        raise argparse.ArgumentTypeError(f"'{typed}' is not a whole number")
    return int(typed)


def parse() -> argparse.Namespace:
    parser = Parser(prog="rdmsg-top", allow_abbrev=False, description=ABOUT,
                    formatter_class=argparse.RawDescriptionHelpFormatter,
                    epilog="Keys: q quits, s changes the order, and space pauses.")
    pick = parser.add_mutually_exclusive_group().add_argument
    pick("-p", "--pid", type=whole, help="only this process")
    pick("-f", "--file-prefix", metavar="PREFIX", help="only those with this EAL file prefix")
    pick("--socket", type=Path, metavar="PATH", help="only the one with this telemetry socket")
    output = parser.add_mutually_exclusive_group().add_argument
    output("--json", action="store_true", help="print a report as one line of JSON")
    output("--prometheus", action="store_true", help="print totals in Prometheus's text format")
    add = parser.add_argument
    add("--sort", choices=ORDERS, default="stall",
        help="the order of connections; by default those stalled longest, then the busiest")
    add("--top", type=whole, metavar="N",
        help=f"show only the first N connections; by default what fits the screen, {TABLE_TOP} in "
        "a printed table, and all in JSON and Prometheus text")
    add("--interval", type=seconds, default=1.0, metavar="TIME",
        help="the time over which rates are taken, such as 250ms; 1s by default")
    add("--count", type=whole, metavar="N",
        help="print N reports instead of the live view; 0 for no end")
    add("--timeout", type=seconds, default=2.0, metavar="TIME",
        help="how long a process may take to answer; 2s by default")
    options = parser.parse_args()
    if options.prometheus and options.count not in (None, 1):
        parser.error("Prometheus text holds one report, so --count cannot go with it")
    return options


def fail(sentence: str) -> NoReturn:
    sys.exit(f"rdmsg-top: {printable(sentence)}")


def explain_absence(options: argparse.Namespace) -> str:
    if options.socket:
        return f"No process with rdmsg answers on {options.socket}: check the path."
    which = f"the file prefix '{options.file_prefix}'" if options.pid is None else (
        f"pid {options.pid}")
    return (f"No process with rdmsg and {which} has a telemetry socket in {runtime_folder()}: "
            "start it without --no-telemetry, run as its user, or give --socket.")


def samples(sampler: Sampler, interval: float) -> Iterator[list[Process]]:
    while True:
        time.sleep(interval)
        yield sampler.sample()


def report(processes: list[Process], options: argparse.Namespace) -> str:
    if options.json or options.prometheus:
        render = as_json.render if options.json else prometheus.render
        return render(processes, options.sort, options.top)
    width = shutil.get_terminal_size().columns if os.isatty(1) else None
    lines = view.render(processes, options.sort, options.top or TABLE_TOP, width)
    return "".join(f"{line.text}\n" for line in lines) + ("" if options.count == 1 else "\n")


def write(text: str) -> None:
    try:
        with open(1, "w", encoding="ascii", closefd=False) as output:
            output.write(text)
    except BrokenPipeError:
        sys.exit(0)
    except OSError as error:
        fail(f"Standard output cannot be written ({error.strerror}): check the file or the "
             "program that it leads to.")


def main() -> int:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
    options = parse()
    sampler = Sampler(options.pid, options.file_prefix, options.socket, options.timeout,
                      with_conns=options.top != 0)
    first, later = sampler.sample(), samples(sampler, options.interval)
    if sampler.has_filter and not first:
        fail(explain_absence(options))
    if options.count is None:
        if not (options.json or options.prometheus) and live.is_possible():
            live.show(itertools.chain([first], later), options.sort, options.top)
        options.count = 1
    # Prometheus works out rates itself, so they are needed only to choose the top.
    at_once = options.prometheus and not options.top or not first and options.count == 1
    for processes in [first] if at_once else itertools.islice(later, options.count or None):
        write(report(processes, options))
    return 0
