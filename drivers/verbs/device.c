/* SPDX-License-Identifier: BSD-3-Clause */
/* Choosing, opening and closing a device. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "gid.h"
#include "iwarp.h"

#define DESCRIPTORS_TO_LIST_DEVICES 4 /* through sysfs; netlink takes fewer */

RTE_LOG_REGISTER(verbs_log_type, rdmsg.verbs, NOTICE);

int
verbs_fail(const struct verbs_dev *dev, int error, const char *action)
{
	const char *remedy = "see the kernel's log, and check the driver and firmware";

	if (error == ENOMEM || error == ENOBUFS)
		remedy = "free some memory, or lower max_conns";
	else if (error == EMFILE || error == ENFILE)
		remedy = "raise the limit on open files with 'ulimit -n'";
	else if (error == EACCES || error == EPERM)
		remedy = "give this user access to /dev/infiniband";
	return rdmsg_fail(error, "The RDMA device %s could not %s (%s): %s.", dev->base.name,
			  action, strerror(error), remedy);
}

void
verbs_leave_over(struct verbs_dev *dev, struct verbs_leftover *leftover,
		 void (*dispose)(struct verbs_leftover *leftover))
{
	leftover->dispose = dispose;
	/* Only close reads the list, and it runs after every other user. */
	leftover->next = __atomic_exchange_n(&dev->leftovers, leftover, __ATOMIC_RELAXED);
}

/* Oldest first, since a QP that stayed is what kept its lane from going. */
static void
dispose_of_leftovers(struct verbs_dev *dev)
{
	struct verbs_leftover *oldest = NULL, *next;

	for (struct verbs_leftover *at = dev->leftovers; at != NULL; at = next) {
		next = at->next;
		at->next = oldest;
		oldest = at;
	}
	for (; oldest != NULL; oldest = next) {
		next = oldest->next;
		oldest->dispose(oldest);
	}
}

static void
verbs_close(struct rdmsg_dev *base)
{
	struct verbs_dev *dev = verbs_dev_of(base);

	if (dev->cm_state != NULL)
		dev->cm->close(dev);
	dispose_of_leftovers(dev);
	if (dev->padding != NULL)
		ibv_destroy_cq(dev->padding);
	if (dev->pd != NULL)
		ibv_dealloc_pd(dev->pd);
	if (dev->context != NULL)
		ibv_close_device(dev->context);
	if (base->event_fd >= 0)
		close(base->event_fd);
	if (dev->sysfs_fd >= 0)
		close(dev->sysfs_fd);
	if (dev->timer_fd >= 0)
		close(dev->timer_fd);
	free(dev);
}

/*
 * Before Linux 5.12, a fork could move a page from under the device. There libibverbs must keep
 * registered memory from children, and be told that some of it is hugepages.
 */
static void
prepare_for_fork(void)
{
	if (ibv_is_fork_initialized() != IBV_FORK_DISABLED)
		return;
	setenv("RDMAV_HUGEPAGES_SAFE", "1", 0);
	if (ibv_fork_init() != 0)
		VERBS_LOG(WARNING, "Memory was registered earlier, so fork() is not safe on this "
				   "kernel: set RDMAV_FORK_SAFE=1 if the program forks.");
}

static bool
port_is_active(struct ibv_context *context, unsigned int port)
{
	struct ibv_port_attr attr;

	return ibv_query_port(context, port, &attr) == 0 && attr.state >= IBV_PORT_ACTIVE;
}

static int
choose_port(struct verbs_dev *dev)
{
	uint64_t wanted = dev->options->port;
	struct ibv_device_attr attr;
	int rc = ibv_query_device(dev->context, &attr);

	if (rc != 0)
		return verbs_fail(dev, verbs_errno(rc), "describe itself");
	if (wanted != RDMSG_OPTION_AUTO && wanted > attr.phys_port_cnt)
		return rdmsg_fail(EINVAL,
				  "The RDMA device %s has no port %" PRIu64
				  ": it has %u, counted from 1, so change port= or leave it out.",
				  dev->base.name, wanted, attr.phys_port_cnt);
	for (unsigned int port = 1; port <= attr.phys_port_cnt; port++) {
		if ((wanted == RDMSG_OPTION_AUTO || wanted == port) &&
		    port_is_active(dev->context, port)) {
			dev->port = port;
			return 0;
		}
	}
	/* A node must be able to start during the very outage that its other devices are for. */
	if (dev->base.env.siblings != NULL && dev->options->dev[0] != '\0') {
		dev->port = wanted != RDMSG_OPTION_AUTO ? wanted : 1;
		dev->base.opened_down = true;
		return 0;
	}
	return rdmsg_fail(ENETDOWN,
			  "The RDMA device %s has no active port%s: bring its link up, and see "
			  "'rdma link'.",
			  dev->base.name, wanted == RDMSG_OPTION_AUTO ? "" : " of that number");
}

static int
check_iwarp_options(const struct verbs_dev *dev)
{
	const struct verbs_options *options = dev->options;

	if (options->cm == VERBS_CM_RDMA && options->gid == RDMSG_OPTION_AUTO &&
	    options->mtu == 0 && options->sl == RDMSG_OPTION_AUTO)
		return 0;
	return rdmsg_fail(EINVAL,
			  "The RDMA device %s is iWARP, which has no cm=tcp, gid=, mtu= or sl=: "
			  "leave those out.",
			  dev->base.name);
}

static int
try_device(struct verbs_dev *dev, struct ibv_device *device)
{
	int rc;

	snprintf(dev->base.name, sizeof(dev->base.name), "%s", ibv_get_device_name(device));
	dev->is_iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
	if (device->transport_type != IBV_TRANSPORT_IB && !dev->is_iwarp)
		return rdmsg_fail(ENOTSUP,
				  "The RDMA device %s is not InfiniBand, RoCE or iWARP: name one "
				  "that is with dev=.",
				  dev->base.name);
	rc = dev->data_path->check_device != NULL ? dev->data_path->check_device(device) : 0;
	if (rc == 0 && dev->is_iwarp)
		rc = check_iwarp_options(dev);
	if (rc < 0)
		return rc;
	dev->context = ibv_open_device(device);
	if (dev->context == NULL)
		return verbs_fail(dev, verbs_errno(-1), "be opened");
	rc = choose_port(dev);
	if (rc < 0) {
		ibv_close_device(dev->context);
		dev->context = NULL;
	}
	return rc;
}

int
verbs_list(const struct verbs_options *options, const struct verbs_data_path *data_path,
	   char (*names)[RDMSG_DEV_NAME_SIZE], unsigned int most, bool is_auto)
{
	struct ibv_device **devices;
	unsigned int count = 0;

	if (options->dev[0] != '\0' || options->gid != RDMSG_OPTION_AUTO)
		return -1;
	devices = ibv_get_device_list(NULL);
	if (devices == NULL)
		return 0;
	for (struct ibv_device **device = devices; *device != NULL; device++) {
		struct verbs_dev dev = {.options = options, .data_path = data_path};

		if (try_device(&dev, *device) < 0)
			continue;
		ibv_close_device(dev.context);
		/* The tcp driver must keep its port, which an iWARP device may take for itself. */
		if (is_auto && dev.is_iwarp) {
			VERBS_LOG(NOTICE,
				  "auto leaves out %s, since iWARP shares its ports with TCP: give "
				  "both ends the device 'verbs' to use it.",
				  dev.base.name);
			continue;
		}
		if (count < most)
			memcpy(names[count], dev.base.name, RDMSG_DEV_NAME_SIZE);
		count++;
	}
	ibv_free_device_list(devices);
	return (int)count;
}

bool
verbs_lacks_descriptors(void)
{
	int spares[DESCRIPTORS_TO_LIST_DEVICES], count = 0;

	while (count < DESCRIPTORS_TO_LIST_DEVICES &&
	       (spares[count] = epoll_create1(EPOLL_CLOEXEC)) >= 0)
		count++;
	for (int i = 0; i < count; i++)
		close(spares[i]);
	return count < DESCRIPTORS_TO_LIST_DEVICES;
}

/* If none will do, the sentence is that of the last one tried. */
static int
choose_device(struct verbs_dev *dev)
{
	const char *wanted = dev->options->dev;
	struct ibv_device **devices = ibv_get_device_list(NULL);
	char known[200] = "";
	int rc = 0;

	for (int i = 0; devices != NULL && devices[i] != NULL && dev->context == NULL; i++) {
		const char *name = ibv_get_device_name(devices[i]);

		rdmsg_list_append(known, sizeof(known), name);
		if (wanted[0] == '\0' || strcmp(wanted, name) == 0)
			rc = try_device(dev, devices[i]);
	}
	if (devices != NULL)
		ibv_free_device_list(devices);
	if (dev->context != NULL || rc < 0)
		return rc;
	if (verbs_lacks_descriptors())
		return rdmsg_fail(EMFILE, "There is no descriptor left to look for RDMA devices "
					  "with: raise the limit on open files with 'ulimit -n'.");
	if (known[0] != '\0')
		return rdmsg_fail(ENODEV, "There is no RDMA device '%s': give dev= one of %s.",
				  wanted, known);
	return rdmsg_fail(ENODEV,
			  "There is no RDMA device on this host: load its kernel driver and "
			  "install ibverbs-providers, add Soft-RoCE with 'rdma link add rxe0 type "
			  "rxe netdev eth0', or use auto, which needs none.");
}

static const struct rdmsg_dev_ops control_ops = {
	.mr_register = verbs_mr_register,
	.mr_deregister = verbs_mr_deregister,
	.mr_settle = verbs_mr_settle,
	.address_parse = cm_parse_ip,
	.own_address = verbs_own_address,
	.next_event = verbs_next_event,
	.close = verbs_close,
};

static const struct rdmsg_queue_ops queue_ops = {
	.lane_fd = verbs_lane_fd,
	.lane_arm = verbs_lane_arm,
	.lane_create = verbs_lane_create,
	.lane_destroy = verbs_lane_destroy,
	.qp_create = verbs_qp_create,
	.qp_modify = verbs_qp_modify,
	.qp_query = verbs_qp_query,
	.qp_destroy = verbs_qp_destroy,
};

static int
start(struct verbs_dev *dev)
{
	int rc = choose_device(dev);

	if (rc < 0)
		return rc;
	prepare_for_fork();
	dev->pd = ibv_alloc_pd(dev->context);
	if (dev->pd == NULL)
		return verbs_fail(dev, verbs_errno(-1), "create a protection domain");
	rc = verbs_probe(dev);
	if (rc < 0)
		return rc;
	if (dev->is_iwarp)
		iwarp_wrap(dev);
	dev->base.event_fd = epoll_create1(EPOLL_CLOEXEC);
	if (dev->base.event_fd < 0)
		return verbs_fail(dev, verbs_errno(-1), "get an event descriptor");
	rc = verbs_watch(dev, dev->context->async_fd);
	if (rc == 0 && dev->base.env.siblings != NULL)
		rc = verbs_watch_removal(dev);
	return rc < 0 ? rc : dev->cm->open(dev);
}

int
verbs_open(const struct verbs_options *options, const struct rdmsg_dev_env *env,
	   const struct verbs_data_path *data_path, struct rdmsg_dev **opened)
{
	struct verbs_dev *dev = malloc(sizeof(*dev));
	int rc;

	if (dev == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory to open a device: free some.");
	*dev = (struct verbs_dev){
		.base = {.ops = &dev->ops, .queues = &dev->queues, .env = *env, .event_fd = -1},
		.ops = control_ops,
		.queues = queue_ops,
		.options = options,
		.data_path = data_path,
		.cm = options->cm == VERBS_CM_TCP ? &verbs_cm_tcp : &verbs_cm_rdma,
		.sysfs_fd = -1,
		.timer_fd = -1,
	};
	data_path->set_ops(&dev->queues);
	rc = start(dev);
	if (rc < 0) {
		verbs_close(&dev->base);
		return rc;
	}
	/* iWARP's layer has the queues' records, and does this job too. */
	if (dev->quirks.refuses_posts_in_err && !dev->is_iwarp)
		verbs_refused_posts_wrap(dev);
	/* Above any other layer, where only a lane's own thread creates and destroys its QPs. */
	if (dev->quirks.stops_polls_early)
		verbs_repoll_wrap(dev);
	*opened = &dev->base;
	return 0;
}
