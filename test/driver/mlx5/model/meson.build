# SPDX-License-Identifier: BSD-3-Clause
# Never sanitized, since it is preloaded into programs that are not. In one that is, its copies
# still pass through the sanitizer's memcpy().
mlx5_model = shared_library('mlx5_model',
    'cm_address.c',
    'cm_ids.c',
    'cm_messages.c',
    'commands.c',
    'cq.c',
    'datagram.c',
    'device.c',
    'doorbell.c',
    'events.c',
    'fabric.c',
    'hooks.c',
    'interpose.c',
    'memory.c',
    'nic.c',
    'objects.c',
    'qp.c',
    'receive_queue.c',
    'requester.c',
    'responder.c',
    'ucma.c',
    'wqe.c',
    dependencies: [dependency('threads'), dependency('libmlx5').partial_dependency(includes: true)],
    gnu_symbol_visibility: 'hidden',
    override_options: ['b_sanitize=none'],
)
mlx5_model_dep = declare_dependency(
    link_with: mlx5_model,
    include_directories: include_directories('.'),
    dependencies: [dependency('libibverbs'), dependency('libmlx5')],
)
