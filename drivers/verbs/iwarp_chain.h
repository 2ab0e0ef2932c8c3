/* SPDX-License-Identifier: BSD-3-Clause */
/* What iwarp_chain.c makes of the software send queue, for iwarp_send.c to post and follow. */
#ifndef RDMSG_VERBS_IWARP_CHAIN_H
#define RDMSG_VERBS_IWARP_CHAIN_H

#include "iwarp.h"

#define BATCH 32U
#define POSITION_BITS 17
#define SERIAL_BITS 20

/* The wr_id of what the device gets: whose it is, and how much has finished once it has. */
union mark {
	uint64_t wr_id;
	struct {
		uint64_t index : IWARP_INDEX_BITS;
		uint64_t serial : SERIAL_BITS;
		uint64_t requests : POSITION_BITS;
		uint64_t updates : 8;
		uint64_t is_read : 1;
	};
};

struct chain {
	unsigned int count;
	struct rdmsg_send_wr wrs[BATCH];
	struct rdmsg_sge pieces[BATCH]; /* of those that are READs */
	struct rdmsg_sge update;
};

static inline struct iwarp_request *
request_at(struct iwarp_qp *qp, uint32_t position)
{
	return RTE_PTR_ADD(qp->requests, (size_t)(position & qp->mask) * qp->request_size);
}

static inline bool
is_on_trial(const struct iwarp_qp *qp)
{
	return qp->trial != NULL && qp->trial->count > 0;
}

/* Its low bytes come first, so a count that is half written is too low, and never too high. */
static inline uint32_t
peer_count(const struct iwarp_qp *qp)
{
	return rte_le_to_cpu_32(__atomic_load_n(&qp->mailbox->peer_count, __ATOMIC_RELAXED));
}

/* Takes what may go now, and counts it as posted. */
void iwarp_chain_fill(struct iwarp_qp *qp, struct chain *chain);

#endif
