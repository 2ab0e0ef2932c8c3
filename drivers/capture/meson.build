# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'cm.c',
    'device.c',
    'file.c',
    'lane.c',
    'path.c',
    'ring.c',
    'writer.c',
)
