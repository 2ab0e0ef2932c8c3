# SPDX-License-Identifier: BSD-3-Clause
"""Takes addresses, and the names of hosts and users, out of text."""

import os
import pwd
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Span = tuple[int, int, str]

ADDRESSES = [re.compile(pattern, re.I) for pattern in (
    r"\d{1,3}(?:\.\d{1,3}){3,}",  # IPv4
    r"[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){3,}",  # a MAC, a GUID, or a GID or IPv6 in full
    r"(?:[0-9a-f]{1,4}:){0,7}[0-9a-f]{0,4}::(?:[0-9a-f]{1,4}:)*[0-9a-f]{0,4}",  # and in short
    r"[0-9a-f]{2}(?:-[0-9a-f]{2}){5,}",  # a MAC as Windows writes it,
    r"[0-9a-f]{4}(?:\.[0-9a-f]{4}){2,}",  # and as switches do
    r"(?:0x)?[0-9a-f]{12,}",  # any of them bare, as in the interface enx525400123456
)]
LID = re.compile(r"(?<![a-z])[sdr]?lid\b[\s:=\"']*((?:0x)?[0-9a-f]+)\b", re.I)
HOME = re.compile(r"/home/([^/\s]+)")
DOMAIN = r"(?:\.[A-Za-z0-9-]+)*"


@dataclass
class Names:
    hosts: list[str]
    users: list[str]
    folders: list[str]  # whose paths may name anyone

    def add(self, other: "Names") -> None:
        self.hosts += other.hosts
        self.users += other.users
        self.folders += other.folders


def own_names(*folders: Path) -> Names:
    """Asks no name server, so a host's domain is known only by where it stands."""
    users = [os.environ.get(key, "") for key in ("USER", "LOGNAME", "SUDO_USER")]
    with suppress(KeyError):
        users.append(pwd.getpwuid(os.getuid()).pw_name)
    return Names([socket.gethostname()], users, [*map(str, folders), os.environ.get("HOME", "")])


def address_spans(text: str) -> Iterator[Span]:
    for pattern in ADDRESSES:
        yield from ((*found.span(), "<address>") for found in pattern.finditer(text))
    yield from ((*found.span(1), "<address>") for found in LID.finditer(text))


def word_spans(text: str, name: str, suffix: str, label: str) -> Iterator[Span]:
    """A host called debian leaves Debian alone."""
    forms = "|".join(map(re.escape, (name, name.lower(), name.upper())))
    for found in re.finditer(rf"(?<![A-Za-z0-9])(?:{forms})(?![A-Za-z0-9]){suffix}", text):
        yield *found.span(), label


def name_spans(text: str, names: Names) -> Iterator[Span]:
    for host in set(names.hosts):
        for part in filter(None, host.split(".", 1)):
            yield from word_spans(text, part, DOMAIN, "<host>")
    for user in set(names.users) - {""}:
        yield from word_spans(text, user, "", "<user>")
    for folder in set(names.folders) - {"", "/"}:
        yield from word_spans(text, folder, "", "<folder>")
    yield from ((*found.span(1), "<user>") for found in HOME.finditer(text))


def redact(text: str, names: Names, is_version: bool = False) -> str:
    """A version may look like an address, as Broadcom's firmware 218.0.153.0 does."""
    spans = [*name_spans(text, names), *(() if is_version else address_spans(text))]
    pieces, done = [], 0
    # All are found before any is replaced, since one may be part of another.
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            pieces += [text[done:start], label]
        done = max(done, end)
    return "".join(pieces) + text[done:]
