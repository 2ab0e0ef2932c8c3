# SPDX-License-Identifier: BSD-3-Clause
verbs_test = executable('verbs_test',
    'verbs_test.c',
    '../../driver/mlx5/stale.c',
    include_directories: include_directories('../../../drivers'),
    dependencies: contract_dep,
)

kinds_test = executable('kinds_test', 'kinds_test.c', 'load.c', '../../engine/fixture.c',
    dependencies: scenario_dep,
)

devices_test = executable('devices_test', 'devices_test.c', 'load.c',
    objects: engine_test.extract_objects('bulk.c', 'fixture.c'),
    dependencies: scenario_dep,
)

iwarp_test = executable('iwarp_test', 'iwarp_reuse.c', 'iwarp_test.c',
    objects: engine_test.extract_objects('bulk.c', 'fixture.c'),
    dependencies: scenario_dep,
    link_args: '-Wl,--wrap=ibv_reg_mr_iova2,--wrap=syscall',
)

siblings_test = executable('siblings_test', 'siblings_test.c', '../../driver/siblings/fixture.c',
    dependencies: contract_dep,
)

idle_peer = executable('idle_peer', 'idle_peer.c', dependencies: node_dep)

contract_peer = executable('contract_peer',
    'contract_peer.c',
    dependencies: contract_dep,
)

# A file of cases, and who runs it.
foreach name, layout : {
    'one_guest': '1',
    'two_guests': '2',
    'roce_host': 'host',
    'iwarp': ['2', '--device', 'siw'],
    'linux_6_12': ['2', '--kernel', '6.12'],
    'iwarp_6_12': ['2', '--device', 'siw', '--kernel', '6.12'],
}
    test(name, find_program('run'),
        args: [meson.project_build_root(), files(name + '.sh'), layout],
        depends: [
            conformance, engine_test, verbs_test, kinds_test, contract_peer, idle_peer, rdmsg_cat,
            rdmsg_perf, rdmsg_fwd, rdmsg_size, siblings_test, devices_test, iwarp_test,
        ] + hardware_suites + (has_net_rdmsg ? [net_rdmsg] : []),
        protocol: 'tap',
        suite: 'guest',
        is_parallel: false,
        timeout: 1560,
    )
endforeach

# The NICs are in the order that pmds.sh counts on.
pmd_nics = []
foreach nic : [
    '1:virtio-net-pci', '2:virtio-net-pci',
    '0:e1000e', '0:virtio-net-pci', '1:e1000e', '2:virtio-net-pci',
]
    pmd_nics += ['--nic', nic]
endforeach
test('pmds', find_program('run'),
    args: [meson.project_build_root(), files('pmds.sh'), '1', pmd_nics],
    depends: [rdmsg_cat, rdmsg_perf, rdmsg_fwd, shared_module('ask_reset', 'ask_reset.c',
        dependencies: dpdk_dep.partial_dependency(compile_args: true, includes: true),
        override_options: ['b_sanitize=none'],
    )],
    protocol: 'tap',
    suite: 'guest',
    is_parallel: false,
    timeout: 1560,
)
