# SPDX-License-Identifier: BSD-3-Clause
"""The plug-in in stock testpmd processes."""

import os
import re
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

import captures
from namespace import namespace
from ports import ARP, SWITCH
from rdmsg_compare import testpmd
from rdmsg_compare.groups import ETHDEV
from rdmsg_compare.links import End
from rdmsg_compare.model import Bench
from rdmsg_compare.plugin import PLUGIN, staged_plugin
from rdmsg_compare.process import running

BUILD = Path(os.environ.get("RDMSG_BUILD", Path(__file__).parents[3] / "build"))
CPUS = sorted(os.sched_getaffinity(0))
JUMBO = "--max-pkt-len=9018", "--enable-scatter"


def sanitizer_environment(plugin):
    """ASan's runtime must come first, and testpmd's own leaks are not ours."""
    runtime = re.search(r"/\S*libasan\S*", subprocess.check_output(["ldd", plugin], text=True))
    options = os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0:verify_asan_link_order=0"
    return {"LD_PRELOAD": runtime[0], "ASAN_OPTIONS": options} if runtime else {}


class Pmd:
    """An interactive testpmd, whose first port is net_rdmsg."""

    def __init__(self, process, port):
        self.process, self.port = process, port
        process.await_ready(testpmd.has_prompt, "did not start")

    def run(self, command):
        before = len(self.process.output())
        self.process.type(command)
        self.until(lambda: "testpmd>" in self.process.output()[before:].partition("\n")[2])
        return self.process.output()[before:]

    def until(self, condition):
        self.process.await_ready(lambda _: condition(), "never got there")

    def await_link(self, state):
        self.until(lambda: re.search(rf"rdmsg +{state} ", self.run("show port summary all")))

    def xstats(self):
        pairs = re.findall(r"^(\w+): (\d+)$", self.run(f"show port xstats {self.port}"), re.M)
        return {name: int(value) for name, value in pairs}

    def quit(self):
        self.process.type("quit")
        self.process.await_success(0)


@pytest.fixture
def start():
    address = f"testpmd-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        plugin = stack.enter_context(staged_plugin(BUILD / "app/rdmsg-perf"))

        def start_one(role, *options, keys="", also=(), eal=(), at=address, on=None, through=()):
            cpu = CPUS[0 if role == "listen" else -1]
            vdevs = [f"net_rdmsg0,{role}={at},timeout=1min,redial=20ms,{keys}", *also]
            if on:
                vdevs.insert(0, on)
            end = End(vdev=vdevs[0], eal=["-d", str(plugin), *eal], through=list(through))
            launch = testpmd.launch(end, cpu, *options, more_vdevs=vdevs[1:])
            launch.env.update(sanitizer_environment(plugin))
            return Pmd(stack.enter_context(running(launch, cpu)), port=int(bool(on)))
        yield start_one


def test_a_capture_comes_out_frame_for_frame(start, tmp_path):
    frames = captures.make_frames(2000)
    captures.write(tmp_path / "in.pcap", frames)
    options = "--no-flush-rx", "--max-pkt-len=9018"
    receiver = start("listen", *options, "--mbuf-size=9216",
                     also=[f"net_pcap0,tx_pcap={tmp_path}/out.pcap"])
    sender = start("connect", *options, keys="via=shm",
                   also=[f"net_pcap0,rx_pcap={tmp_path}/in.pcap"])
    receiver.run("start")
    # Otherwise testpmd itself drops what a port does not take at once.
    sender.run("set burst tx delay 100 retry 1000000")
    sender.run("set fwd io retry")
    sender.run("start")
    sender.until(lambda: sender.xstats()["tx_delivered"] == len(frames))
    sender.quit()
    receiver.quit()
    received = captures.read(tmp_path / "out.pcap")
    assert captures.difference(captures.padded(frames), received) is None


@pytest.mark.parametrize("survivor, victim, slow", [("connect", "listen", "drop"),
                                                    ("listen", "connect", "hold")])
def test_every_frame_is_accounted_for_when_the_receiver_is_killed(start, survivor, victim, slow):
    sender = start(survivor, "--forward-mode=txonly", "--auto-start", keys=f"slow={slow}")
    first = start(victim, "--forward-mode=rxonly", "--auto-start")
    sender.await_link("up")
    first.until(lambda: first.xstats()["rx_packets"] > 10000)
    # Its count dies with it, so that is read first. The sender keeps going.
    first.run("stop")
    received = first.xstats()["rx_packets"]
    sender.until(lambda: sender.xstats()["tx_in_flight"] > 0)
    first.process.child.kill()
    sender.await_link("down")

    second = start(victim, "--forward-mode=rxonly", "--auto-start")
    sender.await_link("up")
    second.until(lambda: second.xstats()["rx_packets"] > 10000)
    sent = int(re.findall(r"TX-packets: (\d+)", sender.run("stop"))[0])
    sender.until(lambda: sender.xstats()["tx_in_flight"] == 0)
    ledger = sender.xstats()
    received += second.xstats()["rx_packets"]

    assert sender.process.output().count("link state change event") == 3
    assert sent == ledger["tx_delivered"] + ledger["tx_in_doubt"]
    assert ledger["tx_offered"] == sent + ledger["tx_dropped"]
    assert (ledger["tx_dropped"] > 0) == (slow == "drop")
    assert 0 < ledger["tx_in_doubt"] < 2000
    assert ledger["tx_delivered"] <= received <= sent
    sender.quit()


def test_testpmd_reconfigures_and_unplugs_the_port(start):
    receiver = start("listen", "--forward-mode=rxonly", "--rxq=4", "--txq=4", "--auto-start",
                     *JUMBO)
    sender = start("connect", "--forward-mode=txonly", "--txpkts=2000,2000,2000,2000,1000")
    for command in ["port stop 0", "port config all rxq 4", "port config all txq 4",
                    "port config mtu 0 9000", "mac_addr set 0 02:00:00:00:00:05",
                    "set promisc 0 off", "port start 0", "start"]:
        assert not re.search("fail|error|invalid|bad", sender.run(command), re.I)
    receiver.until(lambda: all(receiver.xstats()[f"rx_q{q}_packets"] for q in range(4)))
    for command in ["stop", "port stop 0", "port close 0", "device detach net_rdmsg0"]:
        sender.run(command)
    receiver.await_link("down")
    counts = receiver.xstats()
    assert counts["rx_good_bytes"] == 9000 * counts["rx_good_packets"]
    sender.quit()
    receiver.quit()


def carry(sender, receiver, length, queues=1):
    """From txonly to rxonly, until both have quit."""
    sender.run("start")
    receiver.until(lambda: all(receiver.xstats()[f"rx_q{q}_packets"] > 1000 for q in range(queues)))
    sender.run("stop")
    sender.until(lambda: sender.xstats()["tx_in_flight"] == 0)
    sent, received = sender.xstats(), receiver.xstats()
    assert received["rx_good_packets"] == sent["tx_good_packets"] == sent["tx_offered"]
    assert received["rx_good_bytes"] == length * sent["tx_good_packets"]
    assert sent["disconnects"] == 0
    sender.quit()
    receiver.quit()


# The first needs an lcore of every thread that uses it, and the second allows only one thread.
@pytest.mark.parametrize("ours, theirs", [("bucket", "bucket"), ("ring_sp_sc", "lf_stack")])
def test_stock_mempool_drivers_serve(start, ours, theirs):
    receiver = start("listen", "--forward-mode=rxonly", "--auto-start", *JUMBO,
                     eal=[f"--mbuf-pool-ops-name={ours}"])
    sender = start("connect", "--forward-mode=txonly", "--txpkts=2000,1000",
                   eal=[f"--mbuf-pool-ops-name={theirs}"])
    carry(sender, receiver, 3000)


@pytest.mark.parametrize("queues, mtu, slots", [(1, "auto", ""),
                                                (2, "4096", ",framesz=5120,blocksz=20480")])
def test_it_runs_via_roce_on_a_port_with_one_queue(start, queues, mtu, slots):
    with namespace() as network:
        network.run("ip link add eth1 index 1000 mtu 4160 up type veth "
                    "peer name eth2 index 40000 mtu 4160; ip link set eth2 up")
        receiver, sender = (
            start(role, f"--rxq={queues}", f"--txq={queues}", *options, at="198.18.0.1:7400",
                  keys=f"via=roce,ip=198.18.0.{host}/24,mtu={mtu}", through=network.through,
                  on=f"net_af_packet0,iface=eth{host}{slots}")
            for host, role, options in [(1, "listen", ["--forward-mode=rxonly", "--auto-start"]),
                                        (2, "connect", ["--forward-mode=txonly", "--txpkts=1500"])])
        sender.await_link("up")
        for command in "port stop 1", "port start 1":
            sender.run(command)
        sender.await_link("up")
        sender.run("clear port xstats 1")
        carry(sender, receiver, 1500, queues)


def test_it_answers_arp_via_roce_on_a_mode_4_bond(start):
    with namespace() as network:
        network.run("ip link add member up type veth peer name switch; ip link set switch up")
        start("listen", "--portlist=2", at="198.18.0.1:7400", through=network.through,
              keys="via=roce,port=net_bonding0,ip=198.18.0.1/24",
              eal=["--vdev=net_af_packet0,iface=member"],
              on="net_bonding0,mode=4,slave=net_af_packet0")
        for script in SWITCH, ARP:
            subprocess.run([*network.through, "python3", "-c", script, "1"], check=True)


def test_rdmsg_compare_measures_the_port(monkeypatch):
    for name, value in sanitizer_environment(BUILD / "drivers/net" / PLUGIN).items():
        monkeypatch.setenv(name, value)
    bench = Bench(str(BUILD / "app/rdmsg-perf"), CPUS[0], CPUS[-1], seconds=0.2)
    case = ETHDEV.cases[0]
    assert case.ours.measure(bench, case.size)[0][case.metric.key] > 0
