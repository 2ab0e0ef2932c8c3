/* SPDX-License-Identifier: BSD-3-Clause */
/* Joins the device to the connection manager on TCP. */
#include "cm_tcp.h"

static int
find_source(struct cm_tcp_id *id, const struct cm_tcp_offer *peer)
{
	return cm_tcp_find_source(verbs_dev_of(id->base.dev), &id->local, peer, &id->source);
}

static int
check_listener(const struct cm_tcp_id *id)
{
	return cm_tcp_check_any_source(verbs_dev_of(id->base.dev), &id->local);
}

static void
make_route(const struct cm_tcp_id *id, const struct cm_tcp_offer *peer, struct rdmsg_route *route)
{
	const struct verbs_dev *dev = verbs_dev_of(id->base.dev);
	struct verbs_path path = {.port = id->source.port};

	if (peer != NULL)
		path = cm_tcp_agree(&id->source, peer);
	/* By convention a DSCP's top three bits are its priority, by which flow control goes. */
	if (id->source.offer.network != CM_TCP_INFINIBAND &&
	    dev->options->tclass != RDMSG_OPTION_AUTO)
		path.address.sl = dev->options->tclass >> 5;
	verbs_path_pack(dev, &path, route);
}

static const struct cm_tcp_user user = {
	.log_type = &verbs_log_type,
	.no_listener = "with cm=tcp: start the listener, and give both ends the same cm=",
	.find_source = find_source,
	.check_listener = check_listener,
	.check_network = cm_tcp_check_network,
	.make_route = make_route,
};

static int
cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	return cm_tcp_listen(verbs_dev_of(base)->cm_state, address, id, bound);
}

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	return cm_tcp_resolve(verbs_dev_of(base)->cm_state, address, id);
}

static int
cm_open(struct verbs_dev *dev)
{
	dev->cm_state = malloc(sizeof(struct cm_tcp));
	if (dev->cm_state == NULL)
		return verbs_fail(dev, ENOMEM, "start set-up over TCP");
	dev->base.caps.sets_up_apart = true;
	dev->ops.cm_listen = cm_listen;
	dev->ops.cm_resolve = cm_resolve;
	return cm_tcp_open(dev->cm_state, &dev->base, &user, &dev->ops);
}

static int
next_event(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	return cm_tcp_next_event(dev->cm_state, event);
}

static void
cm_close(struct verbs_dev *dev)
{
	cm_tcp_close(dev->cm_state);
	free(dev->cm_state);
}

const struct verbs_cm verbs_cm_tcp = {cm_open, next_event, cm_close};
