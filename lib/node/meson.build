# SPDX-License-Identifier: BSD-3-Clause
# A library of its own, because loading it registers nodes and brings in rte_graph.
install_headers('rdmsg_node.h')
node_sources = files('pair.c', 'rx.c', 'source.c', 'tx.c')
librdmsg_node = shared_library('rdmsg_node', node_sources,
    include_directories: private_includes,
    dependencies: rdmsg_dep,
    gnu_symbol_visibility: 'hidden',
    version: meson.project_version(),
    install: true,
)
rdmsg_node_dep = declare_dependency(
    link_with: librdmsg_node,
    include_directories: include_directories('.'),
    dependencies: rdmsg_dep,
)
