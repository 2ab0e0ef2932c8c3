# SPDX-License-Identifier: BSD-3-Clause
"""Every case, in groups."""

from functools import partial

from .iceoryx import Iceoryx
from .iperf import Iperf
from .links import Link, Memif, Veth
from .model import BANDWIDTH, LATENCY, RATE, Case, Detail, Group, Metric, Target
from .rdmsg import Defaults, EncryptedTcp, Pairs, Rdmsg, Roce, Tcp
from .testpmd import Testpmd, TestpmdOverRdmsg
from .ucx import Ucx

# Ethernet, IPv4, UDP, the RoCE header, rdmsg's header and the ICRC.
ROCE_OVERHEAD = 14 + 20 + 8 + 12 + 16 + 4
# Buffers that hold a whole frame at a path MTU of 4096.
JUMBO_MEMIF = Memif(buffer_size=4352)

TAIL = Detail("p999_us", "99.9th percentile", Metric("p999_us", "us", 1))
PING_PONG = ("--test", "lat")
STREAMING = ("--test", "rate")
HEADROOM = 128
UCX_LATENCY, UCX_STREAM = Ucx("lat"), Ucx("rate")
ICEORYX_STREAM = Iceoryx("rate")
# So few that the slots of both sides stay in the cache.
OPERATIONS_OUTSTANDING = 4

DEFAULTS = (
    Case("lat", "64 B latency, median", 64, LATENCY, Defaults(*PING_PONG), UCX_LATENCY, Target(1),
         also=(TAIL,), others=(Iceoryx("lat"),)),
    Case("single", "64 B stream, singly", 64, RATE, Defaults(*STREAMING, "--burst", "1"),
         UCX_STREAM, Target(1.2), others=(ICEORYX_STREAM,)),
    Case("burst", "64 B stream, bursts of 32", 64, RATE, Defaults(*STREAMING, "--burst", "32"),
         UCX_STREAM, Target(2), others=(ICEORYX_STREAM,)),
    *(Case(name, f"{title} stream", size, BANDWIDTH, Defaults(*STREAMING), UCX_STREAM,
           Target(bound), others=(ICEORYX_STREAM,))
      for name, title, size, bound in (("4k", "4 KiB", 4 << 10, 0.7),
                                       ("64k", "64 KiB", 64 << 10, 1.9),
                                       ("1m", "1 MiB", 1 << 20, 1.2))),
)
ONE_SIDED = tuple(Case(test, f"1 MiB {test}", 1 << 20, BANDWIDTH,
                       Defaults("--test", test, "--window", str(OPERATIONS_OUTSTANDING)),
                       Ucx(test, windows=[OPERATIONS_OUTSTANDING])) for test in ("read", "write"))


def in_mode(case: Case, suffix: str, title: str, *options: str) -> Case:
    """The same against the same peer, with mbufs that fit the message, up to 32 KiB."""
    assert isinstance(case.ours, Rdmsg)
    data_room = HEADROOM + min(max(case.size, 2 << 10), 32 << 10)
    return Case(f"{case.name}-{suffix}", f"{case.title}, {title}", case.size, case.metric,
                Rdmsg(*case.ours.options, "--data-room", str(data_room), *options), case.peer)


def in_place(case: Case, bound: float, mode: str = "on") -> Case:
    """The same against the same peer, with the library's defaults but for the mode."""
    assert isinstance(case.ours, Rdmsg)
    half, title = {"on": ("", "in place"), "tx": ("-tx", "sent in place"),
                   "rx": ("-rx", "received in place")}[mode]
    return Case(f"{case.name}-in-place{half}",
                f"{case.title}, {'direct' if case in ONE_SIDED else title}", case.size, case.metric,
                Defaults(*case.ours.options, "--in-place", mode), case.peer,
                Target(bound) if bound else None)


UCX_MIXED = Ucx("mixed")
# Their first laps are mostly page faults.
THIRTY_TWO = ("--conns", "32", "--warmup", "0.3s")
MIXED = tuple(Case(f"mixed-{name}{suffix}", f"16 B to {title}, mixed{on}", size, RATE,
                   Defaults(*STREAMING, "--mixed", *conns), UCX_MIXED)
              for name, title, size in (("256", "256 B", 256), ("64k", "64 KiB", 64 << 10))
              for suffix, on, conns in (("", "", ()), ("-32", ", 32 conns", THIRTY_TWO)))

SHM = Group("shm", "The shm driver against UCX, both over shared memory. rdmsg has the library's "
            "defaults and a private pool of 2 KiB mbufs, unless the case says otherwise. Large "
            "mbufs, and those of a shared pool, fit the message, up to 32 KiB.", (
                *DEFAULTS, *ONE_SIDED, *MIXED,
                *map(in_place, (*DEFAULTS, *ONE_SIDED), (1, 1.2, 2.5, 1.2, 3.5, 3, 0.9, 0.9)),
                *(in_place(case, 0) for case in MIXED if case.size > 2048),
                *(in_place(case, 0, mode) for mode in ("tx", "rx") for case in DEFAULTS
                  if case.size > 2048),
                *(in_mode(case, "large", "large mbufs") for case in DEFAULTS if case.size > 2048),
                *(in_mode(case, "shared", "shared pool", "--share", "on") for case in DEFAULTS),
            ))

# The cost of a connection shows most where nothing else is done.
Bare = partial(Rdmsg, payload="untouched")
ALONE = Bare(*STREAMING, name="one alone")
# The first lap of so many rings is mostly page faults.
THOUSAND_BUSY = (*STREAMING, "--conns", "1000", "--warmup", "1.5s")
THOUSAND_IDLE = Bare(*STREAMING, "--idle", "1000", name="1,000")
TEN_THOUSAND_IDLE = Bare(*STREAMING, "--idle", "10000")
QUIET = Bare(*PING_PONG, name="no load")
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
              "client has resident beyond a run with room for only a few connections.", (
                  Case("busy-default", "1,000 busy connections", 64, RATE, Bare(*THOUSAND_BUSY),
                       ALONE, Target(0.5)),
                  Case("busy", "The same, rx_budget=64000", 64, RATE,
                       Bare(*THOUSAND_BUSY, keys="rx_budget=64000"), ALONE),
                  Case("idle", "One busy beside 10,000 idle", 64, RATE, TEN_THOUSAND_IDLE, ALONE,
                       Target(0.9)),
                  Case("setup", "Time to open 10,000", 64,
                       Metric("setup_seconds", "ms", 1e-3, lower_is_better=True),
                       TEN_THOUSAND_IDLE, THOUSAND_IDLE, Target(12)),
                  Case("memory", "Memory for 10,000", 64,
                       Metric("memory_bytes", "MiB", 1 << 20, lower_is_better=True),
                       TEN_THOUSAND_IDLE, THOUSAND_IDLE, Target(12), also=(MEMORY_EACH,),
                       baseline=Bare(*STREAMING, keys="max_conns=10")),
                  Case("churn", "p99 round trip, under churn", 64, ROUND_TRIP_P99,
                       Bare(*PING_PONG, "--background-churn", "1000"), QUIET,
                       Target(100, "rdmsg"), also=(ROUND_TRIP_TAIL, CHURN_RATE)),
                  Case("bulk", "p99 round trip, beside 16 MiB", 64, ROUND_TRIP_P99,
                       Bare(*PING_PONG, "--background-stream", "16M"), QUIET,
                       Target(100, "rdmsg"), also=(ROUND_TRIP_TAIL, STREAM_RATE)),
                  Case("workers", "Two pairs, on a core each", 64, RATE,
                       Pairs(*STREAMING, "--workers", "2", payload="untouched"),
                       Pairs(*STREAMING, payload="untouched", name="one pair"),
                       Target(1.8), also=(COUNTER_WRITES,)),
              ))

CALLING, PLAIN_RPC = ("--test", "call"), ("--test", "rpc")
BULK_RATE = Detail("bulk_calls_gb_per_sec", "the bulk calls, each way", STREAM_RATE.metric,
                   least=0.1)

CALLS = Group("calls", "Calls of 64 B on shm, against requests and replies in plain messages "
              "(rpc), and beside 32 bulk calls on the same connection.", (
                  Case("call-rate", "Calls, 32 outstanding", 64, RATE, Defaults(*CALLING),
                       Defaults(*PLAIN_RPC, name="rpc"), Target(0.8)),
                  Case("call-deadline", "The same, each with a deadline", 64, RATE,
                       Defaults(*CALLING, "--deadline", "2s"), Defaults(*PLAIN_RPC, name="rpc")),
                  Case("call-lat", "Round trip of one call, median", 64, LATENCY,
                       Defaults(*CALLING, "--window", "1"),
                       Defaults(*PLAIN_RPC, "--window", "1", name="rpc"), Target(1.15)),
                  Case("call-bulk", "p99 round trip, beside 4 MiB calls", 64,
                       Metric("p99_us", "us", 1, lower_is_better=True),
                       Defaults(*CALLING, "--background-stream", "4M"),
                       Defaults(*CALLING, name="no load"), Target(200, "rdmsg"),
                       also=(TAIL, BULK_RATE)),
              ))

ROCE = Group("roce", "The roce driver over memif. testpmd uses the same link, but UCX uses TCP "
             "over loopback: those links differ.", (
                 Case("roce-rate", "64 B stream, a packet each", 64, RATE,
                      Roce(*STREAMING, link=Memif(), keys="coalesce=0", payload="untouched"),
                      Testpmd(Memif(), ROCE_OVERHEAD), Target(0.6)),
                 Case("roce-lat", "64 B latency, median", 64, LATENCY,
                      Roce(*PING_PONG, link=Memif()), Ucx("lat", transports="tcp"), also=(TAIL,)),
                 Case("roce-1m", "1 MiB stream, mtu=4096", 1 << 20, BANDWIDTH,
                      Roce(*STREAMING, link=JUMBO_MEMIF, keys="mtu=4096"),
                      Ucx("rate", transports="tcp")),
             ))

VETH = Group("veth", "The roce driver on AF_PACKET against UCX on TCP, both over a veth pair.", (
    Case("veth-lat", "64 B latency, median", 64, LATENCY, Roce(*PING_PONG, link=Veth()),
         Ucx("lat", transports="tcp", link=Veth())),
    Case("veth-1m", "1 MiB stream", 1 << 20, BANDWIDTH, Roce(*STREAMING, link=Veth()),
         Ucx("rate", transports="tcp", link=Veth())),
))


def over_tcp(name: str, title: str, link: Link) -> tuple[Case, ...]:
    ucx_stream = Ucx("rate", transports="tcp", link=link)
    return (Case(f"{name}-lat", f"64 B latency, median, {title}", 64, LATENCY,
                 Tcp(*PING_PONG, link=link), Ucx("lat", transports="tcp", link=link), Target(1)),
            Case(f"{name}-burst", f"64 B stream, bursts of 32, {title}", 64, RATE,
                 Tcp(*STREAMING, "--burst", "32", link=link), ucx_stream, Target(10)),
            Case(f"{name}-1m", f"1 MiB stream, {title}", 1 << 20, BANDWIDTH,
                 Tcp(*STREAMING, link=link), ucx_stream, Target(2)),
            Case(f"{name}-iperf", f"1 MiB stream, {title}", 1 << 20, BANDWIDTH,
                 Tcp(*STREAMING, link=link, payload="untouched"), Iperf(link)))


TCP = Group("tcp", "The tcp driver against UCX on TCP, and against iperf3.",
            (*over_tcp("tcp", "loopback", Link()), *over_tcp("tcp-veth", "veth", Veth())))

PSK = Group("psk", "The tcp driver with a key against the same without, over loopback.", (
    Case("psk-lat", "64 B latency, median", 64, LATENCY, EncryptedTcp(*PING_PONG),
         Tcp(*PING_PONG, name="no key")),
    Case("psk-burst", "64 B stream, bursts of 32", 64, RATE,
         EncryptedTcp(*STREAMING, "--burst", "32"),
         Tcp(*STREAMING, "--burst", "32", name="no key"), Target(0.5)),
    Case("psk-1m", "1 MiB stream", 1 << 20, BANDWIDTH, EncryptedTcp(*STREAMING),
         Tcp(*STREAMING, name="no key"), Target(0.5)),
))

OVER_MEMIF = Testpmd(Memif(), name="memif")

ETHDEV = Group("ethdev", "Stock testpmd, txonly to rxonly, over net_rdmsg and over net_memif.", (
    Case("eth-64", "64 B packets", 64, RATE, TestpmdOverRdmsg(), OVER_MEMIF, Target(2)),
    Case("eth-1500", "1,500 B packets", 1500, RATE, TestpmdOverRdmsg(), OVER_MEMIF, Target(1)),
))

GROUPS = [SHM, SCALE, CALLS, TCP, PSK, ROCE, VETH, ETHDEV]
CASES = [case for group in GROUPS for case in group.cases]
DETAILS = {detail.key: detail for case in CASES for detail in case.also}
