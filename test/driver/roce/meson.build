# SPDX-License-Identifier: BSD-3-Clause
roce_link = executable('link_test',
    'link_receive.c',
    'link_send.c',
    'link_neighbours.c',
    'link_port.c',
    'link_reset.c',
    'link_rig.c',
    'link_sleep.c',
    'link_workers.c',
    dependencies: [node_dep, ethernet_dep],
    link_args: [
        '-Wl,--wrap=rte_flow_create,--wrap=rte_flow_destroy,--wrap=rte_eth_dev_conf_get',
        '-Wl,--wrap=rte_eth_dev_rx_intr_ctl_q,--wrap=rte_eth_dev_rx_intr_ctl_q_get_fd',
        '-Wl,--wrap=rte_eth_dev_rx_intr_enable,--wrap=rte_eth_dev_rx_intr_disable',
        '-Wl,--wrap=rte_eth_dev_info_get,--wrap=rte_eth_dev_vlan_filter',
        '-Wl,--wrap=rte_eth_dev_get_vlan_offload,--wrap=rte_eth_dev_set_vlan_offload',
        '-Wl,--wrap=rte_eth_dev_callback_register,--wrap=rte_eth_dev_reset',
        '-Wl,--wrap=rte_eth_rx_queue_info_get,--wrap=rte_eth_tx_queue_info_get',
    ],
)
test('link', roce_link, suite: 'roce', timeout: 300)
test('hand_over', roce_link, env: ['RDMSG_TEST_FILTER=threaded_*'], suite: 'threaded', timeout: 300)
test('app_port',
    executable('app_port_test', 'app_port.c',
        include_directories: test_includes,
        link_with: test_support,
        dependencies: [app_dep, cmocka_dep, cc.find_library('rte_bus_vdev')],
        link_args: [
            '-Wl,--wrap=rte_eth_dev_info_get,--wrap=rte_bus_name,--wrap=rte_eth_dev_configure',
            '-Wl,--wrap=rte_eth_dev_set_mtu,--wrap=rte_eth_rx_queue_setup',
        ],
    ),
    suite: 'roce',
)
test('oracle', find_program('oracle.py'),
    args: [
        executable('oracle_parse', 'oracle_parse.c', dependencies: rdmsg_private_dep),
        executable('oracle_traffic', 'oracle_traffic.c', dependencies: world_dep),
        files('kernel-rxe.pcap'),
    ],
    suite: 'roce',
    timeout: 300,
)
