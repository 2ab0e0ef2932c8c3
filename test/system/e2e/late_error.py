# SPDX-License-Identifier: BSD-3-Clause
"""late_error.py close|sync ERRNO SECONDS COMMAND...

Runs a command with its output in a FUSE file that takes every write, as NFS does. Closing or
syncing it then takes so many seconds, and gives that error. It needs a mount namespace of its own.
"""

import ctypes
import errno
import os
import stat
import struct
import sys
import tempfile
import time

GETATTR, OPEN, WRITE, RELEASE, FSYNC, FLUSH, INIT = 3, 14, 16, 18, 20, 25, 26
HEADER_SIZE = 40
ANSWERS = {
    INIT: struct.pack("IIIIHHI", 7, 22, 0, 0, 0, 0, 4096),
    GETATTR: struct.pack("16xQ52xII20x", 1, stat.S_IFREG | 0o666, 1),
    OPEN: bytes(16), RELEASE: b"", FSYNC: b"", FLUSH: b"",
}


def serve(device, late_opcode, late_error, seconds):
    dirty = False
    while True:
        request = os.read(device, 1 << 16)
        opcode, unique = struct.unpack_from("4xIQ", request)
        answer, error = ANSWERS.get(opcode, b""), 0
        if opcode == WRITE:
            size, = struct.unpack_from("16xI", request, HEADER_SIZE)
            answer, dirty = struct.pack("I4x", size), True
        elif opcode == late_opcode and dirty:
            time.sleep(seconds)
            error, dirty = late_error, False
        elif opcode not in ANSWERS:
            error = errno.ENOSYS
        os.write(device, struct.pack("IiQ", 16 + len(answer), -error, unique) + answer)
        if opcode == RELEASE:
            return


def main(call, error, seconds, *command):
    device = os.open("/dev/fuse", os.O_RDWR)
    _, path = tempfile.mkstemp(dir=os.environ["XDG_RUNTIME_DIR"])
    options = f"fd={device},rootmode={stat.S_IFREG:o},user_id=0,group_id=0"
    assert ctypes.CDLL(None).mount(b"late", path.encode(), b"fuse", 0, options.encode()) == 0
    if os.fork() == 0:
        serve(device, {"close": FLUSH, "sync": FSYNC}[call], int(error), float(seconds))
        return
    os.close(device)
    os.dup2(os.open(path, os.O_WRONLY), sys.stdout.fileno())
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
