# SPDX-License-Identifier: BSD-3-Clause
"""A forwarder that is stopped before the end of its capture."""

from test_fwd import Forwarder, Tape


def test_a_capture_that_was_left_unread_is_named(sh, home):
    """The second is exactly one burst long, and with no peer that is all that is read."""
    long, short = Tape(home, "a", [bytes(60)] * 999), Tape(home, "b", [bytes(60)] * 256)
    forwarder = Forwarder(sh, home, f"{long.vdev} {short.vdev}", "--listen NAME --linger 0")
    forwarder.until(lambda report: all(port["port_received"] > 0 for port in report["ports"]))
    read = forwarder.stop()["ports"][0]["port_received"]
    assert f"a-0.in was read only up to frame {read}\n" in forwarder.app.said
    assert "b-0.in" not in forwarder.app.said
