#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Checks that the guide, the examples and the reference are true."""
import contextlib
import difflib
import fcntl
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

DEADLINE = 60


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True,
                          timeout=DEADLINE).stdout


def update_reference(generator, page):
    Path(page).write_text(output_of(generator))


def reference(generator, page):
    difference = "".join(difflib.unified_diff(
        Path(page).read_text().splitlines(True), output_of(generator).splitlines(True),
        page, "the library"))
    if difference:
        sys.exit(f"{difference}\nThe page is out of date: run ninja -C build update-reference.")


def unindented(code):
    return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"


def guide(page, examples):
    blocks = re.findall(r"^```c\n(.*?)^```", Path(page).read_text(), re.M | re.S)
    source = unindented("".join(path.read_text() for path in Path(examples).glob("*.[ch]")))
    if not blocks:
        sys.exit(f"{page} shows no code.")
    for block in blocks:
        if unindented(block) not in source:
            sys.exit(f"{page} shows code that is not in {examples}:\n{block}")


def with_eal_options(program):
    return [program, "--no-huge", "-m", "128", "--no-pci", "--no-shconf", "--no-telemetry",
            f"--lcores=0@({','.join(map(str, os.sched_getaffinity(0)))})", "--"]


def echo(program):
    start = with_eal_options(program)
    address = f"echo-test-{os.getpid()}"
    # More than a connection holds at once, so that the client meets EAGAIN.
    words = ["", "x" * 1024] + [f"word {i}" for i in range(2000)]

    lonely = subprocess.run([*start, "shm", "connect", address], capture_output=True, text=True,
                            timeout=DEADLINE)
    assert lonely.returncode == 1 and "Nobody is listening" in lonely.stderr, lonely

    # The server may hold one message and has few credits to send with, so it meets EAGAIN too.
    with subprocess.Popen([*start, "shm,tx_cap=1", "listen", address], stdout=subprocess.PIPE,
                          text=True) as server:
        try:
            assert any("listening on" in line for line in server.stdout)
            for spec in "shm", "shm,window=16":
                echoed = output_of(*start, spec, "connect", address, *words)
                assert echoed.splitlines() == words
            server.terminate()
            assert server.wait(DEADLINE) == 0
        finally:
            server.kill()


@contextlib.contextmanager
def storage_peer(program, spec, role, own, other):
    """Yields once it listens. Its output is a full pipe, so it does not dial until that is read."""
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1))
    command = [*with_eal_options(program), spec, role, own, other]
    with subprocess.Popen(command, stdout=writer) as process, open(reader) as output:
        os.close(writer)
        try:
            deadline = time.monotonic() + DEADLINE
            while own.encode() not in Path("/proc/net/unix").read_bytes():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
            yield process, output
        finally:
            process.kill()


def storage_pair(program, spec, at_once):
    """Runs a server and a client, and returns the lines of both."""
    left, right = (f"storage-test-{os.getpid()}-{side}" for side in ("left", "right"))
    with ThreadPoolExecutor() as readers, contextlib.ExitStack() as stack:
        server, output = stack.enter_context(storage_peer(program, spec, "server", left, right))
        early = None if at_once else readers.submit(output.read)
        client, other = stack.enter_context(storage_peer(program, spec, "client", right, left))
        texts = [early or readers.submit(output.read), readers.submit(other.read)]
        assert (client.wait(DEADLINE), server.wait(DEADLINE)) == (0, 0)
        served, used = (text.result().strip().splitlines() for text in texts)

    def starting(word, lines):
        return [line for line in lines if line.startswith(word)]

    sizes = [4096 << i for i in range(11)]
    assert starting("stored", served) == [f"stored {size} bytes" for size in sizes], served
    assert starting("put", used) == [f"put and got {size} bytes" for size in sizes], used
    assert len(starting("connected", served)) == 1, served
    assert starting("connected", served) == starting("connected", used), (served, used)
    return served + used


def storage(program):
    storage_pair(program, "shm", at_once=False)
    # Chance decides whose dial wins.
    for _ in range(3):
        assert "the dials crossed" in storage_pair(program, "shm", at_once=True)
    assert "resumed" in storage_pair(program, "shm,resume=on,fault_cut=each:20", at_once=True)


def tap(program):
    """The collector is killed, and the tap goes on, accounts for all and gets every frame back."""
    *start, _ = with_eal_options(program)
    address = f"tap-test-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        def run(*words):
            process = stack.enter_context(subprocess.Popen(
                [*start, *words, address], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                text=True))
            stack.callback(process.kill)
            return process

        collector = run("--", "shm", "collect")
        assert any("listening on" in line for line in collector.stderr)
        tapping = run("--vdev", "net_null0,size=1500", "--", "shm", "tap")
        lines = {collector.stdout.readline() for _ in range(1000)}
        assert lines == {"port 0: 512 of 1500 bytes\n"}
        collector.kill()
        assert any(address in line for line in tapping.stderr)
        tapping.terminate()
        output, errors = tapping.communicate(timeout=DEADLINE)
        assert tapping.returncode == 0, errors

    count = {name: int(value) for name, value in map(str.split, output.splitlines())}
    assert count["forwarded"] == count["tx_offered"] > count["tx_packets"] >= 1000, count


if __name__ == "__main__":
    checks = {check.__name__: check
              for check in (update_reference, reference, guide, echo, storage, tap)}
    checks[sys.argv[1]](*sys.argv[2:])
