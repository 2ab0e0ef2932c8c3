# SPDX-License-Identifier: BSD-3-Clause
"""The programs in doc/examples, between two processes."""

import fcntl
import os
import shlex
from pathlib import Path

import pytest

from conftest import DEADLINE, says, wait_until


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


def storage_peer(sh, command, own, other):
    """Returns once it listens. Its output is a full pipe, so it dials only when that is read."""
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1))
    app = sh(f"{command} NAME-{own} NAME-{other}", stdout=writer)
    os.close(writer)
    wait_until(lambda: f"{sh.name}-{own}".encode() in Path("/proc/net/unix").read_bytes())
    return app, open(reader)


def starting(word, lines):
    return [line for line in lines if line.startswith(word)]


@pytest.mark.parametrize("dev, at_once, remark", [
    ("shm", False, None),
    # Chance decides whose dial wins.
    *[("shm", True, "the dials crossed")] * 3,
    ("shm,resume=on,fault_cut=each:20", True, "resumed"),
])
def test_storage(sh, example, threads, dev, at_once, remark):
    storage = f"{example('storage')} -- {dev}"
    server, output = storage_peer(sh, f"{storage} server", "left", "right")
    early = None if at_once else threads.submit(output.read)
    client, other = storage_peer(sh, f"{storage} client", "right", "left")
    texts = [early or threads.submit(output.read), threads.submit(other.read)]
    client.exits(0)
    server.exits(0)
    served, used = (text.result(DEADLINE).strip().splitlines() for text in texts)

    sizes = [4096 << i for i in range(11)]
    assert starting("stored", served) == [f"stored {size} bytes" for size in sizes]
    assert starting("put", used) == [f"put and got {size} bytes" for size in sizes]
    assert len(starting("connected", served)) == 1
    assert starting("connected", served) == starting("connected", used)
    assert remark is None or remark in served + used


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
