# SPDX-License-Identifier: BSD-3-Clause
"""Relays that change what they carry: TLS records on loopback, and RoCE frames between two veths.

usage: relay.py INTERFACE INTERFACE; it runs until its input ends
"""

import select
import socket
import sys
import zlib
from contextlib import suppress
from threading import Thread

LOOPBACK = "127.0.0.1"
LONG = 1000  # only what has payload is longer
EVERY_PROTOCOL = 3


def records(source):
    with source.makefile("rb") as stream:
        while header := stream.read(5):
            yield header + stream.read(int.from_bytes(header[3:], "big"))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


class Relay:
    """On the first path, `change` gets the fourth long record from `victim`'s peer, and the rest.

    It returns what to send in their place. `heard` has all that each end has sent.
    """

    def __init__(self, target, victim=None, change=None):
        self.port = socket.create_server((LOOPBACK, 0))
        self.address = f"{LOOPBACK}:{self.port.getsockname()[1]}"
        self.heard = {"listener": b"", "dialler": b""}
        Thread(target=self.serve, args=(target, {victim: change}), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.port.shutdown(socket.SHUT_RDWR)
        self.port.close()

    def serve(self, target, changes):
        with suppress(OSError):
            while True:
                ends = {"dialler": self.port.accept()[0], "listener": dial(target)}
                for sender, receiver in ("dialler", "listener"), ("listener", "dialler"):
                    Thread(target=self.carry, daemon=True, args=(
                        sender, ends[sender], ends[receiver], changes.pop(receiver, None))).start()

    def carry(self, sender, source, sink, change):
        stream, long = records(source), 0
        with suppress(OSError):
            for record in stream:
                self.heard[sender] += record
                long += len(record) > LONG
                if change and long == 4:
                    for piece in change(record, stream):
                        sink.sendall(piece)
                    break
                sink.sendall(record)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


def dial(address):
    return socket.create_connection(address.split(":"))


def spoiled(frame):
    """Flips a bit of the payload, and mends the ICRC, which is linear."""
    blank = bytes(100)
    icrc = int.from_bytes(frame[-4:], "little") ^ zlib.crc32(flipped(blank, 0)) ^ zlib.crc32(blank)
    return flipped(frame[:-4], len(frame) - 4 - len(blank)) + icrc.to_bytes(4, "little")


def bridge(interfaces):
    """Spoils the fortieth long packet, as often as it is sent."""
    ports = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in interfaces]
    for port, interface in zip(ports, interfaces):
        port.bind((interface, EVERY_PROTOCOL))
    print("relaying", file=sys.stderr, flush=True)
    numbers = {}
    while sys.stdin not in (ready := select.select([sys.stdin, *ports], [], [])[0]):
        for port in ready:
            frame = port.recv(2048)
            qp_and_psn = frame[47:50] + frame[51:54]
            if len(frame) > LONG and numbers.setdefault(qp_and_psn, len(numbers)) == 40:
                frame = spoiled(frame)
            ports[port is ports[0]].send(frame)


if __name__ == "__main__":
    bridge(sys.argv[1:])
