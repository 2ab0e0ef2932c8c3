/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up through rdma_cm: its events, turned into the contract's. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cm_rdma.h"

/* Reasons of an InfiniBand REJ. */
#define REJECT_GAVE_UP 4
#define REJECT_UNKNOWN_ID 6
#define REJECT_NO_LISTENER 8
#define REJECT_STALE 10
#define REJECT_PATH_MTU 26
#define REJECT_BY_CONSUMER 28

#define MISFIT_OFFSET RDMSG_CM_REPLY_DATA
#define MOST_REDIALS 8
#define AT_ONCE_NS 1
#define LOOK_INTERVAL_NS (200 * RDMSG_MILLISECOND)

static bool
read_cm_event(struct rdma_event_channel *channel, struct cm_rdma_event *acked)
{
	const struct rdma_conn_param *param;
	struct rdma_cm_event *raw;

	if (rdma_get_cm_event(channel, &raw) != 0)
		return false;
	*acked = (struct cm_rdma_event){raw->event, raw->status, raw->id, raw->listen_id};
	param = &raw->param.conn;
	if (param->private_data != NULL) {
		acked->data_length = param->private_data_len;
		memcpy(acked->data, param->private_data, param->private_data_len);
	}
	rdma_ack_cm_event(raw);
	return true;
}

static void
copy_data(const struct cm_rdma_event *acked, size_t limit, struct rdmsg_dev_event *event)
{
	event->data_length = RTE_MIN(acked->data_length, limit);
	memcpy(event->data, acked->data, event->data_length);
}

static int
ask_attributes(const struct verbs_dev *dev, struct rdma_cm_id *id, enum ibv_qp_state state,
	       struct ibv_qp_attr *attr)
{
	int mask;

	*attr = (struct ibv_qp_attr){.qp_state = state};
	if (rdma_init_qp_attr(id, attr, &mask) == 0)
		return 0;
	if (cm_is_shortage(errno))
		return verbs_fail(dev, errno, "learn a connection's route");
	return rdmsg_fail(ECONNABORTED,
			  "The connection ended while %s was setting it up (%s): dial again.",
			  dev->base.name, strerror(errno));
}

/* Until the peer has spoken, only what INIT needs is known. */
static int
find_path(const struct verbs_dev *dev, const struct cm_rdma_event *acked, bool peer_known,
	  struct verbs_path *path)
{
	struct ibv_qp_attr init, rtr = {0}, rts = {0};
	struct rdma_cm_id *id = acked->id;
	int rc;

	if (dev->is_iwarp) {
		*path = acked->iwarp;
		path->port = id->port_num;
		return 0;
	}
	rc = ask_attributes(dev, id, IBV_QPS_INIT, &init);
	if (rc == 0 && peer_known)
		rc = ask_attributes(dev, id, IBV_QPS_RTR, &rtr);
	if (rc == 0 && peer_known)
		rc = ask_attributes(dev, id, IBV_QPS_RTS, &rts);
	*path = (struct verbs_path){
		.port = init.port_num,
		.pkey_index = init.pkey_index,
		.address = rtr.ah_attr,
		.mtu = dev->options->mtu != 0 ? dev->options->mtu : rtr.path_mtu,
		.peer_qp_num = rtr.dest_qp_num,
		.receive_psn = rtr.rq_psn,
		.reads_in = rtr.max_dest_rd_atomic,
		.reads_out = rts.max_rd_atomic,
		.send_psn = rts.sq_psn,
	};
	return rc;
}

static void
copy_route(const struct verbs_dev *dev, struct rdma_cm_id *id, const struct verbs_path *path,
	   struct rdmsg_dev_event *event)
{
	verbs_path_pack(dev, path, &event->path);
	rdmsg_ip_format(rdma_get_local_addr(id), event->local);
	rdmsg_ip_format(rdma_get_peer_addr(id), event->peer);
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
	const uint8_t data[MISFIT_OFFSET + 1] = {[MISFIT_OFFSET] = misfit};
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

static void
schedule_look(const struct cm_rdma *cm, long delay_ns)
{
	const struct itimerspec once = {.it_value.tv_nsec = delay_ns};

	timerfd_settime(cm->timer_fd, 0, &once, NULL);
}

void
cm_rdma_look_now(const struct cm_rdma *cm)
{
	schedule_look(cm, AT_ONCE_NS);
}

static void
await_answer(struct cm_rdma *cm, struct cm_rdma_id *own)
{
	if (LIST_EMPTY(&cm->unanswered))
		schedule_look(cm, LOOK_INTERVAL_NS);
	LIST_REMOVE(own, link);
	LIST_INSERT_HEAD(&cm->unanswered, own, link);
}

/* These two return whether the dial has failed, and then fill in the event. */
static bool
redial(struct cm_rdma_id *own, struct rdmsg_dev_event *event)
{
	if (cm_rdma_renew(own) == 0)
		return false;
	*event = (struct rdmsg_dev_event){.id = &own->base};
	cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	return true;
}

/*
 * The peer holds this QP's number for an earlier connection, whose disconnect was lost or is not
 * yet answered. Its refusal ends that one, so the first redial need not wait.
 */
static bool
take_stale_refusal(struct cm_rdma *cm, struct cm_rdma_id *own, struct rdmsg_dev_event *event)
{
	if (own->redials++ == 0)
		return redial(own, event);
	if (own->redials <= MOST_REDIALS) {
		await_answer(cm, own);
		return false;
	}
	rdmsg_error_set(ECONNRESET,
			"The peer still holds an earlier connection with this QP's number: check "
			"that none of its programs is stopped, and dial again.");
	cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	return true;
}

/*
 * The kernel drops the events of a request until it is accepted. That its dialler has left shows
 * only in that the id no longer has a path.
 */
static bool
next_abandoned_request(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	struct cm_rdma *cm = dev->cm_state;
	struct ibv_qp_attr attr;
	struct cm_rdma_id *own, *next;
	uint64_t expiries;

	if (!cm->look_due && read(cm->timer_fd, &expiries, sizeof(expiries)) < 0)
		return false;
	for (own = LIST_FIRST(&cm->unanswered); own != NULL; own = next) {
		next = LIST_NEXT(own, link);
		if (own->redials > 0) {
			cm_rdma_settle(cm, own);
			if (redial(own, event))
				break;
		} else if (ask_attributes(dev, own->id, IBV_QPS_RTS, &attr) == -ECONNABORTED) {
			cm_rdma_settle(cm, own);
			*event = (struct rdmsg_dev_event){RDMSG_DEV_DISCONNECTED, .id = &own->base};
			break;
		}
	}
	cm->look_due = own != NULL;
	if (!LIST_EMPTY(&cm->unanswered))
		schedule_look(cm, LOOK_INTERVAL_NS);
	return own != NULL;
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

	if (acked->id->verbs == NULL || find_path(dev, acked, true, &path) < 0)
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
		await_answer(cm, own);
	event->type = RDMSG_DEV_REQUEST;
	event->id = &own->base;
	event->listener = &listener->base;
	copy_route(dev, acked->id, &path, event);
	copy_data(acked, RDMSG_CM_CONNECT_DATA, event);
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

/* Returns whether the request is this device's own. */
static bool
hear_request(const struct cm_rdma_event *acked, struct rdmsg_dev_event *event)
{
	struct cm_rdma_id *reader = acked->listener->context;
	struct cm_rdma_id *listener = choose_listener(reader, acked->id);

	if (listener == reader ? admit_request(reader, acked, event) : pass_on(listener, acked))
		return listener == reader;
	rdma_destroy_id(acked->id);
	return false;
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
	else if (rdma_resolve_route(id, CM_RDMA_RESOLVE_MS) != 0)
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

	if (find_path(dev, acked, type == RDMSG_DEV_RESPONSE, &path) < 0) {
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
		return;
	}
	event->type = type;
	copy_route(dev, acked->id, &path, event);
	copy_data(acked, RDMSG_CM_REPLY_DATA, event);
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
	const char *misfit = misfit_sentence(acked->data[MISFIT_OFFSET]);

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
		copy_data(acked, RDMSG_CM_REPLY_DATA, event);
	}
}

/* Returns -1 with errno if it fails. */
static int
connect_again(const struct verbs_dev *dev, struct cm_rdma_id *own)
{
	const struct rdmsg_endpoint scout = {.is_scout = true};

	if (!dev->is_iwarp)
		return rdma_connect(own->id, &own->offer);
	errno = -cm_iwarp_connect(own, &scout, own->offer_data, own->offer.private_data_len);
	return errno != 0 ? -1 : 0;
}

/* Returns false for an event that the caller need not see. */
static bool
translate(struct verbs_dev *dev, const struct cm_rdma_event *acked, struct rdmsg_dev_event *event)
{
	struct cm_rdma_id *own = acked->id->context;
	int error = acked->status < 0 ? -acked->status : EHOSTUNREACH;

	*event = (struct rdmsg_dev_event){.id = &own->base};
	switch (acked->type) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return hear_request(acked, event);
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return take_address(dev, acked->id, event);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		report_no_route(dev, acked->id, error, event);
		return true;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		if (own->redials == 0)
			report_path(dev, acked, RDMSG_DEV_RESOLVED, event);
		else if (connect_again(dev, own) != 0)
			report_no_route(dev, own->id, verbs_errno(-1), event);
		else
			return false;
		return true;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		own->answered = true;
		report_path(dev, acked, RDMSG_DEV_RESPONSE, event);
		return true;
	case RDMA_CM_EVENT_ESTABLISHED:
		event->type = RDMSG_DEV_ESTABLISHED;
		return true;
	case RDMA_CM_EVENT_REJECTED:
		if (acked->status == REJECT_STALE && own->offer.qp_num != 0 && !own->answered)
			return take_stale_refusal(dev->cm_state, own, event);
		/* siw does not read a reject that the peer's close has caught up with. */
		if (acked->status == -ECONNRESET && acked->data_length == 0 && own->is_scout &&
		    own->redials++ < MOST_REDIALS)
			return redial(own, event);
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
	case RDMA_CM_EVENT_DISCONNECTED:
		/* Until it has this answer, the kernel holds the number of the peer's QP. */
		if (!dev->is_iwarp)
			rdma_disconnect(own->id);
		event->type = RDMSG_DEV_DISCONNECTED;
		return true;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		*event = (struct rdmsg_dev_event){.type = RDMSG_DEV_ADDRESS_CHANGE};
		return true;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		/* An id that was bound to some other device has been reported as a misfit. */
		verbs_describe_removal(dev, event);
		return acked->id->verbs != NULL &&
		       strcmp(ibv_get_device_name(acked->id->verbs->device), dev->base.name) == 0;
	default:
		return false;
	}
}

static bool
next_of_channel(struct verbs_dev *dev, struct rdma_event_channel *channel,
		struct rdmsg_dev_event *event)
{
	struct cm_rdma_event acked;

	while (read_cm_event(channel, &acked))
		if ((!dev->is_iwarp || cm_iwarp_adapt(&acked)) && translate(dev, &acked, event))
			return true;
	return false;
}

static bool
next_failed_dial(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	struct cm_rdma *cm = dev->cm_state;
	struct cm_rdma_event acked;
	uint64_t expiries;

	if (read(cm->timer_fd, &expiries, sizeof(expiries)) < 0 ||
	    !cm_iwarp_next_failure(cm, &acked))
		return false;
	/* There may be more. */
	cm_rdma_look_now(cm);
	return cm_iwarp_adapt(&acked) && translate(dev, &acked, event);
}

int
cm_rdma_next_event(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	struct cm_rdma *cm = dev->cm_state;
	struct cm_rdma_id *listener;

	/* These come first, since the caller does not know their ids yet. */
	LIST_FOREACH(listener, &cm->shared, link)
		if (cm_rdma_take_request(listener, event))
			return 1;
	if (next_of_channel(dev, cm->channel, event))
		return 1;
	LIST_FOREACH(listener, &cm->shared, link) {
		listener->id->context = listener;
		if (next_of_channel(dev, listener->id->channel, event))
			return 1;
	}
	return dev->is_iwarp ? next_failed_dial(dev, event) : next_abandoned_request(dev, event);
}
