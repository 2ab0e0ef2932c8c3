/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads, writes and wrapped sends, each with memory of its own. As soon as an application may reuse
 * an area it scribbles on it, and the scribble must still be there at the end of the run.
 */
#include "kit/pool.h"
#include "msg/core/worker.h"
#include "msg/memory/memory.h"
#include "sim/random/run.h"

#define MAX_TRANSFERS 96
#define MAX_PIECES (RDMSG_IOV_COPIED + 3)
#define MARGIN 8 /* around each piece, where nothing may land */
#define LONG_TRANSFER 140000 /* more than one work request takes */
#define MANY_PACKETS 20000 /* bytes */
#define WRAP_DATA_ROOM 128

struct area {
	const struct test_node *node;
	struct rdmsg_mem *mem;
	size_t size;
	uint8_t *bytes, *before, *after; /* it, and what it holds on either side of a success */
	uint8_t *block; /* from malloc(): those three, or while the library has it, two */
	bool reused;
	bool was_before, was_after; /* when it was reused */
};

struct transfer {
	struct session *session;
	struct test_link *link, *target; /* a wrapped send has no target */
	unsigned int index; /* among the link's operations */
	struct area local, remote;
	struct rdmsg_iov pieces[MAX_PIECES];
	unsigned int piece_count;
	struct rdmsg_key key;
	bool writing, started, told, done, broken_off, revoked;
	bool in_socket; /* its connection has closed, and the target may yet read it */
};

static struct transfer transfers[MAX_TRANSFERS];
static unsigned int transfer_count;
static struct rte_mempool *wrap_pool;

#define FOR_EACH_TRANSFER(t) \
	for (struct transfer * (t) = transfers; (t) < transfers + transfer_count; (t)++)

/* Only a device in trouble may refuse. */
static bool
succeeded(int rc, const struct test_node *node)
{
	if (rc != 0 &&
	    !(host_of(node)->allowed_reasons & (REASON(SETUP_FAILED) | REASON(DEVICE_FAILED))))
		fail_msg("%s", rdmsg_last_error());
	return rc == 0;
}

static bool
area_open(struct area *area, const struct test_node *node, size_t size, bool read_only)
{
	uint64_t state = roll(UINT64_MAX);

	size = RTE_ALIGN_CEIL(size, sizeof(state));
	*area = (struct area){.node = node, .size = size, .block = test_resize(NULL, 3 * size)};
	area->bytes = area->block;
	for (size_t i = 0; i < size / sizeof(state); i++)
		((uint64_t *)area->bytes)[i] = test_random(&state);
	area->before = memcpy(area->bytes + size, area->bytes, size);
	area->after = memcpy(area->before + size, area->bytes, size);
	return succeeded(rdmsg_mem_register(node->engine, area->bytes, size,
					    read_only ? RDMSG_MEM_READ_ONLY : 0, &area->mem),
			 node);
}

/* For when the library is about to free them. */
static void
area_keep_bytes(struct area *area)
{
	area->bytes = memmove(area->block, area->bytes, area->size);
}

static bool
area_deregister(struct area *area)
{
	int rc;

	area_keep_bytes(area);
	rc = rdmsg_mem_deregister(area->mem);
	assert_int_not_equal(rc, -EBUSY);
	area->mem = NULL;
	return succeeded(rc, area->node);
}

/* Swaps it for memory of the library's, which a peer on shm maps. */
static bool
area_allocate(struct area *area, unsigned int access)
{
	void *bytes;

	if (!area_deregister(area) ||
	    !succeeded(rdmsg_mem_alloc(area->node->engine, area->size, access, &bytes, &area->mem),
		       area->node))
		return false;
	area->bytes = memcpy(bytes, area->block, area->size);
	return true;
}

static bool
is_before(const struct area *area)
{
	return area->reused ? area->was_before : memcmp(area->bytes, area->before, area->size) == 0;
}

static bool
is_after(const struct area *area)
{
	return area->reused ? area->was_after : memcmp(area->bytes, area->after, area->size) == 0;
}

static void
area_reuse(struct area *area)
{
	if (area->reused)
		return;
	area->was_before = is_before(area);
	area->was_after = is_after(area);
	area->reused = true;
	memset(area->bytes, 0xa5, area->size);
	memset(area->after, 0xa5, area->size);
}

static void
area_close(const struct transfer *t, struct area *area)
{
	if (area->reused && memcmp(area->bytes, area->after, area->size) != 0)
		fail_msg("Memory of transfer %td changed after it was reused", t - transfers);
	total_add("memory", "areas_reused", area->reused);
	free(area->block);
}

static struct transfer *
transfer_add(struct session *session, struct test_link *link)
{
	transfers[transfer_count] = (struct transfer){.session = session, .link = link};
	return &transfers[transfer_count++];
}

/* The pieces lie in the local area from its end to its start. */
static void
scatter(struct transfer *t, uint8_t *remote_after, size_t length)
{
	size_t at = t->local.size;

	for (unsigned int i = 0; i < t->piece_count; i++) {
		size_t part = i + 1 == t->piece_count ? length : one_in(6) ? 0 : roll(length + 1);

		at -= MARGIN + part;
		t->pieces[i] = (struct rdmsg_iov){t->local.mem, t->local.bytes + at, part};
		if (t->writing)
			memcpy(remote_after, t->local.bytes + at, part);
		else
			memcpy(t->local.after + at, remote_after, part);
		remote_after += part;
		length -= part;
	}
}

/* A NIC carries out a repeated read again, and its resend may have overtaken it. */
static bool
may_come_again(const struct transfer *t)
{
	return transport == ON_SIM && !t->writing &&
	       (t->session->allowed_reasons & REASON(RETRY_EXCEEDED));
}

static bool
revoke_key(struct transfer *t)
{
	bool dead;

	if (t->remote.mem == NULL || t->remote.node->engine == NULL || t->revoked)
		return false;
	SAY("transfer %td is revoked", t - transfers);
	t->revoked = true;
	/* The target's device fails the QP on which it refuses a key. */
	if (!t->done || t->in_socket) {
		world_allow_on(t->target->node->host, "unexpected_flushes");
		t->session->revoked_ops++;
		sessions_step();
	} else if ((t->broken_off && transport < ON_SHM) || may_come_again(t)) {
		t->session->may_refuse_late[t->target == t->session->ends[1]] = true;
	}
	dead = one_in(2) ? area_deregister(&t->remote)
			 : succeeded(rdmsg_mem_revoke(t->remote.mem, &t->key), t->remote.node);
	if (dead)
		area_reuse(&t->remote);
	return true;
}

static size_t
draw_length(void)
{
	if (transport != ON_SIM && one_in(3))
		return one_in(2) ? roll(MANY_PACKETS) : 256 * roll(MANY_PACKETS / 256);
	return one_in(200) ? LONG_TRANSFER : PICK(size_t, 0, 1, 64, 300, 300, 1500);
}

bool
transfer_start(struct session *session, struct test_link *link, bool writing)
{
	struct test_link *target = session->ends[link == session->ends[0]];
	size_t length = draw_length();
	size_t offset = roll(MARGIN), reach = offset + length + 1;
	unsigned int access = writing ? RDMSG_EXPORT_WRITE : RDMSG_EXPORT_READ;
	struct rdmsg_op op = {.offset = offset, .cookie = transfer_count};
	struct transfer *t;
	int rc;

	if (transfer_count == MAX_TRANSFERS || target->node->engine == NULL || link->ops_blocked)
		return false;
	t = transfer_add(session, link);
	t->target = target;
	t->writing = writing;
	t->piece_count = roll(MAX_PIECES) + (length > 0);
	if (!area_open(&t->local, link->node, length + (MAX_PIECES + 1) * MARGIN, writing) ||
	    !area_open(&t->remote, target->node, reach + 2 * MARGIN, !writing))
		return false;
	if (transport == ON_SHM && one_in(2)) {
		access |= RDMSG_EXPORT_READ;
		op.offset += MARGIN;
		if (!area_allocate(&t->remote, access))
			return false;
		rc = rdmsg_mem_export(t->remote.mem, t->remote.bytes, t->remote.size, access,
				      &t->key);
	} else {
		rc = rdmsg_mem_export(t->remote.mem, t->remote.bytes + MARGIN, reach, access,
				      &t->key);
	}
	if (!succeeded(rc, target->node))
		return false;
	scatter(t, t->remote.after + MARGIN + offset, length);
	op.iov = t->pieces;
	op.iov_count = t->piece_count;
	op.key = &t->key;
	t->index = link->ops_started;
	rc = (writing ? test_link_write : test_link_read)(link, op);
	assert_true(rc == 0 || rc == -EAGAIN || rc == -EPIPE);
	t->started = rc == 0;
	total_add("memory", "operations_put_off", rc == -EAGAIN);
	SAY("transfer %td: %s of %zu bytes in %u pieces gives %d", t - transfers,
	    writing ? "write" : "read", length, t->piece_count, rc);
	return t->started;
}

bool
transfer_revoke(void)
{
	uint64_t back = roll(RTE_MIN(transfer_count, 3u));
	struct transfer *t;

	if (transfer_count == 0)
		return false;
	t = &transfers[transfer_count - 1 - back];
	return t->started && revoke_key(t);
}

static void
assert_moved(const struct transfer *t)
{
	if (!is_after(&t->local) || !is_after(&t->remote))
		fail_msg("The data of transfer %td is not in place", t - transfers);
}

static void
on_done(struct transfer *t, unsigned int status)
{
	SAY("transfer %td is done, with status %u", t - transfers, status);
	t->done = true;
	t->broken_off = status == ECONNABORTED;
	t->in_socket = transport == ON_TCP && t->broken_off;
	t->session->revoked_ops -= t->revoked && !t->in_socket;
	total_add("done", status == 0 ? "success" : strerrorname_np(status), 1);
	if (status == 0) {
		assert_moved(t);
		area_reuse(&t->remote);
		total_add("done", "success_after_a_resume", t->link->resumes > 0);
	} else if (status == ECANCELED) {
		assert_true(is_before(&t->local) && is_before(&t->remote) && !t->told);
	} else if (status == EIO) {
		assert_true(host_of(t->link->node)->damaged);
		return;
	} else if (status != ECONNABORTED) {
		assert_int_equal(status, EACCES);
		assert_true(t->revoked || (t->session->allowed_reasons & REASON(ACCESS_DENIED)) ||
			    t->target->node->engine == NULL);
	}
	area_reuse(&t->local);
	if (one_in(2))
		area_deregister(&t->local);
}

void
transfers_on_message(struct test_link *link)
{
	FOR_EACH_TRANSFER(t)
	{
		if (t->target != link || !t->started || t->told ||
		    (link->received <= t->link->ops[t->index].position && link->finished.type == 0))
			continue;
		SAY("transfer %td is known to its target", t - transfers);
		t->told = true;
		assert_moved(t);
		area_reuse(&t->remote);
		total_add("memory", "reused_before_done", !t->done);
	}
}

void
transfers_on_event(struct test_link *link, const struct rdmsg_event *event)
{
	if (event->type == RDMSG_EVENT_FINISHED)
		transfers_on_message(link);
	else if (event->type == RDMSG_EVENT_DONE)
		on_done(&transfers[event->done.cookie], event->done.status);
}

static void
on_unwrapped(void *arg)
{
	struct transfer *t = arg;

	assert_false(t->done);
	t->done = true;
	assert_true(is_after(&t->local));
	area_reuse(&t->local);
	total_add("memory", "wrapped_and_freed", 1);
}

bool
transfer_send_wrapped(struct session *session, struct test_link *link)
{
	uint32_t length = roll(query(link).max_message + 1);
	struct rte_mbuf *msg;
	struct transfer *t;

	if (transfer_count == MAX_TRANSFERS || link->blocked)
		return false;
	t = transfer_add(session, link);
	if (!area_open(&t->local, link->node, length + 1, true))
		return false;
	test_message_fill(t->local.bytes, link->tx_key + link->sent, length);
	memcpy(t->local.after, t->local.bytes, length);
	if (wrap_pool == NULL)
		wrap_pool = test_strict_pool_create(2 * MAX_TRANSFERS, WRAP_DATA_ROOM);
	msg = rdmsg_mem_wrap(t->local.mem, wrap_pool, t->local.bytes, length, on_unwrapped, t);
	assert_non_null(msg);
	t->started = true;
	if (test_link_send(link, &msg, 1) == 0)
		rte_pktmbuf_free(msg);
	return true;
}

/* The engine lets go of an operation's memory before the application polls its DONE. */
static uint64_t
pins_due(const struct transfer *t)
{
	const struct conn *c;

	if (!t->started || t->done)
		return 0;
	if (t->target == NULL)
		return 1;
	c = conn_by_handle(t->link->node->worker, t->link->conn);
	for (const struct op *op = c->ops.unfinished; op != NULL; op = op->next)
		if (&transfers[op->cookie] == t)
			return t->piece_count;
	return 0;
}

void
transfers_check_pins(const struct test_node *node)
{
	FOR_EACH_TRANSFER(t)
	{
		if (t->link->node != node || t->local.mem == NULL || host_of(node)->damaged)
			continue;
		assert_int_equal(region_pins(mem_region(t->local.mem)), pins_due(t));
	}
}

bool
transfer_deregister(void)
{
	struct transfer *t = &transfers[roll(transfer_count)];

	if (transfer_count == 0 || t->local.mem == NULL || t->link->node->engine == NULL ||
	    host_of(t->link->node)->damaged)
		return false;
	if (t->link->node->worker != NULL && pins_due(t) > 0) {
		assert_int_equal(rdmsg_mem_deregister(t->local.mem), -EBUSY);
		total_add("memory", "found_busy", 1);
	} else if (area_deregister(&t->local)) {
		area_reuse(&t->local);
	}
	return true;
}

void
transfers_before_stop(const struct host *host)
{
	FOR_EACH_TRANSFER(t)
	{
		if (t->remote.node != NULL && host_of(t->remote.node) == host)
			area_keep_bytes(&t->remote);
	}
}

void
transfers_close(void)
{
	FOR_EACH_TRANSFER(t)
	{
		assert_true(t->target != NULL || t->done == t->started);
		area_close(t, &t->local);
		area_close(t, &t->remote);
	}
	transfer_count = 0;
	assert_true(wrap_pool == NULL || rte_mempool_full(wrap_pool));
	rte_mempool_free(wrap_pool);
	wrap_pool = NULL;
}
