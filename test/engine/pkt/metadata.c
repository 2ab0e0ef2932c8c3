/* SPDX-License-Identifier: BSD-3-Clause */
/* Metadata arrives in the usual fields, and touches no sent mbuf. */
#include "engine/pkt/rig.h"

#define ALL_FLAGS \
	(RTE_MBUF_F_RX_RSS_HASH | RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED | \
	 RTE_MBUF_F_RX_QINQ | RTE_MBUF_F_RX_QINQ_STRIPPED)
#define MBUF_BYTES (sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE)

CASE(metadata_travels_and_the_sent_mbuf_is_untouched)
{
	static const uint32_t lengths[] = {64, 1500, 2016, 2017, 2048, 9000};
	struct end *receiver = end_listening(0, "metadata"), *sender = end_dialling(0, "metadata");
	uint8_t before[MBUF_BYTES];
	uint64_t stamped, bytes = 0;
	int offset;

	assert_int_equal(rte_mbuf_dyn_rx_timestamp_register(&offset, &stamped), 0);
	RUN_UNTIL(rdmsg_pkt_conns(sender->link) == 1);
	for (unsigned int i = 0; i < 2 * RTE_DIM(lengths); i++) {
		struct rte_mbuf *pkt = packet_make(0, lengths[i / 2], 2048), *got;
		uint64_t flags = i % 2 ? ALL_FLAGS | stamped : 0;

		pkt->port = i;
		pkt->hash.rss = 0xfeed0000 + i;
		pkt->vlan_tci = 0x123;
		pkt->vlan_tci_outer = 0x456;
		*RTE_MBUF_DYNFIELD(pkt, offset, uint64_t *) = UINT64_MAX - i;
		pkt->ol_flags = flags;
		if (flags != 0)
			rdmsg_pkt_set_original_length(pkt, 10000);
		memcpy(before, pkt, sizeof(before));
		rte_pktmbuf_refcnt_update(pkt, 1);
		assert_int_equal(rdmsg_pkt_tx_burst(sender->link, &(struct rte_mbuf *){pkt}, 1), 1);
		got = receive_one(receiver);
		RUN_UNTIL(rte_mbuf_refcnt_read(pkt) == 1);
		assert_memory_equal(pkt, before, sizeof(before));

		packet_check(got);
		assert_int_equal(got->port, i);
		assert_int_equal(got->ol_flags & (ALL_FLAGS | stamped), flags);
		assert_int_equal(got->hash.rss, flags ? 0xfeed0000 + i : 0);
		assert_int_equal(got->vlan_tci, flags ? 0x123 : 0);
		assert_int_equal(got->vlan_tci_outer, flags ? 0x456 : 0);
		assert_int_equal(rdmsg_pkt_original_length(got), flags ? 10000 : got->pkt_len);
		if (flags != 0)
			assert_int_equal(*RTE_MBUF_DYNFIELD(got, offset, uint64_t *),
					 UINT64_MAX - i);
		bytes += got->pkt_len;
		rte_pktmbuf_free(got);
		rte_pktmbuf_free(pkt);
	}
	assert_int_equal(counter(sender->link, "tx_bytes"), bytes);
	assert_int_equal(counter(receiver->link, "rx_bytes"), bytes);
}
