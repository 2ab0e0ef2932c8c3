# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'device.c',
    'group.c',
    'input.c',
    'links.c',
    'path.c',
    'poll.c',
    'socket.c',
)
