# SPDX-License-Identifier: BSD-3-Clause
"""shm through a socket file."""

import os
import socket
from subprocess import PIPE

import pytest

from conftest import says

# Nothing in common but the volume. Each end is root to itself, and so the same user.
CONTAINER = "unshare --map-root-user --net --ipc --mount --pid --fork --kill-child --mount-proc"


def listen(sh, path, before="", **options):
    server = sh(f"{before} rdmsg-cat --listen '{path}'", **options)
    return says(server, f"listening on {path} (shm)")


def greet(sh, server, path, before=""):
    sh(f"{before} rdmsg-cat --connect '{path}'", stdin=PIPE).exits(0, typing=b"hello")
    assert server.exits(0).output == b"hello"


def test_containers_meet_through_a_volume_and_leave_nothing(sh, home):
    path = home / "a bé:1"
    greet(sh, listen(sh, path, CONTAINER), path, CONTAINER)
    assert not os.listdir(home)


def test_a_path_may_be_relative(sh, home):
    (home / "below").mkdir()
    server = listen(sh, "./socket", f"env -C {home}")
    greet(sh, server, "../socket", f"env -C {home}/below")


def test_a_killed_listeners_file_is_replaced_and_a_live_ones_is_not(sh, home):
    path = home / "socket"
    killed = listen(sh, path)
    killed.kill()
    killed.wait()
    assert path.is_socket()
    sh(f"rdmsg-cat --connect {path}").fails(1, "Nobody is listening")
    server = listen(sh, path)
    sh(f"rdmsg-cat --listen {path}").fails(1, "already in use", "stop its listener")
    greet(sh, server, path)
    assert len(server.said.splitlines()) == 1, server.said


def test_a_listener_leaves_a_file_that_took_the_place_of_its_own(sh, home):
    path = home / "socket"
    first = listen(sh, path)
    path.unlink()
    second = listen(sh, path)
    first.terminate()
    first.wait()
    greet(sh, second, path)


@pytest.mark.parametrize("kind", ["file", "folder", "link", "stream"])
def test_what_is_no_dead_socket_is_never_replaced(sh, home, kind):
    path = home / "taken"
    with socket.socket(socket.AF_UNIX) as other:
        if kind == "file":
            path.write_text("precious")
        elif kind == "folder":
            path.mkdir()
        elif kind == "link":
            path.symlink_to("nowhere")
        else:
            other.bind(str(path))
            other.listen()
            path.chmod(0o666)
        before = path.lstat().st_ino
        sh(f"rdmsg-cat --listen {path}").fails(1, "in use" if kind == "stream" else "not a socket")
        assert path.lstat().st_ino == before


@pytest.mark.parametrize("words, status, phrases", [
    ("--listen HOME/closed/socket", 1, ["cannot be written", "pick another"]),
    ("--listen HOME/absent/socket", 1, ["does not exist", "create it"]),
    ("--listen HOME/" + "n" * 120, 2, ["too long for a socket", "79 bytes"]),
    ("--listen HOME/", 2, ["is a folder"]),
    ("--dev tcp --connect HOME/socket", 2, ["only the shm driver"]),
])
def test_a_bad_path_is_explained(sh, home, words, status, phrases):
    (home / "closed").mkdir(0o555)
    sh("rdmsg-cat " + words.replace("HOME", str(home))).fails(status, *phrases)


@pytest.mark.parametrize("admit, mode", [("group", 0o660), ("any", 0o666)])
def test_the_file_lets_in_whom_the_listener_admits(sh, home, admit, mode):
    says(sh(f"rdmsg-cat --dev shm,admit={admit} --listen {home}/socket"), "listening on")
    assert (home / "socket").stat().st_mode & 0o777 == mode
