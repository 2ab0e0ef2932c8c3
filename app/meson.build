# SPDX-License-Identifier: BSD-3-Clause
subdir('common')
subdir('cat')
subdir('fwd')
subdir('perf')
subdir('size')

rdmsg_cat = executable('rdmsg-cat', cat_sources, dependencies: app_dep, install: true)
rdmsg_fwd = executable('rdmsg-fwd', fwd_sources,
    dependencies: [app_dep, rdmsg_node_dep, dependency('jansson'), dependency('libpcap')],
    install: true,
)
rdmsg_perf = executable('rdmsg-perf', perf_sources,
    dependencies: [app_dep, dependency('jansson')],
    install: true,
)
rdmsg_size = executable('rdmsg-size', size_sources,
    dependencies: [app_dep, dependency('jansson')],
    install: true,
)

# rdmsg-compare builds its own peers. These only bring the warnings and the linters to their source.
if get_option('tests')
    iceoryx_headers = run_command('find', '/usr/include/iceoryx', '-name', 'v*', '-prune',
        check: false,
    )
    if iceoryx_headers.returncode() == 0
        static_library('iceoryx_peer', 'perf/peers/iceoryx.c',
            c_args: ['-isystem' + iceoryx_headers.stdout().split()[0], '-DICEORYX_VERSION=""'],
        )
    endif
    if cc.has_header('ucp/api/ucp.h')
        static_library('ucx_peer', 'perf/peers/peer.c', 'perf/peers/ucx.c')
    endif
endif
