# SPDX-License-Identifier: BSD-3-Clause
test_shm = executable('test_shm',
    'main.c',
    'test_borrow.c',
    'test_direct.c',
    'test_distance.c',
    'test_in_place.c',
    'test_lend.c',
    'test_polling.c',
    'test_process.c',
    'test_ring.c',
    'test_socket.c',
    include_directories: include_directories('../../../drivers'),
    dependencies: scenario_dep,
)
test('driver', test_shm, suite: 'shm', timeout: 300)
