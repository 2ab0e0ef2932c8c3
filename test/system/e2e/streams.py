# SPDX-License-Identifier: BSD-3-Clause
"""Pairs of rdmsg-cat, and long streams of known bytes to put through them."""

import random
from subprocess import PIPE

from conftest import wait_until

# A prime, so that no two blocks are cut into messages in the same way.
BLOCK = 1_000_003


def blocks(seed, count):
    noise = random.Random(seed).randbytes(BLOCK + count)
    return (memoryview(noise)[start:start + BLOCK] for start in range(count))


def feed(app, seed, count, until=lambda: True):
    """The second half waits for `until`."""
    with open(app.stdin.fileno(), "wb", closefd=False) as pipe:
        for number, block in enumerate(blocks(seed, count)):
            if number == count // 2:
                wait_until(until)
            pipe.write(block)
    app.stdin.close()


def drain(app, seed, count):
    with open(app.stdout.fileno(), "rb", closefd=False) as pipe:
        wrong = sum(pipe.read(BLOCK) != bytes(block) for block in blocks(seed, count))
        return wrong + len(pipe.read())


def carry_both_ways(threads, server, client, count, timeout=120, **options):
    threads.submit(feed, server, 1, count)
    threads.submit(feed, client, 2, count, **options)
    wrong = [threads.submit(drain, client, 1, count), threads.submit(drain, server, 2, count)]
    assert [job.result(timeout) for job in wrong] == [0, 0]
    for app in server, client:
        app.stdin = None
        app.exits(0)


def talking_pair(sh, dev="shm"):
    server = sh.listening(f"rdmsg-cat --dev {dev} --listen NAME", stdin=PIPE)
    client = sh(f"rdmsg-cat --dev {dev} --connect NAME", stdin=PIPE)
    client.stdin.write(b"hello\n")
    assert server.stdout.readline() == b"hello\n"
    return server, client
