# SPDX-License-Identifier: BSD-3-Clause
"""The apps' telemetry sockets: there by default, and never in the way."""

import json
import os
import signal
from subprocess import PIPE

import pytest

from conftest import says
from impostor import Impostor
from rig import TOP

LISTEN = "rdmsg-cat --listen NAME"
# There every other user seems to have the same id.
AS_OVERFLOW_ID = "unshare --map-user=65534 --map-group=65534"


def sockets(home):
    return {path.parent.name for path in home.glob("dpdk/*/dpdk_telemetry.v2")}


def stop(app):
    """It has said nothing but that it listens, and that it was interrupted."""
    app.terminate()
    assert len(app.exits(1).said.splitlines()) == 2, app.said


def test_the_stock_tool_reads_an_app_which_then_leaves_nothing(user, home):
    cat = user.listening(LISTEN)
    stock = user(f"dpdk-telemetry.py -f rdmsg-pid{cat.pid}", stdin=PIPE)
    assert json.loads(stock.exits(0, typing=b"/rdmsg/engines\nquit\n").output) == {
        "/rdmsg/engines": [1]}
    stop(cat)
    assert list(home.iterdir()) == []


def test_copies_keep_apart_and_clear_up_only_after_the_dead(user, home):
    user(f"mkdir -m 700 {home}/dpdk {home}/dpdk/rte").exits(0)
    killed, stopped, running = copies = [user(f"{LISTEN}-{i}") for i in range(3)]
    for copy in copies:
        says(copy, "listening on")
    assert len(sockets(home)) == 3
    stopped.send_signal(signal.SIGSTOP)
    killed.kill()
    killed.wait()
    user("rdmsg-cat --connect NAME").exits(1)
    assert {name.split("-")[1] for name in os.listdir(home / "dpdk") if name != "rte"} == {
        f"pid{stopped.pid}", f"pid{running.pid}"}
    assert len(sockets(home)) == 2 and (home / "dpdk/rte").exists()
    (home / "dpdk/rte").rmdir()
    stopped.send_signal(signal.SIGCONT)
    stop(stopped)
    stop(running)
    assert list(home.iterdir()) == []


def test_a_folder_of_a_like_name_is_not_cleared_up(user, home):
    names = {"rdmsg-pid", "rdmsg-pidgin", "rdmsg-pid7-", "rdmsg-pid7-1x"}
    user(f"mkdir -m 700 {home}/dpdk " + " ".join(f"{home}/dpdk/{name}" for name in names)).exits(0)
    user("rdmsg-cat --connect NAME").exits(1)
    assert set(os.listdir(home / "dpdk")) == names


def test_a_namesake_keeps_its_folder(user, home):
    script = f"d={home}/dpdk/rdmsg-pid$$; mkdir -p $d; exec 9<$d; flock 9; exec {LISTEN}"
    cat = user.listening(f"sh -c '{script}'")
    assert sockets(home) == {f"rdmsg-pid{cat.pid}-1"}
    assert (home / f"dpdk/rdmsg-pid{cat.pid}").exists()


@pytest.mark.parametrize("mode, name, options", [
    (0o555, "closed", ""), (0o777, "long" * 25, ""), (0o777, "unwanted", "--no-telemetry --")])
def test_an_app_without_a_socket_is_quiet_about_it(user, home, mode, name, options):
    (home / name).mkdir()
    (home / name).chmod(mode)
    cat = user.listening(f"env XDG_RUNTIME_DIR={home / name} rdmsg-cat {options} --listen NAME")
    assert list((home / name).iterdir()) == []
    stop(cat)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
@pytest.mark.parametrize("through", ["", AS_OVERFLOW_ID])
def test_another_users_folder_is_left_alone(user, home, through):
    (home / "dpdk").mkdir()
    (home / "dpdk").chmod(0o777)
    cat = user.listening(f"{through} {LISTEN}")
    assert list((home / "dpdk").iterdir()) == []
    stop(cat)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
@pytest.mark.parametrize("through", ["", AS_OVERFLOW_ID])
def test_top_leaves_another_users_socket_alone(user, home, through):
    Impostor(home, "stranger").path.chmod(0o777)
    assert user(f"{through} {TOP} --json").results()[0]["processes"] == []
