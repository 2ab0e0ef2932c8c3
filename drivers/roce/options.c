/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of the driver's options, and its entry in the registry. */
#include "roce.h"

#define AT(field) offsetof(struct roce_options, field)

static const char *const mtus[] = {"auto", "256", "512", "1024", "2048", "4096", NULL};
static const char *const receivers[] = {[ROCE_RX_DRIVER] = "driver", [ROCE_RX_APP] = "app", NULL};
static const char *const resetters[] = {
	[ROCE_RESET_APP] = "app", [ROCE_RESET_DRIVER] = "driver", NULL};

static const struct rdmsg_option rows[] = {
	{"port", RDMSG_OPTION_TEXT, AT(port), "0", 0, 0,
	 "The number or name of the DPDK port, which the application has configured and started"},
	{"ip", RDMSG_OPTION_TEXT, AT(ip), "", 0, 0,
	 "The device's own IPv4 address and prefix length, such as 198.18.0.1/24; required"},
	{"gateway", RDMSG_OPTION_TEXT, AT(gateway), "", 0, 0,
	 "The router for peers outside the subnet; by default none"},
	{"vlan", RDMSG_OPTION_NUMBER, AT(vlan), "0", 0, 4094, "The VLAN to use, or 0 for none"},
	{"dscp", RDMSG_OPTION_NUMBER, AT(dscp), "0", 0, 63,
	 "The DSCP of packets sent; its top three bits are also their VLAN priority"},
	{"ecn", RDMSG_OPTION_SWITCH, AT(ecn), "on", 0, 0,
	 "Whether switches may mark packets when congested, rather than drop them"},
	{"mtu", RDMSG_OPTION_CHOICE, AT(mtu), "auto", 0, 0,
	 "The largest path MTU; by default the largest that the port's MTU has room for", mtus},
	{"queue", RDMSG_OPTION_NUMBER, AT(queue), "0", 0, RTE_MAX_QUEUES_PER_PORT - 1,
	 "The first of the port's queue pairs to use"},
	{"queues", RDMSG_OPTION_NUMBER, AT(queues), "auto", 1, ROCE_MAX_WIRES,
	 "How many queue pairs to use, one for each worker; by default all from the first"},
	{"workers", RDMSG_OPTION_NUMBER, AT(workers), "auto", 1, ROCE_MAX_WIRES,
	 "How many workers there may be; if that is more than the queue pairs, they take turns"},
	{"rx", RDMSG_OPTION_CHOICE, AT(rx), "driver", 0, 0,
	 "Who receives from the port: the workers, or the application, which then calls "
	 "rdmsg_port_input()",
	 receivers},
	{"reset", RDMSG_OPTION_CHOICE, AT(reset), "app", 0, 0,
	 "Who resets the port when it asks for that; the driver may if nothing else uses the port",
	 resetters},
	{"frames", RDMSG_OPTION_NUMBER, AT(frames), "auto", 64, 1 << 16,
	 "Buffers to send from, for each queue; by default as many as the port keeps, and more"},
	{"congestion", RDMSG_OPTION_SWITCH, AT(congestion), "on", 0, 0,
	 "Whether connections slow down on loss and on congestion notifications"},
	{"max_unacked", RDMSG_OPTION_NUMBER, AT(max_unacked), "256", 1, 1 << 14,
	 "The most packets that a connection has in flight; congestion control may allow fewer"},
	{"retry_timeout", RDMSG_OPTION_TIME, AT(retry_timeout_ns), "auto", RDMSG_MILLISECOND,
	 86400 * RDMSG_SECOND,
	 "How long packets are repeated to a silent peer; by default longer than timeout. A "
	 "shorter "
	 "time ends the connection first, with retry_exceeded"},
};

static struct rdmsg_driver roce_driver = {
	.name = "roce",
	.summary = "RoCEv2 in software, on any DPDK port",
	.options = {rows, RTE_DIM(rows), sizeof(struct roce_options), roce_check_options},
	.open = roce_open,
};
RDMSG_DRIVER_REGISTER(roce_driver)
