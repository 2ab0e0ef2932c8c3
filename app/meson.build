# SPDX-License-Identifier: BSD-3-Clause
subdir('common')
subdir('cat')
subdir('fwd')
subdir('perf')
subdir('size')

rdmsg_cat = executable('rdmsg-cat', cat_sources, dependencies: app_dep, install: true)
rdmsg_fwd = executable('rdmsg-fwd', fwd_sources,
    dependencies: [app_dep, rdmsg_node_dep, dependency('jansson')],
    install: true,
)
rdmsg_perf = executable('rdmsg-perf', perf_sources,
    dependencies: [app_dep, dependency('jansson')],
    install: true,
)
# It reads a worker's private limits, so it has the library linked in.
rdmsg_size = executable('rdmsg-size', size_sources,
    link_with: app_common,
    include_directories: app_includes,
    dependencies: [rdmsg_private_dep, dependency('jansson')],
    install: true,
)
