/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up through rdma_cm: the channel and its ids. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cm_rdma.h"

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

void
cm_rdma_release(struct rdmsg_cm_id *base)
{
	struct rdmsg_dev_event request;

	while (cm_rdma_take_request(cm_rdma_id_of(base), &request))
		cm_rdma_destroy(cm_rdma_id_of(request.id));
	if (!cm_iwarp_abandon(cm_rdma_id_of(base)))
		cm_rdma_destroy(cm_rdma_id_of(base));
}

bool
cm_rdma_chosen_gid(const struct verbs_dev *dev, struct ibv_gid_entry *entry)
{
	return dev->options->gid != RDMSG_OPTION_AUTO &&
	       ibv_query_gid_ex(dev->context, dev->port, dev->options->gid, entry, 0) == 0 &&
	       entry->gid_type != IBV_GID_TYPE_IB;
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
	if (cm_rdma_chosen_gid(dev, &entry) &&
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

struct cm_rdma_id *
cm_rdma_create_id(struct verbs_dev *dev, bool own_channel)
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

struct rdma_conn_param
cm_rdma_describe_offer(const struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint,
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
	dev->ops.cm_listen = cm_rdma_listen;
	dev->ops.cm_resolve = cm_rdma_resolve;
	dev->ops.cm_connect = cm_rdma_connect;
	dev->ops.cm_accept = cm_rdma_accept;
	dev->ops.cm_reject = cm_rdma_reject;
	dev->ops.cm_establish = cm_rdma_establish;
	dev->ops.cm_release = cm_rdma_release;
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
		cm_rdma_release(&own->base);
	}
	while (!LIST_EMPTY(&cm->unanswered))
		cm_rdma_settle(cm, LIST_FIRST(&cm->unanswered));
	/* Requests go first, since a dial on iWARP waits for its answer, which may be one's. */
	for (struct cm_rdma_id *own = LIST_FIRST(&cm->ids), *next; own != NULL; own = next) {
		next = LIST_NEXT(own, link);
		cm_rdma_release(&own->base);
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
