# SPDX-License-Identifier: BSD-3-Clause
"""Two hosts on one cable: network namespaces, and a veth pair."""

from subprocess import PIPE

from conftest import says

SERVER = "198.18.0.1"


class Host:
    """Runs a command there, as `sh` does here."""

    def __init__(self, sh, unshare):
        self.sh = sh
        self.pid = says(sh(f"{unshare} --net sh -c 'echo made >&2; exec cat'", stdin=PIPE),
                        "made").pid
        self.through = f"nsenter --target {self.pid} --net --user --preserve-credentials"

    def __call__(self, command, **options):
        return self.sh(f"{self.through} {command}", **options)

    def run(self, script):
        return self(f"env PATH=/usr/sbin:/usr/bin sh -ec '{script}'").exits(0).output.decode()


def two_hosts(sh):
    """The first is SERVER. Each calls its end of the cable eth0."""
    first = Host(sh, "unshare --map-root-user")
    second = Host(sh, f"{first.through} unshare")
    first.run(f"ip link add eth0 type veth peer name eth0 netns {second.pid}")
    for number, host in enumerate([first, second], 1):
        host.run(f"ip address add 198.18.0.{number}/24 dev eth0; ip link set eth0 up; "
                 "ip link set lo up")
    return first, second
