# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-cat between two processes, over shm."""

import os
import pty
import random
import signal
import time
from subprocess import DEVNULL, PIPE

import pytest

from conftest import DEADLINE, effort
from streams import BLOCK, drain, feed, talking_pair


def test_a_gigabyte_each_way_at_once(sh, threads):
    count = (1 << 30) // BLOCK + 1
    server = sh.listening("rdmsg-cat --listen NAME", stdin=PIPE)
    client = sh("rdmsg-cat --connect NAME", stdin=PIPE)
    threads.submit(feed, server, 1, count)
    threads.submit(feed, client, 2, count)
    drains = [threads.submit(drain, client, 1, count), threads.submit(drain, server, 2, count)]
    assert [job.result(4 * DEADLINE) for job in drains] == [0, 0]
    assert (server.wait(DEADLINE), client.wait(DEADLINE)) == (0, 0)
    assert client.said == ""


@pytest.mark.parametrize("dev", ["shm", "shm,max_message=1000,window=1"])
def test_a_file_to_a_file(sh, tmp_path, dev):
    data = random.randbytes(BLOCK)
    (tmp_path / "in").write_bytes(data)
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as target:
        server = sh.listening(f"rdmsg-cat --dev {dev} --listen NAME", stdout=target)
        sh("rdmsg-cat --connect NAME", stdin=source, stdout=DEVNULL).exits(0)
        server.exits(0)
    assert (tmp_path / "out").read_bytes() == data


def test_the_end_of_input_half_closes(sh):
    server, client = talking_pair(sh)
    client.stdin.close()
    assert server.stdout.read() == b""
    server.exits(0, typing=b"the answer")
    assert client.stdout.read() == b"the answer"
    assert client.wait(DEADLINE) == 0


def test_a_terminal_is_left_blocking(sh):
    keyboard, terminal = pty.openpty()
    server = sh.listening("rdmsg-cat --listen NAME")
    client = sh("rdmsg-cat --connect NAME", stdin=terminal, stdout=terminal)
    os.write(keyboard, b"typed\n")
    assert server.stdout.readline() == b"typed\n"
    assert os.get_blocking(terminal)
    os.write(keyboard, b"\x04")
    client.exits(0)
    server.exits(0)


def test_a_blocked_pipe_holds_the_peer_back_past_the_timeout_and_nobody_spins(sh, threads):
    idle = talking_pair(sh)
    server, client = talking_pair(sh, "shm,timeout=2s")
    feeding = threads.submit(feed, client, 3, 20)
    time.sleep(1)
    before = {app: effort(app) for app in (*idle, server, client)}
    start = time.monotonic()
    time.sleep(2)
    for app, (seconds, turns) in before.items():
        now_seconds, now_turns = effort(app)
        elapsed = time.monotonic() - start
        assert now_seconds - seconds < elapsed / 10 and now_turns - turns < 200 * elapsed
    assert not feeding.done()
    assert (server.poll(), client.poll()) == (None, None)
    assert threads.submit(drain, server, 3, 20).result(DEADLINE) == 0
    server.exits(0)
    assert client.wait(DEADLINE) == 0


def test_it_serves_one_connection(sh):
    server, client = talking_pair(sh)
    sh("rdmsg-cat --connect NAME").fails(1, "Cannot connect")
    client.stdin.close()
    server.exits(0)


@pytest.mark.parametrize("cause, reason", [(signal.SIGKILL, "disconnected"),
                                           (signal.SIGSTOP, "timeout")])
def test_a_dead_or_frozen_peer_is_reported(sh, cause, reason):
    server, client = talking_pair(sh, "shm,timeout=1s")
    client.send_signal(cause)
    server.wait(DEADLINE)
    server.fails(1, f"ended ({reason})")


def test_ctrl_c_fails_both_ends(sh):
    server, client = talking_pair(sh)
    client.send_signal(signal.SIGINT)
    client.wait(DEADLINE)
    client.fails(1, "Interrupted")
    server.fails(1, "ended (disconnected)")


def test_output_that_cannot_be_written_is_a_failure(sh):
    with open("/dev/full", "w") as full:
        server = sh.listening("rdmsg-cat --listen NAME", stdout=full)
    sh("rdmsg-cat --connect NAME", stdin=PIPE).communicate(b"lost", timeout=DEADLINE)
    server.fails(1, "Standard output cannot be written", "No space left")
