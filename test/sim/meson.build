# SPDX-License-Identifier: BSD-3-Clause
sim_world = static_library('sim_world',
    'calls/caller.c',
    'calls/draw.c',
    'calls/ledger.c',
    'calls/server.c',
    'log.c',
    'relay.c',
    'world.c',
    include_directories: fault_includes,
    dependencies: test_compile_dep,
)
world_dep = declare_dependency(
    link_whole: sim_world,
    link_args: '-Wl,--wrap=rdmsg_rx_burst',
    include_directories: fault_includes,
    dependencies: [scenario_dep, ethernet_dep, sockets_dep],
)

scenarios = executable('scenarios',
    'addresses.c',
    'calls_fence.c',
    'calls_frames.c',
    'calls_peers.c',
    'causes.c',
    'devices.c',
    'devices_failover.c',
    'devices_probes.c',
    'founding_buffers.c',
    'founding_completions.c',
    'founding_teardown.c',
    'frames.c',
    'harness.c',
    'idle.c',
    'kinds_buffers.c',
    'kinds_cm.c',
    'kinds_device.c',
    'kinds_flow.c',
    'kinds_frames.c',
    'kinds_memory.c',
    'kinds_stalled.c',
    'kinds_teardown.c',
    'kinds_wrap.c',
    'machine.c',
    'main.c',
    'ops.c',
    'resume.c',
    'resume_endings.c',
    'resume_sweep.c',
    'roce.c',
    'room.c',
    'setting.c',
    'shares.c',
    'silence.c',
    'slow.c',
    'stage.c',
    'tcp.c',
    dependencies: world_dep,
)
test('scenarios', scenarios, suite: 'sim', timeout: 300)

simulate = executable('simulate',
    'random/actions.c',
    'random/calls.c',
    'random/census_rc.c',
    'random/census_rpc.c',
    'random/census_shm.c',
    'random/census_tcp.c',
    'random/cluster.c',
    'random/faults.c',
    'random/flows.c',
    'random/invariants.c',
    'random/main.c',
    'random/reasons.c',
    'random/run.c',
    'random/session.c',
    'random/totals.c',
    'random/transfers.c',
    dependencies: world_dep,
)
test('simulate', simulate, args: ['--seeds', '1..200'], suite: 'sim', timeout: 600)
test('simulate_more', simulate, args: ['--seeds', '201..1000'], suite: ['sim', 'long', 'once'],
    timeout: 600,
)
test('replays', find_program('random/replays'), args: simulate, suite: ['sim', 'once'], timeout: 300)
foreach driver : ['roce', 'shm', 'tcp']
    test('simulate_' + driver, simulate,
        args: ['--' + driver, '--seeds', '1..150'],
        suite: ['sim', 'long'],
        timeout: 600,
    )
    test('replays_' + driver, find_program('random/replays'),
        args: [simulate, '--' + driver],
        suite: ['sim', 'long', 'once'],
        timeout: 300,
    )
endforeach

foreach driver : ['sim', 'roce', 'shm', 'tcp']
    test('simulate_calls_' + driver, simulate,
        args: ['--calls', '--seeds', '1..40', driver == 'sim' ? [] : '--' + driver],
        suite: ['sim', 'long'],
        timeout: 600,
    )
endforeach
test('replays_calls', find_program('random/replays'),
    args: [simulate, '--calls'],
    suite: ['sim', 'long', 'once'],
    timeout: 300,
)

if openssl_dep.found()
    psk = executable('psk_scenarios', 'psk.c', 'main.c', dependencies: world_dep)
    test('psk_scenarios', psk, suite: 'sim', timeout: 300)
    foreach driver, seeds : {'sim': 50, 'roce': 15, 'shm': 10, 'tcp': 10}
        flags = ['--psk', driver == 'sim' ? [] : '--' + driver]
        test('simulate_psk_' + driver, simulate,
            args: [flags, '--seeds', '1..@0@'.format(seeds)],
            suite: ['sim', 'long'],
            timeout: 600,
        )
        test('simulate_psk_calls_' + driver, simulate,
            args: [flags, '--calls', '--seeds', '1..@0@'.format(seeds / 5)],
            suite: ['sim', 'long'],
            timeout: 600,
        )
    endforeach
    # Heartbeats must leave a pool of two mbufs to the messages that are to be copied.
    test('simulate_psk_with_few_copies', simulate,
        args: ['--psk', '--roce', '--calls', '--seed', '2077'],
        suite: ['sim', 'long'],
        timeout: 300,
    )
    test('replays_psk', find_program('random/replays'),
        args: [simulate, '--psk'],
        suite: ['sim', 'long', 'once'],
        timeout: 300,
    )
endif

devices_storm = executable('devices_storm', 'devices_storm.c', 'machine.c', 'main.c',
    c_args: openssl_dep.found() ? '-DWITH_OPENSSL' : [],
    dependencies: world_dep,
)
test('devices_storm', devices_storm, suite: ['sim', 'long'], timeout: 600)

calls = executable('call_scenarios', 'calls_bulk.c', 'calls_sweep.c', 'main.c', dependencies: world_dep)
test('call_scenarios', calls, suite: ['sim', 'long'], timeout: 600)

incast = executable('incast', 'incast.c', 'main.c', dependencies: world_dep)
test('incast', incast, suite: ['sim', 'long', 'once'], timeout: 600)

test('reliability', find_program('check_cited.py'),
    args: [doc_dir / 'reliability.md', meson.project_source_root() / 'test'],
    suite: 'doc',
)
