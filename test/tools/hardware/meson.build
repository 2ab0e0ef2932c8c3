# SPDX-License-Identifier: BSD-3-Clause
# What usertools/try-hardware runs on an RDMA device.
hardware_suites = []
foreach name, parts : {
    'conformance': [conformance, contract_dep],
    'engine': [engine_test, scenario_dep],
}
    hardware_suites += executable(name, 'from.c',
        objects: parts[0].extract_all_objects(recursive: false),
        dependencies: parts[1],
        link_args: '-Wl,--wrap=_cmocka_run_group_tests',
    )
endforeach

test('hardware', find_program('/usr/bin/python3'),
    args: ['-B', '-m', 'pytest', '-q', '-rs', '-p', 'no:cacheprovider', meson.current_source_dir()],
    env: {
        'RDMSG_BUILD': meson.project_build_root(),
        'PYTHONPATH': meson.project_source_root() / 'usertools',
    },
    depends: [rdmsg_perf, rdmsg_size, describe_port, mlx5_model] + hardware_suites,
    suite: ['hardware', 'long', 'once'],
    priority: 1,
    timeout: 600,
)
