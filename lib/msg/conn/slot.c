/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection slots, their handles and their states. */
#include "msg/conn/conn.h"
#include "msg/control/control.h"
#include "msg/watch/view.h"

void
conn_init_slots(struct rdmsg_worker *w)
{
	list_init(&w->free_conns);
	FOR_EACH_CONN(c, w) {
		c->handle = HANDLE_NONE;
		list_append(&w->free_conns, &c->free_link);
	}
	w->free_count = w->ctx.limits.max_conns;
}

struct conn *
conn_alloc(struct rdmsg_worker *w)
{
	struct conn *c = LIST_FRONT(&w->free_conns, struct conn, free_link);
	uint32_t index = c - w->conns;

	list_remove(&c->free_link);
	w->free_count--;
	mailbox_publish_room(w);
	memset(c, 0, sizeof(*c));
	c->handle = ctx_new_tag(&w->ctx, index);
	c->path = w->group->ops->attach(w->group, index);
	c->path->owner = c;
	c->path->handle = c->handle;
	c->path->timer = &c->timer.visit;
	COUNT(&w->ctx, conns, 1);
	return c;
}

void
conn_free(struct rdmsg_worker *w, struct conn *c)
{
	view_close(w, c);
	path_unlist(c->path);
	c->handle = HANDLE_NONE;
	c->state = CONN_FREE;
	UNCOUNT(&w->ctx, conns, 1);
	/* So that an application which sees its last connection close sees the counter at zero. */
	ctx_publish(&w->ctx);
	if (c->path->quarantined)
		return;
	list_append(&w->free_conns, &c->free_link);
	w->free_count++;
	mailbox_publish_room(w);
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
