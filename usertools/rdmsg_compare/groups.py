# SPDX-License-Identifier: BSD-3-Clause
"""Every case, in groups."""

from .links import Memif, Veth
from .model import BANDWIDTH, LATENCY, RATE, Case, Group
from .rdmsg import Rdmsg, Roce
from .testpmd import Testpmd, TestpmdOverRdmsg
from .ucx import Ucx

PING_PONG = ("ucp_am_lat", "tag_lat")
STREAM = ("ucp_am_bw", "tag_bw")
UCX_PING_PONG = Ucx(*PING_PONG)
UCX_STREAM = Ucx(*STREAM)

# Ethernet, IPv4, UDP, the RoCE header, rdmsg's header and the ICRC.
ROCE_OVERHEAD = 14 + 20 + 8 + 12 + 16 + 4
# Buffers that hold a whole frame at a path MTU of 4096.
JUMBO_MEMIF = Memif(buffer_size=4352)

SHM = Group("shm", "The shm driver against UCX, both over shared memory.", (
    Case("lat", "64 B latency, median", 64, LATENCY, Rdmsg("--test", "lat"), UCX_PING_PONG,
         also=(("p999_us", "99.9th percentile"),)),
    Case("burst", "64 B stream, bursts of 32", 64, RATE,
         Rdmsg("--test", "rate", "--burst", "32"), UCX_STREAM),
    Case("single", "64 B stream, singly", 64, RATE,
         Rdmsg("--test", "rate", "--burst", "1"), UCX_STREAM),
    Case("4k", "4 KiB stream", 4 << 10, BANDWIDTH, Rdmsg("--test", "rate"), UCX_STREAM),
    Case("1m", "1 MiB stream", 1 << 20, BANDWIDTH, Rdmsg("--test", "rate"), UCX_STREAM),
))

ROCE = Group("roce", "The roce driver over memif. testpmd uses the same link, but UCX uses TCP "
             "over loopback: those links differ.", (
                 Case("roce-rate", "64 B stream, a packet each", 64, RATE,
                      Roce("--test", "rate", link=Memif(), keys="coalesce=0"),
                      Testpmd(Memif(), ROCE_OVERHEAD)),
                 Case("roce-lat", "64 B latency, median", 64, LATENCY,
                      Roce("--test", "lat", link=Memif()), Ucx(*PING_PONG, transports="tcp"),
                      also=(("p999_us", "99.9th percentile"),)),
                 Case("roce-1m", "1 MiB stream", 1 << 20, BANDWIDTH,
                      Roce("--test", "rate", link=JUMBO_MEMIF, keys="mtu=4096"),
                      Ucx(*STREAM, transports="tcp")),
             ))

VETH = Group("veth", "The roce driver on AF_PACKET against UCX on TCP, both over a veth pair.", (
    Case("veth-lat", "64 B latency, median", 64, LATENCY, Roce("--test", "lat", link=Veth()),
         Ucx(*PING_PONG, transports="tcp", link=Veth())),
    Case("veth-1m", "1 MiB stream", 1 << 20, BANDWIDTH, Roce("--test", "rate", link=Veth()),
         Ucx(*STREAM, transports="tcp", link=Veth())),
))

OVER_MEMIF = Testpmd(Memif(), name="memif")

ETHDEV = Group("ethdev", "Stock testpmd, txonly to rxonly, over net_rdmsg and over net_memif.", (
    Case("eth-64", "64 B packets", 64, RATE, TestpmdOverRdmsg(), OVER_MEMIF),
    Case("eth-1500", "1,500 B packets", 1500, RATE, TestpmdOverRdmsg(), OVER_MEMIF),
))

GROUPS = [SHM, ROCE, VETH, ETHDEV]
CASES = [case for group in GROUPS for case in group.cases]
