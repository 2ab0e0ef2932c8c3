# SPDX-License-Identifier: BSD-3-Clause
mlx5_model = shared_library('mlx5_model',
    'context.c',
    'cq.c',
    'doorbell.c',
    'hooks.c',
    'qp.c',
    'receive_queue.c',
    'wqe.c',
    link_whole: model_core,
    kwargs: model_build,
)
mlx5_model_dep = declare_dependency(
    link_with: mlx5_model,
    include_directories: include_directories('.'),
    dependencies: [dependency('libibverbs'), dependency('libmlx5')],
)
