# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'address.c',
    'dev.c',
    'error.c',
    'keys.c',
    'option.c',
    'spec.c',
)
