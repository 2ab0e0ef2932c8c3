# SPDX-License-Identifier: BSD-3-Clause
"""Asks a build for its interface. Each function in PARTS gives the facts of one record."""

import functools
import re
from concurrent.futures import ThreadPoolExecutor

import outputs
from programs import ROOT, output_of


@functools.cache
def names_text(build):
    return output_of(build / "test/system/released/names")


def listed(build, kind):
    rows = (line.split("\t") for line in names_text(build).splitlines())
    return [row[1:] for row in rows if row[0] == kind]


def option(name, default, takes):
    """The default of a number may be tuned, but that of a choice is behaviour."""
    if bounds := re.fullmatch(r"(\S+) to (\S+?)(, or auto)?", takes):
        yield f"{name} from <= {bounds[1]}"
        yield f"{name} up to >= {bounds[2]}"
        if bounds[3]:
            yield f"{name}=auto"
    elif length := re.fullmatch(r"text of up to (\d+) characters", takes):
        yield f"{name}, in characters >= {length[1]}"
    else:
        yield from (f"{name}={word}" for word in re.split(", | or ", takes.removeprefix("one of ")))
        yield f"{name} by default == {default}"


def options(build):
    yield from (f"driver {name}" for name, in listed(build, "driver"))
    for owner, name, default, takes in listed(build, "option"):
        yield from option(f"{owner}: {name}", default, takes)
    keys = re.search(r"own keys are (\S+)\.", names_text(build))[1]
    yield from (f"net_rdmsg: {key}" for key in keys.split(","))


def names(build):
    for kind in "reason", "stall":
        yield from (f"{kind} {number} == {name}" for number, name in listed(build, kind))
    yield from (f"{owner} counter {name} == {kind}"
                for owner, name, kind in listed(build, "counter"))
    yield from (f"xstat {name}" for name, in listed(build, "xstat"))


def flags_in(program):
    text = output_of(program, "--help")
    if "--help all" in text:
        text = output_of(program, "--help", "all")
        text = re.sub(r"^More help:\n(?: .*\n)+", "", text, flags=re.M)
        text = re.sub(r"\n {8,}(?=[^( ])", " ", text)  # undoes the wrapping
    for term in re.findall(r"^  (--?[a-zA-Z].*?)(?:  | [A-Z][a-z]|$)", text, re.M):
        for flag, value in re.findall(r"(?:^|, )(--?[\w-]+)( [^\s,]+)?", term):
            yield f"{program.name} {flag} == {'takes a value' if value else 'alone'}"
    for flag, takes, default in re.findall(
            r"^  (?:-\w.*?, )?(--\S+) .*\n +\((.*); default (.*)\)$", text, re.M):
        yield from option(f"{program.name} {flag}", default, takes)
    for flag, words in re.findall(r"^  (--\S+ )?\{(.*?)\}", text, re.M):
        yield from (f"{program.name} {flag}{word}" for word in words.split(","))


def flags(build):
    for program in sorted([*build.glob("app/rdmsg-*"), *ROOT.glob("usertools/rdmsg-*")]):
        if program.is_file():
            yield from flags_in(program)


PARTS = (options, names, flags, outputs.json_keys, outputs.watching)


def interface(build):
    names_text(build)
    with ThreadPoolExecutor() as threads:
        found = threads.map(lambda part: list(dict.fromkeys(part(build))), PARTS)
        return dict(zip((part.__name__ for part in PARTS), found))
