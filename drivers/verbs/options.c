/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of the control path's options. */
#include "verbs.h"

#define AT(field) offsetof(struct verbs_options, field)

static const char *const mtus[] = {
	[0] = "auto",
	[IBV_MTU_256] = "256",
	[IBV_MTU_512] = "512",
	[IBV_MTU_1024] = "1024",
	[IBV_MTU_2048] = "2048",
	[IBV_MTU_4096] = "4096",
	NULL,
};

static const char *const cms[] = {[VERBS_CM_RDMA] = "rdma", [VERBS_CM_TCP] = "tcp", NULL};

const struct rdmsg_option verbs_option_rows[VERBS_OPTION_COUNT] = {
	{"dev", RDMSG_OPTION_TEXT, AT(dev), "", 0, 0,
	 "The RDMA device, such as mlx5_0; by default every one with an active port"},
	{"cm", RDMSG_OPTION_CHOICE, AT(cm), "rdma", 0, 0,
	 "How connections are set up, the same at both ends: through rdma_cm, or over TCP", cms},
	{"port", RDMSG_OPTION_NUMBER, AT(port), "auto", 1, UINT8_MAX,
	 "The one port of the device to use; by default the one that has the address"},
	{"gid", RDMSG_OPTION_NUMBER, AT(gid), "auto", 0, UINT8_MAX,
	 "Index of the source GID; by default the route's"},
	{"mtu", RDMSG_OPTION_CHOICE, AT(mtu), "auto", 0, 0,
	 "The path MTU, with cm=rdma the same at both ends; by default the route's", mtus},
	{"tclass", RDMSG_OPTION_NUMBER, AT(tclass), "auto", 0, UINT8_MAX,
	 "The traffic class, which on RoCE v2 is the DSCP times 4; by default the route's"},
	{"sl", RDMSG_OPTION_NUMBER, AT(sl), "auto", 0, 15,
	 "The service level, which on RoCE is the Ethernet priority; by default the route's"},
	{"pkey", RDMSG_OPTION_NUMBER, AT(pkey), "auto", 1, UINT16_MAX,
	 "With cm=tcp, the InfiniBand partition; by default the first that both ends can use"},
	{"ack_timeout", RDMSG_OPTION_TIME, AT(ack_timeout_ns), "auto", 8 * RDMSG_MICROSECOND,
	 3600 * RDMSG_SECOND,
	 "How long the device waits before it sends a packet again; by default fitted to timeout"},
	{"retries", RDMSG_OPTION_NUMBER, AT(retries), "7", 0, 7,
	 "How often the device sends a packet again before the connection fails"},
	/* With these two defaults, a work request of a ConnectX fits its BlueFlame register. */
	{"max_inline", RDMSG_OPTION_SIZE, AT(max_inline), "220", 0, 1024,
	 "The most bytes to send inline, if the device takes as many"},
	{"max_sge", RDMSG_OPTION_NUMBER, AT(max_sge), "14", 1, RDMSG_DEV_MAX_SGE,
	 "The most pieces of one work request, if the device takes as many"},
};
