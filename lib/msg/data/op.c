/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of a read or a write: checked, queued, posted, finished, and reported exactly once. */
#include <inttypes.h>

#include "msg/core/sized.h"
#include "msg/data/data.h"
#include "msg/memory/key.h"
#include "msg/memory/memory.h"

uint32_t
op_record_count(const struct limits *limits)
{
	return share_total(limits->op_budget, limits->max_conns, UINT32_MAX);
}

void
op_init_records(struct rdmsg_worker *w)
{
	for (uint32_t i = op_record_count(&w->ctx.limits); i-- > 0;) {
		w->op_memory[i].next = w->free_ops;
		w->free_ops = &w->op_memory[i];
	}
}

void
op_free_records(struct rdmsg_worker *w)
{
	for (uint32_t i = op_record_count(&w->ctx.limits); i-- > 0;)
		free(w->op_memory[i].long_iov);
}

static struct rdmsg_iov *
iov_of(struct op *op)
{
	return op->iov_count <= RDMSG_IOV_COPIED ? op->short_iov : op->long_iov;
}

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
		int rc = mem_check_piece(w->engine, piece, reading);

		if (rc < 0)
			return rc;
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
	if (share_room(&w->op_budget, w->ctx.limits.op_budget, c->ops.count, 1) > 0)
		return 0;
	c->ops.owes_writable = true;
	return rdmsg_fail(EAGAIN,
			  "The connection has its share of reads and writes outstanding: wait for "
			  "WRITABLE, or raise op_budget.");
}

/* A record keeps its room, so that a steady state allocates nothing. */
static int
make_room_for_list(struct op *op, uint32_t count)
{
	struct rdmsg_iov *list;

	if (count <= RDMSG_IOV_COPIED || count <= op->long_iov_size)
		return 0;
	list = reallocarray(op->long_iov, count, sizeof(*list));
	if (list == NULL)
		return rdmsg_fail(
			ENOMEM, "There is no memory for a scatter list of %u: shorten it.", count);
	op->long_iov = list;
	op->long_iov_size = count;
	return 0;
}

static void
enqueue(struct rdmsg_worker *w, struct conn *c, struct op *op)
{
	struct conn_ops *ops = &c->ops;

	op->pin_stripe = region_own_stripe();
	for (uint32_t i = 0; i < op->iov_count; i++)
		region_pin(region_pin_count(mem_region(iov_of(op)[i].mem), op->pin_stripe));
	if (ops->first == NULL)
		ops->first = op;
	else
		ops->last->next = op;
	ops->last = op;
	if (ops->unfinished == NULL)
		ops->unfinished = op;
	if (ops->unposted == NULL)
		ops->unposted = op;
	share_take(&w->op_budget, &ops->count, 1);
	timer_wake(w, c);
}

int
op_submit(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_op *theirs,
	  enum rdmsg_opcode opcode)
{
	bool reading = opcode == RDMSG_OP_READ;
	struct op *op = w->free_ops;
	struct rdmsg_op request;
	uint64_t length;
	struct key key;
	int rc;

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
	if (rc == 0)
		rc = make_room_for_list(op, request.iov_count);
	if (rc != 0)
		return rc;

	w->free_ops = op->next;
	memset(op, 0, offsetof(struct op, long_iov));
	op->cookie = request.cookie;
	op->remote_addr = key.remote_addr + request.offset;
	op->key_addr = key.remote_addr;
	op->length = length;
	op->rkey = key.rkey;
	op->position = c->tx.head;
	op->opcode = opcode;
	op->iov_count = request.iov_count;
	if (op->iov_count > 0)
		memcpy(iov_of(op), request.iov, op->iov_count * sizeof(*request.iov));
	enqueue(w, c, op);
	return 0;
}

static void
advance(struct op *op, uint64_t bytes)
{
	const struct rdmsg_iov *iov = iov_of(op);

	op->posted += bytes;
	op->iov_offset += bytes;
	while (op->iov_index < op->iov_count && op->iov_offset >= iov[op->iov_index].length)
		op->iov_offset -= iov[op->iov_index++].length;
}

static void
list_next_pieces(struct op *op, unsigned int device, struct path_transfer *transfer)
{
	const struct rdmsg_iov *piece = iov_of(op) + op->iov_index,
			       *end = iov_of(op) + op->iov_count;
	size_t offset = op->iov_offset, left = PATH_TRANSFER_BYTES;

	transfer->count = 0;
	for (; piece < end && left > 0 && transfer->count < RDMSG_DEV_MAX_SGE;
	     piece++, offset = 0) {
		uint32_t length = RTE_MIN(piece->length - offset, left);

		if (length > 0)
			transfer->pieces[transfer->count++] =
				(struct rdmsg_sge){(uintptr_t)piece->addr + offset, length,
						   mem_region(piece->mem)->lkeys[device]};
		left -= length;
	}
}

int
op_post(struct conn *c)
{
	struct op *op = c->ops.unposted;
	struct path_transfer transfer;
	uint32_t bytes = 0;

	if (op->posted < op->length) {
		transfer.opcode = op->opcode;
		transfer.rkey = op->rkey;
		transfer.key_addr = op->key_addr;
		transfer.remote_addr = op->remote_addr + op->posted;
		list_next_pieces(op, c->path->group->device, &transfer);
		bytes = c->path->ops->transfer(c->path, &transfer);
		if (bytes == 0)
			return -EAGAIN;
		advance(op, bytes);
	} else {
		/* With nothing to move, it is done as soon as those before it are. */
		path_notify(c->path);
	}
	op->started = true;
	if (op->posted == op->length)
		c->ops.unposted = op->next;
	return (int)bytes;
}

/* Gives the first unfinished operation its status, and lets go of its memory. */
static void
finish(struct rdmsg_worker *w, struct conn *c, int status)
{
	struct worker_ctx *ctx = &w->ctx;
	struct op *op = c->ops.unfinished;

	op->status = status;
	c->ops.base += RTE_MIN(c->path->transferred - c->ops.base, op->length);
	c->ops.unfinished = op->next;
	if (c->ops.unposted == op)
		c->ops.unposted = op->next;
	/* The device may still touch this memory, so it must stay registered. */
	for (uint32_t i = 0; status != EIO && i < op->iov_count; i++)
		region_unpin(region_pin_count(mem_region(iov_of(op)[i].mem), op->pin_stripe));
	if (status == EIO)
		__atomic_fetch_add(&w->engine->stuck_pins, op->iov_count, __ATOMIC_RELAXED);
	COUNT(ctx, op_errors, status != 0);
	COUNT(ctx, reads, status == 0 && op->opcode == RDMSG_OP_READ);
	COUNT(ctx, writes, status == 0 && op->opcode == RDMSG_OP_WRITE);
	COUNT(ctx, op_bytes, status == 0 ? op->length : 0);
	event_raise(w, c, RDMSG_EVENT_DONE);
}

void
op_update(struct rdmsg_worker *w, struct conn *c)
{
	while (c->ops.unfinished != c->ops.unposted &&
	       c->path->transferred - c->ops.base >= c->ops.unfinished->length)
		finish(w, c, 0);
}

void
op_cancel_all(struct rdmsg_worker *w, struct conn *c)
{
	bool denied = c->path->denied;

	op_update(w, c);
	for (; c->ops.unfinished != NULL; denied = false) {
		if (!c->ops.unfinished->started)
			finish(w, c, ECANCELED);
		else if (c->close.quarantined != 0)
			finish(w, c, EIO);
		else
			finish(w, c, denied ? EACCES : ECONNABORTED);
	}
}

void
op_rewind(struct rdmsg_worker *w, struct conn *c, uint32_t arrived)
{
	op_update(w, c);
	/*
	 * A later message arrived, so the operation had ended well and only its completion was
	 * lost. It must not run again, since the peer may have reused the memory.
	 */
	while (c->ops.unfinished != NULL && count_after(arrived, c->ops.unfinished->position))
		finish(w, c, 0);
	for (struct op *op = c->ops.unfinished; op != NULL; op = op->next) {
		op->posted = op->iov_offset = op->iov_index = 0;
		if (op == c->ops.unfinished)
			advance(op, c->path->transferred - c->ops.base);
	}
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
	share_return(&w->op_budget, &c->ops.count, 1);
	if (c->ops.owes_writable) {
		c->ops.owes_writable = false;
		event_raise(w, c, RDMSG_EVENT_WRITABLE);
	}
	return c->ops.first != c->ops.unfinished;
}
