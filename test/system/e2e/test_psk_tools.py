# SPDX-License-Identifier: BSD-3-Clause
"""The apps and the tools with psk_file: what they say of a key, and that they never show it."""

import json
import os
import re
import socket
import subprocess
from subprocess import PIPE

import pytest

from conftest import BUILD, ROOT, listen, says, wait_until


class Key:
    def __init__(self, sh, path):
        self.raw, self.path = os.urandom(32), path
        self.dev = f"tcp,psk_file={path}"
        path.write_text(self.raw.hex() + "\n")
        path.chmod(0o600)
        os.chown(path, sh.options.get("user", -1), -1)

    def is_in(self, *outputs):
        """Any quarter of it counts."""
        whole = b"".join(each.encode() if isinstance(each, str) else each for each in outputs)
        return any(part in whole or part.hex().encode() in whole.lower()
                   for part in (self.raw[at:at + 8] for at in range(0, 32, 8)))


@pytest.fixture
def key(sh, home):
    return Key(sh, home / "key")


@pytest.fixture
def other(sh, home):
    return Key(sh, home / "other")


def tool(sh, name, *words):
    """As the user that runs the tests, who can read the checkout."""
    env = {**sh.options["env"], "PATH": f"{BUILD}/app:/usr/bin:/bin"}
    return subprocess.run(["/usr/bin/python3", "-B", ROOT / "usertools" / name, *words], env=env,
                          stdout=PIPE, stderr=subprocess.STDOUT, text=True, timeout=120).stdout


def telemetry_socket(sh, app):
    return f"{sh.runtime.name}/dpdk/rdmsg-pid{app.pid}/dpdk_telemetry.v2"


def ask(path, *commands):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(path)
        client.recv(1 << 16)
        return [client.send(command.encode()) and client.recv(1 << 16) for command in commands]


def test_a_keyed_connection_shows_its_id_everywhere_and_its_key_nowhere(sh, home, key, other):
    cat = "rdmsg-cat --log-level=rdmsg*:debug -- --dev"
    server, address = listen(sh, f"{cat} {key.dev},capture={home}/1.pcapng", stdin=PIPE)
    stranger = sh(f"{cat} {other.dev} --connect {address}").exits(1)
    client = sh(f"{cat} {key.dev},capture={home}/2.pcapng --connect {address}", stdin=PIPE)
    psk_id = re.search(r"with key (\w{8}), encrypted", says(client, "authenticated").said)[1]
    says(server, f"rdmsg-cat: authenticated with key {psk_id}, encrypted\n")

    path = telemetry_socket(sh, server)
    wait_until(lambda: b'"peers_unproven":1' in ask(path, "/rdmsg/worker,1,1")[0])
    replies = ask(path, "/rdmsg/engine,1", "/rdmsg/worker,1,1", "/rdmsg/conns,1,1", "/eal/params",
                  "/eal/app_params")
    table, report, metrics = (tool(sh, "rdmsg-top", "--socket", path, "--interval=10ms",
                                   "--timeout=1min", form)
                              for form in ["--count=1", "--json", "--prometheus"])
    assert f" {psk_id} encrypted " in table and "peers_unproven 1" in table
    [conn] = json.loads(report)["conns"]
    assert (conn["psk_id"], conn["encrypted"]) == (psk_id, True)
    assert f'psk_id="{psk_id}"' in metrics and re.search(r"conn_encrypted{.*} 1", metrics)

    client.stdin.write(b"the payload")
    client.stdin.close()
    client.stdin = None
    assert server.exits(0).output == b"the payload"
    captures = [(home / f"{end}.pcapng").read_bytes() for end in (1, 2)]
    seen = [server.said, client.exits(0).said, stranger.said, *replies, table, report, metrics,
            *captures]
    assert all(captures) and not key.is_in(*seen) and not other.is_in(*seen)


@pytest.mark.parametrize("program", ["rdmsg-cat", "rdmsg-perf"])
def test_a_refusal_is_one_line_at_each_end(sh, key, other, program):
    server, address = listen(sh, f"{program} --dev auto,psk_file={key.path}")
    for dev, reason in [(f"auto,psk_file={other.path}", "wrong_psk"), ("tcp", "no_psk"),
                        (f"{key.dev},encrypt=off", "encrypt_differs")]:
        client = sh(f"{program} --dev {dev} --connect {address}").fails(1, f"({reason})")
        assert client.said.count("\n") == 1, client.said
        says(server, f"({reason})")


@pytest.mark.parametrize("dev, words, encrypted", [
    ("tcp", "--test=rate --workers=2", True), ("tcp,encrypt=off", "--test=call", False),
    ("shm", "--test=rate --size=1m", False)])
def test_perf_says_what_it_measured(sh, key, dev, words, encrypted):
    perf = sh(f"rdmsg-perf --log-level=rdmsg*:debug -- --dev {dev},psk_file={key.path} {words} "
              "--count=20 --warmup=0 --verify --json")
    [result] = perf.results()
    assert (result["encrypted"], result["errors"]) == (encrypted, 0)
    assert f"with key {result['psk_id']}, {'' if encrypted else 'not '}encrypted" in perf.said
    assert not key.is_in(perf.said, perf.output)


def test_a_packet_link_says_why_it_dials_on(sh, key, other):
    fwd = "rdmsg-fwd --vdev net_null0,no-rx=1 -- --json --dev"
    server, address = listen(sh, f"{fwd} {key.dev}")
    says(sh(f"{fwd} {other.dev} --connect {address}"), "no key in common").kill()
    client = says(sh(f"{fwd} {key.dev} --connect {address}"), "authenticated with key")
    client.terminate()
    assert not key.is_in(client.exits(0).said, client.output, server.said)


def test_a_key_that_is_typed_is_not_repeated(sh, key):
    typed = key.raw.hex()
    for words in ["--dev tcp,psk=KEY", "--dev tcp,psk_file=KEY", "--dev tcp,psk_file=0xKEY",
                  "--dev tcp,encrypt=KEY", "--dev tcp,KEY", "--dev KEY", "--dev tcp,psk=a=KEY",
                  "--psk=KEY", "KEY"]:
        app = sh(f"rdmsg-cat --listen 127.0.0.1:0 {words.replace('KEY', typed)}")
        assert not key.is_in(app.fails(2).said)
    for word in f"--dev=tcp,psk_file={typed.upper()}", f"--psk={typed}":
        said = tool(sh, "rdmsg-doctor", word)
        assert said.startswith("rdmsg-doctor: ") and not key.is_in(said)
