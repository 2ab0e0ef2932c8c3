# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'carrier.c',
    'cm.c',
    'dial.c',
    'greet.c',
    'greetings.c',
    'group.c',
    'memory.c',
    'path.c',
    'piece.c',
    'wrap.c',
)
