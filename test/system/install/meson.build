# SPDX-License-Identifier: BSD-3-Clause
# The tests that build and install the project are run by ./run.
check_exports = find_program('check_exports.py')
test('exports', check_exports,
    args: [
        librdmsg, librdmsg_static,
        files('../../../lib/version.map', '../../../lib/msg/rdmsg.h',
            '../../../lib/pkt/rdmsg_pkt.h', '../../../lib/rpc/rdmsg_rpc.h'),
    ],
    suite: 'doc',
)
test('node_exports', check_exports,
    args: [
        librdmsg_node, librdmsg_node_static,
        files('../../../lib/node/version.map', '../../../lib/node/rdmsg_node.h'),
    ],
    suite: 'doc',
)
