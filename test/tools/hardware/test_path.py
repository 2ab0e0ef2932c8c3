# SPDX-License-Identifier: BSD-3-Clause
"""Which ports two hosts take. Their addresses and routes are real, and their NICs are played."""

import re
import shlex
import subprocess

import pytest
from conftest import TOOL, checks, script
from rdmsg_compare.links import Veth, configure

PERF = r"""
[[ $1 == --version ]] || echo "$*" >"$0.words"
echo "listening on :9 (verbs)"
echo '{"errors": 0, "messages": 5, "in_flight_updates": 0}'
"""


def start(end, folder, ports, words):
    """A port is LINK[,ADDRESS/LEN[,ROUTE]], and port N is of the device nicN."""
    said = ""
    for number, port in enumerate(ports.split()):
        link, address, route, *_ = *port.split(","), "", ""
        link, _, manager = link.partition("@")
        name, layer = f"nic{number}", "InfiniBand" if link == "IB" else "Ethernet"
        said += (f"hca_id:\t{name}\n\ttransport:\tInfiniBand (0)\n\t\tport:\t1\n\t\t\tstate:\t"
                 f"PORT_ACTIVE (4)\n\t\t\tsm_lid:\t{manager or 0}\n\t\t\tlink_layer:\t{layer}\n")
        if link == "RoCE":
            said += f"\t\t\tGID[  3]:\t::ffff:{address.partition('/')[0]}, RoCE v2\n"
        device = folder / "class/infiniband" / name
        (device / "ports/1").mkdir(parents=True)
        (device / "parent").write_text(name)
        configure(end, f"link add {name} up type veth peer name far{number}\n"
                       f"link set far{number} up\n"
                       + f"address add {address} dev {name}\n" * bool(address)
                       + f"route add {route} dev {name}\n" * bool(route))
    script(folder / "app/ibv_devinfo", f"echo {shlex.quote(said)}")
    script(folder / "app/rdmsg-perf", PERF)
    return subprocess.Popen([
        *end.through, "sh", "-ec", 'mount --bind "$0" /sys/class; exec "$@"', folder / "class",
        TOOL, "--built", folder, "--only=transfer/ping", "--patience=200", *words.split()])


@pytest.fixture
def meet(tmp_path, isolated):
    def both(listener, dialler, listener_words="", dialler_words="", status=0):
        """They meet on a management network. Returns the checks."""
        with Veth().ends() as (first, second), start(
                first, tmp_path / "far", listener, f"--listen=198.18.1.1 {listener_words}") as far:
            try:
                with start(second, tmp_path / "near", dialler,
                           f"--connect=198.18.1.1 {dialler_words}") as near:
                    try:
                        assert (near.wait(200), far.wait(200)) == (status, status)
                    finally:
                        near.kill()
            finally:
                far.kill()
        return checks((tmp_path / "near/hardware-report.md").read_text())

    return both


@pytest.mark.parametrize("hosts, listens, dials, address", [
    # Only one has IP over InfiniBand, or the two addresses do not reach each other.
    (("IB,10.1.0.1/24", "IB"), "cm=tcp,dev=nic0", "cm=tcp,dev=nic0", "198.18.1.1"),
    (("IB", "IB,10.1.0.2/24"), "cm=tcp,dev=nic0", "cm=tcp,dev=nic0", "198.18.1.1"),
    (("IB,10.1.0.1/24", "IB,10.2.0.2/24"), "cm=tcp,dev=nic0", "cm=tcp,dev=nic0", "198.18.1.1"),
    (("IB,10.1.0.1/24", "IB IB,10.1.0.2/24"), "dev=nic0", "dev=nic1", "10.1.0.1"),
    # The subnet manager tells two fabrics apart.
    (("IB@7", "RoCE,10.1.0.2/24 IB@1 IB@7"), "cm=tcp,dev=nic0", "cm=tcp,dev=nic2", "198.18.1.1"),
    # Neither host's first port is on the network that they share.
    (("RoCE,10.1.0.1/24 RoCE,10.2.0.1/24", "RoCE,10.3.0.2/24 RoCE,10.2.0.2/24"),
     "dev=nic1", "dev=nic1", "10.2.0.1"),
    # The route counts, and not how alike the addresses are.
    (("RoCE,10.1.0.1/24", "RoCE,10.1.1.2/24 RoCE,10.9.0.2/24,10.1.0.0/24"),
     "dev=nic0", "dev=nic1", "10.1.0.1"),
    # What one host is given, the other follows.
    (("RoCE,10.1.0.1/24 RoCE,10.2.0.1/24", "RoCE,10.1.0.2/24 RoCE,10.2.0.2/24", "",
      "10.2.0.2 cm=tcp"), "cm=tcp,dev=nic1", "cm=tcp,dev=nic1", "10.2.0.1"),
])
def test_they_take_ports_that_reach_each_other(meet, tmp_path, hosts, listens, dials, address):
    assert list(meet(*hosts)) == ["transfer/ping/verbs"]
    far, near = (re.search(r"--dev verbs,(\S+) --\w+ (\S+):", (
        tmp_path / name / "app/rdmsg-perf.words").read_text()).groups() for name in ("far", "near"))
    assert (far, near) == ((listens, address), (dials, address))


@pytest.mark.parametrize("hosts, cause", [
    (("IB", "RoCE,10.1.0.2/24"), "InfiniBand and the dialling one RoCE"),
    (("IB", "IB", "cm=tcp", "cm=rdma"), "cm=tcp and the dialling one cm=rdma"),
])
def test_no_job_runs_where_there_is_no_path(meet, hosts, cause):
    found = meet(*hosts, status=1)
    assert cause in found["path"] and "transfer/ping/verbs" not in found


def test_a_missing_route_is_named(meet):
    found = meet("RoCE,10.1.0.1/24", "RoCE,10.2.0.2/24")
    assert found["path"].startswith("warn: the dialling host has no route")
    assert "transfer/ping/verbs" in found
