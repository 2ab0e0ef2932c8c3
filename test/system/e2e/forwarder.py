# SPDX-License-Identifier: BSD-3-Clause
"""A running rdmsg-fwd, and the ports and frames to give it."""

import json
import signal

import captures

from conftest import says, wait_until

SOURCE, SINK = "--vdev net_null0", "--vdev net_null0,no-rx=1"


def udp(flow, number):
    """A frame whose source port is its flow."""
    return (bytes.fromhex("020000000001 020000000002 0800 4500002e 00000000 40110000 c6120001 "
                          "c6120002") + flow.to_bytes(2, "big") + bytes.fromhex("0009 001a 0000")
            + number.to_bytes(18, "big"))


class Forwarder:
    """It reports in JSON to a file, so that its latest figures can be read at any time."""

    def __init__(self, sh, home, eal, words, through=""):
        self.path = home / f"reports-{len(sh.apps)}"
        with self.path.open("wb") as output:
            self.app = sh(f"{through} rdmsg-fwd {eal} -- --json --stats-period 20ms {words}",
                          stdout=output)
        if "--listen" in words:
            says(self.app, "listening on")

    def reports(self):
        return self.path.read_bytes().split(b"\n")[:-1]

    def latest(self):
        wait_until(lambda: self.reports() or self.app.poll() is not None)
        assert self.reports(), self.app.said
        return json.loads(self.reports()[-1])

    def until(self, condition):
        """Returns a report that meets it."""
        seen = []
        wait_until(lambda: seen.append(self.latest()) or condition(seen[-1])
                   or self.app.poll() is not None)
        assert condition(seen[-1]), self.app.said
        return seen[-1]

    def stop(self, number=signal.SIGINT, status=0):
        """Returns the ledger, which must account for every frame that a port gave."""
        self.app.send_signal(number)
        self.app.exits(status)
        ledger = self.latest()
        assert ledger["final"]
        assert ledger["port_received"] == ledger["tx_offered"] == (
            ledger["tx_delivered"] + ledger["tx_dropped"] + ledger["tx_in_doubt"])
        assert ledger["rx_packets"] == (ledger["port_sent"] + ledger["port_errors"] +
                                        ledger["port_dropped_full"] + ledger["port_dropped_unfit"])
        return ledger


class Tape:
    """A pcap port that plays some frames, and records what it is given."""

    def __init__(self, home, name, frames=(), queues=1):
        self.frames = list(frames)
        self.outputs = [home / f"{name}-{queue}.out" for queue in range(queues)]
        self.vdev = f"--vdev net_pcap_{name}"
        for queue, output in enumerate(self.outputs):
            captures.write(output.with_suffix(".in"), self.frames[queue::queues])
            self.vdev += f",rx_pcap={output.with_suffix('.in')},tx_pcap={output}"

    def recorded(self):
        return [frame for output in self.outputs for frame in captures.read(output)]
