/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread that prints the statistics, and each change in a port or its connections. */
#include <string.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "common/process.h"
#include "fwd/losses.h"
#include "fwd/monitor.h"

#define NAP_US 10000
#define LOSSES_SECONDS 0.1

static double
seconds_of(const struct monitor *monitor)
{
	return (double)(rte_rdtsc() - monitor->start_cycles) / (double)rte_get_tsc_hz();
}

static void
tell_link(struct monitor *monitor, unsigned int port)
{
	const struct bridge *bridge = monitor->bridge;
	unsigned int conns = 0;

	for (unsigned int worker = 0; worker < bridge->settings->workers; worker++)
		conns += rdmsg_pkt_conns(
			bridge->lanes[bridge_lane_index(bridge, worker, port)].link);
	if (conns == monitor->conns[port])
		return;
	monitor->conns[port] = conns;
	if (conns == 0)
		app_say("port %s: link down", bridge->ports[port].label);
	else
		app_say("port %s: link up, %u connection%s", bridge->ports[port].label, conns,
			conns == 1 ? "" : "s");
}

static void
tell_reset(struct monitor *monitor, unsigned int port)
{
	const struct port_reset *reset = &monitor->bridge->resets[port];
	const char *label = monitor->bridge->ports[port].label;
	unsigned int phase = reset->phase, *told = &monitor->reset_phases[port];

	for (;;) {
		if (reset->failed_phase == *told && monitor->failed_phases[port] != *told) {
			monitor->failed_phases[port] = *told;
			app_say("port %s: does not come back yet (%s); check its host's NIC", label,
				strerror(reset->error));
		}
		if (*told == phase)
			return;
		app_say("port %s: %s a reset", label,
			++*told % 2 == 1 ? "asks for" : "is back after");
	}
}

static void *
watch(void *arg)
{
	struct monitor *monitor = arg;
	struct bridge *bridge = monitor->bridge;
	double period = (double)bridge->settings->stats_period_ns / RDMSG_SECOND, due = period;
	double losses_due = 0;

	for (; !bridge->stopping; usleep(NAP_US)) {
		double now = seconds_of(monitor);

		for (unsigned int i = 0; i < bridge->port_count; i++) {
			tell_link(monitor, i);
			tell_reset(monitor, i);
		}
		if (now >= losses_due) {
			losses_due = now + LOSSES_SECONDS;
			losses_watch(bridge);
		}
		if (period == 0 || now < due)
			continue;
		due = due + period > now ? due + period : now + period;
		if (report_period(&monitor->report, bridge, now) < 0)
			bridge->stopping = true;
	}
	if (app_interrupted())
		app_say("stopping, after delivering what is held");
	return NULL;
}

int
monitor_start(struct monitor *monitor, struct bridge *bridge)
{
	*monitor = (struct monitor){.bridge = bridge, .start_cycles = rte_rdtsc()};
	return bridge_start_thread(&monitor->thread, watch, monitor);
}

void
monitor_join(struct monitor *monitor)
{
	pthread_join(monitor->thread, NULL);
}

int
monitor_conclude(struct monitor *monitor)
{
	int rc = report_final(&monitor->report, monitor->bridge, seconds_of(monitor));

	return rc < 0 ? rc : losses_check(monitor->bridge);
}
