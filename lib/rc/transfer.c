/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Cuts reads and writes into work requests, and matches completions to them.
 *
 * A NIC tells the peer nothing of these, and this end's control frames queue behind them. So the
 * bytes that are outstanding are kept to what the link clears before the peer would miss them.
 */
#include "rc/control.h"
#include "rc/lookup.h"
#include "rc/send_queue.h"
#include "rc/tx.h"

#define LEAST_WINDOW 1024u
#define LEAST_SHARE (32u * 1024)
#define FIRST_WINDOW (16u * 1024) /* with a timeout of seconds */
#define FIRST_BYTES_PER_MS 4
#define MOST_WINDOW (8 * PATH_TRANSFER_BYTES)

void
transfer_reset(struct rc_path *p)
{
	uint64_t timeout_ms = p->base.terms.peer_limit_ns / RDMSG_MILLISECOND;
	uint32_t window = RTE_MIN(timeout_ms * FIRST_BYTES_PER_MS, (uint64_t)FIRST_WINDOW);

	p->transfer = (struct rc_transfer){RTE_MAX(window, LEAST_WINDOW)};
}

/* The link may slow at any time, and must then clear what all of the paths have outstanding. */
static uint32_t
window_now(const struct rc_group *g, const struct rc_path *p)
{
	uint32_t senders = g->sends.transferring + (p->sq.op_bytes == 0);

	return RTE_MIN(p->transfer.window, RTE_MAX(MOST_WINDOW / senders, LEAST_SHARE));
}

void
transfer_visit(const struct rc_group *g, struct rc_path *p, bool idle)
{
	uint32_t served = g->queues->qp_served != NULL ? g->queues->qp_served(p->qp.qp) : 0;

	/* The peer's heartbeats may be behind its reads and writes, which then stand for them. */
	if (served != p->transfer.served)
		path_note_heard(&p->base, g->ctx->polled_ns);
	/* The link may be slower by the time that it is used again. */
	if (idle && g->ctx->tick_ns - p->transfer.timed_ns > p->base.terms.keepalive_ns)
		transfer_reset(p);
	p->transfer.served = served;
}

/* Fills the request with pieces from `sges` on, the last cut to fit. Returns its length. */
static uint32_t
take_pieces(const struct rc_group *g, struct rdmsg_send_wr *wr, struct rdmsg_sge *sges,
	    const struct rdmsg_sge *end, uint32_t most)
{
	uint32_t size = 0;

	for (wr->sg_list = sges; sges < end && wr->num_sge < g->max_sge && size < most; sges++) {
		sges->length = RTE_MIN(sges->length, most - size);
		size += sges->length;
		wr->num_sge++;
	}
	return size;
}

uint32_t
rc_transfer(struct path *path, const struct path_transfer *transfer)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);
	struct rdmsg_sge pieces[RDMSG_DEV_MAX_SGE], *next = pieces, *end = pieces + transfer->count;
	struct rdmsg_send_wr wrs[RDMSG_DEV_MAX_SGE];
	uint32_t room = sq_make_room(g, p, 1), window = window_now(g, p);
	uint32_t most = window / 2, bytes = 0, count = 0;
	bool reading = transfer->opcode == RDMSG_OP_READ, fence = p->sq.reading && !reading;
	struct rdmsg_mr key = {.rkey = transfer->rkey, .remote_addr = transfer->key_addr};

	if (unlikely(path->terms.peer_translates) && !lookup_key(g, p, &key)) {
		path_set_stall(path, RDMSG_STALL_CREDIT, false);
		return 0;
	}
	if (room == 0 || p->sq.op_bytes >= window) {
		path_set_stall(path, RDMSG_STALL_SEND_QUEUE, false);
		if (!p->sq.awaited)
			control_send(g, p);
		return 0;
	}
	memcpy(pieces, transfer->pieces, transfer->count * sizeof(*pieces));
	for (; next < end && bytes < most && count < room; next += wrs[count++].num_sge) {
		uint32_t size;

		wrs[count] = (struct rdmsg_send_wr){
			.opcode = transfer->opcode,
			.flags = count == 0 && fence ? RDMSG_SEND_FENCE : 0,
			.rkey = key.rkey,
			.remote_addr = transfer->remote_addr - transfer->key_addr +
				       key.remote_addr + bytes,
		};
		size = take_pieces(g, &wrs[count], next, end, most - bytes);
		wrs[count].wr_id = sq_push_transfer(g, p, size, reading);
		bytes += size;
	}
	if (count == 0)
		return 0;
	wrs[count - 1].flags |= RDMSG_SEND_SIGNALLED;
	path_set_stall(path, RDMSG_STALL_NONE, true);
	sq_charge(g, p, count);
	if (p->transfer.timed_bytes == 0)
		p->transfer = (struct rc_transfer){p->transfer.window, p->sq.op_bytes,
						   p->sq.head,	       g->sends.budget.holders,
						   g->ctx->now_ns,     p->transfer.served};
	sq_post(g, p, wrs, count);
	return bytes;
}

/* Timed up to the poll before its completion, so that slow polling does not shrink the window. */
static void
adapt_window(const struct rc_group *g, struct rc_path *p)
{
	struct rc_transfer *transfer = &p->transfer;
	uint64_t took_ns = g->sends_polled_ns - RTE_MIN(g->sends_polled_ns, transfer->timed_ns);
	uint64_t timeout_ns = p->base.terms.peer_limit_ns;
	/* How long it would take if every path of the group were sending. */
	uint64_t crowded_ns = took_ns * g->qps / transfer->timed_senders;

	if (took_ns > timeout_ns / 8)
		transfer->window = RTE_MAX(transfer->window / 2, LEAST_WINDOW);
	else if (took_ns < timeout_ns / 64 && crowded_ns < timeout_ns / 32 &&
		 transfer->timed_bytes >= transfer->window / 2)
		transfer->window = RTE_MIN(transfer->window * 2, MOST_WINDOW);
	transfer->timed_bytes = 0;
}

/* Only a success vouches for the sends before it, and none does after a failure. */
void
transfer_completed(struct rc_group *g, struct rc_path *p, uint32_t upto, unsigned int status)
{
	uint32_t bytes = 0;

	if (status == RDMSG_WC_REMOTE_ACCESS && !p->sq.failed)
		p->base.denied = true;
	if (status != RDMSG_WC_SUCCESS || p->sq.failed)
		return;
	for (uint32_t at = p->sq.tail; at != upto; at++)
		bytes += p->sq.slots[at & p->sq.slot_mask].op_bytes;
	if (bytes == 0)
		return;
	path_note_transferred(&p->base, bytes);
	if (p->transfer.timed_bytes != 0 && !count_after(p->transfer.timed_to, upto))
		adapt_window(g, p);
}
