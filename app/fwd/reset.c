/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a port from its lanes, resets it, sets it up as before, and gives it back. */
#include <errno.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "common/process.h"
#include "fwd/bridge.h"
#include "fwd/port_stats.h"

#define NAP_US 10000

/* On whichever thread the driver chooses, and which it may need for the reset itself. */
static int
on_request(uint16_t port __rte_unused, enum rte_eth_event_type type __rte_unused, void *arg,
	   void *result __rte_unused)
{
	struct port_reset *reset = arg;

	reset->due = true;
	return 0;
}

int
reset_listen(uint16_t port, struct port_reset *reset)
{
	if (rte_eth_dev_conf_get(port, &reset->conf) == 0 &&
	    rte_eth_dev_callback_register(port, RTE_ETH_EVENT_INTR_RESET, on_request, reset) == 0)
		return 0;
	return rdmsg_fail(ENOMEM, "There is no memory to watch port %u: free some.", port);
}

void
reset_heed(struct lane *lane)
{
	unsigned int phase = lane->reset->phase;

	if (likely(phase == lane->reset_phase))
		return;
	lane->ingress.keeps_off = lane->egress.keeps_off = phase % 2 == 1;
	lane->reset_phase = phase;
}

static bool
lanes_have_heeded(const struct bridge *bridge, unsigned int port)
{
	for (unsigned int worker = 0; worker < bridge->settings->workers; worker++)
		if (bridge->lanes[bridge_lane_index(bridge, worker, port)].reset_phase !=
		    bridge->resets[port].phase)
			return false;
	return true;
}

/* ENA cannot say how its queues were set up, so this follows app_port_open(). */
static int
set_up_again(const struct app_port *port, const struct rte_eth_conf *conf)
{
	uint16_t rx_descriptors = APP_PORT_DESCRIPTORS, tx_descriptors = APP_PORT_DESCRIPTORS;
	int socket = rte_eth_dev_socket_id(port->id);
	struct rte_eth_dev_info info;
	int rc = rte_eth_dev_info_get(port->id, &info);

	info.default_rxconf.rx_drop_en |= port->queues > 1;
	if (rc == 0)
		rc = rte_eth_dev_configure(port->id, port->queues, port->queues, conf);
	if (rc == 0 && port->mtu > RTE_ETHER_MTU)
		rc = rte_eth_dev_set_mtu(port->id, port->mtu);
	if (rc == 0)
		rc = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_descriptors, &tx_descriptors);
	for (uint16_t i = 0; rc == 0 && i < port->queues; i++) {
		rc = rte_eth_rx_queue_setup(port->id, i, rx_descriptors, socket,
					    &info.default_rxconf, port->pool);
		if (rc == 0)
			rc = rte_eth_tx_queue_setup(port->id, i, tx_descriptors, socket, NULL);
	}
	/* This also makes it promiscuous again. */
	return rc == 0 ? rte_eth_dev_start(port->id) : rc;
}

static int
try_reset(const struct app_port *port, struct port_reset *reset)
{
	int rc = rte_eth_dev_reset(port->id);

	/* igb's VF lacks that call, and resets itself as it starts. */
	if (rc == -ENOTSUP)
		rc = rte_eth_dev_stop(port->id);
	reset->due = false;
	return rc == 0 ? set_up_again(port, &reset->conf) : rc;
}

/* A try fails for as long as the host's NIC is down, so there is one each second. */
static void
step(struct bridge *bridge, unsigned int index)
{
	const struct app_port *port = &bridge->ports[index];
	struct port_reset *reset = &bridge->resets[index];
	int rc;

	if (reset->phase % 2 == 0) {
		reset->phase += reset->due;
		return;
	}
	if (!lanes_have_heeded(bridge, index) || rte_rdtsc() < reset->next_try)
		return;
	if (reset->failed_phase != reset->phase)
		port_stats_freeze(port->id, true);
	rc = try_reset(port, reset);
	if (rc != 0) {
		reset->error = abs(rc);
		reset->failed_phase = reset->phase;
		reset->next_try = rte_rdtsc() + rte_get_tsc_hz();
		return;
	}
	port_stats_freeze(port->id, false);
	reset->phase++;
}

static void *
serve(void *arg)
{
	struct bridge *bridge = arg;

	for (; !bridge->stopping; usleep(NAP_US))
		for (unsigned int i = 0; i < bridge->port_count; i++)
			step(bridge, i);
	return NULL;
}

int
reset_start(struct bridge *bridge, pthread_t *thread)
{
	return bridge_start_thread(thread, serve, bridge);
}
