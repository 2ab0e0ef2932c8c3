/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up through rdma_cm: the calls. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <rte_errno.h>

#include "cm_rdma.h"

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
static void
cm_release(struct rdmsg_cm_id *base)
{
	struct cm_rdma_id *own = id_of(base);

	LIST_REMOVE(own, link);
	rdma_destroy_id(own->id);
	free(own);
}

/* On RoCE a GID is an IP address. This finds the one that the gid option names, if it does. */
static bool
chosen_roce_gid(const struct verbs_dev *dev, struct ibv_gid_entry *entry)
{
	return dev->options->gid != RDMSG_OPTION_AUTO &&
	       ibv_query_gid_ex(dev->context, dev->port, dev->options->gid, entry, 0) == 0 &&
	       entry->gid_type != IBV_GID_TYPE_IB;
}

static bool
chosen_source(const struct verbs_dev *dev, struct sockaddr_storage *source)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)source;
	struct sockaddr_in *v4 = (struct sockaddr_in *)source;
	struct ibv_gid_entry entry;
	struct in6_addr address;

	if (!chosen_roce_gid(dev, &entry))
		return false;
	memcpy(&address, &entry.gid, sizeof(address));
	memset(source, 0, sizeof(*source));
	if (IN6_IS_ADDR_V4MAPPED(&address)) {
		v4->sin_family = AF_INET;
		v4->sin_addr.s_addr = address.s6_addr32[3];
	} else {
		v6->sin6_family = AF_INET6;
		v6->sin6_addr = address;
		v6->sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&address) ? entry.ndev_ifindex : 0;
	}
	return true;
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
create_id(struct verbs_dev *dev)
{
	struct cm_rdma *cm = dev->cm_state;
	struct rdma_cm_id *id = NULL;
	struct cm_rdma_id *own = NULL;

	if (rdma_create_id(cm->channel, &id, NULL, RDMA_PS_TCP) == 0 && set_traffic_class(dev, id))
		own = cm_rdma_adopt(dev, id);
	if (own != NULL)
		return own;
	verbs_fail(dev, verbs_errno(-1), "create an rdma_cm id");
	if (id != NULL)
		rdma_destroy_id(id);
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
	if (rdma_bind_addr(id, (struct sockaddr *)&local) != 0)
		return fail_listen(dev, verbs_errno(-1), address);
	/* A loopback address binds, to no device, and no RoCE request ever reaches it. */
	if (id->verbs == NULL && !is_wildcard(&local))
		return fail_listen(dev, ENODEV, address);
	if (id->verbs != NULL && cm_rdma_check_binding(dev, id) != CM_RDMA_FITS)
		return -EADDRNOTAVAIL;
	return rdma_listen(id, BACKLOG) == 0 ? 0 : fail_listen(dev, verbs_errno(-1), address);
}

static int
cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	struct verbs_dev *dev = verbs_dev_of(base);
	struct cm_rdma_id *own = create_id(dev);
	int rc;

	if (own == NULL)
		return -rte_errno;
	rc = bind_and_listen(dev, own->id, address);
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
	struct sockaddr_storage peer, source;
	bool has_source = chosen_source(dev, &source);
	int rc = rdmsg_ip_parse(address, false, &peer);

	if (rc < 0)
		return rc;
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

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	struct verbs_dev *dev = verbs_dev_of(base);
	struct cm_rdma_id *own = create_id(dev);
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

static int
result_of_step(struct rdmsg_cm_id *base, int rc, const char *step)
{
	int error;

	if (rc == 0)
		return 0;
	error = verbs_errno(rc);
	return rdmsg_fail(error,
			  "The connection could not be %s on %s (%s): the peer may have given up, "
			  "so dial again.",
			  step, base->dev->name, strerror(error));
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

static int
cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	struct rdma_conn_param offer = describe_offer(id_of(base), endpoint, data, length);
	int rc = cm_check_data_length(length, RDMSG_CM_CONNECT_DATA);

	return rc < 0 ? rc : result_of_step(base, rdma_connect(id_of(base)->id, &offer), "dialled");
}

static int
cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	struct rdma_conn_param offer = describe_offer(id_of(base), endpoint, data, length);
	int rc = cm_check_data_length(length, RDMSG_CM_REPLY_DATA);

	if (rc < 0)
		return rc;
	rc = result_of_step(base, rdma_accept(id_of(base)->id, &offer), "accepted");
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
	return result_of_step(base, rdma_reject(id_of(base)->id, data, length), "rejected");
}

static int
cm_establish(struct rdmsg_cm_id *base)
{
	return result_of_step(base, rdma_establish(id_of(base)->id), "established");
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
	rc = verbs_watch(dev, cm->timer_fd);
	return rc < 0 ? rc : verbs_watch(dev, cm->channel->fd);
}

static void
cm_close(struct verbs_dev *dev)
{
	struct cm_rdma *cm = dev->cm_state;

	while (!LIST_EMPTY(&cm->unanswered))
		cm_rdma_settle(cm, LIST_FIRST(&cm->unanswered));
	for (struct cm_rdma_id *own = LIST_FIRST(&cm->ids), *next; own != NULL; own = next) {
		next = LIST_NEXT(own, link);
		cm_release(&own->base);
	}
	if (cm->timer_fd >= 0)
		close(cm->timer_fd);
	rdma_destroy_event_channel(cm->channel);
	free(cm);
}

const struct verbs_cm verbs_cm_rdma = {cm_open, cm_rdma_next_event, cm_close};
