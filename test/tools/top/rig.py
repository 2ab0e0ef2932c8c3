# SPDX-License-Identifier: BSD-3-Clause
"""Runs rdmsg-top where it can find only what the test itself has started."""

import compileall
import fcntl
import os
import pty
import select
import shutil
import termios
import time
from pathlib import Path

import pyte
import pytest
from prometheus_client.parser import text_string_to_metric_families

import conftest
from conftest import DEADLINE, Shell

TOOLS = Path(__file__).parents[3] / "usertools"
TOP = "rdmsg-top --interval 10ms --timeout 1min"

stage, home = conftest.stage, conftest.home


@pytest.fixture(scope="session")
def tools(stage):
    """The launcher is reached through a link, as when it is installed."""
    shutil.copytree(TOOLS / "rdmsg_top", stage / "share/rdmsg_top")
    (stage / "rdmsg-top").symlink_to(shutil.copy(TOOLS / "rdmsg-top", stage / "share"))
    compileall.compile_dir(stage / "share", quiet=1)
    for path in [stage / "share", *stage.glob("share/**/*")]:
        path.chmod(0o755)
    return stage


@pytest.fixture
def user(tools, home):
    """An ordinary user's shell."""
    with Shell(tools) as shell:
        shell.options["env"].pop("RUNTIME_DIRECTORY", None)
        shell.options["env"].update(XDG_RUNTIME_DIR=str(home), TERM="linux")
        yield shell


@pytest.fixture
def me(tools, home):
    """A shell of the user that runs the tests."""
    with Shell(tools, privileged=True) as shell:
        shell.options["env"].update(RUNTIME_DIRECTORY=str(home), TERM="linux")
        yield shell


def report(shell, options=""):
    [only] = shell(f"{TOP} --json {options}").results()
    return only


def metrics(shell, options=""):
    """The samples of each name. No family or series may come twice."""
    text = shell(f"{TOP} --prometheus {options}").exits(0).output.decode("ascii")
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    for family in families:
        assert family.type == ("counter" if family.samples[0].name.endswith("_total") else "gauge")
        assert len({str(sample.labels) for sample in family.samples}) == len(family.samples)
    return {family.samples[0].name: family.samples for family in families}


class Terminal:
    """A command in a pseudo-terminal, and what a user would see of it."""

    def __init__(self, shell, command, rows, columns):
        self.master, self.slave = pty.openpty()
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.resize(rows, columns)
        self.modes = termios.tcgetattr(self.slave)
        self.app = shell(command, stdin=self.slave, stdout=self.slave, start_new_session=True,
                         preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self):
        if select.select([self.master], [], [], 0.01)[0]:
            self.stream.feed(os.read(self.master, 1 << 16))

    def shows(self, condition):
        deadline = time.monotonic() + DEADLINE
        while not condition(text := "\n".join(self.screen.display)):
            assert time.monotonic() < deadline and self.app.poll() is None, text + self.app.said
            self.read()
        return text

    def ends_tidily(self):
        assert self.app.exits(0).said == ""
        assert termios.tcgetattr(self.slave) == self.modes
