# SPDX-License-Identifier: BSD-3-Clause
# The fixture stands in for the link, so the linker takes from the archive only what is above it.
cm_parts = {
    'include_directories': [private_includes, test_includes, '../../../../drivers'],
    'link_with': [library_objects, test_support],
    'dependencies': [library_deps, cmocka_dep],
}
test('cm', executable('roce_cm', 'fixture.c', 'machine.c', kwargs: cm_parts),
    suite: 'roce',
    timeout: 120,
)
test('cm_capture', find_program('capture.py'),
    args: [executable('roce_cm_decode', 'decode.c', kwargs: cm_parts), files('../kernel-rxe.pcap')],
    suite: 'roce',
    timeout: 120,
)
