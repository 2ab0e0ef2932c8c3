# SPDX-License-Identifier: BSD-3-Clause
"""With no memory option, whatever a port is handed is in EAL's memory, and that is large enough."""

import os
import signal

import captures
import pytest

from forwarder import SINK, Forwarder, Tape, udp

pytestmark = pytest.mark.every_plugin


@pytest.mark.parametrize("through, options", [
    ("", ""),
    (f"prlimit --fsize={1 << 30}", "--metadata --mtu 9000"),
])
def test_frames_cross_virtio_which_sees_only_eals_memory(sh, home, through, options):
    source, sink = Tape(home, "a", [udp(1, n) for n in range(500)]), Tape(home, "b")
    last = Forwarder(sh, home, sink.vdev, "--listen NAME-last")
    vhost = Forwarder(sh, home, f"--vdev net_vhost0,iface={home}/vhost", "--connect NAME-last")
    vhost.until(lambda report: report["conns"] == 1)
    virtio = Forwarder(sh, home, f"--vdev net_virtio_user0,path={home}/vhost",
                       f"--listen NAME {options}", through)
    Forwarder(sh, home, source.vdev, f"--connect NAME {options}")
    virtio.until(lambda report: report["port_sent"] == 500)
    last.until(lambda report: report["port_sent"] == 500)
    last.stop(signal.SIGTERM)
    assert captures.difference(source.frames, sink.recorded()) is None


def test_the_heap_grows_with_lcores_ports_and_mtu(sh, home):
    eal = f"--lcores (0-2)@{min(os.sched_getaffinity(0))} {SINK} --vdev net_null1,no-rx=1"
    assert Forwarder(sh, home, eal, "--listen NAME --mtu 16000").latest()["workers"] == 3
