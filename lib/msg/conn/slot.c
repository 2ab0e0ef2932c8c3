/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection slots, their handles and their states. */
#include "msg/conn/conn.h"
#include "msg/control/control.h"
#include "msg/watch/view.h"

/* A connection's index is within max_conns, and a probe's is beyond. */
static bool
is_for_probes(const struct rdmsg_worker *w, const struct conn *c)
{
	return (uint64_t)(c - w->conns) >= w->engine->options.max_conns;
}

static void
put_on_free_list(struct rdmsg_worker *w, struct conn *c)
{
	list_append(is_for_probes(w, c) ? &w->free_probes : &w->free_conns, &c->free_link);
	w->free_count += !is_for_probes(w, c);
}

void
conn_init_slots(struct rdmsg_worker *w)
{
	list_init(&w->free_conns);
	list_init(&w->free_probes);
	FOR_EACH_CONN(c, w) {
		c->handle = HANDLE_NONE;
		put_on_free_list(w, c);
	}
}

struct conn *
conn_alloc(struct rdmsg_worker *w, unsigned int device, bool is_probe)
{
	struct conn *c =
		LIST_FRONT(is_probe ? &w->free_probes : &w->free_conns, struct conn, free_link);

	list_remove(&c->free_link);
	w->free_count -= !is_probe;
	mailbox_publish_room(w);
	*c = (struct conn){.handle = ctx_new_tag(&w->ctx, c - w->conns),
			   .probe.is_probe = is_probe};
	conn_attach(w, c, device);
	COUNT(&w->ctx, conns, !is_probe);
	return c;
}

void
conn_recycle(struct rdmsg_worker *w, struct conn *c)
{
	put_on_free_list(w, c);
	mailbox_publish_room(w);
}

void
conn_free(struct rdmsg_worker *w, struct conn *c)
{
	view_close(w, c);
	conn_detach(w, c);
	c->handle = HANDLE_NONE;
	c->state = CONN_FREE;
	UNCOUNT(&w->ctx, conns, !c->probe.is_probe);
	/* So that an application which sees its last connection close sees the counter at zero. */
	ctx_publish(&w->ctx);
	if (c->close.quarantined == 0)
		conn_recycle(w, c);
}

void
conn_set_state(struct conn *c, enum conn_state state)
{
	c->state = state;
}

void
conn_queue_step(struct conn *c, enum conn_state state)
{
	conn_set_state(c, state);
	path_queue_step(c->path);
}

void
conn_set_user(struct conn *c, uint64_t user)
{
	c->user = user;
}

int
rdmsg_conn_set_user(struct rdmsg_worker *w, rdmsg_conn_t conn, uint64_t user)
{
	struct conn *c;
	int rc = conn_find(w, conn, &c);

	if (rc == 0)
		conn_set_user(c, user);
	return rc;
}
