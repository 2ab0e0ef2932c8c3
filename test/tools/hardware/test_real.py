# SPDX-License-Identifier: BSD-3-Clause
"""Whole runs with the real programs: on the model of a ConnectX, and on DPDK's virtual ports."""

import re
import shutil
import subprocess

import pytest
from conftest import BUILD, SOURCE, TOOL, checks, need, run, script
from rdmsg_compare.links import Veth

ON_MODEL = SOURCE / "test/driver/mlx5/on-model"
QUICK = ["--built", BUILD, "--seconds=0.02", "--patience=200"]


def test_the_model_with_an_address_and_keys(tmp_path, isolated):
    need(shutil.which("ib_send_bw") and shutil.which("ucx_perftest"),
         "It needs perftest and ucx-utils.")
    report = tmp_path / "report"
    run(*isolated, ON_MODEL, TOOL, "127.0.0.1", "cm=tcp", *QUICK, "--output", report,
        "--only=conformance,engine/mlx5,transfer/*/mlx5,benchmark/latency,benchmark/write,"
        "benchmark/*rate/verbs,benchmark/*stream/verbs", RDMSG_TEST_FILTER="*private_data*")
    text = report.read_text()
    found = checks(text)
    assert all(each.startswith("ok") for each in found.values()), text
    assert {"conformance/verbs-to-mlx5", "engine/mlx5", "transfer/call/mlx5"} <= set(found)
    assert re.search(r"verbs +mlx5 +perftest +UCX\nLatency, 64 B \(us\)( +[\d.e+]+){4}\n", text)
    assert "mlx5_0, RoCE" in text and "127.0" not in text and "c903" not in text


@pytest.mark.parametrize("keys, jobs", [("", "transfer"), ("cm=tcp", "transfer/ping")])
def test_two_hosts_on_the_model(tmp_path, isolated, keys, jobs):
    """They share a fabric, meet at an address that is not the device's, and one has the keys."""
    both = """
        unshare --uts sh -ec 'hostname okapi; exec "$@"' - \\
            "$@" --listen=127.0.0.2 --output=far $KEYS &
        "$@" --connect=127.0.0.2 --output=near || { kill $!; exit 1; }
        wait $!"""
    run(*isolated, ON_MODEL, "env", "-C", tmp_path, "sh", "-c", both, "-", TOOL, *QUICK,
        f"--only={jobs}", KEYS=keys)
    text = (tmp_path / "near").read_text()
    found = checks(text)
    assert text == (tmp_path / "far").read_text() and "Two hosts." in text
    assert all(each.startswith("ok") for each in found.values()), text
    assert {"transfer/ping/verbs", "transfer/ping/mlx5"} <= set(found)
    assert text.count("mlx5_0, RoCE") == 2 and text.count("cm=tcp") == 2 * bool(keys)
    assert not re.search(r"127\.0|okapi|zebra", text)


def test_a_real_suite_goes_on_after_each_failure(tmp_path, isolated):
    report = tmp_path / "report"
    # This NIC exports no memory, which both cases need.
    run(*isolated, ON_MODEL, TOOL, *QUICK, "--output", report, "--only=conformance/verbs", status=1,
        RDMSG_TEST_FILTER="a_wrong_[kr]*_changes_nothing", MLX5_MODEL_IOVA="0")
    assert checks(report.read_text()) == {
        "conformance/verbs/a_wrong_key_changes_nothing": "FAIL: failed",
        "conformance/verbs/a_wrong_range_changes_nothing": "FAIL: failed",
        "conformance/verbs": "note: 0 of 2 cases passed, 2 failed"}
    assert "cannot export memory" in report.read_text()


def test_one_port_and_two(tmp_path, isolated):
    report = tmp_path / "report"
    common = [*isolated, TOOL, *QUICK, "--output", report, "--only=transfer/rpc"]
    run(*common, "--port=net_af_packet0,iface=lo")
    assert list(checks(report.read_text())) == ["device/1", "port", "transfer/rpc/roce"]
    assert "cannot send to itself" in report.read_text()
    run(*common, *(f"--port=net_memif0,socket=/try,role={role}" for role in ("server", "client")))
    assert checks(report.read_text())["transfer/rpc/roce"].startswith("ok")


def host(end, name, build, report, *words):
    return [*end.through, "unshare", "--uts", "sh", "-ec", f'hostname {name}; exec "$@"', "-", TOOL,
            *QUICK, "--built", build, "--output", report, "--port", end.vdev, *words]


def test_two_hosts_of_which_one_fails_and_then_dies(tmp_path, isolated):
    """The listener's second job names both hosts and fails, and its fourth ends the host."""
    (tmp_path / "usertools").symlink_to(BUILD / "usertools")
    script(tmp_path / "app/rdmsg-perf", f"""
        [[ $1 == --version ]] || echo >>{tmp_path}/jobs
        case $(cat {tmp_path}/jobs | wc -l) in
        2) echo "okapi cannot reach zebra at 198.18.1.2"; exit 1 ;;
        4) kill -KILL $PPID; exit ;;
        esac
        exec {BUILD}/app/rdmsg-perf "$@" """)
    near, far = tmp_path / "near", tmp_path / "far"
    with Veth().ends() as (first, second):
        def both(jobs, status):
            with subprocess.Popen(host(first, "okapi", tmp_path, far, "--listen=198.18.1.1",
                                       "--only=transfer")) as listener:
                try:
                    run(*host(second, "zebra", BUILD, near, "--connect=198.18.1.1",
                              f"--only={jobs}"), status=1)
                    assert listener.wait(200) == status
                finally:
                    listener.kill()
            return near.read_text()

        text = both("transfer/ping,transfer/rpc,transfer/read", 1)
        assert text == far.read_text()
        assert [checks(text)[f"transfer/{job}/roce"][:2] for job in ("ping", "rpc", "read")] == [
            "ok", "FA", "ok"]
        assert "== The dialling host" in text and "== The listening host" in text
        assert "<host> cannot reach <host> at <address>" in text and "198.1" not in text
        assert "the other host was lost" in checks(both("transfer", -9))["peer"]
        assert "The run ended during transfer/ping/roce" in far.read_text()
