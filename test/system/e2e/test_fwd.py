# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-fwd between captures, endless sources, and network namespaces of the test's own."""

import os
import random
import re
import signal
from subprocess import PIPE

import captures
import pytest

from conftest import says, wait_until
from forwarder import SINK, SOURCE, Forwarder, Tape, udp
from ports import VIRTIO_RINGS, LacpBond


@pytest.fixture
def fwd(sh, home):
    return lambda *words: Forwarder(sh, home, *words)


def exchange(server, client, to_server, to_client):
    server.until(lambda report: report["rx_packets"] >= to_server)
    client.until(lambda report: report["rx_packets"] >= to_client)
    return client.stop(), server.stop(signal.SIGTERM)


@pytest.mark.every_plugin
@pytest.mark.parametrize("listener, dialler", [
    ("", ""),
    ("--metadata --mtu 9000", "--metadata"),
])
def test_captures_cross_frame_for_frame(fwd, home, listener, dialler):
    near = Tape(home, "a", captures.make_frames(3000))
    far = Tape(home, "b", captures.make_frames(2000))
    server = fwd(far.vdev, f"--listen NAME {listener}")
    ledgers = exchange(server, fwd(near.vdev, f"--connect NAME {dialler}"), 3000, 2000)
    assert captures.difference(near.frames, far.recorded()) is None
    assert captures.difference(far.frames, near.recorded()) is None
    assert [ledger["tx_delivered"] for ledger in ledgers] == [3000, 2000]


def write_records(path, records, link_type=captures.ETHERNET):
    """Each is a time in microseconds, an original length and the bytes."""
    path.write_bytes(
        captures.FILE_HEADER.pack(captures.MICROSECONDS, 2, 4, 0, 0, 1 << 18, link_type) + b"".join(
            captures.RECORD_HEADER.pack(*divmod(time, 10 ** 6), len(frame), length) + frame
            for time, length, frame in records))


def read_records(path):
    data, at, records = path.read_bytes(), captures.FILE_HEADER.size, []
    magic, *_, snap_length, _ = captures.FILE_HEADER.unpack_from(data)
    assert magic == captures.NANOSECONDS
    while at < len(data):
        seconds, ns, size, length = captures.RECORD_HEADER.unpack_from(data, at)
        assert size <= snap_length
        at += captures.RECORD_HEADER.size + size
        records.append((seconds * 10 ** 6 + ns // 1000, length, data[at - size:at]))
    return records


def carry(fwd, home, records, words=""):
    """Starts the README's pair."""
    write_records(home / "in.pcap", records)
    return (fwd(f"--vdev net_pcap0,tx_pcap={home}/out.pcap", f"--listen NAME {words}"),
            fwd(f"--vdev net_pcap0,rx_pcap={home}/in.pcap", f"--connect NAME {words}"))


def whole(*lengths):
    return [(number, length, random.Random(number).randbytes(length))
            for number, length in enumerate(lengths)]


@pytest.mark.parametrize("words", ["", "--metadata"])
def test_the_longest_frames_of_a_capture_cross(fwd, home, words):
    records = whole(1, 16129, 65535, 65536, 65550, 81920, 1 << 18, 60, *[65550] * 400)
    server, client = carry(fwd, home, records, words)
    exchange(server, client, len(records), 0)
    assert captures.difference([frame for *_, frame in records],
                               [frame for *_, frame in read_records(home / "out.pcap")]) is None
    assert "drop" not in client.app.said + server.app.said


@pytest.mark.parametrize("limit, carried", [(65536, 2), (81920, 3)])
def test_a_frame_over_the_limit_names_it_and_fails_the_run(fwd, home, limit, carried):
    server, client = carry(fwd, home, whole(limit + 1, 65536, 60, 81920, 90000),
                           f"--dev shm,max_message={limit}")
    client.until(lambda report: report["tx_offered"] == 5)
    says(client.app, f"over {limit} bytes, the first of {limit + 1}: set max_message")
    assert client.stop(status=1)["tx_dropped_too_long"] == 5 - carried
    client.app.fails(1, f"{5 - carried} of the frames", "max_message", str(limit))
    assert server.stop()["port_sent"] == carried


def test_metadata_keeps_times_and_original_lengths(fwd, home):
    records = [(1_700_000_000_123_456 + number, 96 + number, bytes([number]) * 96)
               for number in range(50)]
    server, client = carry(fwd, home, records, "--metadata")
    exchange(server, client, 50, 0)
    assert read_records(home / "out.pcap") == records
    assert "snap length" not in client.app.said


def test_lost_original_lengths_are_mentioned(fwd, home):
    says(carry(fwd, home, [(0, 1500, bytes(96))])[1].app, "cut by a snap length: only --metadata")


def test_a_capture_that_is_not_of_ethernet_is_refused(sh, home):
    write_records(home / "in.pcap", whole(60), link_type=113)
    sh(f"rdmsg-fwd --vdev net_pcap0,rx_pcap={home}/in.pcap -- --connect NAME").fails(
        1, "in.pcap", "Linux cooked", "only Ethernet")


def test_a_capture_that_breaks_off_fails_the_run(fwd, home):
    write_records(home / "in.pcap", whole(60, 60, 60))
    os.truncate(home / "in.pcap", (home / "in.pcap").stat().st_size - 1)
    server = fwd(SINK, "--listen NAME")
    client = fwd(f"--vdev net_pcap0,rx_pcap={home}/in.pcap", "--connect NAME")
    server.until(lambda report: report["rx_packets"] == 2)
    client.stop(status=1)
    client.app.fails(1, "in.pcap could not be read beyond frame 2")


def test_a_full_disk_ends_the_run(sh, fwd, home):
    (home / "small").mkdir()
    server = sh(f"unshare --mount --map-root-user sh -ec 'mount -t tmpfs -o size=64k none "
                f"{home}/small; exec rdmsg-fwd --vdev net_pcap0,tx_pcap={home}/small/out.pcap -- "
                "--listen NAME --linger 0 >/dev/null'")
    says(server, "listening on")
    fwd(SOURCE, "--connect NAME", f"nsenter --target {server.pid} --user --preserve-credentials")
    server.fails(1, "out.pcap could not be written", "No space")


def test_a_frame_that_the_pcap_driver_garbles_fails_the_run(sh, fwd, home):
    write_records(home / "in.pcap", whole(65535, 70000, 60))
    sh(f"mkfifo {home}/pipe").exits(0)
    sh(f"cp {home}/in.pcap {home}/pipe")
    server = fwd(f"--vdev net_pcap0,tx_pcap={home}/out.pcap", "--listen NAME")
    client = fwd(f"--vdev net_pcap0,rx_pcap={home}/pipe", "--connect NAME")
    server.until(lambda report: report["port_sent"] == 2)
    client.stop(status=1)
    client.app.fails(1, "1 of the frames", "65535", "give it a file")


def test_every_file_of_a_port_is_read(fwd, home):
    tape = Tape(home, "a", captures.make_frames(20), queues=2)
    ledger, _ = exchange(fwd(SINK, "--listen NAME"), fwd(tape.vdev, "--connect NAME"), 20, 0)
    assert ledger["tx_delivered"] == 20


@pytest.mark.parametrize("ring", VIRTIO_RINGS)
def test_every_frame_crosses_virtio_at_any_ring_size(fwd, home, ring):
    """Two captures cross in opposite directions: one to a virtio port, and one to its vhost."""
    count = 12000
    near, far = (Tape(home, name, [udp(flow, n) + bytes(n % 1455) for n in range(count)])
                 for flow, name in enumerate("ab"))
    server = fwd(f"{near.vdev} --vdev net_vhost0,iface={home}/vhost", "--listen NAME")
    client = fwd(f"--vdev net_virtio_user0,path={home}/vhost,{ring} {far.vdev}", "--connect NAME")
    exchange(server, client, 2 * count, 2 * count)
    assert captures.difference(near.frames, far.recorded()) is None
    assert captures.difference(far.frames, near.recorded()) is None


def test_the_tx_rings_of_a_bond_do_not_starve_the_pool(fwd, home):
    """Each virtio member keeps a ring of sent frames. A vhost port drains each."""
    members = range(8)
    vhosts = fwd(" ".join(f"--vdev net_vhost{n},iface={home}/{n}" for n in members),
                 "--listen NAME-none --slow drop --dev shm,max_conns=1,rx_budget=0")
    bond = fwd(" ".join(f"--vdev net_virtio_user{n},path={home}/{n},queue_size=1024,"
                        f"mac=02:00:00:00:00:1{n}" for n in members)
               + " --vdev net_bonding0,mode=0" + "".join(f",slave={n}" for n in members),
               "--listen NAME")
    fwd(SOURCE, "--connect NAME")
    assert len(bond.until(lambda report: report["port_sent"] > 50_000)["ports"]) == 1
    vhosts.until(lambda report: report["port_received"] > 50_000)


def test_a_nic_is_given_no_runt(fwd, home):
    frames = [bytes(range(1, length + 1)) for length in (13, 14, 18, 19, 60)]
    near, far = Tape(home, "a", frames), Tape(home, "b")
    fwd(f"{near.vdev} --vdev net_vhost0,iface={home}/vhost", "--listen NAME")
    client = fwd(f"--vdev net_virtio_user0,path={home}/vhost {far.vdev}", "--connect NAME")
    client.until(lambda report: report["port_sent"] == 8)
    assert far.recorded() == [
        frames[1].ljust(60, b"\0"), frames[2].ljust(60, b"\0"), *frames[3:]]


def test_a_bond_stays_up_when_idle_and_when_held_back(sh, fwd):
    bond = LacpBond(sh)
    server = fwd(bond.vdevs, "--listen NAME", bond.through)
    bond.negotiates()
    # With no peer, the first frame that it reads holds the port back. A ring's worth may wait.
    bond.sends_until(lambda: server.latest()["tx_dropped_down"] > 0)
    bond.negotiates(switch=2)
    peer = fwd(SINK, "--connect NAME", bond.through)
    peer.until(lambda report: report["rx_packets"] >= 1024)


@pytest.mark.parametrize("words, ports", [
    ("--ports 0-1", [0, 1]), ("--ports '4, 1 - 2'", [4, 1, 2]), ("-p 0x1", [0]), ("-p 12", [1, 4]),
])
def test_ports_are_chosen_by_range_or_mask(fwd, words, ports):
    app = fwd(" ".join(f"--vdev net_null{n},no-rx=1" for n in range(5)),
              f"--listen NAME --dev shm,max_conns=1,rx_budget=0 {words}")
    assert [port["port"] for port in app.stop()["ports"]] == ports


def test_ports_are_joined_in_order_whatever_the_workers(fwd, home):
    first, second = (Tape(home, name, [udp(flow, n) for n in range(500)])
                     for flow, name in enumerate("ab"))
    sinks = [Tape(home, name, queues=2) for name in "cd"]
    server = fwd(f"{sinks[0].vdev} {sinks[1].vdev}", "--listen NAME --workers 2")
    client = fwd(f"{SINK} {first.vdev} {second.vdev}", "--connect NAME --ports net_pcap_b,1")
    ledger, _ = exchange(server, client, 1000, 0)
    assert [sorted(sink.recorded()) for sink in sinks] == [second.frames, first.frames]
    assert [(port["port"], port["tx_delivered"]) for port in ledger["ports"]] == [
        (2, 500), (1, 500)]


def test_two_lcores_spread_flows_over_two_peers(fwd, home):
    tape = Tape(home, "a", [udp(flow, 0) for flow in range(64)], queues=2)
    peers = [fwd(SINK, f"--listen NAME-{n}") for n in (1, 2)]
    cpu = min(os.sched_getaffinity(0))
    client = fwd(f"--lcores (0,1)@{cpu} {tape.vdev},infinite_rx=1",
                 "--connect NAME-1 --connect NAME-2 --linger 1min")
    assert client.until(lambda report: report["conns"] == 4)["workers"] == 2
    for peer in peers:
        peer.until(lambda report: report["rx_packets"] > 1000)
    ledger = client.stop()
    assert sum(peer.stop()["port_sent"] for peer in peers) == ledger["tx_offered"]


@pytest.mark.parametrize("slow", ["hold", "drop"])
def test_the_ledger_is_exact_across_a_kill(fwd, slow):
    first = fwd(SINK, "--listen NAME")
    client = fwd(SOURCE, f"--connect NAME --slow {slow} --linger 1min")
    client.until(lambda report: report["tx_delivered"] > 1000)
    # Stopped first, so that some frames are sure to be on their way.
    first.app.send_signal(signal.SIGSTOP)
    os.waitpid(first.app.pid, os.WUNTRACED)
    client.until(lambda report: report["tx_in_flight"] > 0 and report["tx_pps"] == 0)
    first.app.kill()
    down = client.until(lambda report: report["conns"] == report["tx_in_flight"] == 0)
    says(client.app, "link down")
    second = fwd(SINK, "--listen NAME")
    second.until(lambda report: report["rx_packets"] > 1000)
    wait_until(lambda: re.search("link up.*link down.*link up", client.app.said, re.S))
    ledger = client.stop()
    assert ledger["tx_delivered"] - down["tx_delivered"] == second.stop()["port_sent"]
    assert ledger["tx_in_doubt"] == down["tx_in_doubt"] > 0
    assert (ledger["tx_dropped"] > 0) == (slow == "drop")


def test_drop_mode_outruns_a_stopped_peer(fwd):
    server = fwd(SINK, "--listen NAME --dev shm,timeout=5min")
    client = fwd(SOURCE, "--connect NAME --dev shm,timeout=5min --slow drop --linger 50ms")
    client.until(lambda report: report["tx_delivered"] > 0)
    server.app.send_signal(signal.SIGSTOP)
    # Many times the pool, which would have run dry if the frames were kept.
    enough = client.latest()["tx_dropped_slow"] + 500_000
    assert client.until(lambda report: report["tx_dropped_slow"] > enough)["conns"] == 1
    assert client.stop()["tx_in_doubt"] > 0


def test_exit_delivers_what_is_held(fwd):
    server = fwd(SINK, "--listen NAME --dev shm,timeout=5min")
    client = fwd(SOURCE, "--connect NAME --dev shm,timeout=5min --linger 1min")
    client.until(lambda report: report["tx_delivered"] > 0)
    server.app.send_signal(signal.SIGSTOP)
    os.waitpid(server.app.pid, os.WUNTRACED)
    client.until(lambda report: report["tx_in_flight"] > 0 and report["tx_pps"] == 0)
    client.app.terminate()
    says(client.app, "delivering")
    server.app.send_signal(signal.SIGCONT)
    client.app.exits(0)
    ledger = client.latest()
    assert ledger["port_received"] == ledger["tx_delivered"] == server.stop()["port_sent"]


def test_a_port_is_given_only_what_it_can_send(fwd, home):
    """A ring sends back what it takes."""
    frames = [bytes(length) for length in (13, 14, 1514, 1523, 9000)]
    tape = Tape(home, "a", frames)
    server = fwd("--vdev net_ring0", "--listen NAME")
    _, ledger = exchange(server, fwd(tape.vdev, "--connect NAME"), 5, 2)
    assert (tape.recorded(), ledger["port_dropped_unfit"]) == (frames[1:3], 3)
    assert "not of 14 to 1522 bytes; --mtu" in server.app.said
    assert server.app.said.endswith("3 dropped, 0 in doubt\n")


@pytest.mark.parametrize("slow", ["hold", "drop"])
def test_a_port_that_takes_nothing_is_counted(fwd, slow):
    server = fwd("--vdev net_memif0,role=server,socket=/NAME", f"--listen NAME --slow {slow}")
    sent, got = exchange(server, fwd(SOURCE, "--connect NAME --linger 1min"), 500_000, 0)
    assert got["port_dropped_full"] == sent["tx_offered"]
    assert got["port_waits"] == (slow == "hold")


def test_roce_runs_on_another_port(fwd, home):
    near, far = Tape(home, "a", captures.make_frames(300)), Tape(home, "b")
    wire = "--vdev net_memif0,socket=/NAME,role="
    server = fwd(f"{wire}server {far.vdev}", "--dev roce,ip=198.18.0.1/24 --listen :7400")
    client = fwd(f"{near.vdev} {wire}client",
                 "--dev roce,port=1,ip=198.18.0.2/24 --connect 198.18.0.1:7400")
    exchange(server, client, 300, 0)
    assert captures.difference(near.frames, far.recorded()) is None


def test_text_shows_rates_and_ends_with_the_ledger(sh, fwd, home):
    server = fwd(Tape(home, "a", captures.make_frames(20)).vdev, "--listen NAME")
    client = sh(f"rdmsg-fwd {Tape(home, 'b', captures.make_frames(30)).vdev} -- --connect NAME "
                "--stats-period 50ms")
    while not re.search(rb"From peers +packets: 20 +pps: \d+ +bps: \d+", client.stdout.readline()):
        assert client.poll() is None
    server.until(lambda report: report["rx_packets"] == 30)
    client.terminate()
    assert client.exits(0).output.endswith(b"sent 30 = delivered 30 + dropped 0 + in doubt 0\n")


def test_a_closed_output_ends_it(sh):
    with open("/dev/full", "wb") as full:
        app = sh(f"rdmsg-fwd {SINK} -- --listen NAME --stats-period 10ms", stdout=full)
    app.fails(1, "Standard output", "No space")


def test_a_peer_that_disagrees_is_explained(fwd):
    fwd(SINK, "--listen NAME --metadata")
    client = fwd(SINK, "--connect NAME")
    says(client.app, "metadata")
    assert client.stop()["connects"] == 0


@pytest.mark.every_plugin
@pytest.mark.parametrize("eal, words, status, phrases", [
    (SINK, "", 2, ["no address"]),
    (SINK, "--listen a --connect b", 2, ["two addresses", "each peer"]),
    (SINK, "--connect a " * 65, 2, ["too many peers"]),
    (SINK, "--connect a --connect 127.0.0.1", 2, ["127.0.0.1", "no valid port"]),
    (SINK, "--listen NAME --slow maybe", 2, ["slow", "hold, drop"]),
    (SINK, "--listen NAME --mtu 20000", 2, ["mtu", "16000"]),
    (SINK, "--listen NAME --ports 0,net_null0", 2, ["twice"]),
    (SINK, "--listen NAME --ports 0,7", 1, ["no port '7'", "0 (net_null0)"]),
    (SINK, "--listen NAME --ports 0-99999999999", 1, ["no port '1'"]),
    (SINK, "--listen NAME --ports 1-0", 2, ["backwards", "0-1"]),
    (SINK, "--listen NAME -p 0", 2, ["no port mask", "0x3"]),
    (SINK, "--listen NAME -p 1 --ports 0", 2, ["only one"]),
    (SINK, "--listen :1 --dev roce,ip=198.18.0.1/24", 1, ["none to bridge"]),
    (SINK, "--listen :1 --dev roce,ip=198.18.0.1/24 --ports 0", 2, ["carries --dev"]),
    (SINK, "--listen NAME --dev shm,window=0", 2, ["window", "1 to"]),
    (f"{SINK} --no-huge -m 16", "--listen NAME", 1, ["no memory", "-m"]),
    ("--no-pci", "--listen NAME", 1, ["no Ethernet port", "--vdev"]),
    ("--vdev net_pcap0,tx_pcap=/dev/null", "--listen NAME --workers 2", 1, ["fewer workers"]),
])
def test_bad_input_is_explained(sh, eal, words, status, phrases):
    sh(f"rdmsg-fwd {eal} -- {words}").fails(status, *phrases)


def test_a_dead_device_ends_it(fwd):
    fwd(SINK, "--listen NAME")
    client = fwd(SOURCE, "--connect NAME --dev shm,fault_removal=@20")
    client.app.fails(1, "device")
    assert client.latest()["final"]


TCP_SINK = ("import hashlib, socket, sys; server = socket.create_server(('198.18.0.2', 7400)); "
            "print('ready', file=sys.stderr); "
            "print(hashlib.file_digest(server.accept()[0].makefile('rb'), 'sha256').hexdigest())")
TCP_SOURCE = ("import hashlib, os, socket; data = os.urandom(4 << 20); "
              "socket.create_connection(('198.18.0.2', 7400)).sendall(data); "
              "print(hashlib.sha256(data).hexdigest())")


def test_ping_and_tcp_cross_between_namespaces(sh, fwd):
    """Both forwarders are in a third namespace, with a veth pair to each of the two."""
    def namespace(command):
        holder = says(sh(f"{command} sh -c 'echo made >&2; exec cat'", stdin=PIPE), "made")
        return holder.pid, f"nsenter --target {holder.pid} --net --user --preserve-credentials"

    _, middle = namespace("unshare --net --map-root-user")
    hosts = []
    for n in 1, 2:
        pid, host = namespace(f"{middle} unshare --net")
        sh(f"{middle} ip link add veth{n} up mtu 9000 type veth "
           f"peer name eth0 mtu 9000 netns {pid}").exits(0)
        sh(f"{host} sh -ec 'ip address add 198.18.0.{n}/24 dev eth0; ip link set eth0 up; "
           "/usr/sbin/ethtool -K eth0 tx off'").exits(0)
        hosts.append(host)
    port = "--vdev net_af_packet0,framesz=9216,blocksz=36864,framecnt=256,iface=veth"
    server = fwd(f"{port}1", "--mtu 9000 --listen NAME", middle)
    ping = f"{hosts[0]} ping -c 1 -M do -s 8972 198.18.0.2"
    sh(f"{ping} -W 0.2").exits(1)
    client = fwd(f"{port}2", "--mtu 9000 --connect NAME", middle)
    says(client.app, "link up")
    sh(f"{ping} -w 60").exits(0)
    sink = says(sh(f'{hosts[1]} python3 -c "{TCP_SINK}"'), "ready")
    assert sh(f'{hosts[0]} python3 -c "{TCP_SOURCE}"').exits(0).output == sink.exits(0).output
    assert client.stop()["rx_bytes"] > 4 << 20
    server.stop()
