/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes a peer's packets fit for a NIC, whose Tx burst does not check them. */
#include "pkt/pad.h"
#include "pkt/link.h"

static bool
make_fit(struct rte_mbuf *pkt, struct pad_limits limits)
{
	return pkt->pkt_len <= limits.length &&
	       (pkt->nb_segs <= limits.segments || rte_pktmbuf_linearize(pkt) == 0) &&
	       (pkt->pkt_len >= PAD_SHORTEST_SAFE || pad_runt(pkt));
}

uint16_t
rdmsg_pkt_fit(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n, struct pad_limits limits)
{
	uint16_t kept = 0;

	for (uint16_t i = 0; i < n; i++) {
		if (likely(make_fit(pkts[i], limits))) {
			pkts[kept++] = pkts[i];
		} else {
			rte_pktmbuf_free(pkts[i]);
			PKT_COUNT(link, rx_dropped, 1);
		}
	}
	return kept;
}

uint16_t
rdmsg_pkt_pad(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n)
{
	return rdmsg_pkt_fit(link, pkts, n, PAD_NO_LIMITS);
}
