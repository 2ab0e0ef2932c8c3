/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's end of each worker: carries out its cmds, and sends it its events. */
#include <sys/eventfd.h>

#include "msg/control/state.h"
#include "util/apart.h"

#define CMDS_PER_STEP 32

int
worker_ctl_create(struct control *control, uint16_t worker, uint32_t max_conns)
{
	unsigned int single = RING_F_SP_ENQ | RING_F_SC_DEQ;
	struct worker_ctl *ctl =
		rdmsg_calloc_apart(1, sizeof(*ctl) + sizeof(struct link) * 2 * max_conns);
	struct mailbox mailbox = {
		.cmds = control_ring_create(sizeof(struct cm_cmd), single),
		.events = control_ring_create(sizeof(struct cm_event), single),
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
	ctl->room = max_conns;
	ctl->wake_fd = -1;
	ctl->max_conns = max_conns;
	list_init(&ctl->backlog);
	for (uint32_t i = 2 * max_conns; i-- > max_conns;) {
		ctl->links[i].next_free = ctl->free_link;
		ctl->free_link = i;
	}
	list_append(&control->workers, &ctl->link);
	control->by_worker[worker] = ctl;
	return 0;
}

void
worker_ctl_destroy(struct control *control, uint16_t worker)
{
	struct worker_ctl *ctl = control->by_worker[worker];

	for (uint32_t i = 0; i < 2 * ctl->max_conns; i++)
		if (ctl->links[i].id != NULL)
			control->dev->ops->cm_release(ctl->links[i].id);
	for (struct list *at = ctl->backlog.next, *next; at != &ctl->backlog; at = next) {
		next = at->next;
		free(LIST_MEMBER(at, struct waiting_notice, link));
	}
	list_remove(&ctl->link);
	control->by_worker[worker] = NULL;
	free(ctl->mailbox.cmds);
	free(ctl->mailbox.events);
	free(ctl);
}

bool
worker_ctl_reserve_notice(struct control *control)
{
	if (control->spare == NULL)
		control->spare = calloc(1, sizeof(*control->spare));
	control->behind |= control->spare == NULL;
	return control->spare != NULL;
}

static bool
try_notice(struct worker_ctl *ctl, const struct cm_event *notice)
{
	int wake_fd;

	if (rte_ring_sp_enqueue_elem(ctl->mailbox.events, (void *)notice, sizeof(*notice)) != 0)
		return false;
	wake_fd = __atomic_exchange_n(&ctl->wake_fd, -1, __ATOMIC_ACQ_REL);
	if (wake_fd >= 0)
		eventfd_write(wake_fd, 1);
	return true;
}

/* May use up the notice that was reserved. */
static void
send_notice(struct control *control, struct worker_ctl *ctl, const struct cm_event *notice)
{
	if (list_is_empty(&ctl->backlog) && try_notice(ctl, notice))
		return;
	control->spare->notice = *notice;
	list_append(&ctl->backlog, &control->spare->link);
	control->spare = NULL;
	control->behind = true;
}

static struct cm_event
notice_from(const struct rdmsg_dev_event *event)
{
	struct cm_event notice = {
		.type = event->type,
		.error = event->error,
		.tag = event->tag,
		.path = event->path,
		.data_length = RTE_MIN((size_t)event->data_length, sizeof(notice.data)),
	};

	memcpy(notice.local, event->local, sizeof(notice.local) - 1);
	memcpy(notice.peer, event->peer, sizeof(notice.peer) - 1);
	memcpy(notice.data, event->data, notice.data_length);
	return notice;
}

static void
log_detail(struct control *control, const char *detail)
{
	const struct rdmsg_dev_env *env = &control->dev->env;

	if (detail[0] != '\0' && log_limit_allows(&control->log_limit, env->now_ns(env->arg)))
		MSG_LOG(WARNING, "%s", detail);
}

/* Sends each kind of event once, and none after the first that ends the link. */
static void
report_link(struct control *control, struct link *link, struct cm_event *notice)
{
	if (link->ended || (link->reported & (1 << notice->type)))
		return;
	link->reported |= 1 << notice->type;
	link->ended = notice->type >= RDMSG_DEV_REJECTED;
	notice->link = link - link->ctl->links;
	notice->serial = link->serial;
	send_notice(control, link->ctl, notice);
}

bool
worker_ctl_has_room(const struct worker_ctl *ctl)
{
	return ctl->free_link != 0 &&
	       count_after(__atomic_load_n(&ctl->room, __ATOMIC_RELAXED), ctl->requests);
}

void
worker_ctl_take_request(struct control *control, struct worker_ctl *ctl, uint32_t listener,
			const struct rdmsg_dev_event *event)
{
	struct link *link = &ctl->links[ctl->free_link];
	struct cm_event notice = notice_from(event);

	ctl->free_link = link->next_free;
	ctl->requests++;
	*link = (struct link){
		.id = event->id,
		.ctl = ctl,
		.serial = control->next_serial++,
		.unanswered = true,
	};
	event->id->owner = link;
	notice.listener = listener;
	report_link(control, link, &notice);
}

static void
broadcast(struct control *control, const struct cm_event *notice)
{
	for (struct list *at = control->workers.next; at != &control->workers; at = at->next) {
		/* The event has been read and cannot be put back, so wait for memory if need be. */
		while (!worker_ctl_reserve_notice(control))
			sched_yield();
		send_notice(control, LIST_MEMBER(at, struct worker_ctl, link), notice);
	}
}

static void
report_port_event(struct control *control, const char *what)
{
	char line[160];

	for (struct list *at = control->workers.next; at != &control->workers; at = at->next)
		LIST_MEMBER(at, struct worker_ctl, link)->port_events++;

	snprintf(line, sizeof(line), "Device %s: %s.", control->dev->name, what);
	log_detail(control, line);
}

void
worker_ctl_route_event(struct control *control, const struct rdmsg_dev_event *event)
{
	struct worker_ctl *ctl = control->by_worker[tag_worker(event->tag)];
	struct cm_event notice = notice_from(event);

	/*
	 * A close reason says as much as the first two, the third is part of any teardown, and a
	 * port's events get their line below.
	 */
	if (event->type != RDMSG_DEV_REJECTED && event->type != RDMSG_DEV_DISCONNECTED &&
	    event->type != RDMSG_DEV_LAST_WQE && event->type < RDMSG_DEV_PORT_DOWN)
		log_detail(control, event->detail);
	switch (event->type) {
	case RDMSG_DEV_REQUEST:
	case RDMSG_DEV_RESOLVED:
	case RDMSG_DEV_RESPONSE:
	case RDMSG_DEV_ESTABLISHED:
	case RDMSG_DEV_REJECTED:
	case RDMSG_DEV_UNREACHABLE:
	case RDMSG_DEV_DISCONNECTED:
		if (event->id != NULL && event->id->owner != NULL)
			report_link(control, event->id->owner, &notice);
		return;
	case RDMSG_DEV_QP_FATAL:
	case RDMSG_DEV_LAST_WQE:
	case RDMSG_DEV_LANE_FATAL:
		if (ctl != NULL)
			send_notice(control, ctl, &notice);
		return;
	case RDMSG_DEV_DEVICE_FATAL:
		broadcast(control, &notice);
		break;
	case RDMSG_DEV_PORT_DOWN:
		report_port_event(control, "its port is down; check the cable and the switch");
		break;
	case RDMSG_DEV_PORT_UP:
		report_port_event(control, "its port is up");
		break;
	case RDMSG_DEV_ADDRESS_CHANGE:
		report_port_event(control,
				  "its addresses changed; connections on an old one will end");
		break;
	}
}

static void
release_link(struct control *control, struct worker_ctl *ctl, const struct cm_cmd *order)
{
	struct link *link = &ctl->links[order->link];

	if (link->id != NULL) {
		if (link->unanswered && !link->ended)
			control->dev->ops->cm_reject(link->id, order->data, order->data_length);
		control->dev->ops->cm_release(link->id);
	}
	*link = (struct link){.next_free = ctl->free_link};
	if (order->link >= ctl->max_conns)
		ctl->free_link = order->link;
}

static int
resolve_link(struct control *control, struct worker_ctl *ctl, const struct cm_cmd *order)
{
	struct link *link = &ctl->links[order->link];
	struct rdmsg_cm_id *id;
	int rc;

	*link = (struct link){.ctl = ctl, .serial = order->serial};
	rc = control->dev->ops->cm_resolve(control->dev, order->address, &id);
	if (rc == 0) {
		link->id = id;
		id->owner = link;
	}
	return rc;
}

static void
carry_out(struct control *control, struct worker_ctl *ctl, const struct cm_cmd *order)
{
	const struct rdmsg_dev_ops *ops = control->dev->ops;
	struct link *link = &ctl->links[order->link];
	int rc = 0;

	/* The worker has yet to hear that the link ended. */
	if (link->ended && order->type != CM_CMD_RELEASE)
		return;
	switch (order->type) {
	case CM_CMD_RESOLVE:
		rc = resolve_link(control, ctl, order);
		break;
	case CM_CMD_CONNECT:
		rc = ops->cm_connect(link->id, &order->endpoint, order->data, order->data_length);
		break;
	case CM_CMD_ACCEPT:
		link->unanswered = false;
		rc = ops->cm_accept(link->id, &order->endpoint, order->data, order->data_length);
		break;
	case CM_CMD_ESTABLISH:
		rc = ops->cm_establish(link->id);
		break;
	case CM_CMD_RELEASE:
		release_link(control, ctl, order);
		break;
	}
	if (rc < 0) {
		/* The last two steps fail whenever the peer has given up meanwhile. */
		if (order->type == CM_CMD_RESOLVE || order->type == CM_CMD_CONNECT)
			log_detail(control, rdmsg_error_text());
		else
			MSG_LOG(INFO, "%s", rdmsg_error_text());
		report_link(control, link, &(struct cm_event){RDMSG_DEV_UNREACHABLE, -rc});
	}
}

static int
send_backlog(struct control *control, struct worker_ctl *ctl)
{
	struct cm_event tally = {CM_EVENT_TALLY, .refused = ctl->refused,
				 .port_events = ctl->port_events};
	bool has_tally = tally.refused > 0 || tally.port_events > 0;
	int sent = 0;

	for (struct list *at = ctl->backlog.next, *next; at != &ctl->backlog; at = next) {
		struct waiting_notice *waiting = LIST_MEMBER(at, struct waiting_notice, link);

		if (!try_notice(ctl, &waiting->notice))
			break;
		next = at->next;
		list_remove(at);
		free(waiting);
		sent++;
	}
	if (has_tally && try_notice(ctl, &tally))
		ctl->refused = ctl->port_events = 0;
	else
		control->behind |= has_tally;
	control->behind |= !list_is_empty(&ctl->backlog);
	return sent;
}

int
worker_ctl_serve(struct control *control, struct worker_ctl *ctl)
{
	int sent = send_backlog(control, ctl);
	struct cm_cmd order;
	int served = 0;

	for (; served < CMDS_PER_STEP && worker_ctl_reserve_notice(control); served++) {
		if (rte_ring_sc_dequeue_elem(ctl->mailbox.cmds, &order, sizeof(order)) != 0)
			break;
		carry_out(control, ctl, &order);
	}
	return sent + served;
}
