/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds out what a device can do, by trying it where no attribute can be trusted to say. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "iwarp.h"

#define MAX_READS 16
#define INLINE_STEP 16
#define SHORTEST_CQE 32

static int
check_port_options(const struct verbs_dev *dev, const struct ibv_port_attr *port)
{
	const struct verbs_options *options = dev->options;
	struct ibv_gid_entry entry;

	if (options->mtu > port->active_mtu)
		return rdmsg_fail(EINVAL,
				  "Port %u of %s has an MTU of %u, below mtu=%u: lower the option, "
				  "or raise the link's MTU.",
				  dev->port, dev->base.name, verbs_mtu_bytes(port->active_mtu),
				  verbs_mtu_bytes(options->mtu));
	if (options->pkey != RDMSG_OPTION_AUTO && options->cm != VERBS_CM_TCP)
		return rdmsg_fail(EINVAL, "With rdma_cm the partition is that of the address's "
					  "interface: leave pkey= out, or give both ends cm=tcp.");
	if (options->sl != RDMSG_OPTION_AUTO && options->sl > 7 &&
	    port->link_layer == IBV_LINK_LAYER_ETHERNET)
		return rdmsg_fail(EINVAL,
				  "Port %u of %s is Ethernet: give sl= a priority of 0 to 7.",
				  dev->port, dev->base.name);
	if (options->gid != RDMSG_OPTION_AUTO &&
	    ibv_query_gid_ex(dev->context, dev->port, options->gid, &entry, 0) != 0)
		return rdmsg_fail(EINVAL,
				  "Port %u of %s has no GID %" PRIu64
				  ": pick one that 'ibv_devinfo -v' lists, or leave gid= out.",
				  dev->port, dev->base.name, options->gid);
	return 0;
}

/* Returns how many sends the QP would hold, or 0 with errno. */
static uint32_t
try_qp(const struct verbs_dev *dev, struct ibv_cq *cq, uint32_t depth, uint32_t sges,
       uint32_t inline_bytes)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.qp_type = IBV_QPT_RC,
		.cap = {.max_send_wr = depth,
			.max_recv_wr = 1,
			.max_send_sge = sges,
			.max_recv_sge = 1,
			.max_inline_data = inline_bytes},
	};
	struct ibv_qp *qp = ibv_create_qp(dev->pd, &attr);

	if (qp == NULL)
		return 0;
	ibv_destroy_qp(qp);
	return RTE_MAX(attr.cap.max_send_wr, depth);
}

/* A device's max_qp_wr may count its smallest requests, as a ConnectX's does. */
static void
shrink_depth(struct verbs_dev *dev, struct ibv_cq *cq)
{
	struct rdmsg_dev_caps *caps = &dev->base.caps;
	uint32_t extra = dev->is_iwarp ? IWARP_EXTRA_SENDS : 0;
	uint32_t wanted = RTE_MIN(dev->base.env.send_depth + extra, caps->max_qp_wr), granted = 0;

	for (uint32_t depth = wanted; depth > 0 && granted == 0; depth /= 2) {
		granted = try_qp(dev, cq, depth, caps->max_sge, caps->max_inline);
		/* A lack of memory is no limit of the device, and a connection will name it. */
		if (granted == 0 && errno != EINVAL)
			return;
	}
	if (granted > 0 && granted < wanted)
		caps->max_qp_wr = granted;
	caps->max_qp_wr -= extra;
	if (caps->max_qp_wr < dev->base.env.send_depth)
		VERBS_LOG(NOTICE,
			  "A QP of %s holds only %u sends, so send_queue is lowered to that.",
			  dev->base.name, caps->max_qp_wr);
}

static int
shrink_until_granted(struct verbs_dev *dev, struct ibv_cq *cq)
{
	struct rdmsg_dev_caps *caps = &dev->base.caps;

	while (try_qp(dev, cq, 1, caps->max_sge, 0) == 0) {
		if (caps->max_sge == 1)
			return verbs_fail_pinning(dev, verbs_errno(-1), "create a QP",
						  getpagesize());
		caps->max_sge--;
	}
	while (caps->max_inline > 0 && try_qp(dev, cq, 1, caps->max_sge, caps->max_inline) == 0)
		caps->max_inline = RTE_ALIGN_FLOOR(caps->max_inline - 1, INLINE_STEP);
	shrink_depth(dev, cq);
	return 0;
}

static int
probe_send_queue(struct verbs_dev *dev)
{
	struct ibv_cq *cq = ibv_create_cq(dev->context, 2, NULL, NULL, 0);
	int rc;

	if (cq == NULL)
		return verbs_fail_pinning(dev, verbs_errno(-1), "create a CQ", getpagesize());
	rc = shrink_until_granted(dev, cq);
	ibv_destroy_cq(cq);
	return rc;
}

static bool
srq_is_granted(const struct verbs_dev *dev)
{
	struct ibv_srq_init_attr attr = {.attr = {.max_wr = 1, .max_sge = 1}};
	struct ibv_srq *srq = ibv_create_srq(dev->pd, &attr);

	if (srq == NULL)
		return false;
	ibv_destroy_srq(srq);
	return true;
}

static uint32_t
sge_limit(const struct verbs_dev *dev, const struct ibv_device_attr *device)
{
	int limit = RTE_MIN((int)dev->options->max_sge, device->max_sge);

	if (device->max_sge_rd > 0 && !dev->is_iwarp)
		limit = RTE_MIN(limit, device->max_sge_rd);
	return RTE_MAX(limit, 1);
}

static void
withhold_unsafe(struct verbs_dev *dev)
{
	struct rdmsg_dev_caps *caps = &dev->base.caps;
	char withheld[64] = "";

	if (dev->quirks.no_srq) {
		caps->max_srq_wr = 0;
		rdmsg_list_append(withheld, sizeof(withheld), "shared receive queues");
	}
	if (dev->quirks.no_inline) {
		caps->max_inline = 0;
		rdmsg_list_append(withheld, sizeof(withheld), "inline sends");
	}
	if (withheld[0] != '\0')
		VERBS_LOG(NOTICE,
			  "Not used on %s, since some versions of its provider break them: %s.",
			  dev->base.name, withheld);
}

/* Queues get the lowest offset that is free, so a first one that is long enough covers it. */
static int
pad_offsets(struct verbs_dev *dev)
{
	int entries = (int)(dev->quirks.bad_offset / SHORTEST_CQE) + 1;

	if (dev->quirks.bad_offset == 0)
		return 0;
	dev->padding = ibv_create_cq(dev->context, entries, NULL, NULL, 0);
	return dev->padding != NULL ? 0 : verbs_fail(dev, verbs_errno(-1), "create a CQ");
}

int
verbs_probe(struct verbs_dev *dev)
{
	struct rdmsg_dev_caps *caps = &dev->base.caps;
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	int rc = ibv_query_device(dev->context, &device);

	if (rc == 0)
		rc = ibv_query_port(dev->context, dev->port, &port);
	if (rc != 0)
		return verbs_fail(dev, verbs_errno(rc), "describe itself");
	rc = check_port_options(dev, &port);
	if (rc < 0)
		return rc;

	dev->quirks = verbs_quirks_of(device.vendor_id);
	dev->max_cqe = device.max_cqe;
	dev->max_reads_in = RTE_MIN(device.max_qp_rd_atom, MAX_READS);
	dev->max_reads_out = RTE_MIN(device.max_qp_init_rd_atom, MAX_READS);
	*caps = (struct rdmsg_dev_caps){
		.max_qps = device.max_qp,
		.max_cqe = device.max_cqe,
		.max_qp_wr = device.max_qp_wr,
		.max_srq_wr = device.max_srq > 0 && srq_is_granted(dev) ? device.max_srq_wr : 0,
		.max_sge = sge_limit(dev, &device),
		.max_inline = dev->options->max_inline,
		.max_transfer = port.max_msg_sz,
		.needs_lkey = true,
		.last_wqe_event = dev->quirks.last_wqe_event,
		.flushes_receives = dev->quirks.flushes_receives,
	};
	withhold_unsafe(dev);
	rc = pad_offsets(dev);
	if (rc < 0)
		return rc;
	rc = probe_send_queue(dev);
	if (rc == 0)
		VERBS_LOG(INFO, "%s takes %u SGEs, %u bytes inline and %u receives in an SRQ.",
			  dev->base.name, caps->max_sge, caps->max_inline, caps->max_srq_wr);
	return rc;
}
