/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a port from its lanes, resets it, sets it up as before, and gives it back. */
#include <errno.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "common/process.h"
#include "fwd/bridge.h"
#include "fwd/port_stats.h"
#include "util/ports.h"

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
	if (rte_eth_dev_callback_register(port, RTE_ETH_EVENT_INTR_RESET, on_request, reset) == 0)
		return 0;
	return rdmsg_fail(ENOMEM, "There is no memory to watch port %u: free some.", port);
}

void
reset_acknowledge(struct lane *lane)
{
	unsigned int phase = lane->reset->phase;

	if (likely(phase == lane->reset_phase))
		return;
	lane->ingress.port_in_reset = lane->egress.port_in_reset = phase % 2 == 1;
	lane->reset_phase = phase;
}

static bool
lanes_have_acknowledged(const struct bridge *bridge, unsigned int port)
{
	for (unsigned int worker = 0; worker < bridge->settings->workers; worker++)
		if (bridge->lanes[bridge_lane_index(bridge, worker, port)].reset_phase !=
		    bridge->resets[port].phase)
			return false;
	return true;
}

static int
try_reset(const struct app_port *port, struct port_reset *reset)
{
	int rc = rdmsg_port_reset(port->id);

	reset->due = false;
	return rc == 0 ? app_port_restart(port) : rc;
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
	if (!lanes_have_acknowledged(bridge, index) || rte_rdtsc() < reset->next_try)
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
