# SPDX-License-Identifier: BSD-3-Clause
"""Measures rdmsg against its peers in short, interleaved rounds. The sender writes
every byte and the receiver reads it, unless a result says otherwise. It takes
the first two CPUs that it is allowed: choose others with taskset.

examples:
  rdmsg-compare --ucx ~/ucx --cases shm --json >shm.json
  rdmsg-compare --load shm.json --markdown --chart ratios.svg
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .chart import draw
from .groups import CASES, GROUPS
from .host import add_peers, fit, is_disturbed, isolate_network, machine, prepare, say, versions
from .model import Bench, Case, Failure, Group, Result
from .rounds import batches, compare
from .saved import load
from .table import by_group, print_markdown, print_result, show_progress


def split_names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def parse_cases(text: str) -> list[Case]:
    known = {case.name: [case] for case in CASES}
    known |= {group.name: list(group.cases) for group in GROUPS}
    names = split_names(text)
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
    return textwrap.fill(", ".join(case.name for case in group.cases), 79, break_on_hyphens=False,
                         initial_indent=f"  {group.name:8}", subsequent_indent=" " * 10)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        usage="%(prog)s [options]",
        epilog="\n".join(["groups and their cases:", *map(describe, GROUPS)]))
    parser.add_argument("--cases", metavar="NAME,...",
                        help="the groups or single cases to run (default: all)")
    parser.add_argument("--rounds", type=number_between(int, 1, 1000), default=9, metavar="N",
                        help="rounds of each case (default: %(default)s)")
    parser.add_argument("--seconds", type=number_between(float, 0.001, 60), default=0.5,
                        metavar="S", help="how long each run measures (default: %(default)s)")
    parser.add_argument("--perf", metavar="PATH",
                        help="rdmsg-perf (default: the checkout's, or on PATH)")
    parser.add_argument("--ucx", type=Path, action="append", default=[], metavar="DIR",
                        help="UCX's prefix (default: $CONDA_PREFIX, or the system's)")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="one object per case, one a line")
    output.add_argument("--markdown", action="store_true", help="a Markdown table for each group")
    parser.add_argument("--chart", type=chart_path, metavar="FILE.svg",
                        help="also draw the ratios, their spreads and their targets")
    parser.add_argument("--load", type=Path, nargs="+", action="extend", metavar="FILE",
                        help="run nothing, and show results saved from --json")
    arguments = parser.parse_args()
    # A saved result may be of a case that is no longer run.
    if arguments.load is None:
        try:
            arguments.cases = CASES if arguments.cases is None else parse_cases(arguments.cases)
        except argparse.ArgumentTypeError as error:
            parser.error(f"argument --cases: {error}")
    return arguments


def measure(cases: Sequence[Case], bench: Bench, rounds: int) -> Iterator[tuple[Case, Result]]:
    setting = {"seconds": bench.seconds, "machine": machine(), "versions": versions(bench)}
    for group in GROUPS:
        waiting = [case for case in group.cases if case in cases]
        results: dict[Case, Result] = {}
        for batch in batches(waiting):
            if is_disturbed(bench):
                say(f"Other work is using the CPUs, so distrust "
                    f"'{', '.join(case.name for case in batch)}': stop that work, or choose idle "
                    "CPUs with taskset.")
            try:
                results.update(zip(batch, compare([fit(case, bench) for case in batch], bench,
                                                  rounds)))
            finally:
                show_progress("")
            while waiting and waiting[0] in results:
                case = waiting.pop(0)
                yield case, {"group": group.name, "about": group.about, **results[case], **setting}


def run_cases(arguments: argparse.Namespace) -> Iterator[Result]:
    bench = prepare(arguments.cases, arguments.perf, arguments.seconds)
    isolate_network()
    with tempfile.TemporaryDirectory(prefix="rdmsg-compare-") as folder:
        bench = add_peers(bench, arguments.cases, arguments.ucx, Path(folder))
        yield from (result for _, result in measure(arguments.cases, bench, arguments.rounds))


def load_cases(arguments: argparse.Namespace) -> list[Result]:
    saved = [result for result in load(arguments.load) if arguments.cases is None
             or {result["group"], result["case"]} & set(split_names(arguments.cases))]
    if not saved:
        raise Failure("Those files hold no result of these cases: save some with --json.")
    return [result for group in by_group(saved) for result in group]


def report(arguments: argparse.Namespace) -> None:
    results: list[Result] = []
    for result in run_cases(arguments) if arguments.load is None else load_cases(arguments):
        if arguments.json:
            print(json.dumps(result), flush=True)
        elif not arguments.markdown:
            print_result(result, results)
        results.append(result)
    if arguments.markdown:
        print_markdown(results)
        sys.stdout.flush()
    if arguments.chart is not None:
        try:
            arguments.chart.write_text(draw(results), encoding="utf-8")
        except OSError as error:
            raise Failure(f"{arguments.chart} cannot be written ({error.strerror}): give --chart "
                          "another path.") from None


def main() -> int:
    arguments = parse_arguments()
    # Unwinding ends the two processes, which would otherwise poll for ever.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        report(arguments)
    except Failure as failure:
        say(str(failure))
        return 1
    except KeyboardInterrupt:
        return 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            say(f"{error.filename or 'The output'} cannot be used ({error.strerror}): check it.")
        # Or Python would try what is buffered again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
