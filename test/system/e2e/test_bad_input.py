# SPDX-License-Identifier: BSD-3-Clause
"""Each mistake gets one sentence with its cause and remedy, and the right exit status."""

from subprocess import PIPE

import pytest

pytestmark = pytest.mark.every_plugin


@pytest.mark.parametrize("command, phrases", [
    ("rdmsg-perf --dev udp", ["no driver 'udp'", "shm"]),
    ("rdmsg-perf --dev shm,colour=red", ["no option 'colour'", "timeout"]),
    ("rdmsg-cat --dev shm,window=0 --listen NAME", ["'window' cannot be '0'", "1 to"]),
    ("rdmsg-perf --fast", ["no option '--fast'", "--help"]),
    ("rdmsg-perf --help me", ["no help on 'me'", "keys"]),
    ("rdmsg-perf -l 0", ["no option '-l'", "EAL options with '--'"]),
    ("rdmsg-perf --size", ["'--size' needs a value"]),
    ("rdmsg-perf --test ping", ["cannot be 'ping'", "lat, rate"]),
    ("rdmsg-perf --burst 0", ["'burst' cannot be '0'", "1 to 1024"]),
    ("rdmsg-perf --size 4x", ["'size' cannot be '4x'", "0 to 1GiB"]),
    ("rdmsg-perf --size 1M..8", ["backwards", "smaller size first"]),
    ("rdmsg-perf --seconds -1", ["'seconds' cannot be '-1'"]),
    ("rdmsg-perf --workers 3 --conns 2", ["raise --conns"]),
    ("rdmsg-perf --conns 1000 --window 64k", ["lower --window"]),
    ("rdmsg-perf --size 1G --data-room 512", ["raise --data-room"]),
    ("rdmsg-perf --test call --cancel 101", ["'cancel' cannot be '101'", "0 to 100"]),
    ("rdmsg-perf --test rpc --cancel 5", ["--cancel", "give --test call"]),
    ("rdmsg-perf --test read --deadline 1s", ["--deadline", "give --test call"]),
    ("rdmsg-cat", ["no address", "--listen"]),
    ("rdmsg-cat NAME", ["not an option", "--connect"]),
    ("rdmsg-cat --listen a --connect b", ["two addresses"]),
    ("rdmsg-cat --dev verbs --connect localhost", ["no valid port", "HOST:PORT"]),
    ("rdmsg-cat --dev verbs --connect ::1:7400", ["[IPV6]:PORT"]),
    ("rdmsg-cat --listen " + "x" * 200, ["too long"]),
    ("rdmsg-cat --listen a,b", ["--listen takes one address"]),
    ("rdmsg-cat --connect a,,b", ["empty address"]),
    ("rdmsg-cat --connect NAME" + ",b" * 32, ["too many addresses", "up to 32"]),
    ("rdmsg-cat --dev verbs --connect localhost:1,localhost", ["'localhost' has no valid port"]),
])
def test_bad_usage(sh, command, phrases):
    assert len(sh(command).fails(2, *phrases).said.splitlines()) == 1


@pytest.mark.parametrize("dev, phrase", [
    ("shm,ring=3m", "ring=4096KiB"),
    ("shm,fault_cut=sometimes", "cannot be 'sometimes'"),
    ("shm,capture_snap=40", "capture=FILE"),
    ("roce", "ip=198.18.0.1/24"),
    ("roce,ip=198.18.0.1", "prefix length"),
    ("roce,ip=198.18.0.1/24,gateway=198.19.0.1", "subnet"),
    ("roce,ip=198.18.0.1/24,queue=1023,queues=2", "queue=1023"),
    ("verbs,mtu=3k", "2048, 4096"),
])
def test_a_bad_device_option_is_bad_usage_in_every_app(sh, dev, phrase):
    address = "NAME" if dev.startswith("shm") else "198.18.0.1:7400"
    for app in "rdmsg-cat", "rdmsg-fwd", "rdmsg-perf":
        said = sh(f"{app} --dev {dev} --listen {address}").fails(2, phrase).said
        assert len(said.splitlines()) == 1


def test_values_as_people_type_them(sh):
    perf = sh("rdmsg-perf --dev roce,ip=198.18.0.1/24,mtu=4k,ecn=disabled,capture=no --share no "
              "--test lat --count 1 --warmup 0 --json")
    assert "'mtu': '4096'" in str(perf.results())


@pytest.mark.parametrize("command, phrases", [
    ("rdmsg-cat --connect NAME", ["Cannot connect", "listen"]),
    ("rdmsg-perf --connect NAME", ["Cannot connect", "listen"]),
    ("rdmsg-cat --dev verbs,dev=absent0 --listen localhost:0", ["RDMA device"]),
    ("rdmsg-perf --dev shm,max_message=1k --size 4k", ["limit of 1024", "raise max_message"]),
    ("rdmsg-perf --dev shm,max_conns=4 --conns 9", ["max_conns is 4", "lower --conns"]),
    ("rdmsg-perf --size 1G --workers 256", ["no memory for a pool", "smaller messages"]),
    ("rdmsg-perf --test read --size 1G --window 64k --verify", ["no memory for an area"]),
    ("rdmsg-perf --proc-type=secondary --", ["secondary process", "drop --proc-type"]),
])
def test_failures(sh, command, phrases):
    assert len(sh(command).fails(1, *phrases).said.splitlines()) == 1


@pytest.mark.parametrize("options, status, phrases", [
    ("--in-memory -m 1000000", 1, ["too few hugepages", "--no-huge"]),
    ("--no-huge -m 8", 1, ["no memory for a pool", "raise EAL's -m"]),
    ("--no-such-thing", 2, ["EAL refused its options"]),
])
def test_eal_failures(sh, home, options, status, phrases):
    perf = sh(f"env XDG_RUNTIME_DIR={home} rdmsg-perf --no-pci --no-telemetry {options} --")
    perf.fails(status, *phrases)


def test_a_client_cannot_make_a_server_exhaust_its_host(sh):
    server = sh.listening("rdmsg-perf --listen NAME")
    offer = b"rdmsg-perf 1\ntest=write\nsize=1G\nwindow=65536\nconns=64\nverify=on\n"
    sh("rdmsg-cat --connect NAME", stdin=PIPE).exits(0, typing=offer)
    server.fails(1, "no memory for an area")


def test_an_address_in_use(sh):
    sh.listening("rdmsg-cat --listen NAME")
    sh("rdmsg-perf --listen NAME").fails(1, sh.name, "in use")


def test_a_server_that_is_not_rdmsg_perf(sh):
    sh.listening("rdmsg-cat --listen NAME")
    sh("rdmsg-perf --connect NAME").fails(1, "not this version of rdmsg-perf")


def test_a_server_refuses_bad_settings_and_waits_for_good_ones(sh):
    server = sh.listening("rdmsg-perf --listen NAME")
    for offer, answer in [
        (b"rdmsg-perf 2\n", b"not this version"),
        (b"rdmsg-perf 1\nburst=99999\n", b"'burst' cannot be '99999'"),
        (b"rdmsg-perf 1\nworkers=2\nconns=1\n", b"cannot share"),
        (b"rdmsg-perf 1\n\x1b[2J\x9b=1\n", b"no setting '?[2J?'"),
    ]:
        assert answer in sh("rdmsg-cat --connect NAME", stdin=PIPE).exits(0, typing=offer).output
        assert answer.decode() in server.said
    sh("rdmsg-perf --connect NAME --test rate --count 1 --warmup 0").exits(0)
    server.exits(0)


@pytest.mark.parametrize("app", ["rdmsg-cat", "rdmsg-perf"])
def test_help_and_version(sh, app):
    text = sh(f"{app} --help").exits(0).output.decode()
    assert all(word in text for word in ["Usage: " + app, "--listen", "shm"])
    assert sh(f"{app} --version").exits(0).output.startswith(app.encode() + b" ")


@pytest.mark.parametrize("topic, present, absent", [
    ("--help all", ["--background-churn VALUE", "keepalive", "max_mapped"], ["fault_cut"]),
    ("--help keys", ["keepalive", "max_mapped", "gateway"], ["fault_cut", "--listen"]),
    ("--help=roce", ["gateway"], ["max_mapped", "fault_cut"]),
    ("--help auto", ["every active RDMA device"], ["--listen"]),
    ("-h fault", ["fault_cut"], ["gateway"]),
])
def test_more_help_comes_on_request(sh, topic, present, absent):
    text = sh(f"rdmsg-perf {topic}").exits(0).output.decode()
    assert [word for word in present + absent if word in text] == present


def test_a_short_option_is_shown_beside_its_long_one(sh):
    assert b"  -p VALUE, --portmask VALUE\n" in sh("rdmsg-fwd --help").exits(0).output
