# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-fwd on net_strict, which has the habits of real NICs, and receives what it sends."""

import os
import shutil

import pytest

from conftest import BUILD, says, wait_until
from forwarder import SOURCE, Forwarder, Tape, udp

LIBRARY = BUILD / "test/system/e2e/libstrict_nic.so"
RESET = bytes.fromhex("020000000001 020000000002 88b6") + bytes(46)


@pytest.fixture
def nic(sh, home):
    if not LIBRARY.exists():
        pytest.skip("net_strict needs DPDK's driver headers: run usertools/fetch-dpdk-sdk")
    library = shutil.copy(LIBRARY, home)
    os.chmod(library, 0o755)
    preload = f"env LD_PRELOAD={sh.options['env']['LD_PRELOAD']}:{library}"
    return lambda devargs, words: Forwarder(sh, home, f"--vdev net_strict0{devargs}",
                                            f"--listen NAME {words}", preload)


def play(sh, home, frames, expected):
    """Returns the frames that came back, in no order."""
    tape = Tape(home, str(len(sh.apps)), frames)
    client = Forwarder(sh, home, tape.vdev, "--connect NAME")
    client.until(lambda report: (report["tx_delivered"], report["port_sent"])
                 == (len(frames), expected))
    client.stop()
    return sorted(tape.recorded())


def test_it_is_given_only_frames_that_it_survives(sh, home, nic):
    server = nic("", "--mtu 9000")
    frames = {length: bytes([1]) * length for length in (13, 14, 18, 19, 9022, 9023, 20000)}
    assert play(sh, home, list(frames.values()), 4) == sorted(
        [frames[14].ljust(60, b"\0"), frames[18].ljust(60, b"\0"), frames[19], frames[9022]])
    assert server.stop()["port_dropped_unfit"] == 3


@pytest.mark.parametrize("devargs, times", [("", 2), (",igbvf", 1), (",no_mtu_set", 1)])
def test_a_port_that_asks_for_a_reset_gets_one(sh, home, nic, devargs, times):
    """A second request comes from a port that another thread has started."""
    server = nic(devargs, "--workers 2 --mtu 9000")
    frames = sorted(udp(flow, flow) + bytes(100 * flow) for flow in range(80))
    for resets in range(1, times + 1):
        play(sh, home, [RESET], 0)
        wait_until(lambda: server.app.said.count("is back after a reset") == resets
                   or server.app.poll() is not None)
        assert server.app.poll() is None, server.app.said
        assert play(sh, home, frames, len(frames)) == frames
    assert server.app.said.count("does not come back yet") == (devargs != ",igbvf")
    assert server.stop()["port_sent"] == times * (1 + len(frames))


def test_a_frame_that_a_tap_refuses_is_counted_once(sh, home):
    if not os.access("/dev/net/tun", os.W_OK) or os.geteuid() != 0:
        pytest.skip("a tap needs root and /dev/net/tun")
    for key in "user", "group", "extra_groups":
        del sh.options[key]
    server = Forwarder(sh, home, "--vdev net_tap0,iface=tap", "--listen NAME --slow drop",
                       "unshare --net")
    inside = f"nsenter --target {server.app.pid} --net"
    sh(f"{inside} ip link set tap down").exits(0)
    client = Forwarder(sh, home, SOURCE, "--connect NAME", inside)
    says(server.app, "dropping frames that it does not take")
    client.stop()
    assert server.stop()["port_errors"] == 0
