# SPDX-License-Identifier: BSD-3-Clause
"""A sample as lines of text, for a screen or a pipe."""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from .model import (ERROR_KINDS, ERRORS, SECOND, Conn, Place, PlacedConn, Process, Rates, Worker,
                    places, ranked)
from .table import Column, lay_out
from .telemetry import runtime_folder
from .words import counted, duration, printable, quantity

FIGURE = 6


class Look(Enum):
    PLAIN = auto()
    TITLES = auto()
    TROUBLE = auto()


class Line(NamedTuple):
    text: str
    look: Look = Look.PLAIN


def name_of(place: Place) -> str:
    return f"{place.process.pid}/{place.engine.id}/{place.worker.id}"


def rate(rates: Rates | None, *names: str) -> str:
    return quantity(None if rates is None else sum(rates.get(name, 0) for name in names))


def state_of(worker: Worker) -> str:
    if worker.state == "stopped" and worker.counters.get("polls"):
        return f"stopped {duration(worker.since_poll_ns)}"
    return worker.state


def conn_state_of(conn: Conn) -> str:
    return "quiet" if conn.quiet and conn.texts["state"] == "established" else conn.texts["state"]


def stalls_of(worker: Worker) -> str:
    return rate(worker.rates, *(name for name in worker.counters if name.startswith("stalls_")))


def stall_of(conn: Conn) -> str:
    stall = conn.texts["stall"]
    return "-" if stall == "none" else f"{stall} {duration(conn.figures['stall_ns'])}"


def key_of(conn: Conn) -> str:
    psk_id = conn.path["psk_id"]
    return psk_id and f"{psk_id} {'encrypted' if conn.encrypted else 'clear'}"


def last_event(conn: Conn) -> str:
    return f"{conn.events[-1].event} {conn.events[-1].detail}".strip() if conn.events else ""


def worker_rate(title: str, spare: int, *names: str) -> Column[Place]:
    return Column(title, lambda row: rate(row.worker.rates, *names), spare, least=FIGURE)


def conn_rate(title: str, spare: int, name: str) -> Column[PlacedConn]:
    return Column(title, lambda row: rate(row.conn.rates, name), spare, least=FIGURE)


WORKER_COLUMNS: list[Column[Place]] = [
    Column("WORKER", name_of, align="<"),
    Column("PROGRAM", lambda row: row.process.program, 5, "<"),
    Column("DRIVER", lambda row: row.engine.driver, 10, "<"),
    Column("STATE", lambda row: state_of(row.worker), align="<"),
    Column("CONNS", lambda row: str(row.worker.counters.get("conns", 0)), 3),
    Column("STALLED", lambda row: str(row.worker.counters.get("conns_stalled", 0)), 6),
    worker_rate("TX/s", 1, "tx_messages"),
    worker_rate("TXB/s", 4, "tx_bytes"),
    worker_rate("RX/s", 1, "rx_messages"),
    worker_rate("RXB/s", 4, "rx_bytes"),
    worker_rate("OPS/s", 9, "reads", "writes"),
    worker_rate("OPB/s", 8, "op_bytes"),
    worker_rate("BUSY/s", 7, "busy_polls"),
    worker_rate("IDLE/s", 11, "idle_polls"),
    Column("STALLS/s", lambda row: stalls_of(row.worker), 2),
    Column("ERRORS", lambda row: quantity(row.worker.errors)),
]
# Shown only where there is a packet link.
DROP_COLUMNS: list[Column[Place]] = [
    Column("DROPS/s", lambda row: rate(row.worker.drop_rates, *row.worker.drops), 2),
    Column("DROPPED", lambda row: quantity(row.worker.dropped)),
]

CONN_COLUMNS: list[Column[PlacedConn]] = [
    Column("WORKER", lambda row: name_of(row.place), align="<"),
    Column("CONNECTION", lambda row: row.conn.texts["id"], 9, "<"),
    Column("PEER", lambda row: row.conn.texts["peer"], 2, "<"),
    Column("DEVICE", lambda row: row.conn.path["device"], 2, "<"),
    Column("KEY", lambda row: key_of(row.conn), 4, "<"),
    Column("STATE", lambda row: conn_state_of(row.conn), 3, "<"),
    Column("STALL", lambda row: stall_of(row.conn), align="<", least=len("credit 999ms")),
    conn_rate("TX/s", 4, "tx_messages"),
    conn_rate("TXB/s", 1, "tx_bytes"),
    conn_rate("RX/s", 4, "rx_messages"),
    conn_rate("RXB/s", 1, "rx_bytes"),
    Column("CREDITS", lambda row: str(row.conn.figures["tx_credits"]), 8),
    Column("SILENT", lambda row: duration(row.conn.figures["silent_ns"]), 5),
    Column("AGE", lambda row: duration(row.conn.figures["age_ns"]), 6, least=FIGURE),
    Column("LAST EVENT", lambda row: last_event(row.conn), 7, "<"),
    Column("WHY NO BETTER DEVICE", lambda row: row.conn.path["why"], 8, "<"),
]


def worker_is_troubled(worker: Worker) -> bool:
    return worker.state in ("stopped", "failed") or any(
        (worker.rates or {}).get(name) for name in ERRORS + ERROR_KINDS) or any(
        (worker.drop_rates or {}).values())


def conn_is_troubled(conn: Conn) -> bool:
    return conn_state_of(conn) in ("interrupted", "quiet") or conn.figures["stall_ns"] >= SECOND


def summary(processes: list[Process], workers: list[Place]) -> Line:
    conns, stalled = (sum(place.worker.counters.get(name, 0) for place in workers)
                      for name in ["conns", "conns_stalled"])
    dropped = sum(place.worker.dropped for place in workers)
    return Line(f"{counted(len(processes), 'process', 'es')}, {counted(len(workers), 'worker')}, "
                f"{counted(conns, 'connection')}, {stalled} stalled, "
                f"{counted(sum(place.worker.errors for place in workers), 'error')}"
                + (f", {dropped} dropped" if dropped else ""))


def notes(processes: list[Process]) -> list[Line]:
    lines = [Line(f"{process.pid or process.socket} {process.program}: "
                  f"{process.problem or 'It has no engine open.'}", Look.TROUBLE)
             for process in processes if process.problem or not process.engines]
    for place in places(processes):
        counters, drops = place.worker.counters, place.worker.drops
        if errors := [f"{name} {counters[name]}" for name in ERRORS + ERROR_KINDS
                      if counters.get(name)]:
            lines.append(Line(f"{name_of(place)}: {', '.join(errors)}"))
        if reasons := [f"{reason} {count}" for reason, count in drops.items() if count]:
            lines.append(Line(f"{name_of(place)}: {', '.join(reasons)}"))
        paths = Counter((conn.path["device"], conn.path["why"]) for conn in place.worker.conns)
        lines += [Line(f"{name_of(place)}: {counted(count, 'connection')} on {device} ({why})")
                  for (device, why), count in paths.items() if why]
    return lines


def looks(table: list[str], troubled: list[bool]) -> list[Line]:
    return [Line(table[0], Look.TITLES), *(Line(text, Look.TROUBLE if bad else Look.PLAIN)
                                           for text, bad in zip(table[1:], troubled))]


def at_most(lines: list[Line], room: int | None) -> list[Line]:
    if room is None or len(lines) <= room:
        return lines
    kept = max(room - 1, 1)
    return [*lines[:kept], Line(f"... and {len(lines) - kept} more")]


def worker_lines(workers: list[Place], width: int | None, room: int | None) -> list[Line]:
    if room is not None and len(workers) >= room:
        workers = sorted(workers, key=lambda place: not worker_is_troubled(place.worker))
    columns = WORKER_COLUMNS + DROP_COLUMNS * any(place.worker.drops for place in workers)
    return at_most(looks(lay_out(columns, workers, width),
                         [worker_is_troubled(place.worker) for place in workers]), room)


def conn_lines(conns: list[PlacedConn], order: str, shown: int, width: int | None) -> list[Line]:
    rows = conns[:max(shown, 0)]
    return [Line(f"{len(rows)} of {counted(len(conns), 'connection')}, by {order}"),
            *looks(lay_out(CONN_COLUMNS, rows, width),
                   [conn_is_troubled(row.conn) for row in rows])]


def render(processes: list[Process], order: str, top: int | None, width: int | None = None,
           height: int | None = None) -> list[Line]:
    """On a screen, workers get up to half of the lines and notes a sixth."""
    workers, conns = list(places(processes)), ranked(processes, order)
    lines = [summary(processes, workers)]
    if not processes:
        lines += [Line(""), Line("No process with an rdmsg engine was found."),
                  Line(f"This user's telemetry sockets are in {runtime_folder()}.")]
    if workers:
        lines += [Line(""), *worker_lines(workers, width, height and height // 2)]
    lines += at_most(notes(processes), height and height // 6)
    if conns:
        shown = len(conns) if height is None else height - len(lines) - 3
        lines += [Line(""), *conn_lines(conns, order, min(shown, top or shown), width)]
    return [Line(printable(line.text)[:width], line.look) for line in lines[:height]]
