#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Watches a running rdmsg-cat with dpdk-telemetry.py, and reads its trace with babeltrace2."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid

DEADLINE = 120
TRACE_LINE = re.compile(
    r"rdmsg\.conn\.(\w+): .*engine = (\w+), conn = (\w+), qp = (\w+), worker = (\w+), "
    r'detail = "(.*)" }$', re.M)


def ask(question):
    """Returns None while there is no socket yet."""
    tool = subprocess.run(["dpdk-telemetry.py"], input=question + "\n", capture_output=True,
                          text=True, timeout=DEADLINE)
    replies = [line for line in tool.stdout.splitlines() if line.startswith('{"/rdmsg/')]
    return json.loads(replies[0])[question.split(",")[0]] if replies else None


def await_connection(received):
    deadline = time.monotonic() + DEADLINE
    while True:
        for conn in (ask("/rdmsg/conns,1,1") or {}).get("conns", {}).values():
            if conn["rx_bytes"] == received:
                return conn
        assert time.monotonic() < deadline, "telemetry never showed the bytes"


def converse(cat, folder, name, apps):
    """Returns what telemetry said of the listener's connection."""
    apps.append(subprocess.Popen(
        [cat, "--telemetry", "--trace=rdmsg.conn", f"--trace-dir={folder}/trace", "--",
         "--listen", name],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
    assert any(b"listening on" in line for line in apps[0].stderr)
    apps.append(subprocess.Popen([cat, "--connect", name], stdin=subprocess.PIPE, bufsize=0))
    apps[1].stdin.write(b"hello\n")
    conn = await_connection(6)
    assert (conn["state"], conn["local"]) == ("established", name), conn
    assert conn["peer"] == f"pid:{apps[1].pid}", conn
    assert ask("/rdmsg/engine,1")["driver"] == "shm"
    apps[1].stdin.close()
    assert [app.wait(DEADLINE) for app in apps] == [0, 0]
    return conn


def check_trace(folder, conn):
    text = subprocess.run(["babeltrace2", f"{folder}/trace"], stdout=subprocess.PIPE, text=True,
                          check=True, timeout=DEADLINE).stdout
    points = [(step, *(int(number, 0) for number in numbers), detail)
              for step, *numbers, detail in TRACE_LINE.findall(text)]
    # The peer's disconnect may or may not come before this end has seen all that it waits for.
    steps = [point[0] for point in points if point[0] != "faulted"]
    assert steps == ["requested", "accepted", "qp_created", "handshake_sent", "established",
                     "finishing", "peer_finished", "ending", "drained", "closed"], text
    handle = int(conn["id"], 0)
    assert points[0] == ("requested", 1, handle, 0, 1, conn["peer"]), text
    assert points[-1] == ("closed", 1, handle, conn["qp"], 1, "finished"), text


def main():
    apps = []
    with tempfile.TemporaryDirectory(prefix="rdmsg-watch-") as folder:
        os.environ["RUNTIME_DIRECTORY"] = folder
        try:
            conn = converse(sys.argv[1], folder, f"watch-{uuid.uuid4().hex}", apps)
        finally:
            for app in apps:
                app.kill()
                app.wait()
        check_trace(folder, conn)


if __name__ == "__main__":
    main()
