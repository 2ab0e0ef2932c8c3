# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-cat's longest run over shm."""

from subprocess import PIPE

import pytest

from conftest import DEADLINE
from streams import BLOCK, carry_both_ways


@pytest.mark.every_plugin
def test_a_gigabyte_each_way_at_once(sh, threads):
    server = sh.listening("rdmsg-cat --listen NAME", stdin=PIPE)
    client = sh("rdmsg-cat --connect NAME", stdin=PIPE)
    carry_both_ways(threads, server, client, (1 << 30) // BLOCK + 1, 4 * DEADLINE)
    assert client.said == ""
