# SPDX-License-Identifier: BSD-3-Clause
"""Several devices in one engine, which is what an IP address with no --dev gets."""

import re
from subprocess import PIPE

import pytest

import captures
from conftest import listen, says
from hosts import SERVER, two_hosts
from streams import carry_both_ways

LOOPBACK = "127.0.0.1"
ANY_PORT = f"{LOOPBACK}:0"


def paths(app):
    return re.findall(r"^rdmsg-\w+: (?:connected|now) over (\w+)", app.said, re.M)


def test_one_host_takes_shm(sh, threads):
    server, address = listen(sh, "rdmsg-cat", stdin=PIPE)
    client = sh(f"rdmsg-cat --connect {address.replace(LOOPBACK, 'localhost')}", stdin=PIPE)
    carry_both_ways(threads, server, client, 3)
    assert server.said == (f"rdmsg-cat: listening on {address} (auto)\n"
                           "rdmsg-cat: connected over shm\n")
    assert client.said == "rdmsg-cat: connected over shm\n"


def test_two_hosts_take_tcp(sh, threads):
    first, second = two_hosts(sh)
    server = says(first("rdmsg-cat --listen :7400", stdin=PIPE), "listening on")
    client = second(f"rdmsg-cat --connect {SERVER}:7400", stdin=PIPE)
    carry_both_ways(threads, server, client, 3)
    assert paths(server) == paths(client) == ["tcp"]


def test_a_listener_of_the_same_port_on_this_host_is_not_taken_for_the_other_hosts(sh):
    servers = [says(host("rdmsg-cat --listen :7400"), "listening on") for host in two_hosts(sh)]
    sh(f"nsenter --target {servers[1].pid} --net --user --preserve-credentials "
       f"rdmsg-cat --connect {SERVER}:7400", stdin=PIPE).exits(0, typing=b"hello")
    assert servers[1].poll() is None and servers[0].exits(0).output == b"hello"


@pytest.mark.parametrize("driver, address, auto_listens", [
    ("shm", ANY_PORT, True), ("shm", "NAME", False), ("tcp", ANY_PORT, True),
    ("tcp", ANY_PORT, False)])
def test_an_end_with_one_device_is_served(sh, driver, address, auto_listens):
    ends = ["rdmsg-cat --dev auto", f"rdmsg-cat --dev {driver}"]
    listener, dialler = ends if auto_listens else reversed(ends)
    server, address = listen(sh, listener, address)
    client = sh(f"{dialler} --connect {address}", stdin=PIPE).exits(0, typing=b"hello")
    assert server.exits(0).output == b"hello"
    assert paths(server if auto_listens else client) == [driver]
    if driver == "tcp" and not auto_listens:
        assert re.search(r"connected over tcp \(shm: .+\)", client.said)


def test_a_name_in_a_list_of_ip_addresses_is_on_shm(sh):
    server = sh.listening("rdmsg-cat --listen NAME")
    client = sh(f"rdmsg-cat --connect {LOOPBACK}:1,NAME", stdin=PIPE).exits(0, typing=b"hello")
    assert server.exits(0).output == b"hello" and paths(client) == ["shm"]


def test_rdma_comes_before_tcp(sh, on_model):
    [result] = sh(f"{on_model} rdmsg-perf --dev tcp+verbs,cm=tcp --test rpc --count 20 --warmup 0 "
                  "--verify --json").results()
    assert (result["device"], result["errors"]) == ("mlx5_0", 0)


def test_rdma_that_carries_nothing_gives_way_to_tcp_and_says_so(sh, on_model):
    """Each model has a fabric of its own."""
    server, address = listen(sh, f"{on_model} rdmsg-cat --dev tcp+verbs,cm=tcp")
    client = sh(f"{on_model} rdmsg-cat --dev auto,cm=tcp --connect {address}", stdin=PIPE)
    client.exits(0, typing=b"hello")
    assert server.exits(0).output == b"hello"
    assert re.search(r"connected over tcp \(.*mlx5_0: ", client.said)


def test_streams_fail_over_and_come_back(sh, threads):
    dev = "rdmsg-cat --dev shm{}+tcp,resume=on"
    server, address = listen(sh, dev.format(""), stdin=PIPE)
    client = sh(dev.format(",fault_cut=@20") + f" --connect {address}", stdin=PIPE)
    carry_both_ways(threads, server, client, 30, until=lambda: len(paths(client)) == 3)
    assert paths(server) == paths(client) == ["shm", "tcp", "shm"]


@pytest.mark.parametrize("mode", ["default", "dormant"])
def test_a_link_that_goes_down_is_left_at_once_and_another_is_not(sh, threads, mode):
    """A dormant link works but is not RUNNING, like any for up to a second after it is raised."""
    first, second = two_hosts(sh)
    second.run(f"ip link set eth0 down mode {mode}; ip link set eth0 up")
    for number in 1, 2:
        first.run(f"ip link add eth{number} type veth peer name eth{number} netns {second.pid}")
        for last, host in enumerate([first, second], 1):
            host.run(f"ip address add 198.18.{number}.{last}/24 dev eth{number}; "
                     f"ip link set eth{number} up")
    cat = "rdmsg-cat --dev auto,resume=on,timeout=1h"
    server = says(first(f"{cat} --listen :7400", stdin=PIPE), "listening on")
    client = second(f"{cat} --connect {SERVER}:7400,198.18.1.1:7400", stdin=PIPE)
    says(client, "connected over tcp")
    second.run("ip link del eth2; ip link set eth0 down")
    says(client, "interruption 1")
    carry_both_ways(threads, server, client, 3)
    assert "port_down" in client.said and "interruption 2" not in client.said


@pytest.mark.parametrize("test", ["rpc", "read", "write"])
def test_perf_verifies_through_the_loss_of_a_device(sh, test):
    perf = sh("rdmsg-perf --dev shm,fault_removal=@50+tcp,resume=on --size 70000 --count 200 "
              f"--test {test} --warmup 0 --verify --json")
    [result] = perf.results()
    assert (result["driver"], result["messages"], result["errors"]) == ("shm+tcp", 200, 0)
    assert paths(perf)[:2] == ["shm", "tcp"]


@pytest.mark.parametrize("apart, device", [(False, "shm"), (True, "tcp")])
def test_perf_names_the_device_and_shares_only_on_shm(sh, apart, device):
    first, second = two_hosts(sh)
    server = says(first("rdmsg-perf --listen :7400"), "listening on")
    client = (second if apart else first)(
        f"rdmsg-perf --connect {SERVER}:1,{SERVER}:7400 --test rate --size 4k..8k --count 100 "
        "--warmup 0 --share auto --json")
    assert [(each["driver"], each["device"], each["share"]) for each in client.results()] == [
        ("auto", device, not apart)] * 2
    assert f" on {device}: " in server.exits(0).output.decode()
    assert paths(client) == [device] and len(client.said.splitlines()) == 1, client.said


def test_a_forwarder_loses_no_frame_when_its_device_dies(sh, home):
    frames = captures.make_frames(3000)
    captures.write(home / "in.pcap", frames)
    server, address = listen(sh, f"rdmsg-fwd --vdev net_pcap0,tx_pcap={home}/out.pcap -- "
                                 "--dev auto,resume=on")
    client = sh(f"rdmsg-fwd --vdev net_pcap0,rx_pcap={home}/in.pcap -- --connect {address} "
                "--dev shm,fault_removal=@3+tcp,resume=on")
    says(client, "delivered")
    for app in client, server:
        app.terminate()
        app.exits(0)
    assert "has moved to tcp" in client.said
    assert captures.difference(frames, captures.read(home / "out.pcap")) is None


@pytest.mark.parametrize("words, status, phrases", [
    ("--dev tcp+shm+tcp --listen NAME", 2, ["tcp is named twice", "leave one out"]),
    ("--dev verbs,dev=a+mlx5,dev=a --listen NAME", 2, ["a is named twice", "leave one out"]),
    ("--dev auto+tcp --listen NAME", 2, ["every device already", "give it alone"]),
    ("--dev shm+udp --listen NAME", 2, ["no driver 'udp'", "auto"]),
    ("--dev auto,colour=red --listen NAME", 2, ["no option 'colour'", "ring"]),
    ("--dev verbs+tcp --listen HOME/socket", 2, ["only the shm driver"]),
    ("--dev auto --listen HOME/closed/socket", 1, ["cannot be written", "pick another"]),
    ("--dev auto --listen HOME/" + "n" * 120, 2, ["too long for a socket", "79 bytes"]),
    (f"--connect {LOOPBACK}", 2, ["no valid port", "HOST:PORT"]),
    (f"--connect {LOOPBACK}:1", 1, ["Nobody is listening", "start the listener"]),
])
def test_bad_input(sh, home, words, status, phrases):
    (home / "closed").mkdir(0o555)
    cat = sh("rdmsg-cat " + words.replace("HOME", str(home))).fails(status, *phrases)
    assert len(cat.said.splitlines()) == 1, cat.said


@pytest.mark.parametrize("first", ["auto", "tcp"])
def test_a_port_in_use_is_named(sh, first):
    _, address = listen(sh, f"rdmsg-cat --dev {first}")
    cat = sh(f"rdmsg-cat --listen {address}").fails(1, address, "in use", "pick another")
    assert len(cat.said.splitlines()) == 1, cat.said


def test_no_transport_in_common_is_named(sh, on_model):
    server, address = listen(sh, f"{on_model} rdmsg-cat --dev verbs,cm=tcp")
    client = sh(f"rdmsg-cat --dev shm+tcp --connect {address}").exits(1)
    assert "no transport in common" in client.said
    # A kill would not pass through on-model.
    server.terminate()
    server.wait(60)
