# SPDX-License-Identifier: BSD-3-Clause
direct_deps = [test_dep, mlx5_model_dep]
direct_test = executable('direct_test',
    'arming.c',
    'bad_input.c',
    'main.c',
    'parser.c',
    'rig.c',
    'send_rings.c',
    dependencies: direct_deps,
    link_args: '-Wl,--wrap=mlx5dv_is_supported',
)
test('direct', on_model, args: direct_test, env: model_env, depends: mlx5_model, suite: 'mlx5',
    timeout: 300)
# Without batches, messages of every length go by post_burst().
test('engine_sizes_coalesce_off', on_model, args: [engine_test, direct, loopback],
    env: model_env + {'RDMSG_TEST_FILTER': 'sizes_coalesce_off'}, depends: mlx5_model,
    suite: 'mlx5', timeout: 300)
if find_program('clang', required: false).found()
    test('barriers', find_program('barriers'), suite: ['mlx5', 'long', 'once'], timeout: 300)
else
    message('The mlx5 barriers are not tested, since clang is missing.')
endif

if cc.has_header('valgrind/callgrind.h')
    counted = [
        executable('bursts', 'bursts.c', dependencies: direct_deps),
        executable('vendor', 'rig.c', 'vendor.c', dependencies: direct_deps),
    ]
    benchmark('instructions', find_program('instructions'),
        args: ['--build', meson.project_build_root()],
        depends: [counted, mlx5_model],
        suite: 'mlx5',
        timeout: 900,
    )
endif
