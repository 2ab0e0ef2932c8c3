/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives a connection a path on one device or another, and keeps the list of groups to poll. */
#include "msg/conn/conn.h"

static void
relist_groups(struct rdmsg_worker *w)
{
	struct path_group **end = &w->group;

	if (!engine_has_choice(w->engine))
		return;
	FOR_EACH_DEVICE(d, w->engine) {
		if (w->devices[d].paths > 0) {
			*end = w->devices[d].group;
			end = &(*end)->next;
		}
	}
	*end = NULL;
	w->ctx.is_mixed = w->group != NULL && w->group->next != NULL;
}

static struct path *
take_path(struct rdmsg_worker *w, const struct conn *c, unsigned int device)
{
	struct path_group *group = w->devices[device].group;

	if (w->devices[device].paths++ == 0)
		relist_groups(w);
	return group->ops->attach(group, c - w->conns);
}

static void
give_back(struct rdmsg_worker *w, struct path *path)
{
	path_unlist(path);
	if (--w->devices[path->group->device].paths == 0)
		relist_groups(w);
}

/* What it has received is not lost, so it is not counted as discarded. */
static void
abandon(struct rdmsg_worker *w, struct path *path)
{
	path_discard_uncounted(path);
	give_back(w, path);
}

static void
set_path(struct rdmsg_worker *w, struct conn *c, struct path *path)
{
	if (c->path != NULL)
		w->devices[c->path->group->device].conns -= !c->probe.is_probe;
	if (path != NULL) {
		w->devices[path->group->device].conns += !c->probe.is_probe;
		c->path = path;
	}
}

void
conn_attach(struct rdmsg_worker *w, struct conn *c, unsigned int device)
{
	set_path(w, c, take_path(w, c, device));
	c->path->owner = c;
	c->path->handle = c->handle;
	c->path->timer = &c->timer.visit;
}

void
conn_detach(struct rdmsg_worker *w, struct conn *c)
{
	set_path(w, c, NULL);
	give_back(w, c->path);
}

static void
hand_over(struct rdmsg_worker *w, struct conn *c, struct path *next)
{
	struct path *last = c->path;

	path_take_over(next, last);
	if (list_is_linked(&last->changed_link))
		path_notify(next);
	if (next->unread || c->rx.returned != NULL)
		path_wake_rx(next);
	set_path(w, c, next);
}

void
conn_switch(struct rdmsg_worker *w, struct conn *c, unsigned int device)
{
	struct path *last = c->path;

	RDMSG_ASSERT(last->state == PATH_IDLE && c->parked == NULL);
	if (last->group->device == device)
		return;
	hand_over(w, c, take_path(w, c, device));
	if (!last->unread) {
		abandon(w, last);
		return;
	}
	c->parked = last;
	last->hidden = true;
	path_unlist(last);
	rx_pool_stop_waiting(&last->rx_wait);
	rx_pool_halt(&w->ctx.rx, &last->rx_wait, UINT32_MAX);
}

void
conn_unpark(struct rdmsg_worker *w, struct conn *c)
{
	struct path *attempt = c->path, *parked = c->parked;

	if (parked == NULL)
		return;
	c->parked = NULL;
	parked->rx_blocked = false;
	hand_over(w, c, parked);
	abandon(w, attempt);
}

void
conn_drop_parked(struct rdmsg_worker *w, struct conn *c)
{
	if (c->parked != NULL)
		abandon(w, c->parked);
	c->parked = NULL;
}

unsigned int
worker_any_device(const struct rdmsg_worker *w)
{
	unsigned int device = 0;

	while (device + 1 < w->engine->device_count &&
	       (w->devices[device].group == NULL || w->devices[device].has_failed))
		device++;
	return device;
}
