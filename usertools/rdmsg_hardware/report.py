# SPDX-License-Identifier: BSD-3-Clause
"""What was found, as the text of the one file."""

import re
import textwrap
from dataclasses import dataclass, field

from rdmsg_doctor.command import printable

from .redact import Names, redact

PASSED, FAILED, NOT_RUN = "ok", "FAIL", "not run"
WIDTH = 110
# So that the file fits in a bug tracker's 65,536 characters.
QUOTE_LINES, QUOTE_WIDTH, ALL_QUOTES = 24, 600, 24000
COMPLAINT = re.compile(r"error|fatal|fail|cannot|could ?n.t|unable|assert|^--", re.I)
# It ends in a letter, so a name that follows it would not stand as a word.
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def excerpt(output: str, most: int) -> list[str]:
    """The first complaints and the last lines. A backtrace's frames only look like complaints."""
    lines = [line for line in output.splitlines() if line.strip()]
    complaints = [index for index, line in enumerate(lines)
                  if COMPLAINT.search(line) and "+0x" not in line]
    wanted = dict.fromkeys([*complaints[:most // 2], *reversed(range(len(lines)))])
    kept = sorted(list(wanted)[:most])
    return [each for before, index in zip([-1, *kept], kept)
            for each in ["..."] * (index > before + 1) + [lines[index]]]


def cut(line: str) -> str:
    return line if len(line) <= QUOTE_WIDTH else f"{line[:QUOTE_WIDTH]} ..."


@dataclass
class Check:
    name: str
    verdict: str  # or the doctor's warn and note
    text: str = ""
    output: str = ""


@dataclass
class Part:
    """One host's, or that of the two ends together."""

    title: str
    versions: dict[str, str] = field(default_factory=dict)
    device: dict[str, str] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)


@dataclass
class Report:
    names: Names
    parts: list[Part]
    figures: dict[str, dict[str, str]] = field(default_factory=dict)  # by job, and then by program
    remarks: list[str] = field(default_factory=list)
    unfinished: str = ""

    def count(self, verdict: str) -> int:
        return sum(check.verdict == verdict for part in self.parts for check in part.checks)

    def summary(self) -> str:
        return (f"{self.count(FAILED)} failed, {self.count(PASSED)} passed, "
                f"{self.count(NOT_RUN)} not run. {self.unfinished}").strip()

    def clean(self, text: str, is_version: bool = False) -> str:
        return printable(redact(COLOUR.sub("", text).expandtabs(), self.names, is_version))

    def wrapped(self, lead: str, text: str) -> list[str]:
        return textwrap.wrap(self.clean(text), max(WIDTH, len(lead) + 40), initial_indent=lead,
                             subsequent_indent=" " * len(lead), break_long_words=False,
                             break_on_hyphens=False) or [lead.rstrip()]

    def part_lines(self, part: Part) -> list[str]:
        lines = ["", f"== {self.clean(part.title)}"]
        lines += [f"{key:<12} {self.clean(value, True)}" for key, value in part.versions.items()]
        for key, value in part.device.items():
            lines += self.wrapped(f"{key:<12} ", value)
        lines += [""] * bool(part.versions)
        for check in part.checks:
            lines += self.wrapped(f"{check.verdict:<8}{self.clean(check.name):<32} ", check.text)
        return lines

    def figure_lines(self) -> list[str]:
        programs = list(dict.fromkeys(name for row in self.figures.values() for name in row))
        rows = [["", *programs]] + [[job, *(row.get(name, "-") for name in programs)]
                                    for job, row in self.figures.items()]
        lines = ["", "== Benchmark"]
        lines += [f"{row[0]:<44}" + "".join(f"{self.clean(cell):>14}" for cell in row[1:])
                  for row in rows]
        lines.append("")
        for remark in self.remarks:
            lines += self.wrapped("* ", remark)
        return lines

    def quote_lines(self) -> list[str]:
        lines: list[str] = []
        seen: dict[str, str] = {}
        for part, check in ((part, check) for part in self.parts for check in part.checks):
            said = excerpt(check.output, QUOTE_LINES)
            if not said:
                continue
            if sum(map(len, lines)) > ALL_QUOTES:
                return [*lines, "", "The output of further checks is left out."]
            # Lines are cut only once they are clean.
            quote = "\n".join(f"    {cut(self.clean(line))}" for line in said)
            title = self.clean(f"{check.name} ({part.title.lower()})")
            first = seen.setdefault(quote, title)
            lines += ["", f"== Output of {title}", quote if first == title else f"    As {first}."]
        return lines

    def text(self) -> str:
        lines = [f"rdmsg hardware report: {self.clean(self.summary())}"]
        for part in self.parts:
            lines += self.part_lines(part) if part.versions or part.checks else []
        lines += self.figure_lines() if self.figures else []
        return "\n".join(["```text", *lines, *self.quote_lines(), "```", ""])
