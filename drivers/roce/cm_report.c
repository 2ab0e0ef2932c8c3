/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's news, as the contract's events and as sentences. */
#include <errno.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cm.h"

void
cm_format_address(rte_be32_t ip, uint16_t port, char text[RDMSG_ADDRESS_SIZE])
{
	struct sockaddr_in address = {
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = ip};

	rdmsg_ip_format((struct sockaddr *)&address, text);
}

bool
cm_report(struct cm_id *id, enum rdmsg_dev_event_type type, struct rdmsg_dev_event *event)
{
	RTE_BUILD_BUG_ON(sizeof(id->path) > sizeof(event->path.driver_data));
	*event = (struct rdmsg_dev_event){.type = type, .id = &id->base};
	memcpy(&event->path, &id->path, sizeof(id->path));
	cm_format_address(cm_of(id)->dev->ip, id->own_port, event->local);
	cm_format_address(id->path.route.ip, id->peer_port, event->peer);
	return true;
}

static bool
attach_data(const struct mad_message *message, struct rdmsg_dev_event *event)
{
	event->data_length = message->kind == MAD_REQ ? RDMSG_CM_CONNECT_DATA : RDMSG_CM_REPLY_DATA;
	memcpy(event->data, message->data, event->data_length);
	return true;
}

bool
cm_report_offer(struct cm_id *id, const struct mad_message *offer, struct rdmsg_dev_event *event)
{
	cm_report(id, offer->kind == MAD_REQ ? RDMSG_DEV_REQUEST : RDMSG_DEV_RESPONSE, event);
	return attach_data(offer, event);
}

static bool __rte_format_printf(3, 4)
	explain(struct rdmsg_dev_event *event, int error, const char *format, ...)
{
	va_list arguments;

	event->error = error;
	va_start(arguments, format);
	vsnprintf(event->detail, sizeof(event->detail), format, arguments);
	va_end(arguments);
	return true;
}

bool
cm_report_rejection(struct cm_id *id, const struct mad_message *rej, struct rdmsg_dev_event *event)
{
	cm_report(id, RDMSG_DEV_REJECTED, event);
	switch (rej->reason) {
	case MAD_REASON_CONSUMER:
		event->error = ECONNREFUSED;
		return attach_data(rej, event);
	case MAD_REASON_NO_LISTENER:
		return explain(event, ECONNREFUSED,
			       "Nobody listens on %s: start the listener, and if it is on verbs, "
			       "without cm=tcp.",
			       event->peer);
	case MAD_REASON_TIMEOUT:
	case MAD_REASON_UNKNOWN_ID:
		/* A rejection with no data would say that nobody listens. */
		event->type = RDMSG_DEV_DISCONNECTED;
		return explain(event, ECONNRESET, "%s gave up on the connection: dial again.",
			       event->peer);
	default:
		event->type = RDMSG_DEV_UNREACHABLE;
		return explain(event, ECONNREFUSED,
			       "The connection manager of %s refused with InfiniBand reason %u: "
			       "check that its device has RoCE v2 on that address.",
			       event->peer, rej->reason);
	}
}

bool
cm_report_silence(struct cm_id *id, struct rdmsg_dev_event *event)
{
	cm_report(id, RDMSG_DEV_UNREACHABLE, event);
	if (id->state == CM_RESOLVING)
		return explain(event, EHOSTUNREACH,
			       "Nobody answers ARP on the way to %s: check the address, the link, "
			       "and ip=, gateway= and vlan=.",
			       event->peer);
	if (id->state == CM_CONNECTING)
		return explain(event, ETIMEDOUT,
			       "%s does not answer the request to connect: check that it runs RoCE "
			       "v2, and that UDP port 4791 is open both ways.",
			       event->peer);
	return explain(event, ETIMEDOUT,
		       "%s dialled, but never confirmed the answer: check that UDP port 4791 is "
		       "open towards it.",
		       event->peer);
}
