# SPDX-License-Identifier: BSD-3-Clause
"""Measures rdmsg against its peers in short, interleaved rounds, and prints the ratios.

Each side runs as two processes, on one core each. A machine's speed drifts, so a ratio is taken
within each round, and the median of those ratios is reported with the lowest and the highest.
"""

import argparse
import json
import os
import signal
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from .chart import draw
from .groups import CASES, GROUPS
from .host import is_disturbed, isolate_network, machine, prepare, versions
from .model import Bench, Case, Failure, Group, Result
from .rounds import batches, compare
from .saved import load
from .table import conditions, print_heading, print_markdown, print_result, show_progress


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


def chart_path(text: str) -> Path:
    """Checked before the run, which is long."""
    path = Path(text)
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be written: give a file in a folder "
                                         "that exists and is yours.")
    return path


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
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="one object per case, one a line")
    output.add_argument("--markdown", action="store_true", help="a Markdown table for each group")
    parser.add_argument("--chart", type=chart_path, metavar="FILE.svg",
                        help="also draw the ratios, their spreads and their targets")
    parser.add_argument("--load", type=Path, nargs="+", action="extend", metavar="FILE",
                        help="run nothing, and show results that were saved from --json; the last "
                             "of each case counts")
    return parser.parse_args()


def measure(cases: Sequence[Case], bench: Bench, rounds: int) -> Iterator[tuple[Case, Result]]:
    setting = {"seconds": bench.seconds, "machine": machine(), "versions": versions(bench)}
    for group in GROUPS:
        for batch in batches(case for case in cases if case in group.cases):
            if is_disturbed(bench):
                names = ", ".join(case.name for case in batch)
                print(f"rdmsg-compare: Other work is using the CPUs, so distrust '{names}': "
                      "stop that work, or choose idle CPUs with taskset.", file=sys.stderr)
            try:
                results = compare(batch, bench, rounds)
            finally:
                show_progress("")
            for case, result in zip(batch, results):
                yield case, {"group": group.name, "about": group.about, **result, **setting}


def gather(arguments: argparse.Namespace) -> Iterable[tuple[Case, Result]]:
    if arguments.load is None:
        bench = prepare(arguments.cases, arguments.perf, arguments.seconds)
        isolate_network()
        return measure(arguments.cases, bench, arguments.rounds)
    saved = load(arguments.load)
    if saved.keys().isdisjoint(arguments.cases):
        raise Failure("Those files hold no result of these cases: save some with --json.")
    return [(case, saved[case]) for case in CASES if case in saved and case in arguments.cases]


def report(arguments: argparse.Namespace) -> None:
    results: dict[Case, Result] = {}
    for case, result in gather(arguments):
        if arguments.json:
            print(json.dumps(result), flush=True)
        elif not arguments.markdown:
            if conditions(result) not in map(conditions, results.values()):
                print(f"{conditions(result)} The ratio is rdmsg / peer.")
            [group] = (group for group in GROUPS if case in group.cases)
            if results.keys().isdisjoint(group.cases):
                print_heading(group)
            print_result(case, result)
        results[case] = result
    if arguments.markdown:
        print_markdown(results)
    if arguments.chart is not None:
        try:
            arguments.chart.write_text(draw(results), encoding="utf-8")
        except OSError as error:
            raise Failure(f"{arguments.chart} cannot be written ({error.strerror}): give --chart "
                          "another path.") from None


def main() -> int:
    arguments = parse_arguments()
    # Unwinding ends the two processes, which would otherwise poll for ever.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        report(arguments)
    except Failure as failure:
        print(f"rdmsg-compare: {failure}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 1
    return 0
