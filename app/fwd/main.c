/* SPDX-License-Identifier: BSD-3-Clause */
/* rdmsg-fwd: bridges Ethernet ports to peers. */
#include <unistd.h>

#include <rte_ether.h>

#include "common/eal.h"
#include "common/eal_options.h"
#include "common/engine.h"
#include "common/process.h"
#include "common/quota.h"
#include "fwd/files.h"
#include "fwd/graph.h"
#include "fwd/monitor.h"
#include "fwd/run.h"

/* For what no option tells of, such as a port's further queues. */
#define HEAP_MIB 1408
/* Upper bounds on what bridge.c asks for, unless --dev has its own. */
#define TX_CAP 256
#define MAX_MESSAGE (256 * 1024)
/* For descriptor rings, bursts, caches, credits and the engine's own. */
#define OTHER_MBUFS 24576
#define MBUF_OVERHEAD 1536 /* with the headers, the headroom and the rounding of its buffer */

static int
forward(struct bridge *bridge)
{
	struct monitor monitor;
	int rc = graphs_create(bridge), printed;

	if (rc == 0)
		rc = bridge_open_outputs(bridge);
	if (rc == 0 && bridge->args->role == APP_ROLE_LISTEN)
		app_say_listening(bridge->engine, rdmsg_pkt_address(bridge->lanes[0].link));
	if (rc == 0)
		rc = monitor_start(&monitor, bridge);
	if (rc < 0) {
		graphs_destroy(bridge);
		return rc;
	}
	rc = run_graphs(bridge);
	monitor_join(&monitor);
	graphs_destroy(bridge);
	printed = monitor_conclude(&monitor);
	return printed < 0 ? printed : rc;
}

static int
run(const struct app_args *args, const struct settings *settings)
{
	static struct bridge bridge;
	int rc;

	bridge.args = args;
	bridge.settings = settings;
	rc = bridge_open(&bridge);
	if (rc == 0)
		rc = forward(&bridge);
	return bridge_close(&bridge, rc);
}

/*
 * EAL's heap must be sized before the ports and the engine can be asked. Each lane has its share of
 * a port's pool and two pools of its own, and without hugepages an mbuf takes whole pages.
 */
static uint64_t
lane_heap_mib(const struct app_args *args, const struct settings *settings)
{
	uint64_t mtu = settings->mtu == RDMSG_OPTION_AUTO ? RTE_ETHER_MTU : settings->mtu;
	uint64_t mbuf = RTE_ALIGN_CEIL(mtu + MBUF_OVERHEAD, (uint64_t)getpagesize());
	uint64_t conns = app_dev_number(args, "max_conns", RDMSG_OPTION_NUMBER,
					bridge_default_max_conns(args));
	uint64_t per_message = app_dev_number(args, "max_message", RDMSG_OPTION_SIZE, MAX_MESSAGE) /
			       RTE_MBUF_DEFAULT_DATAROOM;
	uint64_t per_conn = app_dev_number(args, "tx_cap", RDMSG_OPTION_NUMBER, TX_CAP) +
			    app_dev_number(args, "min_window", RDMSG_OPTION_NUMBER, 0);
	uint64_t mbufs = 2 * conns * RTE_MAX(per_conn, per_message) + 4 * per_message +
			 OTHER_MBUFS + app_dev_number(args, "rx_budget", RDMSG_OPTION_NUMBER, 0);

	return mbufs * mbuf / APP_MIB;
}

static int
start_eal(const struct app_args *args, const struct settings *settings)
{
	static rte_cpuset_t cpus[RTE_MAX_LCORE];
	unsigned int lcores = app_eal_lcores(args, cpus);
	unsigned int ports = app_eal_count(args, APP_EAL_VDEV | APP_EAL_PCI);
	unsigned int workers =
		settings->workers == RDMSG_OPTION_AUTO ? RTE_MAX(lcores, 1U) : settings->workers;
	const struct app_eal_needs needs = {
		.heap_mib = HEAP_MIB + lane_heap_mib(args, settings) * workers * RTE_MAX(ports, 1U),
		.max_lcores = workers,
		.ports = true,
	};

	return app_eal_start(args, &needs);
}

int
main(int argc, char **argv)
{
	static struct settings settings;
	static struct app_args args;
	int rc;

	app_process_init(fwd_description.name);
	rc = app_parse(&fwd_description, argc, argv, &args, &settings);
	if (rc == 0 && args.role == APP_ROLE_NONE)
		rc = app_fail_usage("There is no address: give --listen ADDR or --connect ADDR.");
	if (rc == 0)
		rc = files_claim(&args);
	if (rc == 0)
		rc = start_eal(&args, &settings);
	if (rc == 0) {
		settings_settle(&settings);
		rc = run(&args, &settings);
		app_eal_stop();
	}
	return app_exit_status(rc);
}
