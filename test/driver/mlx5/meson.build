# SPDX-License-Identifier: BSD-3-Clause
subdir('model')
on_model = find_program('on-model')
model_env = {'MLX5_MODEL_LIBRARY': mlx5_model.full_path()}

strict = executable('strict', 'strict.c',
    include_directories: test_includes,
    link_with: test_support,
    dependencies: [dpdk_dep, cmocka_dep, mlx5_model_dep],
)
teardown = executable('teardown', 'teardown.c',
    objects: engine_test.extract_objects('fixture.c'),
    dependencies: [scenario_dep, mlx5_model_dep],
    link_args: ['-Wl,--wrap=ibv_modify_qp', '-Wl,--wrap=ibv_destroy_qp'],
)
irdma = executable('irdma', 'irdma.c', dependencies: contract_dep)
stale = executable('stale', 'stale.c', 'stale_main.c', dependencies: contract_dep)
control_path = executable('control_path', 'exports.c', 'resources.c', 'retries.c',
    objects: engine_test.extract_objects('fixture.c'),
    dependencies: [scenario_dep, mlx5_model_dep],
    link_args: '-Wl,--wrap=ibv_reg_mr_iova2,--wrap=ibv_create_cq,--wrap=ibv_open_device',
)

loopback = '127.0.0.1:0'
direct = 'mlx5'
plain = 'verbs'
# Each has a name, a command, and what it adds to the environment.
foreach run : [
    ['model_is_strict', [strict], {}],
    ['two_processes', ['/usr/bin/python3', '-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider',
        files('two_processes.py')], {'RDMSG_BUILD': meson.project_build_root(),
        'PYTHONPATH': meson.project_source_root() / 'test/system/e2e'}],
    ['conformance_verbs', [conformance, plain, loopback], {}],
    ['conformance', [conformance, direct, loopback], {}],
    ['conformance_cm_tcp', [conformance, direct + ',cm=tcp', loopback], {}],
    ['conformance_long_cqes', [conformance, direct, loopback], {'MLX5_MODEL_CQE_SIZE': '128'}],
    ['memory_lax', [engine_test, direct, loopback],
        {'MLX5_MODEL_LAX': '1', 'RDMSG_TEST_FILTER': 'memory_[fm]*_follows_*'}],
    ['conformance_bare', [conformance, direct, loopback],
        {'MLX5_MODEL_SCATTER': '0', 'MLX5_MODEL_BLUEFLAME': '0', 'MLX5_MODEL_MTU': '4096'}],
    ['conformance_dialled_by_verbs', [conformance, direct, loopback, plain], {}],
    ['conformance_dialling_verbs', [conformance, plain, loopback, direct], {'MLX5_MODEL_LAX': '1'}],
    ['teardown', [teardown, direct, loopback], {}],
    ['teardown_without_srq', [teardown, direct + ',srq=off', loopback], {}],
    ['as_irdma', [irdma], {}],
    ['stale_connections', [stale], {'MLX5_MODEL_STALE': '1'}],
    ['control_path', [control_path, direct, loopback], {}],
]
    test(run[0], on_model, args: run[1], env: model_env + run[2], depends: [mlx5_model, rdmsg_perf],
        suite: 'mlx5', timeout: 300, priority: 1)
endforeach

test('engine_on_mlx5', on_model, args: [engine_test, direct, loopback], env: model_env,
    depends: mlx5_model, suite: ['mlx5', 'long', 'once'], timeout: 300, priority: 1)
# These groups are quick, and also run under ASan. Those of cm=tcp are about how connections end.
foreach spec, groups : {
    direct: ['burst', 'calls', 'closed', 'destroy', 'flow', 'memory', 'sizes_pinned', 'sleep',
        'threads_sleep'],
    direct + ',cm=tcp': ['abort', 'finish', 'resume'],
}
    foreach group : groups
        test('engine_' + group, on_model, args: [engine_test, spec, loopback],
            env: model_env + {'RDMSG_TEST_FILTER': group + '_*'}, depends: mlx5_model,
            suite: 'mlx5', timeout: 300)
    endforeach
endforeach
subdir('direct')
subdir('ucx')
