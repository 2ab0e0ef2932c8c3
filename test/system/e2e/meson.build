# SPDX-License-Identifier: BSD-3-Clause
test('perf_parts',
    executable('perf_parts', 'perf_parts.c', perf_parts,
        include_directories: app_includes,
        dependencies: test_dep,
    ),
    suite: 'e2e',
)

# Never sanitized, since it is preloaded into programs that are not.
few_plugins = shared_module('few_plugins', '../../kit/plugins.c',
    override_options: ['b_sanitize=none'],
)
refusing_eal = shared_module('refusing_eal', 'refusing_eal.c',
    dependencies: dpdk_dep,
    override_options: ['b_sanitize=none'],
)
strict_nic = []
if has_net_rdmsg
    strict_nic = shared_module('strict_nic', '../../driver/net/strict_nic.c',
        c_args: sdk_args,
        include_directories: private_includes,
        dependencies: [dpdk_dep, vdev_bus_dep],
        override_options: ['b_sanitize=none'],
    )
endif

python = find_program('/usr/bin/python3')
long_files = []
quick_args = [meson.current_source_dir()]
foreach name : ['examples', 'gigabyte', 'perf_calls', 'psk_tools', 'psk_wire', 'resume', 'silence']
    long_files += meson.current_source_dir() / 'test_@0@.py'.format(name)
    quick_args += '--ignore=' + long_files[-1]
endforeach
foreach name, run : {'apps': [quick_args, 'e2e'], 'apps_long': [long_files, ['e2e', 'long']]}
    # The cases wait much, so several run at once.
    test(name, python,
        args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', '-n', '5', run[0]],
        env: {
            'RDMSG_BUILD': meson.project_build_root(),
            'PYTHONPATH': meson.project_source_root() / 'test/kit',
        },
        depends: [rdmsg_cat, rdmsg_fwd, rdmsg_perf, rdmsg_size, echo_example, shared_port_example,
            storage_example, tap_example, few_plugins, refusing_eal, strict_nic, mlx5_model],
        suite: run[1],
        timeout: 900,
        priority: name == 'apps' ? 2 : 0,
    )
endforeach

test('perf_two_lcores', rdmsg_perf,
    args: ['--workers=2', '--conns=4', '--size=3k', '--seconds=0.1', '--warmup=10ms', '--verify'],
    suite: 'threaded',
    timeout: 120,
)
