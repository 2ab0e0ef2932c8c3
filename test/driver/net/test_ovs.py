# SPDX-License-Identifier: BSD-3-Clause
"""Two stock Open vSwitches, joined by net_rdmsg, each with a host in a namespace of its own."""

import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from namespace import namespace
from rdmsg_compare.plugin import staged_plugin

BUILD = Path(os.environ.get("RDMSG_BUILD", Path(__file__).parents[3] / "build"))
VSWITCHD = "/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
CPUS = sorted(os.sched_getaffinity(0))
DEADLINE = 60
HOST_MTU = 9000
ICMP_AND_IP = 28

ECHO_SERVER = """
import socket
server = socket.create_server(('', 7400))
server.settimeout(60)
print('listening', flush=True)
peer = server.accept()[0]
peer.settimeout(60)
while data := peer.recv(1 << 16):
    peer.sendall(data)
"""

ECHO_CLIENT = """
import random, socket, sys, threading
data = random.Random(1).randbytes(4 << 20)
peer = socket.create_connection((sys.argv[1], 7400), timeout=60)
threading.Thread(target=peer.sendall, args=[data], daemon=True).start()
assert peer.makefile('rb').read(len(data)) == data
"""


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


class Switch:
    def __init__(self, stack, network, plugin, number, role):
        self.network, self.name = network, f"s{number}"
        self.address = f"198.18.0.{number}"
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rdmsg-ovs-")))
        self.env = {**os.environ, **{key: str(self.folder) for key in (
            "OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "RUNTIME_DIRECTORY")}}
        self.stack = stack
        self.host = stack.enter_context(namespace(network))
        network.run(f"ip link add {self.name}-host mtu {HOST_MTU} up type veth "
                    f"peer name eth0 mtu {HOST_MTU} netns {self.host.pid}")
        self.host.run(f"ip address add {self.address}/24 dev eth0; ip link set eth0 up; "
                      "ethtool -K eth0 tx off")
        network.run("ovsdb-tool create", env=self.env)
        self.spawn("ovsdb-server", f"--remote=punix:{self.folder}/db.sock")
        self.vsctl("--retry --no-wait init")
        self.vsctl("--no-wait set Open_vSwitch . other_config:dpdk-init=true "
                   f"other_config:pmd-cpu-mask={1 << CPUS[number % len(CPUS)]:x} "
                   "other_config:pmd-maxsleep=200 other_config:per-port-memory=true "
                   "other_config:dpdk-extra='--no-huge --legacy-mem -m 768 --no-pci "
                   f"--file-prefix {self.name} -d {plugin}'")
        self.start()
        self.vsctl(f"add-br {self.name} -- set bridge {self.name} datapath_type=netdev "
                   f"-- add-port {self.name} {self.name}-host")
        self.add_port(role)

    def spawn(self, *command):
        with open(self.folder / "log", "a") as log:
            process = subprocess.Popen([*self.network.through, *command], env=self.env,
                                       stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def start(self):
        self.daemon = self.spawn(VSWITCHD, "--pidfile")

    def add_port(self, role):
        self.vsctl(f"add-port {self.name} rd0 -- set Interface rd0 type=dpdk "
                   f"options:dpdk-devargs=net_rdmsg0,{role}=wire")

    def vsctl(self, words):
        return self.network.run(f"ovs-vsctl --timeout={DEADLINE} {words}", env=self.env).strip()

    def set(self, settings):
        self.vsctl(f"set Interface rd0 {settings}")

    def get(self, column):
        return self.vsctl(f"get Interface rd0 {column}")

    def rx_errors(self):
        dump = self.network.run(f"ovs-ofctl dump-ports {self.name} rd0", env=self.env)
        return int(re.search(r"rx .*errs=(\d+)", dump)[1])

    def ping(self, other, size, options="-c1 -W0.3"):
        return self.host.attempt(f"ping -Mdo -p a5 -s {size} {options} {other.address}")


@pytest.fixture(scope="module")
def running():
    with ExitStack() as stack:
        plugin = stack.enter_context(staged_plugin(BUILD / "app/rdmsg-perf"))
        network = stack.enter_context(namespace())
        first = Switch(stack, network, plugin, 1, "listen")
        # shm needs both in one namespace, where each wants a tap of this name.
        network.run("ip link set ovs-netdev down; ip link set ovs-netdev name first-netdev")
        yield first, Switch(stack, network, plugin, 2, "connect")


@pytest.fixture
def switches(running):
    yield running
    for switch in running:
        print((switch.folder / "log").read_text())
        assert switch.daemon.poll() is None


def await_ping(near, far, size=56):
    wait_until(lambda: near.ping(far, size).returncode == 0)


def set_mtus(switches, *mtus):
    for switch, mtu in zip(switches, mtus):
        switch.set(f"mtu_request={mtu}")
        switch.host.run(f"ip link set eth0 mtu {HOST_MTU}")
    await_ping(*switches)


def carries_ping_and_tcp(switches, mtu):
    near, far = switches
    await_ping(near, far, mtu - ICMP_AND_IP)
    for size in 0, 56, mtu // 2, mtu - ICMP_AND_IP:
        result = near.ping(far, size, f"-q -c10 -i0.01 -w{DEADLINE}")
        assert result.returncode == 0 and "wrong data" not in result.stdout, result.stdout
        assert not re.search(r"duplicates|corrupted", result.stdout), result.stdout
    for switch in switches:
        switch.host.run(f"ip link set eth0 mtu {mtu}")
    with subprocess.Popen([*far.host.through, "/usr/bin/python3", "-c", ECHO_SERVER],
                          stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"listening\n"
        subprocess.run([*near.host.through, "/usr/bin/python3", "-c", ECHO_CLIENT, far.address],
                       check=True, timeout=2 * DEADLINE)
    assert server.returncode == 0


def test_at_the_defaults(switches):
    carries_ping_and_tcp(switches, 1500)
    for switch in switches:
        wait_until(lambda: switch.get("link_state") == "up")
        assert switch.get("link_speed") == str(100 * 10**9)
        assert switch.rx_errors() == 0


def received_bytes(switch):
    return json.loads(switch.host.run("ip -s -j link show eth0"))[0]["stats64"]["rx"]["bytes"]


# At 2000 it turns SCATTER on, though it cannot take a chain either.
@pytest.mark.parametrize("mtu", [1500, 2000])
def test_a_frame_past_the_smaller_mtu_is_counted_and_goes_no_further(switches, mtu):
    near, far = switches
    set_mtus(switches, HOST_MTU, mtu)
    errors, passed = far.rx_errors(), received_bytes(far)
    assert near.ping(far, 4000, "-c5 -i0.01 -W0.5").returncode == 1
    await_ping(near, far)
    assert received_bytes(far) - passed < 4000
    assert far.rx_errors() == errors + 5
    carries_ping_and_tcp(switches, mtu)


@pytest.mark.parametrize("mtus", [(9000, 9000), (5000, 9000), (1500, 1500)], ids=str)
def test_mtus_change(switches, mtus):
    set_mtus(switches, *mtus)
    carries_ping_and_tcp(switches, min(mtus))


@pytest.mark.parametrize("counts", [(4, 1), (2, 3), (1, 1)], ids=str)
def test_queue_counts_change(switches, counts):
    for switch, count in zip(switches, counts):
        switch.set(f"options:n_rxq={count}")
    for switch, count in zip(switches, counts):
        wait_until(lambda: switch.get("options:n_rxq").strip('"') == str(count)
                   and switch.get("link_state") == "up")
    carries_ping_and_tcp(switches, 1500)


def test_one_side_is_killed_and_restarts(switches):
    near, far = switches
    far.daemon.kill()
    far.daemon.wait()
    wait_until(lambda: near.get("link_state") == "down")
    far.start()
    carries_ping_and_tcp(switches, 1500)


def test_the_listening_port_is_deleted_and_added(switches):
    near, far = switches
    near.vsctl("del-port rd0")
    wait_until(lambda: far.get("link_state") == "down")
    near.add_port("listen")
    carries_ping_and_tcp(switches, 1500)
