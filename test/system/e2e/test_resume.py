# SPDX-License-Identifier: BSD-3-Clause
"""The apps with resume=on and with lists of addresses, over shm."""

import re
import signal
from subprocess import PIPE

import pytest

from conftest import DEADLINE, wait_until
from streams import BLOCK, drain, feed, talking_pair

RESUMING = "shm,resume=on,patience=100s"


def totals(app):
    counts = re.search(r"(\d+) interruptions? in all, (\d+) resumed", app.said)
    assert counts, app.said
    return int(counts[1]), int(counts[2])


def end_cleanly(server, client):
    client.stdin.write(b"the rest")
    client.stdin.close()
    assert server.exits(0).output == b"the rest"
    assert client.wait(DEADLINE) == 0, client.said


def test_a_gigabyte_survives_a_hundred_cuts(sh, threads):
    count = 10**9 // BLOCK + 1
    server = sh.listening(f"rdmsg-cat --dev {RESUMING} --listen NAME")
    client = sh(f"rdmsg-cat --dev {RESUMING},fault_cut=each:50 --connect NAME", stdin=PIPE)
    threads.submit(feed, client, 4, count)
    assert threads.submit(drain, server, 4, count).result(4 * DEADLINE) == 0, client.said
    assert (server.wait(DEADLINE), client.wait(DEADLINE)) == (0, 0), server.said + client.said
    assert min(totals(client)) >= 100
    for app in server, client:
        assert 3 <= app.said.count("trying to resume") < 50


def test_perf_verifies_every_test_across_cuts(sh):
    server = sh.listening(f"rdmsg-perf --dev {RESUMING} --listen NAME")
    client = sh(f"rdmsg-perf --dev {RESUMING},fault_cut=each:41 --connect NAME --size 5000 "
                "--workers 2 --conns 3 --window 4 --count 100 --warmup 0 --verify --json")
    assert [(result["messages"], result["errors"]) for result in client.results()] == [(100, 0)] * 7
    assert min(totals(client)) >= 7
    server.exits(0)


@pytest.mark.parametrize("dev", ["shm", RESUMING])
def test_a_second_address_takes_over(sh, dev):
    server = sh.listening(f"rdmsg-cat --dev {dev} --listen NAME")
    end_cleanly(server, sh(f"rdmsg-cat --dev {dev} --connect NAME-absent,NAME", stdin=PIPE))


def test_perf_takes_a_list_too(sh):
    server = sh.listening("rdmsg-perf --listen NAME")
    client = sh("rdmsg-perf --connect NAME-absent,NAME --size 8 --count 5 --warmup 0 --json")
    assert {result["messages"] for result in client.results()} == {5}
    server.exits(0)


def test_other_callers_are_refused(sh):
    server, client = talking_pair(sh, RESUMING)
    sh(f"rdmsg-cat --dev {RESUMING} --connect NAME").fails(1, "already has its one connection")
    end_cleanly(server, client)
    assert client.said == ""


def test_a_restarted_peer_is_reported(sh):
    server, client = talking_pair(sh, RESUMING)
    server.kill()
    server.wait()
    successor = sh.listening(f"rdmsg-cat --dev {RESUMING} --listen NAME")
    client.wait(DEADLINE)
    client.fails(1, "ended (peer_restarted)")
    assert totals(client) == (1, 0)
    end_cleanly(successor, sh("rdmsg-cat --connect NAME", stdin=PIPE))


@pytest.mark.parametrize("killed", [0, 1], ids=["listener", "dialler"])
def test_it_gives_up_on_a_peer_that_never_returns(sh, killed):
    pair = talking_pair(sh, "shm,resume=on,patience=300ms")
    pair[killed].kill()
    survivor = pair[1 - killed]
    # Far beyond this patience, and short of the default.
    survivor.wait(25)
    survivor.fails(1, "ended (gave_up)", "raise patience")


@pytest.mark.parametrize("frozen", [0, 1], ids=["listener", "dialler"])
def test_a_peer_frozen_past_the_timeout_resumes(sh, frozen):
    pair = talking_pair(sh, f"{RESUMING},timeout=500ms")
    watcher = pair[1 - frozen]
    pair[frozen].send_signal(signal.SIGSTOP)
    wait_until(lambda: "(timeout): trying to resume" in watcher.said)
    pair[frozen].send_signal(signal.SIGCONT)
    end_cleanly(*pair)
    assert "rdmsg-cat: resumed" in watcher.said and min(totals(watcher)) >= 1
