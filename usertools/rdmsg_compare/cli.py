# SPDX-License-Identifier: BSD-3-Clause
"""Measures rdmsg against its peers in short, interleaved rounds, and prints the ratios.

Each side runs as two processes, on one core each. A machine's speed drifts, so a ratio is taken
within each round, and the median of those ratios is reported with the lowest and the highest.
"""

import argparse
import json
import signal
import sys
import textwrap
from collections.abc import Callable

from .groups import CASES, GROUPS
from .host import is_disturbed, isolate_network, prepare
from .model import Bench, Case, Failure, Group
from .rounds import compare
from .table import print_heading, print_result, show_progress


def parse_cases(text: str) -> list[Case]:
    known = {case.name: [case] for case in CASES}
    known |= {group.name: list(group.cases) for group in GROUPS}
    names = text.lower().replace(",", " ").split()
    if not names or not known.keys() >= set(names):
        raise argparse.ArgumentTypeError(f"{text!r} is no list of cases: name any of "
                                         f"{', '.join(known)}, with commas between.")
    return list(dict.fromkeys(case for name in names for case in known[name]))


def number_between(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= kind(text) <= most:
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"it cannot be {text!r}: give {least} to {most}.")
    return parse


def describe(group: Group) -> str:
    about = textwrap.fill(group.about, 80, initial_indent=f"  {group.name:13}",
                          subsequent_indent=" " * 15)
    return f"{about}\n" + "".join(f"    {case.name:10} {case.title}, against {case.peer.name}\n"
                                  for case in group.cases)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="groups and their cases:\n" + "".join(map(describe, GROUPS))
        + "\nIt uses the first two CPUs that it is allowed: choose others with taskset.")
    parser.add_argument("--cases", type=parse_cases, default=CASES, metavar="NAME,...",
                        help="the groups or single cases to run (default: all)")
    parser.add_argument("--rounds", type=number_between(int, 1, 1000), default=9, metavar="N",
                        help="rounds of each case (default: %(default)s)")
    parser.add_argument("--seconds", type=number_between(float, 0.001, 60), default=0.5,
                        metavar="S", help="how long each run measures (default: %(default)s)")
    parser.add_argument("--perf", metavar="PATH",
                        help="rdmsg-perf (default: the checkout's build, or else on PATH)")
    parser.add_argument("--json", action="store_true", help="one object per case, one a line")
    return parser.parse_args()


def run_group(group: Group, bench: Bench, arguments: argparse.Namespace) -> None:
    cases = [case for case in arguments.cases if case in group.cases]
    if cases and not arguments.json:
        print_heading(group)
    for case in cases:
        if is_disturbed(bench):
            print(f"rdmsg-compare: Other work is using the CPUs, so distrust '{case.name}': "
                  "stop that work, or choose idle CPUs with taskset.", file=sys.stderr)
        try:
            result = compare(case, bench, arguments.rounds)
        finally:
            show_progress("")
        if arguments.json:
            print(json.dumps({"group": group.name, "about": group.about, **result}), flush=True)
        else:
            print_result(case, result)


def main() -> int:
    arguments = parse_arguments()
    # Unwinding ends the two processes, which would otherwise poll for ever.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        bench = prepare(arguments.cases, arguments.perf, arguments.seconds)
        isolate_network()
        if not arguments.json:
            print(f"Medians over {arguments.rounds} x {bench.seconds:g} s, on CPUs "
                  f"{bench.server_cpu} and {bench.client_cpu}. The ratio is rdmsg / peer.")
        for group in GROUPS:
            run_group(group, bench, arguments)
    except Failure as failure:
        print(f"rdmsg-compare: {failure}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 1
    return 0
