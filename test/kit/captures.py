# SPDX-License-Identifier: BSD-3-Clause
"""Makes a capture of frames from 14 to 9,000 bytes, and compares another with it.

usage: captures.py make FILE [COUNT] | count FILE | pad FILE COPY | compare SENT RECEIVED
"""

import random
import struct
import sys
from pathlib import Path

SHORTEST, LONGEST = 14, 9000
# Either side of what can share a SEND, of an MTU, and of whole mbufs.
EDGES = [SHORTEST, 15, 59, 60, 64, 255, 256, 257, 1514, 1518, 2047, 2048, 2049, 4096, 4097, 8192,
         LONGEST - 1, LONGEST]
FILE_HEADER = struct.Struct("=IHHiIII")
RECORD_HEADER = struct.Struct("=IIII")
MICROSECONDS, NANOSECONDS = 0xa1b2c3d4, 0xa1b23c4d
ETHERNET = 1
EXPERIMENTAL_TYPE = b"\x88\xb5"


def make_frames(count=1000):
    """The edges, then a mix of short and long. The source address numbers each."""
    generator = random.Random(count)
    lengths = EDGES + [generator.randint(SHORTEST, generator.choice([128, 1514, LONGEST]))
                       for _ in range(count)]
    return [b"\2\0\0\0\0\1\2\0" + number.to_bytes(4, "big") + EXPERIMENTAL_TYPE
            + generator.randbytes(length - SHORTEST)
            for number, length in enumerate(lengths[:count])]


def padded(frames):
    """As net_rdmsg hands them out."""
    return [frame.ljust(60, b"\0") if len(frame) < 19 else frame for frame in frames]


def write(path, frames):
    """Neither this nor read() uses scapy, which takes a minute to load in the guest."""
    Path(path).write_bytes(FILE_HEADER.pack(MICROSECONDS, 2, 4, 0, 0, 65535, ETHERNET) + b"".join(
        RECORD_HEADER.pack(0, number, len(frame), len(frame)) + frame
        for number, frame in enumerate(frames)))


def read(path):
    """The whole frames of a file that may still be being written."""
    data = Path(path).read_bytes() if Path(path).exists() else b""
    if len(data) >= FILE_HEADER.size:
        assert FILE_HEADER.unpack_from(data)[0] in (MICROSECONDS, NANOSECONDS), "not a capture"
    frames, at = [], FILE_HEADER.size
    while at + RECORD_HEADER.size <= len(data):
        length = RECORD_HEADER.unpack_from(data, at)[2]
        at += RECORD_HEADER.size + length
        if at <= len(data):
            frames.append(data[at - length:at])
    return frames


def difference(sent, received):
    """Says how two lists of frames first differ, or returns None."""
    for number, (ours, theirs) in enumerate(zip(sent, received)):
        if ours != theirs:
            return f"frame {number} differs: {len(ours)} bytes went in, and {len(theirs)} came out"
    if len(sent) != len(received):
        return f"{len(sent)} frames went in, and {len(received)} came out"
    return None


def main(words):
    match words:
        case ["make", path, *count] if len(count) <= 1:
            return write(path, make_frames(*map(int, count)))
        case ["pad", path, copy]:
            return write(copy, padded(read(path)))
        case ["count", path]:
            return print(len(read(path)))
        case ["compare", sent, received]:
            frames = read(sent)
            return difference(frames, read(received)) if frames else f"{sent} has no frames"
    return __doc__


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
