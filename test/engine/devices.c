/* SPDX-License-Identifier: BSD-3-Clause */
/* Several devices on a real clock: peers of every kind at once, and NICs that come and go. */
#include <stdatomic.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "engine/fixture.h"
#include "fault/fault.h"
#include "kit/internals.h"
#include "msg/core/engine.h"

#define NIC "sim,sim_threads=on,sim_latency=0"
#define KEYS "max_conns=8,max_message=64k,window=32,rx_budget=64,timeout=10min,patience=10min"
#define ROUNDS 3

static struct test_node *
add_engine(const char *spec)
{
	return scenario_open_node(&(struct test_node_conf){test_format("%s," KEYS, spec),
							   .seed = scenario_node_count});
}

static const char *
listen_at(struct test_node *node, const char *address)
{
	return rdmsg_listener_address(listener_on(node, address));
}

static void
assert_on(const struct test_link *link, const char *device)
{
	await(link->paths > 0);
	assert_string_equal(link->path.path.device, device);
	assert_string_equal(query(link).device, device);
}

CASE(one_worker_has_local_rdma_and_tcp_peers_at_once)
{
	struct test_node *hub = add_engine("tcp+" NIC ",sim_host=1+shm");
	const char *local = listen_at(hub, "127.0.0.1:0");
	struct pair pairs[] = {
		connect_to(add_engine("shm+tcp"), local),
		connect_to(add_engine(NIC), listen_at(hub, "198.18.0.1:7400")),
		connect_to(add_engine("tcp"), local),
		connect_to(add_engine("shm"), local),
	};

	assert_on(pairs[0].b, "shm");
	assert_on(pairs[1].b, "sim1");
	assert_on(pairs[2].b, "tcp");
	assert_on(pairs[3].b, "shm");
	for (size_t i = 0; i < RTE_DIM(pairs); i++) {
		queue_messages(pairs[i].a, 500, 0, 20000);
		queue_messages(pairs[i].b, 500, 0, 20000);
	}
	for (size_t i = 0; i < RTE_DIM(pairs); i++)
		finish_both(pairs[i]);
	assert_counter(hub, "rx_messages", 500 * RTE_DIM(pairs));
}

CASE(a_name_is_for_shm_alone_and_a_host_name_is_none)
{
	struct test_node *server = add_engine("shm+tcp"), *client = add_engine("shm+tcp");
	struct pair pair = connect_to(client, listen_at(server, "devices-test:0"));

	assert_on(pair.a, "shm");
	await_closed(dial(client, "devices-test-nobody"), RDMSG_REASON_NO_LISTENER);
	assert_fails(rdmsg_connect(client->worker, "node7:7400", NULL, NULL), EINVAL,
		     "not numeric");
	assert_fails(rdmsg_connect(client->worker, "127.0.0.1", NULL, NULL), EINVAL, "no port");
	assert_fails(rdmsg_connect(client->worker, "127.0.0.1:0", NULL, NULL), EINVAL,
		     "valid port");
}

CASE(a_port_in_use_on_one_device_is_left_free_on_all)
{
	struct test_node *first = add_engine("tcp"), *second = add_engine("shm+tcp");
	const char *address = listen_at(first, "127.0.0.1:0");
	struct pair pair;

	assert_fails(rdmsg_listen(second->worker, address, NULL), EADDRINUSE, "in use");
	pair = connect_to(add_engine("shm+tcp"), address);
	assert_ptr_equal(pair.b->node, first);
	assert_counter(pair.a->node, "handshake_errors", 0);
	assert_on(pair.a, "tcp");
}

static atomic_bool stopping;

/* It sleeps whenever it can, so each step of a failover must wake it. */
static void *
serve(void *arg)
{
	struct test_node *node = arg;

	assert_int_equal(rte_thread_register(), 0);
	while (!atomic_load(&stopping))
		if (!test_node_step(node))
			rdmsg_worker_wait(node->worker, 500);
	rdmsg_worker_detach(node->worker);
	rte_thread_unregister();
	return NULL;
}

/* Until it has been closed, a dead device cannot vouch for the memory. */
static void
check_undone(int rc)
{
	assert_true(rc == 0 || rc == -EIO);
}

static void *
export_and_revoke(void *engine)
{
	static uint8_t bytes[4096];

	while (!atomic_load(&stopping)) {
		struct rdmsg_mem *mem;
		struct rdmsg_key key;

		assert_int_equal(rdmsg_mem_register(engine, bytes, sizeof(bytes), 0, &mem), 0);
		assert_int_equal(rdmsg_mem_export(mem, bytes, 1, RDMSG_EXPORT_READ, &key), 0);
		usleep(200);
		check_undone(rdmsg_mem_revoke(mem, &key));
		check_undone(rdmsg_mem_deregister(mem));
	}
	return NULL;
}

CASE(threads_use_memory_while_a_device_dies_and_returns)
{
	struct test_node *client = add_engine("shm+tcp,resume=on");
	struct test_node *server = add_engine("tcp+" NIC "+shm,fault=none,resume=on");
	struct pair pair = connect_to(client, listen_at(server, "127.0.0.1:0"));
	pthread_t threads[2];

	server->device_may_fail = true;
	rdmsg_worker_detach(server->worker);
	scenario_node_count--; /* its own thread steps it */
	atomic_store(&stopping, false);
	threads[0] = test_thread_start(serve, server);
	threads[1] = test_thread_start(export_and_revoke, server->engine);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		queue_messages(pair.a, 1000, 0, 5000);
		pthread_mutex_lock(&server->engine->devices_lock);
		fault_fire(engine_device(server->engine), FAULT_REMOVAL, 0);
		pthread_mutex_unlock(&server->engine->devices_lock);
		await(pair.a->paths == 2 * round + 3);
		assert_on(pair.a, "shm");
		await(pair.a->traffic.count == 0);
	}
	atomic_store(&stopping, true);
	test_thread_join(threads[0]);
	test_thread_join(threads[1]);
	scenario_node_count++;
	finish_both(pair);
}
