/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocates a chain of mbufs. */
#ifndef RDMSG_UTIL_CHAIN_H
#define RDMSG_UTIL_CHAIN_H

#include <rte_mbuf.h>

/*
 * Returns a message of so many unwritten bytes, with up to `room` in each segment, or NULL with
 * nothing taken. They must fit RTE_MBUF_MAX_NB_SEGS.
 */
static inline struct rte_mbuf *
rdmsg_chain_alloc(struct rte_mempool *pool, uint32_t length, uint32_t room)
{
	struct rte_mbuf *head = rte_pktmbuf_alloc(pool), *tail = head;

	for (uint32_t left = length; likely(tail != NULL); tail = tail->next) {
		tail->data_len = RTE_MIN(left, room);
		head->pkt_len += tail->data_len;
		left -= tail->data_len;
		if (left == 0)
			return head;
		tail->next = rte_pktmbuf_alloc(pool);
		head->nb_segs += tail->next != NULL;
	}
	rte_pktmbuf_free(head);
	return NULL;
}

#endif
