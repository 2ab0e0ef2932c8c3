/* SPDX-License-Identifier: BSD-3-Clause */
/* The sender's half of the single copy: it offers its shared memory, and sends references to it. */
#ifndef RDMSG_SHM_LEND_H
#define RDMSG_SHM_LEND_H

#include "heat.h"

/* The contract's share_add() and share_remove(). */
void shm_share_add(struct rdmsg_dev *base, const struct rdmsg_share *share);
void shm_share_remove(struct rdmsg_dev *base, const struct rdmsg_share *share);
void shm_share_remove_all(struct shm_dev *dev);

/* Whether the engine has ever had a share, or the message may lie in the path's arena. */
static inline bool
shm_lend_is_possible(const struct shm_path *p, const struct rte_mbuf *msg)
{
	if (__atomic_load_n(&shm_dev_of(p->base.group->dev)->shares_used, __ATOMIC_RELAXED) != 0)
		return true;
	for (; p->slots.arena != NULL && msg != NULL; msg = msg->next)
		if (RTE_MBUF_HAS_EXTBUF(msg))
			return true;
	return false;
}

/* Says where the peer finds these bytes: in a share that it has mapped, or else inline. */
struct shm_piece shm_lend_piece(struct shm_path *p, const struct rdmsg_sge *bytes);

#endif
