# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-doctor as a command on the real host, and the samples in config/."""

import json
import re
import shlex
import shutil
import signal

import pytest
from conftest import SOURCE, USAGES, need, run, set_up_for_real, unprivileged, usage_options
from rdmsg_doctor import doctor, hugepages


@pytest.mark.parametrize("driver", ["shm", "tcp", "auto", "shm+tcp"])
def test_the_recommendation_works(tmp_path, driver):
    (tmp_path / "linked").symlink_to(SOURCE / "usertools/rdmsg-doctor")
    said = run(tmp_path / "linked", "--dev", f"{driver}, Max-Conns=16").stdout
    dev = shlex.split(re.search(r"^Recommended: --dev ('.*'|\S+)", said, re.M)[1])[0]
    result = run("rdmsg-perf", "--dev", dev, "--test", "lat", "--count", 10, "--warmup", 0,
                 "--verify", "--json").stdout
    assert (json.loads(result)["driver"], json.loads(result)["errors"]) == (driver, 0)


def test_a_stalled_connection_takes_a_longest_message_and_a_window():
    size = "rdmsg-size", "--dev=shm,max_message=1m,window=64", "--senders=0", "--stalled"
    none, three = (json.loads(run(*size, count).stdout)["mbufs"] for count in (0, 3))
    assert three - none == 3 * (512 + 64)
    doctor = "rdmsg-doctor", "--json", *size[1:]
    none, three = (json.loads(run(*doctor, count).stdout)["memory_bytes"] for count in (0, 3))
    assert three > none


@pytest.mark.parametrize("usage", USAGES)
def test_the_figure_is_enough_without_hugepages_and_not_lavish(usage):
    report = json.loads(run("rdmsg-doctor", "--json", *usage_options(usage)).stdout)
    mib, rest = divmod(report["memory_bytes"], 1 << 20)
    set_up_for_real(["--no-huge", "--no-shconf", f"-m{mib}"], usage, 2)
    set_up_for_real(["--no-huge", "--no-shconf", f"-m{mib * 7 // 10}"], usage, 2, status=1)
    assert rest == 0 and f"--no-huge -m {mib}." in str(report["findings"])


def test_the_figure_is_enough_for_an_app_on_roce():
    dev = "roce,ip=198.18.0.1/24,max_conns=8,max_message=64k"
    sized = json.loads(run("rdmsg-size", "--dev", dev, "--workers", 2).stdout)
    run("rdmsg-perf", "--no-huge", f"-m{sized['heap_bytes'] >> 20}", "--", "--dev", dev, "--test",
        "rate", "--count", 10, "--warmup", 0)


def test_roce_among_several_is_sized_by_its_own_keys():
    sized = json.loads(run("rdmsg-size", "--dev", "roce,mtu=512+verbs,dev=a,mtu=4k,port=2").stdout)
    assert sized["driver"] == "roce+verbs"
    assert [each["options"]["mtu"] for each in sized["devices"]] == ["512", "4096"]


def test_it_sizes_without_a_device_or_locked_memory():
    report = json.loads(run("prlimit", "--memlock=65536", *unprivileged(), "rdmsg-doctor", "--json",
                            "--dev", "verbs,dev=absent", "--workers", 3, status=1).stdout)
    failed = {each["check"] for each in report["findings"] if each["level"] == "fail"}
    assert failed >= {"device", "memlock"}
    # Each worker can take two messages of the default max_message.
    assert report["pinned_bytes"] > 3 * 2 * (16 << 20)


@pytest.mark.parametrize("tool, words, culprit", [
    (doctor, ["--dev", "verbs,gdi=1"], "gdi"),
    (doctor, ["--dev", "shm,ring=3m"], "power of two"),
    (doctor, ["--dev", "roce,ip=198.18.0.256/24"], "not an IPv4 address"),
    (hugepages, ["size", "--dev", "shm,fault_cut=sometimes"], "sometimes"),
    (doctor, ["--dev", "tcp+shm+tcp"], "twice"),
    (doctor, ["--workers", "0"], "workers"),
    (doctor, ["--cpus", "3-1"], "3-1"),
    (doctor, ["--registered", "lots"], "lots"),
    (doctor, ["--root", "/nonexistent"], "/nonexistent"),
    (hugepages, [], "action"),
    (hugepages, ["size", "--page-size", "3M"], "3 MiB"),
    (hugepages, ["setup", "--user", "no such user"], "no such user"),
])
def test_bad_usage_is_one_sentence(tool, words, culprit, capsys):
    assert tool.main(words) == 2
    said = capsys.readouterr()
    assert said.out == "" and said.err.count("\n") == 1 and culprit in said.err


@pytest.mark.parametrize("name", ["cat", "fwd", "perf", "size", "doctor", "hugepages", "top",
                                  "compare"])
def test_help_is_one_screen_with_examples(name):
    text = run("env", "COLUMNS=80", f"rdmsg-{name}", "--help").stdout
    assert sum(-(-len(line) // 80) or 1 for line in text.splitlines()) <= 40
    examples = re.search(r"^[Ee]xamples:\n(.*?)\n\n", text, re.M | re.S)[1]
    assert f"rdmsg-{name} " in examples and "keepalive" not in text


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_unwinds_a_set_up_unless_it_was_ignored(number, tmp_path):
    usual = signal.getsignal(number)
    try:
        for before, after in (signal.SIG_DFL, signal.default_int_handler), (signal.SIG_IGN,) * 2:
            signal.signal(number, before)
            assert hugepages.main(["show", f"--record={tmp_path}/record"]) == 0
            assert signal.getsignal(number) == after
    finally:
        signal.signal(number, usual)


def test_the_unit_is_sound(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd-analyze is missing: install systemd.")
    unit = (SOURCE / "config/rdmsg.service").read_text()
    assert "\nLimitMEMLOCK=infinity\n" in unit
    # The programs need not be installed.
    located = re.sub(r"^(Exec\w+=-?)(\S+)", lambda line: line[1] + shutil.which(line[2]), unit,
                     flags=re.M)
    (tmp_path / "rdmsg.service").write_text(located)
    assert "rdmsg" not in run("systemd-analyze", "verify", tmp_path / "rdmsg.service").stderr

    variables = re.search(r"^Environment=(.*)", unit, re.M)[1]
    for command in re.findall(r"^Exec\w+=-?(.*)", located.replace("\\\n", " "), re.M):
        run("sh", "-uc", f"{variables}; {command} --help")


def test_the_limits_lift_memlock():
    lines = (SOURCE / "config/rdmsg-limits.conf").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    assert all(len(row) == 4 and row[:2] == ["@rdma", "-"] for row in rows)
    assert {row[2]: row[3] for row in rows}["memlock"] == "unlimited"
