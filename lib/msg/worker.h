/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's state, which only its owner touches, and the calls between the engine's files. */
#ifndef RDMSG_MSG_WORKER_H
#define RDMSG_MSG_WORKER_H

#include <pthread.h>

#include "msg/conn.h"
#include "msg/control/mailbox.h"
#include "msg/counters.h"
#include "msg/plan.h"
#include "msg/watch/view.h"

#define POLL_BATCH 32 /* completions from each CQ in one poll */
#define TICK_SHIFT 20 /* a tick is about a millisecond */
#define TIMER_SLOTS 256

/* A handle is a generation, the worker's id and an index. */
#define HANDLE_INDEX_MASK ((1u << TAG_WORKER_SHIFT) - 1)
#define HANDLE_GENERATION_SHIFT 32
#define HANDLE_NONE UINT64_MAX

/*
 * A wr_id is never a pointer, and never 0:
 *   send:     kind:4  connection:18  generation:26  position in the send queue:16
 *   receive:  kind:4  generation:36  slot:24
 */
#define WR_KIND_SHIFT 60
#define WR_KIND_SEND UINT64_C(0x5)
#define WR_KIND_RECV UINT64_C(0xa)
#define WR_CONN_SHIFT 42
#define WR_CONN_MASK ((1u << 18) - 1)
#define WR_GENERATION_MASK ((1u << 26) - 1)
#define WR_POSITION_BITS 16
#define WR_POSITION_MASK ((1u << WR_POSITION_BITS) - 1)
#define WR_SLOT_BITS 24
#define WR_SLOT_MASK ((1u << WR_SLOT_BITS) - 1)

/* What a posted receive holds. */
struct recv_slot {
	uint64_t wr_id;
	struct rte_mbuf *mbuf; /* NULL while it is free */
	struct recv_queue *queue;
};

/* An mbuf's fields from data_off to ol_flags. */
typedef uint64_t mbuf_rearm __attribute__((vector_size(16)));

/* The receive mbufs that a worker has, other than those that hold messages. */
struct recv_stock {
	mbuf_rearm rearm; /* of a fresh mbuf of the pool */
	struct rte_mempool *pool;
	struct recv_slot *slots;
	uint32_t *free_slots;
	uint32_t lkey;
	bool has_one_key; /* which is lkey */
	uint32_t slot_count;
	uint32_t slot_mask; /* any index under it can be read: slots past the count stay free */
	uint32_t free_count;
	struct rte_mbuf **spares; /* in hand: set aside, or about to be posted again */
	uint32_t spare_count;
	uint32_t spares_reserved;
	uint32_t unpack_lacks; /* of the spares that should be set aside for unpacking */
	uint32_t lost; /* taken by completions that did not say which */
	struct recv_queue srq;
};

struct rdmsg_listener {
	struct list link;
	struct rdmsg_worker *worker;
	uint32_t number;
	char address[RDMSG_ADDRESS_SIZE];
};

#define MAX_DROP_REASONS 17

/* A count of packets that a layer above has dropped, for telemetry. */
struct drop_reason {
	char name[32];
	const uint64_t *count;
};

struct rdmsg_worker {
	struct rdmsg *engine;
	const struct rdmsg_dev_ops *ops;
	const struct rdmsg_queue_ops *queues;
	__typeof__(rdmsg_post_small) *post_small;
	struct rdmsg_lane *lane;
	struct conn *conns;
	struct conn **by_qp;
	uint32_t by_qp_mask;
	uint32_t tx_ring_mask;
	uint32_t free_ring_count;
	uint32_t max_sge;
	uint32_t max_inline;
	uint32_t longest_bypass; /* see tx_burst.c */
	uint32_t slot_lkey;
	uint32_t data_sends; /* outstanding */
	uint32_t awaited; /* connections with a signalled send outstanding */
	uint32_t failure; /* a reason, once the worker is dead */
	bool failure_due; /* its event */
	bool ticked; /* in this poll */
	struct limits limits;

	uint64_t tick_ns; /* the clock, as of the last tick */
	uint64_t next_tick_ns;
	uint64_t
		polled_ns; /* a clock for deadlines, which long gaps between polls hardly advance */
	struct epoch epoch;
	struct recv_stock stock;
	struct rte_mempool *tx_pool;
	struct region_index regions;
	uint64_t published; /* this worker's share of the engine's in-flight counter */

	struct op *free_ops;
	uint32_t ops_held;
	uint32_t rx_budget_free;
	uint32_t busy_conns;
	uint32_t grant_budget_free;
	uint32_t grant_reserve_free;

	struct list rx_ready;
	struct list tx_ready;
	struct list credits_due;
	struct list grant_queue;
	struct list short_grant_queue; /* those of grant_queue that the reserve could serve */
	struct list eventful;
	struct list timers_due;
	struct list slow;
	struct list retired; /* the epoch list, oldest first */
	struct mailbox mailbox;
	bool order_unsent;
	bool owned;
	pthread_t owner;

	struct counters counters;
	struct rdmsg_wc wcs[POLL_BATCH]; /* blank between polls */

	uint16_t id;
	uint32_t generation;
	uint32_t listener_numbers;
	uint32_t requests; /* seen */
	uint32_t free_count;
	struct list free_conns;
	struct list listeners;
	struct list engine_link;
	struct sleeper *sleeper;
	uint64_t sleep_ns; /* that it was last armed for, since the last tick */
	struct op *op_memory;
	struct conn **by_link;
	struct rte_mbuf **tx_rings;
	struct conn_frames *frames; /* the rings to lend follow them, in the same region */
	size_t frame_bytes; /* of both */
	struct send_slot *send_rings;
	struct send_slot **free_rings;
	struct region *slot_region;
	struct cm_cmd unsent_order;
	struct log_limit log_limit;
	struct log_limit history_log_limit;
	uint32_t unlogged_failures;
	struct conn_view *views;
	unsigned int pools_held;
	bool attached;
	struct list timers[TIMER_SLOTS];
	unsigned int drop_reason_count; /* its release publishes a new one */
	struct drop_reason drop_reasons[MAX_DROP_REASONS];
} __rte_cache_aligned;

#define COUNT(w, counter, n) rdmsg_count(&(w)->counters.counter, n)
#define UNCOUNT(w, counter, n) rdmsg_count(&(w)->counters.counter, -(uint64_t)(n))

/* For what a peer or a device can cause. */
#define WORKER_LOG(w, level, format, ...) \
	do { \
		if (log_limit_allows(&(w)->log_limit, (w)->tick_ns)) \
			MSG_LOG(level, "Worker %u: " format, (w)->id, ##__VA_ARGS__); \
	} while (0)

#define ASSERT_OWNER(w) RDMSG_ASSERT(!(w)->owned || pthread_equal((w)->owner, pthread_self()))

static inline struct conn *
conn_by_handle(const struct rdmsg_worker *w, rdmsg_conn_t handle)
{
	uint32_t index = handle & HANDLE_INDEX_MASK;

	if (unlikely(index >= w->limits.max_conns || w->conns[index].handle != handle))
		return NULL;
	return &w->conns[index];
}

static inline struct conn_view *
view_of(const struct rdmsg_worker *w, const struct conn *c)
{
	return &w->views[c->handle & HANDLE_INDEX_MASK];
}

static inline struct conn **
qp_bucket(const struct rdmsg_worker *w, uint32_t qp_num)
{
	return &w->by_qp[(uint32_t)((qp_num * UINT64_C(0x9e3779b97f4a7c15)) >> 40) & w->by_qp_mask];
}

static inline struct conn *
conn_by_qp(const struct rdmsg_worker *w, uint32_t qp_num)
{
	struct conn *c = *qp_bucket(w, qp_num);

	while (c != NULL && unlikely(c->qp_num != qp_num))
		c = c->next_by_qp;
	return c;
}

/* worker.c */
void worker_free(struct rdmsg_worker *w);
void worker_fail(struct rdmsg_worker *w, enum rdmsg_reason reason);
int worker_check_alive(const struct rdmsg_worker *w);

/* conn.c */
struct conn *conn_alloc(struct rdmsg_worker *w);
/* Starts afresh all that belongs to one QP. */
void conn_reset_for_qp(struct rdmsg_worker *w, struct conn *c);
void conn_free(struct rdmsg_worker *w, struct conn *c);
/* For control calls: NULL, with the sentence left, if the handle is stale. */
struct conn *conn_find(const struct rdmsg_worker *w, rdmsg_conn_t handle);
uint64_t conn_new_tag(struct rdmsg_worker *w, const struct conn *c);
uint64_t conn_delivered(const struct conn *c);
enum rdmsg_conn_state conn_public_state(const struct conn *c);
struct stall conn_stall(const struct rdmsg_worker *w, const struct conn *c);

/* describe.c. Both take the index of rdmsg_counter_describe(), on any thread. */
bool counter_is_gauge(unsigned int index);
uint64_t counter_value(const struct rdmsg_worker *w, unsigned int index);

/* event.c */
void event_raise(struct rdmsg_worker *w, struct conn *c, enum rdmsg_event_type type);
/* Returns whether it was waiting. */
bool event_withdraw(struct conn *c, enum rdmsg_event_type type);
/* Raises FINISHED and CLOSED if they were only waiting for the queue to empty. */
void event_settle(struct rdmsg_worker *w, struct conn *c);
unsigned int event_collect(struct rdmsg_worker *w, struct rdmsg_event *events, unsigned int max);

/* mailbox.c. One order may follow each mailbox_ready() that returned true. */
bool mailbox_ready(struct rdmsg_worker *w);
void mailbox_send(struct rdmsg_worker *w, const struct cm_cmd *order);
void mailbox_serve(struct rdmsg_worker *w);
/* Lets the control thread pass over a worker that could take no connection. */
void mailbox_publish_room(struct rdmsg_worker *w);

/* setup.c */
void setup_on_request(struct rdmsg_worker *w, const struct cm_event *notice);
void setup_on_notice(struct rdmsg_worker *w, struct conn *c, const struct cm_event *notice);
void setup_step(struct rdmsg_worker *w, struct conn *c);
void setup_complete(struct rdmsg_worker *w, struct conn *c);
void setup_release_link(struct rdmsg_worker *w, struct conn *c);

static inline void
conn_queue_step(struct rdmsg_worker *w, struct conn *c, enum conn_state state)
{
	c->state = state;
	list_remove(&c->step_link);
	list_append(&w->slow, &c->step_link);
}

/* teardown.c. The first reason is kept, unless that one let the connection go on. */
void conn_end(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code);
void conn_end_protocol(struct rdmsg_worker *w, struct conn *c, const char *what);
void conn_linger(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code);
void conn_end_if_finished(struct rdmsg_worker *w, struct conn *c);
void teardown_step(struct rdmsg_worker *w, struct conn *c);
void teardown_check_drained(struct rdmsg_worker *w, struct conn *c);
void teardown_visit(struct rdmsg_worker *w, struct conn *c);
void teardown_pass_epochs(struct rdmsg_worker *w);
/* For a worker that will never poll again. */
void teardown_at_once(struct rdmsg_worker *w, struct conn *c);

/* poll.c. Polls both CQs and nothing else. Returns whether they held anything. */
bool poll_completions(struct rdmsg_worker *w);

/* timer.c */
/* When the next visit is due, or sooner. */
uint64_t timer_next_ns(const struct rdmsg_worker *w);
void timer_tick(struct rdmsg_worker *w, uint64_t now_ns);
void timer_visit_due(struct rdmsg_worker *w);
void timer_arm(struct rdmsg_worker *w, struct conn *c, unsigned int ticks);
void timer_set_deadline(struct rdmsg_worker *w, struct conn *c, uint64_t after_ns);
void timer_end_doze(struct rdmsg_worker *w, struct conn *c);

/* The connection has something to do, so it needs its frequent visits. */
static inline void
timer_rouse(struct rdmsg_worker *w, struct conn *c)
{
	if (unlikely(c->dozing))
		timer_end_doze(w, c);
}

/* completion.c */
void completion_failed(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_wc *wc);
void completion_is_bad(struct rdmsg_worker *w, const struct rdmsg_wc *wc);
void completion_conclude(struct rdmsg_worker *w, struct conn *c);

#endif
