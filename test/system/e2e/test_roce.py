# SPDX-License-Identifier: BSD-3-Clause
"""The apps on the roce driver: over memif, virtio, and a veth pair in the test's own namespace."""

import os
import re
import signal
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from conftest import Shell, effort, says, wait_until
from ports import VIRTIO_RINGS, LacpBond
from streams import carry_both_ways

ADDRESS = "198.18.0.1:7400"
BRIEFLY = "--count 200 --warmup 0 --verify --json"


class Link:
    """Two ports. Host 1 listens, and host 2 dials it."""

    def __init__(self, sh, ports, through=""):
        self.sh, self.ports, self.through = sh, ports, through

    def run(self, command, **options):
        return self.sh(f"{self.through} {command}", **options)

    def app(self, name, host, words, keys="", port="", **options):
        return self.run(f"{name} --vdev {self.ports[host - 1]}{port} -- "
                        f"--dev roce,port=0,ip=198.18.0.{host}/24{keys} {words}", **options)

    def server(self, name, words="", **options):
        return says(self.app(name, 1, f"--listen {ADDRESS} {words}", **options),
                    f"listening on {ADDRESS} (roce)")

    def client(self, name, words="", **options):
        return self.app(name, 2, f"--connect {ADDRESS} {words}", **options)

    def cats(self):
        return self.server("rdmsg-cat", stdin=PIPE), self.client("rdmsg-cat", stdin=PIPE)


def make_veth(sh, driver, own_user=True):
    # With close indexes, two processes with close ids can ask for the same fanout group.
    holder = sh(f"unshare --net {'--map-root-user' * own_user} sh -ec '"
                "ip link add eth1 index 1000 type veth peer name eth2 index 40000; "
                "ip link set eth1 up; ip link set eth2 up; echo made >&2; exec cat'", stdin=PIPE)
    says(holder, "made")
    user = "--user --preserve-credentials" * own_user
    return Link(sh, [f"{driver}0,iface=eth1", f"{driver}0,iface=eth2"],
                f"nsenter --target {holder.pid} --net {user}")


@pytest.fixture
def memif(sh):
    return Link(sh, [f"net_memif0,role={role},socket=/NAME" for role in ("server", "client")])


@pytest.fixture
def af_packet(sh):
    return make_veth(sh, "net_af_packet")


@pytest.fixture
def tap(af_packet):
    """The listener's port has Rx interrupts. The dialler is on the kernel's side of it."""
    af_packet.ports = ["net_tap0,iface=tap1", "net_af_packet0,iface=tap1"]
    return af_packet


@pytest.fixture
def af_xdp(stage):
    if os.geteuid() != 0:
        pytest.skip("only root may load an XDP program")
    with Shell(stage, privileged=True) as sh:
        sh.options["env"]["LSAN_OPTIONS"] = \
            f"suppressions={Path(__file__).with_name('af_xdp.supp')}:print_suppressions=0"
        yield make_veth(sh, "net_af_xdp", own_user=False)


@pytest.fixture
def link(request):
    return request.getfixturevalue(request.param)


def on(*links):
    return pytest.mark.parametrize("link", links, indirect=True)


@on("memif", "af_packet", "af_xdp")
def test_cat_carries_both_directions(link, threads):
    carry_both_ways(threads, *link.cats(), 3)


@pytest.mark.parametrize("ring", VIRTIO_RINGS)
def test_cat_crosses_virtio_at_any_ring_size(sh, home, threads, ring):
    link = Link(sh, [f"net_vhost0,iface={home}/vhost",
                     f"net_virtio_user0,path={home}/vhost,{ring}"])
    carry_both_ways(threads, *link.cats(), 5)


def test_a_sleeping_listener_keeps_a_bond_up(sh):
    bond = LacpBond(sh)
    says(sh(f"{bond.through} rdmsg-cat {bond.vdevs} -- "
            f"--dev roce,port=net_bonding0,ip=198.18.0.1/24 --listen {ADDRESS}"), "listening on")
    bond.negotiates()
    bond.answers_arp()


def test_cat_sleeps_on_an_interrupt_and_naps_without_one(tap):
    server, client = tap.cats()
    client.stdin.write(b"before\n")
    assert server.stdout.readline() == b"before\n"
    start, before = time.monotonic(), [effort(server), effort(client)]
    time.sleep(0.5)
    after, elapsed = [effort(server), effort(client)], time.monotonic() - start
    client.stdin.write(b"after\n")
    assert server.stdout.readline() == b"after\n"
    assert all(new[0] - old[0] < elapsed / 10 for new, old in zip(after, before))
    # Naps alone would make 250 a second.
    assert after[0][1] - before[0][1] < 150 * elapsed


@pytest.mark.parametrize("link, port, keys", [
    ("memif", ",bsize=4352", ",mtu=4096"),
    ("af_packet", ",qpairs=2", ""),
], indirect=["link"])
def test_perf_verifies_every_test_on_two_workers(link, port, keys):
    server = link.server("rdmsg-perf", "--json", port=port, keys=f"{keys},queues=2")
    client = link.client("rdmsg-perf", f"--workers 2 --size 9000 {BRIEFLY}", port=port, keys=keys)
    results = client.results()
    assert " ".join(result["test"] for result in results) == "lat rate rpc call read write churn"
    for result in results + server.results():
        assert [result[key] for key in ("driver", "workers", "messages", "errors")] == [
            "roce", 2, 200, 0]


@pytest.mark.every_plugin
@pytest.mark.parametrize("eal, port", [("", "0"), ("--vdev net_null7,no-rx=1 --", "net_null7")])
def test_perf_talks_to_itself(sh, eal, port):
    perf = sh(f"rdmsg-perf {eal} --dev roce,port={port},ip=198.18.0.1/24 --test rpc {BRIEFLY}")
    assert [(result["messages"], result["errors"]) for result in perf.results()] == [(200, 0)]
    assert perf.said == ""


def test_the_kernel_gets_an_answer_to_ping(af_packet):
    af_packet.server("rdmsg-cat")
    af_packet.run("ip address add 198.18.0.2/24 dev eth2").exits(0)
    assert b"from 198.18.0.1" in af_packet.run("ping -n -c 1 -w 60 198.18.0.1").exits(0).output


@on("memif", "af_packet")
def test_a_killed_peer_is_noticed(link):
    server = link.server("rdmsg-cat", keys=",timeout=2s", stdin=PIPE)
    client = link.client("rdmsg-cat", stdin=PIPE)
    client.stdin.write(b"hello\n")
    assert server.stdout.readline() == b"hello\n"
    client.kill()
    server.fails(1, f"The connection on {ADDRESS} ended")


def test_a_restarted_listener_refuses_its_old_connection(af_packet):
    server = af_packet.server("rdmsg-cat", stdin=PIPE)
    client = af_packet.client("rdmsg-cat", keys=",timeout=1h,keepalive=50ms", stdin=PIPE)
    client.stdin.write(b"hello\n")
    assert server.stdout.readline() == b"hello\n"
    server.kill()
    server.wait()
    # As a virtual port does, it comes back with another MAC address.
    af_packet.run("ip link set eth1 address 02:00:00:00:00:07").exits(0)
    af_packet.server("rdmsg-cat")
    wait_until(lambda: client.poll() is not None)
    assert "The peer disconnected" in client.said


@pytest.mark.parametrize("mover", [1, 2])
def test_a_connection_follows_its_gateway_to_another_mac(sh, mover):
    link = make_veth(sh, "net_af_packet")
    link.run("sh -ec 'ip link del eth1; echo 1 >/proc/sys/net/ipv4/ip_forward; for n in 1 2; do "
             "ip link add eth$n index $((n * n * 9000)) type veth peer name hop$n; "
             "echo 0 >/proc/sys/net/ipv4/conf/eth$n/forwarding; "
             "ip address add 198.18.$n.254/24 dev hop$n; "
             "ip link set eth$n up; ip link set hop$n up; done'").exits(0)

    def cat(host, role):
        return link.run(f"rdmsg-cat --vdev {link.ports[host - 1]} -- --dev roce,"
                        f"ip=198.18.{host}.1/24,gateway=198.18.{host}.254 {role} 198.18.1.1:7400",
                        stdin=PIPE)

    server = says(cat(1, "--listen"), "listening on")
    client = cat(2, "--connect")
    client.stdin.write(b"before\n")
    assert server.stdout.readline() == b"before\n"
    link.run(f"ip link set hop{mover} address 02:00:00:00:00:07").exits(0)
    for sender, receiver in (client, server), (server, client):
        sender.stdin.write(b"after\n")
        assert receiver.stdout.readline() == b"after\n"


def test_a_listener_outwaits_its_timeouts_for_a_memif_server(memif):
    memif.ports.reverse()
    server = memif.app("rdmsg-cat", 1, f"--listen {ADDRESS}", keys=",connect_timeout=100ms")
    says(server, "waiting for a link on port 0 (net_memif0)")
    server.send_signal(signal.SIGINT)
    server.fails(1, "Interrupted before port 0")


def test_a_dialler_may_start_before_its_memif_server(memif):
    client = says(memif.client("rdmsg-cat", keys=",connect_timeout=60s", stdin=PIPE),
                  "waiting for a link")
    server = memif.server("rdmsg-cat")
    client.exits(0, typing=b"early")
    assert server.exits(0).output == b"early"


def test_a_server_with_too_few_queues_refuses_the_run(af_packet):
    af_packet.server("rdmsg-perf")
    af_packet.client("rdmsg-perf", "--workers 2", port=",qpairs=2").fails(1, "refused", "queues=2")


def test_a_port_with_too_few_queues(af_packet):
    af_packet.client("rdmsg-perf", "--workers 2").fails(1, "has 1 of the 2 queue pairs", "qpairs=")


@pytest.mark.every_plugin
@pytest.mark.parametrize("eal, keys, phrases", [
    ("--vdev net_null0 --vdev net_null1", "port=2", ["no port '2'", "(net_null0), 1 (net_null1)"]),
    ("--no-pci", "port=0", ["no Ethernet port", "--vdev"]),
    ("-a ffff:ff:1f.7 --in-memory -m 1000000", "port=0", ["PCI port needs hugepages", "--vdev"]),
    ("--vdev net_af_packet0,iface=lo", "port=0", ["may not open", "CAP_NET_RAW"]),
    ("--vdev net_memif0,socket=/NAME", "connect_timeout=50ms", ["no link", "start its peer"]),
    ("--vdev net_memif0,socket=/NAME,role=server", "connect_timeout=50ms", ["no link"]),
    ("--vdev net_null0 --no-huge -m 8", "port=0", ["no memory", "raise EAL's -m"]),
])
def test_port_failures(sh, eal, keys, phrases):
    cat = sh(f"rdmsg-cat {eal} -- --dev roce,ip=198.18.0.2/24,{keys} --connect {ADDRESS}")
    cat.fails(1, *phrases)


def test_the_example_shares_its_port(af_packet, example):
    def frames_kept():
        output = af_packet.client("rdmsg-cat").exits(0).output
        return int(re.fullmatch(rb"(\d+) frames kept\n", output)[1])

    app = af_packet.run(f"env RUNTIME_DIRECTORY=/dev/null {example('shared_port', 256)} "
                        f"--vdev {af_packet.ports[0]} -- 198.18.0.1/24 :7400")
    says(app, "listening on")
    before = frames_kept()
    af_packet.run("ip address add 198.18.1.2/24 dev eth2").exits(0)
    af_packet.run("ip neighbour add 198.18.1.1 lladdr ff:ff:ff:ff:ff:ff dev eth2").exits(0)
    af_packet.run("bash -c 'for i in {1..100}; do echo >/dev/udp/198.18.1.1/9; done'").exits(0)
    assert frames_kept() >= before + 100
    app.terminate()
    app.exits(0)
