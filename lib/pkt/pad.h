/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes a peer's packets fit for a NIC. */
#ifndef RDMSG_PKT_PAD_H
#define RDMSG_PKT_PAD_H

#include <rte_ether.h>

#include "pkt/rdmsg_pkt.h"

/* Under 17 bytes, a frame hangs a Tx queue of i40e, ice or iavf. Under 19, mlx5 may not take it. */
#define PAD_SHORTEST_SAFE 19

/* For a shorter one. Returns false if its mbuf has no room. */
static inline bool
pad_runt(struct rte_mbuf *pkt)
{
	uint16_t missing = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN - pkt->pkt_len;
	char *tail = rte_pktmbuf_append(pkt, missing);

	if (tail != NULL)
		memset(tail, 0, missing);
	return tail != NULL;
}

/* The most that a NIC takes in one packet. */
struct pad_limits {
	uint32_t length;
	uint16_t segments;
};

#define PAD_NO_LIMITS ((struct pad_limits){UINT32_MAX, UINT16_MAX})

/* As rdmsg_pkt_pad(). It also joins a long chain, and drops and counts what is still too much. */
__attribute__((visibility("default"))) uint16_t
rdmsg_pkt_fit(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n, struct pad_limits limits);

#endif
