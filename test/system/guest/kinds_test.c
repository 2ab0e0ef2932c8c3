/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Engines under faults of the kernel's own device. A bystander connection runs on the device that
 * the command line names, and the harm is done to the guest's second one, rxe1 on "second".
 */
#include <stdio.h>
#include <stdlib.h>

#include <rdma/rdma_cma.h>

#include "load.h"

#define SECOND "dev=rxe1,ack_timeout=250ms,tx_cap=16,keepalive=10min"
#define GID_TABLE_SEARCHED 8

struct second {
	struct test_node *client, *server;
	char port[8];
};

static struct second
open_second_device(void)
{
	struct second second = {add_node(.spec = SECOND), add_node(.spec = SECOND)};
	struct rdmsg_listener *listener = NULL;

	assert_int_equal(rdmsg_listen(second.server->worker, ":0", &listener), 0);
	snprintf(second.port, sizeof(second.port), "%s",
		 strrchr(rdmsg_listener_address(listener), ':'));
	return second;
}

static struct pair
connect_at(const struct second *second, const char *host)
{
	char address[RDMSG_ADDRESS_MAX];

	snprintf(address, sizeof(address), "%s%s", host, second->port);
	return connect_to(second->client, address);
}

/* Where rxe1 lists 198.19.0.HOST, or -1. */
static int
gid_index_of(unsigned int host)
{
	char wanted[16], path[64], line[64];

	snprintf(wanted, sizeof(wanted), "ffff:c613:%04x", host);
	for (int index = 0; index < GID_TABLE_SEARCHED; index++) {
		FILE *file;
		bool found;

		snprintf(path, sizeof(path), "/sys/class/infiniband/rxe1/ports/1/gids/%d", index);
		file = fopen(path, "re");
		assert_non_null(file);
		found = fgets(line, sizeof(line), file) != NULL && strstr(line, wanted) != NULL;
		fclose(file);
		if (found)
			return index;
	}
	return -1;
}

static void
change_address(const char *verb, unsigned int host)
{
	char command[64];

	snprintf(command, sizeof(command), "ip address %s 198.19.0.%u/24 dev second", verb, host);
	run_command(command);
	await((gid_index_of(host) >= 0) == (strcmp(verb, "add") == 0));
}

CASE(device_gid_table_reorders_on_soft_roce)
{
	struct second second = open_second_device();
	struct pair bystander, pair;
	int before;

	change_address("add", 3);
	change_address("add", 4);
	bystander = loaded(connect_at(&second, "198.19.0.2"));
	before = gid_index_of(4);
	pair = connect_at(&second, "198.19.0.4");
	exchange(pair);
	finish_both(pair);

	change_address("delete", 3);
	change_address("delete", 4);
	change_address("add", 4);
	change_address("add", 3);
	assert_int_not_equal(gid_index_of(4), before);
	await(test_node_counter(second.client, "async_events") > 0);
	pair = connect_at(&second, "198.19.0.4");
	exchange(pair);
	assert_contains(query(pair.b).local_address, "198.19.0.4:");
	assert_survived(bystander);
}

static void
set_port(const struct second *second, const char *command)
{
	uint64_t events = test_node_counter(second->client, "async_events");

	run_command(command);
	await(test_node_counter(second->client, "async_events") > events);
}

/*
 * Soft-RoCE fails a QP that sends while its port is down, where a NIC would try again. After such a
 * flap it answers no dial either, so that flap comes last.
 */
CASE(device_port_flap_on_soft_roce)
{
	struct pair bystander = loaded(connect_new_nodes("tx_cap=16"));
	struct second second = open_second_device();
	struct pair idle = connect_at(&second, "198.19.0.2"), busy;

	set_port(&second, "ip link set second down");
	await_progress(bystander);
	set_port(&second, "ip link set second up");
	exchange(idle);
	/* Or its timers might make it send during the next flap. */
	finish_both(idle);

	busy = loaded(connect_at(&second, "198.19.0.2"));
	set_port(&second, "ip link set second down");
	await(busy.a->closed.closed.reason == RDMSG_REASON_QP_ERROR ||
	      busy.b->closed.closed.reason == RDMSG_REASON_QP_ERROR);
	set_port(&second, "ip link set second up");
	await(busy.a->closed.type != 0 && busy.b->closed.type != 0);
	/* It was provoked, so the audit must not take it for a false alarm. */
	busy.a->closed.closed.reason = busy.b->closed.closed.reason = 0;
	assert_survived(bystander);
}

/* The kernel holds the removal until this process has ended, so the caller runs it and waits. */
CASE(removal_under_load_on_soft_roce)
{
	struct pair bystander = loaded(connect_new_nodes("tx_cap=16"));
	struct second second = open_second_device();
	struct pair pair = loaded(connect_at(&second, "198.19.0.2"));

	run_command(": >loaded");
	for (unsigned int i = 0; i < 2; i++) {
		struct test_link *link = i == 0 ? pair.a : pair.b;
		struct test_node *node = link->node;

		await(node->failure.type != 0 && link->closed.type != 0);
		assert_int_equal(node->failure.closed.reason, RDMSG_REASON_DEVICE_FAILED);
		assert_fails(rdmsg_connect(node->worker, "198.19.0.2:1", NULL, NULL), ENODEV,
			     "destroy it");
		/* It was provoked, so the audit must not take it for a false alarm. */
		node->failure.type = 0;
	}
	assert_survived(bystander);
}
