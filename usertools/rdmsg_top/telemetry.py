# SPDX-License-Identifier: BSD-3-Clause
"""Finds DPDK's telemetry sockets, and talks to one."""

import json
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Fields = dict[str, Any]

MAX_REPLY = 1 << 18


class Gone(Exception):
    """What was asked for no longer exists, or never did."""


class BadReply(Exception):
    pass


def runtime_folder() -> Path:
    """Where EAL makes a folder for each file prefix."""
    usual = "/var/run" if os.getuid() == 0 else os.environ.get("XDG_RUNTIME_DIR", "/tmp")
    return Path(os.environ.get("RUNTIME_DIRECTORY") or usual) / "dpdk"


def own_sockets() -> list[Path]:
    found = []
    with suppress(OSError):
        for folder in sorted(runtime_folder().iterdir()):
            with suppress(OSError):
                # Only its true owner may do this. In a user namespace, strangers can show as us.
                os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOATIME))
                found += [path for path in sorted(folder.glob("dpdk_telemetry.v2*"))
                          if path.lstat().st_uid == os.getuid()]
    return found


def fields_of(value: Any) -> Fields:
    if not isinstance(value, dict):
        raise BadReply
    return value


def number(fields: Fields, key: str) -> int:
    value = fields.get(key)
    if not isinstance(value, int) or isinstance(value, bool) or not 0 <= value < 1 << 64:
        raise BadReply
    return value


def text(fields: Fields, key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str):
        raise BadReply
    return value


def ids(value: Any) -> list[int]:
    if not isinstance(value, list) or not all(isinstance(item, int) for item in value):
        raise BadReply
    return value


class Client(socket.socket):
    def __init__(self, timeout: float) -> None:
        super().__init__(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.settimeout(timeout)

    def open(self, path: Path) -> int:
        """Returns the pid, which the kernel knows even if the process is stopped; 0 if hidden."""
        self.connect(str(path))
        layout = struct.Struct("iII")
        return int(layout.unpack(
            self.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size))[0])

    def receive(self) -> Fields:
        reply = self.recv(MAX_REPLY)
        if not reply:
            raise ConnectionResetError
        try:
            return fields_of(json.loads(reply.decode(errors="backslashreplace"), strict=False))
        except (ValueError, RecursionError) as error:
            raise BadReply from error

    def ask(self, name: str, *parameters: int | str) -> Any:
        command = f"/rdmsg/{name}"
        self.send(",".join(map(str, [command, *parameters])).encode(errors="replace"))
        value = self.receive().get(command)
        if value is None or isinstance(value, dict) and "error" in value:
            raise Gone
        return value

    def pages(self, name: str, *parameters: int) -> Iterator[Fields]:
        page, start = fields_of(self.ask(name, *parameters)), 0
        yield page
        while "next" in page:
            if number(page, "next") <= start:
                raise BadReply
            start = page["next"]
            page = fields_of(self.ask(name, *parameters, start))
            yield page

    def table(self, name: str, *parameters: int) -> dict[str, Fields]:
        return {key: fields_of(row) for page in self.pages(name, *parameters)
                for key, row in fields_of(page.get(name)).items()}
