# SPDX-License-Identifier: BSD-3-Clause
"""Real processes that are killed or stopped, under a timeout that no test could outwait."""

import os
import signal
import time
from subprocess import PIPE

import pytest

from conftest import listen, wait_until
from hosts import SERVER, two_hosts


def greet(server, client):
    client.stdin.write(b"hello\n")
    assert server.stdout.readline() == b"hello\n"


def cats(there, here, dev, host="127.0.0.1"):
    dev = f"--dev {dev},timeout=1h"
    server, address = listen(there, f"rdmsg-cat {dev}", f"{host}:0", stdin=PIPE)
    client = here(f"rdmsg-cat {dev} --connect {address}", stdin=PIPE)
    greet(server, client)
    return server, client


def fill(app):
    """Types until the app takes no more, and returns how much that was."""
    os.set_blocking(app.stdin.fileno(), False)
    typed, refusals = 0, 0
    while refusals < 20:
        taken = app.stdin.write(bytes(1 << 16)) or 0
        typed, refusals = typed + taken, 0 if taken else refusals + 1
        time.sleep(0 if taken else 0.01)
    return typed


@pytest.mark.parametrize("dev", ["shm", "tcp"])
def test_a_peer_that_is_killed_behind_a_full_window_is_reported(sh, dev):
    server, client = cats(sh, sh, dev, "NAME" if dev == "shm" else "127.0.0.1")
    server.send_signal(signal.SIGSTOP)
    fill(client)
    server.kill()
    wait_until(lambda: client.poll() is not None)
    assert "The peer disconnected" in client.said


def test_a_stopped_process_outlasts_tcps_retry_timeout(sh):
    server, client = cats(sh, sh, "tcp,retry_timeout=1s,ring=64m")
    server.send_signal(signal.SIGSTOP)
    typed = fill(client)
    time.sleep(3)
    server.send_signal(signal.SIGCONT)
    client.stdin.close()
    assert len(server.exits(0).output) == typed


def test_a_host_that_acknowledges_nothing_is_dead_after_tcps_retry_timeout(sh):
    hosts = two_hosts(sh)
    _, client = cats(*hosts, "tcp,retry_timeout=1s,keepalive=50ms", SERVER)
    hosts[0].run("ip address flush dev eth0")
    wait_until(lambda: client.poll() is not None)
    assert "retry_exceeded" in client.said
