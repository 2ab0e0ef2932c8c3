# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-perf --test call: small and bulk calls, cancels and deadlines, on each driver."""

import re
import struct

import pytest

CALLS = "--test call --warmup 0 --json"
# 64 bytes ride in the request. The sink is several frames long.
CANCELS = f"{CALLS} --verify --cancel 40 --conns 2 --window 4 --count 300"
SIZES = ["--size 64", "--size 70001 --reply-size 200k"]
RESUMING = "resume=on,timeout=60s"


def check_cancels(app):
    [result] = app.results()
    assert (result["bulk"], result["messages"], result["errors"]) == (True, 300, 0)
    assert 0 < result["cancelled"] < 300 and result["timed_out"] == 0
    assert result["bytes_per_sec"] * result["seconds"] == pytest.approx(
        result["size"] * (300 - result["cancelled"]))
    return result


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dev", ["shm", "tcp", "roce,ip=198.18.0.1/24"])
def test_a_cancelled_calls_buffers_are_left_alone(sh, dev, size):
    assert check_cancels(sh(f"rdmsg-perf --dev {dev} {CANCELS} {size}"))["driver"] in dev


@pytest.mark.parametrize("size", SIZES)
def test_and_so_they_are_across_cuts(sh, size):
    server = sh.listening(f"rdmsg-perf --dev shm,{RESUMING} --listen NAME --json")
    client = sh(f"rdmsg-perf --dev shm,{RESUMING},fault_cut=each:41 --connect NAME --workers 2 "
                f"{CANCELS} {size}")
    assert check_cancels(client)["cancelled"] == check_cancels(server)["cancelled"]
    assert re.search(r"in all, [1-9]\d* resumed", client.said)


def test_the_bytes_go_in_bulk_past_4_kib_or_when_asked(sh):
    results = sh(f"rdmsg-perf {CALLS} --size 4k..8k --reply-size 1 --count 40").results()
    results += sh(f"rdmsg-perf {CALLS} --size 0..1 --bulk --count 40").results()
    assert [result["bulk"] for result in results] == [False, True, True, True]
    assert {(result["messages"], result["errors"]) for result in results} == {(40, 0)}


@pytest.mark.parametrize("bulk", ["", "--bulk"])
def test_each_call_is_written_afresh(sh, home, bulk):
    capture = home / "calls.pcapng"
    sh(f"rdmsg-perf --dev shm,capture={capture} {CALLS} --size 32 --count 3 {bulk}").exits(0)
    for sequence in range(3):
        first = ((1 << 40) + sequence + 1) * 0x9e3779b97f4a7c15
        words = struct.pack("<4Q", *((first + i) % (1 << 64) for i in range(4)))
        assert words in capture.read_bytes()


def test_replies_that_wait_for_room_may_be_overtaken(sh):
    [result] = sh(f"rdmsg-perf {CALLS} --paired --size 1 --reply-size 4k --window 1000 "
                  "--count 5000").results()
    assert (result["messages"], result["errors"]) == (5000, 0)


@pytest.mark.parametrize("percent", [25, 100])
def test_small_calls_are_cancelled_in_the_share_that_was_asked_for(sh, percent):
    perf = sh(f"rdmsg-perf --test call --paired --cancel {percent} --count 8000 --warmup 0")
    [cancelled] = re.findall(rb"of 8000 calls, (\d+) were cancelled and 0 timed out",
                             perf.exits(0).output)
    assert int(cancelled) == pytest.approx(80 * percent, abs=400)


@pytest.mark.parametrize("payload", ["summed", "verified"])
def test_a_missed_deadline_is_no_error(sh, payload):
    [result] = sh(f"rdmsg-perf {CALLS} --bulk --deadline 1ns --count 50 "
                  f"--payload {payload}").results()
    assert (result["messages"], result["cancelled"], result["errors"]) == (50, 0, 0)
    assert result["timed_out"] > 0


def test_background_calls_share_the_measured_connection(sh):
    # There is room for only it and the control connection.
    [result] = sh(f"rdmsg-perf --dev shm,max_conns=2 {CALLS} --paired --background-stream 300k "
                  "--window 3 --count 600 --verify").results()
    assert (result["messages"], result["errors"], result["bulk"]) == (600, 0, False)
    assert result["background_stream"] == 300 << 10 and result["background_bytes_per_sec"] > 0
