# SPDX-License-Identifier: BSD-3-Clause
library_deps += [dependency('libibverbs'), dependency('librdmacm')]
library_sources += files(
    'cm_rdma.c',
    'cm_rdma_events.c',
    'cm_tcp.c',
    'cm_tcp_pkey.c',
    'cm_tcp_route.c',
    'data_path.c',
    'device.c',
    'events.c',
    'gid.c',
    'memory.c',
    'options.c',
    'path.c',
    'probe.c',
    'queues.c',
    'quirks.c',
    'refused_posts.c',
    'repoll.c',
    'retry.c',
    'sleep.c',
)
