/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up through rdma_cm: a dial, from its address to its answer. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include <rte_errno.h>

#include "cm_rdma.h"
#include "gid.h"

/* Reasons of an InfiniBand REJ. */
#define REJECT_GAVE_UP 4
#define REJECT_UNKNOWN_ID 6
#define REJECT_NO_LISTENER 8
#define REJECT_STALE 10
#define REJECT_PATH_MTU 26
#define REJECT_BY_CONSUMER 28

#define RESOLVE_MS 4000
#define MOST_REDIALS 8

/* Leaves the source as it is where the route is to decide. */
static int
choose_source(const struct verbs_dev *dev, const struct sockaddr_storage *peer,
	      struct sockaddr_storage *source)
{
	const struct verbs_gid_wish wish = verbs_gid_wish_for(peer);
	struct verbs_gid gid;

	/* Of two devices on one subnet, the route would always take the same. */
	if (!cm_rdma_chosen_gid(dev, &gid.entry) &&
	    (dev->base.env.siblings == NULL || !verbs_gid_find(dev, &wish, &gid) ||
	     gid.fit < VERBS_FIT_SUBNET))
		return verbs_gid_yield(dev, peer);
	verbs_gid_address(&gid.entry, source);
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
			      (struct sockaddr *)&peer, RESOLVE_MS) == 0)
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
cm_rdma_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	struct verbs_dev *dev = verbs_dev_of(base);
	struct cm_rdma_id *own = cm_rdma_create_id(dev, false);
	int rc;

	if (own == NULL)
		return -rte_errno;
	offer_ack_timeout(dev, own->id);
	rc = start_resolving(dev, own->id, address);
	if (rc < 0) {
		cm_rdma_release(&own->base);
		return rc;
	}
	*id = &own->base;
	return 0;
}

static int
send_offer(struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint)
{
	if (verbs_dev_of(own->base.dev)->is_iwarp)
		return cm_iwarp_connect(own, endpoint, own->offer_data,
					own->offer.private_data_len);
	return cm_rdma_result(own, rdma_connect(own->id, &own->offer), "dialled");
}

int
cm_rdma_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
		size_t length)
{
	struct cm_rdma_id *own = cm_rdma_id_of(base);
	int rc = cm_check_data_length(length, RDMSG_CM_CONNECT_DATA);

	if (rc < 0)
		return rc;
	if (length > 0)
		memcpy(own->offer_data, data, length);
	own->offer = cm_rdma_describe_offer(own, endpoint, own->offer_data, length);
	own->is_scout = endpoint->is_scout;
	return send_offer(own, endpoint);
}

int
cm_rdma_establish(struct rdmsg_cm_id *base)
{
	if (verbs_dev_of(base->dev)->is_iwarp)
		return 0;
	return cm_rdma_result(cm_rdma_id_of(base), rdma_establish(cm_rdma_id_of(base)->id),
			      "established");
}

/* Gives a dial a new id, which starts to resolve the same addresses. */
static int
renew(struct cm_rdma_id *own)
{
	struct verbs_dev *dev = verbs_dev_of(own->base.dev);
	struct sockaddr_storage source = own->id->route.addr.src_storage;
	struct cm_rdma_id *spare = cm_rdma_create_id(dev, false);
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
			      RESOLVE_MS) != 0)
		rc = verbs_fail(dev, verbs_errno(-1), "dial again");
	cm_rdma_release(&spare->base);
	return rc;
}

bool
cm_rdma_redial(struct cm_rdma_id *own, struct rdmsg_dev_event *event)
{
	if (renew(own) == 0)
		return false;
	*event = (struct rdmsg_dev_event){.id = &own->base};
	cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	return true;
}

/*
 * The peer holds this QP's number for an earlier connection, whose disconnect was lost or is not
 * yet answered. Its refusal ends that one, so the first redial need not wait.
 * Returns as cm_rdma_redial() does.
 */
static bool
take_stale_refusal(struct cm_rdma *cm, struct cm_rdma_id *own, struct rdmsg_dev_event *event)
{
	if (own->redials++ == 0)
		return cm_rdma_redial(own, event);
	if (own->redials <= MOST_REDIALS) {
		cm_rdma_await_answer(cm, own);
		return false;
	}
	rdmsg_error_set(ECONNRESET,
			"The peer still holds an earlier connection with this QP's number: check "
			"that none of its programs is stopped, and dial again.");
	cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	return true;
}

static void
report_no_route(const struct verbs_dev *dev, struct rdma_cm_id *id, int error,
		struct rdmsg_dev_event *event)
{
	char peer[RDMSG_ADDRESS_SIZE];

	rdmsg_ip_format(rdma_get_peer_addr(id), peer);
	if (cm_is_shortage(error))
		verbs_fail(dev, error, "find a route");
	else
		rdmsg_error_set(
			error,
			"No RDMA device finds a way to %s (%s): check that the host is up, and "
			"'ip route' against 'rdma link'.",
			peer, strerror(error));
	cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
}

/* Returns false if all is well, since the route is still to come. */
static bool
take_address(const struct verbs_dev *dev, struct rdma_cm_id *id, struct rdmsg_dev_event *event)
{
	if (cm_rdma_check_binding(dev, id) != CM_RDMA_FITS)
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	else if (rdma_resolve_route(id, RESOLVE_MS) != 0)
		report_no_route(dev, id, verbs_errno(-1), event);
	else
		return false;
	return true;
}

static void
report_path(const struct verbs_dev *dev, const struct cm_rdma_event *acked,
	    enum rdmsg_dev_event_type type, struct rdmsg_dev_event *event)
{
	struct verbs_path path;

	if (cm_rdma_find_path(dev, acked, type == RDMSG_DEV_RESPONSE, &path) < 0) {
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
		return;
	}
	event->type = type;
	cm_rdma_copy_route(dev, acked->id, &path, event);
	cm_rdma_copy_data(acked, RDMSG_CM_REPLY_DATA, event);
}

static const char *
misfit_sentence(uint8_t misfit)
{
	switch (misfit) {
	case CM_RDMA_OTHER_DEVICE:
		return "The peer's engine uses another RDMA device or port than that address is "
		       "on: dial an address of that one, or change the peer's dev= and port=.";
	case CM_RDMA_OTHER_GID:
		return "The peer's gid= names another address than the one that was dialled: dial "
		       "that one, or change the peer's option.";
	case CM_RDMA_MTU_TOO_LARGE:
		return "The peer's link has a smaller MTU than this one: make them the same, or "
		       "give both ends the smaller with mtu=.";
	default:
		return NULL;
	}
}

static void
report_rejection(const struct cm_rdma_event *acked, struct rdmsg_dev_event *event)
{
	const char *misfit = misfit_sentence(acked->data[CM_RDMA_MISFIT_OFFSET]);

	/* iWARP has no reasons, and gives -errno. */
	if (acked->status == REJECT_NO_LISTENER || (acked->status < 0 && acked->data_length == 0)) {
		cm_report_no_listener(
			rdma_get_peer_addr(acked->id),
			"with cm=rdma: start the listener, and give both ends the same cm=", event);
	} else if (acked->status == REJECT_GAVE_UP || acked->status == REJECT_UNKNOWN_ID) {
		event->type = RDMSG_DEV_DISCONNECTED;
	} else if (acked->status == REJECT_PATH_MTU) {
		/* The request carries the route's MTU, whatever mtu= says. */
		rdmsg_error_set(ECONNREFUSED,
				"The peer's link has a smaller MTU than this one: lower this "
				"interface's MTU, or raise the peer's.");
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	} else if (acked->status >= 0 && acked->status != REJECT_BY_CONSUMER) {
		rdmsg_error_set(ECONNRESET,
				"The peer's connection manager ended the set-up, with InfiniBand "
				"reject reason %d: dial again.",
				acked->status);
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	} else if (misfit != NULL) {
		rdmsg_error_set(ECONNREFUSED, "%s", misfit);
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	} else {
		event->type = RDMSG_DEV_REJECTED;
		cm_rdma_copy_data(acked, RDMSG_CM_REPLY_DATA, event);
	}
}

bool
cm_rdma_advance(struct verbs_dev *dev, const struct cm_rdma_event *acked,
		struct rdmsg_dev_event *event)
{
	struct cm_rdma_id *own = acked->id->context;
	int error = acked->status < 0 ? -acked->status : EHOSTUNREACH;

	switch (acked->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return take_address(dev, acked->id, event);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		report_no_route(dev, acked->id, error, event);
		return true;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		if (own->redials == 0)
			report_path(dev, acked, RDMSG_DEV_RESOLVED, event);
		else if (send_offer(own, &(struct rdmsg_endpoint){.is_scout = own->is_scout}) < 0)
			cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
		else
			return false;
		return true;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		own->answered = true;
		report_path(dev, acked, RDMSG_DEV_RESPONSE, event);
		return true;
	case RDMA_CM_EVENT_REJECTED:
		if (acked->status == REJECT_STALE && own->offer.qp_num != 0 && !own->answered)
			return take_stale_refusal(dev->cm_state, own, event);
		/* siw does not read a reject that the peer's close has caught up with. */
		if (acked->status == -ECONNRESET && acked->data_length == 0 && own->is_scout &&
		    own->redials++ < MOST_REDIALS)
			return cm_rdma_redial(own, event);
		report_rejection(acked, event);
		return true;
	case RDMA_CM_EVENT_UNREACHABLE:
		/*
		 * Linux also says this when the peer's neighbour entry has another MAC address, or
		 * none, as in an outage. Whether the QP outlives that is for its retries to show.
		 */
		if (own->answered)
			return false;
		/* fallthrough */
	case RDMA_CM_EVENT_CONNECT_ERROR:
		rdmsg_error_set(error,
				"The peer's connection manager did not answer (%s): check that it "
				"has an RDMA device on that address, and that %s is open.",
				strerror(error), dev->is_iwarp ? "the TCP port" : "UDP port 4791");
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
		return true;
	default:
		return false;
	}
}
