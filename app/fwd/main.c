/* SPDX-License-Identifier: BSD-3-Clause */
/* rdmsg-fwd: bridges Ethernet ports to peers. */
#include "common/eal.h"
#include "common/engine.h"
#include "common/process.h"
#include "fwd/graph.h"
#include "fwd/monitor.h"
#include "fwd/run.h"

/* For the ports' pools, as far as jumbo frames on a few ports. */
#define HEAP_MIB_PER_WORKER 512

static int
forward(struct bridge *bridge)
{
	struct monitor monitor;
	int rc = graphs_create(bridge), printed;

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
	if (rc == 0 && args->role == APP_ROLE_LISTEN)
		app_say_listening(bridge.engine, rdmsg_pkt_address(bridge.lanes[0].link));
	if (rc == 0)
		rc = forward(&bridge);
	return bridge_close(&bridge, rc);
}

static int
start_eal(const struct app_args *args, const struct settings *settings)
{
	unsigned int workers = settings->workers == RDMSG_OPTION_AUTO ? 1 : settings->workers;
	const struct app_eal_needs needs = {
		.heap_mib = workers * HEAP_MIB_PER_WORKER,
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
		rc = start_eal(&args, &settings);
	if (rc == 0) {
		settings_settle(&settings);
		rc = run(&args, &settings);
		app_eal_stop();
	}
	return app_exit_status(rc);
}
