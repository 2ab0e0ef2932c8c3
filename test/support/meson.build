# SPDX-License-Identifier: BSD-3-Clause
test_includes = include_directories('..')
cmocka_dep = dependency('cmocka')
test_support = static_library('test_support', 'network.c', 'process.c',
    include_directories: test_includes,
    dependencies: [dpdk_dep, cmocka_dep],
)
test_dep = declare_dependency(
    link_with: test_support,
    include_directories: test_includes,
    dependencies: [rdmsg_private_dep, cmocka_dep],
)

# Nodes: engines with a checking application on top.
node_dep = declare_dependency(
    sources: files('cases.c', 'link.c', 'message.c', 'node.c', 'pool.c'),
    dependencies: test_dep,
)
scenario_dep = declare_dependency(sources: files('scenario.c'), dependencies: node_dep)
