# SPDX-License-Identifier: BSD-3-Clause
sim_world = static_library('sim_world', 'log.c', 'relay.c', 'world.c',
    include_directories: fault_includes,
    dependencies: test_compile_dep,
)
world_dep = declare_dependency(
    link_whole: sim_world,
    include_directories: fault_includes,
    dependencies: [scenario_dep, ethernet_dep],
)

scenarios = executable('scenarios',
    'addresses.c',
    'causes.c',
    'founding_buffers.c',
    'founding_completions.c',
    'founding_teardown.c',
    'frames.c',
    'harness.c',
    'idle.c',
    'kinds.c',
    'kinds_buffers.c',
    'kinds_cm.c',
    'kinds_device.c',
    'kinds_flow.c',
    'kinds_frames.c',
    'kinds_memory.c',
    'kinds_stalled.c',
    'kinds_teardown.c',
    'kinds_wrap.c',
    'main.c',
    'ops.c',
    'resume.c',
    'resume_endings.c',
    'resume_sweep.c',
    'roce.c',
    'room.c',
    'setting.c',
    'shares.c',
    'slow.c',
    dependencies: world_dep,
)
test('scenarios', scenarios, suite: 'sim', timeout: 300)

simulate = executable('simulate',
    'random/actions.c',
    'random/census_rc.c',
    'random/census_shm.c',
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
test('simulate', simulate, args: ['--seeds', '1..1000'], suite: 'sim', timeout: 600)
test('replays', find_program('random/replays'), args: simulate, suite: 'sim', timeout: 300)
test('simulate_roce', simulate, args: ['--roce', '--seeds', '1..150'], suite: 'sim', timeout: 600)
test('replays_roce', find_program('random/replays'),
    args: [simulate, '--roce'],
    suite: 'sim',
    timeout: 300,
)
test('simulate_shm', simulate, args: ['--shm', '--seeds', '1..150'], suite: 'sim', timeout: 600)
test('replays_shm', find_program('random/replays'),
    args: [simulate, '--shm'],
    suite: 'sim',
    timeout: 300,
)

incast = executable('incast', 'incast.c', 'main.c', dependencies: world_dep)
test('incast', incast, suite: 'sim', timeout: 600)

test('reliability', find_program('check_cited.py'),
    args: [doc_dir / 'reliability.md', meson.project_source_root() / 'test'],
    suite: 'doc',
)
