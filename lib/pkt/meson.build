# SPDX-License-Identifier: BSD-3-Clause
public_includes = [public_includes, include_directories('.')]
install_headers('rdmsg_pkt.h')

library_sources += files(
    'burst.c',
    'channel.c',
    'flow.c',
    'link.c',
    'metadata.c',
    'pad.c',
    'route.c',
    'tables.c',
    'terms.c',
)
