# SPDX-License-Identifier: BSD-3-Clause
project('rdmsg', 'c',
    version: '0.1.0',
    license: 'BSD-3-Clause',
    meson_version: '>= 1.0',
    default_options: [
        'c_std=gnu11',
        'optimization=3',
        'debug=true',
        'warning_level=2',
        'werror=true',
    ],
)

subdir('config')

# Each folder of the library adds to these two.
library_sources = []
library_deps = [dpdk_dep, dependency('threads')]
subdir('lib')
subdir('drivers')

private_includes = [include_directories('lib', 'config'), public_includes]
library_objects = static_library('rdmsg_objects', library_sources,
    include_directories: private_includes,
    dependencies: library_deps,
    gnu_symbol_visibility: 'hidden',
    # gcc gathers neighbouring fields into vectors at more cost than it saves.
    c_args: '-fno-tree-slp-vectorize',
    pic: true,
)
librdmsg = shared_library('rdmsg',
    link_whole: library_objects,
    dependencies: library_deps,
    version: meson.project_version(),
    install: true,
)

# What an application links against.
rdmsg_dep = declare_dependency(
    link_with: librdmsg,
    include_directories: public_includes,
    dependencies: dpdk_dep,
)
# The same code linked in whole, private headers included. Drivers register from constructors.
rdmsg_private_dep = declare_dependency(
    link_whole: library_objects,
    include_directories: private_includes,
    dependencies: library_deps,
)

subdir('lib/node')
subdir('drivers/net')
subdir('app')
subdir('doc/examples')
if get_option('tests')
    subdir('test')
endif
