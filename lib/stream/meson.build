# SPDX-License-Identifier: BSD-3-Clause
library_sources += files(
    'input.c',
    'memory.c',
    'output.c',
    'path.c',
    'rx.c',
    'transfer.c',
    'tx.c',
)
