/* SPDX-License-Identifier: BSD-3-Clause */
/* The inner device's events and made-up ones, which wait in one queue until they are due. */
#include <stdio.h>

#include <rte_ring.h>

#include "device.h"

#define RAISED_SIZE 1024
#define EVENTS_PER_CALL 64

/* How any thread asks the control thread for an event. */
struct raised {
	uint64_t subject;
	uint64_t due_ns;
	enum rdmsg_dev_event_type type;
	bool genuine; /* a LAST_WQE that stands in for the inner device's, and meets its faults */
};

int
fault_events_init(struct fault_dev *dev)
{
	dev->raised = aligned_alloc(RTE_CACHE_LINE_SIZE,
				    rte_ring_get_memsize_elem(sizeof(struct raised), RAISED_SIZE));
	if (dev->raised == NULL)
		return fault_fail_memory();
	return rte_ring_init(dev->raised, "rdmsg_fault", RAISED_SIZE, RING_F_SC_DEQ);
}

static void
unqueue(struct fault_event *queued)
{
	list_remove(&queued->node);
	free(queued);
}

static void
ask_for(struct fault_dev *dev, struct raised raised)
{
	if (rte_ring_mp_enqueue_elem(dev->raised, &raised, sizeof(raised)) != 0 &&
	    SHARED_ADD(dev->unraised, 1) <= FAULT_LINES_PER_KIND)
		RDMSG_LOG(fault_logtype, WARNING,
			  "A made-up event was lost, as too many are waiting: raise fewer.");
}

void
fault_raise_last_wqe(struct fault_dev *dev, uint64_t tag)
{
	ask_for(dev, (struct raised){tag, 0, RDMSG_DEV_LAST_WQE, .genuine = true});
}

void
fault_raise_at(struct fault_dev *dev, enum rdmsg_dev_event_type type, uint64_t subject,
	       uint64_t due_ns)
{
	ask_for(dev, (struct raised){subject, due_ns, type});
}

void
fault_raise(struct rdmsg_dev *dev, enum rdmsg_dev_event_type type, uint64_t subject)
{
	fault_raise_at(fault_dev_of(dev), type, subject, 0);
}

static void
drop(struct fault_dev *dev, const struct rdmsg_dev_event *event)
{
	if (event->type == RDMSG_DEV_REQUEST)
		fault_id_abandon(dev, fault_id_of(event->id));
}

/* With no memory the event is lost, as it can be to a fault. */
static bool
enqueue(struct fault_dev *dev, const struct rdmsg_dev_event *event, uint64_t due_ns)
{
	struct fault_event *queued = malloc(sizeof(*queued));
	struct list *place = dev->events.next;

	if (queued == NULL) {
		drop(dev, event);
		return false;
	}
	while (place != &dev->events &&
	       LIST_MEMBER(place, struct fault_event, node)->due_ns <= due_ns)
		place = place->next;
	*queued = (struct fault_event){.due_ns = due_ns, .event = *event};
	list_append(place, &queued->node); /* that is, before it */
	return true;
}

static bool
is_of_a_connection(enum rdmsg_dev_event_type type)
{
	return type <= RDMSG_DEV_DISCONNECTED;
}

/*
 * A request that is still queued goes with its listener, and so do the events behind it. It was
 * only late and not lost, so its dialler hears of that.
 */
void
fault_events_forget(struct fault_dev *dev, const struct rdmsg_cm_id *id)
{
	uint64_t now_ns = fault_now_ns(dev);
	struct fault_event *queued;

	LIST_EACH(queued, &dev->events) {
		const struct rdmsg_dev_event *event = &queued->event;

		if (event->listener == id) {
			drop(dev, event);
			fault_id_of(event->id)->expiry_ns = now_ns;
		}
		if (is_of_a_connection(event->type) &&
		    (event->id == id || fault_id_of(event->id)->expiry_ns != 0))
			unqueue(queued);
	}
	fault_ids_expire(dev, now_ns);
}

static void
make_up_for(struct fault_dev *dev, struct fault_id *id, enum rdmsg_dev_event_type type,
	    uint64_t due_ns)
{
	struct rdmsg_dev_event event = {.type = type, .id = id->base};

	if (type == RDMSG_DEV_UNREACHABLE) {
		event.error = ETIMEDOUT;
		snprintf(event.detail, sizeof(event.detail),
			 "The fault driver says that a peer is unreachable: dial again.");
	}
	enqueue(dev, &event, RTE_MAX(due_ns, id->busy_until_ns));
}

/* Returns 0 unless the fault strikes. */
static uint64_t
late_by(struct fault_dev *dev, enum fault_kind kind, uint64_t now_ns)
{
	return fault_strikes(dev, kind, 0, now_ns) ? 1 + fault_lateness_ns(dev, kind) : 0;
}

static void
take_last_wqe(struct fault_dev *dev, const struct rdmsg_dev_event *event, uint64_t now_ns)
{
	uint64_t due_ns, again_ns;

	if (fault_setting(dev, SETTING_LAST_WQE_EVENT) == SWITCH_OFF ||
	    fault_strikes(dev, FAULT_LAST_WQE_LOST, 0, now_ns))
		return;
	due_ns = now_ns + late_by(dev, FAULT_LAST_WQE_LATE, now_ns);
	again_ns = late_by(dev, FAULT_LAST_WQE_TWICE, now_ns);
	enqueue(dev, event, due_ns);
	if (again_ns > 0)
		enqueue(dev, event, due_ns + again_ns);
}

static void
take_raised(struct fault_dev *dev, const struct raised *raised, uint64_t now_ns)
{
	struct rdmsg_dev_event event = {raised->type, .tag = raised->subject};
	uint64_t due_ns = RTE_MAX(raised->due_ns, now_ns);
	struct fault_id *id, *latest = NULL;

	if (raised->genuine) {
		take_last_wqe(dev, &event, now_ns);
		return;
	}
	if (!is_of_a_connection(raised->type)) {
		enqueue(dev, &event, due_ns);
		return;
	}
	LIST_EACH(id, &dev->ids)
		if (id->expiry_ns == 0 && (raised->subject == 0 || raised->subject == id->ordinal))
			latest = id;
	if (latest != NULL)
		make_up_for(dev, latest, raised->type, due_ns);
}

static void
take_connection_event(struct fault_dev *dev, const struct rdmsg_dev_event *event, uint64_t now_ns)
{
	struct fault_id *id = fault_id_of(event->id);
	uint64_t due_ns, again_ns = 0;

	if (id->vanished)
		return;
	if (SHARED_GET(dev->removed) || fault_strikes(dev, FAULT_CM_DROP, 0, now_ns)) {
		drop(dev, event);
		return;
	}
	due_ns = now_ns + late_by(dev, FAULT_CM_DELAY, now_ns);
	due_ns = id->busy_until_ns = RTE_MAX(due_ns, id->busy_until_ns);
	/* Nothing can overtake the event that introduces its id. */
	if (event->type != RDMSG_DEV_REQUEST)
		due_ns += late_by(dev, FAULT_CM_REORDER, now_ns);
	if (!enqueue(dev, event, due_ns))
		return;
	if (event->type >= RDMSG_DEV_REJECTED)
		again_ns = late_by(dev, FAULT_CM_REPEAT, now_ns);
	if (again_ns > 0)
		enqueue(dev, event, due_ns + again_ns);
	if (fault_strikes(dev, FAULT_CM_INJECT, 0, now_ns))
		make_up_for(dev, id,
			    RDMSG_DEV_REJECTED +
				    trigger_random(&dev->triggers[FAULT_CM_INJECT]) % 3,
			    due_ns);
}

static bool
take_inner_event(struct fault_dev *dev, uint64_t now_ns)
{
	struct rdmsg_dev_event event = {0};

	if (dev->wrap.inner_ops->next_event(dev->base, &event) <= 0)
		return false;
	if (event.type == RDMSG_DEV_LAST_WQE)
		take_last_wqe(dev, &event, now_ns);
	else if (!is_of_a_connection(event.type))
		enqueue(dev, &event, now_ns);
	else if (event.type != RDMSG_DEV_REQUEST || fault_id_create(dev, event.id) == 0)
		take_connection_event(dev, &event, now_ns);
	return true;
}

static struct fault_event *
first_due(const struct fault_dev *dev, uint64_t now_ns)
{
	struct fault_event *first = LIST_FRONT(&dev->events, struct fault_event, node);

	return !list_is_empty(&dev->events) && first->due_ns <= now_ns ? first : NULL;
}

int
fault_next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct fault_dev *dev = fault_dev_of(base);
	uint64_t now_ns = fault_now_ns(dev);
	struct fault_event *due;
	struct raised raised;

	fault_ids_expire(dev, now_ns);
	for (unsigned int i = 0; i < EVENTS_PER_CALL && first_due(dev, now_ns) == NULL; i++) {
		if (rte_ring_sc_dequeue_elem(dev->raised, &raised, sizeof(raised)) == 0)
			take_raised(dev, &raised, now_ns);
		else if (!take_inner_event(dev, now_ns))
			break;
	}
	due = first_due(dev, now_ns);
	if (due == NULL)
		return 0;
	*event = due->event;
	unqueue(due);
	return 1;
}
