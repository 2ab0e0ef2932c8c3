# SPDX-License-Identifier: BSD-3-Clause
openssl_dep = dependency('openssl', version: '>= 3.0', required: get_option('openssl'))
if openssl_dep.found()
    library_sources += files('context.c', 'psk.c', 'session.c')
    library_deps += openssl_dep
else
    library_sources += files('none.c')
endif
