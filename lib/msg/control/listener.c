/* SPDX-License-Identifier: BSD-3-Clause */
/* Listeners: one per address, on every device that can. Their workers take requests in turn. */
#include <netinet/in.h>

#include <rte_string_fns.h>

#include "msg/control/state.h"

#define PORT_TRIES 16

struct listener {
	struct list node;
	struct rdmsg_cm_id *ids[RDMSG_MAX_DEVICES]; /* NULL where it does not listen */
	bool is_everywhere; /* on every address of the host */
	struct list members; /* the next to get a request is first */
	char address[RDMSG_ADDRESS_SIZE];
};

struct member {
	struct list node;
	uint16_t worker;
	uint32_t number;
};

/* Worker 0 is any. */
static struct member *
find_member(const struct listener *listener, uint16_t worker)
{
	struct member *member;

	LIST_EACH(member, &listener->members) {
		if (worker == 0 || member->worker == worker)
			return member;
	}
	return NULL;
}

/* By id, or else by address. */
static struct listener *
find_listener(const struct control *control, const struct rdmsg_cm_id *id, const char *address)
{
	struct listener *listener;

	LIST_EACH(listener, &control->listeners) {
		if (address != NULL ? strcmp(listener->address, address) == 0
				    : listener->ids[id->dev->index] == id)
			return listener;
	}
	return NULL;
}

static void
release_id(struct listener *listener, unsigned int device)
{
	struct rdmsg_cm_id *id = listener->ids[device];

	if (id != NULL)
		id->dev->ops->cm_release(id);
	listener->ids[device] = NULL;
}

static void
release_ids(struct listener *listener)
{
	for (unsigned int d = 0; d < RDMSG_MAX_DEVICES; d++)
		release_id(listener, d);
}

/* A name is only for the device that takes names. */
static bool
may_listen(const struct control *control, unsigned int device, const char *address)
{
	const struct rdmsg *engine = control->engine;

	return !engine_has_choice(engine) || (!device_is_dead(engine, device) &&
					      (engine->devices[device].rank == RDMSG_RANK_MEMORY ||
					       rdmsg_address_is_ip(address)));
}

static int
listen_on(const struct control *control, struct listener *listener, unsigned int device)
{
	struct rdmsg_dev *dev = control->devs[device];
	char bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *id;
	int rc = dev->ops->cm_listen(dev, listener->address, &id, bound);

	if (rc == 0) {
		listener->ids[device] = id;
		rte_strscpy(listener->address, bound, RDMSG_ADDRESS_SIZE);
	}
	return rc;
}

/*
 * The best device first, so that an early dial is not left with a worse. For port 0 the order is
 * reversed, since shm has no IP ports of its own.
 */
static int
listen_on_all(const struct control *control, struct listener *listener, const char *address,
	      bool any_port)
{
	unsigned int count = control->engine->device_count;
	bool listens = false;
	int rc = 0;

	rte_strscpy(listener->address, address, RDMSG_ADDRESS_SIZE);
	for (unsigned int i = 0; i < count; i++) {
		unsigned int device = any_port ? count - 1 - i : i;

		if (!may_listen(control, device, address))
			continue;
		rc = listen_on(control, listener, device);
		listens |= rc == 0;
		if (rc == -EADDRNOTAVAIL || rc == -EAFNOSUPPORT) {
			MSG_LOG(INFO, "%s", rdmsg_error_text());
		} else if (rc < 0) {
			release_ids(listener);
			return rc;
		}
	}
	if (listens || rc < 0)
		return listens ? 0 : rc;
	return rdmsg_fail(ENODEV, "The device for the address %s has failed: see the log.",
			  address);
}

void
listener_add_device(struct control *control, unsigned int device)
{
	struct listener *listener;

	LIST_EACH(listener, &control->listeners) {
		int rc = listener->ids[device] == NULL &&
					 may_listen(control, device, listener->address)
				 ? listen_on(control, listener, device)
				 : 0;

		if (rc < 0 && rc != -EADDRNOTAVAIL)
			control_log(control, rdmsg_error_text());
	}
}

void
listener_drop_device(struct control *control, unsigned int device)
{
	struct listener *listener;

	LIST_EACH(listener, &control->listeners)
		release_id(listener, device);
}

static int
open_listener(struct control *control, const char *address, struct listener **opened)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	struct sockaddr_storage ip;
	bool is_ip = rdmsg_address_is_ip(address) && rdmsg_ip_parse(address, true, &ip) == 0;
	bool any_port = is_ip && ((struct sockaddr_in *)&ip)->sin_port == 0;
	int tries = PORT_TRIES, rc;

	if (listener == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a listener: free some.");
	/* The port that one device was given may be taken on another. */
	do
		rc = listen_on_all(control, listener, address, any_port);
	while (rc == -EADDRINUSE && any_port && --tries > 0);
	if (rc < 0) {
		free(listener);
		return rc;
	}
	listener->is_everywhere =
		is_ip && engine_has_choice(control->engine) && rdmsg_ip_is_any(&ip);
	list_init(&listener->members);
	list_append(&control->listeners, &listener->node);
	*opened = listener;
	return 0;
}

int
listener_join(struct control *control, uint16_t worker, uint32_t number, const char *address,
	      char bound[RDMSG_ADDRESS_SIZE])
{
	struct listener *listener = find_listener(control, NULL, address);
	struct member *member;
	int rc = 0;

	if (listener != NULL && find_member(listener, worker) != NULL)
		return rdmsg_fail(
			EADDRINUSE,
			"The address %s is in use by this very worker: keep that listener, "
			"or pick another address.",
			address);
	member = calloc(1, sizeof(*member));
	if (member == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a listener: free some.");
	if (listener == NULL)
		rc = open_listener(control, address, &listener);
	if (rc < 0) {
		free(member);
		return rc;
	}
	member->worker = worker;
	member->number = number;
	list_append(&listener->members, &member->node);
	rte_strscpy(bound, listener->address, RDMSG_ADDRESS_SIZE);
	return 0;
}

void
listener_leave(struct control *control, uint16_t worker, uint32_t number)
{
	struct listener *listener;

	LIST_EACH(listener, &control->listeners) {
		struct member *member = find_member(listener, worker);

		if (member == NULL || (number != 0 && member->number != number))
			continue;
		list_remove(&member->node);
		free(member);
		if (list_is_empty(&listener->members)) {
			release_ids(listener);
			list_remove(&listener->node);
			free(listener);
		}
	}
}

static struct member *
find_member_with_room(const struct control *control, const struct listener *listener,
		      uint16_t worker)
{
	struct member *member;

	LIST_EACH(member, &listener->members) {
		if ((worker == 0 || member->worker == worker) &&
		    worker_ctl_has_room(control->by_worker[member->worker]))
			return member;
	}
	return NULL;
}

/* It goes to the connection's worker, whichever workers listen here, and needs no room there. */
static int
hand_over_resume(struct control *control, const struct handshake *hello,
		 const struct rdmsg_dev_event *event)
{
	if (hello->ticket.incarnation != control->engine->incarnation)
		return RDMSG_REASON_PEER_RESTARTED;
	if (hello->worker > MAX_WORKER_ID || control->by_worker[hello->worker] == NULL)
		return RDMSG_REASON_FORGOTTEN;
	if (control->by_worker[hello->worker]->free_slot == 0)
		return RDMSG_REASON_PEER_FULL;
	worker_ctl_take_request(control, control->by_worker[hello->worker], 0, 0, event);
	return 0;
}

/* Where a handshake goes the way that data would, it is proof enough: FORGOTTEN says "here". */
static int
hand_over_probe(struct control *control, const struct listener *listener,
		const struct handshake *hello, const struct rdmsg_dev_event *event)
{
	const struct rdmsg_dev *dev = event->id->dev;
	const struct device *device = &control->engine->devices[dev->index];
	uint16_t worker = hello->worker != 0 ? hello->worker : find_member(listener, 0)->worker;
	struct worker_ctl *ctl = worker <= MAX_WORKER_ID ? control->by_worker[worker] : NULL;

	if (hello->ticket.incarnation != 0 &&
	    hello->ticket.incarnation != control->engine->incarnation)
		return RDMSG_REASON_PEER_RESTARTED;
	if (device->is_down || device_is_dead(control->engine, dev->index))
		return RDMSG_REASON_SETUP_FAILED;
	if (!dev->caps.sets_up_apart || !engine_has_choice(control->engine) || ctl == NULL)
		return RDMSG_REASON_FORGOTTEN;
	if (ctl->probes == MAX_PROBES_ANSWERED || ctl->free_slot == 0)
		return RDMSG_REASON_PEER_FULL;
	worker_ctl_take_request(control, ctl, 0, REQUEST_PROBE, event);
	return 0;
}

/* Returns 0, or the reason to refuse with. */
static int
hand_over(struct control *control, struct listener *listener, const struct rdmsg_dev_event *event,
	  bool *is_probe)
{
	const struct rdmsg_dev_env *env = &control->engine->env;
	struct handshake hello;
	struct member *member;
	int reason = wire_handshake_decode(event->data, event->data_length, &hello);

	if (reason == RDMSG_REASON_VERSION &&
	    log_limit_allows(&control->log_limit, engine_now_ns(control->engine)))
		MSG_LOG(WARNING,
			"Refused %.*s, which speaks protocol version %u where this end speaks %u: "
			"run matching releases of rdmsg.",
			RDMSG_ADDRESS_SIZE, event->peer, hello.version, WIRE_VERSION);
	if (reason != 0)
		return reason;
	if (hello.kind != WIRE_HELLO)
		return RDMSG_REASON_PROTOCOL;
	*is_probe = hello.features & WIRE_FEATURE_PROBE;
	if (env->tls != NULL && env->encrypts == !!(hello.features & WIRE_FEATURE_CLEAR))
		return RDMSG_REASON_ENCRYPT_DIFFERS;
	if (*is_probe)
		return hand_over_probe(control, listener, &hello, event);
	if (hello.features & WIRE_FEATURE_RESUMING)
		return hand_over_resume(control, &hello, event);
	if (find_member(listener, hello.worker) == NULL)
		return RDMSG_REASON_NO_WORKER;
	member = find_member_with_room(control, listener, hello.worker);
	if (member == NULL)
		return RDMSG_REASON_PEER_FULL;
	list_remove(&member->node);
	list_append(&listener->members, &member->node);
	worker_ctl_take_request(control, control->by_worker[member->worker], member->number,
				listener->is_everywhere ? REQUEST_NAMES_ADDRESSES : 0, event);
	return 0;
}

/* The application never hears of such a peer, so this end's reason is in its log and a counter. */
static void
note_unproven(struct control *control, struct worker_ctl *ctl, enum rdmsg_reason reason,
	      const struct rdmsg_dev_event *event)
{
	ctl->unproven++;
	if (log_limit_allows(&control->log_limit, engine_now_ns(control->engine)))
		MSG_LOG(WARNING, "Refused %.*s (%s). %s", RDMSG_ADDRESS_SIZE, event->peer,
			rdmsg_reason_name(reason),
			reason == RDMSG_REASON_WRONG_PSK
				? "It offered a key that this end lacks: unless it now connects "
				  "with another, add one of its keys to psk_file."
				: rdmsg_reason_text(reason));
}

void
listener_route_request(struct control *control, const struct rdmsg_dev_event *event)
{
	struct listener *listener = find_listener(control, event->listener, NULL);
	struct handshake refusal = {.kind = WIRE_REFUSAL, .reason = RDMSG_REASON_NO_LISTENER};
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];
	bool is_probe = false;

	if (listener != NULL) {
		struct worker_ctl *ctl = control->by_worker[find_member(listener, 0)->worker];

		refusal.reason = event->error != 0 ? wire_unproven_reason(event->error)
						   : hand_over(control, listener, event, &is_probe);
		if (event->error == 0 && refusal.reason == 0)
			return;
		ctl->refused += !is_probe;
		if (event->error != 0 || reason_is_psk_mismatch(refusal.reason))
			note_unproven(control, ctl, refusal.reason, event);
	}
	wire_handshake_encode(&refusal, bytes);
	if (event->error == 0)
		event->id->dev->ops->cm_reject(event->id, bytes, sizeof(bytes));
	event->id->dev->ops->cm_release(event->id);
}
