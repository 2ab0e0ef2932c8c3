# SPDX-License-Identifier: BSD-3-Clause
node_test = executable('node_test', 'graph.c',
    link_whole: node_objects,
    link_args: [
        '-Wl,--wrap=rte_bus_name,--wrap=rte_eth_dev_info_get,--wrap=rte_eth_dev_conf_get',
        '-Wl,--wrap=rte_node_max_count',
    ],
    dependencies: [pkt_rig_dep, ethernet_dep],
)
test('nodes', node_test, suite: 'pipeline', timeout: 300)
