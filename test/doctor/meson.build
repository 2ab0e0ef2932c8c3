# SPDX-License-Identifier: BSD-3-Clause
test('doctor', find_program('/usr/bin/python3'),
    args: ['-B', '-m', 'pytest', '-q', '-rs', '-p', 'no:cacheprovider', meson.current_source_dir()],
    env: {
        'RDMSG_BUILD': meson.project_build_root(),
        'PYTHONPATH': meson.project_source_root() / 'usertools',
    },
    depends: [rdmsg_size, rdmsg_perf, rdmsg_fwd],
    suite: 'doctor',
    timeout: 300,
)
