# SPDX-License-Identifier: BSD-3-Clause
library_deps += dependency('libmlx5')
library_sources += files(
    'arm.c',
    'completion.c',
    'device.c',
    'receive.c',
    'send.c',
    'syndrome.c',
)
