# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-hugepages on the real kernel. Whatever happens, the pages are given back."""

import fcntl
import functools
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from conftest import USAGES, need, run, set_up_for_real, usage_options
from rdmsg_doctor import config, doctor, hugepages
from rdmsg_doctor.host import Host

PAGE = 2 << 20
POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
SMALL = "shm,max_conns=8,max_message=64k,rx_budget=256"
host = Host()


def pool():
    return host.pages(PAGE, None)


def our_mounts(folder):
    return [name for name in host.hugepage_mounts() if name.startswith(str(folder))]


@pytest.fixture
def tool(tmp_path, capsys, monkeypatch):
    need(os.geteuid() == 0 and os.access(POOL, os.W_OK), "Reserving hugepages needs root.")
    need(shutil.which("dpdk-hugepages.py"), "dpdk-hugepages.py is missing: install dpdk.")
    really_measure, sized = config.measure, {}

    def measure_once(spec, args):
        key = (spec, *config.typed_options(args))
        return sized.get(key) or sized.setdefault(key, really_measure(spec, args))

    def call(*words, status=0):
        assert hugepages.main([*map(str, words), "--json", f"--record={tmp_path}/record"]) == status
        said = capsys.readouterr()
        return said.err if status else json.loads(said.out)

    monkeypatch.setattr(config, "measure", measure_once)
    # Another checkout's tests would move the same pool.
    with open(POOL) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = pool().reserved
        try:
            yield call
        finally:
            for mount in our_mounts(tmp_path):
                run("umount", "--lazy", mount)
            POOL.write_text(str(before))


def hugetlb_bytes(process):
    return int((host.field(f"/proc/{process.pid}/status", "HugetlbPages:") or [0])[0]) << 10


def test_the_benchmark_runs_on_what_was_reserved(tool, tmp_path, capsys):
    before, folder = pool(), tmp_path / "new/huge"
    both_ends = ["--dev", SMALL, "--workers", "2"]
    done = tool("setup", *both_ends, "--mount", folder)
    assert pool().free == max(done["pages"], before.free)
    assert doctor.main([*both_ends, "--hugepages"]) == 0
    capsys.readouterr()

    command = ["rdmsg-perf", *done["eal_options"], "--huge-unlink", "--no-shconf", "--no-telemetry",
               "--", "--dev", SMALL, "--test=rate", "--seconds=0.2", "--warmup=0", "--verify",
               "--json"]
    most, deadline = 0, time.monotonic() + 120
    with subprocess.Popen(command, stdout=subprocess.PIPE,
                          env=os.environ | {"RUNTIME_DIRECTORY": str(tmp_path)}) as perf:
        while perf.poll() is None and time.monotonic() < deadline:
            most = max(most, hugetlb_bytes(perf))
            time.sleep(0.005)
        perf.kill()
        result = json.load(perf.stdout)
    assert perf.returncode == 0 and result["errors"] == 0 and result["messages"] > 0
    assert done["pages"] * PAGE / 3 < most <= done["pages"] * PAGE

    tool("undo")
    assert pool() == before and not our_mounts(tmp_path) and not (tmp_path / "new").exists()


@pytest.mark.parametrize("usage", USAGES)
def test_the_pages_are_enough_for_real_pools(tool, usage):
    pages = tool("setup", "--no-mount", *usage_options(usage))["pages"]
    # Others may have reserved more.
    limit = [f"--socket-limit={pages * PAGE >> 20}"]
    for eal, pools in (limit, 1), ([f"-m{pages * PAGE >> 20}", *limit], 2):
        set_up_for_real(["--in-memory", *eal], usage, pools)


def test_undo_leaves_what_others_did(tool, tmp_path):
    set_up = functools.partial(tool, "setup", "--dev", SMALL, f"--registered={pool().free * PAGE}")
    theirs, ours, before = tmp_path / "theirs", tmp_path / "ours", pool().reserved
    theirs.mkdir()
    run("mount", "-t", "hugetlbfs", "-o", "pagesize=2M", "none", theirs)
    POOL.write_text(str(before + 2))
    [added] = set_up("--mount", theirs)["added"]
    assert set_up()["added"] == []
    set_up("--mount", ours, "--user", 65534)
    assert ours.stat().st_uid == 65534 and len(tool("show")["added"]) == 2
    POOL.write_text(str(before + 2 + added["added"] + 3))

    with open(ours / "in use", "w"):
        assert "cannot be unmounted" in tool("undo", status=1)
    assert len(tool("undo")["undone"]) == 2
    assert pool().reserved == before + 5 and our_mounts(tmp_path) == [str(theirs)]
    assert tool("undo")["undone"] == []


def test_a_failed_set_up_changes_nothing(tool, tmp_path):
    before = pool()
    refusal = functools.partial(tool, "setup", "--dev", SMALL, status=1)
    (tmp_path / "file").write_text("kept")
    assert "would hide" in refusal("--mount", tmp_path)
    assert "Not a directory" in refusal("--mount", tmp_path / "file/huge")
    assert "spaces" in refusal("--mount", tmp_path / "a b", status=2)
    assert "more than the host" in refusal("--registered", "999T")
    assert pool() == before and os.listdir(tmp_path) == ["file"]
    (tmp_path / "record").write_text("[1]")
    assert "not a record" in tool("undo", status=1)
