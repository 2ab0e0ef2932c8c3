# SPDX-License-Identifier: BSD-3-Clause
"""The connection between two hosts."""

import select
import socket
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from rdmsg_hardware.peer import Line, Lost, agree_as_dialler


def test_long_findings_wait_for_a_host_that_is_still_busy():
    output = "x" * (1 << 20)
    with socket.create_server(("127.0.0.1", 0)) as port, ThreadPoolExecutor() as threads, \
            socket.create_connection(port.getsockname()) as far, port.accept()[0] as near:
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        listener, dialler = Line(near), Line(far)
        dialler.send(greeting="")
        assert select.select([near], [], [], 120)[0]
        listener.receive(0.01)
        sending = threads.submit(listener.send, output=output)
        # Far longer than the greeting was given.
        wait([sending], 0.2)
        assert not sending.done() or sending.exception() is None
        assert dialler.receive(120) == {"output": output}


def test_ends_that_make_no_sense_leave_neither_host_waiting():
    with socket.create_server(("127.0.0.1", 0)) as port, \
            socket.create_connection(port.getsockname()) as far, port.accept()[0] as near:
        listener, dialler = Line(near), Line(far)
        listener.send(ends=[{"colour": "red"}])
        with pytest.raises(Lost, match="not this version"):
            agree_as_dialler(dialler, [])
        for line in listener, dialler:
            with pytest.raises(BrokenPipeError):
                line.receive(120)
