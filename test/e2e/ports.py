# SPDX-License-Identifier: BSD-3-Clause
"""Ports with habits of their own: virtio's rings, and a bond with a switch at its other end."""

from subprocess import PIPE

from conftest import says

# Split in order, split out of order, and packed: each frees what it has sent in its own way.
VIRTIO_RINGS = ["queue_size=64", "queue_size=256,packed_vq=1", "queue_size=1024",
                "queue_size=4096,in_order=0"]

# A bond names its partner in an LACPDU only if it has both read the port and sent on it.
SWITCH = """
import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.bind(('switch', 0x8809))
wire.settimeout(20)
header = bytes.fromhex('0180c2000002 020000000099 8809')
for number in range(int(sys.argv[1])):
    wire.send(bytes.fromhex('ffffffffffff 020000000099 88b5') + number.to_bytes(46, 'big'))
actor = bytes.fromhex('0114 0001 020000000099 0001 0001 0001 07 000000')
for _ in range(10):
    theirs = wire.recv(2048)
    if theirs[40:46] == actor[4:10]:
        sys.exit(0)
    wire.send(header + bytes([1, 1]) + actor + bytes([2]) + theirs[17:36] + bytes([3, 16])
              + bytes(66))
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

    def negotiates(self, frames_first=0):
        self.sh(f"{self.through} python3 - {frames_first}", stdin=PIPE).exits(0, SWITCH.encode())
