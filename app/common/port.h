/* SPDX-License-Identifier: BSD-3-Clause */
/* An Ethernet port: configured, started, awaited and closed. */
#ifndef RDMSG_APP_PORT_H
#define RDMSG_APP_PORT_H

#include "common/cli.h"

#define APP_PORT_FOREVER UINT64_MAX
#define APP_PORT_DESCRIPTORS 1024 /* of each queue */
#define APP_PORT_LACP_MS 50 /* a bond wants a burst each way every 100 ms */

struct app_port_plan {
	uint16_t queues; /* pairs that it must have */
	uint16_t rss_queues; /* pairs that are welcome, if it can spread flows over them */
	uint16_t mtu; /* at least this, as far as the port goes; 0 keeps the port's */
	uint32_t held; /* received mbufs that may be in use, for each queue */
	bool reads_no_others; /* than `queues`, so more would lose frames */
	bool promiscuous;
	bool rx_interrupts; /* if it has them */
};

struct app_port {
	uint16_t id;
	uint16_t queues;
	uint16_t longest_frame; /* that it may be given to send */
	uint16_t mtu;
	uint32_t ring_mbufs; /* that a queue may keep: for a bond, in all of its members */
	bool is_open; /* even if only in part */
	bool asks_for_interrupts;
	bool sends_chains;
	bool takes_runts; /* frames too short for a NIC, since there is none behind it */
	bool speaks_lacp;
	bool is_pcap;
	bool made_promiscuous;
	bool is_memif;
	bool is_memif_client;
	char label[96]; /* for sentences: "0 (net_memif0)" */
	struct rte_mempool *pool; /* NULL unless it is open */
};

/* port.c */

/* Even after a failure, app_port_close() must follow. */
int app_port_open(uint16_t id, const struct app_port_plan *plan, struct app_port *port);

/* Configures an open port again. Returns ethdev's error, with no text. */
int app_port_reconfigure(const struct app_port *port, bool interrupts);

/* `step` completes "cannot be", and `rc` is ethdev's error. */
int app_port_fail(const struct app_port *port, const char *step, int rc);

/* port_start.c */

/* Both report a long wait, and give up on Ctrl-C. A memif client waits for its server. */
int app_port_start(const struct app_port *port, uint64_t patience_ns);
int app_port_await_link(const struct app_port *port, uint64_t patience_ns);

/* After a reset, configures it as before and starts it. Returns ethdev's error, with no text. */
int app_port_restart(const struct app_port *port);

bool app_port_has_link(const struct app_port *port);

void app_port_close(struct app_port *port);

#endif
