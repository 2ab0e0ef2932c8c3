/* SPDX-License-Identifier: BSD-3-Clause */
/* The port that --dev names, if its driver runs on one. It outlasts all of the app's engines. */
#include <errno.h>

#include "common/dev_port.h"
#include "common/port.h"
#include "common/port_find.h"
#include "common/process.h"

/* Copper links can take ten seconds to come up. */
#define LINK_PATIENCE_NS (15 * RDMSG_SECOND)
/* IPv4, UDP, the longest RoCE headers and the ICRC. */
#define PACKET_OVERHEAD 64
/* Frames on their way from one worker to another. */
#define HELD_FRAMES 2048

static struct app_port port;
static unsigned int worker_queues;

static int
start(const struct app_args *args)
{
	uint64_t patience_ns =
		app_dev_number(args, "connect_timeout", RDMSG_OPTION_TIME, LINK_PATIENCE_NS);
	int rc = app_port_start(&port,
				args->role == APP_ROLE_LISTEN ? APP_PORT_FOREVER : patience_ns);

	if (rc == 0 && args->role == APP_ROLE_CONNECT)
		return app_port_await_link(&port, patience_ns);
	/* A memif server never has one before its client comes. */
	if (rc == 0 && args->role == APP_ROLE_LISTEN && !port.is_memif && !app_port_has_link(&port))
		app_say("port %s has no link yet", port.label);
	return rc;
}

int
app_dev_port_find(const struct app_args *args, uint16_t *id)
{
	char name[RDMSG_OPTION_TEXT_SIZE] = "0";

	app_dev_key(args, "port", name);
	return app_port_find(args, name, id);
}

static int
open_port(const struct app_args *args, unsigned int workers, unsigned int hoped, bool sleeps)
{
	uint64_t first = app_dev_number(args, "queue", RDMSG_OPTION_NUMBER, 0);
	uint64_t given = app_dev_number(args, "queues", RDMSG_OPTION_NUMBER, 0);
	uint64_t mtu = app_dev_number(args, "mtu", RDMSG_OPTION_SIZE, 0);
	const struct app_port_plan plan = {
		.queues = first + (given > 0 ? given : workers),
		.rss_queues = given > 0 ? 0 : first + hoped,
		.mtu = mtu > 0 ? mtu + PACKET_OVERHEAD : 0,
		.held = HELD_FRAMES,
		.reads_no_others = given > 0,
		.rx_interrupts = sleeps,
	};
	uint16_t id;
	int rc;

	if (!args->uses_port)
		return 0;
	rc = app_dev_port_find(args, &id);
	if (rc == 0)
		rc = app_port_open(id, &plan, &port);
	if (rc < 0)
		return rc;
	worker_queues = given > 0 ? given : port.queues - first;
	rc = app_dev_port_check(workers);
	return rc < 0 ? rc : start(args);
}

int
app_dev_port_open(const struct app_args *args, unsigned int workers, unsigned int hoped)
{
	return open_port(args, workers, hoped, false);
}

int
app_dev_port_open_for_sleeper(const struct app_args *args)
{
	return open_port(args, 1, 1, true);
}

int
app_dev_port_check(unsigned int workers)
{
	if (port.pool == NULL || workers <= worker_queues)
		return 0;
	return rdmsg_fail(ENOSPC,
			  "%u workers need a queue pair each, and port %s was started with %u: put "
			  "queues=%u in --dev, or lower --workers.",
			  workers, port.label, worker_queues, workers);
}

void
app_dev_port_close(void)
{
	app_port_close(&port);
}
