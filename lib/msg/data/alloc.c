/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocates a message for one connection, if possible where its path sends without a copy. */
#include <rte_errno.h>

#include "msg/data/data.h"
#include "util/chain.h"
#include "util/mbufs.h"

static inline struct rte_mbuf *
alloc_ordinary(struct rte_mempool *pool, uint32_t length)
{
	uint32_t room = rte_pktmbuf_data_room_size(pool);
	struct rte_mbuf *msg;

	room -= RTE_MIN(room, (uint32_t)RTE_PKTMBUF_HEADROOM);
	if (unlikely(length > (uint64_t)room * RTE_MBUF_MAX_NB_SEGS)) {
		rte_errno = EMSGSIZE;
		return NULL;
	}
	msg = rdmsg_chain_alloc(pool, length, room);
	if (unlikely(msg == NULL))
		rte_errno = ENOBUFS;
	return msg;
}

struct rte_mbuf *
rdmsg_tx_alloc(struct rdmsg_worker *w, rdmsg_conn_t conn, struct rte_mempool *pool, uint32_t length)
{
	struct rte_mbuf *msg = NULL;
	struct conn *c;

	if (!worker_is_bound_here(w) && worker_check_owner(w) != 0)
		return NULL;
	c = conn_by_handle(w, conn);
	if (unlikely(c == NULL || pool == NULL)) {
		rte_errno = c == NULL ? ESTALE : EINVAL;
		return NULL;
	}
	if (unlikely(length >
		     (c->tx.open ? c->path->terms.max_message : w->ctx.limits.max_message))) {
		rte_errno = EMSGSIZE;
		return NULL;
	}
	if (c->path->ops->alloc != NULL && !rdmsg_pool_is_pinned(pool))
		msg = c->path->ops->alloc(c->path, pool, length);
	return msg != NULL ? msg : alloc_ordinary(pool, length);
}
