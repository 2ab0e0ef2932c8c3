# SPDX-License-Identifier: BSD-3-Clause
test('perf_parts',
    executable('perf_parts', 'perf_parts.c', perf_parts,
        include_directories: app_includes,
        dependencies: test_dep,
    ),
    suite: 'e2e',
)

python = find_program('/usr/bin/python3')
foreach name : ['bad_input', 'cat', 'fwd', 'perf', 'resume', 'roce']
    test(name, python,
        args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', files('test_' + name + '.py')],
        env: {
            'RDMSG_BUILD': meson.project_build_root(),
            'PYTHONPATH': meson.project_source_root() / 'test/support',
        },
        depends: [rdmsg_cat, rdmsg_fwd, rdmsg_perf, shared_port_example],
        suite: 'e2e',
        timeout: 600,
        priority: 1, # the longest tests start first, so that none ends alone
    )
endforeach

test('perf_two_lcores', rdmsg_perf,
    args: ['--workers=2', '--conns=4', '--size=3k', '--seconds=0.1', '--warmup=10ms', '--verify'],
    suite: 'threaded',
    timeout: 120,
)
