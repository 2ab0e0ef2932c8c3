# SPDX-License-Identifier: BSD-3-Clause
"""Whole runs on stand-ins for the programs, which fail, crash and hang to order."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from conftest import SOURCE, TOOL, checks, run, script

# While a stand-in hangs the tool's clock races, so no healthy one is ever short of time.
HASTY = """
import os, subprocess, sys, time
real, ahead = time.monotonic, 0
def monotonic():
    global ahead
    ahead += 10 * os.path.exists(os.environ["HANGING"] + "/stat")
    return real() + ahead
time.monotonic = monotonic
from rdmsg_hardware.cli import main
sys.exit(main(sys.argv[1:]))
"""
HANG = 'ln -sfn /proc/$$ "$HANGING"; exec sleep 600'
SECRETS = 'echo "$(hostname) $USER 127.0.0.1 fe80::1 52:54:00:00:00:02 LID 0x2a"'
SUITE = f"""
ulimit -c 0
cases=($CASES)
cases=("${{cases[@]:RDMSG_TEST_FROM}}")
echo "[==========] Running ${{#cases[@]}} test(s)."
for name in "${{cases[@]}}"; do
    echo "[ RUN      ] $name"
    case $name in
    fails*) {SECRETS} >&2; echo "[  FAILED  ] $name"; spoilt=1 ;;
    crashes) kill -ABRT $$ ;;
    hangs*) {HANG} ;;
    skips) echo "[  SKIPPED ] $name" ;;
    *) echo "[  ${{spoilt:+FAILED}}${{spoilt:-OK}} ] $name" ;;
    esac
done
exit ${{LAST_STATUS:-0}}
"""
PERF = f"""
ulimit -c 0
case "$*" in
--version) echo rdmsg-perf 9.9 ;;
*--listen*) echo "the server spoke"; echo "listening on 127.0.0.1:9 (verbs)" >&2 ;;
*"--test lat"*) {SECRETS}; exit 1 ;;
*--mixed*) kill -SEGV $$ ;;
*"--test rpc"*) {HANG} ;;
*"--test call"*) echo '{{"errors": 3, "messages": 5, "in_flight_updates": 0}}' ;;
*) echo '{{"errors": 0, "messages": 5, "in_flight_updates": 0, "bytes_per_sec": 2e9}}' ;;
esac
"""
DEVINFO = r"""printf 'hca_id:\t%s\n\ttransport:\t\t%s (0)\n\tfw_ver:\t\t218.0.153.0
\tnode_guid:\t\t0002:c903:0000:0001\n\t\tport:\t1\n\t\t\tstate:\t\tPORT_%s (4)
\t\t\tport_lid:\t\t77\n\t\t\tlink_layer:\t\t%s\n' """


class Rig:
    def __init__(self, folder, prefix):
        self.folder, self.report = folder, folder / "hardware-report.md"
        script(folder / "test/tools/hardware/conformance", SUITE)
        script(folder / "app/rdmsg-perf", PERF)
        script(folder / "app/ibv_devinfo", DEVINFO + "down0 InfiniBand DOWN Ethernet "
               "ibx0002c90300000001 InfiniBand ACTIVE InfiniBand")
        script(folder / "app/ib_send_bw", "")
        script(folder / "app/ib_read_bw", "echo no such verb; exit 1")
        self.command = [*prefix, sys.executable, "-c", HASTY, "--built", folder, "--patience=300"]
        self.env = {"HANGING": str(folder / "hanging"), "USER": "alice"}

    def run(self, *words, status=1, **env):
        run(*self.command, *words, status=status, **self.env, **env)
        assert not (self.folder / "hanging").exists()
        self.text = self.report.read_text()
        for secret in "zebra", "alice", "127.0", "fe80", "52:54", "0x2a", "c903", str(self.folder):
            assert secret not in self.text
        return checks(self.text)

    @contextmanager
    def hanging(self, *prefix):
        """Yields the tool, on the real clock, and a pidfd of the job that hangs."""
        self.command[self.command.index("-c"):self.command.index("--built")] = [TOOL]
        link = self.folder / "hanging"
        with subprocess.Popen([*prefix, *self.command, "--only=transfer"],
                              env=os.environ | self.env) as tool:
            while not link.exists():
                assert tool.poll() is None
                time.sleep(0.02)
            yield tool, os.pidfd_open(int(link.resolve().name))


@pytest.fixture
def rig(tmp_path, isolated):
    return Rig(tmp_path, isolated)


def test_a_suite_goes_on_in_a_fresh_process(rig):
    assert rig.run("--only=conformance,engine", CASES="a fails b crashes hangs skips c",
                   LAST_STATUS="3") == {
        "conformance/verbs/fails": "FAIL: failed",
        "conformance/verbs/crashes": "FAIL: crashed (Aborted)",
        "conformance/verbs/hangs": "FAIL: hung, and was killed after 300 s",
        "conformance/verbs/end": "FAIL: conformance exited with status 3",
        "conformance/verbs": "note: 3 of 7 cases passed, 1 skipped, 3 failed",
        "engine/verbs/start": "FAIL: engine cannot be run (No such file or directory)",
        "engine/verbs": "not run: it did not start",
    }
    assert "<host> <user> <address> <address> <address> LID <address>" in rig.text
    # InfiniBand without IP does without rdma_cm.
    assert "--dev verbs,cm=tcp,dev=ibx<address>\n" in rig.text and "218.0.153.0" in rig.text


def test_a_dead_device_does_not_take_hours(rig):
    found = rig.run("--only=conformance,transfer/read", CASES="hangs1 hangs2 hangs3 hangs4 a")
    assert found["conformance/verbs"].endswith("3 failed, 2 not run")
    assert found["transfer/read/verbs"].startswith("ok")


def test_jobs_go_on(rig):
    found = rig.run("--only=transfer")
    assert [found[f"transfer/{job}/verbs"] for job in ("ping", "stream", "rpc", "call")] == [
        "FAIL: rdmsg-perf exited with status 1", "FAIL: rdmsg-perf crashed (Segmentation fault)",
        "FAIL: rdmsg-perf hung, and was killed after 304 s", "FAIL: rdmsg-perf gave no result"]
    assert found["transfer/churn/verbs"].startswith("ok") and "the server spoke" in rig.text


def test_a_listener_that_crashes_is_named_and_quoted(rig):
    script(rig.folder / "app/rdmsg-perf", f"""
        ulimit -c 0
        cd {rig.folder}
        case "$*" in
        *--listen*) mkfifo door; echo "listening on 127.0.0.1:9 (verbs)" >&2
                    read -r <door; kill -SEGV $$ ;;
        *--connect*) echo >door; seq -s ' ' 120; seq -s ' ' 1000 2000; exit 1 ;;
        esac""")
    assert rig.run("--only=transfer/ping")["transfer/ping/verbs"].startswith(
        "FAIL: the listening rdmsg-perf crashed (Segmentation fault), and")
    assert " 119 120\n" in rig.text and " 2000" not in rig.text and " ...\n" in rig.text


def test_the_doctors_fixes_are_in_the_report(rig):
    rig.run("--only=doctor")
    assert re.search(r"== Output of doctor/device .*\n    \$ ", rig.text)


def test_a_rival_that_fails_is_no_failure(rig):
    found = rig.run("--only=benchmark/read/verbs,benchmark/read/perftest", status=0)
    assert found["benchmark/read/perftest"].startswith("note: the listening ib_read_bw exited")
    assert "no such verb" in rig.text and " 2     no result\n" in rig.text


def test_on_iwarp_perftest_has_rdma_cm_and_another_try(rig):
    script(rig.folder / "app/ibv_devinfo", DEVINFO + "iw0 iWARP ACTIVE Ethernet")
    script(rig.folder / "app/ib_read_bw", f"""
        [[ $* == *--rdma_cm* ]] || exit 1
        cd {rig.folder}
        [[ -p door ]] || mkfifo door
        [[ $* == *127.0.0.1 ]] || {{ echo Waiting for client; read -r <door; exit; }}
        mkdir tried && echo Failed to connect RDMA CM events. && exit 1
        mkdir timed && echo 'Correlation coefficient r^2: 0.5 < 0.9' && exit 1
        echo >door
        printf ' #bytes #iterations BW peak[MB/sec]\\n 1048576 10 0.00 %s 0.001\\n---\\n' $MIB""")
    found = rig.run("127.0.0.1", "--only=benchmark/read", status=0, MIB="0.00")
    assert found["benchmark/read/perftest"] == "note: ib_read_bw gave no result"
    found = rig.run("127.0.0.1", "--only=benchmark/read", status=0, MIB="1000.00")
    assert found["benchmark/read/perftest"] == "ok: 1.049 GB/s"
    assert found["benchmark/UCX"] == "not run: it does not run on iWARP"


def test_a_build_that_fails_is_reported(rig, monkeypatch):
    script(rig.folder / "app/meson", "echo 'no compiler'; exit 1")
    redirected = HASTY.replace("from rdmsg_hardware.cli import main", (
        "from rdmsg_hardware import cli, session; import pathlib; main = cli.main; "
        f"cli.CHECKOUT = pathlib.Path('{rig.folder}')"))
    rig.command[rig.command.index(HASTY):] = [redirected, "--output", rig.report]
    found = rig.run("--only=transfer/read", PATH=f"{rig.folder}/app:{os.environ['PATH']}")
    assert found["build/apps"] == "FAIL: meson exited with status 1" and "no compiler" in rig.text
    assert "cannot be run" in found["transfer/read/verbs"]


def test_no_device_and_no_such_check(rig):
    assert "only down0 port 1" in rig.run("dev=mlx5_9", "--only=transfer")["device"]
    assert rig.run("--only=transfer/x")["--only"].startswith("FAIL: no check is called transfer/x")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_run_that_is_ended_leaves_its_report(rig, number):
    with rig.hanging("env", "--default-signal=INT,HUP") as (tool, hung):
        tool.send_signal(number)
    assert tool.returncode == (-number if number == signal.SIGKILL else 130)
    assert select.select([hung], [], [], 200)[0]
    assert "2 failed, 0 passed, 0 not run. The run ended during transfer/rpc" in (
        rig.report.read_text())


def test_a_run_outlives_the_signals_that_were_ignored(rig):
    with rig.hanging("env", "--ignore-signal=INT", "nohup") as (tool, hung):
        tool.send_signal(signal.SIGHUP)
        tool.send_signal(signal.SIGINT)
        signal.pidfd_send_signal(hung, signal.SIGKILL)
    assert tool.returncode == 1
    assert checks(rig.report.read_text())["transfer/churn/verbs"].startswith("ok")


@pytest.mark.parametrize("words, said", [
    ("198.18.0.9", "not an address of this host"), ("mlx5_0", "as in dev=mlx5_0"),
    ("127.0.0.1 tcp", "not a list of keys"), ("--port eth0", "neither a PCI address"),
    ("cm=tpc", "no cm=tpc"), ("--port net_a --port net_b --listen 127.0.0.1", "two ends"),
    ("--listen 198.18.0.9", "cannot listen on 198.18.0.9"), ("::1 --port net_a", "not an IPv4"),
    ("--only doctor,tranfser", "'tranfser' names no group"),
])
def test_bad_usage(rig, words, said):
    assert said in run(*rig.command, *words.split(), status=2, **rig.env).stderr


@pytest.mark.parametrize("words, wanted", [("x", True), ("x --port=net_null0", False)])
def test_quickstart_installs_only_what_is_needed(tmp_path, words, wanted):
    script(tmp_path / "dpkg-query", "")
    script(tmp_path / "sudo", '"$@"')
    script(tmp_path / "apt-get", f'echo "$*" | tee -a {tmp_path}/asked')
    run(SOURCE / "usertools/quickstart", "hardware", *words.split(), status=2,
        PATH=f"{tmp_path}:{os.environ['PATH']}")
    asked = set((tmp_path / "asked").read_text().split())
    assert "libdpdk-dev" in asked and ("libcmocka-dev" in asked) == wanted
    assert not asked & {"clang", "qemu-system-x86", "python3-pytest", "valgrind", "perftest"}
