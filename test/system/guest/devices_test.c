/* SPDX-License-Identifier: BSD-3-Clause */
/* Engines with several devices, on the guest's rxe0 on "eth0" and rxe1 on "second". */
#include <stdio.h>

#include <rdma/rdma_cma.h>

#include "engine/bulk.h"
#include "load.h"

#define STRETCH (64 * KIB)

static struct test_node *
add_node_with(const char *devices)
{
	given_spec = devices;
	return add_node();
}

static const char *
at_host(const char *host, const char *bound)
{
	return test_format("%s%s", host, strrchr(bound, ':'));
}

static void
assert_both_on(struct pair pair, const char *device)
{
	assert_string_equal(query(pair.a).device, device);
	assert_string_equal(query(pair.b).device, device);
}

CASE(the_device_follows_from_the_address)
{
	static const char *const specs[] = {"verbs,cm=rdma", "verbs,cm=tcp"};

	for (unsigned int i = 0; i < RTE_DIM(specs); i++) {
		struct test_node *client = add_node_with(specs[i]);
		const char *bound = listen_on(add_node_with(specs[i]));
		struct pair second = connect_to(client, at_host("198.19.0.2", bound));

		assert_both_on(second, "rxe1");
		assert_both_on(connect_to(client, at_host("198.18.0.2", bound)), "rxe0");
		exchange(second);
	}
}

CASE(one_worker_has_local_rdma_and_tcp_peers)
{
	static const char *const peers[][2] = {
		{"auto", "shm"}, {"shm", "shm"}, {"verbs,dev=rxe0", "rxe0"}, {"tcp", "tcp"}};
	const char *address = at_host("198.18.0.2", listen_on(add_node_with("auto")));
	struct pair pairs[RTE_DIM(peers)];

	for (unsigned int i = 0; i < RTE_DIM(peers); i++) {
		pairs[i] = loaded(connect_to(add_node_with(peers[i][0]), address));
		assert_both_on(pairs[i], peers[i][1]);
	}
	for (unsigned int i = 0; i < RTE_DIM(peers); i++)
		await_progress(pairs[i]);
	for (unsigned int i = 0; i < RTE_DIM(peers); i++)
		assert_survived(pairs[i]);
}

/* Each write and read has new bytes, so that one that is lost shows. */
static void
keep_ops_going(const struct bulk *bulk)
{
	static uint8_t turn;

	if (bulk->a->ops_done < bulk->a->ops_started)
		return;
	area_check(bulk->local);
	area_check(bulk->remote);
	turn++;
	for (unsigned int i = 0; i < 2; i++) {
		struct area *from = i == 0 ? bulk->local : bulk->remote;

		memset(from->bytes + i * STRETCH, turn, STRETCH);
		area_accept(from);
	}
	bulk_move(bulk, WRITE, 0, STRETCH);
	bulk_move(bulk, READ, STRETCH, STRETCH);
}

static bool
is_on(const struct bulk *bulk, const char *device)
{
	keep_ops_going(bulk);
	return strcmp(bulk->a->path.path.device, device) == 0 &&
	       strcmp(bulk->b->path.path.device, device) == 0;
}

static void
await_traffic_on(const struct bulk *bulk, const char *device)
{
	unsigned int ops;

	await(is_on(bulk, device));
	ops = bulk->a->ops_started;
	await(is_on(bulk, device) && bulk->a->ops_done >= ops + 2);
	await_progress((struct pair){bulk->a, bulk->b});
	keep_ops_going(bulk);
}

BULK_CASE(messages_reads_and_writes_follow_the_devices_away_and_back)
{
	const char *spec = "verbs+tcp,resume=on,patience=10min";
	struct test_node *client = add_node_with(spec), *server = add_node_with(spec);
	struct pair pair = loaded(connect_to(client, at_host("198.18.0.2", listen_on(server))));
	struct bulk bulk = bulk_over(pair, 2 * STRETCH);

	expect_broken_qps(client);
	expect_broken_qps(server);
	await_traffic_on(&bulk, "rxe0");
	/* In the background, so that reads and writes are under way when it happens. */
	run_command("rdma link delete rxe0 &");
	await_traffic_on(&bulk, "rxe1");
	run_command("rdma link delete rxe1 &");
	await_traffic_on(&bulk, "tcp");
	run_command("rdma link add rxe0 type rxe netdev eth0 &");
	await_traffic_on(&bulk, "rxe0");
	await_ops(pair.a);
	assert_int_equal(pair.a->paths, 4);
	assert_survived(pair);

	/* The audit counts librdmacm's descriptors, of which each device has some. */
	run_command("until rdma link add rxe1 type rxe netdev second; do sleep 0.2; done");
	rdma_free_devices(rdma_get_devices(NULL));
}
