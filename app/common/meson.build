# SPDX-License-Identifier: BSD-3-Clause
# The apps use the library through its public API. They have their own copy of its option parser,
# so that sizes and times are typed the same way everywhere.
app_includes = include_directories('..', '../../lib')
app_common = static_library('app_common',
    'address.c',
    'cgroup.c',
    'cli.c',
    'dev_port.c',
    'eal.c',
    'eal_folder.c',
    'eal_options.c',
    'engine.c',
    'help.c',
    'kill_notice.c',
    'lcores.c',
    'outage.c',
    'pool.c',
    'port.c',
    'port_find.c',
    'port_start.c',
    'process.c',
    'quota.c',
    '../../lib/util/error.c',
    '../../lib/util/option.c',
    include_directories: app_includes,
    dependencies: rdmsg_dep,
)
app_dep = declare_dependency(
    link_with: app_common,
    # Or the library would leave its sentences with the apps' copy of error.c.
    link_args: '-Wl,--exclude-libs,libapp_common.a',
    include_directories: app_includes,
    dependencies: [rdmsg_dep, dependency('threads')],
)
