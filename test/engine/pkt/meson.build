# SPDX-License-Identifier: BSD-3-Clause
pkt_rig_dep = declare_dependency(
    sources: files('rig.c'),
    dependencies: sim_driver_dep,
)
pkt_test = executable('pkt_test', 'flows.c', 'ledger.c', 'metadata.c', 'plain_peer.c', 'terms.c',
    dependencies: pkt_rig_dep,
)
test('links', pkt_test, args: 'shm', suite: 'pipeline', timeout: 300)
test('links_with_local_keys', pkt_test,
    args: threaded_sim + ',coalesce=0,sim_inline=0,fault_police=abort',
    suite: 'pipeline',
    timeout: 300,
)
