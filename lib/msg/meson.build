# SPDX-License-Identifier: BSD-3-Clause
public_includes = include_directories('.')
install_headers('rdmsg.h')
library_sources += files('options.c')
