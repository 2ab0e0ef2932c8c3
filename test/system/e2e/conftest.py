# SPDX-License-Identifier: BSD-3-Clause
"""Runs the apps as an ordinary user with no home, from commands as that user would type them."""

import json
import os
import pwd
import re
import shlex
import shutil
import subprocess
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytest.register_assert_rewrite("forwarder")

ROOT = Path(__file__).parents[3]
BUILD = Path(os.environ.get("RDMSG_BUILD", ROOT / "build"))
MODEL = Path("test/driver/mlx5/model/libmlx5_model.so")
DEADLINE = 120
PROGRAMS = ["app/rdmsg-cat", "app/rdmsg-perf", "app/rdmsg-fwd", "librdmsg.so.0",
            "lib/node/librdmsg_node.so.0"]


def pytest_configure(config):
    config.addinivalue_line("markers", "every_plugin: EAL loads all that are installed")


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def says(app, text):
    wait_until(lambda: text in app.said or app.poll() is not None)
    assert text in app.said
    return app


def listen(sh, command, address="127.0.0.1:0", **options):
    """Returns the app, and the address that it has taken."""
    server = says(sh(f"{command} --listen {address}", **options), "listening on")
    return server, re.search(r"listening on (\S+)", server.said)[1]


def effort(app):
    """Seconds on a processor, and how often it got one, over all threads."""
    rows = [path.read_text().split() for path in Path(f"/proc/{app.pid}/task").glob("*/schedstat")]
    return sum(int(row[0]) for row in rows) / 1e9, sum(int(row[2]) for row in rows)


class App(subprocess.Popen):
    """A running command. Its standard error goes to a file, so that it can be read at any time."""

    def __init__(self, words, **options):
        self.log = tempfile.TemporaryFile()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": self.log}
        super().__init__(words, bufsize=0, **{**streams, **options})
        self.output = None

    @property
    def said(self):
        return os.pread(self.log.fileno(), 1 << 20, 0).decode()

    def exits(self, status, typing=None):
        self.output, _ = self.communicate(typing, timeout=DEADLINE)
        assert self.returncode == status, self.said
        assert "Sanitizer" not in self.said and "runtime error" not in self.said, self.said
        return self

    def fails(self, status, *phrases):
        """It prints no data, and its last line is one sentence with all of the phrases."""
        self.exits(status)
        sentence = self.said.splitlines()[-1]
        assert sentence.startswith("rdmsg-") and sentence.endswith("."), self.said
        for phrase in phrases:
            assert phrase in sentence
        assert not self.output
        return self

    def results(self):
        return [json.loads(line) for line in self.exits(0).output.splitlines()]


class Shell:
    """In a command, NAME stands for an address that no other test uses."""

    def __init__(self, stage, privileged=False):
        self.name = f"e2e-{uuid.uuid4().hex}"
        self.apps = []
        environment = {key: value for key, value in os.environ.items() if "SAN_OPTIONS" in key}
        # Apps that are killed leave their telemetry sockets there.
        self.runtime = tempfile.TemporaryDirectory(prefix="rdmsg-e2e-")
        environment.update(PATH=f"{stage}:/usr/bin:/bin", LD_LIBRARY_PATH=str(stage),
                           XDG_RUNTIME_DIR=self.runtime.name, RUNTIME_DIRECTORY=self.runtime.name)
        self.options = {"env": environment, "cwd": stage}
        if os.geteuid() == 0 and not privileged:
            nobody = pwd.getpwnam("nobody")
            self.options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
            os.chown(self.runtime.name, nobody.pw_uid, nobody.pw_gid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for app in self.apps:
            app.kill()
            app.wait()
        self.runtime.cleanup()

    def __call__(self, command, **options):
        app = App(shlex.split(command.replace("NAME", self.name)), **self.options, **options)
        self.apps.append(app)
        return app

    def listening(self, command, **options):
        app = self(command, **options)
        wait_until(lambda: "listening on" in app.said or app.poll() is not None)
        assert f"listening on {self.name} (shm)" in app.said
        return app


@pytest.fixture(scope="session")
def stage():
    """The checkout may be closed to other users, so they run copies."""
    with tempfile.TemporaryDirectory(prefix="rdmsg-e2e-") as folder:
        os.chmod(folder, 0o755)
        for name in PROGRAMS:
            os.chmod(shutil.copy(BUILD / name, folder), 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def few_plugins(stage):
    """The environment in which apps start quickly."""
    library = shutil.copy(BUILD / "test/system/e2e/libfew_plugins.so", stage)
    os.chmod(library, 0o755)
    return {"LD_PRELOAD": library,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}


@pytest.fixture(scope="session")
def on_model(stage):
    """What to put before a command that needs a device with queues: verbs,cm=tcp."""
    for file in ROOT / "test/driver/mlx5/on-model", BUILD / MODEL:
        os.chmod(shutil.copy(file, stage), 0o755)
    return f"env MLX5_MODEL_LIBRARY={stage / MODEL.name} on-model"


@pytest.fixture
def sh(request, stage, few_plugins):
    with Shell(stage) as shell:
        if not request.node.get_closest_marker("every_plugin"):
            shell.options["env"].update(few_plugins)
        yield shell


@pytest.fixture
def home():
    """A folder that the user can write to."""
    with tempfile.TemporaryDirectory(prefix="rdmsg-e2e-") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture
def example(home):
    """Gives the command for one of doc/examples, with options for EAL."""
    def command(name, megabytes=128):
        os.chmod(shutil.copy(BUILD / "doc/examples" / name, home), 0o755)
        cpus = ",".join(map(str, os.sched_getaffinity(0)))
        return (f"{home / name} --no-huge -m {megabytes} --no-pci --no-shconf --no-telemetry "
                f"--lcores=0@({cpus})")

    return command


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(4)
    yield pool
    pool.shutdown(wait=False)
