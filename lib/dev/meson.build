# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'dev.c',
    'wrap.c',
)
