# SPDX-License-Identifier: BSD-3-Clause
"""One sample of everything that is watched, and what follows from two."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SECOND = 1e9

CONN_TEXTS = ["id", "state", "local", "peer", "stall"]
PATH_TEXTS = ["device", "why", "psk_id"]  # which an earlier release does not have
CONN_TOTALS = {
    "tx_messages": "Messages accepted",
    "tx_bytes": "Bytes of the messages accepted",
    "tx_delivered": "Messages known to have been delivered",
    "rx_messages": "Messages handed out",
    "rx_bytes": "Bytes of the messages handed out",
}
CONN_GAUGES = {
    "stall_ns": "How long it has been stalled",
    "age_ns": "Time since it began",
    "silent_ns": "Time since the peer was heard",
    "tx_mbufs": "Tx mbufs held",
    "tx_credits": "Credits to send with",
    "rx_held": "Receive mbufs held",
    "rx_window": "The receive window",
    "ops": "Reads and writes under way",
}

# The engine's other counters of errors count kinds of these.
ERRORS = ["conns_failed", "interruptions", "handshake_errors", "op_errors", "completion_errors",
          "bad_completions", "post_errors", "drain_timeouts"]
ERROR_KINDS = ["timeouts", "protocol_errors", "retry_errors", "unexpected_flushes",
               "peers_unproven", "tampered"]

Rates = dict[str, float]


@dataclass
class Event:
    event: str
    detail: str
    count: int
    age_ns: int


@dataclass
class Conn:
    texts: dict[str, str]
    figures: dict[str, int]
    sampled_ns: int
    path: dict[str, str] = field(default_factory=dict)
    quiet: bool = False
    encrypted: bool = False
    events: list[Event] = field(default_factory=list)
    rates: Rates | None = None


class Counter(NamedTuple):
    kind: str
    help: str


@dataclass
class Worker:
    id: int
    state: str
    since_poll_ns: int
    now_ns: int
    counters: dict[str, int]
    conns: list[Conn]
    rates: Rates | None = None
    drops: dict[str, int] = field(default_factory=dict)
    drop_rates: Rates | None = None

    @property
    def dropped(self) -> int:
        return sum(self.drops.values())

    @property
    def errors(self) -> int:
        return sum(self.counters.get(name, 0) for name in ERRORS)


@dataclass
class Engine:
    id: int
    driver: str
    device: str
    version: str
    incarnation: str
    counters: dict[str, Counter]
    workers: list[Worker]


@dataclass
class Process:
    socket: Path
    pid: int = 0
    program: str = ""
    problem: str | None = None
    engines: list[Engine] = field(default_factory=list)

    @property
    def file_prefix(self) -> str:
        return self.socket.parent.name


class Place(NamedTuple):
    process: Process
    engine: Engine
    worker: Worker

    @property
    def identity(self) -> tuple[Path, str, int, int]:
        return self.process.socket, self.engine.incarnation, self.engine.id, self.worker.id


class PlacedConn(NamedTuple):
    place: Place
    conn: Conn


def places(processes: list[Process]) -> Iterator[Place]:
    return (Place(process, engine, worker) for process in processes
            for engine in process.engines for worker in engine.workers)


def rates(names: list[str], now: dict[str, int], before: dict[str, int], ns: int) -> Rates:
    scale = SECOND / ns if ns > 0 else 0.0
    return {name: max(now[name] - before.get(name, 0), 0) * scale for name in names}


def add_conn_rates(worker: Worker, before: Worker) -> None:
    known = {conn.texts["id"]: conn for conn in before.conns}
    names = list(CONN_TOTALS)
    for conn in worker.conns:
        old = known.get(conn.texts["id"])
        if old is None:
            conn.rates = rates(names, conn.figures, {}, conn.figures["age_ns"])
        elif conn.sampled_ns == old.sampled_ns and worker.state == "polling":
            conn.rates = old.rates  # the worker has not published since, which is no sign of rest
        else:
            conn.rates = rates(names, conn.figures, old.figures, conn.sampled_ns - old.sampled_ns)


def add_rates(processes: list[Process], before: list[Process]) -> None:
    """By the engines' own clocks, so that a slow read does not skew them."""
    known = {place.identity: place.worker for place in places(before)}
    for place in places(processes):
        worker = place.worker
        if old := known.get(place.identity):
            names = [name for name in worker.counters
                     if place.engine.counters[name].kind == "counter"]
            worker.rates = rates(names, worker.counters, old.counters, worker.now_ns - old.now_ns)
            worker.drop_rates = rates(list(worker.drops), worker.drops, old.drops,
                                      worker.now_ns - old.now_ns)
            add_conn_rates(worker, old)


def both_ways(conn: Conn, unit: str) -> float:
    figures = conn.rates or conn.figures
    return figures[f"tx_{unit}"] + figures[f"rx_{unit}"]


ORDERS: dict[str, Callable[[Conn], tuple[float, ...]]] = {
    "stall": lambda conn: (conn.figures["stall_ns"] // SECOND, both_ways(conn, "bytes"),
                           conn.figures["stall_ns"]),
    "bytes": lambda conn: (both_ways(conn, "bytes"),),
    "messages": lambda conn: (both_ways(conn, "messages"),),
    "silence": lambda conn: (conn.figures["silent_ns"],),
    "age": lambda conn: (conn.figures["age_ns"],),
}


def ranked(processes: list[Process], order: str) -> list[PlacedConn]:
    conns = [PlacedConn(place, conn) for place in places(processes) for conn in place.worker.conns]
    return sorted(conns, key=lambda placed: ORDERS[order](placed.conn), reverse=True)
