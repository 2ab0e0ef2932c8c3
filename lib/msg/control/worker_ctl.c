/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's end of each worker: runs its commands, and sends it its events. */
#include <sys/eventfd.h>

#include "msg/control/state.h"
#include "util/apart.h"

#define RING_SIZE 64
#define CMDS_PER_STEP 32

/* In private memory, so that it needs no name and no memzone. */
static struct rte_ring *
ring_create(unsigned int element_size)
{
	struct rte_ring *ring = aligned_alloc(RTE_CACHE_LINE_SIZE,
					      rte_ring_get_memsize_elem(element_size, RING_SIZE));

	if (ring != NULL)
		rte_ring_init(ring, "rdmsg", RING_SIZE, RING_F_SP_ENQ | RING_F_SC_DEQ);
	return ring;
}

int
worker_ctl_create(struct control *control, uint16_t worker, uint32_t max_conns)
{
	struct worker_ctl *ctl =
		rdmsg_calloc_apart(1, sizeof(*ctl) + sizeof(struct cm_slot) * 2 * max_conns);
	struct mailbox mailbox = {
		.cmds = ring_create(sizeof(struct cm_cmd)),
		.events = ring_create(sizeof(struct cm_event)),
	};

	if (ctl == NULL || mailbox.cmds == NULL || mailbox.events == NULL) {
		free(ctl);
		free(mailbox.cmds);
		free(mailbox.events);
		return rdmsg_fail(ENOMEM,
				  "There is no memory for a worker's rings: lower max_conns.");
	}
	ctl->mailbox = mailbox;
	ctl->mailbox.room = &ctl->room;
	ctl->mailbox.wake_fd = &ctl->wake_fd;
	ctl->room = control->engine->options.max_conns;
	ctl->wake_fd = -1;
	ctl->max_conns = max_conns;
	list_init(&ctl->backlog);
	for (uint32_t i = 2 * max_conns; i-- > max_conns;) {
		ctl->slots[i].next_free = ctl->free_slot;
		ctl->free_slot = i;
	}
	list_append(&control->workers, &ctl->node);
	control->by_worker[worker] = ctl;
	return 0;
}

void
worker_ctl_destroy(struct control *control, uint16_t worker)
{
	struct worker_ctl *ctl = control->by_worker[worker];
	struct backlog_entry *entry;

	for (uint32_t i = 0; i < 2 * ctl->max_conns; i++)
		if (ctl->slots[i].id != NULL)
			ctl->slots[i].id->dev->ops->cm_release(ctl->slots[i].id);
	LIST_EACH(entry, &ctl->backlog)
		free(entry);
	list_remove(&ctl->node);
	control->by_worker[worker] = NULL;
	free(ctl->mailbox.cmds);
	free(ctl->mailbox.events);
	free(ctl);
}

bool
worker_ctl_reserve_backlog(struct control *control)
{
	if (control->spare == NULL)
		control->spare = calloc(1, sizeof(*control->spare));
	control->behind |= control->spare == NULL;
	return control->spare != NULL;
}

static bool
try_send(struct worker_ctl *ctl, const struct cm_event *event)
{
	int wake_fd;

	if (rte_ring_sp_enqueue_elem(ctl->mailbox.events, (void *)event, sizeof(*event)) != 0)
		return false;
	wake_fd = __atomic_exchange_n(&ctl->wake_fd, -1, __ATOMIC_ACQ_REL);
	if (wake_fd >= 0)
		eventfd_write(wake_fd, 1);
	return true;
}

/* May use up the reserved backlog entry. */
static void
send_event(struct control *control, struct worker_ctl *ctl, const struct cm_event *event)
{
	if (list_is_empty(&ctl->backlog) && try_send(ctl, event))
		return;
	control->spare->event = *event;
	list_append(&ctl->backlog, &control->spare->node);
	control->spare = NULL;
	control->behind = true;
}

static struct cm_event
cm_event_from(const struct control *control, unsigned int device,
	      const struct rdmsg_dev_event *dev_event)
{
	struct cm_event event = {
		.type = dev_event->type,
		.error = dev_event->error,
		.device = device,
		.closes = control->engine->devices[device].closes,
		.tag = dev_event->tag,
		.route = dev_event->path,
		.data_length = RTE_MIN((size_t)dev_event->data_length, sizeof(event.data)),
	};

	memcpy(event.local, dev_event->local, sizeof(event.local) - 1);
	memcpy(event.peer, dev_event->peer, sizeof(event.peer) - 1);
	memcpy(event.data, dev_event->data, event.data_length);
	return event;
}

void
control_log(struct control *control, const char *sentence)
{
	if (log_limit_allows(&control->log_limit, engine_now_ns(control->engine)))
		MSG_LOG(WARNING, "%s", sentence);
}

static void
log_failure(struct control *control, bool is_quiet, const char *sentence)
{
	if (sentence[0] != '\0' && is_quiet)
		MSG_LOG(INFO, "%s", sentence);
	else if (sentence[0] != '\0')
		control_log(control, sentence);
}

/* Sends each kind of event once, and none after the first that ends the connection. */
static void
report_slot(struct control *control, struct cm_slot *slot, struct cm_event *event)
{
	if (slot->ended || (slot->reported & (1 << event->type)))
		return;
	slot->reported |= 1 << event->type;
	slot->ended = event->type >= RDMSG_DEV_REJECTED;
	event->slot = slot - slot->ctl->slots;
	event->serial = slot->serial;
	send_event(control, slot->ctl, event);
}

bool
worker_ctl_has_room(const struct worker_ctl *ctl)
{
	return ctl->free_slot != 0 &&
	       count_after(__atomic_load_n(&ctl->room, __ATOMIC_RELAXED), ctl->requests);
}

void
worker_ctl_take_request(struct control *control, struct worker_ctl *ctl, uint32_t listener,
			unsigned int flags, const struct rdmsg_dev_event *dev_event)
{
	struct cm_slot *slot = &ctl->slots[ctl->free_slot];
	struct cm_event event = cm_event_from(control, dev_event->id->dev->index, dev_event);

	ctl->free_slot = slot->next_free;
	event.is_probe = flags & REQUEST_PROBE;
	ctl->requests += !event.is_probe;
	ctl->probes += event.is_probe;
	*slot = (struct cm_slot){
		.id = dev_event->id,
		.ctl = ctl,
		.serial = control->next_serial++,
		.unanswered = true,
		.is_probe = event.is_probe,
		.names_addresses = flags & REQUEST_NAMES_ADDRESSES,
	};
	dev_event->id->owner = slot;
	event.listener = listener;
	report_slot(control, slot, &event);
}

static void
broadcast(struct control *control, const struct cm_event *event)
{
	struct worker_ctl *ctl;

	LIST_EACH(ctl, &control->workers) {
		/* The event has been read and cannot be put back, so wait for memory if need be. */
		while (!worker_ctl_reserve_backlog(control))
			sched_yield();
		send_event(control, ctl, event);
	}
}

void
worker_ctl_tell_all(struct control *control, uint32_t port_events)
{
	struct worker_ctl *ctl;

	LIST_EACH(ctl, &control->workers) {
		ctl->port_events += port_events;
		ctl->owes_tally = true;
	}
}

void
worker_ctl_route_event(struct control *control, unsigned int device,
		       const struct rdmsg_dev_event *dev_event)
{
	struct worker_ctl *ctl = control->by_worker[tag_worker(dev_event->tag)];
	struct cm_event event = cm_event_from(control, device, dev_event);
	bool is_of_id = event.type <= RDMSG_DEV_DISCONNECTED && dev_event->id != NULL;
	struct cm_slot *slot = is_of_id ? dev_event->id->owner : NULL;
	bool is_of_keys = dev_event->error == EKEYREJECTED || dev_event->error == ENOKEY;

	/* The close reason explains the first two, and every teardown brings the third. */
	if (event.type != RDMSG_DEV_REJECTED && event.type != RDMSG_DEV_DISCONNECTED &&
	    event.type != RDMSG_DEV_LAST_WQE)
		log_failure(control, is_of_keys || (slot != NULL && slot->is_quiet),
			    dev_event->detail);
	if (slot != NULL)
		report_slot(control, slot, &event);
	else if (event.type >= RDMSG_DEV_DEVICE_FATAL)
		broadcast(control, &event);
	else if (event.type > RDMSG_DEV_DISCONNECTED && ctl != NULL)
		send_event(control, ctl, &event);
}

/* Workers have no path there, so they are releasing these slots, or will refuse the requests. */
void
worker_ctl_drop_device(struct control *control, unsigned int device)
{
	struct worker_ctl *ctl;

	LIST_EACH(ctl, &control->workers) {
		for (struct cm_slot *slot = ctl->slots;
		     slot < &ctl->slots[2 * (size_t)ctl->max_conns]; slot++) {
			if (slot->id == NULL || slot->id->dev->index != device)
				continue;
			slot->id->dev->ops->cm_release(slot->id);
			slot->id = NULL;
			slot->ended = true;
		}
	}
}

static void
release_slot(struct worker_ctl *ctl, const struct cm_cmd *cmd)
{
	struct cm_slot *slot = &ctl->slots[cmd->slot];

	if (slot->id != NULL) {
		if (slot->unanswered && !slot->ended)
			slot->id->dev->ops->cm_reject(slot->id, cmd->data, cmd->data_length);
		slot->id->dev->ops->cm_release(slot->id);
	}
	ctl->probes -= slot->is_probe;
	*slot = (struct cm_slot){.next_free = ctl->free_slot};
	if (cmd->slot >= ctl->max_conns)
		ctl->free_slot = cmd->slot;
}

static int
resolve_slot(struct control *control, struct worker_ctl *ctl, const struct cm_cmd *cmd)
{
	struct cm_slot *slot = &ctl->slots[cmd->slot];
	struct rdmsg_dev *dev = control->devs[cmd->device];
	struct rdmsg_cm_id *id;
	int rc;

	*slot = (struct cm_slot){.ctl = ctl, .serial = cmd->serial, .is_quiet = cmd->is_quiet};
	if (dev == NULL)
		return rdmsg_fail(ENODEV, "The device has failed: see the log.");
	rc = dev->ops->cm_resolve(dev, cmd->address, &id);
	if (rc == 0) {
		slot->id = id;
		id->owner = slot;
	}
	return rc;
}

static int
accept_slot(const struct control *control, struct cm_slot *slot, const struct cm_cmd *cmd)
{
	uint8_t data[RDMSG_CM_REPLY_DATA];
	size_t length = cmd->data_length;

	memcpy(data, cmd->data, length);
	/* Only a first welcome with a ticket is so long. */
	if (slot->names_addresses && length == WIRE_HANDSHAKE_MAX)
		length += addresses_encode(control, data + length);
	slot->unanswered = false;
	return slot->id->dev->ops->cm_accept(slot->id, &cmd->endpoint, data, length);
}

static void
run_cmd(struct control *control, struct worker_ctl *ctl, const struct cm_cmd *cmd)
{
	struct cm_slot *slot = &ctl->slots[cmd->slot];
	int rc = 0;

	/* The worker has yet to hear that the connection ended. */
	if (slot->ended && cmd->type != CM_CMD_RELEASE)
		return;
	switch (cmd->type) {
	case CM_CMD_RESOLVE:
		rc = resolve_slot(control, ctl, cmd);
		break;
	case CM_CMD_CONNECT:
		rc = slot->id->dev->ops->cm_connect(slot->id, &cmd->endpoint, cmd->data,
						    cmd->data_length);
		break;
	case CM_CMD_ACCEPT:
		rc = accept_slot(control, slot, cmd);
		break;
	case CM_CMD_ESTABLISH:
		rc = slot->id->dev->ops->cm_establish(slot->id);
		break;
	case CM_CMD_RELEASE:
		release_slot(ctl, cmd);
		break;
	}
	if (rc < 0) {
		/* Accept and establish fail whenever the peer has given up meanwhile. */
		log_failure(control, slot->is_quiet || cmd->type > CM_CMD_CONNECT,
			    rdmsg_error_text());
		report_slot(control, slot, &(struct cm_event){RDMSG_DEV_UNREACHABLE, -rc});
	}
}

static int
send_backlog(struct control *control, struct worker_ctl *ctl)
{
	struct cm_event tally = {CM_EVENT_TALLY, .refused = ctl->refused, .unproven = ctl->unproven,
				 .port_events = ctl->port_events};
	bool has_tally = tally.refused > 0 || tally.unproven > 0 || ctl->owes_tally;
	struct backlog_entry *entry;
	int sent = 0;

	LIST_EACH(entry, &ctl->backlog) {
		if (!try_send(ctl, &entry->event))
			break;
		list_remove(&entry->node);
		free(entry);
		sent++;
	}
	if (has_tally && try_send(ctl, &tally)) {
		ctl->refused = ctl->unproven = ctl->port_events = 0;
		ctl->owes_tally = has_tally = false;
	}
	control->behind |= has_tally;
	control->behind |= !list_is_empty(&ctl->backlog);
	return sent;
}

int
worker_ctl_serve(struct control *control, struct worker_ctl *ctl)
{
	int sent = send_backlog(control, ctl);
	struct cm_cmd cmd;
	int served = 0;

	for (; served < CMDS_PER_STEP && worker_ctl_reserve_backlog(control); served++) {
		if (rte_ring_sc_dequeue_elem(ctl->mailbox.cmds, &cmd, sizeof(cmd)) != 0)
			break;
		run_cmd(control, ctl, &cmd);
	}
	return sent + served;
}
