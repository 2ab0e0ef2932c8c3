/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of rdma_cm's ids, and their events. A channel is an eventfd, readable if it has any. */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "cm.h"
#include "model.h"

#define DEFAULT_ACK_TIMEOUT 19

uint32_t
cm_random(void)
{
	uint32_t number;

	if (getrandom(&number, sizeof(number), 0) != sizeof(number))
		violation("The kernel gives no random number.");
	return number;
}

struct cm_id *
cm_create(pid_t owner, int channel)
{
	struct cm_table *table = fabric_cm_table();
	uint32_t handle = 1;

	while (cm_find(handle) != NULL)
		handle++;
	if (handle == CM_IDS)
		violation("%d rdma_cm ids are alive: something leaks them.", CM_IDS);
	table->ids[handle] = (struct cm_id){
		.owner = owner,
		.channel = channel,
		.ack_timeout = DEFAULT_ACK_TIMEOUT,
		.receive_psn = cm_random() & PSN_MASK,
	};
	table->last_handle = MAX(table->last_handle, handle);
	return &table->ids[handle];
}

struct cm_id *
cm_find(uint32_t handle)
{
	struct cm_id *ids = fabric_cm_table()->ids;

	return handle < CM_IDS && ids[handle].owner != 0 ? &ids[handle] : NULL;
}

uint32_t
cm_handle(const struct cm_id *id)
{
	return id - fabric_cm_table()->ids;
}

struct cm_id *
cm_next(const struct cm_id *id)
{
	struct cm_table *table = fabric_cm_table();

	for (uint32_t at = id != NULL ? cm_handle(id) + 1 : 1; at <= table->last_handle; at++)
		if (table->ids[at].owner != 0)
			return &table->ids[at];
	return NULL;
}

/* Linux drops the events of a request until it is accepted, since they could name no id. */
void
cm_raise(struct cm_id *id, struct cm_event event)
{
	if (id->uid == 0 && event.type != CM_EVENT_CONNECT_REQUEST)
		return;
	if (id->event_count == CM_EVENTS_PER_ID)
		violation("An rdma_cm id has %d events that nobody reads.", CM_EVENTS_PER_ID);
	event.serial = __atomic_add_fetch(&fabric_cm_table()->events_raised, 1, __ATOMIC_SEQ_CST);
	id->events[id->event_count++] = event;
	if (id->owner == getpid())
		eventfd_write(id->channel, 1);
	else
		nic_wake(id->owner);
}

static struct cm_id *
with_oldest_event(int channel)
{
	struct cm_id *oldest = NULL;
	pid_t self = getpid();

	FOR_EACH_CM_ID(id)
		if (id->owner == self && id->channel == channel && id->event_count > 0 &&
		    (oldest == NULL || id->events[0].serial < oldest->events[0].serial))
			oldest = id;
	return oldest;
}

/* A request is its listener's event, and brings the handle of the new id. */
bool
cm_take_event(int channel, struct rdma_ucm_event_resp *out)
{
	struct cm_id *id = with_oldest_event(channel), *about;

	if (id == NULL)
		return false;
	about = id->listener != 0 ? cm_find(id->listener) : id;
	about->events_read++;
	*out = (struct rdma_ucm_event_resp){
		.uid = about->uid,
		.id = cm_handle(id),
		.event = id->events[0].type,
		.status = id->events[0].status,
		.param.conn = id->events[0].param,
	};
	id->listener = 0;
	memmove(id->events, id->events + 1, --id->event_count * sizeof(id->events[0]));
	return true;
}

void
cm_update_readiness(int channel)
{
	struct pollfd readable = {.fd = channel, .events = POLLIN};
	eventfd_t count;

	if (with_oldest_event(channel) != NULL)
		eventfd_write(channel, 1);
	else if (poll(&readable, 1, 0) > 0)
		eventfd_read(channel, &count);
}
