# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-cat between two processes, over shm."""

import errno
import fcntl
import os
import pty
import random
import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, TimeoutExpired

import pytest

from conftest import DEADLINE, effort
from streams import BLOCK, drain, feed, talking_pair

RESUMING = "shm,resume=on,patience=300ms"
either_end = pytest.mark.parametrize("receiver_listens", [True, False], ids=["listener", "dialler"])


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


@pytest.mark.every_plugin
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


@pytest.mark.parametrize("dev", ["shm", "shm,resume=on,patience=100s"])
def test_ctrl_c_fails_both_ends(sh, dev):
    server, client = talking_pair(sh, dev)
    client.send_signal(signal.SIGINT)
    client.wait(DEADLINE)
    client.fails(1, "Interrupted")
    server.fails(1, "ended (disconnected)")


def one_way(sh, receiver_listens, stdout, dev="shm", through=""):
    """A sender that waits for its input, and a receiver that has none."""
    ends = [("", {"stdin": PIPE}), (through, {"stdout": stdout})]
    order = -1 if receiver_listens else 1
    return [start(f"{wrapper} rdmsg-cat --dev {dev} {role} NAME", **streams)
            for (wrapper, streams), start, role
            in zip(ends[::order], (sh.listening, sh), ("--listen", "--connect"))][::order]


def send(sender, data):
    with suppress(BrokenPipeError):
        sender.stdin.write(data)
    sender.stdin.close()
    sender.stdin = None


@either_end
@pytest.mark.parametrize("size", [1, 1000, BLOCK])
def test_a_full_disk_fails_both_ends(sh, receiver_listens, size):
    with open("/dev/full", "w") as full:
        sender, receiver = one_way(sh, receiver_listens, full)
    send(sender, bytes(size))
    receiver.fails(1, "Standard output cannot be written", "No space left")
    sender.fails(1, "ended (disconnected)")


def test_a_file_size_limit_that_cuts_off_the_last_byte_fails_both_ends(sh, tmp_path):
    with open(tmp_path / "out", "w") as target:
        sender, receiver = one_way(sh, True, target)
    sh(f"prlimit --pid {receiver.pid} --fsize={BLOCK - 1}").exits(0)
    send(sender, bytes(BLOCK))
    receiver.fails(1, "Standard output cannot be written", "too large")
    sender.fails(1, "ended (disconnected)")
    assert (tmp_path / "out").stat().st_size == BLOCK - 1


@pytest.mark.parametrize("receiver_listens, dev, fate", [
    (True, "shm", "read"), (True, "shm", "closed"), (True, "shm", signal.SIGKILL),
    (False, "shm", "closed"), (False, "shm", signal.SIGINT),
    (False, RESUMING, "read"), (True, RESUMING, signal.SIGINT), (False, RESUMING, signal.SIGKILL),
])
def test_a_sender_waits_for_the_last_byte_to_be_written(sh, receiver_listens, dev, fate):
    reader, writer = os.pipe()
    data = random.randbytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1) + 1)
    sender, receiver = one_way(sh, receiver_listens, writer, dev)
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        send(sender, data)
        # A pipe of one page has no room until all of that is read.
        first = pipe.read(1)
        with pytest.raises(TimeoutExpired):
            sender.wait(0.2)
        if fate == "read":
            assert first + pipe.read() == data
        elif fate == "closed":
            pipe.close()
        else:
            receiver.send_signal(fate)
        sender.exits(0 if fate == "read" else 1)
        assert (receiver.wait(DEADLINE) == 0) == (fate == "read")


def late_error(call, error, seconds):
    script = shlex.quote(Path(__file__).with_name("late_error.py").read_text())
    return f"unshare --map-root-user --mount python3 -c {script} {call} {error} {seconds}"


@pytest.mark.parametrize("receiver_listens, call",
                         [(True, "close"), (False, "close"), (True, "sync")])
def test_an_error_after_the_last_write_fails_both_ends(sh, receiver_listens, call):
    through = late_error(call, errno.EDQUOT, 0.1)
    sender, receiver = one_way(sh, receiver_listens, DEVNULL, through=through)
    send(sender, b"lost")
    receiver.fails(1, "Standard output cannot be written", "quota")
    sender.fails(1, "ended (disconnected)")


def test_a_close_may_take_longer_than_the_timeout(sh):
    sender, receiver = one_way(sh, True, DEVNULL, "shm,timeout=1s", late_error("close", 0, 1.5))
    start = time.monotonic()
    send(sender, b"kept")
    assert sender.exits(0).said == ""
    assert time.monotonic() - start >= 1.5
    receiver.exits(0)


def test_a_reply_may_wait_for_the_whole_request(sh):
    server = sh.listening("rdmsg-cat --listen NAME", stdin=PIPE)
    counter = sh("wc -c", stdin=server.stdout, stdout=server.stdin)
    server.stdin.close()
    client = sh("rdmsg-cat --connect NAME", stdin=PIPE).exits(0, typing=bytes(BLOCK))
    assert (int(client.output), client.said) == (BLOCK, "")
    assert (counter.wait(DEADLINE), server.wait(DEADLINE)) == (0, 0)


def test_it_dials_another_program(sh, example):
    server = sh(f"{example('echo')} -- shm listen NAME")
    assert any(b"listening on" in line for line in server.stdout)
    data = random.randbytes(BLOCK)
    client = sh("rdmsg-cat --connect NAME", stdin=PIPE).exits(0, typing=data)
    assert client.output == data
    assert "does not confirm" in client.said


def test_another_program_dials_it_and_may_send_empty_messages(sh, example):
    server = sh.listening("rdmsg-cat --listen NAME", stdin=PIPE)
    client = sh(f"{example('echo')} -- shm connect NAME one '' two")
    assert server.stdout.read() == b"onetwo"
    server.exits(0, typing=b"three")
    assert client.exits(0).output == b"three\n"
