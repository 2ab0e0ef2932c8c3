# SPDX-License-Identifier: BSD-3-Clause
recorded_wire = executable('recorded_wire',
    'codecs.c',
    'conversations.c',
    'transcript.c',
    '../../sim/main.c',
    include_directories: driver_includes,
    dependencies: world_dep,
)
test('recorded_wire', recorded_wire,
    env: {'RDMSG_TEST_WIRE': meson.current_source_dir() / 'wire'},
    suite: 'released',
    timeout: 120,
)

test('interface_breaks', python, args: ['-B', files('test_breaks.py')], suite: ['released', 'once'],
    timeout: 120,
)

test('abi', python, args: ['-B', files('abi.py'), 'check', '--build', meson.project_build_root()],
    depends: [librdmsg, librdmsg_node],
    suite: ['released', 'once'],
)
test('abi_breaks', python, args: ['-B', files('test_abi.py')], suite: ['released', 'long', 'once'],
    timeout: 120,
)
test('macros', executable('macros', 'macros.c', dependencies: test_dep,
        include_directories: include_directories('../../../lib/node'),
    ),
    suite: 'released',
)

subdir('examples')
test('examples', find_program('run-examples'),
    args: [meson.current_build_dir() / 'examples', rdmsg_cat],
    depends: released_examples,
    suite: 'released',
    timeout: 120,
)

if not has_net_rdmsg
    test('recorded_interface', find_program('sh'),
        args: ['-c', 'echo "$0"; exit 77', net_rdmsg_absence],
        suite: 'released',
    )
    subdir_done()
endif

interface_names = executable('names', 'names.c',
    link_whole: net_rdmsg_objects,
    dependencies: [test_dep, vdev_bus_dep],
)
interface_sources = [interface_names, rdmsg_cat, rdmsg_fwd, rdmsg_perf, rdmsg_size]
interface_args = ['-B', files('interface.py'), '--build', meson.project_build_root()]
test('recorded_interface', python,
    args: [interface_args, 'check'],
    depends: interface_sources,
    suite: 'released',
    timeout: 300,
)
run_target('record-interface',
    command: [python, interface_args, 'record'],
    depends: interface_sources,
)
