/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes a peer's packets long enough for a NIC. */
#include <rte_ether.h>

#include "pkt/link.h"

/* A shorter frame stops a Tx queue of i40e, ice or iavf for good, and their bursts do not check. */
#define SHORTEST_SAFE 17
#define PADDED (RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN)

static bool
pad(struct rte_mbuf *pkt)
{
	uint16_t missing = PADDED - pkt->pkt_len;
	char *tail = rte_pktmbuf_append(pkt, missing);

	if (tail != NULL)
		memset(tail, 0, missing);
	return tail != NULL;
}

uint16_t
rdmsg_pkt_pad(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n)
{
	uint16_t kept = 0;

	for (uint16_t i = 0; i < n; i++) {
		if (likely(pkts[i]->pkt_len >= SHORTEST_SAFE) || pad(pkts[i])) {
			pkts[kept++] = pkts[i];
		} else {
			rte_pktmbuf_free(pkts[i]);
			PKT_COUNT(link, rx_dropped, 1);
		}
	}
	return kept;
}
