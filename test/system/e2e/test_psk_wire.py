# SPDX-License-Identifier: BSD-3-Clause
"""Keyed connections from outside: in a capture, through a relay that meddles, and with openssl."""

import hashlib
import os
import shutil
import socket
from contextlib import ExitStack, suppress
from itertools import chain
from subprocess import PIPE

import pytest

from conftest import DEADLINE, ROOT, listen, says
from hosts import SERVER, Host, two_hosts
from relay import LOOPBACK, Relay, dial, flipped
from test_roce import Link, make_veth

TEXT = "".join(f"{number}\n" for number in range(40000)).encode()
TOUR = "--size 20001 --count 3 --warmup 0 --verify --json"
# What each sends in place of a record and the rest, and what its receiver must say.
CHANGES = {
    "flipped_bit": (lambda one, rest: chain([flipped(one, 500)], rest), "tampered"),
    "flipped_length": (lambda one, rest: chain([flipped(one, 4)], rest), "tampered"),
    "replayed": (lambda one, rest: chain([one, one], rest), "tampered"),
    "swapped": (lambda one, rest: chain([next(rest), one], rest), "tampered"),
    "dropped": (lambda one, rest: rest, "tampered"),
    "cut_within_a_record": (lambda one, rest: [one[:500]], "disconnected"),
    "cut_after_a_record": (lambda one, rest: [one], "disconnected"),
}


@pytest.fixture
def keys():
    return [os.urandom(32), os.urandom(32)]


@pytest.fixture
def psk(sh, home, keys):
    """The option that names a file with both keys."""
    sh(f"sh -c 'umask 077; cat >{home}/key'", stdin=PIPE).exits(
        0, "\n".join(key.hex() for key in keys).encode())
    return f"psk_file={home}/key"


@pytest.fixture
def text(home):
    (home / "text").write_bytes(TEXT)
    with open(home / "text", "rb") as file:
        yield file


def script(run, home, path, words):
    copy = shutil.copy(ROOT / path, home)
    os.chmod(copy, 0o644)
    return run(f"python3 -S {copy} {words}", stdin=PIPE)


class TcpLink:
    """Like the roce driver's Link."""

    def __init__(self, sh):
        self.run, self.other = two_hosts(sh)

    def server(self, name, words="", keys=""):
        return says(self.run(f"{name} --dev tcp{keys} --listen {SERVER}:7400 {words}"), "listening")

    def client(self, name, words="", keys="", **options):
        return self.other(f"{name} --dev tcp{keys} --connect {SERVER}:7400 {words}", **options)


@pytest.mark.parametrize("driver, options, shown", [
    ("tcp", ",{}", "tcp"),
    ("tcp", ",{},encrypt=off", "payload tcp"),
    ("tcp", "", "payload private_data tcp"),
    ("roce", ",{}", "send"),
    ("roce", ",{},encrypt=off", "payload read send write"),
    ("roce", "", "payload private_data read send write"),
])
def test_what_a_capture_shows(sh, home, psk, driver, options, shown):
    link, interface = (TcpLink(sh), "eth0") if driver == "tcp" else (
        make_veth(sh, "net_af_packet"), "eth1")
    options = options.format(psk)
    if driver == "roce":
        # With the bypass, a capture misses what its own interface sends.
        link.ports[0] += ",qdisc_bypass=0"
    sniffer = says(script(link.run, home, "test/kit/sniffer.py", interface), "capturing")
    server = link.server("rdmsg-perf", keys=options)
    results = link.client("rdmsg-perf", TOUR, keys=options).results()
    assert {"rate", "read", "write"} < {result["test"] for result in results}
    assert {(result["messages"], result["errors"]) for result in results} == {(3, 0)}
    server.exits(0)
    # The sniffer knows rdmsg-cat's private data.
    server = link.server("rdmsg-cat", keys=options)
    link.client("rdmsg-cat", keys=options, stdin=PIPE).exits(0, b"hello")
    assert server.exits(0).output == b"hello"
    assert sniffer.exits(0).output.decode().strip() == shown


def check_ended(receiver, sender, reason):
    receiver.exits(1)
    assert f"ended ({reason})" in receiver.said
    assert TEXT.startswith(receiver.output) and receiver.output != TEXT
    sender.exits(1)


def check_resumed(receiver, sender):
    assert receiver.exits(0).output == TEXT
    assert "interruption 1 (tampered)" in receiver.said
    sender.exits(0)


@pytest.fixture
def meddled(sh, psk, text):
    """Gives the receiver and the sender of the text, with a relay between them."""
    def start(victim, change, options=""):
        cat = f"rdmsg-cat --dev tcp,{psk}{options}"
        server, address = listen(sh, cat, **({"stdin": text} if victim == "dialler" else {}))
        relay = stack.enter_context(Relay(address, victim, change))
        client = sh(f"{cat} --connect {relay.address}",
                    **({"stdin": text} if victim == "listener" else {}))
        return (server, client) if victim == "listener" else (client, server)

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("victim, name", [*(("listener", name) for name in CHANGES),
                                          ("dialler", "flipped_bit")])
def test_a_changed_stream_ends_the_connection(meddled, victim, name):
    change, reason = CHANGES[name]
    check_ended(*meddled(victim, change), reason)


@pytest.mark.parametrize("victim", ["listener", "dialler"])
def test_a_stream_resumes_after_a_flipped_bit(meddled, victim):
    check_resumed(*meddled(victim, CHANGES["flipped_bit"][0], ",resume=on"))


@pytest.mark.parametrize("resume", ["off", "on"])
def test_a_flipped_bit_on_roce_with_a_right_icrc(sh, home, psk, text, resume):
    host = Host(sh, "unshare --map-root-user")
    host.run("; ".join(f"ip link add eth{n} index {n}001 up type veth peer name relay{n}; "
                       f"ip link set relay{n} up" for n in (1, 40)))
    says(script(host, home, "test/system/e2e/relay.py", "relay1 relay40"), "relaying")
    link = Link(sh, [f"net_af_packet0,iface=eth{n}" for n in (1, 40)], host.through)
    options = f",{psk},resume={resume}"
    ends = (link.server("rdmsg-cat", keys=options),
            link.client("rdmsg-cat", keys=options, stdin=text))
    if resume == "on":
        check_resumed(*ends)
    else:
        check_ended(*ends, "tampered")


def read_to_the_end(peer):
    peer.settimeout(DEADLINE)
    with suppress(ConnectionResetError):
        while peer.recv(4096):
            pass


def test_a_replayed_handshake_is_refused_by_either_end(sh, psk):
    cat = f"rdmsg-cat --dev tcp,{psk},resume=on"
    server, address = listen(sh, cat, stdin=PIPE)
    with Relay(address) as relay:
        client = sh(f"{cat} --connect {relay.address}", stdin=PIPE)
        for sender, receiver in (client, server), (server, client):
            sender.stdin.write(b"once\n")
            assert receiver.stdout.readline() == b"once\n"
        with dial(address) as peer:
            peer.sendall(relay.heard["dialler"])
            read_to_the_end(peer)
        says(server, "(tampered)")
        client.stdin.close()
        client.stdin = None
        assert server.exits(0).output + client.exits(0).output == b""
        assert "interruption" not in server.said

    with socket.create_server((LOOPBACK, 0)) as port:
        port.settimeout(DEADLINE)
        client = sh(f"rdmsg-cat --dev tcp,{psk} --connect {LOOPBACK}:{port.getsockname()[1]}")
        with port.accept()[0] as peer:
            peer.sendall(relay.heard["listener"])
            client.fails(1, "(tampered)")


def test_openssl_completes_the_handshake_only_with_a_key(sh, psk, keys):
    server, address = listen(sh, f"rdmsg-cat --dev tcp,{psk}")
    first, second = (key.hex() for key in keys)
    second_id = hashlib.sha256(b"rdmsg psk id" + keys[1]).hexdigest()[:8]
    client = f"openssl s_client -connect {address}"
    for words in f"-psk {first}", f"-psk {second} -psk_identity {second_id}":
        report = sh(f"{client} {words}").exits(0).output.decode()
        assert "Reused, TLSv1.3, Cipher is TLS_AES_128_GCM_SHA256" in report
        assert "Temp Key: X25519" in report and "no peer certificate" in report
    assert "Refused" not in server.said
    for words in (f"-psk {os.urandom(32).hex()}", f"-psk {first} -psk_identity {second_id}",
                  f"-psk {first} -tls1_2", f"-psk {first} -groups P-256 -allow_no_dhe_kex", ""):
        assert b"Cipher is (NONE)" in sh(f"{client} {words}").exits(1).output
    says(server, "(wrong_psk)")


def test_a_dialler_takes_no_certificate_for_a_key(sh, home, psk):
    sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test "
       f"-keyout {home}/pem -out {home}/cert").exits(0)
    server = sh(f"openssl s_server -accept {LOOPBACK}:0 -naccept 1 -key {home}/pem "
                f"-cert {home}/cert", stdin=PIPE)
    address = next(line.split()[1] for line in server.stdout if b"ACCEPT" in line).decode()
    sh(f"env SSL_CERT_FILE={home}/cert rdmsg-cat --dev tcp,{psk} --connect {address}").fails(
        1, "(tampered)")
    server.wait(DEADLINE)
    assert b"rdmsg-cat" not in server.stdout.read()


def test_stalled_clients_are_dropped_and_keep_nobody_out(sh, psk):
    cat = f"rdmsg-cat --dev tcp,{psk},resume=on"
    with socket.create_server((LOOPBACK, 0)) as port:
        port.settimeout(DEADLINE)
        client = sh(f"{cat} --connect {LOOPBACK}:{port.getsockname()[1]}")
        with port.accept()[0] as peer:
            hello = peer.recv(4096)
            client.kill()
    server, address = listen(sh, cat)
    with ExitStack() as stack:
        stalled = []
        for words in [b"", hello[:20], hello] * 150 + [hello] * 500:
            stalled.append(stack.enter_context(dial(address)))
            stalled[-1].sendall(words)
        client = sh(f"{cat} --connect {address}", stdin=PIPE)
        client.stdin.write(b"hello\n")
        assert server.stdout.readline() == b"hello\n"
        assert len(os.listdir(f"/proc/{server.pid}/fd")) < 128 + 512 + 50
        for peer in stalled:
            read_to_the_end(peer)
    client.exits(0)
    server.exits(0)


@pytest.mark.parametrize("driver", ["tcp", "auto"])
def test_a_listener_that_comes_back_without_the_key_is_named(sh, psk, driver):
    first, second = two_hosts(sh)
    cat = f"rdmsg-cat --dev {driver},resume=on,patience=1h"
    server = says(first(f"{cat},{psk} --listen :7400", stdin=PIPE), "listening on")
    client = says(second(f"{cat},{psk} --connect {SERVER}:7400", stdin=PIPE), "encrypted")
    says(server, "encrypted").kill()
    server.wait()
    says(first(f"{cat} --listen :7400", stdin=PIPE), "(no_psk)")
    says(client, "Only one end has a key")
