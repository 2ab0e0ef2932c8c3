/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up through rdma_cm: listeners, and the requests that they hear. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include <rte_errno.h>

#include "cm_rdma.h"

#define BACKLOG 1024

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

int
cm_rdma_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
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
	own = found != NULL ? join_listener(dev, found) : cm_rdma_create_id(dev, shared);
	if (own == NULL)
		return -rte_errno;
	if (found == NULL)
		rc = bind_and_listen(dev, own->id, address);
	if (rc == 0 && shared)
		rc = share_listener(dev, own, found);
	if (rc < 0) {
		cm_rdma_release(&own->base);
		return rc;
	}
	rdmsg_ip_format(rdma_get_local_addr(own->id), bound);
	*id = &own->base;
	return 0;
}

/* The dialler alone picks the MTU, and a link that is narrower would drop its long packets. */
static enum cm_rdma_misfit
check_mtu(const struct verbs_dev *dev, const struct verbs_path *path)
{
	struct ibv_port_attr port;

	if (dev->options->mtu != 0 || ibv_query_port(dev->context, path->port, &port) != 0 ||
	    path->mtu <= port.active_mtu)
		return CM_RDMA_FITS;
	rdmsg_error_set(EMSGSIZE, "Its MTU is %u and that of %s only %u: give both ends mtu=%u.",
			verbs_mtu_bytes(path->mtu), dev->base.name,
			verbs_mtu_bytes(port.active_mtu), verbs_mtu_bytes(port.active_mtu));
	return CM_RDMA_MTU_TOO_LARGE;
}

/* Only the first of each kind is a warning, since peers decide how many there are. */
static void
refuse(struct verbs_dev *dev, struct rdma_cm_id *id, enum cm_rdma_misfit misfit)
{
	const uint8_t data[CM_RDMA_MISFIT_OFFSET + 1] = {[CM_RDMA_MISFIT_OFFSET] = misfit};
	struct cm_rdma *cm = dev->cm_state;
	char peer[RDMSG_ADDRESS_SIZE];

	rdmsg_ip_format(rdma_get_peer_addr(id), peer);
	if (cm->misfits_logged & (1U << misfit))
		VERBS_LOG(DEBUG, "Refused %s. %s", peer, rdmsg_error_text());
	else
		VERBS_LOG(WARNING, "Refused %s. %s", peer, rdmsg_error_text());
	cm->misfits_logged |= 1U << misfit;
	rdma_reject(id, data, sizeof(data));
}

static bool
admit_request(struct cm_rdma_id *listener, const struct cm_rdma_event *acked,
	      struct rdmsg_dev_event *event)
{
	struct verbs_dev *dev = verbs_dev_of(listener->base.dev);
	struct cm_rdma *cm = dev->cm_state;
	struct cm_rdma_id *own;
	enum cm_rdma_misfit misfit;
	struct verbs_path path;

	if (acked->id->verbs == NULL || cm_rdma_find_path(dev, acked, true, &path) < 0)
		return false;
	misfit = cm_rdma_check_binding(dev, acked->id);
	if (misfit == CM_RDMA_FITS)
		misfit = check_mtu(dev, &path);
	if (misfit != CM_RDMA_FITS) {
		refuse(dev, acked->id, misfit);
		return false;
	}
	if (acked->id->channel != cm->channel && rdma_migrate_id(acked->id, cm->channel) != 0)
		return false;
	own = cm_rdma_adopt(dev, acked->id);
	if (own == NULL)
		return false;
	own->reads_in = RTE_MIN(own->reads_in, path.reads_in);
	own->reads_out = RTE_MIN(own->reads_out, path.reads_out);
	if (!dev->is_iwarp)
		cm_rdma_await_answer(cm, own);
	event->type = RDMSG_DEV_REQUEST;
	event->id = &own->base;
	event->listener = &listener->base;
	cm_rdma_copy_route(dev, acked->id, &path, event);
	cm_rdma_copy_data(acked, RDMSG_CM_CONNECT_DATA, event);
	return true;
}

/* If no sibling fits either, it is the reader who refuses. */
static struct cm_rdma_id *
choose_listener(struct cm_rdma_id *reader, struct rdma_cm_id *id)
{
	const struct cm_share *own = &reader->share;

	if (own->next == NULL || id->verbs == NULL)
		return reader;
	for (struct cm_share *other = own->next; other != own; other = other->next) {
		struct cm_rdma_id *listener = cm_rdma_listener_of(other);

		if (cm_rdma_check_binding(verbs_dev_of(listener->base.dev), id) == CM_RDMA_FITS)
			return listener;
	}
	return reader;
}

static bool
pass_on(struct cm_rdma_id *listener, const struct cm_rdma_event *acked)
{
	struct cm_rdma_request *request = calloc(1, sizeof(*request));

	if (request == NULL || !admit_request(listener, acked, &request->event)) {
		free(request);
		return false;
	}
	STAILQ_INSERT_TAIL(&listener->requests, request, link);
	cm_rdma_look_now(verbs_dev_of(listener->base.dev)->cm_state);
	return true;
}

bool
cm_rdma_take_request(struct cm_rdma_id *listener, struct rdmsg_dev_event *event)
{
	struct cm_rdma_request *request = STAILQ_FIRST(&listener->requests);

	if (request == NULL)
		return false;
	STAILQ_REMOVE_HEAD(&listener->requests, link);
	*event = request->event;
	free(request);
	return true;
}

bool
cm_rdma_hear_request(const struct cm_rdma_event *acked, struct rdmsg_dev_event *event)
{
	struct cm_rdma_id *reader = acked->listener->context;
	struct cm_rdma_id *listener = choose_listener(reader, acked->id);

	if (listener == reader ? admit_request(reader, acked, event) : pass_on(listener, acked))
		return listener == reader;
	rdma_destroy_id(acked->id);
	return false;
}

int
cm_rdma_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	       size_t length)
{
	struct rdma_conn_param offer =
		cm_rdma_describe_offer(cm_rdma_id_of(base), endpoint, data, length);
	int rc = cm_check_data_length(length, RDMSG_CM_REPLY_DATA);

	if (rc < 0)
		return rc;
	if (verbs_dev_of(base->dev)->is_iwarp)
		return cm_iwarp_accept(cm_rdma_id_of(base), endpoint, data, length);
	rc = cm_rdma_result(cm_rdma_id_of(base), rdma_accept(cm_rdma_id_of(base)->id, &offer),
			    "accepted");
	if (rc == 0)
		cm_rdma_settle(verbs_dev_of(base->dev)->cm_state, cm_rdma_id_of(base));
	return rc;
}

int
cm_rdma_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	int rc = cm_check_data_length(length, RDMSG_CM_REPLY_DATA);

	if (rc < 0)
		return rc;
	cm_rdma_settle(verbs_dev_of(base->dev)->cm_state, cm_rdma_id_of(base));
	return cm_rdma_result(cm_rdma_id_of(base),
			      rdma_reject(cm_rdma_id_of(base)->id, data, length), "rejected");
}
