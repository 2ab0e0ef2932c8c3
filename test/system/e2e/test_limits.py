# SPDX-License-Identifier: BSD-3-Clause
"""Under ulimit or a cgroup an app works, or names the limit in one sentence."""

import contextlib
import os
from pathlib import Path
from subprocess import PIPE

import pytest

from conftest import BUILD, Shell, wait_until

pytestmark = pytest.mark.every_plugin

MIB = 1 << 20
BRIEFLY = "--count 1 --warmup 0"
FORWARDER = "rdmsg-fwd --vdev net_null0,no-rx=1 -- --listen NAME"
CGROUPS = Path("/sys/fs/cgroup")
IN_VERSION_1 = {"memory.max": "memory.limit_in_bytes", "memory.swap.max": "memory.swappiness"}
# AddressSanitizer reserves terabytes of addresses.
SANITIZED = b"__asan_init" in (BUILD / "app/rdmsg-cat").read_bytes()


def says_only(app, status, *phrases):
    assert len(app.fails(status, *phrases).said.splitlines()) == 1, app.said


def parent_for(controller):
    """Where a cgroup with that controller can be made, as near to this process's own as may be."""
    own = dict(line.split(":", 2)[1:] for line in
               Path("/proc/self/cgroup").read_text().splitlines())
    if controller in own:
        return Path(f"{CGROUPS}/{controller}{own[controller]}")
    # In version 2 only the root, and a cgroup that has no processes, can pass a controller on.
    folder = Path(f"{CGROUPS}{own.get('', '')}")
    while folder.is_relative_to(CGROUPS):
        with contextlib.suppress(OSError):
            if controller in (folder / "cgroup.subtree_control").read_text().split():
                return folder
        folder = folder.parent
    with contextlib.suppress(OSError):
        # A container's top is not the root, which alone has no type.
        if (controller in (CGROUPS / "cgroup.controllers").read_text().split()
                and not (CGROUPS / "cgroup.type").exists()):
            # It stays on, since other cases may be using it.
            (CGROUPS / "cgroup.subtree_control").write_text(f"+{controller}")
            return CGROUPS
    return None


@pytest.fixture
def cgroup(stage):
    """Makes a cgroup with settings of version 2, and a shell that runs in a child of it."""
    folders = []

    def make(settings):
        [controller] = {name.split(".")[0] for name in settings}
        parent = parent_for(controller) if os.geteuid() == 0 else None
        if parent is None or not os.access(parent, os.W_OK):
            pytest.skip(f"It needs root, and the {controller} controller of cgroups.")
        version_1 = (parent / "tasks").exists()
        names = IN_VERSION_1 if version_1 else {}
        outer, inner = parent / sh.name, parent / sh.name / "inner"
        for folder in outer, inner:
            folder.mkdir()
            folders.append(folder)
            # Other limits bind from above.
            if controller == "cpuset" or folder == outer:
                for name, value in settings.items():
                    (folder / names.get(name, name)).write_text(str(value))
            if folder == outer and not version_1:
                (outer / "cgroup.subtree_control").write_text(f"+{controller}")
        return lambda command, **options: sh(
            f"sh -c 'echo $$ > {inner}/cgroup.procs && exec \"$@\"' - {command}", **options)

    def is_removed(folder):
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()

    with Shell(stage, privileged=True) as sh:
        yield make
    for folder in reversed(folders):
        wait_until(lambda: is_removed(folder))


def test_what_a_cgroup_has_no_room_for_is_refused(cgroup):
    limit = 256 if SANITIZED else 128
    sh = cgroup({"memory.max": limit * MIB})
    for command in [f"rdmsg-perf --size {limit // 2}M", "rdmsg-perf --test write --size 512M",
                    "rdmsg-perf --no-huge -m 1024 -- --size 128M", f"{FORWARDER} --mtu 16000"]:
        says_only(sh(command), 1, "no memory", f"cgroup's memory limit from {limit} MiB")
    sh(f"rdmsg-perf --test lat {BRIEFLY}").exits(0)


def test_a_kill_for_memory_that_fills_later_is_explained(cgroup):
    sh = cgroup({"memory.max": 160 * MIB, "memory.swap.max": 0})
    perf = sh("rdmsg-perf --dev shm,ring=64m --test rpc --size 1k --share off --workers 2 "
              "--seconds 100")
    perf.exits(-9)
    wait_until(lambda: perf.said)
    says_only(perf, -9, "kernel ended it", "cgroup's memory limit from 160 MiB")


@pytest.mark.parametrize("path, cache, status", [
    ("/outer/inner", 0, 1),
    ("/not/mounted/outer/inner", 0, 1),
    ("/outer/inner", 900 * MIB, 0),
])
def test_a_stand_in_for_version_2(stage, home, path, cache, status):
    (home / "outer/inner").mkdir(parents=True)
    for name, text in {
        "own": f"0::{path}", "outer/inner/memory.max": "max", "outer/memory.max": 1024 * MIB,
        "outer/memory.current": 1015 * MIB, "outer/memory.stat": f"anon 1\ninactive_file {cache}",
    }.items():
        (home / name).write_text(f"{text}\n")
    with Shell(stage, privileged=True) as sh:
        perf = sh(f"unshare -rm sh -c 'mount --rbind {home} /sys/fs/cgroup && mount --bind "
                  f"{home}/own /proc/$$/cgroup && exec rdmsg-perf --test lat {BRIEFLY}'")
        perf.exits(status)
    assert ("cgroup's memory limit from 1024 MiB" in perf.said) == (status == 1)


def test_lcores_outside_the_cpuset(cgroup):
    cpu = min(os.sched_getaffinity(0))
    other = cpu + 1
    sh = cgroup({"cpuset.cpus": cpu, "cpuset.mems": 0})
    for lcores in [f"-l {cpu},{other}", f"-l{other}", f"-c {3 << cpu:#x}",
                   f"--lcores=0@{cpu},(1-2)@({other})"]:
        says_only(sh(f"rdmsg-perf {lcores} --"), 2, f"CPU {other}", f"cpuset ({cpu})")
    sh(f"rdmsg-perf --lcores (0,1)@({cpu},{other}) -- --test lat {BRIEFLY}").exits(0)


def test_lcores_may_leave_the_affinity(sh):
    cpus = os.sched_getaffinity(0)
    sh(f"taskset -c {min(cpus)} rdmsg-perf -l {max(cpus)} -- --test lat {BRIEFLY}").exits(0)


def test_too_few_threads(cgroup):
    says_only(cgroup({"pids.max": 3})("rdmsg-perf"), 1, "threads", "pids.max")


@pytest.mark.parametrize("limit", [f"--fsize={20000 << 10}", "--nofile=32",
                                   *([] if SANITIZED else [f"--as={300 * MIB}"])])
def test_cat_works_within(sh, limit):
    listener = sh.listening(f"prlimit {limit} rdmsg-cat --listen NAME")
    dialler = sh(f"prlimit {limit} rdmsg-cat --connect NAME", stdin=PIPE)
    assert dialler.exits(0, typing=b"hello").said == ""
    assert listener.exits(0).output == b"hello"


@pytest.mark.parametrize("limit, command, remedy", [
    ("--fsize=4096", "rdmsg-perf", "ulimit -f"),
    *((f"--fsize={2 * MIB}", f"rdmsg-fwd {memory} --vdev net_virtio_user0,path=HOME/vhost -- "
       "--listen NAME", "ulimit -f from 2 MiB") for memory in ["", "--no-huge -m 64"]),
    ("--nofile=8", "rdmsg-cat --listen NAME", "ulimit -n"),
    ("--cpu=1", "rdmsg-perf --test lat --seconds 100 --json", "ulimit -t from 1 s"),
    *([] if SANITIZED else [
        (f"--as={400 * MIB}", "rdmsg-perf --size 256M", "ulimit -v from 400 MiB"),
        (f"--as={400 * MIB}", "rdmsg-perf --no-huge -m 1024 --", "ulimit -v from 400 MiB"),
        (f"--data={200 * MIB}", "rdmsg-perf --size 256M", "ulimit -d from 200 MiB"),
    ]),
])
def test_a_ulimit_is_named(sh, home, limit, command, remedy):
    sh(f"prlimit {limit} {command.replace('HOME', str(home))}").fails(1, remedy)


def test_output_past_the_file_size_limit(sh, home):
    with open(home / "copy", "wb") as copy:
        listener = sh.listening(f"prlimit --fsize={20 * MIB} rdmsg-cat --listen NAME", stdout=copy)
    sh("sh -c 'head -c 21M /dev/zero | rdmsg-cat --connect NAME'").exits(1)
    listener.fails(1, "ulimit -f")
