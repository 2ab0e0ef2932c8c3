# SPDX-License-Identifier: BSD-3-Clause
fs = import('fs')
cc = meson.get_compiler('c')
dpdk_dep = dependency('libdpdk', version: '>= 22.11', include_type: 'system')

add_project_arguments(
    '-D_GNU_SOURCE',
    '-DALLOW_EXPERIMENTAL_API',
    '-DRDMSG_VERSION="@0@"'.format(meson.project_version()),
    cc.get_supported_arguments(
        '-Wshadow',
        '-Wundef',
        '-Wvla',
        '-Wformat=2',
        '-Wmissing-prototypes',
        '-Wstrict-prototypes',
        '-Wwrite-strings',
        '-Wno-format-nonliteral',
        '-Wno-format-truncation',
        '-Wno-missing-field-initializers',
        '-Wno-pass-failed', # under sanitizers, clang cannot unroll every loop that asks for it
    ),
    language: 'c',
)

sanitizer = get_option('b_sanitize')
if get_option('checks') or get_option('optimization') in ['0', 'g'] or sanitizer != 'none'
    add_project_arguments('-DRDMSG_CHECKS', language: 'c')
endif
if sanitizer == 'thread'
    # On x86 rte_ring orders with volatile, which TSan cannot see. Its C11 form it can.
    add_project_arguments('-DRTE_USE_C11_MEM_MODEL', cc.get_supported_arguments('-Wno-tsan'),
        language: 'c')
endif
if meson.is_subproject()
    # A newer compiler's warnings must not stop another project's build.
    add_project_arguments('-Wno-error', language: 'c')
endif

seal_archive = [
    find_program('seal-archive'), '@INPUT@', '@OUTPUT@', find_program('objcopy'), cc.cmd_array(),
    get_option('b_lto') ? '-flto' : [],
    cc.get_id() == 'gcc' ? '-flinker-output=nolto-rel' : [],
]

# Installed files find each other by relative paths, so that the whole tree can be moved.
prefix = get_option('prefix')
from_bindir = {}
foreach folder : ['libdir', 'datadir']
    from_bindir += {folder: run_command('realpath', '--canonicalize-missing', '--no-symlinks',
        '--relative-to', prefix / get_option('bindir'), prefix / get_option(folder),
        check: true,
    ).stdout().strip()}
endforeach
# The loader searches /usr anyway, and distributions forbid a run path there.
library_rpath = prefix == '/usr' ? '' : '$ORIGIN'
program_link_args = prefix == '/usr' ? [] : ['-Wl,-rpath,$ORIGIN' / from_bindir['libdir']]
