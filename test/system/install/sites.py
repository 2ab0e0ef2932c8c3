# SPDX-License-Identifier: BSD-3-Clause
"""Places where rdmsg is installed, and how to run a command as a user of one."""

import os
import shlex
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
DEADLINE = 120
BUILD_DEADLINE = 1800
PACKAGES = ["librdmsg0", "librdmsg-dev", "rdmsg-tools"]

# What dpkg writes to is overlaid in a mount namespace, so the machine itself never changes.
OVERLAY = """
    mount -t tmpfs changes "$0"
    for folder in /usr /etc /var/lib /var/cache /var/log; do
        mkdir -p "$0/upper$folder" "$0/work$folder"
        mount -t overlay -o "lowerdir=$folder,upperdir=$0/upper$folder,workdir=$0/work$folder" \\
            overlay "$folder"
    done
    echo ready
    exec cat
"""


def new_address():
    return f"install-{uuid.uuid4().hex}"


class Site:
    """`through` is put before every command, and `settings` are added to its environment."""

    def __init__(self, prefix=None, through=(), **settings):
        self.prefix, self.through = prefix, through
        self.env = {**os.environ, **{name: str(value) for name, value in settings.items()}}

    @contextmanager
    def start(self, *command, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen([*self.through, *command], env=self.env, text=True,
                              **{**streams, **options}) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *command, typing="", timeout=DEADLINE, stderr=subprocess.PIPE):
        """Returns the output of a command that has to succeed."""
        with self.start(*command, stdin=subprocess.PIPE, stderr=stderr) as process:
            output, errors = process.communicate(typing, timeout)
        assert process.returncode == 0, f"{command}:\n{output[-4000:]}\n{errors}"
        return output

    def build(self, *command):
        return self.run(*command, timeout=BUILD_DEADLINE, stderr=subprocess.STDOUT)

    def flags(self, *modules):
        return shlex.split(self.run("pkg-config", "--cflags", "--libs", *modules))


HOST = Site()


@contextmanager
def overlaid_system(scratch):
    """Yields None where that is not allowed, as without root."""
    with HOST.start("unshare", "--mount", "sh", "-ec", OVERLAY, scratch,
                    stdin=subprocess.PIPE) as holder:
        allowed = holder.stdout.readline() == "ready\n"
        enter = ["nsenter", "--mount", f"--target={holder.pid}"]
        yield Site(Path("/usr"), enter, PATH="/usr/bin:/usr/sbin:/bin:/sbin") if allowed else None


def unpacked_system(packages, folder):
    for package in packages:
        HOST.run("dpkg", "--extract", package, folder)
    prefix = folder / "usr"
    libdir, = prefix.glob("lib/*-linux-*")
    return Site(prefix, PATH=f"{prefix}/bin:{os.environ['PATH']}", CPATH=prefix / "include",
                LIBRARY_PATH=libdir, LD_LIBRARY_PATH=libdir, PKG_CONFIG_PATH=libdir / "pkgconfig")
