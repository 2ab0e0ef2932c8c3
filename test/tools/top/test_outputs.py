# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-top's arithmetic, order and care with text, against processes that are played."""

import re
import signal
from pathlib import Path

import pytest

from impostor import SECOND, Impostor
from rdmsg_top.model import CONN_TOTALS, Conn, Worker, add_conn_rates
from rig import TOP, Terminal, metrics, report

HOSTILE = '\x1b[2J\x9b"}\n\\n\u202e\x7f'
TAMED = r'\x1b[2J\x9b"}\n\n\u202e\x7f'


def test_ten_thousand_connections_are_ranked_by_stall_and_then_rate(me, home):
    Impostor(home, "many", conns=10000)
    found = report(me, "--top 3")
    assert [(conn["id"], conn["rates"]["tx_bytes"]) for conn in found["conns"]] == [
        (hex(index), index) for index in [7, 9999, 9998]]
    [engine] = found["processes"][0]["engines"]
    [worker] = engine["workers"]
    assert worker["rates"] == {"polls": 0, "tx_bytes": 1500, "conns_failed": 0, "timeouts": 0}
    assert worker["errors"] == 3


@pytest.mark.parametrize("state, expected", [("polling", 5), ("stopped", 0)])
def test_figures_that_were_not_renewed_mean_rest_only_in_a_stopped_worker(state, expected):
    def worker(sampled_seconds):
        figures = dict.fromkeys(CONN_TOTALS, 5 * sampled_seconds)
        return Worker(1, state, 0, 0, {}, [Conn({"id": "1"}, figures, sampled_seconds * SECOND)])

    first, second, third = map(worker, [1, 2, 2])
    add_conn_rates(second, first)
    add_conn_rates(third, second)
    assert third.conns[0].rates["tx_bytes"] == expected


def test_a_pipe_gets_one_plain_table(me, home):
    Impostor(home, "rte", conns=50, text=HOSTILE)
    text = me(TOP).exits(0).output.decode()
    assert re.fullmatch(r"[ -~\n]*", text)
    assert re.search(r"stopped 5s .* 1\.5k .* 3\n.*: conns_failed 3, timeouts 3\n", text)
    assert "20 of 50 connections" in text and text.count(TAMED) == 21
    assert re.search(r"0x7 .* interrupted +grant 3s .* lost ", text)


def test_a_peers_text_stays_text_in_json_and_prometheus(me, home):
    played = Impostor(home, "rte", conns=8, text=HOSTILE)
    output = me(f"{TOP} --json --socket {played.path}").exits(0).output
    assert re.fullmatch(rb"[ -~]*\n", output)
    assert report(me)["conns"][0]["peer"] == HOSTILE
    found = metrics(me)
    stalled = found["rdmsg_conn_info"][0].labels
    assert (stalled["conn"], stalled["peer"], stalled["stall"]) == ("0x7", TAMED, "grant")
    assert found["rdmsg_conn_stall_seconds"][0].value == 3
    assert found["rdmsg_worker_qps_retiring_seconds"][0].value == 0.25
    assert [sample.labels["state"] for sample in found["rdmsg_worker_state"]
            if sample.value] == ["stopped"]


def test_the_live_view_sorts_pauses_and_survives_any_size(me, home):
    Impostor(home, "rte", conns=50, text=HOSTILE)
    terminal = Terminal(me, TOP, 15, 120)
    terminal.shows(lambda text: re.search(r"interrupted +grant 3s +0 +7 .*\n.* 0 +49 ", text))
    terminal.type("ssss ")
    terminal.shows(lambda text: "by age" in text and "(paused)" in text and TAMED in text)
    terminal.resize(1, 3)
    terminal.shows(lambda text: text == "q q")
    terminal.resize(30, 200)
    terminal.shows(lambda text: re.search(r"EVENT *\n\S+ +0x0 ", text))
    terminal.type("\x03")
    terminal.ends_tidily()


def test_no_process_spoils_the_report_on_the_others(me, home):
    Impostor(home, "good")
    Impostor(home, "no-rdmsg", engines=None)
    Impostor(home, "no-engine", engines=[])
    Impostor(home, "garbage", engines=b'{"\xff')
    Impostor(home, "mistyped", worker={"state": "polling", "since_poll_ns": "soon"})
    Impostor(home, "endless", counters={"counters": {}, "next": 1})
    Impostor(home, "misnamed", counters={"counters": {"a b": {"kind": "gauge", "help": ""}}})
    (home / "dpdk/dead").mkdir()
    (home / "dpdk/dead/dpdk_telemetry.v2").touch()
    assert {sample.labels["file_prefix"]: sample.value for sample in metrics(me)["rdmsg_up"]} == {
        "good": 1, "garbage": 0, "mistyped": 0, "endless": 0, "misnamed": 0}


@pytest.mark.parametrize("options, status, phrase", [
    ("--pid 1", 1, "pid 1"),
    ("--interval nan", 2, "10ms to 60min"),
    ("--prometheus --count 2", 2, "one report"),
])
def test_mistakes_get_one_sentence(me, options, status, phrase):
    assert len(me(f"rdmsg-top {options}").fails(status, phrase).said.splitlines()) == 1


def test_signals_that_were_ignored_stay_so(me):
    terminal = Terminal(me, f"env --ignore-signal=HUP,INT,TERM {TOP}", 24, 80)
    terminal.shows(lambda text: "q quit" in text)
    status = Path(f"/proc/{terminal.app.pid}/status").read_text()
    ignored = int(re.search(r"SigIgn:\t(\w+)", status)[1], 16)
    assert all(ignored >> each - 1 & 1 for each in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM))
    terminal.type("q")
    terminal.ends_tidily()
