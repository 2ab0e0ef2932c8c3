# SPDX-License-Identifier: BSD-3-Clause
conformance = executable('conformance',
    'main.c',
    'test_connection.c',
    'test_device.c',
    'test_failure.c',
    'test_one_sided.c',
    'test_receive.c',
    'test_send.c',
    'test_sleep.c',
    dependencies: contract_dep,
)
test('shm', conformance, args: ['shm', 'conformance:0'], suite: 'conformance', timeout: 300)
test('sleepers', conformance, args: ['shm', 'conformance:0'],
    env: ['RDMSG_TEST_FILTER=sleep_*_threads_*'], suite: 'threaded', timeout: 300)
