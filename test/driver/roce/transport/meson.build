# SPDX-License-Identifier: BSD-3-Clause
# The fixture defines the wire, so the linker takes the transport from the archive and no link.
roce_transport = executable('roce_transport', 'fixture.c', 'responder.c', 'requester.c',
    include_directories: [private_includes, test_includes, '../../../../drivers/roce'],
    link_with: [library_objects, test_support],
    dependencies: [library_deps, cmocka_dep],
)
test('transport', roce_transport, suite: 'roce')

# Two cases wait for a QP to give up.
foreach name, run : {
    'conformance': ['roce,mtu=4096', '0'],
    'conformance_small_mtu_with_loss': ['roce,mtu=256', '200'],
}
    test(name, conformance,
        args: [run[0] + ',retry_timeout=300ms', ':0'],
        env: {'RDMSG_TEST_LOSS': run[1]},
        suite: 'roce',
        timeout: 300,
    )
endforeach

foreach group : [
    'abort', 'bad', 'burst', 'calls', 'closed', 'destroy', 'fair', 'finish', 'handshake', 'listener',
    'memory', 'poll', 'psk', 'resume', 'shared', 'sizes',
]
    test('engine_' + group, engine_test,
        args: ['roce,mtu=4096', ':0'],
        env: {'RDMSG_TEST_FILTER': group + '_*', 'RDMSG_TEST_LIGHT': '1'},
        suite: 'roce',
        timeout: 300,
    )
endforeach
test('engine_sleep', engine_test,
    args: ['roce,mtu=4096', ':0'],
    env: {'RDMSG_TEST_FILTER': 'sleep_*'},
    suite: 'roce',
    timeout: 300,
)
# Not under TSan, which cannot see the order that DPDK's rings give frames from several producers.
test('engine_threads', engine_test,
    args: ['roce', ':0'],
    env: {'RDMSG_TEST_FILTER': 'threads_*', 'RDMSG_TEST_LIGHT': '1'},
    suite: 'roce',
    timeout: 300,
)
