# SPDX-License-Identifier: BSD-3-Clause
"""A forwarder says whether its captures were carried whole, and spoils none if it cannot start."""

import signal

import captures
import pytest

from conftest import says, wait_until
from forwarder import SINK, Forwarder, Tape

COMPLETE = "every input capture has been read and delivered"


def test_a_capture_that_was_left_unread_is_named(sh, home):
    """The second is exactly one burst long, and with no peer that is all that is read."""
    long, short = Tape(home, "a", [bytes(60)] * 999), Tape(home, "b", [bytes(60)] * 256)
    forwarder = Forwarder(sh, home, f"{long.vdev} {short.vdev}", "--listen NAME --linger 0")
    forwarder.until(lambda report: all(port["port_received"] > 0 for port in report["ports"]))
    read = forwarder.stop(status=1)["ports"][0]["port_received"]
    assert f"a-0.in was read only up to frame {read}\n" in forwarder.app.said
    assert "b-0.in" not in forwarder.app.said


@pytest.mark.parametrize("key, words, status", [
    ("", "", 1), ("", "--slow drop", 0), (",infinite_rx=1", "", 0),
])
def test_a_capture_that_no_peer_took_fails_the_run(sh, home, key, words, status):
    tape = Tape(home, "a", [bytes(60)] * 5)
    forwarder = Forwarder(sh, home, tape.vdev + key, f"--connect NAME --linger 0 {words}")
    forwarder.until(lambda report: report["port_received"] >= 5)
    forwarder.stop(status=status)
    assert ("a-0.in was not wholly delivered" in forwarder.app.said) == (status == 1)
    assert COMPLETE not in forwarder.app.said


def test_both_ends_tell_of_a_whole_capture(sh, home):
    server = sh.listening(f"rdmsg-fwd {Tape(home, 'b').vdev} -- --listen NAME")
    tape = Tape(home, "a", captures.make_frames(3000), queues=2)
    client = Forwarder(sh, home, tape.vdev, "--connect NAME --linger 0")
    says(client.app, COMPLETE)
    assert client.stop()["tx_delivered"] == 3000
    assert client.app.said.count(COMPLETE) == 1
    server.send_signal(signal.SIGINT)
    assert server.exits(0).output.endswith(b"\nreceived 3000 from peers, and gave 3000 to ports\n"
                                           b"sent 0 = delivered 0 + dropped 0 + in doubt 0\n")


@pytest.mark.parametrize("count", [5, 600])
def test_frames_that_the_receiver_could_not_write_fail_the_sender(sh, home, count):
    server = sh.listening(f"rdmsg-fwd --vdev net_pcap0,tx_pcap={home}/out -- --listen NAME --json")
    sh(f"prlimit --pid {server.pid} --fsize=4096").exits(0)
    client = Forwarder(sh, home, Tape(home, "a", [bytes(1000)] * count).vdev,
                       "--connect NAME --linger 0")
    assert "could not be written" in server.exits(1).said
    client.stop(status=1)
    assert COMPLETE not in client.app.said


@pytest.mark.parametrize("keys, words, phrase", [
    ("", "--ports 3 --listen NAME-2", "no port '3'"),
    ("", "--listen NAME", "in use"),
    (",tx_pcap=HOME/none/out", "--listen NAME-2", "none/out cannot be written"),
    (",rx_pcap=HOME/link", "--listen NAME-2", "both an input and an output"),
    (",tx_pcap=HOME/link", "--listen NAME-2", "an output twice"),
])
def test_a_failed_start_leaves_the_output_alone(sh, home, keys, words, phrase):
    output, frames = home / "out", captures.make_frames(9)
    captures.write(output, frames)
    output.chmod(0o666)
    (home / "link").hardlink_to(output)
    Forwarder(sh, home, SINK, "--listen NAME")
    keys = keys.replace("HOME", str(home))
    app = sh(f"rdmsg-fwd --vdev=net_pcap0,tx_pcap={output}{keys} -- {words}")
    assert "listening" not in says(app, "rdmsg-fwd: ").said
    app.fails(1, phrase)
    assert list(captures.read(output)) == frames


def test_a_file_that_another_forwarder_uses_is_refused(sh, home):
    near, far = Tape(home, "a", captures.make_frames(9)), Tape(home, "b")
    (home / "a-0.in").chmod(0o666)
    server = Forwarder(sh, home, far.vdev, "--listen NAME")
    Forwarder(sh, home, near.vdev, "--connect NAME")
    server.until(lambda report: report["port_sent"] == 9)
    for key, name in ("tx", "b-0.out"), ("rx", "b-0.out"), ("tx", "a-0.in"):
        app = sh(f"rdmsg-fwd --vdev net_pcap0,{key}_pcap={home}/{name} -- --listen NAME-2")
        assert "listening" not in says(app, "rdmsg-fwd: ").said
        app.fails(1, name, "another")
    server.stop()
    assert far.recorded() == near.frames


def test_the_port_that_carries_dev_writes_its_file(sh, home):
    """It is the pcap driver that writes this one. Nothing answers its ARP request."""
    wire = Tape(home, "a")
    Forwarder(sh, home, f"{wire.vdev} {SINK}",
              "--dev roce,ip=198.18.0.2/24 --connect 198.18.0.1:7400").latest()
    wait_until(lambda: wire.outputs[0].stat().st_size > captures.FILE_HEADER.size)
    assert wire.recorded()[0][12:14] == bytes.fromhex("0806")
