# SPDX-License-Identifier: BSD-3-Clause
"""Host names with several addresses. The apps run on roce over memif, and see only HOSTS."""

from subprocess import PIPE

import pytest

from conftest import says

# No host has a route, so the resolver keeps this order. 198.19 is off the link, and fails at once.
HOSTS = {
    "twice": ["198.19.1.9", "198.18.0.1"],
    "mixed": ["2001:db8::1", "198.19.1.9", "198.19.1.9", "198.19.1.8", "198.19.1.7", "198.18.0.1"],
    "absent": ["198.19.1.8", "198.19.1.9"],
    "modern": ["2001:db8::1", "2001:db8::2"],
    "crowd": [f"198.19.0.{host}" for host in range(1, 41)],
    "dozen": [f"198.19.0.{host}" for host in range(1, 12)] + ["198.18.0.1"],
    "server": ["198.18.0.1"],
}


@pytest.fixture
def run(sh, home):
    (home / "hosts").write_text("".join(f"{address} {name}\n" for name in HOSTS
                                        for address in HOSTS[name]))
    (home / "nsswitch.conf").write_text("hosts: files\n")
    private = ("unshare --map-root-user --mount --net sh -ec '"
               f"for file in hosts nsswitch.conf; do mount --bind {home}/$file /etc/$file; done; "
               "RESOLV_MULTI=on exec \"$@\"' -")

    def start(app, words, eal="", **options):
        host, role = (1, "server") if "--listen" in words else (2, "client")
        started = sh(f"{private} {app} --vdev net_memif0,role={role},socket={home}/memif,"
                     f"socket-abstract=no {eal} -- --dev roce,port=0,ip=198.18.0.{host}/24 {words}",
                     **options)
        return says(started, "listening on 198.18.0.1:7400") if host == 1 else started

    return start


@pytest.mark.parametrize("listen, connect, notes", [
    ("twice:7400", "twice:7400", []),
    ("mixed:7400", "mixed:7400", ["not trying [2001:db8::1]:7400 of 'mixed'"]),
    ("dozen:7400", "dozen:7400", []),
    (":7400", "absent:7400,twice:7400", []),
    (":7400", "unknown:7400,modern:7400,server:7400", ["'unknown' cannot be", "only IPv6"]),
    (":7400", "crowd:7400,server:7400", ["not trying 198.19.0.40:7400 of 'crowd'"]),
])
def test_cat_finds_the_address_that_works(run, listen, connect, notes):
    server = run("rdmsg-cat", f"--listen {listen}")
    client = run("rdmsg-cat", f"--connect {connect}", stdin=PIPE).exits(0, typing=b"hello")
    assert server.exits(0).output == b"hello"
    assert all(note in client.said for note in notes), client.said
    assert ("not trying" in client.said) == bool(notes)


@pytest.mark.parametrize("connect, phrases", [
    ("modern:7400", ["'modern' has only IPv6", "roce"]),
    ("modern:7400,unknown:7400", ["'unknown' cannot be resolved"]),
])
def test_no_usable_address(run, connect, phrases):
    run("rdmsg-cat", f"--connect {connect}").fails(1, *phrases)


def test_perf(run):
    server = run("rdmsg-perf", "--listen twice:7400")
    client = run("rdmsg-perf", "--connect twice:7400 --test lat --count 5 --warmup 0 --json")
    assert [result["messages"] for result in client.results()] == [5]
    assert client.said.count("198.19.1.9 is outside") == 1, client.said
    server.exits(0)


def test_fwd(run):
    run("rdmsg-fwd", "--listen twice:7400", "--vdev net_null0,no-rx=1")
    says(run("rdmsg-fwd", "--connect twice:7400", "--vdev net_null0,no-rx=1"), "1 connection")
