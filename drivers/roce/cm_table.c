/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's ids, kept by state, by their numbers and by when they are due. */
#include <errno.h>
#include <sys/timerfd.h>

#include "cm.h"

static void
join_state(struct cm_id *id, enum cm_state state)
{
	id->state = state;
	TAILQ_INSERT_TAIL(&cm_of(id)->states[state], id, in_state);
	cm_of(id)->state_counts[state]++;
}

static void
stop_timer(struct cm_id *id)
{
	if (id->timer != NULL)
		TAILQ_REMOVE(id->timer, id, in_timer);
	id->timer = NULL;
}

static void
leave_state(struct cm_id *id)
{
	stop_timer(id);
	TAILQ_REMOVE(&cm_of(id)->states[id->state], id, in_state);
	cm_of(id)->state_counts[id->state]--;
}

struct cm_id *
cm_id_create(struct roce_cm *cm)
{
	struct cm_id *id = calloc(1, sizeof(*id));

	if (id == NULL) {
		rdmsg_error_set(ENOMEM, "There is no memory for another connection: free some.");
		return NULL;
	}
	id->base.dev = &cm->dev->base;
	join_state(id, CM_NEW);
	return id;
}

static void
cm_index_clear(struct cm_id *id, enum cm_index index)
{
	if (id->index[index].listed)
		LIST_REMOVE(id, index[index].link);
	id->index[index].listed = false;
}

void
cm_id_free(struct cm_id *id)
{
	for (enum cm_index index = 0; index < CM_INDEX_COUNT; index++)
		cm_index_clear(id, index);
	leave_state(id);
	free(id);
}

void
cm_id_move(struct cm_id *id, enum cm_state state)
{
	leave_state(id);
	join_state(id, state);
	if (state >= CM_STALE)
		cm_index_clear(id, CM_BY_PEER_QP);
}

static unsigned int
bucket_of(const struct roce_cm *cm, uint64_t key)
{
	return key * cm->hash_factor >> (64 - CM_BUCKET_BITS);
}

void
cm_index_set(struct cm_id *id, enum cm_index index, uint64_t key)
{
	struct roce_cm *cm = cm_of(id);

	cm_index_clear(id, index);
	id->index[index].key = key;
	id->index[index].listed = true;
	LIST_INSERT_HEAD(&cm->buckets[index][bucket_of(cm, key)], id, index[index].link);
}

struct cm_id *
cm_find(struct roce_cm *cm, enum cm_index index, uint64_t key)
{
	struct cm_id *id = LIST_FIRST(&cm->buckets[index][bucket_of(cm, key)]);

	while (id != NULL && id->index[index].key != key)
		id = LIST_NEXT(id, index[index].link);
	return id;
}

void
cm_timer_start(struct cm_id *id, unsigned int time)
{
	struct roce_cm *cm = cm_of(id);

	stop_timer(id);
	id->due_ns = cm_now(cm) + cm_time_ns(time);
	id->timer = &cm->timers[time];
	TAILQ_INSERT_TAIL(id->timer, id, in_timer);
	if (id->due_ns < cm->armed_for_ns)
		cm_timer_arm(cm);
}

static struct cm_id *
next_due(const struct roce_cm *cm)
{
	struct cm_id *next = NULL;

	for (unsigned int time = 0; time < CM_TIMES; time++) {
		struct cm_id *first = TAILQ_FIRST(&cm->timers[time]);

		if (first != NULL && (next == NULL || first->due_ns < next->due_ns))
			next = first;
	}
	return next;
}

struct cm_id *
cm_timer_take(struct roce_cm *cm)
{
	struct cm_id *id = next_due(cm);

	if (id == NULL || id->due_ns > cm_now(cm))
		return NULL;
	stop_timer(id);
	return id;
}

void
cm_timer_arm(struct roce_cm *cm)
{
	const struct cm_id *id = next_due(cm);
	uint64_t due_ns = id != NULL ? id->due_ns : UINT64_MAX;
	uint64_t now_ns = cm_now(cm);
	struct itimerspec once = {0};

	if (due_ns == cm->armed_for_ns && (id == NULL || now_ns < cm->rearm_ns))
		return;
	if (id != NULL) {
		uint64_t delay_ns = due_ns > now_ns ? due_ns - now_ns : 1;

		once.it_value.tv_sec = (time_t)(delay_ns / RDMSG_SECOND);
		once.it_value.tv_nsec = (long)(delay_ns % RDMSG_SECOND);
		/* The kernel's clock may run ahead of the device's, and then it expires early. */
		cm->rearm_ns = now_ns + delay_ns / 2;
	}
	cm->armed_for_ns = due_ns;
	timerfd_settime(cm->timer_fd, 0, &once, NULL);
}
