# SPDX-License-Identifier: BSD-3-Clause
roce_link = executable('link_test',
    'link_frames.c',
    'link_neighbours.c',
    'link_port.c',
    'link_rig.c',
    'link_sleep.c',
    'link_workers.c',
    dependencies: [node_dep, ethernet_dep],
    link_args: [
        '-Wl,--wrap=rte_flow_create,--wrap=rte_flow_destroy,--wrap=rte_eth_dev_conf_get',
        '-Wl,--wrap=rte_eth_dev_rx_intr_ctl_q,--wrap=rte_eth_dev_rx_intr_ctl_q_get_fd',
        '-Wl,--wrap=rte_eth_dev_rx_intr_enable,--wrap=rte_eth_dev_rx_intr_disable',
    ],
)
test('link', roce_link, suite: 'roce', timeout: 300)
test('hand_over', roce_link, env: ['RDMSG_TEST_FILTER=threaded_*'], suite: 'threaded', timeout: 300)
test('oracle', find_program('oracle.py'),
    args: [
        executable('oracle_parse', 'oracle_parse.c', dependencies: rdmsg_private_dep),
        executable('oracle_traffic', 'oracle_traffic.c', dependencies: world_dep),
        files('kernel-rxe.pcap'),
    ],
    suite: 'roce',
    timeout: 300,
)
