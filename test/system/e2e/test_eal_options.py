# SPDX-License-Identifier: BSD-3-Clause
"""The options that the apps give EAL, and the mempool driver and bonds that it gives them."""

import os
import re
import shutil
from pathlib import Path
from subprocess import PIPE

import pytest

from conftest import BUILD, says
from forwarder import SINK, SOURCE, Forwarder
from ports import LacpBond

pytestmark = pytest.mark.every_plugin

REPLACED = "using the mempool driver ring_mp_mc"

# The rules of DPDK 25.11's parser.
SYNONYMS = {"-c": "--coremask", "-l": "--lcores", "-m": "--memory-size", "-R": "--remap-lcore-ids",
            "--socket-mem": "--numa-mem", "--socket-limit": "--numa-limit"}
REPEATABLE = {"-a", "-b", "-d", "--log-level", "--vdev"}
CONFLICTS = {
    "--lcores": {"--coremask", "--remap-lcore-ids"},  # the latter only with the apps' groups
    "--no-telemetry": {"--telemetry"},
    "--memory-size": {"--numa-mem"},
    "--no-huge": {"--numa-mem", "--huge-worker-stack", "--match-allocations", "--huge-unlink",
                  "--single-file-segments"},
    "--in-memory": {"--legacy-mem", "--huge-unlink"},
}
USERS_OPTIONS = [
    "", "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "--telemetry", "--iova-mode va",
    "--no-huge -m 64 --no-pci --no-shconf --no-telemetry --iova-mode=va -l {cpu}",
    "--file-prefix mine", "--in-memory", "--in-memory --no-huge --no-shconf", "-m64",
    "--memory-size 64", "--no-huge --memory-size=64", "--socket-mem 64", "--numa-mem 64",
    "--numa-limit 64", "--huge-worker-stack", "--match-allocations", "--single-file-segments",
    "-c {mask:x}", "--coremask {mask:x}", "--lcores 0@{cpu}", "-R", "--remap-lcore-ids=1",
    "--vdev net_null0 --no-pci", "-a 3b:00.0", "-a 3b:00.0 --no-telemetry --no-shconf",
    "-a 3b:00.0 --legacy-mem", "-a 3b:00.0 --huge-unlink", "-a 3b:00.0 --no-huge",
]


@pytest.mark.parametrize("app", ["rdmsg-cat", "rdmsg-fwd"])
def test_no_option_reaches_eal_twice_or_beside_its_opposite(sh, home, few_plugins, app):
    """And a parser that exits is still heard, and is bad usage."""
    library = shutil.copy(BUILD / "test/system/e2e/librefusing_eal.so", home)
    os.chmod(library, 0o755)
    sh.options["env"].update(few_plugins, LD_PRELOAD=library)
    cpu = min(os.sched_getaffinity(0))
    for options in (text.format(cpu=cpu, mask=1 << cpu) for text in USERS_OPTIONS):
        said = sh(f"{app} {options} -- --listen NAME").fails(2, "EAL refused its options").said
        words = re.findall("^given (.*)", said, re.M)
        assert words and " ".join(words).endswith(options)
        names = [SYNONYMS.get(name, name) for word in words
                 for name in re.findall("^--[^=]+|^-.", word) if name not in REPEATABLE]
        assert len(names) == len(set(names)), words
        assert not any(CONFLICTS.get(name, set()) & set(names) for name in names), words
    assert not list(Path(sh.runtime.name).glob("dpdk/*"))


def test_a_mempool_driver_that_threads_cannot_share_is_replaced(sh, home):
    eal = "--mbuf-pool-ops-name=bucket"
    perf = sh("rdmsg-perf --mbuf-pool-ops-name=ring_sp_sc -- --dev roce,ip=198.18.0.1/24 "
              "--test rate --size 4k --verify --count 100 --warmup 0")
    listener = sh.listening(f"rdmsg-cat {eal} -- --listen NAME")
    sh("rdmsg-cat --connect NAME", stdin=PIPE).exits(0, typing=b"hello")
    assert listener.exits(0).output == b"hello"
    server = Forwarder(sh, home, f"{eal} {SINK}", "--listen NAME-fwd")
    Forwarder(sh, home, SOURCE, "--connect NAME-fwd")
    server.until(lambda report: report["port_sent"] > 0)
    for app in perf.exits(0), listener, server.app:
        assert app.said.count(REPLACED) == 1


def test_another_mempool_driver_is_kept_and_an_unknown_one_is_named(sh):
    command = "rdmsg-perf --mbuf-pool-ops-name={} -- --test lat --count 1 --warmup 0"
    kept, unknown = sh(command.format("stack")), sh(command.format("heap"))
    assert kept.exits(0).said == ""
    unknown.fails(2, "no mempool driver 'heap'")


def test_a_bond_gets_only_the_queues_that_its_members_have(sh):
    """A listener hopes for a queue pair on each lcore."""
    bond, cpu = LacpBond(sh), min(os.sched_getaffinity(0))
    says(sh(f"{bond.through} rdmsg-perf --lcores (0,1)@{cpu} {bond.vdevs} -- "
            "--dev roce,port=net_bonding0,ip=198.18.0.1/24 --listen :7400"), "listening on")
    bond.negotiates()
    sh(f"{bond.through} rdmsg-fwd {bond.vdevs} -- --listen NAME --workers 2").fails(
        1, "has 1 of the 2 queue pairs")
