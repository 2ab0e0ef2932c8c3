# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'accident.c',
    'cm.c',
    'completion.c',
    'device.c',
    'events.c',
    'lane.c',
    'memory.c',
    'options.c',
    'path.c',
    'post.c',
    'queue.c',
    'trigger.c',
    'work.c',
)

# For tests, which include "fault/fault.h".
fault_includes = include_directories('..')
