# SPDX-License-Identifier: BSD-3-Clause
# Every page is generated from the thing that it describes.
page_sources = {
    'rdmsg.3': files('../../lib/msg/rdmsg.h'),
    'rdmsg_pkt.3': files('../../lib/pkt/rdmsg_pkt.h'),
    'rdmsg_rpc.3': files('../../lib/rpc/rdmsg_rpc.h'),
    'rdmsg_node.3': files('../../lib/node/rdmsg_node.h'),
    'rdmsg.7': files('../reference.md'),
}
foreach tool : tools
    page_sources += {tool + '.1': files('../../usertools' / tool)}
endforeach
# These are asked for their --help, and a sanitizer's runtime does not start on every kernel.
if meson.can_run_host_binaries() and sanitizer == 'none'
    foreach app : [rdmsg_cat, rdmsg_fwd, rdmsg_perf, rdmsg_size]
        page_sources += {app.name() + '.1': app}
    endforeach
endif

generate_page = find_program('generate')
foreach page, source : page_sources
    custom_target(
        input: source,
        output: page,
        depfile: page + '.d',
        command: [
            generate_page, '@INPUT@', '@OUTPUT@', '--depfile', '@DEPFILE@',
            '--version', meson.project_version(), '--see', page_sources.keys(),
        ],
        install_dir: get_option('mandir') / 'man' + page.substring(-1),
        install: true,
    )
endforeach

# So that "man rdmsg_poll" works.
foreach line : (fs.read('../../lib/version.map').split('RDMSG_INTERNAL')[0]
        + fs.read('../../lib/node/version.map')).split('\n')
    if line.startswith('\trdmsg_')
        symbol = line.strip().strip(';')
        family = symbol.split('_')[1]
        page = 'rdmsg_@0@.3'.format(family in ['call', 'peer', 'request'] ? 'rpc' : family)
        install_symlink(symbol + '.3',
            pointing_to: page in page_sources ? page : 'rdmsg.3',
            install_dir: get_option('mandir') / 'man3',
        )
    endif
endforeach
