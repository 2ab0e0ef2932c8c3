# SPDX-License-Identifier: BSD-3-Clause
# A tool finds its Python package beside its resolved path, so bindir gets only a link.
tools = ['rdmsg-compare', 'rdmsg-doctor', 'rdmsg-hugepages', 'rdmsg-top']
tools_dir = get_option('datadir') / 'rdmsg'

foreach tool : tools
    install_data(tool, install_dir: tools_dir, install_mode: 'rwxr-xr-x')
    install_symlink(tool,
        pointing_to: from_bindir['datadir'] / 'rdmsg' / tool,
        install_dir: get_option('bindir'),
    )
    if fs.is_dir(tool.underscorify())
        install_subdir(tool.underscorify(),
            exclude_directories: '__pycache__',
            install_dir: tools_dir,
        )
    endif
endforeach
install_data('rdmsg.lua', '../config/rdmsg.service', '../config/rdmsg-limits.conf',
    install_dir: tools_dir,
)

describe_port = executable('describe-port', 'rdmsg_hardware/describe_port.c',
    dependencies: dpdk_dep,
    build_by_default: false,
)
