# SPDX-License-Identifier: BSD-3-Clause
"""Network namespaces that need no privilege, and go when the test does."""

import subprocess
from contextlib import contextmanager


class Namespace:
    def __init__(self, pid):
        self.pid = pid
        self.through = ["nsenter", f"--target={pid}", "--net", "--user", "--preserve-credentials"]

    def attempt(self, script, **options):
        return subprocess.run([*self.through, "sh", "-ec", script], text=True, timeout=120,
                              stdin=subprocess.DEVNULL, capture_output=True, **options)

    def run(self, script, **options):
        result = self.attempt(script, **options)
        assert result.returncode == 0, f"{script}: {result.stdout}{result.stderr}"
        return result.stdout


@contextmanager
def namespace(parent=None):
    """One with a parent has the same owner, so that interfaces can move between them."""
    unshare = [*parent.through, "unshare"] if parent else ["unshare", "--map-root-user"]
    with subprocess.Popen([*unshare, "--net", "sh", "-c", "echo made; exec cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"made\n"
        yield Namespace(holder.pid)
