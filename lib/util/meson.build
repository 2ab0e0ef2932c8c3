# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'address.c',
    'error.c',
    'option.c',
)
