# SPDX-License-Identifier: BSD-3-Clause
sized = executable('sized', 'sized.c', dependencies: rdmsg_dep)

foreach name, sources : {
    'doctor': files('test_findings.py', 'test_this_host.py'),
    'hugepages': files('test_hugepages.py'),
}
    test(name, find_program('/usr/bin/python3'),
        args: ['-B', '-m', 'pytest', '-q', '-rs', '-p', 'no:cacheprovider', sources],
        env: {
            'RDMSG_BUILD': meson.project_build_root(),
            'PYTHONPATH': meson.project_source_root() / 'usertools',
        },
        depends: [rdmsg_cat, rdmsg_size, rdmsg_perf, rdmsg_fwd, sized, mlx5_model, bnxt_model],
        suite: name == 'hugepages' ? ['doctor', 'long'] : 'doctor',
        # Tests that ask EAL for too many hugepages take all that are free, for a moment.
        is_parallel: name != 'hugepages',
        priority: name == 'hugepages' ? -1 : 1,
        timeout: 300,
    )
endforeach
