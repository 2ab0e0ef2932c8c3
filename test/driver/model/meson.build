# SPDX-License-Identifier: BSD-3-Clause
# Never sanitized, since a model is preloaded into programs that are not. In one that is, its copies
# still pass through the sanitizer's memcpy().
model_build = {
    'dependencies': [dependency('threads'), dependency('libmlx5').partial_dependency(includes: true)],
    'include_directories': include_directories('.'),
    'gnu_symbol_visibility': 'hidden',
    'override_options': ['b_sanitize=none'],
}
model_core = static_library('model_core',
    'cm_address.c',
    'cm_ids.c',
    'cm_messages.c',
    'commands.c',
    'datagram.c',
    'device.c',
    'events.c',
    'fabric.c',
    'interpose.c',
    'memory.c',
    'nic.c',
    'objects.c',
    'qp.c',
    'queues.c',
    'requester.c',
    'responder.c',
    'ucma.c',
    pic: true,
    kwargs: model_build,
)
