# SPDX-License-Identifier: BSD-3-Clause
node_test = executable('node_test', 'graph.c',
    link_whole: node_objects,
    dependencies: [pkt_rig_dep, ethernet_dep],
)
test('nodes', node_test, suite: 'pipeline', timeout: 300)
