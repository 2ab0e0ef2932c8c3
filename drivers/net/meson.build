# SPDX-License-Identifier: BSD-3-Clause
# The ethdev is a plug-in on top of the library, and needs headers that DPDK installs only on request.
sdk = get_option('dpdk_sdk')
sdk_folder = meson.project_source_root() / (sdk != '' ? sdk : 'build/dpdk-sdk')
sdk_args = ['-DALLOW_INTERNAL_API']
if sdk != '' or not cc.has_header('ethdev_driver.h', dependencies: dpdk_dep)
    foreach part : ['', 'lib/eal/include', 'lib/ethdev', 'drivers/bus/vdev']
        if fs.is_dir(sdk_folder / part)
            sdk_args += '-isystem' + sdk_folder / part
        endif
    endforeach
endif

# Not a compiler check, whose answer meson would keep after the headers have come.
has_net_rdmsg = sdk == '' and cc.has_header('ethdev_driver.h', dependencies: dpdk_dep)
foreach header : ['ethdev_driver.h', 'lib/ethdev/ethdev_driver.h']
    has_net_rdmsg = has_net_rdmsg or fs.is_file(sdk_folder / header)
endforeach
if not has_net_rdmsg
    net_rdmsg_absence = ('net_rdmsg is left out, since DPDK\'s ethdev_driver.h is neither installed '
        + 'nor in @0@: run usertools/fetch-dpdk-sdk and then meson setup --reconfigure, or give '
        + '-Ddpdk_sdk=FOLDER.').format(sdk_folder)
    if sdk != ''
        error('@0@ has no ethdev_driver.h: give dpdk_sdk the headers or source tree of DPDK @1@.'
            .format(sdk_folder, dpdk_dep.version()))
    endif
    message(net_rdmsg_absence)
    subdir_done()
endif

vdev_bus_dep = cc.find_library('rte_bus_vdev',
    dirs: dpdk_dep.get_variable(pkgconfig: 'libdir'),
)
net_rdmsg_objects = static_library('net_rdmsg_objects',
    'devargs.c',
    'ethdev.c',
    'pools.c',
    'port.c',
    'queue.c',
    'registration.c',
    'rx.c',
    'service_thread.c',
    'stats.c',
    'tx.c',
    'underlay.c',
    c_args: sdk_args,
    include_directories: private_includes,
    dependencies: dpdk_dep,
    gnu_symbol_visibility: 'hidden',
    pic: true,
)
net_rdmsg = shared_module('rte_net_rdmsg',
    link_whole: net_rdmsg_objects,
    dependencies: [rdmsg_dep, vdev_bus_dep, dependency('threads')],
    # So that it finds a librdmsg that lies beside it.
    build_rpath: '$ORIGIN',
    install_rpath: library_rpath,
    install: true,
)
