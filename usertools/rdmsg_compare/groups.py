# SPDX-License-Identifier: BSD-3-Clause
"""Every case, in groups."""

from .libfabric import FiPingpong
from .links import Memif, Veth
from .model import BANDWIDTH, LATENCY, RATE, Case, Detail, Group, Metric, Target
from .rdmsg import Pairs, Rdmsg, Roce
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

TAIL = Detail("p999_us", "99.9th percentile", Metric("p999_us", "us", 1))
STREAMING = ("--test", "rate")
UNSHARED = (*STREAMING, "--share", "off")

SHM = Group("shm", "The shm driver against UCX, both over shared memory. From 4 KiB, rdmsg sends "
            "from a shared pool unless the case says otherwise. libfabric's figure is a mean.", (
                Case("lat", "64 B latency, median", 64, LATENCY, Rdmsg("--test", "lat"),
                     UCX_PING_PONG, Target(1 / 1.15), also=(TAIL,), others=(FiPingpong(),)),
                Case("burst", "64 B stream, bursts of 32", 64, RATE,
                     Rdmsg(*STREAMING, "--burst", "32"), UCX_STREAM, Target(4)),
                Case("single", "64 B stream, singly", 64, RATE,
                     Rdmsg(*STREAMING, "--burst", "1"), UCX_STREAM, Target(1.2)),
                Case("4k", "4 KiB stream", 4 << 10, BANDWIDTH, Rdmsg(*STREAMING), UCX_STREAM,
                     Target(1.2)),
                Case("4k-private", "4 KiB stream, private pool", 4 << 10, BANDWIDTH,
                     Rdmsg(*UNSHARED), UCX_STREAM),
                Case("1m", "1 MiB stream", 1 << 20, BANDWIDTH, Rdmsg(*STREAMING), UCX_STREAM,
                     Target(1.25)),
                Case("1m-private", "1 MiB stream, private pool", 1 << 20, BANDWIDTH,
                     Rdmsg(*UNSHARED), UCX_STREAM),
                Case("read", "1 MiB read", 1 << 20, BANDWIDTH, Rdmsg("--test", "read"),
                     Ucx("ucp_get")),
                Case("write", "1 MiB write", 1 << 20, BANDWIDTH, Rdmsg("--test", "write"),
                     Ucx("ucp_put_bw")),
            ))

ALONE = Rdmsg(*STREAMING, name="one alone")
# The first lap of so many rings is mostly page faults.
THOUSAND_BUSY = Rdmsg(*STREAMING, "--conns", "1000", "--warmup", "1.5s")
THOUSAND_IDLE = Rdmsg(*STREAMING, "--idle", "1000", name="1,000")
TEN_THOUSAND_IDLE = Rdmsg(*STREAMING, "--idle", "10000")
QUIET = Rdmsg("--test", "lat", name="no load")
# rdmsg-perf's latency is half of the round trip.
ROUND_TRIP_P99 = Metric("p99_us", "us", 0.5, lower_is_better=True)
ROUND_TRIP_TAIL = Detail("round_trip_p999_us", "99.9th percentile", Metric("p999_us", "us", 0.5))
CHURN_RATE = Detail("background_conns_per_sec", "opened and closed",
                    Metric("background_conns_per_sec", "conn/s", 1), least=980)
STREAM_RATE = Detail("background_gb_per_sec", "the stream",
                     Metric("background_bytes_per_sec", "GB/s", 1e9), least=0.1)
MEMORY_EACH = Detail("kib_per_conn", "each, with QP and credits",
                     Metric("memory_bytes", "KiB", 10_000 << 10))
COUNTER_WRITES = Detail("in_flight_updates_per_million", "in-flight counter writes",
                        Metric("in_flight_updates_per_message", "/Mmsg", 1e-6))

SCALE = Group("scale", "The shm driver against itself, with 64 B messages. Memory is what the "
              "client has resident beyond a run with one connection.", (
                  Case("busy", "1,000 busy connections", 64, RATE, THOUSAND_BUSY, ALONE,
                       Target(0.5)),
                  Case("busy-default", "The same, default rx_budget", 64, RATE,
                       Rdmsg(*THOUSAND_BUSY.options, keys="rx_budget=4096"), ALONE),
                  Case("idle", "One busy beside 10,000 idle", 64, RATE, TEN_THOUSAND_IDLE, ALONE,
                       Target(0.9)),
                  Case("setup", "Time to open 10,000", 64,
                       Metric("setup_seconds", "ms", 1e-3, lower_is_better=True),
                       TEN_THOUSAND_IDLE, THOUSAND_IDLE, Target(12)),
                  Case("memory", "Memory for 10,000", 64,
                       Metric("memory_bytes", "MiB", 1 << 20, lower_is_better=True),
                       TEN_THOUSAND_IDLE, THOUSAND_IDLE, Target(12), baseline=ALONE,
                       also=(MEMORY_EACH,)),
                  Case("churn", "p99 round trip, under churn", 64, ROUND_TRIP_P99,
                       Rdmsg("--test", "lat", "--background-churn", "1000"), QUIET,
                       Target(100, "rdmsg"), also=(ROUND_TRIP_TAIL, CHURN_RATE)),
                  Case("bulk", "p99 round trip, beside 16 MiB", 64, ROUND_TRIP_P99,
                       Rdmsg("--test", "lat", "--background-stream", "16M"), QUIET,
                       Target(100, "rdmsg"), also=(ROUND_TRIP_TAIL, STREAM_RATE)),
                  Case("workers", "Two pairs, on a core each", 64, RATE,
                       Pairs(*STREAMING, "--workers", "2"), Pairs(*STREAMING, name="one pair"),
                       Target(1.8), also=(COUNTER_WRITES,)),
              ))

ROCE = Group("roce", "The roce driver over memif. testpmd uses the same link, but UCX uses TCP "
             "over loopback: those links differ.", (
                 Case("roce-rate", "64 B stream, a packet each", 64, RATE,
                      Roce("--test", "rate", link=Memif(), keys="coalesce=0"),
                      Testpmd(Memif(), ROCE_OVERHEAD), Target(0.6)),
                 Case("roce-lat", "64 B latency, median", 64, LATENCY,
                      Roce("--test", "lat", link=Memif()), Ucx(*PING_PONG, transports="tcp"),
                      Target(0.2), also=(TAIL,)),
                 Case("roce-1m", "1 MiB stream", 1 << 20, BANDWIDTH,
                      Roce("--test", "rate", link=JUMBO_MEMIF, keys="mtu=4096"),
                      Ucx(*STREAM, transports="tcp"), Target(1.25)),
             ))

VETH = Group("veth", "The roce driver on AF_PACKET against UCX on TCP, both over a veth pair.", (
    Case("veth-lat", "64 B latency, median", 64, LATENCY, Roce("--test", "lat", link=Veth()),
         Ucx(*PING_PONG, transports="tcp", link=Veth())),
    Case("veth-1m", "1 MiB stream", 1 << 20, BANDWIDTH, Roce("--test", "rate", link=Veth()),
         Ucx(*STREAM, transports="tcp", link=Veth())),
))

OVER_MEMIF = Testpmd(Memif(), name="memif")

ETHDEV = Group("ethdev", "Stock testpmd, txonly to rxonly, over net_rdmsg and over net_memif.", (
    Case("eth-64", "64 B packets", 64, RATE, TestpmdOverRdmsg(), OVER_MEMIF, Target(1.5)),
    Case("eth-1500", "1,500 B packets", 1500, RATE, TestpmdOverRdmsg(), OVER_MEMIF, Target(1)),
))

GROUPS = [SHM, SCALE, ROCE, VETH, ETHDEV]
CASES = [case for group in GROUPS for case in group.cases]
