/* SPDX-License-Identifier: BSD-3-Clause */
/* The tcp driver's entry: its options, its calls, and opening and closing. */
#include <sys/epoll.h>
#include <unistd.h>

#include "tcp.h"

RTE_LOG_REGISTER(tcp_log_type, rdmsg.tcp, NOTICE);

static const struct rdmsg_option option_rows[] = {
	{"ring", RDMSG_OPTION_SIZE, offsetof(struct tcp_options, ring_size), "4MiB",
	 STREAM_MIN_RING, STREAM_MAX_RING,
	 "Bytes that a peer may send ahead of the application, and so in one round trip"},
	{"retry_timeout", RDMSG_OPTION_TIME, offsetof(struct tcp_options, retry_timeout_ns), "30s",
	 RDMSG_SECOND, 86400 * RDMSG_SECOND,
	 "How long the peer's host may acknowledge nothing, however long the timeout is"},
};

static const struct rdmsg_dev_counter counters[STREAM_COUNTERS] = {
	[STREAM_COUNT_RECEIVES] = {"tcp_receives",
				   "System calls that read something from a socket"},
	[STREAM_COUNT_BACKLOGS] = {"tcp_backlogs", "Frames that a socket had no room for"},
};

static int
make_offer(struct cm_tcp_id *id, const struct cm_tcp_offer *peer __rte_unused)
{
	id->source.offer = (struct cm_tcp_offer){
		.ring = tcp_dev_of(id->base.dev)->options.ring_size,
		.network = CM_TCP_STREAM,
	};
	return 0;
}

static void
make_route(const struct cm_tcp_id *id, const struct cm_tcp_offer *peer, struct rdmsg_route *route)
{
	if (peer != NULL)
		memcpy(route->driver_data, &(struct tcp_route){id->fd, peer->window, peer->ring},
		       sizeof(struct tcp_route));
}

static const struct cm_tcp_user cm_user = {
	.is_stream = true,
	.log_type = &tcp_log_type,
	.no_listener = "over TCP: start the listener, and give both ends the same driver",
	.find_source = make_offer,
	.make_route = make_route,
};

static int
cm_listen(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	return cm_tcp_listen(&tcp_dev_of(dev)->cm, address, id, bound);
}

static int
cm_resolve(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id)
{
	return cm_tcp_resolve(&tcp_dev_of(dev)->cm, address, id);
}

static int
next_event(struct rdmsg_dev *dev, struct rdmsg_dev_event *event)
{
	return tcp_links_next_event(&tcp_dev_of(dev)->links, event) ||
	       cm_tcp_next_event(&tcp_dev_of(dev)->cm, event);
}

static void
device_close(struct rdmsg_dev *base)
{
	struct tcp_dev *dev = tcp_dev_of(base);

	if (base->event_fd >= 0) {
		cm_tcp_close(&dev->cm);
		close(base->event_fd);
	}
	tcp_links_close(&dev->links);
	rdmsg_keys_free(dev->base.keys);
	free(dev);
}

static int
device_open(const void *options, const struct rdmsg_dev_env *env, struct rdmsg_dev **result)
{
	struct tcp_dev *dev = malloc(sizeof(*dev));
	int rc;

	if (dev == NULL)
		return cm_tcp_fail(ENOMEM, "open the tcp device");
	*dev = (struct tcp_dev){
		.base = {.ops = &dev->ops,
			 .transport = &tcp_transport,
			 .keys = rdmsg_keys_create(env),
			 .env = *env,
			 .name = "tcp",
			 .counters = counters,
			 .counter_count = STREAM_COUNTERS},
		.ops = {.mr_register = rdmsg_keys_register,
			.mr_deregister = rdmsg_keys_deregister,
			.mr_rename = rdmsg_keys_rename,
			.address_parse = cm_parse_ip,
			.cm_listen = cm_listen,
			.cm_resolve = cm_resolve,
			.next_event = next_event,
			.close = device_close},
		.links = {.fd = -1, .retry_fd = -1},
		.options = *(const struct tcp_options *)options,
	};
	dev->base.event_fd = dev->base.keys != NULL ? epoll_create1(EPOLL_CLOEXEC) : -1;
	rc = dev->base.event_fd >= 0
		     ? cm_tcp_open(&dev->cm, &dev->base, &cm_user, &dev->ops)
		     : cm_tcp_fail(dev->base.keys != NULL ? errno : ENOMEM, "open the tcp device");
	if (rc == 0 && env->siblings != NULL)
		tcp_links_open(&dev->links, dev->base.event_fd);
	if (rc < 0)
		device_close(&dev->base);
	else
		*result = &dev->base;
	return rc;
}

static struct rdmsg_driver tcp_driver = {
	.name = "tcp",
	.summary = "The kernel's TCP, on any IPv4 or IPv6 network",
	.options = {option_rows, RTE_DIM(option_rows), sizeof(struct tcp_options)},
	.open = device_open,
	.transport = &tcp_transport,
	.rank = RDMSG_RANK_SOCKETS,
};

RDMSG_DRIVER_REGISTER(tcp_driver)
