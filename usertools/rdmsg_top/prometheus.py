# SPDX-License-Identifier: BSD-3-Clause
"""A sample in Prometheus's text format."""

from .model import CONN_GAUGES, CONN_TOTALS, SECOND, Place, PlacedConn, Process, places, ranked
from .words import printable

WORKER_STATES = ["polling", "stopped", "failed"]


def escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\")


def labels(**values: int | str) -> str:
    quoted = {name: escaped(str(value)).replace('"', '\\"') for name, value in values.items()}
    return ",".join(f'{name}="{value}"' for name, value in quoted.items())


def process_labels(process: Process) -> str:
    return labels(pid=process.pid, program=process.program, file_prefix=process.file_prefix)


def worker_labels(place: Place) -> str:
    own = labels(engine=place.engine.id, worker=place.worker.id)
    return f"{process_labels(place.process)},{own}"


class Families:
    """The format wants each metric's samples together, under one description."""

    def __init__(self) -> None:
        self.lines: dict[str, list[str]] = {}

    def add(self, name: str, kind: str, about: str, where: str, value: float) -> None:
        if name.endswith("_ns"):
            name, value = name.removesuffix("_ns") + "_seconds", value / SECOND
            about = about.replace("Nanoseconds", "Seconds")
        name = f"rdmsg_{name}_total" if kind == "counter" else f"rdmsg_{name}"
        if name not in self.lines:
            self.lines[name] = [f"# HELP {name} {escaped(about)}",
                                f"# TYPE {name} {'counter' if kind == 'counter' else 'gauge'}"]
        self.lines[name].append(f"{name}{{{where}}} {value}")

    def add_process(self, process: Process) -> None:
        where = process_labels(process)
        self.add("up", "gauge", "Whether the process answered", where, int(not process.problem))
        for engine in process.engines:
            own = labels(engine=engine.id, driver=engine.driver, device=engine.device,
                         version=engine.version)
            self.add("engine_info", "gauge", "An engine that is open", f"{where},{own}", 1)

    def add_worker(self, place: Place) -> None:
        where, worker = worker_labels(place), place.worker
        for state in dict.fromkeys([*WORKER_STATES, worker.state]):
            self.add("worker_state", "gauge", "Whether the worker is in this state",
                     f"{where},{labels(state=state)}", int(state == worker.state))
        self.add("worker_since_poll_ns", "gauge", "Time since the worker last polled", where,
                 worker.since_poll_ns)
        for name, value in worker.counters.items():
            self.add(f"worker_{name}", *place.engine.counters[name], where, value)
        for reason, value in worker.drops.items():
            self.add("worker_dropped_packets", "counter", "Packets dropped, by reason",
                     f"{where},{labels(reason=reason)}", value)

    def add_conn(self, placed: PlacedConn) -> None:
        texts, figures = placed.conn.texts, placed.conn.figures
        where = f"{worker_labels(placed.place)},{labels(conn=texts['id'])}"
        own = labels(**{key: value for key, value in texts.items() if key != "id"})
        self.add("conn_info", "gauge", "A connection, and why it is stalled", f"{where},{own}", 1)
        path = placed.conn.path
        self.add("conn_path_info", "gauge", "A connection's device, and why it has no better one",
                 f"{where},{labels(device=path['device'], why=path['why'])}", 1)
        self.add("conn_encrypted", "gauge", "Whether it is encrypted, and which key its peer has",
                 f"{where},{labels(psk_id=path['psk_id'])}", int(placed.conn.encrypted))
        for kind, table in ("counter", CONN_TOTALS), ("gauge", CONN_GAUGES):
            for name, about in table.items():
                self.add(f"conn_{name}", kind, about, where, figures[name])


def render(processes: list[Process], order: str, top: int | None) -> str:
    families = Families()
    for process in processes:
        families.add_process(process)
    for place in places(processes):
        families.add_worker(place)
    for placed in ranked(processes, order)[:top]:
        families.add_conn(placed)
    return "".join(f"{line}\n" for lines in families.lines.values() for line in lines)
