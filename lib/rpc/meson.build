# SPDX-License-Identifier: BSD-3-Clause
public_includes = [public_includes, include_directories('.')]
install_headers('rdmsg_rpc.h')

library_sources += files(
    'age.c',
    'bulk.c',
    'call.c',
    'create.c',
    'follow.c',
    'link.c',
    'peer.c',
    'poll.c',
    'queue.c',
    'request.c',
    'serve.c',
    'submit.c',
)
