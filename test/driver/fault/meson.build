# SPDX-License-Identifier: BSD-3-Clause
# The suite oversteps limits on purpose, so traps are logged here and are not fatal.
foreach name, keys : {
    'policed': 'fault=none',
    'keyed': 'sim_lkey=off,sim_first_qp=1,fault_needs_lkey=on,fault_reuse_qp_nums=on',
}
    test('fault_' + name, conformance,
        args: [hasty_sim + ',' + keys, ':0'],
        suite: 'conformance',
        timeout: 300,
    )
endforeach

fault_test = executable('fault_test',
    'events.c',
    'main.c',
    'queues.c',
    'traps.c',
    'triggers.c',
    include_directories: fault_includes,
    dependencies: contract_dep,
)
test('driver', fault_test, suite: 'fault', timeout: 300)

profiles_test = executable('fault_profiles', 'profiles.c',
    objects: engine_test.extract_objects('fixture.c'),
    include_directories: fault_includes,
    dependencies: scenario_dep,
)
test('profiles', profiles_test,
    args: [threaded_sim + ',fault_police=abort', ':0'],
    suite: ['fault', 'threaded'],
    timeout: 300,
)
test('engine_sleep', engine_test,
    args: [threaded_sim + ',fault_police=abort', ':0'],
    env: {'RDMSG_TEST_FILTER': 'sleep_through_*', 'RDMSG_TEST_LIGHT': '1'},
    suite: 'fault',
    timeout: 300,
)

paths_test = executable('fault_paths', 'paths.c',
    objects: engine_test.extract_objects('bulk.c', 'fixture.c'),
    include_directories: fault_includes,
    dependencies: scenario_dep,
)
test('paths', paths_test, args: ['shm', 'fault-test:0'], suite: 'fault', timeout: 300)
test('paths_sleep', engine_test,
    args: ['shm,fault_send_delay=20%,fault_recv_delay=20%,fault_delay=1ms', 'fault-test:0'],
    env: {'RDMSG_TEST_FILTER': 'sleep_through_*', 'RDMSG_TEST_LIGHT': '1'},
    suite: 'fault',
    timeout: 300,
)
