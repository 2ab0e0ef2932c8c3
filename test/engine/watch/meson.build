# SPDX-License-Identifier: BSD-3-Clause
telemetry_client_dep = declare_dependency(
    sources: files('client.c'),
    link_args: '-Wl,--wrap=rte_eal_init',
    dependencies: dependency('jansson'),
)

test('watch',
    executable('watch_test', 'endpoints.c', 'histories.c', 'stalls.c', '../../sim/main.c',
        dependencies: [world_dep, telemetry_client_dep],
    ),
    suite: 'watch',
    timeout: 300,
)
test('watch_threads',
    executable('watch_threads', 'threads.c', '../fixture.c',
        dependencies: [scenario_dep, telemetry_client_dep],
    ),
    args: ['shm', 'watch-test:0'],
    suite: 'threaded',
    timeout: 300,
)
