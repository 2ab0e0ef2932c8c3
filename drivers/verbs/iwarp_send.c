/* SPDX-License-Identifier: BSD-3-Clause */
/* An iWARP QP's send queue in software, which feeds the device's. iwarp.h says why. */
#include <errno.h>

#include "iwarp.h"
#include "path/wire.h"

#define BATCH 32U
#define POSITION_BITS 17
#define SERIAL_BITS 20
#define NAP_NS RDMSG_MILLISECOND
#define REPEAT_NS (100 * RDMSG_MILLISECOND)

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
	struct rdmsg_sge update, check;
};

static struct iwarp_request *
request_at(struct iwarp_qp *qp, uint32_t position)
{
	return RTE_PTR_ADD(qp->requests, (size_t)(position & qp->mask) * qp->request_size);
}

static void
keep(struct iwarp_request *request, const struct rdmsg_send_wr *wr)
{
	uint8_t *bytes = (uint8_t *)&request->sges[1];
	uint32_t length = 0;

	request->wr = *wr;
	request->wr.sg_list = request->sges;
	for (unsigned int i = 0; i < wr->num_sge; length += wr->sg_list[i++].length) {
		if (wr->flags & RDMSG_SEND_INLINE)
			memcpy(bytes + length, (void *)(uintptr_t)wr->sg_list[i].addr,
			       wr->sg_list[i].length);
		else
			request->sges[i] = wr->sg_list[i];
	}
	if ((wr->flags & RDMSG_SEND_INLINE) && length > 0) {
		request->sges[0] = (struct rdmsg_sge){(uintptr_t)bytes, length};
		request->wr.num_sge = 1;
	}
}

/* Counts must already include it. */
static void
add(struct iwarp_qp *qp, struct chain *chain, struct rdmsg_send_wr wr)
{
	struct iwarp_sends *sq = &qp->sq;
	bool is_read = wr.opcode == RDMSG_OP_READ;
	const union mark mark = {.index = qp->index,
				 .serial = qp->serial,
				 .requests = sq->posted,
				 .updates = sq->updates,
				 .is_read = is_read};

	wr.wr_id = mark.wr_id;
	wr.flags = is_read ? RDMSG_SEND_SIGNALLED : wr.flags & RDMSG_SEND_INLINE;
	chain->wrs[chain->count++] = wr;
	if (is_read) {
		sq->reads++;
		sq->owes_beacon = false;
		sq->checked_to = sq->posted;
		sq->updates_checked = sq->updates;
	}
}

/* Between that word of this end's mailbox, and the first of the peer's. */
static void
add_mail(struct iwarp_qp *qp, struct chain *chain, enum rdmsg_opcode opcode, struct rdmsg_sge *sge,
	 size_t offset)
{
	*sge = (struct rdmsg_sge){qp->mailbox_mr->remote_addr + offset, sizeof(rte_le32_t),
				  qp->mailbox_mr->lkey};
	add(qp, chain,
	    (struct rdmsg_send_wr){.sg_list = sge,
				   .num_sge = 1,
				   .opcode = opcode,
				   .rkey = qp->path.mailbox_rkey,
				   .remote_addr = qp->path.mailbox_addr});
}

static void
add_update(struct iwarp_qp *qp, struct chain *chain)
{
	struct iwarp_sends *sq = &qp->sq;

	if (sq->told == qp->count ||
	    (uint8_t)(sq->updates - sq->updates_done) == IWARP_MOST_UPDATES)
		return;
	sq->told = qp->count;
	sq->updates++;
	/* Release: the device may read it for an earlier update, so the receives come first. */
	__atomic_store_n(&qp->mailbox->own_count, rte_cpu_to_le_32(sq->told), __ATOMIC_RELEASE);
	add_mail(qp, chain, RDMSG_OP_WRITE, &chain->update,
		 offsetof(struct iwarp_mailbox, own_count));
}

/* Its low bytes come first, so a count that is half written is too low, and never too high. */
static uint32_t
peer_count(const struct iwarp_qp *qp)
{
	return rte_le_to_cpu_32(__atomic_load_n(&qp->mailbox->peer_count, __ATOMIC_RELAXED));
}

/* Adds the next request, or the next piece of a READ. Returns false if that must wait. */
static bool
add_request(struct iwarp_qp *qp, struct chain *chain)
{
	struct iwarp_sends *sq = &qp->sq;
	struct rdmsg_send_wr *kept = &request_at(qp, sq->posted)->wr, wr = *kept;

	if ((wr.flags & RDMSG_SEND_FENCE) && count_after(sq->read_to, sq->done))
		return false;
	if (wr.opcode == RDMSG_OP_SEND && !count_after(peer_count(qp), sq->sends + 1))
		return false;
	if (wr.opcode == RDMSG_OP_READ && sq->reads >= qp->path.reads_out)
		return false;
	if (wr.opcode == RDMSG_OP_READ && wr.num_sge > 1) {
		wr.num_sge = 1;
		kept->remote_addr += kept->sg_list++->length;
		kept->num_sge--;
	} else {
		sq->posted++;
		sq->sends += wr.opcode == RDMSG_OP_SEND;
		if (wr.opcode == RDMSG_OP_READ)
			sq->read_to = sq->posted;
		if (wr.flags & RDMSG_SEND_SIGNALLED)
			sq->signalled_to = sq->posted;
	}
	add(qp, chain, wr);
	return true;
}

/* After a failure it is the beacon, whose flush says that the device is done. */
static bool
needs_check(const struct iwarp_qp *qp)
{
	const struct iwarp_sends *sq = &qp->sq;

	if (sq->failed)
		return sq->reads == 0 && (sq->done != sq->posted || sq->owes_beacon);
	return sq->reads < qp->path.reads_out &&
	       (count_after(sq->signalled_to, sq->checked_to) ||
		(uint8_t)(sq->updates - sq->updates_checked) >= IWARP_MOST_UPDATES / 2);
}

static void
fail(struct iwarp_sends *sq, enum rdmsg_wc_status status, uint32_t vendor_err)
{
	if (!sq->failed || sq->error == RDMSG_WC_FLUSH) {
		sq->error = status;
		sq->vendor_err = vendor_err;
	}
	sq->failed = true;
}

static bool
is_refusal_in_err(const struct rdmsg_lane *lane, int rc)
{
	return (rc == -ENOTCONN || rc == -EINVAL) && verbs_dev_of(lane->dev)->quirks.flushes_once;
}

/* Returns whether there was anything to post. */
static bool
post_chain(struct iwarp_qp *qp)
{
	struct iwarp_sends *sq = &qp->sq;
	struct chain chain;
	unsigned int posted;
	int rc;

	chain.count = 0;
	if (!sq->failed)
		add_update(qp, &chain);
	while (!sq->failed && sq->posted != sq->head && chain.count < BATCH - 1 &&
	       add_request(qp, &chain))
		continue;
	if (needs_check(qp))
		add_mail(qp, &chain, RDMSG_OP_READ, &chain.check,
			 offsetof(struct iwarp_mailbox, check_target));
	if (chain.count == 0)
		return false;
	rc = iwarp_plain_ops(qp->base->lane)->post_send(qp->base, chain.wrs, chain.count, &posted);
	/* A beacon that is refused stays counted, so that it is not tried for ever. */
	if (rc < 0 && !sq->failed) {
		for (; posted < chain.count; posted++)
			sq->reads -= chain.wrs[posted].opcode == RDMSG_OP_READ;
		fail(sq, is_refusal_in_err(qp->base->lane, rc) ? RDMSG_WC_FLUSH : RDMSG_WC_OTHER,
		     -rc);
	}
	return true;
}

static void
finish_upto(struct iwarp_qp *qp, uint32_t position)
{
	if (position != qp->sq.done)
		list_append(&iwarp_lane_of(qp->base->lane)->ready, &qp->sq.ready_link);
	qp->sq.done = position;
	if (!qp->sq.failed)
		qp->sq.succeeded = position;
}

void
iwarp_post_waiting(struct iwarp_qp *qp)
{
	struct iwarp_sends *sq = &qp->sq;

	if (qp->state < RDMSG_QP_RTR)
		return;
	sq->heard |= peer_count(qp) != 0;
	/* They stay near, so that they are not taken for later ones when the positions wrap. */
	if (!count_after(sq->read_to, sq->done))
		sq->read_to = sq->done;
	if (!count_after(sq->signalled_to, sq->checked_to))
		sq->signalled_to = sq->checked_to;
	if (qp->path.dialled && !sq->heard && qp->base->lane->now_ns >= sq->repeat_ns) {
		/* siw overlooks what arrives while it finishes an accept, until more comes. */
		sq->repeat_ns = qp->base->lane->now_ns + REPEAT_NS;
		sq->told = 0;
	}
	while ((sq->heard || qp->path.dialled) && post_chain(qp))
		continue;
	if (sq->failed && sq->reads == 0 && sq->done == sq->posted)
		finish_upto(qp, sq->posted = sq->head);
	if (!sq->failed && (!sq->heard || sq->posted != sq->head || sq->told != qp->count))
		list_append(&iwarp_lane_of(qp->base->lane)->waiting, &sq->waiting_link);
	else
		list_remove(&sq->waiting_link);
}

static void
complete(struct iwarp_lane *lane, const struct rdmsg_wc *wc)
{
	const union mark mark = {wc->wr_id};
	struct iwarp_qp *qp = mark.index < lane->max_qps ? lane->qps[mark.index] : NULL;
	struct iwarp_sends *sq;
	uint32_t ahead;

	if (qp == NULL || mark.serial != qp->serial % RTE_BIT32(SERIAL_BITS))
		return;
	sq = &qp->sq;
	if (wc->status != RDMSG_WC_SUCCESS)
		fail(sq, wc->status, wc->vendor_err);
	sq->reads -= mark.is_read && sq->reads > 0;
	sq->updates_done = mark.updates;
	ahead = (mark.requests - sq->done) % RTE_BIT32(POSITION_BITS);
	if (ahead <= sq->posted - sq->done)
		finish_upto(qp, sq->done + ahead);
	list_append(&lane->waiting, &sq->waiting_link);
}

static int
take_completions(struct rdmsg_lane *base)
{
	struct rdmsg_wc wcs[BATCH];
	int got = BATCH;

	for (uint32_t all = 0; got == BATCH && all < base->send_cq_capacity; all += BATCH) {
		got = iwarp_plain_ops(base)->poll_send(base, wcs, BATCH);
		for (int i = 0; i < got; i++)
			complete(iwarp_lane_of(base), &wcs[i]);
	}
	return RTE_MIN(got, 0);
}

static int
serve(struct rdmsg_lane *base)
{
	struct list *waiting = &iwarp_lane_of(base)->waiting;
	int rc = take_completions(base);

	for (struct list *at = waiting->next, *next; at != waiting; at = next) {
		next = at->next;
		iwarp_post_waiting(LIST_MEMBER(at, struct iwarp_qp, sq.waiting_link));
	}
	return rc;
}

void
iwarp_flush(struct iwarp_qp *qp)
{
	struct rdmsg_lane *lane = qp->base->lane;

	take_completions(lane);
	fail(&qp->sq, RDMSG_WC_FLUSH, 0);
	/* Even with no send outstanding, it gives the device time to flush the receives. */
	qp->sq.owes_beacon = qp->sq.reads == 0;
	if (verbs_dev_of(lane->dev)->quirks.flushes_once) {
		qp->sq.owes_beacon = false;
		qp->serial = ++iwarp_lane_of(lane)->serial;
		qp->sq.reads = 0;
		finish_upto(qp, qp->sq.posted);
	}
}

static int
post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
	  unsigned int *posted)
{
	struct iwarp_qp *qp = iwarp_qp_of(base);

	for (*posted = 0; *posted < n && qp->sq.head - qp->sq.tail < qp->depth; ++*posted)
		keep(request_at(qp, qp->sq.head++), &wrs[*posted]);
	iwarp_post_waiting(qp);
	return *posted == n ? 0 : -ENOMEM;
}

/* The peer is told with the next send or poll. */
static int
post_recv(struct rdmsg_lane *lane, struct rdmsg_qp *base, const struct rdmsg_recv_wr *wrs,
	  unsigned int n, unsigned int *posted)
{
	struct iwarp_qp *qp = iwarp_qp_of(base);
	int rc = iwarp_plain_ops(lane)->post_recv(lane, base, wrs, n, posted);

	qp->count += *posted;
	if (is_refusal_in_err(lane, rc)) {
		*posted = n;
		return 0;
	}
	if (qp->state >= RDMSG_QP_RTR)
		list_append(&iwarp_lane_of(lane)->waiting, &qp->sq.waiting_link);
	return rc;
}

/* Takes back the oldest request. Returns whether it has a completion. */
static bool
retire(struct iwarp_qp *qp, struct rdmsg_wc *wc)
{
	struct iwarp_sends *sq = &qp->sq;
	const struct rdmsg_send_wr *wr = &request_at(qp, sq->tail)->wr;
	bool succeeded = sq->tail++ != sq->succeeded;

	if (succeeded && !(wr->flags & RDMSG_SEND_SIGNALLED))
		return false;
	*wc = (struct rdmsg_wc){wr->wr_id, qp->base->number, .opcode = wr->opcode};
	if (!succeeded) {
		wc->status = sq->error;
		wc->vendor_err = sq->vendor_err;
		sq->error = RDMSG_WC_FLUSH;
		sq->succeeded = sq->tail;
	}
	return true;
}

static int
poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct list *ready = &iwarp_lane_of(base)->ready;
	unsigned int count = 0;
	int rc = serve(base);

	while (count < n && !list_is_empty(ready)) {
		struct iwarp_qp *qp = LIST_FRONT(ready, struct iwarp_qp, sq.ready_link);

		count += retire(qp, &wcs[count]);
		if (qp->sq.tail == qp->sq.done)
			list_remove(&qp->sq.ready_link);
	}
	return rc < 0 ? rc : (int)count;
}

static int
poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	int rc = serve(base);

	return rc < 0 ? rc : iwarp_plain_ops(base)->poll_recv(base, wcs, n);
}

/* A peer's count arrives without a completion. */
static int
lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns)
{
	int rc = verbs_lane_arm(base, wake_ns);

	serve(base);
	if (!list_is_empty(&iwarp_lane_of(base)->waiting))
		*wake_ns = RTE_MIN(*wake_ns, base->now_ns + NAP_NS);
	return rc;
}

void
iwarp_set_data_ops(struct rdmsg_queue_ops *queues)
{
	queues->post_send = post_send;
	queues->post_recv = post_recv;
	queues->poll_send = poll_send;
	queues->poll_recv = poll_recv;
	queues->lane_arm = lane_arm;
}
