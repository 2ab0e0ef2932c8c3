# SPDX-License-Identifier: BSD-3-Clause
"""The TCP connection between two hosts, on which one asks the other to listen for each job.

Each message is a line of JSON. A job is asked for by its name, so no command crosses.
"""

import errno
import json
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from rdmsg_doctor.command import BadUsage

from .child import Failed
from .path import End, Path, choose_pair
from .redact import Names
from .report import Check, Part
from .server import LocalServer, Offer
from .session import Session

DEFAULT_PORT = 7399
GREETING = "rdmsg hardware 2"
LONGEST_LINE = 1 << 24
GREETING_SECONDS = 10
DIAL_SECONDS = 900  # the other host may still be installing and building


class Lost(Exception):
    """The other host has gone, or makes no sense."""


@contextmanager
def talking() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Lost(f"the other host was lost ({error.strerror or 'no answer'})") from None
    except (ValueError, LookupError, TypeError):
        raise Lost("the other end is not this version of try-hardware") from None


class Line:
    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.reader = connection, connection.makefile("rb")
        # A host that has crashed is noticed within two minutes.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL:
            connection.setsockopt(socket.IPPROTO_TCP, option, 10)

    def own_address(self) -> str:
        return str(self.connection.getsockname()[0])

    def send(self, **message: Any) -> None:
        """The other host reads nothing until its own checks are done."""
        self.connection.settimeout(None)
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float | None = None) -> dict[str, Any]:
        self.connection.settimeout(seconds)
        line = self.reader.readline(LONGEST_LINE)
        if not line:
            raise OSError(errno.EPIPE, "it has ended")
        return dict(json.loads(line))

    def greet(self, session: Session) -> None:
        self.send(greeting=GREETING, names=asdict(session.report.names))

    def await_greeting(self, session: Session, seconds: float) -> None:
        """Either end's output may name the other."""
        message = self.receive(seconds)
        if message["greeting"] != GREETING:
            raise ValueError
        session.report.names.add(Names(**message["names"]))


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except OSError as error:
        raise BadUsage(f"This host cannot listen on {host}, port {port} ({error.strerror}): give "
                       "--listen one of its own addresses, with :PORT for another port.") from None


def accept(session: Session, listener: socket.socket) -> Line:
    host, port = listener.getsockname()[:2]
    address = host if port == DEFAULT_PORT else f"[{host}]:{port}" if ":" in host else (
        f"{host}:{port}")
    session.say(f"Waiting for the other host to run this with --connect {address}")
    with listener:
        while True:
            connection = listener.accept()[0]
            try:
                with talking():
                    line = Line(connection)
                    line.await_greeting(session, GREETING_SECONDS)
                    line.greet(session)
                return line
            except Lost as lost:
                session.say(f"A caller was dropped: {lost}.")
                connection.close()


def dial(session: Session, host: str, port: int) -> Line:
    session.say(f"Waiting for {host} to run this with --listen, and to finish building.")
    deadline = time.monotonic() + DIAL_SECONDS
    while True:
        try:
            line = Line(socket.create_connection((host, port), session.patience))
            break
        except OSError as error:
            if not isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                raise Lost(f"TCP port {port} of the other host cannot be reached "
                           f"({error.strerror or 'no answer'}): check the address and the "
                           "firewall") from None
        time.sleep(0.2)
    with talking():
        line.greet(session)
        line.await_greeting(session, DIAL_SECONDS)
    return line


@contextmanager
def agreeing(line: Line) -> Iterator[None]:
    """Both hosts go on after a failure here, and neither must then wait for the other."""
    try:
        with talking():
            yield
    except Lost:
        with suppress(OSError):
            line.connection.shutdown(socket.SHUT_RDWR)
        raise


def agree_as_listener(line: Line, ends: list[End]) -> Path | None:
    """None if either host has no end."""
    with agreeing(line):
        line.send(ends=list(map(asdict, ends)))
        answer = line.receive()["path"]
        path = Path(**answer) if answer else None
        if path and (path.end not in range(len(ends)) or path.cm not in ("", "rdma", "tcp")):
            raise ValueError
        return path


def agree_as_dialler(line: Line, ends: list[End]) -> Path | None:
    """None if either host has no end."""
    with agreeing(line):
        theirs = [End(**end) for end in line.receive()["ends"]]
        far, near = choose_pair(theirs, ends) if theirs and ends else (None, None)
        line.send(path=far and asdict(far))
        return near


def serve(session: Session, line: Line, part: Part, server: LocalServer | None) -> tuple[str, bool]:
    """Returns the whole report, and whether all was well."""
    with talking():
        line.send(part=asdict(part), offer=server and asdict(server.offer))
        session.say("The other host now runs the jobs, once its own checks are done.")
        while "report" not in (request := line.receive()):
            if server is None:
                raise ValueError
            try:
                if "start" in request:
                    session.begin("{}/{}".format(*request["start"]))
                    line.send(result=server.start(*request["start"]))
                else:
                    line.send(result=server.stop(request["stop"]))
            except Failed as failed:
                line.send(failed=[failed.text, failed.output])
        return str(request["report"]), bool(request["is_well"])


def await_part(session: Session, line: Line) -> tuple[Part, Offer | None]:
    session.begin("the other host's own checks")
    with talking():
        message = line.receive()
        part = Part(**message["part"])
        part.checks = [Check(**check) for check in message["part"]["checks"]]
        return part, message["offer"] and Offer(**message["offer"])


class RemoteServer:
    def __init__(self, session: Session, line: Line, offer: Offer) -> None:
        self.session, self.line, self.offer = session, line, offer

    def ask(self, **request: Any) -> Any:
        with talking():
            self.line.send(**request)
            answer = self.line.receive(3 * self.session.patience + GREETING_SECONDS)
            if "failed" in answer:
                raise Failed(*answer["failed"])
            return answer["result"]

    def start(self, job: str, program: str, count: int) -> int:
        return int(self.ask(start=[job, program, count]))

    def stop(self, is_due: bool) -> str:
        return str(self.ask(stop=is_due))
