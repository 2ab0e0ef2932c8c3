# SPDX-License-Identifier: BSD-3-Clause
"""The apps on the tcp driver, over loopback and between namespaces."""

import re
import socket
from contextlib import ExitStack
from subprocess import PIPE

import pytest

from conftest import listen, says
from hosts import SERVER, two_hosts
from streams import carry_both_ways


def test_streams_cross_both_ways_through_cuts(sh, threads):
    dev = "--dev tcp,resume=on,fault_cut=each:20"
    server, address = listen(sh, f"rdmsg-cat {dev}", stdin=PIPE)
    client = sh(f"rdmsg-cat --dev tcp,resume=on --connect {address}", stdin=PIPE)
    carry_both_ways(threads, server, client, 60)
    assert "resumed" in client.said


def cats_on_two_hosts(sh, dev, qdisc=None):
    hosts = two_hosts(sh)
    for host in hosts if qdisc else ():
        host.run(f"tc qdisc add dev eth0 root {qdisc}")
    server, address = listen(hosts[0], f"rdmsg-cat --dev {dev}", f"{SERVER}:0", stdin=PIPE)
    return hosts, server, hosts[1](f"rdmsg-cat --dev {dev} --connect {address}", stdin=PIPE)


def test_streams_cross_a_link_that_drops_packets(sh, threads):
    hosts, server, client = cats_on_two_hosts(sh, "tcp", "tbf rate 40mbit burst 4k limit 12k")
    carry_both_ways(threads, server, client, 3)
    for host in hosts:
        assert re.search(r"dropped [1-9]", host.run("tc -s qdisc show dev eth0"))


def test_a_link_on_which_one_frame_takes_longer_than_the_timeout_is_not_dead(sh):
    _, server, client = cats_on_two_hosts(sh, "tcp,timeout=2s",
                                          "tbf rate 128kbit burst 2k limit 8k")
    server.stdin.close()
    server.stdin = None
    client.exits(0, typing=bytes(48000))
    assert server.exits(0).output == bytes(48000)


def test_streams_resume_when_the_cable_is_back(sh, threads):
    hosts, server, client = cats_on_two_hosts(sh, "tcp,resume=on,timeout=1s,patience=2min")
    client.stdin.write(b"hello\n")
    assert server.stdout.readline() == b"hello\n"
    hosts[0].run("ip link set eth0 down")
    for app in server, client:
        says(app, "interruption 1")
    hosts[0].run("ip link set eth0 up")
    carry_both_ways(threads, server, client, 3)


def test_ipv6(sh):
    script = ("ip link set lo up; rdmsg-perf --dev tcp --listen [::1]:7400 >&2 & "
              "until ss -ltnH | grep -q 7400; do sleep 0.05; done; "
              "rdmsg-perf --dev tcp --connect [::1]:7400 --test rpc --count 100 --verify --json")
    private = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc"
    [result] = sh(f"{private} sh -ec '{script}'").results()
    assert (result["messages"], result["errors"]) == (100, 0)


@pytest.mark.parametrize("test", ["rate", "read", "write"])
def test_perf_verifies_by_itself_on_loopback(sh, test):
    [result] = sh(f"rdmsg-perf --dev tcp --test {test} --size 70000 --count 100 --warmup 0 "
                  "--verify --json").results()
    assert (result["messages"], result["errors"]) == (100, 0)


def test_strangers_and_stalled_clients_disturb_nobody(sh):
    server, address = listen(sh, "rdmsg-cat --dev tcp")
    host, port = address.split(":")
    with ExitStack() as stack:
        for words in [b"", b"GET / HTTP/1.0\r\n\r\n", b"rmcm\1\1\x20"] * 100:
            stack.enter_context(socket.create_connection((host, port))).sendall(words)
        sh(f"rdmsg-cat --dev tcp --connect {address}", stdin=PIPE).exits(0, typing=b"hello")
    assert server.exits(0).output == b"hello"
    assert len(server.said.splitlines()) == 1, server.said


def test_a_port_in_use_and_a_killed_listener_are_named(sh):
    server, address = listen(sh, "rdmsg-cat --dev tcp", stdin=PIPE)
    sh(f"rdmsg-cat --dev tcp --listen {address}").fails(1, "in use", "pick another port")
    client = sh(f"rdmsg-cat --dev tcp --connect {address}", stdin=PIPE)
    client.stdin.write(b"hello\n")
    assert server.stdout.readline() == b"hello\n"
    server.kill()
    client.wait(60)
    assert client.returncode == 1
    sh(f"rdmsg-cat --dev tcp --connect {address}").fails(1, "Nobody is listening")


@pytest.mark.parametrize("rdma_listens", [True, False])
def test_ends_with_no_transport_in_common_say_so(sh, on_model, rdma_listens):
    ends = [f"{on_model} rdmsg-cat --dev verbs,cm=tcp", "rdmsg-cat --dev tcp"]
    listener, dialler = ends if rdma_listens else reversed(ends)
    server, address = listen(sh, listener)
    client = sh(f"{dialler} --connect {address}").exits(1)
    assert "no transport in common" in client.said
    says(server, "no transport in common")
    # A kill would not pass through on-model.
    server.terminate()
    server.wait(60)
