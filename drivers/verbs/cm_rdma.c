/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up through rdma_cm: the calls. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <rte_errno.h>

#include "cm_rdma.h"
#include "gid.h"

#define BACKLOG 1024

static struct cm_rdma_id *
id_of(struct rdmsg_cm_id *base)
{
	return container_of(base, struct cm_rdma_id, base);
}

struct cm_rdma_id *
cm_rdma_adopt(struct verbs_dev *dev, struct rdma_cm_id *id)
{
	struct cm_rdma_id *own = calloc(1, sizeof(*own));
	struct cm_rdma *cm = dev->cm_state;

	if (own == NULL)
		return NULL;
	own->base.dev = &dev->base;
	own->id = id;
	own->reads_in = dev->max_reads_in;
	own->reads_out = dev->max_reads_out;
	STAILQ_INIT(&own->requests);
	id->context = own;
	LIST_INSERT_HEAD(&cm->ids, own, link);
	return own;
}

void
cm_rdma_settle(struct cm_rdma *cm, struct cm_rdma_id *own)
{
	LIST_REMOVE(own, link);
	LIST_INSERT_HEAD(&cm->ids, own, link);
}

/* The kernel disconnects or rejects as the id's state needs, and drops its unread events. */
void
cm_rdma_destroy(struct cm_rdma_id *own)
{
	const struct cm_rdma *cm = verbs_dev_of(own->base.dev)->cm_state;
	struct rdma_event_channel *channel = own->id->channel;

	LIST_REMOVE(own, link);
	if (channel != cm->channel)
		epoll_ctl(own->base.dev->event_fd, EPOLL_CTL_DEL, channel->fd, NULL);
	if (!cm_share_leave(&own->share)) {
		rdma_destroy_id(own->id);
		if (channel != cm->channel)
			rdma_destroy_event_channel(channel);
	}
	cm_iwarp_end(own->handshake);
	free(own);
}

static void
cm_release(struct rdmsg_cm_id *base)
{
	struct rdmsg_dev_event request;

	while (cm_rdma_take_request(id_of(base), &request))
		cm_rdma_destroy(id_of(request.id));
	if (!cm_iwarp_abandon(id_of(base)))
		cm_rdma_destroy(id_of(base));
}

/* On RoCE a GID is an IP address. This finds the one that the gid option names, if it does. */
static bool
chosen_roce_gid(const struct verbs_dev *dev, struct ibv_gid_entry *entry)
{
	return dev->options->gid != RDMSG_OPTION_AUTO &&
	       ibv_query_gid_ex(dev->context, dev->port, dev->options->gid, entry, 0) == 0 &&
	       entry->gid_type != IBV_GID_TYPE_IB;
}

/* Leaves the source as it is where the route is to decide. */
static int
choose_source(const struct verbs_dev *dev, const struct sockaddr_storage *peer,
	      struct sockaddr_storage *source)
{
	const struct verbs_gid_wish wish = verbs_gid_wish_for(peer);
	struct verbs_gid gid;

	/* Of two devices on one subnet, the route would always take the same. */
	if (!chosen_roce_gid(dev, &gid.entry) &&
	    (dev->base.env.siblings == NULL || !verbs_gid_find(dev, &wish, &gid) ||
	     gid.fit < VERBS_FIT_SUBNET))
		return verbs_gid_yield(dev, peer);
	verbs_gid_address(&gid.entry, source);
	return 0;
}

enum cm_rdma_misfit
cm_rdma_check_binding(const struct verbs_dev *dev, struct rdma_cm_id *id)
{
	const char *name = ibv_get_device_name(id->verbs->device);
	uint64_t port = dev->options->port;
	char local[RDMSG_ADDRESS_SIZE];
	struct ibv_gid_entry entry;

	rdmsg_ip_format(rdma_get_local_addr(id), local);
	if (strcmp(name, dev->base.name) != 0 ||
	    (port != RDMSG_OPTION_AUTO && port != id->port_num)) {
		rdmsg_error_set(EADDRNOTAVAIL,
				"The local address %s is on port %u of %s, but the engine uses "
				"port %u of %s: change the address, or dev= and port=.",
				local, id->port_num, name, dev->port, dev->base.name);
		return CM_RDMA_OTHER_DEVICE;
	}
	/* The peer would drop packets from any other address than the one that it was told. */
	if (chosen_roce_gid(dev, &entry) &&
	    memcmp(&entry.gid, &id->route.addr.addr.ibaddr.sgid, sizeof(entry.gid)) != 0) {
		rdmsg_error_set(EADDRNOTAVAIL,
				"GID %" PRIu64 " of %s is not the local address %s: pick the GID "
				"that is from 'ibv_devinfo -v', or leave gid= out.",
				dev->options->gid, name, local);
		return CM_RDMA_OTHER_GID;
	}
	return CM_RDMA_FITS;
}

/* The route's service level, and with it the link's priority, follows from this. */
static bool
set_traffic_class(const struct verbs_dev *dev, struct rdma_cm_id *id)
{
	uint8_t tclass = dev->options->tclass;

	return dev->options->tclass == RDMSG_OPTION_AUTO ||
	       rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tclass, sizeof(tclass)) ==
		       0;
}

/* Returns NULL with rte_errno. */
static struct cm_rdma_id *
create_id(struct verbs_dev *dev, bool own_channel)
{
	struct cm_rdma *cm = dev->cm_state;
	struct rdma_event_channel *channel =
		own_channel ? rdma_create_event_channel() : cm->channel;
	struct rdma_cm_id *id = NULL;
	struct cm_rdma_id *own = NULL;

	if (channel != NULL && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0 &&
	    set_traffic_class(dev, id))
		own = cm_rdma_adopt(dev, id);
	if (own != NULL)
		return own;
	verbs_fail(dev, verbs_errno(-1), "create an rdma_cm id");
	if (id != NULL)
		rdma_destroy_id(id);
	if (own_channel && channel != NULL)
		rdma_destroy_event_channel(channel);
	return NULL;
}

static int
fail_listen(const struct verbs_dev *dev, int error, const char *address)
{
	switch (error) {
	case EADDRINUSE:
		return rdmsg_fail(error,
				  "The address %s is in use: stop what listens there ('rdma "
				  "resource show cm_id' names it), or pick another port.",
				  address);
	case ENODEV:
	case EADDRNOTAVAIL:
		return rdmsg_fail(EADDRNOTAVAIL,
				  "The address %s is not on an RDMA device: listen on an address "
				  "of the interface that 'rdma link' shows for %s, or on :PORT.",
				  address, dev->base.name);
	case EACCES:
		return cm_fail_privileged_port(address);
	default:
		return verbs_fail(dev, error, "listen");
	}
}

static bool
is_wildcard(const struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_ANY);
}

static int
bind_and_listen(const struct verbs_dev *dev, struct rdma_cm_id *id, const char *address)
{
	struct sockaddr_storage local;
	int rc = rdmsg_ip_parse(address, true, &local);

	if (rc < 0)
		return rc;
	if (rdma_bind_addr(id, (struct sockaddr *)&local) != 0) {
		rc = verbs_errno(-1);
		/* Linux says so of a port in use too, if either address is a wildcard. */
		((struct sockaddr_in *)&local)->sin_port = 0;
		if (rc == EADDRNOTAVAIL && rdma_bind_addr(id, (struct sockaddr *)&local) == 0)
			rc = EADDRINUSE;
		return fail_listen(dev, rc, address);
	}
	/* A loopback address binds, to no device, and no RoCE request ever reaches it. */
	if (id->verbs == NULL && !is_wildcard(&local))
		return fail_listen(dev, ENODEV, address);
	if (id->verbs != NULL && cm_rdma_check_binding(dev, id) != CM_RDMA_FITS)
		return -EADDRNOTAVAIL;
	return rdma_listen(id, BACKLOG) == 0 ? 0 : fail_listen(dev, verbs_errno(-1), address);
}

/* Returns NULL with rte_errno. */
static struct cm_rdma_id *
join_listener(struct verbs_dev *dev, struct cm_share *found)
{
	struct rdma_cm_id *id = cm_rdma_listener_of(found)->id;
	struct cm_rdma_id *own;

	if (id->verbs != NULL && cm_rdma_check_binding(dev, id) != CM_RDMA_FITS)
		return NULL;
	own = cm_rdma_adopt(dev, id);
	if (own == NULL)
		verbs_fail(dev, ENOMEM, "listen");
	return own;
}

static int
share_listener(struct verbs_dev *dev, struct cm_rdma_id *own, struct cm_share *found)
{
	struct cm_rdma *cm = dev->cm_state;

	cm_share_join(&own->share, found, &dev->base, CM_PORTS_RDMA, rdma_get_local_addr(own->id));
	LIST_REMOVE(own, link);
	LIST_INSERT_HEAD(&cm->shared, own, link);
	return verbs_watch(dev, own->id->channel->fd);
}

static bool
has_tcp_sibling(const struct rdmsg_dev *dev)
{
	for (unsigned int i = 0; dev->env.siblings != NULL && i < RDMSG_MAX_DEVICES; i++)
		if (dev->env.siblings[i] != NULL && strcmp(dev->env.siblings[i]->name, "tcp") == 0)
			return true;
	return false;
}

static int
cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	struct verbs_dev *dev = verbs_dev_of(base);
	struct cm_share *found = cm_share_find(base, CM_PORTS_RDMA, address);
	bool shared = base->env.siblings != NULL;
	struct cm_rdma_id *own;
	int rc = 0;

	if (dev->quirks.takes_tcp_port && has_tcp_sibling(base))
		return rdmsg_fail(ENOTSUP,
				  "%s listens on a TCP port, as the tcp driver does: give an "
				  "engine that listens only one of the two.",
				  base->name);
	own = found != NULL ? join_listener(dev, found) : create_id(dev, shared);
	if (own == NULL)
		return -rte_errno;
	if (found == NULL)
		rc = bind_and_listen(dev, own->id, address);
	if (rc == 0 && shared)
		rc = share_listener(dev, own, found);
	if (rc < 0) {
		cm_release(&own->base);
		return rc;
	}
	rdmsg_ip_format(rdma_get_local_addr(own->id), bound);
	*id = &own->base;
	return 0;
}

/*
 * On RoCE the request carries this to a listener that takes its ACK timeout from the route, and a
 * lost request is sent again the sooner for it. A kernel before 5.1 refuses, at no other cost.
 */
static void
offer_ack_timeout(const struct verbs_dev *dev, struct rdma_cm_id *id)
{
	uint8_t code = verbs_ack_timeout_within(dev->base.env.timeout_ns);

	rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &code, sizeof(code));
}

static int
start_resolving(const struct verbs_dev *dev, struct rdma_cm_id *id, const char *address)
{
	struct sockaddr_storage peer, source = {AF_UNSPEC};
	int rc = rdmsg_ip_parse(address, false, &peer);
	bool has_source;

	if (rc == 0)
		rc = choose_source(dev, &peer, &source);
	if (rc < 0)
		return rc;
	has_source = source.ss_family != AF_UNSPEC;
	if (has_source && source.ss_family != peer.ss_family)
		return rdmsg_fail(EINVAL,
				  "GID %" PRIu64 " of %s is of another IP version than %s: pick "
				  "another from 'ibv_devinfo -v', or leave gid= out.",
				  dev->options->gid, dev->base.name, address);
	if (rdma_resolve_addr(id, has_source ? (struct sockaddr *)&source : NULL,
			      (struct sockaddr *)&peer, CM_RDMA_RESOLVE_MS) == 0)
		return 0;
	rc = verbs_errno(-1);
	if (cm_is_shortage(rc))
		return verbs_fail(dev, rc, "find a route");
	return rdmsg_fail(rc,
			  "No RDMA device has a route to %s (%s): check the address, and 'ip "
			  "route' against 'rdma link'.",
			  address, strerror(rc));
}

int
cm_rdma_renew(struct cm_rdma_id *own)
{
	struct verbs_dev *dev = verbs_dev_of(own->base.dev);
	struct sockaddr_storage source = own->id->route.addr.src_storage;
	struct cm_rdma_id *spare = create_id(dev, false);
	struct rdma_cm_id *old = own->id;
	int rc = 0;

	if (spare == NULL)
		return -rte_errno;
	own->id = spare->id;
	own->id->context = own;
	spare->id = old;
	offer_ack_timeout(dev, own->id);
	((struct sockaddr_in *)&source)->sin_port = 0;
	if (rdma_resolve_addr(own->id, (struct sockaddr *)&source, rdma_get_peer_addr(old),
			      CM_RDMA_RESOLVE_MS) != 0)
		rc = verbs_fail(dev, verbs_errno(-1), "dial again");
	cm_release(&spare->base);
	return rc;
}

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	struct verbs_dev *dev = verbs_dev_of(base);
	struct cm_rdma_id *own = create_id(dev, false);
	int rc;

	if (own == NULL)
		return -rte_errno;
	offer_ack_timeout(dev, own->id);
	rc = start_resolving(dev, own->id, address);
	if (rc < 0) {
		cm_release(&own->base);
		return rc;
	}
	*id = &own->base;
	return 0;
}

int
cm_rdma_result(const struct cm_rdma_id *own, int rc, const char *step)
{
	int error;

	if (rc == 0)
		return 0;
	error = verbs_errno(rc);
	return rdmsg_fail(error,
			  "The connection could not be %s on %s (%s): the peer may have given up, "
			  "so dial again.",
			  step, own->base.dev->name, strerror(error));
}

static struct rdma_conn_param
describe_offer(const struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint,
	       const void *data, size_t length)
{
	return (struct rdma_conn_param){
		.private_data = data,
		.private_data_len = length,
		.responder_resources = own->reads_in,
		.initiator_depth = own->reads_out,
		.retry_count = verbs_dev_of(own->base.dev)->options->retries,
		.rnr_retry_count = VERBS_RNR_RETRY_FOR_EVER,
		.srq = endpoint->driver_data[VERBS_ENDPOINT_USES_SRQ],
		.qp_num = endpoint->qp_num,
	};
}

static void
keep_offer(struct cm_rdma_id *own, const struct rdma_conn_param *offer)
{
	own->offer = *offer;
	own->offer.private_data = own->offer_data;
	if (offer->private_data_len > 0)
		memcpy(own->offer_data, offer->private_data, offer->private_data_len);
}

static int
cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	struct rdma_conn_param offer = describe_offer(id_of(base), endpoint, data, length);
	int rc = cm_check_data_length(length, RDMSG_CM_CONNECT_DATA);

	if (rc < 0)
		return rc;
	keep_offer(id_of(base), &offer);
	id_of(base)->is_scout = endpoint->is_scout;
	if (verbs_dev_of(base->dev)->is_iwarp)
		return cm_iwarp_connect(id_of(base), endpoint, data, length);
	return cm_rdma_result(id_of(base), rdma_connect(id_of(base)->id, &offer), "dialled");
}

static int
cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	struct rdma_conn_param offer = describe_offer(id_of(base), endpoint, data, length);
	int rc = cm_check_data_length(length, RDMSG_CM_REPLY_DATA);

	if (rc < 0)
		return rc;
	if (verbs_dev_of(base->dev)->is_iwarp)
		return cm_iwarp_accept(id_of(base), endpoint, data, length);
	rc = cm_rdma_result(id_of(base), rdma_accept(id_of(base)->id, &offer), "accepted");
	if (rc == 0)
		cm_rdma_settle(verbs_dev_of(base->dev)->cm_state, id_of(base));
	return rc;
}

static int
cm_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	int rc = cm_check_data_length(length, RDMSG_CM_REPLY_DATA);

	if (rc < 0)
		return rc;
	cm_rdma_settle(verbs_dev_of(base->dev)->cm_state, id_of(base));
	return cm_rdma_result(id_of(base), rdma_reject(id_of(base)->id, data, length), "rejected");
}

static int
cm_establish(struct rdmsg_cm_id *base)
{
	if (verbs_dev_of(base->dev)->is_iwarp)
		return 0;
	return cm_rdma_result(id_of(base), rdma_establish(id_of(base)->id), "established");
}

static int
cm_open(struct verbs_dev *dev)
{
	struct cm_rdma *cm = calloc(1, sizeof(*cm));
	int rc;

	if (cm == NULL)
		return verbs_fail(dev, ENOMEM, "start rdma_cm");
	cm->channel = rdma_create_event_channel();
	if (cm->channel == NULL) {
		int error = verbs_errno(-1);

		free(cm);
		if (error == ENODEV || error == ENOENT)
			return rdmsg_fail(
				ENODEV,
				"There is no /dev/infiniband/rdma_cm: load its "
				"module with 'modprobe rdma_ucm', or give both ends cm=tcp.");
		verbs_fail(dev, error, "start rdma_cm");
		return rdmsg_fail(error, "%s With cm=tcp at both ends it is not needed.",
				  rdmsg_error_text());
	}
	dev->cm_state = cm;
	dev->ops.cm_listen = cm_listen;
	dev->ops.cm_resolve = cm_resolve;
	dev->ops.cm_connect = cm_connect;
	dev->ops.cm_accept = cm_accept;
	dev->ops.cm_reject = cm_reject;
	dev->ops.cm_establish = cm_establish;
	dev->ops.cm_release = cm_release;
	cm->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (cm->timer_fd < 0)
		return verbs_fail(dev, verbs_errno(-1), "get a timer");
	rc = dev->is_iwarp ? cm_iwarp_prepare() : 0;
	if (rc == 0)
		rc = verbs_watch(dev, cm->timer_fd);
	return rc < 0 ? rc : verbs_watch(dev, cm->channel->fd);
}

/* librdmacm keeps a device open, and so may hold up its removal, until it lists them again. */
static void
forget_removed_devices(void)
{
	struct ibv_context **devices = rdma_get_devices(NULL);

	if (devices != NULL)
		rdma_free_devices(devices);
}

static void
cm_close(struct verbs_dev *dev)
{
	struct cm_rdma *cm = dev->cm_state;

	for (struct cm_rdma_id *own = LIST_FIRST(&cm->shared), *next; own != NULL; own = next) {
		next = LIST_NEXT(own, link);
		cm_release(&own->base);
	}
	while (!LIST_EMPTY(&cm->unanswered))
		cm_rdma_settle(cm, LIST_FIRST(&cm->unanswered));
	/* Requests go first, since a dial on iWARP waits for its answer, which may be one's. */
	for (struct cm_rdma_id *own = LIST_FIRST(&cm->ids), *next; own != NULL; own = next) {
		next = LIST_NEXT(own, link);
		cm_release(&own->base);
	}
	for (struct cm_rdma_id *own = LIST_FIRST(&cm->ids), *next; own != NULL; own = next) {
		next = LIST_NEXT(own, link);
		cm_rdma_destroy(own);
	}
	if (cm->timer_fd >= 0)
		close(cm->timer_fd);
	rdma_destroy_event_channel(cm->channel);
	if (dev->failed && dev->base.env.siblings != NULL)
		forget_removed_devices();
	free(cm);
}

const struct verbs_cm verbs_cm_rdma = {cm_open, cm_rdma_next_event, cm_close};
