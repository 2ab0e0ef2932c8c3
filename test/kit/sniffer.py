# SPDX-License-Identifier: BSD-3-Clause
"""Captures on an interface until its input ends, and then names what the frames showed.

usage: sniffer.py INTERFACE
"""

import mmap
import re
import socket
import struct
import sys

SOL_PACKET, RX_RING, STATISTICS, VERSION, TPACKET_V3 = 263, 5, 6, 10, 2
EVERY_PROTOCOL = 3
BLOCK, BLOCKS, BLOCK_MS = 1 << 20, 16, 60000
IPV4, TCP, UDP, ROCE_PORT = b"\x08\0", 6, 17, (4791).to_bytes(2, "big")
OPCODES = {"send": range(0, 6), "write": range(6, 12), "read": range(12, 17)}


def capture(interface):
    """The kernel's ring holds it all, so a busy host loses nothing."""
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    tap.setsockopt(SOL_PACKET, VERSION, TPACKET_V3)
    tap.setsockopt(SOL_PACKET, RX_RING,
                   struct.pack("7I", BLOCK, BLOCKS, BLOCK, BLOCKS, BLOCK_MS, 0, 0))
    ring = mmap.mmap(tap.fileno(), BLOCK * BLOCKS)
    tap.bind((interface, EVERY_PROTOCOL))
    print("capturing", file=sys.stderr, flush=True)
    sys.stdin.read()
    assert struct.unpack("3I", tap.getsockopt(SOL_PACKET, STATISTICS, 12))[1] == 0, "frames lost"
    for block in range(0, len(ring), BLOCK):
        count, at = struct.unpack_from("II", ring, block + 12)
        for _ in range(count):
            step, length, mac = struct.unpack_from("I8xI8xH", ring, block + at)
            yield ring[block + at + mac:block + at + mac + length]
            at += step


def has_pattern(frame):
    """In what rdmsg-perf --verify sends, the upper half of each word is a fixed step higher."""
    number = int.from_bytes(frame, "little")
    steps = ((number >> 64) - number).to_bytes(len(frame) + 1, "little", signed=True)
    return re.search(rb"(?s)\x79\x37\x9e.{5}\x79\x37\x9e.{5}\x79\x37\x9e", steps)


def findings(frame):
    if has_pattern(frame) or re.search(rb"[\d\s]{32}", frame):
        yield "payload"
    if re.search(rb"rdmsg-cat[?!]", frame):
        yield "private_data"
    if frame[12:14] == IPV4 and frame[23] == TCP:
        yield "tcp"
    if frame[12:14] == IPV4 and frame[23] == UDP and frame[36:38] == ROCE_PORT:
        yield from (name for name, opcodes in OPCODES.items() if frame[42] in opcodes)


if __name__ == "__main__":
    print(*sorted({name for frame in capture(sys.argv[1]) for name in findings(frame)}))
