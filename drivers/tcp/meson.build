# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'device.c',
    'group.c',
    'input.c',
    'links.c',
    'output.c',
    'path.c',
    'poll.c',
    'rx.c',
    'socket.c',
    'transfer.c',
    'tx.c',
)
