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

from conftest import BUILD, DEADLINE, App, says, wait_until

LOOPBACK = "127.0.0.1"


@pytest.fixture
def port():
    """It stays bound, so that no other test is given it. The servers here set SO_REUSEADDR."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


def is_listening(port):
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return re.search(rf":{port:04X} 0+:0000 0A ", tables) is not None


def converse(is_ready, server_words, client_words):
    """Both must succeed without a complaint. Returns the client and the server."""
    with ExitStack() as stack:
        server = App(server_words)
        stack.callback(server.kill)
        wait_until(lambda: is_ready(server) or server.poll() is not None)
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
    for app in converse(lambda _: is_listening(port), words, words + [LOOPBACK]):
        assert b"100 iters in" in app.output and b"invalid data" not in app.output


def pings_of(rping):
    """It closes its event channel under a thread of its own, which now and then notices."""
    output, _ = rping.communicate(timeout=DEADLINE)
    assert rping.returncode == 0 or "rdma_get_cm_event: " in rping.said, rping.said
    return output.count(b"rdma-ping-")


@pytest.mark.parametrize("server_options", ["-a " + LOOPBACK, "-q"])
def test_rping(port, server_options):
    """With -q a program moves its QP itself, as rdmsg does."""
    words = f"stdbuf -oL rping -p {port} -C 20 -S 200 -V -v".split()
    with ExitStack() as stack:
        def dial():
            client = App(words + ["-c", "-a", LOOPBACK] + ["-q"] * (server_options == "-q"))
            stack.callback(client.kill)
            return client

        assert "RDMA_CM_EVENT_REJECTED, error 8" in dial().exits(255).said
        server = App(words + ["-s"] + server_options.split())
        stack.callback(server.kill)

        # It does not say when it listens.
        def is_answered():
            client = dial()
            client.wait(DEADLINE)
            if "RDMA_CM_EVENT_REJECTED, error 8" in client.said:
                return False
            assert pings_of(client) == 20, client.said
            return True

        wait_until(is_answered)
        assert pings_of(server) == 20, server.said


def measure(port, server, client, options):
    perf, address = BUILD / "app/rdmsg-perf", f"{LOOPBACK}:{port}"
    keys = "max_conns=16,timeout=2min,connect_timeout=2min"
    dialler, _ = converse(lambda app: "listening" in app.said,
                          [perf, "--dev", f"{server},{keys}", "--listen", address],
                          [perf, "--dev", f"{client},{keys}", "--connect", address,
                           *f"--verify --json --warmup 0 {options}".split()])
    return [json.loads(line) for line in dialler.output.splitlines()]


@pytest.mark.parametrize("server, client, options", [
    ("mlx5", "mlx5", ""),
    ("verbs", "mlx5", "--size 70001 --conns 3"),
    ("mlx5,cm=tcp", "verbs,cm=tcp", "--size 20 --conns 2")])
def test_perf(port, server, client, options):
    results = measure(port, server, client, f"--count 20 {options}")
    assert {result["test"] for result in results} == set(
        "lat rate rpc call read write churn".split())
    for result in results:
        assert [result[key] for key in ["driver", "verify", "messages", "errors"]] == [
            client.split(",")[0], True, 20, 0]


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


@pytest.fixture
def cat(port):
    """Starts an rdmsg-cat. One that listens is waited for."""
    with ExitStack() as stack:
        def start(dev, role, phrase="listening", **environment):
            app = App([BUILD / "app/rdmsg-cat", "--dev", f"{dev},max_conns=4,timeout=1h", role,
                       f"{LOOPBACK}:{port}"], stdin=PIPE, env={**os.environ, **environment})
            stack.callback(app.kill)
            return says(app, phrase) if role == "--listen" else app

        yield start


@pytest.mark.parametrize("dev", ["mlx5", "verbs,cm=tcp"])
def test_a_killed_peer_is_reported_whatever_the_timeout(cat, dev):
    server, client = cat(dev, "--listen"), cat(dev, "--connect")
    client.stdin.write(b"hello\n")
    assert server.stdout.readline() == b"hello\n"
    server.kill()
    wait_until(lambda: client.poll() is not None)
    assert "The peer disconnected" in client.said


def test_a_port_is_taken_until_its_listener_dies(cat):
    first = cat("mlx5", "--listen")
    cat("mlx5", "--listen", "is in use")
    first.kill()
    first.wait()
    cat("mlx5", "--listen")


def test_a_dialler_with_a_wider_link_is_told_so(cat):
    server = cat("mlx5", "--listen", MLX5_MODEL_MTU="1024")
    says(cat("mlx5", "--connect", MLX5_MODEL_MTU="4096"), "smaller MTU")
    says(server, "give both ends mtu=1024")
