/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of a read or a write: checked, queued, finished, and reported exactly once. */
#include <inttypes.h>

#include "msg/memory/key.h"
#include "msg/memory/memory.h"
#include "msg/op.h"
#include "msg/sized.h"
#include "msg/tx.h"

static int
check_pieces(const struct rdmsg_worker *w, const struct rdmsg_op *request, bool reading,
	     uint64_t *length)
{
	if (request->iov == NULL && request->iov_count > 0)
		return rdmsg_fail(
			EINVAL, "The scatter list is NULL but has a length: give both or neither.");
	*length = 0;
	for (uint32_t i = 0; i < request->iov_count; i++) {
		const struct rdmsg_iov *piece = &request->iov[i];
		int rc = mem_check_range(piece->mem, piece->addr, piece->length);

		if (rc < 0)
			return rc;
		if (mem_region(piece->mem)->table != &w->engine->regions)
			return rdmsg_fail(
				EINVAL, "The memory is registered with another engine: register it "
					"with this one too.");
		if (reading && !(mem_region(piece->mem)->access & RDMSG_ACCESS_LOCAL_WRITE))
			return rdmsg_fail(
				EROFS,
				"A read cannot land in read-only memory: register it without "
				"RDMSG_MEM_READ_ONLY.");
		*length = RTE_MIN(*length + piece->length, KEY_MAX_LENGTH + 1);
	}
	return 0;
}

/* The peer's device would refuse all of these too, but that would cost the connection. */
static int
check_target(const struct conn *c, const struct rdmsg_op *request, bool reading, uint64_t length,
	     struct key *key)
{
	int rc = key_decode(request->key, key);

	if (rc < 0)
		return rc;
	if (key->incarnation != c->setup.peer_incarnation)
		return rdmsg_fail(EXDEV,
				  "The key is not from this connection's peer, or from before its "
				  "restart: ask that peer for a key.");
	if (!(key->access & (reading ? RDMSG_EXPORT_READ : RDMSG_EXPORT_WRITE)))
		return rdmsg_fail(
			EACCES,
			"The key does not allow %s: have the peer export the range for that.",
			reading ? "reading" : "writing");
	if (request->offset > key->length || length > key->length - request->offset)
		return rdmsg_fail(ERANGE,
				  "%" PRIu64 " bytes at offset %" PRIu64
				  " go beyond the key's %" PRIu64
				  ": stay within rdmsg_key_length().",
				  length, request->offset, key->length);
	return 0;
}

/* Like sends: one is the connection's own, and it may hold half of the budget that is left. */
static int
check_room(const struct rdmsg_worker *w, struct conn *c)
{
	if (conn_is_connecting(c))
		return rdmsg_fail(
			ENOTCONN,
			"The connection is not established yet: wait for its CONNECTED event.");
	if (!c->tx.open)
		return rdmsg_fail(
			EPIPE,
			"The connection is half-closed or ending: start nothing more on it.");
	if (c->ops.count == 0 || c->ops.count + w->ops_held < w->limits.op_budget)
		return 0;
	c->ops.owes_writable = true;
	return rdmsg_fail(EAGAIN,
			  "The connection has its share of reads and writes outstanding: wait for "
			  "WRITABLE, or raise op_budget.");
}

static void
enqueue(struct rdmsg_worker *w, struct conn *c, struct op *op)
{
	struct conn_ops *ops = &c->ops;

	op->pin_stripe = region_own_stripe();
	for (uint32_t i = 0; i < op->iov_count; i++)
		region_pin(region_pin_count(mem_region(op->iov[i].mem), op->pin_stripe));
	if (ops->first == NULL)
		ops->first = op;
	else
		ops->last->next = op;
	ops->last = op;
	if (ops->unfinished == NULL)
		ops->unfinished = op;
	if (ops->unposted == NULL)
		ops->unposted = op;
	ops->count++;
	w->ops_held++;
}

static int
submit(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_op *theirs,
       enum rdmsg_opcode opcode)
{
	struct conn *c = conn_find(w, conn);
	bool reading = opcode == RDMSG_OP_READ;
	struct op *op = w->free_ops;
	struct rdmsg_op request;
	uint64_t length;
	struct key key;
	int rc;

	if (c == NULL)
		return -ESTALE;
	if (theirs == NULL)
		return rdmsg_fail(
			EINVAL,
			"The struct rdmsg_op is NULL: give one with a key and a scatter list.");
	rc = SIZED_IMPORT(rdmsg_op, &request, theirs);
	if (rc == 0)
		rc = check_room(w, c);
	if (rc == 0)
		rc = check_pieces(w, &request, reading, &length);
	if (rc == 0)
		rc = check_target(c, &request, reading, length, &key);
	if (rc != 0)
		return rc;

	w->free_ops = op->next;
	memset(op, 0, offsetof(struct op, own_iov));
	op->cookie = request.cookie;
	op->remote_addr = key.remote_addr + request.offset;
	op->length = length;
	op->rkey = key.rkey;
	op->position = c->tx.head;
	op->opcode = opcode;
	op->iov = request.iov;
	op->iov_count = request.iov_count;
	if (op->iov_count > 0 && op->iov_count <= RDMSG_IOV_COPIED)
		op->iov = memcpy(op->own_iov, request.iov, op->iov_count * sizeof(*op->iov));
	enqueue(w, c, op);
	tx_pump(w, c, TX_TURN);
	return 0;
}

int
rdmsg_read(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_op *op)
{
	return submit(w, conn, op, RDMSG_OP_READ);
}

int
rdmsg_write(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_op *op)
{
	return submit(w, conn, op, RDMSG_OP_WRITE);
}

void
op_finish(struct rdmsg_worker *w, struct conn *c, int status)
{
	struct op *op = c->ops.unfinished;

	op->status = status;
	c->ops.confirmed -= RTE_MIN(c->ops.confirmed, op->length);
	c->ops.unfinished = op->next;
	if (c->ops.unposted == op)
		c->ops.unposted = op->next;
	/* The device may still touch this memory, so it must stay registered. */
	for (uint32_t i = 0; status != EIO && i < op->iov_count; i++)
		region_unpin(region_pin_count(mem_region(op->iov[i].mem), op->pin_stripe));
	if (status == EIO)
		__atomic_fetch_add(&w->engine->stuck_pins, op->iov_count, __ATOMIC_RELAXED);
	COUNT(w, op_errors, status != 0);
	COUNT(w, reads, status == 0 && op->opcode == RDMSG_OP_READ);
	COUNT(w, writes, status == 0 && op->opcode == RDMSG_OP_WRITE);
	COUNT(w, op_bytes, status == 0 ? op->length : 0);
	event_raise(w, c, RDMSG_EVENT_DONE);
}

void
op_cancel_all(struct rdmsg_worker *w, struct conn *c)
{
	for (struct op *op; (op = c->ops.unfinished) != NULL;) {
		if (!op->started)
			op_finish(w, c, ECANCELED);
		else if (c->quarantined)
			op_finish(w, c, EIO);
		else
			op_finish(w, c, op->status != 0 ? op->status : ECONNABORTED);
	}
}

static void
seek(struct op *op, uint64_t offset)
{
	op->posted = offset;
	for (op->iov_index = 0; offset > 0 && offset >= op->iov[op->iov_index].length;
	     op->iov_index++)
		offset -= op->iov[op->iov_index].length;
	op->iov_offset = offset;
}

void
op_rewind(struct rdmsg_worker *w, struct conn *c, uint32_t arrived)
{
	/*
	 * A later message arrived, so the operation had ended well and only its completion was
	 * lost. It must not run again, since the peer may have reused the memory.
	 */
	while (c->ops.unfinished != NULL && count_after(arrived, c->ops.unfinished->position))
		op_finish(w, c, 0);
	for (struct op *op = c->ops.unfinished; op != NULL; op = op->next)
		seek(op, op == c->ops.unfinished ? c->ops.confirmed : 0);
	c->ops.unposted = c->ops.unfinished;
}

bool
op_take_event(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event)
{
	struct op *op = c->ops.first;

	event->done.cookie = op->cookie;
	event->done.length = op->length;
	event->done.status = op->status;
	c->ops.first = op->next;
	op->next = w->free_ops;
	w->free_ops = op;
	c->ops.count--;
	w->ops_held--;
	if (c->ops.owes_writable) {
		c->ops.owes_writable = false;
		event_raise(w, c, RDMSG_EVENT_WRITABLE);
	}
	return c->ops.first != c->ops.unfinished;
}
