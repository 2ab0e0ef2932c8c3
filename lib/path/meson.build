# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'device.c',
    'keys.c',
    'region.c',
    'region_index.c',
    'spec.c',
    'wrap.c',
)
