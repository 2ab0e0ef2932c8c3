# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'batch.c',
    'device.c',
    'keys.c',
    'limits.c',
    'path.c',
    'region.c',
    'region_index.c',
    'rx_pool.c',
    'spec.c',
    'wire.c',
)
