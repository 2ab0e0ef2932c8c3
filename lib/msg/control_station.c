/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's end of each worker: carries out its orders, and sends it its events. */
#include <sys/eventfd.h>

#include "dev/apart.h"
#include "msg/control_state.h"

#define ORDERS_PER_STEP 32

int
station_create(struct control *control, uint16_t worker, uint32_t max_conns)
{
	unsigned int single = RING_F_SP_ENQ | RING_F_SC_DEQ;
	struct station *station =
		rdmsg_calloc_apart(1, sizeof(*station) + sizeof(struct link) * 2 * max_conns);
	struct mailbox mailbox = {
		.orders = control_ring_create(sizeof(struct order), single),
		.notices = control_ring_create(sizeof(struct notice), single),
	};

	if (station == NULL || mailbox.orders == NULL || mailbox.notices == NULL) {
		free(station);
		free(mailbox.orders);
		free(mailbox.notices);
		return rdmsg_fail(ENOMEM,
				  "There is no memory for a worker's rings: lower max_conns.");
	}
	station->mailbox = mailbox;
	station->mailbox.room = &station->room;
	station->mailbox.wake_fd = &station->wake_fd;
	station->room = max_conns;
	station->wake_fd = -1;
	station->max_conns = max_conns;
	list_init(&station->backlog);
	for (uint32_t i = 2 * max_conns; i-- > max_conns;) {
		station->links[i].next_free = station->free_link;
		station->free_link = i;
	}
	list_append(&control->stations, &station->link);
	control->by_worker[worker] = station;
	return 0;
}

void
station_destroy(struct control *control, uint16_t worker)
{
	struct station *station = control->by_worker[worker];

	for (uint32_t i = 0; i < 2 * station->max_conns; i++)
		if (station->links[i].id != NULL)
			control->dev->ops->cm_release(station->links[i].id);
	for (struct list *at = station->backlog.next, *next; at != &station->backlog; at = next) {
		next = at->next;
		free(LIST_MEMBER(at, struct waiting_notice, link));
	}
	list_remove(&station->link);
	control->by_worker[worker] = NULL;
	free(station->mailbox.orders);
	free(station->mailbox.notices);
	free(station);
}

bool
station_reserve_notice(struct control *control)
{
	if (control->spare == NULL)
		control->spare = calloc(1, sizeof(*control->spare));
	control->behind |= control->spare == NULL;
	return control->spare != NULL;
}

static bool
try_notice(struct station *station, const struct notice *notice)
{
	int wake_fd;

	if (rte_ring_sp_enqueue_elem(station->mailbox.notices, (void *)notice, sizeof(*notice)) !=
	    0)
		return false;
	wake_fd = __atomic_exchange_n(&station->wake_fd, -1, __ATOMIC_ACQ_REL);
	if (wake_fd >= 0)
		eventfd_write(wake_fd, 1);
	return true;
}

/* May use up the notice that was reserved. */
static void
send_notice(struct control *control, struct station *station, const struct notice *notice)
{
	if (list_is_empty(&station->backlog) && try_notice(station, notice))
		return;
	control->spare->notice = *notice;
	list_append(&station->backlog, &control->spare->link);
	control->spare = NULL;
	control->behind = true;
}

static struct notice
notice_from(const struct rdmsg_dev_event *event)
{
	struct notice notice = {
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
report_link(struct control *control, struct link *link, struct notice *notice)
{
	if (link->ended || (link->reported & (1 << notice->type)))
		return;
	link->reported |= 1 << notice->type;
	link->ended = notice->type >= RDMSG_DEV_REJECTED;
	notice->link = link - link->station->links;
	notice->serial = link->serial;
	send_notice(control, link->station, notice);
}

bool
station_has_room(const struct station *station)
{
	return station->free_link != 0 &&
	       count_after(__atomic_load_n(&station->room, __ATOMIC_RELAXED), station->requests);
}

void
station_take_request(struct control *control, struct station *station, uint32_t listener,
		     const struct rdmsg_dev_event *event)
{
	struct link *link = &station->links[station->free_link];
	struct notice notice = notice_from(event);

	station->free_link = link->next_free;
	station->requests++;
	*link = (struct link){
		.id = event->id,
		.station = station,
		.serial = control->next_serial++,
		.unanswered = true,
	};
	event->id->owner = link;
	notice.listener = listener;
	report_link(control, link, &notice);
}

static void
broadcast(struct control *control, const struct notice *notice)
{
	for (struct list *at = control->stations.next; at != &control->stations; at = at->next) {
		/* The event has been read and cannot be put back, so wait for memory if need be. */
		while (!station_reserve_notice(control))
			sched_yield();
		send_notice(control, LIST_MEMBER(at, struct station, link), notice);
	}
}

static void
report_port_event(struct control *control, const char *what)
{
	char line[160];

	for (struct list *at = control->stations.next; at != &control->stations; at = at->next)
		LIST_MEMBER(at, struct station, link)->port_events++;

	snprintf(line, sizeof(line), "Device %s: %s.", control->dev->name, what);
	log_detail(control, line);
}

void
station_route_event(struct control *control, const struct rdmsg_dev_event *event)
{
	struct station *station = control->by_worker[tag_worker(event->tag)];
	struct notice notice = notice_from(event);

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
		if (station != NULL)
			send_notice(control, station, &notice);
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
release_link(struct control *control, struct station *station, const struct order *order)
{
	struct link *link = &station->links[order->link];

	if (link->id != NULL) {
		if (link->unanswered && !link->ended)
			control->dev->ops->cm_reject(link->id, order->data, order->data_length);
		control->dev->ops->cm_release(link->id);
	}
	*link = (struct link){.next_free = station->free_link};
	if (order->link >= station->max_conns)
		station->free_link = order->link;
}

static int
resolve_link(struct control *control, struct station *station, const struct order *order)
{
	struct link *link = &station->links[order->link];
	struct rdmsg_cm_id *id;
	int rc;

	*link = (struct link){.station = station, .serial = order->serial};
	rc = control->dev->ops->cm_resolve(control->dev, order->address, &id);
	if (rc == 0) {
		link->id = id;
		id->owner = link;
	}
	return rc;
}

static void
carry_out(struct control *control, struct station *station, const struct order *order)
{
	const struct rdmsg_dev_ops *ops = control->dev->ops;
	struct link *link = &station->links[order->link];
	int rc = 0;

	/* The worker has yet to hear that the link ended. */
	if (link->ended && order->type != ORDER_RELEASE)
		return;
	switch (order->type) {
	case ORDER_RESOLVE:
		rc = resolve_link(control, station, order);
		break;
	case ORDER_CONNECT:
		rc = ops->cm_connect(link->id, &order->endpoint, order->data, order->data_length);
		break;
	case ORDER_ACCEPT:
		link->unanswered = false;
		rc = ops->cm_accept(link->id, &order->endpoint, order->data, order->data_length);
		break;
	case ORDER_ESTABLISH:
		rc = ops->cm_establish(link->id);
		break;
	case ORDER_RELEASE:
		release_link(control, station, order);
		break;
	}
	if (rc < 0) {
		/* The last two steps fail whenever the peer has given up meanwhile. */
		if (order->type == ORDER_RESOLVE || order->type == ORDER_CONNECT)
			log_detail(control, rdmsg_error_text());
		else
			MSG_LOG(INFO, "%s", rdmsg_error_text());
		report_link(control, link, &(struct notice){RDMSG_DEV_UNREACHABLE, -rc});
	}
}

static int
send_backlog(struct control *control, struct station *station)
{
	struct notice tally = {NOTICE_TALLY, .refused = station->refused,
			       .port_events = station->port_events};
	bool has_tally = tally.refused > 0 || tally.port_events > 0;
	int sent = 0;

	for (struct list *at = station->backlog.next, *next; at != &station->backlog; at = next) {
		struct waiting_notice *waiting = LIST_MEMBER(at, struct waiting_notice, link);

		if (!try_notice(station, &waiting->notice))
			break;
		next = at->next;
		list_remove(at);
		free(waiting);
		sent++;
	}
	if (has_tally && try_notice(station, &tally))
		station->refused = station->port_events = 0;
	else
		control->behind |= has_tally;
	control->behind |= !list_is_empty(&station->backlog);
	return sent;
}

int
station_serve(struct control *control, struct station *station)
{
	int sent = send_backlog(control, station);
	struct order order;
	int served = 0;

	for (; served < ORDERS_PER_STEP && station_reserve_notice(control); served++) {
		if (rte_ring_sc_dequeue_elem(station->mailbox.orders, &order, sizeof(order)) != 0)
			break;
		carry_out(control, station, &order);
	}
	return sent + served;
}
