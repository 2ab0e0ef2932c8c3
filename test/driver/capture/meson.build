# SPDX-License-Identifier: BSD-3-Clause
aside = find_program('aside')
captured = ',capture=on,capture_buffer=64k,capture_limit=1M'
test('capture_conformance', aside,
    args: [conformance, hasty_sim + captured, ':0'],
    suite: 'capture',
    timeout: 300,
)
test('capture_threads', aside,
    args: [engine_test, threaded_sim + captured, ':0'],
    env: {'RDMSG_TEST_FILTER': 'threads_*', 'RDMSG_TEST_LIGHT': '1'},
    suite: ['capture', 'threaded'],
    timeout: 300,
)
test('capture_threads_shm', aside,
    args: [engine_test, 'shm' + captured, 'capture-test:0'],
    env: {'RDMSG_TEST_FILTER': 'threads_*', 'RDMSG_TEST_LIGHT': '1'},
    suite: ['capture', 'threaded'],
    timeout: 300,
)

capture_traffic = executable('capture_traffic', 'traffic.c',
    objects: engine_test.extract_objects('bulk.c', 'fixture.c'),
    include_directories: fault_includes,
    dependencies: scenario_dep,
)
test('capture', python,
    args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', files('test_capture.py')],
    env: {
        'RDMSG_BUILD': meson.project_build_root(),
        'PYTHONPATH': [meson.project_source_root() / 'test/kit',
                       meson.project_source_root() / 'test/system/e2e'],
    },
    depends: [capture_traffic, rdmsg_cat],
    suite: 'capture',
    timeout: 600,
)
