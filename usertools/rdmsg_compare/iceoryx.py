# SPDX-License-Identifier: BSD-3-Clause
"""iceoryx as a contender: what moving no bytes at all can do."""

import shutil
from pathlib import Path

from . import peers
from .links import entering, namespace
from .model import Bench, Contender, Failure, Figures, Program
from .process import Launch, running

# RouDi's files have fixed names in these two folders, so it gets its own, apart from the user's.
HOLD_NAMESPACE = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c",
                  'mount --bind "$0" /tmp && mount -t tmpfs tmpfs /dev/shm && echo && exec cat']
INSIDE = Path("/tmp")
CONFIG = "[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\nsize = {}\ncount = {}\n"


def build_iceoryx(folder: Path) -> Program:
    headers = max(Path("/usr/include/iceoryx").glob("v*/iceoryx_binding_c"), default=None)
    if headers is None or not shutil.which("iox-roudi"):
        raise Failure("It was not found: install Debian's packages iceoryx and "
                      "libiceoryx-binding-c-dev.")
    if not all(map(shutil.which, ("unshare", "nsenter", "mount"))):
        raise Failure("It needs unshare, nsenter and mount: install util-linux and mount.")
    with namespace([*HOLD_NAMESPACE, str(folder)]):
        return peers.build("iceoryx", folder, [f"-I{headers.parent}", "-liceoryx_binding_c",
                                               f'-DICEORYX_VERSION="{headers.parent.name[1:]}"'])


class Iceoryx(Contender):
    """Publisher and subscriber, with a short queue and with a long one."""

    name = "iceoryx"
    LONGEST_QUEUE = 256
    QUEUED_BYTES = 16 << 20
    # Beside those in a queue, each end holds a few, and each is padded to a cache line.
    SPARE_CHUNKS, PADDING = 16, 128

    def __init__(self, test: str) -> None:
        self.test = test

    def measure(self, bench: Bench, size: int) -> list[Figures]:
        program = bench.programs[self.name].path
        longest = min(self.LONGEST_QUEUE, self.QUEUED_BYTES // size)
        config = program.with_name("roudi.toml")
        config.write_text(CONFIG.format(size + self.PADDING, longest + self.SPARE_CHUNKS))
        with namespace([*HOLD_NAMESPACE, str(program.parent)]) as holder:
            through = entering(holder)
            daemon = Launch(["iox-roudi", "--config-file", str(INSIDE / config.name)], through)
            with running(daemon, f"{bench.server_cpu},{bench.client_cpu}") as roudi:
                roudi.await_ready(lambda _: "RouDi is ready" in roudi.output(), "did not start")
                return [peers.run(bench, program, [Launch([], through)] * 2, self.test, "pubsub",
                                  size, queue, seen_as=INSIDE)
                        for queue in ((longest,) if self.test == "lat" else (4, longest))]
