# SPDX-License-Identifier: BSD-3-Clause
"""Watches a running rdmsg-cat with dpdk-telemetry.py, and reads its trace with babeltrace2."""

import json
import re
from subprocess import PIPE

from conftest import wait_until

TRACE_LINE = re.compile(
    r"rdmsg\.conn\.(\w+): .*engine = (\w+), conn = (\w+), qp = (\w+), worker = (\w+), "
    r'detail = "(.*)" }$', re.M)


def test_a_connection_shows_in_telemetry_and_in_the_trace(me, home):
    def ask(question):
        output = me("dpdk-telemetry.py", stdin=PIPE).exits(0, f"{question}\nquit\n".encode()).output
        return json.loads(output)[question.split(",")[0]]

    def conns():
        return list(ask("/rdmsg/conns,1,1")["conns"].values())

    server = me.listening(f"rdmsg-cat --telemetry --trace=rdmsg.conn --trace-dir={home}/trace -- "
                          "--listen NAME")
    client = me("rdmsg-cat --connect NAME", stdin=PIPE)
    client.stdin.write(b"hello\n")
    wait_until(lambda: any(conn["rx_bytes"] == 6 for conn in conns()))
    [conn] = conns()
    assert [conn["state"], conn["local"], conn["peer"]] == [
        "established", me.name, f"pid:{client.pid}"]
    assert ask("/rdmsg/engine,1")["driver"] == "shm"
    client.exits(0)
    server.exits(0)

    text = me(f"babeltrace2 {home}/trace").exits(0).output.decode()
    points = [(step, *(int(number, 0) for number in numbers), detail)
              for step, *numbers, detail in TRACE_LINE.findall(text)]
    # The peer's disconnect may or may not come before this end has seen all that it waits for.
    assert [step for step, *_ in points if step != "faulted"] == [
        "requested", "accepted", "qp_created", "handshake_sent", "established", "finishing",
        "peer_finished", "ending", "drained", "closed"]
    handle = int(conn["id"], 0)
    assert points[0] == ("requested", 1, handle, 0, 1, conn["peer"])
    assert points[-1] == ("closed", 1, handle, conn["qp"], 1, "finished")
