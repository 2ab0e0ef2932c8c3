# SPDX-License-Identifier: BSD-3-Clause
"""A sample as one line of JSON."""

import json
import time
from dataclasses import asdict

from .model import Conn, Engine, Process, Worker, ranked
from .telemetry import Fields


def conn_object(conn: Conn) -> Fields:
    return {**conn.texts, **conn.path, "encrypted": conn.encrypted, **conn.figures,
            "rates": conn.rates, "events": [asdict(event) for event in conn.events]}


def worker_object(worker: Worker) -> Fields:
    return {"id": worker.id, "state": worker.state, "since_poll_ns": worker.since_poll_ns,
            "errors": worker.errors, "counters": worker.counters, "rates": worker.rates,
            "dropped": worker.dropped, "drops": worker.drops, "drop_rates": worker.drop_rates}


def engine_object(engine: Engine) -> Fields:
    return {"id": engine.id, "driver": engine.driver, "device": engine.device,
            "version": engine.version, "workers": list(map(worker_object, engine.workers))}


def process_object(process: Process) -> Fields:
    return {"pid": process.pid, "program": process.program, "file_prefix": process.file_prefix,
            "socket": str(process.socket), "problem": process.problem,
            "engines": list(map(engine_object, process.engines))}


def render(processes: list[Process], order: str, top: int | None) -> str:
    conns = [{"pid": place.process.pid, "engine": place.engine.id, "worker": place.worker.id,
              **conn_object(conn)} for place, conn in ranked(processes, order)[:top]]
    return json.dumps({"time": time.time(), "processes": list(map(process_object, processes)),
                       "conns": conns}) + "\n"
