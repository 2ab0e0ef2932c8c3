/* SPDX-License-Identifier: BSD-3-Clause */
/* The contract's calls on connection set-up. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cm.h"

#define FIRST_FREE_PORT 32768
#define FREE_PORTS 32768
#define STEPS_PER_CALL 64

static struct cm_id *
id_of(struct rdmsg_cm_id *base)
{
	return container_of(base, struct cm_id, base);
}

static int
parse_address(const char *text, bool listening, struct sockaddr_in *address)
{
	struct sockaddr_storage any;
	int rc = rdmsg_ip_parse(text, listening, &any);

	if (rc < 0)
		return rc;
	if (any.ss_family != AF_INET)
		return rdmsg_fail(EINVAL,
				  "The address '%s' is IPv6, which roce does not speak: write "
				  "IPV4:PORT.",
				  text);
	memcpy(address, &any, sizeof(*address));
	return 0;
}

static int
address_parse(const struct rdmsg_dev *dev, const char *text, bool listening,
	      char canonical[RDMSG_ADDRESS_SIZE])
{
	struct sockaddr_in address;
	int rc = parse_address(text, listening, &address);

	if (rc < 0)
		return rc;
	/* Workers share a listener by its address, so :PORT must be written as it will be bound. */
	if (listening && address.sin_addr.s_addr == htonl(INADDR_ANY))
		address.sin_addr.s_addr = container_of(dev, const struct roce_dev, base)->ip;
	rdmsg_ip_format((struct sockaddr *)&address, canonical);
	return 0;
}

/* Returns 0 if there is none. A dialler's port only names it to people, so it need not be kept. */
static uint16_t
free_port(struct roce_cm *cm)
{
	for (unsigned int i = 0; i < FREE_PORTS; i++) {
		uint16_t port = FIRST_FREE_PORT + cm->next_port++ % FREE_PORTS;

		if (cm_find(cm, CM_BY_PORT, port) == NULL)
			return port;
	}
	return 0;
}

static int
cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **created,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	struct roce_dev *dev = roce_dev_of(base);
	char own[RDMSG_ADDRESS_SIZE];
	struct sockaddr_in local;
	struct cm_id *id;
	uint16_t port;
	int rc = parse_address(address, true, &local);

	if (rc < 0)
		return rc;
	port = local.sin_port != 0 ? ntohs(local.sin_port) : free_port(dev->cm);
	cm_format_address(dev->ip, port, own);
	if (local.sin_addr.s_addr != htonl(INADDR_ANY) && local.sin_addr.s_addr != dev->ip)
		return rdmsg_fail(EADDRNOTAVAIL,
				  "The address %s is not the one that ip= gives the device: listen "
				  "on %s, or on :PORT.",
				  address, own);
	if (port == 0 || cm_find(dev->cm, CM_BY_PORT, port) != NULL)
		return rdmsg_fail(EADDRINUSE,
				  "The address %s is in use by this engine: close that listener, "
				  "or pick another port.",
				  address);
	id = cm_id_create(dev->cm);
	if (id == NULL)
		return -ENOMEM;
	cm_id_move(id, CM_LISTENING);
	cm_index_set(id, CM_BY_PORT, port);
	/* The device has one address, so that is what :PORT means, and what a peer can dial. */
	memcpy(bound, own, sizeof(own));
	*created = &id->base;
	return 0;
}

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **created)
{
	struct roce_dev *dev = roce_dev_of(base);
	struct roce_route route;
	struct sockaddr_in peer;
	struct cm_id *id;
	int rc = parse_address(address, false, &peer);

	if (rc < 0)
		return rc;
	rc = roce_link_route(dev, peer.sin_addr.s_addr, false, &route);
	if (rc < 0 && rc != -EAGAIN)
		return rc;
	id = cm_id_create(dev->cm);
	if (id == NULL)
		return -ENOMEM;
	id->path.route.ip = peer.sin_addr.s_addr;
	id->peer_port = ntohs(peer.sin_port);
	id->own_port = free_port(dev->cm);
	cm_start_resolving(id);
	*created = &id->base;
	return 0;
}

static int
check_step(const struct cm_id *id, enum cm_state state, size_t length, size_t limit)
{
	if (length > limit)
		return rdmsg_fail(EINVAL, "The private data has %zu bytes: give %zu at most.",
				  length, limit);
	if (id->state != state)
		return rdmsg_fail(id->state >= CM_STALE ? ECONNABORTED : EINVAL,
				  "The connection is not at this step of its set-up: the peer may "
				  "have given up, so dial again.");
	return 0;
}

static int
cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	int rc = check_step(id_of(base), CM_RESOLVED, length, RDMSG_CM_CONNECT_DATA);

	if (rc == 0)
		cm_send_req(id_of(base), endpoint, data, length);
	return rc;
}

static int
cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	int rc = check_step(id_of(base), CM_REQUESTED, length, RDMSG_CM_REPLY_DATA);

	if (rc == 0)
		cm_send_rep(id_of(base), endpoint, data, length);
	return rc;
}

static int
cm_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	int rc = check_step(id_of(base), CM_REQUESTED, length, RDMSG_CM_REPLY_DATA);

	if (rc == 0)
		cm_send_rej(id_of(base), MAD_REASON_CONSUMER, data, length);
	return rc;
}

static int
cm_establish(struct rdmsg_cm_id *base)
{
	int rc = check_step(id_of(base), CM_RESPONDED, 0, 0);

	if (rc == 0)
		cm_send_rtu(id_of(base));
	return rc;
}

static void
cm_release(struct rdmsg_cm_id *base)
{
	cm_on_release(id_of(base));
}

/* Timers and datagrams take turns, so that a flood of either cannot hold up the other. */
int
roce_cm_next_event(struct roce_dev *dev, struct rdmsg_dev_event *event)
{
	struct roce_cm *cm = dev->cm;
	struct roce_mad mad;

	for (unsigned int step = 0; step < STEPS_PER_CALL; step++) {
		struct cm_id *due = cm_timer_take(cm);
		struct roce_peer_qp silent;
		bool is_silent, arrived;

		if (due != NULL && cm_on_timer(due, event))
			return 1;
		is_silent = roce_link_receive_silence(dev, &silent);
		if (is_silent)
			cm_send_check(cm, &silent);
		arrived = roce_link_receive_mad(dev, &mad);
		if (arrived && cm_on_datagram(cm, &mad, event))
			return 1;
		if (due == NULL && !is_silent && !arrived)
			break;
	}
	cm_timer_arm(cm);
	return 0;
}

/* It stays the same when the program restarts, so a peer can tell that a connection is stale. */
static uint64_t
guid_of(const struct roce_dev *dev)
{
	uint64_t guid = 0;

	for (unsigned int i = 2; i < RTE_ETHER_ADDR_LEN; i++)
		guid = guid << 8 | dev->mac.addr_bytes[i];
	return guid << 32 | rte_be_to_cpu_32(dev->ip);
}

int
roce_cm_open(struct roce_dev *dev, struct rdmsg_dev_ops *ops)
{
	struct roce_cm *cm = calloc(1, sizeof(*cm));
	struct epoll_event readable = {.events = EPOLLIN};

	if (cm == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory to manage connections: free some.");
	cm->dev = dev;
	cm->guid = guid_of(dev);
	cm->next_port = cm_random(cm) >> 48;
	cm->hash_factor = cm_random(cm) | 1;
	cm->armed_for_ns = UINT64_MAX;
	for (unsigned int i = 0; i < CM_STATE_COUNT; i++)
		TAILQ_INIT(&cm->states[i]);
	for (unsigned int i = 0; i < CM_TIMES; i++)
		TAILQ_INIT(&cm->timers[i]);
	dev->cm = cm;
	cm->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (cm->timer_fd < 0 ||
	    epoll_ctl(dev->base.event_fd, EPOLL_CTL_ADD, cm->timer_fd, &readable) != 0) {
		int error = errno;

		roce_cm_close(dev);
		return rdmsg_fail(error,
				  "The connection manager has no timer (%s): raise ulimit -n.",
				  strerror(error));
	}
	ops->address_parse = address_parse;
	ops->cm_listen = cm_listen;
	ops->cm_resolve = cm_resolve;
	ops->cm_connect = cm_connect;
	ops->cm_accept = cm_accept;
	ops->cm_reject = cm_reject;
	ops->cm_establish = cm_establish;
	ops->cm_release = cm_release;
	return 0;
}

void
roce_cm_close(struct roce_dev *dev)
{
	struct roce_cm *cm = dev->cm;
	struct cm_id *id;

	if (cm == NULL)
		return;
	/* Their DREQs may have found no room, and this is the last chance. */
	for (id = TAILQ_FIRST(&cm->states[CM_CLOSING]); id != NULL; id = TAILQ_NEXT(id, in_state))
		cm_send_again(id);
	/* A release moves an id only to a later state. */
	for (enum cm_state state = 0; state < CM_STATE_COUNT; state++)
		while ((id = TAILQ_FIRST(&cm->states[state])) != NULL)
			(state < CM_CLOSING ? cm_on_release : cm_id_free)(id);
	if (cm->timer_fd >= 0)
		close(cm->timer_fd);
	free(cm);
	dev->cm = NULL;
}
