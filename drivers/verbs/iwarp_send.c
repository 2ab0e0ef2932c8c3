/* SPDX-License-Identifier: BSD-3-Clause */
/* An iWARP QP's send queue in software, which feeds the device's. iwarp.h says why. */
#include <errno.h>

#include "iwarp_chain.h"
#include "path/wire.h"

#define NAP_NS RDMSG_MILLISECOND
#define REPEAT_NS (100 * RDMSG_MILLISECOND)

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
	sigset_t before;
	int rc;

	iwarp_chain_fill(qp, &chain);
	if (chain.count == 0)
		return false;
	iwarp_block_sigpipe(qp->base, &before);
	rc = iwarp_plain_ops(qp->base->lane)->post_send(qp->base, chain.wrs, chain.count, &posted);
	iwarp_drop_sigpipe(qp->base, &before);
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
	if (is_on_trial(qp) && qp->sq.reads == 0 && (qp->sq.failed || qp->trial->is_rechecked))
		iwarp_trial_end(qp->trial, qp->sq.failed);
	if (is_on_trial(qp) && count_after(position, qp->trial->start))
		position = qp->trial->start;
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
	/* It was signalled only to be copied, and the peer may yet refuse it. */
	if (wc->status == RDMSG_WC_SUCCESS && !mark.is_read)
		return;
	sq = &qp->sq;
	/* The oldest request gets the blame, and its key may not be the one that was refused. */
	if (wc->status == RDMSG_WC_REMOTE_ACCESS && is_on_trial(qp) && qp->trial->mixes_keys)
		fail(sq, RDMSG_WC_FLUSH, wc->vendor_err);
	else if (wc->status != RDMSG_WC_SUCCESS)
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
