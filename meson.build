# SPDX-License-Identifier: BSD-3-Clause
project('rdmsg', 'c',
    version: '0.2.0',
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
    link_args: [
        '-Wl,--version-script=' + meson.current_source_dir() / 'lib/version.map',
        '-Wl,-Bsymbolic-functions', # calls and packet links use the public data path
    ],
    link_depends: 'lib/version.map',
    dependencies: library_deps,
    version: meson.project_version(),
    install: true,
)
librdmsg_static = static_library('rdmsg',
    custom_target(input: library_objects, output: 'rdmsg.o', command: seal_archive),
    install: true,
)

# What an application links against.
rdmsg_dep = declare_dependency(
    link_with: librdmsg,
    include_directories: public_includes,
    dependencies: dpdk_dep,
)
rdmsg_static_dep = declare_dependency(
    link_with: librdmsg_static,
    include_directories: public_includes,
    dependencies: library_deps,
)
# The same code linked in whole, private headers included. Drivers register from constructors.
rdmsg_private_dep = declare_dependency(
    link_whole: library_objects,
    include_directories: private_includes,
    dependencies: library_deps,
)

subdir('lib/node')
subdir('drivers/net')
subdir('config/pkgconfig')

if meson.is_subproject()
    # The first of each name also answers a dependency() that does not say `static`.
    foreach static : get_option('default_library') == 'static' ? [true, false] : [false, true]
        meson.override_dependency('rdmsg', static ? rdmsg_static_dep : rdmsg_dep, static: static)
        meson.override_dependency('rdmsg-node', static ? rdmsg_node_static_dep : rdmsg_node_dep,
            static: static,
        )
    endforeach
    subdir_done()
endif

# Only programs follow.
rdmsg_dep = declare_dependency(dependencies: rdmsg_dep, link_args: program_link_args)
subdir('app')
subdir('usertools')
subdir('doc/examples')
subdir('doc/man')
install_subdir('doc',
    exclude_directories: 'man',
    exclude_files: 'examples/meson.build',
    strip_directory: true,
    install_dir: get_option('datadir') / 'doc/rdmsg',
)
# Installed, they lie beside the pages that they link to.
foreach page : ['README.md', 'CHANGELOG.md']
    custom_target(input: page, output: page, capture: true,
        command: ['sed', 's,](doc/,](,g', '@INPUT@'],
        install: true,
        install_dir: get_option('datadir') / 'doc/rdmsg',
    )
endforeach
if get_option('tests')
    subdir('test')
endif
