/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts a configured port, waits for its link, and closes it. */
#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_cycles.h>
#include <rte_ethdev.h>

#include "common/eal.h"
#include "common/port.h"
#include "common/process.h"

#define NAP_US 10000
#define DEFERRED_NAP_US 200
#define MEMIF_HANDSHAKE_NS RDMSG_SECOND
#define MEMIF_LINGER_NS (250 * RDMSG_MILLISECOND)
#define SILENT_WAIT_NS RDMSG_SECOND

static uint64_t
ns_since(uint64_t cycles)
{
	return (uint64_t)((double)(rte_rdtsc() - cycles) * RDMSG_SECOND / (double)rte_get_tsc_hz());
}

static int
await(const struct app_port *port, bool (*is_ready)(const struct app_port *), uint64_t patience_ns)
{
	const char *remedy = port->is_memif ? "start its peer, with the other role= and the same "
					      "socket= and number of queues"
					    : "check its cable and the other end";
	uint64_t start = rte_rdtsc();
	bool said = false;

	while (!is_ready(port)) {
		if (app_interrupted())
			return rdmsg_fail(EINTR, "Interrupted before port %s had a link.",
					  port->label);
		if (ns_since(start) >= patience_ns)
			return rdmsg_fail(ENETDOWN, "Port %s has no link: %s.", port->label,
					  remedy);
		if (!said && ns_since(start) >= SILENT_WAIT_NS) {
			app_say("waiting for a link on port %s", port->label);
			said = true;
		}
		usleep(NAP_US);
	}
	return 0;
}

struct deferred_call {
	int (*operation)(uint16_t id);
	uint16_t id;
	int rc;
	atomic_bool done;
};

static void
run_deferred_call(void *arg)
{
	struct deferred_call *call = arg;
	uint32_t level = rte_log_get_global_level();

	rte_log_set_global_level(RTE_LOG_CRIT);
	call->rc = call->operation(call->id);
	rte_log_set_global_level(level);
	call->done = true;
}

/*
 * memif follows its peer on EAL's interrupt thread, so two ends that stop at once free things twice
 * unless they stop on that thread too. Its errors about a peer that is absent are expected.
 */
static int
control(int (*operation)(uint16_t id), const struct app_port *port)
{
	struct deferred_call call = {.operation = operation, .id = port->id};

	if (!port->is_memif || rte_eal_alarm_set(1, run_deferred_call, &call) < 0)
		return operation(port->id);
	while (!call.done)
		usleep(DEFERRED_NAP_US);
	return call.rc;
}

/* A server that is there but has not started its port hangs up, and memif never calls again. */
static bool
reaches_memif_server(const struct app_port *port)
{
	uint64_t start = rte_rdtsc();

	if (control(rte_eth_dev_start, port) != 0)
		return false;
	while (!app_port_has_link(port)) {
		if (ns_since(start) >= MEMIF_HANDSHAKE_NS) {
			control(rte_eth_dev_stop, port);
			return false;
		}
		usleep(NAP_US);
	}
	return true;
}

int
app_port_start(const struct app_port *port, uint64_t patience_ns)
{
	int rc;

	if (port->is_memif_client)
		return await(port, reaches_memif_server, patience_ns);
	rc = rte_eth_dev_start(port->id);
	/* Only now may a NIC find that its kernel module has no interrupts to give. */
	if (rc != 0 && port->asks_for_interrupts && app_port_reconfigure(port, false) == 0)
		rc = rte_eth_dev_start(port->id);
	return rc != 0 ? app_port_fail(port, "started", rc) : 0;
}

int
app_port_restart(const struct app_port *port)
{
	int rc = app_port_reconfigure(port, port->asks_for_interrupts);

	/* This also makes it promiscuous again. */
	return rc == 0 ? rte_eth_dev_start(port->id) : rc;
}

bool
app_port_has_link(const struct app_port *port)
{
	struct rte_eth_link link = {0};
	int rc = rte_eth_link_get_nowait(port->id, &link);

	return rc == -ENOTSUP || (rc == 0 && link.link_status == RTE_ETH_LINK_UP);
}

int
app_port_await_link(const struct app_port *port, uint64_t patience_ns)
{
	return await(port, app_port_has_link, patience_ns);
}

/* When one end of a memif stops, the other loses its rings, even in the middle of a burst. */
static void
let_peer_finish(const struct app_port *port)
{
	uint64_t start = rte_rdtsc();

	while (app_port_has_link(port) && ns_since(start) < MEMIF_LINGER_NS)
		usleep(NAP_US);
}

void
app_port_close(struct app_port *port)
{
	if (!port->is_open)
		return;
	port->is_open = false;
	if (port->made_promiscuous)
		rte_eth_promiscuous_disable(port->id);
	if (port->is_memif)
		let_peer_finish(port);
	control(rte_eth_dev_stop, port);
	control(rte_eth_dev_close, port);
	/* Its socket stays with the interrupt thread, which would crash as EAL unmaps the heap. */
	if (port->is_memif && !port->is_memif_client)
		app_eal_keep_memory();
	rte_mempool_free(port->pool);
	port->pool = NULL;
}
