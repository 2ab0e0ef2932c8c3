/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's state, which only its owner touches. */
#ifndef RDMSG_MSG_WORKER_H
#define RDMSG_MSG_WORKER_H

#include "msg/core/conn.h"
#include "msg/core/engine.h"
#include "util/share.h"

#define HANDLE_NONE UINT64_MAX
#define MAX_DROP_REASONS 17

struct rdmsg_listener {
	struct list link;
	struct rdmsg_worker *worker;
	uint32_t number; /* 0 once it is closed */
	char address[RDMSG_ADDRESS_SIZE];
};

/* A count of packets that a layer above has dropped, for telemetry. */
struct drop_reason {
	char name[32];
	const uint64_t *count;
};

struct rdmsg_worker {
	void *owner; /* its thread's pointer, or NULL */
	struct rdmsg *engine;
	struct path_group *group; /* its paths on the engine's device */
	struct conn *conns;
	uint32_t tx_ring_mask;
	uint32_t failure; /* a reason, once the worker is dead */
	bool failure_due; /* its event */
	bool cmd_unsent;
	uint64_t next_tick_ns;
	struct rte_ring *cm_events;
	struct list eventful;
	struct worker_ctx ctx;

	struct rte_mbuf **tx_rings;
	struct op *free_ops;
	struct op *op_memory;
	struct share op_budget;

	struct list free_conns;
	uint32_t free_count;
	struct list listeners;
	struct list closed_listeners; /* an event that was handed out may still name them */
	uint32_t listener_numbers;

	struct worker_mailbox *mailbox;
	struct sleeper *sleeper;
	uint64_t sleep_ns; /* that it was last armed for, since the last tick */
	struct list engine_link;
	unsigned int pools_held;
	bool trespass_logged;

	struct conn_view *views;
	struct log_limit history_log_limit;
	struct log_limit stall_log_limit;
	uint32_t unlogged_failures;
	unsigned int drop_reason_count; /* its release publishes a new one */
	struct drop_reason drop_reasons[MAX_DROP_REASONS];
} __rte_cache_aligned;

/* query.c. Fails with EPERM if another thread owns the worker. */
int worker_check_owner(const struct rdmsg_worker *w);
/* Also fails with ENODEV if it is dead. */
int worker_check_alive(const struct rdmsg_worker *w);
/* For control calls: fails with EPERM, or with ESTALE. */
int conn_find(const struct rdmsg_worker *w, rdmsg_conn_t handle, struct conn **found);
enum rdmsg_conn_state conn_public_state(const struct conn *c);
struct stall conn_stall(const struct rdmsg_worker *w, const struct conn *c);

/* describe.c. Both take the index of rdmsg_counter_describe(), on any thread. */
bool counter_is_gauge(unsigned int index);
uint64_t counter_value(const struct rdmsg_worker *w, unsigned int index);

/* The data path's check, which is one load if it holds. */
static inline bool
worker_is_bound_here(const struct rdmsg_worker *w)
{
	return likely(__atomic_load_n(&w->owner, __ATOMIC_RELAXED) == __builtin_thread_pointer());
}

static inline struct conn *
conn_by_handle(const struct rdmsg_worker *w, rdmsg_conn_t handle)
{
	uint32_t index = handle & TAG_INDEX_MASK;

	if (unlikely(index >= w->ctx.limits.max_conns || w->conns[index].handle != handle))
		return NULL;
	return &w->conns[index];
}

#define FOR_EACH_CONN(c, w) \
	for (struct conn * (c) = (w)->conns; (c) < (w)->conns + (w)->ctx.limits.max_conns; (c)++)

#endif
