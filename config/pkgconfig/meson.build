# SPDX-License-Identifier: BSD-3-Clause
# With --static the archive has to come before the shared library, which is then not needed.
# pkg-config prints a file's private flags after its public ones, so each library takes two files.
pkgconfig = import('pkgconfig')
modules = {
    'rdmsg': {
        'description': 'rte_mbufs as reliable, ordered messages over RDMA',
        'requires': 'libdpdk >= 22.11',
        'private': library_deps,
    },
    'rdmsg-node': {
        'description': 'rte_graph nodes for the packet links of rdmsg',
        'requires': 'rdmsg = ' + meson.project_version(),
        'private': [],
    },
}
foreach name, module : modules
    pkgconfig.generate(
        name: name,
        description: module['description'],
        requires: name + '-libs',
        # One word, since pkgconf keeps only the last --as-needed that stands alone.
        libraries_private: '-Wl,--as-needed,-l:lib@0@.a'.format(name.underscorify()),
    )
    pkgconfig.generate(
        name: name + '-libs',
        description: 'A part of @0@.pc, which is the one to ask for'.format(name),
        requires: module['requires'],
        libraries: ['-L${libdir}', '-l' + name.underscorify()],
        libraries_private: module['private'],
    )
endforeach
