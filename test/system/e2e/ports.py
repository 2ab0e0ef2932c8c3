# SPDX-License-Identifier: BSD-3-Clause
"""Ports with habits of their own: virtio's rings, and a bond with a switch at its other end."""

from subprocess import PIPE

from conftest import says, wait_until

# Split in order, split out of order, and packed: each frees what it has sent in its own way.
VIRTIO_RINGS = ["queue_size=64", "queue_size=256,packed_vq=1", "queue_size=1024",
                "queue_size=4096,in_order=0"]

WIRE = """
import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.bind(('switch', 0x8809))
wire.settimeout(20)
"""
DATA = WIRE + """
for _ in range(400):
    wire.send(bytes.fromhex('ffffffffffff 020000000099 88b5') + bytes(46))
"""
ARP = WIRE + """
wire.bind(('switch', 0x0806))
wire.settimeout(0.05)
for _ in range(400):
    wire.send(bytes.fromhex('ffffffffffff 020000000099 0806 0001 0800 0604 0001 '
                            '020000000099 c6120002 000000000000 c6120001'))
    try:
        if wire.recv(2048)[21] == 2:
            sys.exit(0)
    except TimeoutError:
        pass
sys.exit('nobody answered')
"""
SWITCH = WIRE + """
header = bytes.fromhex('0180c2000002 020000000099 8809 0101')
actor = bytes.fromhex(f'0114 0001 02000000000{sys.argv[1]} 0001 0001 0001 3f 000000')
for _ in range(20):
    theirs = wire.recv(2048)
    wire.send(header + actor + bytes([2]) + theirs[17:36] + bytes([3, 16]) + bytes(66))
    if theirs[40:46] == actor[4:10]:
        sys.exit(0)
sys.exit('the bond never heard the switch')
"""


class LacpBond:
    """A mode 4 bond of one veth, in a network namespace of its own."""

    vdevs = ("--vdev net_af_packet0,iface=member "
             "--vdev net_bonding0,mode=4,slave=net_af_packet0")

    def __init__(self, sh):
        holder = sh("unshare --net --map-root-user sh -ec '"
                    "ip link add member up type veth peer name switch; ip link set switch up; "
                    "echo made >&2; exec cat'", stdin=PIPE)
        says(holder, "made")
        self.sh = sh
        self.through = f"nsenter --target {holder.pid} --net --user --preserve-credentials"

    def play(self, script, *words):
        self.sh(f"{self.through} python3 - {' '.join(words)}", stdin=PIPE).exits(0, script.encode())

    def negotiates(self, switch=1):
        """A bond names a switch in an LACPDU only if its port is both read and sent on."""
        self.play(SWITCH, str(switch))

    def answers_arp(self):
        self.play(ARP)

    def sends_until(self, condition):
        wait_until(lambda: self.play(DATA) or condition())
