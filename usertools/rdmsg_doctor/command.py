# SPDX-License-Identifier: BSD-3-Clause
"""What both tools do as commands: their usage errors, failures and text."""

import argparse
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class Failure(Exception):
    """One sentence, with cause and remedy."""


class BadUsage(Failure):
    """A mistake on the command line."""


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: str, description: str, epilog: str,
                 examples: list[str]) -> None:
        super().__init__(prog=prog, usage=f"{prog} {usage}", description=description, epilog=epilog)
        self.examples = examples

    def format_help(self) -> str:
        usage, about, rest = super().format_help().split("\n\n", 2)
        return "\n\n".join([usage, about, "\n  ".join(["examples:", *self.examples]), rest])

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(?<![/0-9a-fA-F])[0-9a-fA-F]{33,}", "***", message)  # perhaps a key
        raise BadUsage(f"{message[0].upper()}{message[1:]}: see --help.")


def tools_folder() -> str:
    return os.path.dirname(os.path.abspath(sys.argv[0]))


def tool(name: str) -> str:
    """How to call one of the tools that came with this one, from anywhere."""
    beside = shutil.which(name, path=tools_folder())
    return beside if beside and beside != shutil.which(name) else name


def printable(text: str) -> str:
    """An interface's name can hold anything, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def parse_size(text: str) -> int:
    """As the apps read it: 4096, 4k, 4KiB, 1.5 MB. Every unit is binary."""
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])i?)?(?:b|bytes?)?\s*",
                         text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512M")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def format_size(size: int) -> str:
    unit, name = (GIB, "GiB") if size >= GIB else (MIB, "MiB") if size >= MIB else (KIB, "KiB")
    return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"


def unwind_on_signals() -> None:
    """As on Ctrl-C. One that is ignored stays so, or nohup would not work."""
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def exit_status(program: str, work: Callable[[], int], failed: int) -> int:
    try:
        status = work()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Failure as failure:
        sentence, status = str(failure), 2 if isinstance(failure, BadUsage) else failed
    except OSError as error:
        culprit = error.filename or "The output"
        sentence, status = f"{culprit} cannot be used ({error.strerror}): check it.", failed
    print(f"{program}: {printable(sentence)}", file=sys.stderr)
    return status
