# SPDX-License-Identifier: BSD-3-Clause
if not has_net_rdmsg
    test('ethdev', find_program('sh'), args: ['-c', 'echo "$0"; exit 77', net_rdmsg_absence],
        suite: 'pipeline',
    )
    subdir_done()
endif

ethdev_test = executable('ethdev_test',
    'control.c',
    'fixture.c',
    'frames.c',
    'pools.c',
    'sleeping_pool.c',
    'stats_readers.c',
    'strict_nic.c',
    'threads.c',
    'traffic.c',
    'underlay.c',
    c_args: sdk_args,
    include_directories: include_directories('../../../drivers'),
    link_whole: net_rdmsg_objects,
    dependencies: [node_dep, vdev_bus_dep],
)
test('ethdev', ethdev_test, suite: 'pipeline', timeout: 300, priority: 1)
test('ethdev_threads', ethdev_test,
    env: {'RDMSG_TEST_FILTER': 'threads_*'},
    suite: 'threaded',
    timeout: 300,
)
test('testpmd', python,
    args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', files('test_testpmd.py')],
    env: {
        'RDMSG_BUILD': meson.project_build_root(),
        'PYTHONPATH': meson.project_source_root() / 'usertools:'
            + meson.project_source_root() / 'test/system/e2e:'
            + meson.project_source_root() / 'test/kit',
    },
    depends: net_rdmsg,
    suite: ['pipeline', 'long'],
    timeout: 600,
)
