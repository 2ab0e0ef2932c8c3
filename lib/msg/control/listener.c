/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's listeners: one per address, whose requests its workers take in turn. */
#include <rte_string_fns.h>

#include "msg/control/state.h"

struct listener {
	struct list node;
	struct rdmsg_cm_id *id;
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
		if (address != NULL ? strcmp(listener->address, address) == 0 : listener->id == id)
			return listener;
	}
	return NULL;
}

static int
open_listener(struct control *control, const char *address, struct listener **opened)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	int rc;

	if (listener == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a listener: free some.");
	rc = control->dev->ops->cm_listen(control->dev, address, &listener->id, listener->address);
	if (rc < 0) {
		free(listener);
		return rc;
	}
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
			control->dev->ops->cm_release(listener->id);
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
	if (hello->ticket.incarnation != control->incarnation)
		return RDMSG_REASON_PEER_RESTARTED;
	if (hello->worker > MAX_WORKER_ID || control->by_worker[hello->worker] == NULL)
		return RDMSG_REASON_FORGOTTEN;
	if (control->by_worker[hello->worker]->free_slot == 0)
		return RDMSG_REASON_PEER_FULL;
	worker_ctl_take_request(control, control->by_worker[hello->worker], 0, event);
	return 0;
}

/* Returns 0, or the reason to refuse with. */
static int
hand_over(struct control *control, struct listener *listener, const struct rdmsg_dev_event *event)
{
	const struct rdmsg_dev_env *env = &control->dev->env;
	struct handshake hello;
	struct member *member;
	int reason = wire_handshake_decode(event->data, event->data_length, &hello);

	if (reason == RDMSG_REASON_VERSION &&
	    log_limit_allows(&control->log_limit, env->now_ns(env->arg)))
		MSG_LOG(WARNING,
			"Refused %.*s, which speaks protocol version %u where this end speaks %u: "
			"run matching releases of rdmsg.",
			RDMSG_ADDRESS_SIZE, event->peer, hello.version, WIRE_VERSION);
	if (reason != 0)
		return reason;
	if (hello.kind != WIRE_HELLO)
		return RDMSG_REASON_PROTOCOL;
	if (hello.features & WIRE_FEATURE_RESUMING)
		return hand_over_resume(control, &hello, event);
	if (find_member(listener, hello.worker) == NULL)
		return RDMSG_REASON_NO_WORKER;
	member = find_member_with_room(control, listener, hello.worker);
	if (member == NULL)
		return RDMSG_REASON_PEER_FULL;
	list_remove(&member->node);
	list_append(&listener->members, &member->node);
	worker_ctl_take_request(control, control->by_worker[member->worker], member->number, event);
	return 0;
}

void
listener_route_request(struct control *control, const struct rdmsg_dev_event *event)
{
	struct listener *listener = find_listener(control, event->listener, NULL);
	struct handshake refusal = {.kind = WIRE_REFUSAL, .reason = RDMSG_REASON_NO_LISTENER};
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];

	if (listener != NULL) {
		refusal.reason = hand_over(control, listener, event);
		if (refusal.reason == 0)
			return;
		control->by_worker[find_member(listener, 0)->worker]->refused++;
	}
	wire_handshake_encode(&refusal, bytes);
	control->dev->ops->cm_reject(event->id, bytes, sizeof(bytes));
	control->dev->ops->cm_release(event->id);
}
