/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection slots and handles, and the calls on a connection that exists. */
#include <inttypes.h>

#include "msg/rx.h"
#include "msg/sized.h"
#include "msg/tx.h"

uint64_t
conn_new_tag(struct rdmsg_worker *w, const struct conn *c)
{
	return (uint64_t)w->generation++ << HANDLE_GENERATION_SHIFT |
	       (uint64_t)w->id << TAG_WORKER_SHIFT | (uint64_t)(c - w->conns);
}

void
conn_reset_for_qp(struct rdmsg_worker *w, struct conn *c)
{
	uint32_t *const counts[] = {
		&c->tx.limit,	     &c->tx.spent,  &c->tx.returned, &c->tx.asks,
		&c->tx.grants,	     &c->sq.head,   &c->sq.tail,     &c->sq.pinned_to,
		&c->sq.signalled_to, &c->rx.spent,  &c->rx.limit,    &c->rx.told_limit,
		&c->rx.asks,	     &c->rx.grants, &c->rx.returned, &c->rx.spent_at_visit,
	};

	c->sq = (struct send_queue){
		.released_to = c->tx.tail,
		.holds = c->sq.holds & HOLD_FOR_REPLAY,
	};
	slots_use_own(w, c);
	for (size_t i = 0; i < RTE_DIM(counts); i++)
		*counts[i] = WIRE_COUNT_START;
	c->tx.segment = NULL;
	c->tx.asking = false;
	c->tx.finish_sent = false;
	c->rx.finish_ack_sent = false;
	c->resume.seen_sent = false;
	c->qp_state = RDMSG_QP_RESET;
	c->last_wqe_seen = false;
	c->dozing = false;
	c->flushed = false;
	c->peer_disconnected = false;
	c->lost_buffers = 0;
	credit_set_window(c, w->limits.min_window);
}

/* The free list must not be empty. */
struct conn *
conn_alloc(struct rdmsg_worker *w)
{
	struct conn *c = LIST_FRONT(&w->free_conns, struct conn, step_link);
	size_t index = c - w->conns;

	list_remove(&c->step_link);
	w->free_count--;
	mailbox_publish_room(w);
	memset(c, 0, sizeof(*c));
	c->handle = conn_new_tag(w, c);
	c->tx.ring = &w->tx_rings[index * (w->tx_ring_mask + 1)];
	c->rx.own_queue.owner = c;
	c->rx.queue = w->limits.srq ? &w->stock.srq : &c->rx.own_queue;
	c->tx.head = c->tx.next = c->tx.tail = c->tx.taken = WIRE_COUNT_START;
	c->rx.arrived = c->rx.taken = c->rx.told_taken = WIRE_COUNT_START;
	conn_reset_for_qp(w, c);
	timer_set_deadline(w, c, w->engine->options.connect_timeout_ns);
	COUNT(w, conns, 1);
	return c;
}

void
conn_free(struct rdmsg_worker *w, struct conn *c)
{
	credit_close(w, c);
	view_close(w, c);
	free(c->setup.addresses);
	c->setup.addresses = NULL;
	c->handle = HANDLE_NONE;
	c->state = CONN_FREE;
	UNCOUNT(w, conns, 1);
	/* So that an application which sees its last connection close sees the counter at zero. */
	tx_publish(w);
	if (c->quarantined)
		return;
	list_append(&w->free_conns, &c->step_link);
	w->free_count++;
	mailbox_publish_room(w);
}

struct conn *
conn_find(const struct rdmsg_worker *w, rdmsg_conn_t handle)
{
	struct conn *c = conn_by_handle(w, handle);

	ASSERT_OWNER(w);
	if (c == NULL)
		rdmsg_error_set(ESTALE,
				"The connection handle %#" PRIx64 " is stale, or another worker's: "
				"forget a handle at its CLOSED event.",
				handle);
	return c;
}

uint64_t
conn_delivered(const struct conn *c)
{
	return c->tx.accepted - (c->tx.head - c->tx.taken);
}

int
rdmsg_finish(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	struct conn *c = conn_find(w, conn);

	if (c == NULL)
		return -ESTALE;
	if (c->tx.finishing)
		return 0;
	if (conn_is_connecting(c))
		return rdmsg_fail(ENOTCONN, "The connection is not established yet: wait for its "
					    "CONNECTED event, or abort it.");
	if (!c->tx.open)
		return rdmsg_fail(EPIPE,
				  "The connection is ending (%s): wait for its CLOSED event.",
				  rdmsg_reason_name(c->reason));
	c->tx.open = false;
	c->tx.finishing = true;
	COUNT(w, tx_finishes, 1);
	history_note(w, c, STEP_FINISHING, 0);
	tx_pump(w, c, TX_TURN);
	return 0;
}

int
rdmsg_abort(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	struct conn *c = conn_find(w, conn);

	if (c == NULL)
		return -ESTALE;
	conn_end(w, c, RDMSG_REASON_ABORTED, 0);
	/* FINISHED would say that every message was taken. */
	if (c->rx.first != NULL)
		c->rx.peer_finished = false;
	rx_discard_queue(w, c);
	credit_close(w, c);
	event_settle(w, c);
	return 0;
}

static int
set_paused(struct rdmsg_worker *w, rdmsg_conn_t conn, bool paused)
{
	struct conn *c = conn_find(w, conn);

	if (c == NULL)
		return -ESTALE;
	if (paused && !c->rx.paused)
		c->rx.stall_since_ns = w->tick_ns;
	c->rx.paused = paused;
	timer_rouse(w, c);
	rx_update_ready(w, c);
	grant_update_queue(w, c);
	if (!paused)
		list_append(&w->credits_due, &c->credit_link);
	return 0;
}

int
rdmsg_pause(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	return set_paused(w, conn, true);
}

int
rdmsg_unpause(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	return set_paused(w, conn, false);
}

uint64_t
rdmsg_conn_user(const struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	const struct conn *c = conn_by_handle(w, conn);

	return c != NULL ? c->user : 0;
}

int
rdmsg_conn_set_user(struct rdmsg_worker *w, rdmsg_conn_t conn, uint64_t user)
{
	struct conn *c = conn_find(w, conn);

	if (c == NULL)
		return -ESTALE;
	c->user = user;
	return 0;
}

enum rdmsg_conn_state
conn_public_state(const struct conn *c)
{
	if (conn_is_connecting(c))
		return RDMSG_CONN_CONNECTING;
	if (c->resume.interrupted)
		return RDMSG_CONN_INTERRUPTED;
	/* One that lingers and can be resumed is about to be interrupted. */
	return c->state == CONN_ESTABLISHED || c->tx.open ? RDMSG_CONN_ESTABLISHED
							  : RDMSG_CONN_CLOSING;
}

struct stall
conn_stall(const struct rdmsg_worker *w, const struct conn *c)
{
	if (conn_public_state(c) == RDMSG_CONN_INTERRUPTED)
		return (struct stall){RDMSG_STALL_INTERRUPTED, w->tick_ns - c->resume.since_ns};
	if (c->tx.stall != RDMSG_STALL_NONE)
		return (struct stall){c->tx.stall, w->tick_ns - c->tx.stall_since_ns};
	if (c->tx.lacks_copies && c->tx.open)
		return (struct stall){RDMSG_STALL_POOL, w->tick_ns - c->tx.lacks_copies_since_ns};
	if (c->rx.paused || c->rx.starved)
		return (struct stall){c->rx.paused ? RDMSG_STALL_PAUSE : RDMSG_STALL_POOL,
				      w->tick_ns - c->rx.stall_since_ns};
	return (struct stall){RDMSG_STALL_NONE, 0};
}

int
rdmsg_conn_query(const struct rdmsg_worker *w, rdmsg_conn_t conn, struct rdmsg_conn_info *theirs)
{
	const struct conn *c = conn_find(w, conn);
	struct rdmsg_conn_info info;
	struct stall stall;

	if (c == NULL)
		return -ESTALE;
	stall = conn_stall(w, c);
	info = (struct rdmsg_conn_info){
		.state = conn_public_state(c),
		.stall = stall.cause,
		.stall_ns = stall.ns,
		.resumable = c->resume.agreed,
		.peer_incarnation = c->setup.peer_incarnation,
		.max_message = c->tx.max_message,
		.fragment_size = c->tx.fragment_size,
		.tx_mbufs = c->tx.mbufs,
		.tx_credits = tx_credits(c),
		.rx_window = c->rx.window,
		.peer_worker = c->setup.peer_worker,
		.accepted = c->tx.accepted,
		.delivered = conn_delivered(c),
		.received = c->rx.received,
	};
	memcpy(info.local_address, c->setup.local, sizeof(info.local_address));
	memcpy(info.peer_address, c->setup.peer, sizeof(info.peer_address));
	SIZED_EXPORT(rdmsg_conn_info, theirs, &info);
	return 0;
}
