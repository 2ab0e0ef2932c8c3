/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocates a chain of mbufs. */
#ifndef RDMSG_UTIL_CHAIN_H
#define RDMSG_UTIL_CHAIN_H

#include <rte_mbuf.h>

/* Returns so many empty mbufs, linked by `next` alone, or NULL with nothing taken. */
static inline struct rte_mbuf *
rdmsg_chain_alloc(struct rte_mempool *pool, uint32_t count)
{
	struct rte_mbuf *head = NULL;

	while (count-- > 0) {
		struct rte_mbuf *segment = rte_pktmbuf_alloc(pool);

		if (unlikely(segment == NULL)) {
			rte_pktmbuf_free(head);
			return NULL;
		}
		segment->next = head;
		head = segment;
	}
	return head;
}

/* Makes such a chain a message of that length, with up to `room` bytes in each segment. */
static inline void
rdmsg_chain_set_length(struct rte_mbuf *head, uint32_t length, uint32_t room)
{
	head->pkt_len = length;
	head->nb_segs = 0;
	for (struct rte_mbuf *segment = head; segment != NULL; segment = segment->next) {
		segment->data_len = RTE_MIN(length, room);
		length -= segment->data_len;
		head->nb_segs++;
	}
}

#endif
