# SPDX-License-Identifier: BSD-3-Clause
"""What is asked of the programs that are built against rdmsg, however it was installed."""

import os
import tempfile

from sites import DEADLINE, ROOT, new_address


def eal_options(lcores="0"):
    return ["--no-huge", "-m", "128", "--no-pci", "--no-shconf", "--no-telemetry",
            f"--lcores={lcores}@({','.join(map(str, os.sched_getaffinity(0)))})"]


def check_linkage(site, program, static):
    assert ("librdmsg" in site.run("readelf", "--dynamic", program)) != static


def check_echo(site, program, static):
    check_linkage(site, program, static)
    # With a key, so that it needs OpenSSL too.
    with tempfile.NamedTemporaryFile("w") as key:
        print(os.urandom(32).hex(), file=key, flush=True)
        start, address = [program, *eal_options(), "--", f"shm,psk_file={key.name}"], new_address()
        with site.start(*start, "listen", address) as server:
            assert any("listening on" in line for line in server.stdout)
            assert site.run(*start, "connect", address, "there", "and back") == "there\nand back\n"
            server.terminate()
            assert server.wait(DEADLINE) == 0


def check_probe(site, program, static):
    check_linkage(site, program, static)
    drivers = {folder.name for folder in ROOT.glob("drivers/*/")
               if folder.is_dir() and folder.name != "net"}
    assert set(site.run(program).split()) == drivers | {"rdmsg_rx", "rdmsg_tx"}
