# SPDX-License-Identifier: BSD-3-Clause
engine_test = executable('engine_test',
    'bursts.c',
    'calls.c',
    'calls_bulk.c',
    'calls_threads.c',
    'closing.c',
    'dialling.c',
    'environment.c',
    'fairness.c',
    'flow.c',
    'handshake.c',
    'in_place.c',
    'interface.c',
    'memory_keys.c',
    'memory_ops.c',
    'memory_threads.c',
    'memory_wrap.c',
    'owner.c',
    'pause_at.c',
    'polling.c',
    'psk.c',
    'resume.c',
    'scale.c',
    'shared_pools.c',
    'sizes.c',
    'sleep.c',
    'threads.c',
    'bulk.c',
    'ends.c',
    'fixture.c',
    include_directories: fault_includes,
    dependencies: scenario_dep,
)
test('engine', engine_test, args: ['shm', 'engine-test:0'], suite: 'engine', timeout: 300,
    priority: 1,
)
test('engine_on_tcp', engine_test, args: ['tcp', '127.0.0.1:0'], suite: ['engine', 'long'],
    timeout: 300, priority: 1,
)
test('engine_on_queues', engine_test, args: [threaded_sim, ':0'], suite: ['engine', 'long'],
    timeout: 300, priority: 1,
)
# Keys that a case adds go to the last device, which must be the one in use.
test('engine_on_several', engine_test, args: ['tcp+shm', '127.0.0.1:0'], suite: ['engine', 'long'],
    timeout: 300,
)
devices_test = executable('devices_test', 'devices.c', 'fixture.c',
    include_directories: fault_includes,
    dependencies: scenario_dep,
)
test('devices', devices_test, args: ['shm', 'engine-test:0'], suite: ['engine', 'threaded'],
    timeout: 300,
)
test('engine_with_local_keys', engine_test,
    args: [threaded_sim + ',fault_needs_lkey=on,fault_police=abort', ':0'],
    env: {'RDMSG_TEST_FILTER': 'memory_*'},
    suite: 'engine',
    timeout: 300,
)
test('engine_sleep_on_full_rings', engine_test,
    args: ['shm,ring=4KiB', 'engine-test:0'],
    env: {'RDMSG_TEST_FILTER': 'sleep_*'},
    suite: 'engine',
    timeout: 300,
)
foreach name, device : {
    'engine_threads': ['shm', 'engine-test:0'],
    'engine_threads_on_tcp': ['tcp', '127.0.0.1:0'],
    'engine_threads_on_queues': [threaded_sim, ':0'],
}
    test(name, engine_test,
        args: device,
        env: {'RDMSG_TEST_FILTER': 'threads_*'},
        suite: 'threaded',
        timeout: 300,
    )
endforeach

foreach name, device : {'tcp': ['tcp', '127.0.0.1:0'], 'queues': [threaded_sim, ':0']}
    test('engine_with_a_key_on_' + name, engine_test,
        args: device,
        env: {'RDMSG_TEST_PSK': '1'},
        # What only tcp has of keys runs under ASan in the cases psk_*, and in the apps.
        suite: ['engine', 'long'] + (name == 'tcp' ? ['once'] : []),
        timeout: 300,
    )
    test('engine_threads_with_a_key_on_' + name, engine_test,
        args: device,
        env: {'RDMSG_TEST_FILTER': 'psk_keys_*'},
        suite: 'threaded',
    )
endforeach

benchmark('idle_device', executable('idle_device', 'idle_device.c', dependencies: test_dep))

check_docs = find_program('check_docs.py')
doc_dir = meson.project_source_root() / 'doc'
print_reference = executable('print_reference', 'reference.c', dependencies: rdmsg_dep)
reference_args = [print_reference, doc_dir / 'reference.md']
run_target('update-reference', command: [check_docs, 'update_reference', reference_args])
test('reference', check_docs, args: ['reference', reference_args], suite: 'doc')
test('links', check_docs, args: ['links', meson.project_source_root()], suite: 'doc')
# The guide's crossed dials are from a released example, which is still built and run.
examples = [doc_dir / 'examples', files('../system/released/examples/storage.c')]
foreach name, page : {'guide': 'guide', 'roce_guide': 'roce', 'pipelines_guide': 'pipelines'}
    test(name, check_docs, args: ['guide', doc_dir / page + '.md', examples], suite: 'doc')
endforeach
