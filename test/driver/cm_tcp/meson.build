# SPDX-License-Identifier: BSD-3-Clause
driver_includes = include_directories('../../../drivers')

route_test = executable('route_test', 'route_test.c',
    include_directories: driver_includes,
    dependencies: test_dep,
)
test('cm_tcp_route', route_test, suite: 'mlx5')

peers_test = executable('peers_test',
    'peers_test.c',
    'raw.c',
    include_directories: driver_includes,
    dependencies: contract_dep,
)
test('cm_tcp_peers', on_model,
    args: [peers_test],
    env: model_env,
    depends: mlx5_model,
    suite: 'mlx5',
    timeout: 300,
    priority: 1,
)

partition_test = executable('partition_test',
    'partition_test.c',
    'raw.c',
    include_directories: driver_includes,
    dependencies: contract_dep,
    link_args: '-Wl,--wrap=ibv_query_pkey,--wrap=ibv_modify_qp',
)
test('cm_tcp_partition', on_model,
    args: [partition_test],
    env: model_env,
    depends: mlx5_model,
    suite: 'mlx5',
    timeout: 300,
)
