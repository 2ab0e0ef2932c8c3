/* SPDX-License-Identifier: BSD-3-Clause */
/* rdma_cm's addresses, ports and routes. The device has 127.0.0.1, and reaches nothing else. */
#include <unistd.h>

#include "cm.h"
#include "model.h"

#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_PORTS 28232

static bool
is_wildcard(const union cm_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
	return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
}

static bool
is_on_device(const union cm_address *address)
{
	return address->any.sa_family == AF_INET &&
	       address->v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

bool
cm_has_device(const struct cm_id *id)
{
	return is_on_device(&id->local);
}

static const struct cm_id *
find_holder(in_port_t port)
{
	FOR_EACH_CM_ID(id)
		if (id->holds_port && id->local.v4.sin_port == port)
			return id;
	return NULL;
}

const struct cm_id *
cm_find_listener(in_port_t port)
{
	const struct cm_id *holder = find_holder(port);

	return holder != NULL && holder->state == CM_LISTENING ? holder : NULL;
}

static in_port_t
pick_free_port(void)
{
	in_port_t port;

	do
		port = htons(FIRST_EPHEMERAL_PORT + cm_random() % EPHEMERAL_PORTS);
	while (find_holder(port) != NULL);
	return port;
}

int
cm_bind(struct cm_id *id, const union cm_address *address)
{
	in_port_t port = address->v4.sin_port != 0 ? address->v4.sin_port : pick_free_port();
	const struct cm_id *holder = find_holder(port);

	if (id->state != CM_IDLE)
		return EINVAL;
	/* librdmacm binds such an address once, to learn which commands the kernel has. */
	if (address->any.sa_family == AF_IB)
		return 0;
	if (!is_wildcard(address) && !is_on_device(address))
		return EADDRNOTAVAIL;
	if (ntohs(port) < IPPORT_RESERVED && geteuid() != 0)
		return EACCES;
	if (holder != NULL)
		return is_on_device(address) && cm_has_device(holder) ? EADDRINUSE : EADDRNOTAVAIL;
	id->local = *address;
	id->local.v4.sin_port = port;
	id->holds_port = true;
	id->state = CM_BOUND;
	return 0;
}

int
cm_listen(struct cm_id *id)
{
	int error = id->state == CM_IDLE ? cm_bind(id, &(union cm_address){{AF_INET}}) : 0;

	if (error != 0 || id->state != CM_BOUND)
		return error != 0 ? error : EINVAL;
	id->state = CM_LISTENING;
	return 0;
}

int
cm_resolve_address(struct cm_id *id, const union cm_address *from, const union cm_address *to)
{
	const union cm_address any = {{to->any.sa_family}};
	int error = 0;

	if (id->state == CM_IDLE)
		error = cm_bind(id, from->any.sa_family != AF_UNSPEC ? from : &any);
	if (error != 0 || id->state != CM_BOUND || id->local.any.sa_family != to->any.sa_family)
		return error != 0 ? error : EINVAL;
	id->remote = *to;
	if (!is_on_device(to) && !(is_wildcard(to) && to->any.sa_family == AF_INET)) {
		cm_raise(id, (struct cm_event){.type = CM_EVENT_ADDR_ERROR, .status = -ENODEV});
		return 0;
	}
	id->local.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	id->state = CM_ADDR_RESOLVED;
	cm_raise(id, (struct cm_event){.type = CM_EVENT_ADDR_RESOLVED});
	return 0;
}

int
cm_resolve_route(struct cm_id *id)
{
	if (id->state != CM_ADDR_RESOLVED)
		return EINVAL;
	id->mtu = active_mtu();
	id->state = CM_ROUTE_RESOLVED;
	cm_raise(id, (struct cm_event){.type = CM_EVENT_ROUTE_RESOLVED});
	return 0;
}
