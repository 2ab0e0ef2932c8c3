# SPDX-License-Identifier: BSD-3-Clause
"""A telemetry socket that plays a process in states which are slow or hard to bring about."""

import json
import socket
import threading
from contextlib import suppress

PAGE = 35
SECOND = 10 ** 9
COUNTERS = {"polls": "counter", "tx_bytes": "counter", "conns_failed": "counter",
            "timeouts": "counter", "conns": "gauge", "qps_retiring_ns": "gauge"}


class Impostor:
    """Its clock moves 2 s for each caller. Connection N sends N bytes a second."""

    def __init__(self, home, prefix, conns=1, text="plain", **replies):
        self.conns, self.text, self.replies, self.seconds = conns, text, replies, 0
        self.path = home / "dpdk" / prefix / "dpdk_telemetry.v2"
        self.path.parent.mkdir(parents=True)
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(self.path))
        self.listener.listen()
        threading.Thread(target=self.serve, daemon=True).start()

    def conn(self, index):
        stalled = index == 7
        return {"id": hex(index), "state": "interrupted" if stalled else "established",
                "local": "here", "peer": self.text, "stall": "grant" if stalled else "none",
                "stall_ns": 3 * SECOND * stalled, "sampled_ns": self.seconds * SECOND,
                "age_ns": (self.conns - index) * SECOND, "tx_bytes": 10 ** 6 + index * self.seconds,
                **dict.fromkeys(["silent_ns", "tx_messages", "tx_delivered", "rx_messages",
                                 "rx_bytes", "tx_mbufs", "tx_credits", "rx_held", "rx_window",
                                 "ops"], 0)}

    def answer(self, name, *parameters):
        if name in self.replies:
            return self.replies[name]
        if name == "engines":
            return [1, 2]
        if parameters[0] == "2" or parameters[1:2] == ("2",):
            return {"error": "It has gone."}
        if name == "engine":
            return {"driver": "shm", "device": self.text, "version": "1", "incarnation": "0x1",
                    "workers": [1, 2]}
        if name == "counters":
            return {"counters": {name: {"kind": kind, "help": self.text}
                                 for name, kind in COUNTERS.items()}}
        if name == "worker":
            return {"state": "stopped", "since_poll_ns": 5 * SECOND, "polls": 9, "timeouts": 3,
                    "now_ns": self.seconds * SECOND, "tx_bytes": 10 ** 6 + 1500 * self.seconds,
                    "conns_failed": 3, "conns": self.conns, "qps_retiring_ns": SECOND // 4}
        if name == "conn":
            return {"events": {"4": {"event": "lost", "detail": self.text, "count": 1,
                                     "age_ns": 0}}}
        start = int(parameters[2]) if parameters[2:] else 0
        end = min(start + PAGE, self.conns)
        return {"conns": {hex(index): self.conn(index) for index in range(start, end)},
                **({"next": end} if end < self.conns else {})}

    def serve(self):
        while True:
            with self.listener.accept()[0] as caller, suppress(ConnectionError):
                self.seconds += 2
                caller.send(b'{"pid": 1}')
                while request := caller.recv(1024).decode():
                    command, *parameters = request.split(",")
                    value = self.answer(command.removeprefix("/rdmsg/"), *parameters)
                    caller.send(value if isinstance(value, bytes)
                                else json.dumps({command: value}).encode())
