/* SPDX-License-Identifier: BSD-3-Clause */
/* Reaches into the engine, so that the cases need not. */
#include <stdio.h>

#include "kit/internals.h"
#include "kit/test.h"
#include "msg/watch/history.h"
#include "msg/worker/worker.h"
#include "rc/rc.h"
#include "secure/group.h"

struct rdmsg_dev *
engine_device(const struct rdmsg *engine)
{
	return engine->regions.devs[0];
}

unsigned int
engine_id(const struct test_node *node)
{
	return node->engine->id;
}

uint32_t
engine_min_window(const struct rdmsg *engine)
{
	return engine->options.min_window;
}

uint32_t
worker_min_window(const struct rdmsg_worker *w)
{
	return w->ctx.limits.min_window;
}

uint64_t
worker_polled_ns(const struct rdmsg_worker *w)
{
	return w->ctx.polled_ns;
}

uint64_t
worker_sends(const struct rdmsg_worker *w)
{
	return w != NULL ? w->ctx.counters.tx_sends : 0;
}

int
worker_timer_fd(const struct rdmsg_worker *w)
{
	return w->sleeper->timer_fd;
}

bool
worker_has_messages(const struct rdmsg_worker *w)
{
	return !list_is_empty(&w->ctx.readable);
}

void
worker_lose_device(struct rdmsg_worker *w)
{
	w->group->ops->event(w->group, RDMSG_DEV_DEVICE_FATAL, 0, 0);
}

struct conn *
conn_of(const struct test_link *link)
{
	struct conn *c = conn_by_handle(link->node->worker, link->conn);

	assert_non_null(c);
	return c;
}

struct path *
carrier_of(const struct test_link *link)
{
	struct path *path = conn_of(link)->path;

	return path->ops == &secure_transport ? secure_path_of(path)->inner : path;
}

struct rc_path *
rc_of(const struct test_link *link)
{
	return rc_path_of(carrier_of(link));
}

struct rc_group *
worker_rc_group(const struct rdmsg_worker *w)
{
	struct path_group *group = w->group;

	return rc_group_of(group->ops == &secure_transport ? secure_group_of(group)->inner : group);
}

size_t
conn_struct_size(void)
{
	return sizeof(struct conn) + sizeof(struct rc_path);
}

void
conn_rename(const struct test_link *link, const char *address)
{
	struct conn *c = conn_of(link);

	snprintf(c->setup.local, sizeof(c->setup.local), "%s", address);
	snprintf(c->setup.peer, sizeof(c->setup.peer), "%s", address);
	history_note(link->node->worker, c, STEP_RESOLVED, 0);
}

enum send_slots
conn_send_slots(const struct test_link *link)
{
	uint32_t size = rc_of(link)->sq.size;

	if (size == OWN_SLOTS)
		return SEND_SLOTS_OWN;
	assert_int_equal(size, link->node->worker->ctx.limits.send_queue);
	return SEND_SLOTS_FULL;
}

uint32_t
conn_sends_outstanding(const struct test_link *link)
{
	return rc_of(link)->sq.head - rc_of(link)->sq.tail;
}

unsigned int
worker_free_send_rings(const struct rdmsg_worker *w)
{
	return worker_rc_group(w)->sends.free_ring_count;
}

void
conn_delay_retirement(const struct test_link *link)
{
	struct rc_group *g = group_of(rc_of(link));

	g->epoch.recv = rc_of(link)->drain.epoch.recv - g->lane->recv_cq_capacity;
}
