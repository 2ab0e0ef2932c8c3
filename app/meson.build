# SPDX-License-Identifier: BSD-3-Clause
subdir('common')
subdir('cat')
subdir('fwd')
subdir('perf')

rdmsg_cat = executable('rdmsg-cat', cat_sources, dependencies: app_dep, install: true)
rdmsg_fwd = executable('rdmsg-fwd', fwd_sources,
    dependencies: [app_dep, rdmsg_node_dep, dependency('jansson')],
    install: true,
)
rdmsg_perf = executable('rdmsg-perf', perf_sources,
    dependencies: [app_dep, dependency('jansson')],
    install: true,
)
