# SPDX-License-Identifier: BSD-3-Clause
# A library of its own, because loading it registers nodes and brings in rte_graph.
install_headers('rdmsg_node.h')
node_objects = static_library('rdmsg_node_objects', 'pair.c', 'rx.c', 'source.c', 'tx.c',
    include_directories: private_includes,
    dependencies: dpdk_dep,
    gnu_symbol_visibility: 'hidden',
    pic: true,
)
librdmsg_node = shared_library('rdmsg_node',
    link_whole: node_objects,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'version.map',
    link_depends: 'version.map',
    dependencies: rdmsg_dep,
    version: meson.project_version(),
    install_rpath: library_rpath,
    install: true,
)
librdmsg_node_static = static_library('rdmsg_node',
    custom_target(input: node_objects, output: 'rdmsg_node.o', command: seal_archive),
    install: true,
)

rdmsg_node_dep = declare_dependency(
    link_with: librdmsg_node,
    include_directories: include_directories('.'),
    dependencies: rdmsg_dep,
)
rdmsg_node_static_dep = declare_dependency(
    link_with: librdmsg_node_static,
    include_directories: include_directories('.'),
    dependencies: rdmsg_static_dep,
)
