/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints what only its PMD can say of a port, since the kernel no longer drives it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_ethdev.h>

static int
describe(const char *name)
{
	struct rte_eth_dev_info info;
	char firmware[128];
	uint16_t id;

	if (rte_eth_dev_get_port_by_name(name, &id) != 0 || rte_eth_dev_info_get(id, &info) != 0) {
		fprintf(stderr, "DPDK has no port %s: mend what EAL names above.\n", name);
		return EXIT_FAILURE;
	}
	printf("device\ta DPDK port of %s\n", info.driver_name);
	if (rte_eth_dev_fw_version_get(id, firmware, sizeof(firmware)) == 0)
		printf("firmware\t%s\n", firmware);
	printf("limits\t%u Rx and %u Tx queues, frames of %u bytes, speeds %#x\n",
	       info.max_rx_queues, info.max_tx_queues, info.max_rx_pktlen, info.speed_capa);
	printf("offloads\tRx %#" PRIx64 ", Tx %#" PRIx64 ", %s\n", info.rx_offload_capa,
	       info.tx_offload_capa, info.flow_type_rss_offloads != 0 ? "RSS" : "no RSS");
	rte_eth_dev_close(id);
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	int taken = rte_eal_init(argc, argv);

	if (taken < 0)
		return EXIT_FAILURE;
	if (argc - taken != 2) {
		fputs("usage: describe-port EAL_OPTIONS -- PORT_NAME\n", stderr);
		return 2;
	}
	/* No cleanup: it unmaps the heap, in which the interrupt thread keeps a memif's socket. */
	return describe(argv[argc - 1]);
}
