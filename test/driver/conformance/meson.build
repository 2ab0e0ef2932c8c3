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
test('sim', conformance,
    args: ['sim,sim_host=1,sim_retry_time=20ms', '198.18.0.1:0', 'sim,sim_retry_time=20ms'],
    suite: 'conformance',
    timeout: 300,
)

# Some cases wait for a QP to give up.
hasty_sim = threaded_sim + ',sim_retry_time=20ms'
test('threaded_sim', conformance, args: [hasty_sim, ':0'], suite: 'conformance', timeout: 300)
test('sleepers', conformance, args: [threaded_sim, ':0'],
    env: ['RDMSG_TEST_FILTER=sleep_*_threads_*'], suite: 'threaded', timeout: 300)
