# SPDX-License-Identifier: BSD-3-Clause
"""Programs that talk between two processes. Run under on-model, so that they share a fabric."""

import json
import os
import re
import socket
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

import pytest

from conftest import BUILD, App, wait_until

LOOPBACK = "127.0.0.1"


@pytest.fixture
def port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return re.search(rf":{port:04X} 0+:0000 0A ", tables) is not None


def converse(port, server_words, client_words):
    """Both must succeed without a complaint. Returns the client and the server."""
    with ExitStack() as stack:
        server = App(server_words)
        stack.callback(server.kill)
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        client = App(client_words)
        stack.callback(client.kill)
        for app in client, server:
            for line in app.exits(0).said.splitlines():
                assert "listening" in line or "authenticated" in line, app.said
    return client, server


@pytest.mark.parametrize("command", ["ibv_rc_pingpong --chk --size 70000",
                                     "ibv_rc_pingpong --events --new_send --size 16",
                                     "ibv_srq_pingpong --chk --num-qp 4"])
def test_pingpong(port, command):
    words = f"{command} --gid-idx 3 --iters 100 --port {port}".split()
    for app in converse(port, words, words + [LOOPBACK]):
        assert b"100 iters in" in app.output and b"invalid data" not in app.output


def measure(port, server, client, options):
    perf, address = BUILD / "app/rdmsg-perf", f"{LOOPBACK}:{port}"
    keys = "cm=tcp,max_conns=16,timeout=2min,connect_timeout=2min"
    dialler, _ = converse(port, [perf, "--dev", f"{server},{keys}", "--listen", address],
                          [perf, "--dev", f"{client},{keys}", "--connect", address,
                           *f"--verify --json --warmup 0 {options}".split()])
    return [json.loads(line) for line in dialler.output.splitlines()]


@pytest.mark.parametrize("server, client, options", [("mlx5", "mlx5", ""),
                                                     ("verbs", "mlx5", "--size 70001 --conns 3"),
                                                     ("mlx5", "verbs", "--size 20 --conns 2")])
def test_perf(port, server, client, options):
    results = measure(port, server, client, f"--count 20 {options}")
    assert {result["test"] for result in results} == set(
        "lat rate rpc call read write churn".split())
    for result in results:
        assert [result[key] for key in ["driver", "verify", "messages", "errors"]] == [
            client, True, 20, 0]


@pytest.mark.parametrize("encrypt", ["on", "off"])
def test_perf_with_a_key(port, tmp_path, encrypt):
    key = tmp_path / "key"
    key.touch(0o600)
    key.write_text(os.urandom(32).hex())
    dev = f"mlx5,psk_file={key},encrypt={encrypt}"
    results = measure(port, dev, dev, "--size 70001 --count 5")
    assert [(result["messages"], result["errors"]) for result in results] == [(5, 0)] * 7


@pytest.mark.parametrize("size", [64, 70001])
def test_perf_cancels_calls(port, size):
    [result] = measure(port, "mlx5", "mlx5",
                       f"--test call --size {size} --window 4 --cancel 40 --count 100")
    assert (result["messages"], result["errors"]) == (100, 0) and 0 < result["cancelled"] < 100


@pytest.mark.parametrize("driver", ["verbs", "mlx5"])
def test_a_killed_peer_is_reported_whatever_the_timeout(port, driver):
    cat = [BUILD / "app/rdmsg-cat", "--dev", f"{driver},cm=tcp,max_conns=4,timeout=1h"]
    with ExitStack() as stack:
        server = App(cat + ["--listen", f"{LOOPBACK}:{port}"], stdin=PIPE)
        stack.callback(server.kill)
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        client = App(cat + ["--connect", f"{LOOPBACK}:{port}"], stdin=PIPE)
        stack.callback(client.kill)
        client.stdin.write(b"hello\n")
        assert server.stdout.readline() == b"hello\n"
        server.kill()
        wait_until(lambda: client.poll() is not None)
        assert "The peer disconnected" in client.said
