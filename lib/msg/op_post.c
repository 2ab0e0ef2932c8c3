/* SPDX-License-Identifier: BSD-3-Clause */
/* Cuts reads and writes into work requests, and matches completions to them. */
#include "msg/memory/memory.h"
#include "msg/op.h"
#include "msg/tx.h"

#define CHUNK_BYTES (128u * 1024) /* of one work request, and of one turn */
/* Heartbeats queue behind what is outstanding, so that is kept to what a slow link clears in time.
 */
#define OUTSTANDING_BYTES (8 * CHUNK_BYTES)
#define CHAIN_WRS 16

bool
op_has_room(const struct conn *c)
{
	return c->sq.op_bytes < OUTSTANDING_BYTES;
}

/* Lists the operation's next bytes, and returns how many those are. */
static uint32_t
gather(const struct rdmsg_worker *w, struct op *op, struct rdmsg_sge *sges, uint16_t *count,
       uint32_t most)
{
	uint32_t size = 0;

	for (*count = 0; *count < w->max_sge && size < most && op->iov_index < op->iov_count;) {
		const struct rdmsg_iov *piece = &op->iov[op->iov_index];
		uint32_t length = RTE_MIN(piece->length - op->iov_offset, (size_t)(most - size));

		if (length > 0)
			sges[(*count)++] =
				(struct rdmsg_sge){(uintptr_t)piece->addr + op->iov_offset, length,
						   mem_region(piece->mem)->lkey};
		size += length;
		op->iov_offset += length;
		if (op->iov_offset == piece->length) {
			op->iov_index++;
			op->iov_offset = 0;
		}
	}
	return size;
}

bool
op_post(struct rdmsg_worker *w, struct conn *c, uint32_t room)
{
	struct rdmsg_sge sges[CHAIN_WRS][RDMSG_DEV_MAX_SGE];
	struct rdmsg_send_wr wrs[CHAIN_WRS];
	struct op *op = c->ops.unposted;
	uint32_t bytes = 0, count = 0;

	op->started = true;
	for (; op->posted < op->length && bytes < CHUNK_BYTES && count < room && count < CHAIN_WRS;
	     count++) {
		struct send_slot *slot = &c->sq.slots[c->sq.head & c->sq.slot_mask];

		wrs[count] = (struct rdmsg_send_wr){
			.wr_id = sq_wr_id(c, c->sq.head++),
			.sg_list = sges[count],
			.opcode = op->opcode,
			.rkey = op->rkey,
			.remote_addr = op->remote_addr + op->posted,
		};
		slot->release_to = c->tx.next;
		slot->op_bytes =
			gather(w, op, sges[count], &wrs[count].num_sge, CHUNK_BYTES - bytes);
		op->posted += slot->op_bytes;
		bytes += slot->op_bytes;
	}
	if (op->posted == op->length) {
		op->end_slot = c->sq.head + (count == 0);
		c->ops.unposted = op->next;
	}
	/* An empty one is done when whatever is posted next has completed. */
	if (count == 0) {
		c->sq.control_due = true;
		return true;
	}
	c->sq.op_bytes += bytes;
	if (op->opcode == RDMSG_OP_READ) {
		c->sq.read_to = c->sq.head;
		c->sq.reading = true;
	} else if (c->sq.reading) {
		wrs[0].flags = RDMSG_SEND_FENCE;
	}
	wrs[count - 1].flags |= RDMSG_SEND_SIGNALLED;
	sq_charge(w, c, count);
	return sq_post(w, c, wrs, count);
}

/* Only a success vouches for the sends before it, and none does after a failure. */
void
op_on_completion(struct rdmsg_worker *w, struct conn *c, uint32_t upto, unsigned int status)
{
	struct conn_ops *ops = &c->ops;

	if (status == RDMSG_WC_REMOTE_ACCESS && !c->sq.failed) {
		while (ops->unfinished->length == 0 && ops->unfinished->next != NULL)
			op_finish(w, c, 0);
		ops->unfinished->status = EACCES;
	}
	if (status != RDMSG_WC_SUCCESS || c->sq.failed)
		return;
	for (uint32_t at = c->sq.tail; at != upto; at++) {
		uint32_t bytes = c->sq.slots[at & c->sq.slot_mask].op_bytes;

		ops->confirmed += bytes;
		ops->successes += bytes > 0;
	}
	if (!count_after(c->sq.read_to, upto))
		c->sq.reading = false;
	while (ops->unfinished != ops->unposted && !count_after(ops->unfinished->end_slot, upto))
		op_finish(w, c, 0);
	if (tx_can_finish(c) && !c->tx.finish_sent)
		c->sq.control_due = true;
}
