# SPDX-License-Identifier: BSD-3-Clause
"""shm's admit= across user namespaces, where the kernel gives every unmapped id one number."""

import os
import socket
from pathlib import Path
from subprocess import PIPE

import pytest

from conftest import Shell, listen, says

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")

UID, GID = (int(Path(f"/proc/sys/kernel/overflow{kind}").read_text()) for kind in ("uid", "gid"))
SO_PEERPIDFD = 77

AS_OVERFLOW = f"unshare --map-user={UID} --map-group={GID}"
AS_OVERFLOW_USER = f"unshare --map-user={UID} --map-group=7"
AS_OVERFLOW_GROUP = f"unshare --map-user=7 --map-group={GID}"
UNMAPPED = "unshare --user"
HIDDEN = "--pid --fork --kill-child"


@pytest.fixture
def sh(stage, few_plugins):
    with Shell(stage, privileged=True) as shell:
        shell.options["env"].update(few_plugins)
        yield shell


def user(uid, gid, then=""):
    return f"setpriv --reuid={uid} --regid={gid} --clear-groups {then}"


def meet(sh, listener, dialler, admit=("user", "user")):
    server = sh.listening(f"{listener} rdmsg-cat --dev shm,admit={admit[0]} --listen NAME")
    return server, sh(f"{dialler} rdmsg-cat --dev shm,admit={admit[1]} --connect NAME", stdin=PIPE)


def expect_refusal(server, client, checker="dialler"):
    assert "user namespace" in client.exits(1, typing=b"secret").said
    if checker == "listener":
        says(server, "user namespace")
    server.kill()
    assert not server.communicate()[0]


def expect_welcome(server, client):
    client.exits(0, typing=b"hello")
    assert server.exits(0).output == b"hello"


def test_another_user_gets_tcp_and_is_told_why(sh):
    server, address = listen(sh, f"{user(1717, 1717)} rdmsg-cat")
    client = sh(f"{user(1718, 1718)} rdmsg-cat --connect {address}", stdin=PIPE)
    expect_welcome(server, client)
    assert "over tcp (shm: another user, see admit=" in client.said


def kernel_pins_peers():
    one, other = socket.socketpair()
    with one, other:
        try:
            os.close(one.getsockopt(socket.SOL_SOCKET, SO_PEERPIDFD))
        except OSError:
            return False
    return True


@pytest.mark.parametrize("checker", ["listener", "dialler"])
@pytest.mark.parametrize("admit, view", [
    ("user", AS_OVERFLOW), ("user", UNMAPPED), ("user", f"{AS_OVERFLOW} {HIDDEN}"),
    ("group", AS_OVERFLOW_USER), ("group", AS_OVERFLOW_GROUP),
])
def test_an_unmapped_stranger_is_refused(sh, checker, admit, view):
    order = 1 if checker == "listener" else -1
    ends = [user(1000, 1000, view), user(1001, 1001, AS_OVERFLOW)][::order]
    expect_refusal(*meet(sh, *ends, [admit, "any"][::order]), checker)


def test_a_shared_group_does_not_make_one_user(sh):
    expect_refusal(*meet(sh, user(1000, 50, AS_OVERFLOW), user(1001, 50, AS_OVERFLOW)))


@pytest.mark.parametrize("setting", ["1234", ""], ids=["changed", "unreadable"])
def test_the_overflow_id_is_not_taken_for_granted(sh, home, setting):
    """The real setting is the whole machine's, so the dialler is only shown another."""
    (home / "setting").write_text(setting)
    shown = (f"unshare --mount sh -ec 'mount --bind {home}/setting /proc/sys/kernel/overflowuid; "
             "exec \"$@\"' -")
    dialler = user(1000, 1000, f"unshare --map-user=1234 --map-group=7 {HIDDEN}")
    expect_refusal(*meet(sh, user(1000, 1000), f"{shown} {dialler}"))


@pytest.mark.parametrize("listener, dialler, admit", [
    (user(UID, GID), user(UID, GID), "user"),
    (user(1000, GID), user(1001, GID), "group"),
    (user(1000, 1000, f"unshare --map-root-user {HIDDEN}"), user(1000, 1001), "user"),
    (user(1000, 50, AS_OVERFLOW_USER), user(1001, 50, AS_OVERFLOW_USER), "group"),
    (user(1000, 1000, AS_OVERFLOW), user(1001, 1001, UNMAPPED), "any"),
])
def test_ids_that_are_certain_are_admitted(sh, listener, dialler, admit):
    expect_welcome(*meet(sh, listener, dialler, (admit, admit)))


@pytest.mark.parametrize("view", [AS_OVERFLOW, UNMAPPED])
def test_one_user_under_the_overflow_id_is_admitted_if_the_kernel_can_vouch(sh, view):
    ends = meet(sh, user(1000, 1000, view), user(1000, 1000, view))
    (expect_welcome if kernel_pins_peers() else expect_refusal)(*ends)
