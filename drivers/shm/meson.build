# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'admit.c',
    'borrow.c',
    'cm.c',
    'device.c',
    'events.c',
    'lane.c',
    'lend.c',
    'link.c',
    'memory.c',
    'name.c',
    'qp.c',
    'requester.c',
    'responder.c',
    'sleep.c',
)
