# SPDX-License-Identifier: BSD-3-Clause
test_shm = executable('test_shm',
    'lender.c',
    'main.c',
    'test_borrow.c',
    'test_lend.c',
    'test_polling.c',
    'test_process.c',
    'test_ring.c',
    'test_socket.c',
    include_directories: include_directories('../../../drivers'),
    dependencies: contract_dep,
)
test('driver', test_shm, suite: 'shm', timeout: 300)
# The two ends disagree, and agree on a ring that almost every message overflows.
test('small_ring', conformance, args: ['shm,ring=4k', 'small:0', 'shm'], suite: 'shm', timeout: 300)
