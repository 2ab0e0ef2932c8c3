# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-perf over shm, in one process and in two."""

import os
import pty
import re
import select
import signal
import struct
import termios
from pathlib import Path

import pytest

from conftest import DEADLINE, wait_until

TESTS = ["lat", "rate", "rpc", "call", "read", "write", "churn"]
LATENCIES = ["min_us", "p50_us", "p99_us", "p999_us", "max_us"]
QUEUES = "verbs,cm=tcp,fault_police=abort"
STRICT = "op_budget=2,tx_cap=1,window=1"
BRIEFLY = "--seconds 30ms --warmup 5ms"


def watch(terminal, pattern):
    seen = b""
    while not re.search(pattern.encode(), seen):
        assert select.select([terminal], [], [], DEADLINE)[0], seen
        seen += os.read(terminal, 4096)
    return seen.decode()


def test_the_help_is_one_screen_with_examples(sh):
    lines = sh("rdmsg-perf --help").exits(0).output.decode().splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 80
    assert any("rdmsg-perf --connect demo" in line for line in lines)


@pytest.mark.every_plugin
def test_the_tour_is_an_aligned_table(sh):
    perf = sh(f"rdmsg-perf {BRIEFLY}").exits(0)
    title, *table = perf.output.decode().splitlines()
    assert "shm" in title and "payload written and summed" in title and perf.said == ""
    assert [row.split()[0] for row in table] == (
        "test lat rate rate rate rate rpc call call read write churn".split())
    assert len({len(row) for row in table}) == 1
    assert re.search(r"64 B .* 2 KiB private .*msg/s .*B/s .* [um]?s ", table[1])
    assert "1 MiB" in table[5]


def test_by_default_it_does_the_job_with_the_librarys_defaults(sh):
    reference = (Path(__file__).parents[3] / "doc/reference.md").read_text()
    defaults = dict(re.findall(r"^\| `(\w+)` \| (\S+) \|", reference.split("### ")[1], re.M))
    results = sh("rdmsg-perf --size 100k --count 70 --warmup 0 --json").results()
    results += sh("rdmsg-perf --test rate --conns 100 --count 20k --warmup 0 --json").results()
    assert "rx_budget" in defaults and len(results) == len(TESTS) + 1
    for result in results:
        assert (result["payload"], result["share"], result["data_room"]) == ("summed", False, 2176)
        assert (result["errors"], result["app_keys"]) == (0, "")
        assert defaults.items() <= result["options"].items()


@pytest.mark.every_plugin
@pytest.mark.parametrize("small", ["--no-huge -m 64 --no-pci --no-telemetry --",
                                   f"--dev {QUEUES},fault=minimal"])
def test_it_says_when_the_default_limits_are_too_much(sh, on_model, home, small):
    perf = sh(f"env XDG_RUNTIME_DIR={home} {on_model if QUEUES in small else ''} "
              f"rdmsg-perf {small} --test lat --count 9 --warmup 0")
    assert b"with max_conns=10,max_message=2048" in perf.exits(0).output


def test_the_table_says_which_other_way_it_used(sh):
    title, _, row, keys = sh("rdmsg-perf --test rate --size 64k --count 9 --warmup 0 --share on "
                             "--data-room 32896 --payload untouched").exits(0).output.splitlines()
    assert title.endswith(b"payload untouched") and re.search(rb"32 KiB +shared", row)
    assert b"window=32" in keys


@pytest.mark.parametrize("payload", ["summed", "untouched"])
@pytest.mark.parametrize("test", ["lat", "rate", "rpc", "churn"])
def test_each_message_is_written_afresh(sh, home, test, payload):
    capture = home / f"{sh.name}.pcapng"
    [result] = sh(f"rdmsg-perf --dev shm,capture={capture} --test {test} --size 96 --count 3 "
                  f"--warmup 0 --payload {payload} --json").results()
    assert result["payload"] == payload
    for sequence in range(1 if test == "churn" else 3):
        first = ((1 << 40) + sequence + 1) * 0x9e3779b97f4a7c15
        words = struct.pack("<12Q", *((first + i) % (1 << 64) for i in range(12)))
        assert (words in capture.read_bytes()) == (payload == "summed")


def test_every_test_verifies_and_reports_every_key(sh):
    results = sh("rdmsg-perf --dev shm,timeout=30s --size 100 --count 50 --warmup 0 --conns 3 "
                 "--burst 8 --verify --json").results()
    assert [result["test"] for result in results] == TESTS
    for result in results:
        assert (result["driver"], result["size"], result["conns"]) == ("shm", 100, 3)
        assert (result["messages"], result["errors"], result["verify"]) == (50, 0, True)
        assert result["burst"] == (8 if result["test"] in ["rate", "rpc", "call"] else 1)
        assert result["msgs_per_sec"] == pytest.approx(50 / result["seconds"])
        assert result["bytes_per_sec"] == pytest.approx(100 * result["msgs_per_sec"])
        assert result["msgs_per_send"] >= 1 or result["test"] == "read"
        assert result["options"]["timeout"] == "30s"
        assert re.fullmatch(r"\d+\.\d+\.\d+", result["version"])
        if result["test"] == "rate":
            assert "p50_us" not in result
        else:
            latencies = [result[key] for key in LATENCIES]
            assert latencies == sorted(latencies)
            assert 0 < result["min_us"] <= result["avg_us"] <= result["max_us"]
    # Half a round trip: twice their sum fits in the run.
    assert 2 * 50 * results[0]["avg_us"] <= 1e6 * results[0]["seconds"]


def test_a_server_learns_the_whole_run_from_its_client(sh):
    server = sh.listening("rdmsg-perf --listen NAME --json")
    client = sh(f"rdmsg-perf --connect NAME {BRIEFLY} --size 70001 --reply-size 3 --workers 2 "
                "--conns 5 --window 3 --idle 3 --background-churn 50 --verify --json")
    ours, theirs = client.results(), server.results()
    assert [result["test"] for result in ours] == TESTS
    assert all(result["messages"] > 0 and result["errors"] == 0 for result in ours)
    assert ours == theirs
    assert client.said == ""


def test_two_processes_pass_quietly_from_each_test_to_the_next(sh):
    perf = "rdmsg-perf --dev shm,max_conns=16,max_message=2k"
    server = sh.listening(f"{perf} --listen NAME")
    client = sh(f"{perf} --connect NAME --size 0..1k --count 1 --warmup 0 --json")
    assert len(client.results()) == 12 * len(TESTS)
    assert client.said == ""
    assert len(server.exits(0).said.splitlines()) == 1


def test_a_server_takes_more_connections_than_the_librarys_default(sh):
    server = sh.listening("rdmsg-perf --listen NAME")
    [result] = sh("rdmsg-perf --connect NAME --test rpc --conns 1100 --window 1 --count 3000 "
                  "--warmup 0 --verify --json").results()
    assert (result["conns"], result["messages"]) == (1100, 3000)
    server.exits(0)


def test_a_sweep_doubles(sh):
    results = sh("rdmsg-perf --test rpc --size 0..8KiB --data-room 1001 --count 40 --warmup 0 "
                 "--verify --json").results()
    assert [result["size"] for result in results] == [0] + [1 << power for power in range(14)]
    assert {(result["data_room"], result["messages"]) for result in results} == {(1001, 40)}


def test_both_ends_draw_the_distribution_each_for_its_own_screen(sh):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 60))
    server = sh.listening("env LC_ALL=C.UTF-8 rdmsg-perf --listen NAME --chart", stdout=terminal)
    client = sh("rdmsg-perf --connect NAME --test lat --count 200 --warmup 0 --json --chart")
    [result] = client.results()
    assert "ignored" not in server.exits(0).said
    drawn = watch(screen, r"(.*│.*\n){13}").split("\r\n\r\n")[1]
    assert max(map(len, drawn.splitlines())) == 60 and "█" in drawn
    assert max(map(len, client.said.splitlines())) == 80 and client.said.isascii()
    rows = re.findall(r"([\d.]+) ([um]?s) +([\d.]+)% \|", client.said)
    assert rows == re.findall(r"([\d.]+) ([um]?s) +([\d.]+)% │", drawn)
    starts = [float(time) * {"us": 1, "ms": 1e3, "s": 1e6}[unit] for time, unit, _ in rows]
    assert starts == sorted(starts)
    assert starts[0] == pytest.approx(result["min_us"], rel=0.02)
    assert starts[-1] == pytest.approx(result["p999_us"], rel=0.02)
    assert sum(float(share) for *_, share in rows) == pytest.approx(100)


def test_a_sweep_is_drawn_to_scale(sh):
    perf = sh("env COLUMNS=70 rdmsg-perf --test rate --size 8..32 --count 99 --warmup 0 --json "
              "--chart")
    results = perf.results()
    for chart, key in zip(perf.said.split("\n\n"), ["msgs_per_sec", "bytes_per_sec"], strict=True):
        sizes, bars = zip(*re.findall(r"(\d+) B .*\|(#*)", chart))
        assert sizes == ("8", "16", "32") and max(map(len, chart.splitlines())) == 70
        scale = max(map(len, bars)) / max(result[key] for result in results)
        assert list(map(len, bars)) == pytest.approx([scale * r[key] for r in results], abs=0.51)


def test_it_says_when_there_is_nothing_to_draw(sh):
    assert "--size 8..1M" in sh("rdmsg-perf --test rate --count 1 --warmup 0 --chart").exits(0).said


@pytest.mark.parametrize("test", ["read", "write"])
@pytest.mark.parametrize("dev, payload", [("shm", "untouched"), ("shm", "summed"),
                                          (f"shm,{STRICT}", "verified"),
                                          (f"{QUEUES},{STRICT}", "verified")])
def test_reads_and_writes_sweep(sh, on_model, test, dev, payload):
    results = sh(f"{on_model} rdmsg-perf --dev {dev} --test {test} --size 33001..300k --conns 3 "
                 f"--window 5 --count 60 --warmup 1ms --payload {payload} --json").results()
    assert [result["size"] for result in results] == [33001 << power for power in range(4)]
    for result in results:
        assert (result["messages"], result["errors"], result["window"]) == (60, 0, 5)
        assert result["bytes_per_sec"] == pytest.approx(result["size"] * result["msgs_per_sec"])
        assert 0 < result["min_us"] <= result["p50_us"] <= result["max_us"]


@pytest.mark.parametrize("test", ["read", "write"])
def test_a_slot_is_not_refilled_before_its_late_completion(sh, on_model, test):
    [result] = sh(f"{on_model} rdmsg-perf --dev {QUEUES},fault=qedr --paired --test {test} "
                  "--size 5000 --count 300 --warmup 0 --json").results()
    assert (result["messages"], result["errors"]) == (300, 0)


@pytest.mark.parametrize("test", ["read", "write"])
def test_one_operation_far_larger_than_any_buffer(sh, test):
    server = sh.listening("rdmsg-perf --dev shm,timeout=60s --listen NAME")
    [result] = sh(f"rdmsg-perf --dev shm,timeout=60s --connect NAME --test {test} --size 65M "
                  "--count 1 --warmup 0 --verify --json").results()
    assert (result["size"], result["messages"], result["errors"]) == (65 << 20, 1, 0)
    server.exits(0)


@pytest.mark.parametrize("coalesce, shared", [("0", False), ("256", True)])
def test_messages_per_send_shows_coalescing(sh, on_model, coalesce, shared):
    [result] = sh(f"{on_model} rdmsg-perf --dev {QUEUES},coalesce={coalesce} --test rate "
                  "--count 10k --warmup 0 --json").results()
    assert result["msgs_per_send"] > 1 if shared else result["msgs_per_send"] == 1


def test_one_cpu_runs_many_workers(sh):
    cpu = min(os.sched_getaffinity(0))
    results = sh(f"taskset -c {cpu} rdmsg-perf --size 8 --workers 3 --count 100 --warmup 0 "
                 "--verify --json").results()
    assert [(result["lcores"], result["messages"]) for result in results] == [(1, 100)] * len(TESTS)


@pytest.mark.every_plugin
def test_eal_options_are_honoured(sh, home):
    cpu = min(os.sched_getaffinity(0))
    perf = sh(f"env XDG_RUNTIME_DIR={home} rdmsg-perf --lcores (0-2)@{cpu} --no-huge -m 256 "
              f"--no-pci --no-telemetry --log-level lib.eal:info -- --test rate --workers 2 "
              f"{BRIEFLY} --json")
    assert [result["lcores"] for result in perf.results()] == [3]
    assert "EAL: " in perf.said


@pytest.mark.parametrize("interrupted", ["client", "server"])
def test_progress_shows_and_ctrl_c_at_either_end_keeps_the_results(sh, interrupted):
    screen, terminal = pty.openpty()
    server = sh.listening("rdmsg-perf --listen NAME --json")
    client = sh("rdmsg-perf --connect NAME --test rate --size 8..64 --seconds 10min --warmup 0 "
                "--json", stderr=terminal)
    watch(screen, r"rate 8 B: \d+ s, [1-9][\d.]* .?msg/s")
    assert cpus_are_apart(server, client)
    (client if interrupted == "client" else server).send_signal(signal.SIGINT)
    for [result] in client.results(), server.results():
        assert result["interrupted"] and result["messages"] > 0
    assert "msg/s" not in server.said


def cpus_are_apart(first, second):
    """They are not both pinned to one CPU, unless there is no other."""
    cpus = os.sched_getaffinity(first.pid) | os.sched_getaffinity(second.pid)
    return len(cpus) > 1 or len(os.sched_getaffinity(0)) == 1


def test_ctrl_c_ends_a_server_that_waits(sh):
    server = sh.listening("rdmsg-perf --listen NAME")
    server.send_signal(signal.SIGINT)
    assert server.exits(0).output == b""


def test_a_killed_server_is_reported(sh):
    screen, terminal = pty.openpty()
    server = sh("rdmsg-perf --listen NAME", stderr=terminal)
    watch(screen, "listening on")
    client = sh("rdmsg-perf --connect NAME --test rpc --seconds 10min")
    watch(screen, r"rpc 64 B: \d+ s, [1-9]")
    server.kill()
    client.fails(1, "ended (disconnected)")


def test_every_test_runs_beside_idle_connections_and_background_load(sh):
    ours = sh("rdmsg-perf --paired --size 100 --count 20 --warmup 0 --workers 2 --idle 5 "
              "--background-churn 2k --background-stream 100 --verify --json").results()
    assert [result["test"] for result in ours] == TESTS
    for result in ours:
        assert (result["messages"], result["errors"], result["conns"]) == (20, 0, 2)
        assert (result["idle"], result["background_stream"]) == (5, 100)
        assert result["setup_seconds"] > 0 and result["memory_bytes"] > 1 << 20
    assert any(result["background_bytes_per_sec"] > 0 for result in ours)


def test_background_churn_is_counted(sh):
    # The measured connections come one after another, so they outlast a background one.
    perf = sh("rdmsg-perf --paired --test churn --count 100 --warmup 0 --background-churn 100000")
    assert re.search(r"beside [1-9]\d* connections a second", perf.exits(0).output.decode())


@pytest.mark.every_plugin
def test_idle_connections_are_really_open(sh):
    perf = sh("rdmsg-perf --test lat --idle 150 --seconds 10min")
    wait_until(lambda: len(os.listdir(f"/proc/{perf.pid}/fd")) > 2 * 150)
    perf.send_signal(signal.SIGINT)
    perf.exits(0)
    sh("prlimit --nofile=300 rdmsg-perf --idle 150").fails(1, "need 304 descriptors")


def test_a_pair_shares_an_lcore(sh):
    [result] = sh("rdmsg-perf --test rate --paired --count 99 --warmup 0 --json").results()
    assert (result["lcores"], result["paired"], result["messages"]) == (1, True, 99)
    sh("rdmsg-perf --connect NAME --paired").fails(2, "one process")


@pytest.mark.parametrize("mode", ["tx", "RX", "on"])
def test_every_test_runs_in_place(sh, mode):
    results = sh(f"rdmsg-perf --size 40k --in-place {mode} --conns 2 --count 50 --warmup 0 "
                 "--verify --json").results()
    assert [(result["in_place"], result["messages"], result["errors"])
            for result in results] == [(mode.lower(), 50, 0)] * len(TESTS)


@pytest.mark.parametrize("size, mode", [(256, "off"), (65536, "off"), (65536, "on")])
def test_mixed_sizes_are_counted_as_they_were_sent(sh, size, mode):
    def moved(count):
        [result] = sh(f"rdmsg-perf --test rate --mixed --size {size} --in-place {mode} "
                      f"--count {count} --warmup 0 --verify --json").results()
        return round(result["bytes_per_sec"] * result["seconds"])

    first, many = moved(1), moved(500)
    assert 16 <= first < size and 500 * size / 20 < many < 500 * size / 2
    assert abs(many - 500 * first) > 500


def test_mixed_sizes_are_only_for_a_stream(sh):
    sh("rdmsg-perf --test lat --mixed").fails(2, "--test rate")


@pytest.mark.parametrize("share, shared", [("auto", [False, True]), ("ON", [True, True]),
                                           ("off", [False, False])])
def test_messages_can_come_from_a_shared_pool(sh, share, shared):
    results = sh(f"rdmsg-perf --test rate --size 512..1k --share {share} --count 99 --warmup 0 "
                 "--verify --json").results()
    assert [result["share"] for result in results] == shared
