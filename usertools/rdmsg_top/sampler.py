# SPDX-License-Identifier: BSD-3-Clause
"""Reads the chosen processes, any part of which may vanish meanwhile."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .model import (CONN_GAUGES, CONN_TEXTS, CONN_TOTALS, PATH_TEXTS, Conn, Counter, Engine, Event,
                    Process, Worker, add_rates)
from .telemetry import BadReply, Client, Fields, Gone, fields_of, ids, number, own_sockets, text

# Each costs a request, and a storm can trouble every connection at once.
MAX_HISTORIES = 64
MAX_READERS = 32


def read_conn(fields: Fields) -> Conn:
    return Conn({key: text(fields, key) for key in CONN_TEXTS},
                {key: number(fields, key) for key in [*CONN_TOTALS, *CONN_GAUGES]},
                number(fields, "sampled_ns"),
                {key: text(fields, key) if key in fields else "" for key in PATH_TEXTS},
                fields.get("quiet") == 1, fields.get("encrypted") == 1)


def read_event(fields: Fields) -> Event:
    return Event(text(fields, "event"), text(fields, "detail"), number(fields, "count"),
                 number(fields, "age_ns"))


def read_conns(client: Client, engine: int, worker: int) -> list[Conn]:
    conns = [read_conn(fields) for fields in client.table("conns", engine, worker).values()]
    for conn in [conn for conn in conns if conn.texts["state"] != "established"][:MAX_HISTORIES]:
        with suppress(Gone):
            events = fields_of(client.ask("conn", engine, worker, conn.texts["id"])).get("events")
            conn.events = [read_event(fields_of(event)) for event in fields_of(events).values()]
    return conns


def read_drops(worker: Fields) -> dict[str, int]:
    """Only the worker of a packet link has any."""
    drops = fields_of(worker.get("drops", {}))
    return {reason: number(drops, reason) for reason in drops}


def read_engine(client: Client, engine_id: int, with_conns: bool) -> Engine:
    pages = list(client.pages("engine", engine_id))
    counters = {name: Counter(text(row, "kind"), text(row, "help"))
                for name, row in client.table("counters", engine_id).items()}
    if not all(re.fullmatch(r"\w+", name, re.ASCII) for name in counters):
        raise BadReply
    engine = Engine(engine_id, text(pages[0], "driver"), text(pages[0], "device"),
                    text(pages[0], "version"), text(pages[0], "incarnation"), counters, [])
    for worker_id in (each for page in pages for each in ids(page.get("workers"))):
        with suppress(Gone):
            fields = fields_of(client.ask("worker", engine_id, worker_id))
            engine.workers.append(Worker(
                worker_id, text(fields, "state"), number(fields, "since_poll_ns"),
                number(fields, "now_ns"),
                {name: number(fields, name) for name in counters if name in fields},
                read_conns(client, engine_id, worker_id) if with_conns else [],
                drops=read_drops(fields)))
    return engine


def program_of(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/comm").read_text(errors="backslashreplace").removesuffix("\n")
    except OSError:
        return ""


@dataclass
class Sampler:
    pid: int | None
    file_prefix: str | None
    socket: Path | None
    timeout: float
    with_conns: bool
    last: list[Process] = field(default_factory=list)

    @property
    def has_filter(self) -> bool:
        return (self.pid, self.file_prefix, self.socket) != (None, None, None)

    def likely_pid(self, path: Path) -> int:
        """For a process that has been stopped for so long that its socket takes no more calls."""
        if named := re.fullmatch(r"rdmsg-pid(\d+)", path.parent.name):
            return int(named[1])
        return next((process.pid for process in self.last if process.socket == path), 0)

    def fill(self, process: Process) -> None:
        with Client(self.timeout) as client:
            process.pid = client.open(process.socket)
            if process.pid != 0 and self.pid not in (None, process.pid):
                raise Gone
            process.program = program_of(process.pid)
            own_pid = number(client.receive(), "pid")
            process.pid = process.pid or own_pid
            for engine_id in ids(client.ask("engines")):
                with suppress(Gone):
                    process.engines.append(read_engine(client, engine_id, self.with_conns))

    def read(self, path: Path) -> Process | None:
        process = Process(path, self.likely_pid(path))
        try:
            self.fill(process)
        except (Gone, FileNotFoundError, ConnectionRefusedError):
            return None
        except (TimeoutError, BlockingIOError):
            process.program = program_of(process.pid)
            process.problem = "It does not answer: resume it if it is stopped, or raise --timeout."
        except ConnectionError:
            process.problem = "It hung up: if it still runs, close some of its telemetry clients."
        except BadReply:
            process.problem = "Its reply makes no sense: use the rdmsg-top of its release."
        except OSError as error:
            process.problem = (f"Its socket cannot be used ({error.strerror or error}): check the "
                               "path, and run as the user that owns it.")
        wanted = self.has_filter or process.engines or process.problem
        return process if wanted and self.pid in (None, process.pid) else None

    def sample(self) -> list[Process]:
        """With rates since the last one. Processes that do not answer wait side by side."""
        paths = [self.socket] if self.socket else [
            path for path in own_sockets() if self.file_prefix in (None, path.parent.name)]
        with ThreadPoolExecutor(MAX_READERS) as readers:
            processes = [process for process in readers.map(self.read, paths) if process]
        processes.sort(key=lambda process: process.pid)
        add_rates(processes, self.last)
        self.last = processes
        return processes
