# SPDX-License-Identifier: BSD-3-Clause
verbs_test = executable('verbs_test',
    'verbs_test.c',
    '../conformance/fixture.c',
    '../conformance/link.c',
    '../conformance/traffic.c',
    include_directories: include_directories('../../drivers'),
    dependencies: test_dep,
)

kinds_test = executable('kinds_test', 'kinds_test.c', '../engine/fixture.c',
    dependencies: scenario_dep,
)

# A file of cases, and how many guests it boots.
foreach name, guests : {'one_guest': 1, 'two_guests': 2}
    test(name, find_program('run'),
        args: [meson.project_build_root(), files(name + '.sh'), guests.to_string()],
        depends: [conformance, engine_test, verbs_test, kinds_test, rdmsg_cat, rdmsg_perf],
        protocol: 'tap',
        suite: 'guest',
        is_parallel: false,
        timeout: 1560,
    )
endforeach
