# SPDX-License-Identifier: BSD-3-Clause
"""The jobs that run between two ends, and how the programs differ in them."""

from dataclasses import dataclass, field

from rdmsg_compare.model import BANDWIDTH, LATENCY, RATE, Metric

MIB = 1 << 20
PERFTEST, UCX = "perftest", "UCX"


@dataclass(frozen=True)
class Job:
    title: str
    size: int
    options: str  # of rdmsg-perf
    metric: Metric | None = None  # a job with none only has its bytes checked
    rivals: dict[str, str] = field(default_factory=dict)  # perftest's program, and UCX's test
    keys: dict[str, str] = field(default_factory=dict)


JOBS = {
    "transfer/ping": Job("round trips", 64, "--test lat --verify"),
    "transfer/stream": Job("messages of up to 1 MiB", MIB, "--test rate --mixed --verify"),
    "transfer/rpc": Job("requests on 16 connections", 3000, "--test rpc --conns 16 --verify"),
    "transfer/call": Job("bulk calls, some cancelled", MIB // 4,
                         "--test call --cancel 30 --window 8 --verify"),
    "transfer/read": Job("reads", MIB, "--test read --window 4 --verify"),
    "transfer/write": Job("writes", MIB, "--test write --window 4 --verify"),
    "transfer/churn": Job("connections opened and closed", 64, "--test churn --conns 8 --verify"),
    "benchmark/latency": Job("Latency, 64 B", 64, "--test lat --payload untouched", LATENCY,
                             {PERFTEST: "ib_send_lat", UCX: "tag_lat"}),
    "benchmark/rate": Job("Rate, 64 B, one SEND each", 64, "--test rate --payload untouched", RATE,
                          {PERFTEST: "ib_send_bw", UCX: "tag_bw"}, {"coalesce": "0"}),
    "benchmark/stream": Job("Stream, 1 MiB", MIB, "--test rate --payload untouched", BANDWIDTH,
                            {PERFTEST: "ib_send_bw", UCX: "tag_bw"}),
    "benchmark/write": Job("RDMA WRITE, 1 MiB", MIB, "--test write --payload untouched", BANDWIDTH,
                           {PERFTEST: "ib_write_bw", UCX: "ucp_put_bw"}),
    "benchmark/read": Job("RDMA READ, 1 MiB", MIB, "--test read --payload untouched", BANDWIDTH,
                          {PERFTEST: "ib_read_bw", UCX: "ucp_get"}),
    "benchmark/used-rate": Job("Rate, 64 B, coalesced, bytes used", 64, "--test rate", RATE),
    "benchmark/used-stream": Job("Stream, 1 MiB, bytes used", MIB, "--test rate", BANDWIDTH),
}

REMARKS = {
    "": "Each figure is one run, on one connection and one core at each end. Latency is the "
        "median of half the round trip. No program touches the payload, but in the rows that say "
        "\"bytes used\": there rdmsg writes and reads every byte, as it does by default.",
    "rdmsg": "rdmsg allocates and frees an mbuf of 2 KiB for every message or fragment, hands "
             "over bursts of 32, keeps flow control, and counts what the receiver confirms.",
    PERFTEST: "perftest is bare verbs, and so near the device's limit: it posts one request at a "
              "time from one reused buffer, with no framing, and 1 MiB is one SEND. It counts the "
              "sender's completions. It runs as many messages as rdmsg did, with its own defaults "
              "for inlining, queue depth and traffic class.",
    UCX: "UCX is ucx_perftest over UCP and its rc transports: tagged messages from one reused "
         "buffer, one at a time, and 1 MiB by rendezvous, without a copy. It runs as many "
         "messages as rdmsg did, with its own defaults for windows and traffic class.",
}
