# SPDX-License-Identifier: BSD-3-Clause
subdir('common')
subdir('cat')
subdir('perf')

rdmsg_cat = executable('rdmsg-cat', cat_sources, dependencies: app_dep, install: true)
rdmsg_perf = executable('rdmsg-perf', perf_sources,
    dependencies: [app_dep, dependency('jansson')],
    install: true,
)
