# SPDX-License-Identifier: BSD-3-Clause
library_deps += dependency('libisal')
library_sources += files(
    'options.c',
)
