# SPDX-License-Identifier: BSD-3-Clause
test_includes = include_directories('..', '../intrinsics')
cmocka_dep = dependency('cmocka')
test_support = static_library('test_support',
    'cases.c', 'clock.c', 'ethernet/switch.c', 'plugins.c', 'pool.c', 'process.c', 'psk.c',
    'sentence.c',
    include_directories: [test_includes, private_includes],
    dependencies: [dpdk_dep, cmocka_dep],
)
# Every test holds the whole library, which gold links in a third of the time. It warns of much in
# clang's sanitizers.
quick_linker = cc.get_id() == 'gcc' ? cc.get_supported_link_arguments('-fuse-ld=gold') : []
test_dep = declare_dependency(
    link_with: test_support,
    include_directories: test_includes,
    link_args: quick_linker,
    dependencies: [rdmsg_private_dep, cmocka_dep],
)
# For a library that tests share, which must not hold a copy of the product.
test_compile_dep = test_dep.partial_dependency(compile_args: true, includes: true)

# The driver registers from a constructor, so it is linked whole.
sim_driver = static_library('sim_driver',
    'device/agenda.c',
    'device/cm.c',
    'device/device.c',
    'device/net.c',
    'device/queues.c',
    'device/threads.c',
    'device/transport.c',
    include_directories: [test_includes, private_includes],
    dependencies: [dpdk_dep, cmocka_dep],
)
sim_driver_dep = declare_dependency(link_whole: sim_driver, dependencies: test_dep)
# The device with queues that every host has, on real threads. It listens on ':0'.
threaded_sim = 'sim,sim_threads=on,sim_latency=0'

net_ring_dep = cc.find_library('rte_net_ring')
test_ethernet = static_library('test_ethernet',
    'ethernet/ether.c', 'ethernet/nic.c', 'ethernet/ring_port.c',
    dependencies: test_compile_dep,
)
ethernet_dep = declare_dependency(link_with: test_ethernet, dependencies: [test_dep, net_ring_dep])

wrapped_calls = []
foreach call : [
    'socket', 'bind', 'connect', 'accept4', 'getsockname', 'send', 'sendmsg', 'recv', 'recvmsg',
]
    wrapped_calls += '-Wl,--wrap=' + call
endforeach
sockets_dep = declare_dependency(
    link_whole: static_library('test_sockets', 'sockets.c', dependencies: test_compile_dep),
    link_args: wrapped_calls,
)

# Nodes: engines with a checking application on top.
test_nodes = static_library('test_nodes',
    'internals.c', 'link.c', 'message.c', 'node.c', 'raw.c',
    dependencies: test_compile_dep,
)
node_dep = declare_dependency(link_whole: test_nodes, dependencies: sim_driver_dep)
test_scenario = static_library('test_scenario', 'scenario.c', dependencies: test_compile_dep)
scenario_dep = declare_dependency(link_whole: test_scenario, dependencies: node_dep)

# Two devices, driven by the test itself through the device contract.
test_contract = static_library('test_contract',
    'contract/fixture.c', 'contract/link.c', 'contract/traffic.c',
    dependencies: test_compile_dep,
)
contract_dep = declare_dependency(link_whole: test_contract, dependencies: sim_driver_dep)
