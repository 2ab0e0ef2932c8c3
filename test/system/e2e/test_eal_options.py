# SPDX-License-Identifier: BSD-3-Clause
"""The apps with the mempool driver and the bonds that EAL's options give them."""

import os
from subprocess import PIPE

import pytest

from conftest import says
from ports import LacpBond
from test_fwd import SINK, SOURCE, Forwarder

pytestmark = pytest.mark.every_plugin

REPLACED = "using the mempool driver ring_mp_mc"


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
