/* SPDX-License-Identifier: BSD-3-Clause */
/* rdmsg-perf: measures the engine's latency and rates. */
#include "common/dev_port.h"
#include "common/eal.h"
#include "common/outage.h"
#include "perf/chart.h"
#include "perf/control_conn.h"

#define HEAP_MIB 512

static const struct app_description description = {
	.name = "rdmsg-perf",
	.synopsis = "[--listen ADDR | --connect ADDR] [options]",
	.about = "Measures latency and rates. Every byte is written by its sender and read by its "
		 "receiver. With no address it runs both ends itself. With --listen it serves one "
		 "client's whole run, whose settings it learns from that client.",
	.examples = "rdmsg-perf                                  # a short tour\n"
		    "rdmsg-perf --test rate --size 8..1M --chart # a sweep\n"
		    "rdmsg-perf --listen demo                    # in one terminal\n"
		    "rdmsg-perf --connect demo --test lat --json # in another\n",
	.main_options = (const char *const[]){"test", "size", "seconds", "payload", "json", NULL},
	.options = &settings_table,
};

static int
open_port(const struct app_args *args, const struct settings *settings)
{
	unsigned int workers = settings->workers * (args->role == APP_ROLE_NONE ? 2 : 1);

	if (args->role == APP_ROLE_LISTEN)
		return app_dev_port_open(args, 1, rte_lcore_count());
	return app_dev_port_open(args, workers, workers);
}

static int
run_session(struct session *session, const struct settings *settings, struct schedule *schedule)
{
	int rc = 0;

	if (session->args.role == APP_ROLE_CONNECT) {
		rc = control_conn_offer(session, settings);
	} else if (session->args.role == APP_ROLE_LISTEN) {
		if (settings_check_for_server(settings) < 0)
			app_say("%s", rdmsg_error_text());
		rc = control_conn_await(session, schedule);
	}
	for (unsigned int i = 0; rc == 0 && i < schedule->count; i++)
		rc = run_trial(session, &schedule->trials[i]);
	if (rc >= 0 && settings->chart)
		chart_results(session);
	return rc;
}

int
main(int argc, char **argv)
{
	struct app_eal_needs needs = {
		.heap_mib = HEAP_MIB, .max_lcores = RTE_MAX_LCORE, .says_paths = true};
	static struct schedule schedule;
	static struct session session;
	struct settings settings = {0};
	int rc;

	app_process_init(description.name);
	rc = app_parse(&description, argc, argv, &session.args, &settings);
	if (rc == 0)
		rc = settings_schedule(&settings, &schedule);
	if (rc == 0 && settings.paired && session.args.role != APP_ROLE_NONE)
		rc = app_fail_usage(
			"--paired needs both ends in one process: leave out the address.");
	if (rc != 0)
		return app_exit_status(rc);

	/* A server does not know yet how many workers it will run. */
	if (session.args.role != APP_ROLE_LISTEN)
		needs.max_lcores =
			RTE_MIN(needs.max_lcores, (settings.paired ? 1 : 2) * settings.workers);
	session.json = settings.json;
	rc = app_eal_start(&session.args, &needs);
	if (rc == 0) {
		rc = open_port(&session.args, &settings);
		if (rc == 0)
			rc = run_session(&session, &settings, &schedule);
		app_outage_summarise();
		app_dev_port_close();
		app_eal_stop();
	}
	return app_exit_status(rc);
}
