/* SPDX-License-Identifier: BSD-3-Clause */
/* The events that wait in a connection, and the order in which they are reported. */
#include "msg/conn/conn.h"

/* CLOSED frees the connection, so it is not listed, and comes after all that are. */
static const uint8_t order[] = {
	RDMSG_EVENT_REQUEST,  RDMSG_EVENT_CONNECTED, RDMSG_EVENT_INTERRUPTED, RDMSG_EVENT_RESUMED,
	RDMSG_EVENT_PATH,     RDMSG_EVENT_QUIET,     RDMSG_EVENT_BACK,	      RDMSG_EVENT_DONE,
	RDMSG_EVENT_WRITABLE, RDMSG_EVENT_FINISHED,
};

void
event_raise(struct rdmsg_worker *w, struct conn *c, enum rdmsg_event_type type)
{
	RDMSG_ASSERT(type == RDMSG_EVENT_CLOSED || memchr(order, type, sizeof(order)) != NULL);
	if (c->probe.is_probe)
		return;
	c->events.waiting |= 1 << type;
	list_append(&w->eventful, &c->events.link);
}

bool
event_withdraw(struct conn *c, enum rdmsg_event_type type)
{
	bool waiting = event_is_waiting(c, type);

	c->events.waiting &= ~(1 << type);
	if (c->events.waiting == 0)
		list_remove(&c->events.link);
	return waiting;
}

void
event_withdraw_all(struct conn *c)
{
	c->events.waiting = 0;
	list_remove(&c->events.link);
}

enum rdmsg_event_type
event_first(const struct conn *c)
{
	for (size_t i = 0; i < RTE_DIM(order); i++)
		if (event_is_waiting(c, order[i]))
			return order[i];
	return RDMSG_EVENT_CLOSED;
}
