# SPDX-License-Identifier: BSD-3-Clause
units = ['address', 'error', 'mbufs', 'option', 'region', 'spec', 'tcp_links']
foreach name : units + (openssl_dep.found() ? ['psk_file', 'tls'] : [])
    test(name, executable('unit-' + name, name + '.c', dependencies: test_dep),
        suite: name == 'error' ? ['unit', 'threaded'] : 'unit',
        # It counts instructions, and ASan's fake stacks would add more than the library runs.
        env: name == 'region' ? {'ASAN_OPTIONS': 'detect_stack_use_after_return=0'} : {},
    )
endforeach

if openssl_dep.found()
    # The linker takes none.c, and so leaves the files that use OpenSSL in the archive.
    # Nothing refers to a driver, so one is asked for.
    test('no_openssl',
        executable('unit-no_openssl', 'no_openssl.c', '../../lib/tls/none.c',
            link_with: [test_support, library_objects],
            link_args: '-Wl,--undefined=shm_log_type',
            include_directories: [test_includes, private_includes],
            dependencies: [library_deps, cmocka_dep],
        ),
        suite: 'unit',
    )
endif
