/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's state, which only its owner touches. */
#ifndef RDMSG_MSG_WORKER_H
#define RDMSG_MSG_WORKER_H

#include "msg/core/conn.h"
#include "msg/core/engine.h"
#include "util/share.h"

#define HANDLE_NONE UINT64_MAX
#define MAX_DROP_REASONS 17
#define PROBE_SLOTS 32 /* connections beyond max_conns, in an engine with several devices */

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

/* A worker's part of one device. */
struct worker_device {
	/* worker/groups.c */
	struct path_group *group; /* or NULL */
	struct path_group *dead_group; /* destroyed; freed once the device is closed */
	bool has_failed; /* the group has, and its connections have been told */
	uint32_t closes, port_downs; /* the device's, as last seen */
	uint64_t retry_ns, backoff_ns; /* of making a group */
	uint64_t *counted; /* the group's counters, as last added to the worker's */
	/* close/close.c */
	bool is_unclean; /* the device has kept one of the group's QPs */
	/* conn/path.c */
	uint32_t paths; /* that connections have */
	uint32_t conns; /* whose present path is one, other than probes */
};

struct rdmsg_worker {
	void *owner; /* its thread's pointer, or NULL */
	struct rdmsg *engine;
	struct path_group *group; /* the list to poll: the only one, or else those with paths */
	struct conn *conns;
	uint32_t tx_ring_mask;
	uint32_t failure; /* a reason, once the worker is dead */
	bool failure_due; /* its event */
	bool cmd_unsent;
	uint64_t next_tick_ns;
	uint32_t ticks; /* that it has taken */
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
	bool wrong_thread_logged;
	bool told_of_no_resume;
	bool has_rpc; /* lib/rpc's to write */

	struct worker_device devices[RDMSG_MAX_DEVICES];
	/* The rest of this block is for an engine with several devices. */
	uint64_t groups_due_ns; /* when one has to be made or destroyed */
	uint64_t *device_counters; /* as of the last tick */
	struct conn_choice *choices;
	struct health_table *health;
	struct list free_probes;
	uint32_t probes[3]; /* by enum probe_kind */
	uint64_t longest_probe_wait_ns; /* of a background probe, for a slot */
	uint64_t longest_probe_wait_seen_ns;
	uint64_t next_balance_ns;
	struct log_limit path_log_limit;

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

/* Any thread. Both write an empty text for a connection that has had no path. */
void conn_describe_device(const struct rdmsg_worker *w, uint32_t index,
			  char name[RDMSG_DEVICE_NAME_MAX]);
void conn_describe_why(const struct rdmsg_worker *w, uint32_t index, char *why, size_t size);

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

static inline struct conn_choice *
choice_of(const struct rdmsg_worker *w, const struct conn *c)
{
	return &w->choices[c - w->conns];
}

/* Why the worker cannot start a path on the device, or 0. */
static inline enum rdmsg_reason
worker_device_fault(const struct rdmsg_worker *w, unsigned int device)
{
	const struct path_group *group = w->devices[device].group;

	if (group == NULL || group->failure != 0 || device_is_dead(w->engine, device))
		return RDMSG_REASON_DEVICE_FAILED;
	return __atomic_load_n(&w->engine->devices[device].is_down, __ATOMIC_RELAXED)
		       ? RDMSG_REASON_PORT_DOWN
		       : 0;
}

#define FOR_EACH_CONN(c, w) \
	for (struct conn * (c) = (w)->conns; (c) < (w)->conns + (w)->ctx.limits.max_conns; (c)++)

#endif
