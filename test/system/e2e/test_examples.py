# SPDX-License-Identifier: BSD-3-Clause
"""The programs in doc/examples, between two processes."""

import re
import shlex
import time
from signal import SIGCONT, SIGINT, SIGSTOP

from conftest import says, wait_until


def test_echo(sh, example):
    echo = f"{example('echo')} --"
    # More than a connection holds at once, so that the client meets EAGAIN.
    words = ["", "x" * 1024] + [f"word {i}" for i in range(2000)]
    assert "Nobody is listening" in sh(f"{echo} shm connect NAME").exits(1).said
    # The server may hold one message and has few credits to send with, so it meets EAGAIN too.
    server = sh(f"{echo} shm,tx_cap=1 listen NAME")
    assert any(b"listening on" in line for line in server.stdout)
    for dev in "shm", "shm,window=16":
        client = sh(f"{echo} {dev} connect NAME {shlex.join(words)}")
        assert client.exits(0).output.decode().splitlines() == words
    server.terminate()
    server.exits(0)


class Store:
    """Three servers, and a client that has begun to load them."""

    def __init__(self, sh, command, dev, addresses):
        self.start = lambda words: sh(f"""sh -c 'exec "$@" >&2' - {command} -- {dev} {words}""")
        self.servers = [self.serve(address) for address in addresses]
        self.addresses = [re.search(r"listening on (\S+)", app.said)[1] for app in self.servers]
        self.client = says(self.start(" ".join(self.addresses)), "200 operations")

    def serve(self, address):
        return says(self.start(address), "listening on")

    def reports(self, server):
        return re.findall(rf"^{re.escape(self.addresses[server])} is (\w+)", self.client.said, re.M)


NAMES = ["NAME-a", "NAME-b", "NAME-c"]


def test_storage_outlives_a_death_and_a_stall(sh, example):
    storage = example("storage")
    # Both at once, so that they share the wait.
    stores = [Store(sh, storage, "shm", NAMES), Store(sh, storage, "tcp", ["127.0.0.1:0"] * 3)]
    for store in stores:
        store.servers[2].send_signal(SIGSTOP)
    past_the_engines_timeout = time.monotonic() + 6
    # The third server misses these puts, and the first takes its copies with it.
    goals = [store.client.said.count("operations") + 2 for store in stores]
    for store, goal in zip(stores, goals):
        wait_until(lambda: store.client.said.count("operations") >= goal)
        store.servers[0].kill()
    for store in stores:
        says(store.client, "no quorum").send_signal(SIGINT)
        says(store.client, "is quiet")
    time.sleep(max(0, past_the_engines_timeout - time.monotonic()))
    for store in stores:
        store.servers[2].send_signal(SIGCONT)
    for store in stores:
        assert "audited 128 objects: 0 gets were wrong" in store.client.exits(0).said
        dead, healthy, stalled = map(store.reports, range(3))
        # A dial that meets the dying process may fail for another reason than the later ones.
        assert dead[0] == "down" and set(dead[1:]) == {"unreachable"}
        assert healthy == [] and stalled == ["quiet", "back"], store.client.said
        for server in store.servers[1:]:
            server.send_signal(SIGINT)
            server.exits(0)


def test_storage_audit_fails_when_every_copy_is_lost(sh, example):
    store = Store(sh, example("storage"), "shm", NAMES)
    for server in store.servers:
        server.kill()
        server.wait()
    store.client.send_signal(SIGINT)
    for address in store.addresses:
        store.serve(address)
    wrong = re.search(r"audited 128 objects: (\d+) gets", store.client.exits(1).said)[1]
    # More than the 16 that may have been under way before the audit.
    assert int(wrong) > 16


def test_tap_outlives_its_collector_and_gets_every_frame_back(sh, example):
    program = example("tap")
    collector = says(sh(f"{program} -- shm collect NAME"), "listening on")
    tap = sh(f"{program} --vdev net_null0,size=1500 -- shm tap NAME")
    assert {collector.stdout.readline() for _ in range(1000)} == {b"port 0: 512 of 1500 bytes\n"}
    collector.kill()
    says(tap, sh.name).terminate()
    lines = tap.exits(0).output.decode().splitlines()
    count = {name: int(value) for name, value in map(str.split, lines)}
    assert count["forwarded"] == count["tx_offered"] > count["tx_packets"] >= 1000
