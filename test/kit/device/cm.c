/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The connection manager. Its packets are the kernel's, so one that is lost is sent again even
 * after the device has closed, and a host without a device still refuses a request.
 */
#include <arpa/inet.h>
#include <stdio.h>

#include "kit/device/device.h"

#define FIRST_FREE_SERVICE 40000

enum id_state {
	ID_LISTENING,
	ID_RESOLVING, /* or resolved */
	ID_CONNECTING,
	ID_RESPONDED,
	ID_REQUESTED,
	ID_ACCEPTED,
	ID_CONNECTED,
	ID_ENDED,
};

struct sim_id {
	struct rdmsg_cm_id base;
	struct sim_dev *dev;
	enum id_state state;
	uint32_t index, serial, peer_serial;
	struct sim_path path; /* a listener on every address has host 0 */
	uint16_t service, peer_service;
	uint64_t last_arrival_ns;
	struct sim_timer resolved;
	bool orphaned; /* its listener was released before its request was read */
};

static void arrive(struct sim_timer *timer);

static struct sim_id *
id_create(struct sim_dev *dev, enum id_state state)
{
	struct sim_id *id = test_zeroed(sizeof(*id));

	id->base.dev = &dev->base;
	id->dev = dev;
	id->state = state;
	id->index = table_add(&dev->ids, id);
	id->serial = net_new_serial();
	sim_stats.ids++;
	return id;
}

/* By its own serial, or if that is 0 by its peer's. */
static struct sim_id *
id_find(unsigned int host, uint32_t serial, uint32_t peer_serial)
{
	const struct sim_dev *dev = net_device(host);

	for (uint32_t i = 0; dev != NULL && i < dev->ids.size; i++) {
		struct sim_id *id = dev->ids.items[i];

		if (id != NULL &&
		    (serial != 0 ? id->serial == serial : id->peer_serial == peer_serial))
			return id;
	}
	return NULL;
}

static struct sim_id *
listener_find(const struct sim_dev *dev, struct sim_place place, uint16_t service)
{
	for (uint32_t i = 0; dev != NULL && i < dev->ids.size; i++) {
		struct sim_id *id = dev->ids.items[i];

		if (id != NULL && id->state == ID_LISTENING && id->service == service &&
		    (place.host == 0 || id->path.local.host == 0 ||
		     id->path.local.port == place.port))
			return id;
	}
	return NULL;
}

static struct rdmsg_dev_event *
id_raise(struct sim_id *id, enum rdmsg_dev_event_type type, const struct sim_parcel *cause)
{
	struct rdmsg_dev_event *event = device_raise(id->dev, type, 0);

	event->id = &id->base;
	if (type <= RDMSG_DEV_RESPONSE) {
		memcpy(&event->path, &id->path, sizeof(id->path));
		sim_address(id->path.local, id->service, event->local);
		sim_address(id->path.remote, id->peer_service, event->peer);
	}
	if (cause != NULL) {
		event->data_length = cause->packet.length;
		memcpy(event->data, cause->data, event->data_length);
	}
	if (type >= RDMSG_DEV_REJECTED)
		id->state = ID_ENDED;
	return event;
}

static void
id_unreachable(struct sim_id *id, int error)
{
	struct rdmsg_dev_event *event = id_raise(id, RDMSG_DEV_UNREACHABLE, NULL);

	event->error = error;
	snprintf(event->detail, sizeof(event->detail),
		 "The peer does not answer: check its address and the network.");
}

/* A request or a response matters only while its sender waits for the answer. */
static struct sim_id *
waiting_sender(const struct sim_parcel *parcel)
{
	struct sim_id *id = id_find(parcel->packet.from.host, parcel->cm.from_id, 0);

	return id != NULL && (id->state == ID_CONNECTING || id->state == ID_ACCEPTED) ? id : NULL;
}

static void dispatch(struct sim_parcel *parcel, uint64_t *last_arrival_ns);

static void
send_again(struct sim_timer *timer)
{
	struct sim_parcel *parcel = container_of(timer, struct sim_parcel, timer);
	bool wants_answer = parcel->packet.type <= SIM_CM_RESPONSE;
	struct sim_id *sender = wants_answer ? waiting_sender(parcel) : NULL;

	if (++parcel->cm.tries < SIM_TRIES && (sender != NULL || !wants_answer) &&
	    parcel->cm.boot == net_boot(parcel->packet.from.host)) {
		sim_stats.resent++;
		dispatch(parcel, &(uint64_t){0});
		return;
	}
	if (sender != NULL)
		id_unreachable(sender, ETIMEDOUT);
	free(parcel);
}

static void
dispatch(struct sim_parcel *parcel, uint64_t *last_arrival_ns)
{
	uint64_t delay_ns = net_admit(&parcel->packet);

	if (delay_ns != SIM_NEVER) {
		parcel->timer.fire = arrive;
		agenda_set(&parcel->timer,
			   net_keep_order(last_arrival_ns, delay_ns + parcel->cm.latency_ns));
	} else if (net_is_powered(parcel->packet.from.host)) {
		parcel->timer.fire = send_again;
		agenda_set(&parcel->timer, parcel->cm.retry_ns);
	} else {
		free(parcel);
	}
}

static uint64_t
cm_latency_ns(const struct sim_dev *dev)
{
	return dev->options->cm_latency_ns + net_jitter_ns(dev);
}

/* The peer may have ended it already, which an event says. */
static void
id_send(struct sim_id *id, enum sim_packet_type type, enum id_state next,
	const struct rdmsg_endpoint *endpoint, const void *data, size_t length)
{
	struct sim_parcel *parcel;

	if (id->state == ID_ENDED)
		return;
	id->state = next;
	parcel = parcel_make(type, &id->path, length);
	if (length > 0)
		memcpy(parcel->data, data, length);
	if (endpoint != NULL)
		memcpy(&parcel->from_qp, endpoint->driver_data, sizeof(parcel->from_qp));
	parcel->cm.from_id = id->serial;
	parcel->cm.to_id = id->peer_serial;
	parcel->cm.from_service = id->service;
	parcel->cm.to_service = id->peer_service;
	parcel->cm.boot = net_boot(id->dev->host);
	parcel->cm.latency_ns = cm_latency_ns(id->dev);
	parcel->cm.retry_ns = id->dev->options->retry_time_ns / 2;
	dispatch(parcel, &id->last_arrival_ns);
}

/* Turns a packet that nobody wants into its own refusal. */
static void
bounce(struct sim_parcel *parcel)
{
	parcel->packet = (struct sim_packet){SIM_CM_REJECT, parcel->packet.to, parcel->packet.from,
					     0, parcel->data};
	parcel->cm.to_id = parcel->cm.from_id;
	parcel->cm.boot = net_boot(parcel->packet.from.host);
	parcel->cm.tries = 0;
	dispatch(parcel, &(uint64_t){0});
}

static bool
take_request(const struct sim_parcel *parcel)
{
	const struct sim_packet *packet = &parcel->packet;
	struct sim_id *id, *listener = listener_find(net_device(packet->to.host), packet->to,
						     parcel->cm.to_service);

	if (listener == NULL)
		return false;
	id = id_create(listener->dev, ID_REQUESTED);
	id->path = (struct sim_path){packet->to, packet->from, parcel->from_qp};
	id->peer_serial = parcel->cm.from_id;
	id->service = parcel->cm.to_service;
	id->peer_service = parcel->cm.from_service;
	id_raise(id, RDMSG_DEV_REQUEST, parcel)->listener = &listener->base;
	return true;
}

/* Returns false if it is to be refused. */
static bool
take(const struct sim_parcel *parcel)
{
	enum sim_packet_type type = parcel->packet.type;
	struct sim_id *id;

	if (type == SIM_CM_REQUEST)
		return take_request(parcel);
	id = id_find(parcel->packet.to.host, parcel->cm.to_id, parcel->cm.from_id);
	if (id == NULL || id->state == ID_ENDED)
		return type != SIM_CM_RESPONSE;
	if (type == SIM_CM_RESPONSE) {
		id->state = ID_RESPONDED;
		id->peer_serial = parcel->cm.from_id;
		id->path.peer = parcel->from_qp;
		id_raise(id, RDMSG_DEV_RESPONSE, parcel);
	} else if (type == SIM_CM_ESTABLISH) {
		id->state = ID_CONNECTED;
		id_raise(id, RDMSG_DEV_ESTABLISHED, NULL);
	} else {
		id_raise(id, type == SIM_CM_REJECT ? RDMSG_DEV_REJECTED : RDMSG_DEV_DISCONNECTED,
			 parcel);
	}
	return true;
}

static void
arrive(struct sim_timer *timer)
{
	struct sim_parcel *parcel = container_of(timer, struct sim_parcel, timer);

	if (!net_is_powered(parcel->packet.to.host)) {
		timer->fire = send_again;
		agenda_set(timer, parcel->cm.retry_ns);
	} else if (take(parcel)) {
		free(parcel);
	} else {
		bounce(parcel);
	}
}

static int
parse(const char *text, bool listening, struct sockaddr_storage *address)
{
	int rc = rdmsg_ip_parse(text, listening, address);

	if (rc == 0 && address->ss_family != AF_INET)
		return rdmsg_fail(EAFNOSUPPORT, "The driver sim has no IPv6: write IPV4:PORT.");
	return rc;
}

static int
address_parse(const struct rdmsg_dev *dev __rte_unused, const char *text, bool listening,
	      char canonical[RDMSG_ADDRESS_SIZE])
{
	struct sockaddr_storage address;
	int rc = parse(text, listening, &address);

	if (rc == 0)
		rdmsg_ip_format((struct sockaddr *)&address, canonical);
	return rc;
}

/* Returns the IP address of a canonical text. */
static uint32_t
split(const char *canonical, uint16_t *service)
{
	struct sockaddr_storage address = {0};
	struct sockaddr_in ipv4;

	parse(canonical, true, &address);
	memcpy(&ipv4, &address, sizeof(ipv4));
	*service = ntohs(ipv4.sin_port);
	return ntohl(ipv4.sin_addr.s_addr);
}

static uint16_t
free_service(struct sim_dev *dev)
{
	return FIRST_FREE_SERVICE + dev->last_service++ % (UINT16_MAX - FIRST_FREE_SERVICE);
}

static int
cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **created,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	struct sim_dev *dev = (struct sim_dev *)base;
	struct sim_place place = {0};
	uint16_t service;
	uint32_t ip = split(address, &service);
	struct sim_id *id;

	if (ip != 0 && (!net_place_of(ip, &place) || place.host != dev->host))
		return rdmsg_fail(EADDRNOTAVAIL, "The address %s is not this host's: use :PORT.",
				  address);
	if (service == 0)
		service = free_service(dev);
	if (listener_find(dev, place, service) != NULL)
		return rdmsg_fail(EADDRINUSE, "The address %s is in use: pick another.", address);
	id = id_create(dev, ID_LISTENING);
	id->path.local = place;
	id->service = service;
	if (ip != 0 || dev->options->threads)
		sim_address((struct sim_place){dev->host, place.port}, service, bound);
	else
		snprintf(bound, RDMSG_ADDRESS_SIZE, "0.0.0.0:%u", service);
	*created = &id->base;
	return 0;
}

static void
on_resolved(struct sim_timer *timer)
{
	struct sim_id *id = container_of(timer, struct sim_id, resolved);

	if (id->path.remote.host != 0)
		id_raise(id, RDMSG_DEV_RESOLVED, NULL);
	else
		id_unreachable(id, EHOSTUNREACH);
}

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **created)
{
	struct sim_dev *dev = (struct sim_dev *)base;
	struct sim_id *id = id_create(dev, ID_RESOLVING);

	if (!net_place_of(split(address, &id->peer_service), &id->path.remote) ||
	    !net_can_route(dev->host, id->path.remote.host))
		id->path.remote = (struct sim_place){0};
	id->path.local = (struct sim_place){dev->host, id->path.remote.port};
	id->service = free_service(dev);
	id->resolved.fire = on_resolved;
	agenda_set(&id->resolved, cm_latency_ns(dev));
	*created = &id->base;
	return 0;
}

static int
cm_connect(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	id_send((struct sim_id *)id, SIM_CM_REQUEST, ID_CONNECTING, endpoint, data, length);
	return 0;
}

static int
cm_accept(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	id_send((struct sim_id *)id, SIM_CM_RESPONSE, ID_ACCEPTED, endpoint, data, length);
	return 0;
}

static int
cm_reject(struct rdmsg_cm_id *id, const void *data, size_t length)
{
	id_send((struct sim_id *)id, SIM_CM_REJECT, ID_ENDED, NULL, data, length);
	return 0;
}

static int
cm_establish(struct rdmsg_cm_id *id)
{
	id_send((struct sim_id *)id, SIM_CM_ESTABLISH, ID_CONNECTED, NULL, NULL, 0);
	return 0;
}

static void
withdraw_events(struct sim_id *id)
{
	for (struct sim_event *at = TAILQ_FIRST(&id->dev->events), *next; at != NULL; at = next) {
		next = TAILQ_NEXT(at, in_queue);
		if (at->event.listener == &id->base)
			((struct sim_id *)at->event.id)->orphaned = true;
		else if (at->event.id != &id->base)
			continue;
		TAILQ_REMOVE(&id->dev->events, at, in_queue);
		free(at);
	}
}

static void
id_destroy(struct sim_id *id)
{
	withdraw_events(id);
	if (id->state >= ID_CONNECTING)
		id_send(id, id->state >= ID_ACCEPTED ? SIM_CM_DISCONNECT : SIM_CM_REJECT, ID_ENDED,
			NULL, NULL, 0);
	agenda_cancel(&id->resolved);
	id->dev->ids.items[id->index] = NULL;
	sim_stats.ids--;
	free(id);
}

static void
cm_release(struct rdmsg_cm_id *base)
{
	const struct sim_table *ids = &((struct sim_id *)base)->dev->ids;

	id_destroy((struct sim_id *)base);
	for (uint32_t i = 0; i < ids->size; i++)
		if (ids->items[i] != NULL && ((struct sim_id *)ids->items[i])->orphaned)
			id_destroy(ids->items[i]);
}

static bool
own_address(struct rdmsg_dev *dev, int family, struct sockaddr_storage *address)
{
	char text[RDMSG_ADDRESS_SIZE];

	sim_address((struct sim_place){((struct sim_dev *)dev)->host, 0}, 0, text);
	return family == AF_INET && parse(text, true, address) == 0;
}

void
cm_fill_ops(struct rdmsg_dev_ops *ops)
{
	ops->address_parse = address_parse;
	ops->own_address = own_address;
	ops->cm_listen = cm_listen;
	ops->cm_resolve = cm_resolve;
	ops->cm_connect = cm_connect;
	ops->cm_accept = cm_accept;
	ops->cm_reject = cm_reject;
	ops->cm_establish = cm_establish;
	ops->cm_release = cm_release;
}
