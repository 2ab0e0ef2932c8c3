/* SPDX-License-Identifier: BSD-3-Clause */
/* Telemetry is read without a pause while connections, workers and engines come and go. */
#include <stdatomic.h>
#include <unistd.h>

#include "engine/fixture.h"
#include "engine/watch/client.h"
#include "msg/watch/registry.h"

#define ROUNDS 6
#define CONNS_PER_ROUND 12 /* more than max_conns, so that slots change hands */

static atomic_bool stop;
static atomic_uint conns_seen;

/* Whatever was listed may be gone by the next question. */
static bool
is_gone(const json_t *reply)
{
	if (json_object_get(reply, "error") == NULL)
		return false;
	assert_contains(text_of(reply, "error"), " lists them.");
	return true;
}

static void
read_conn(int engine, int worker, const char *id, const json_t *listed)
{
	json_t *conn = ask("/rdmsg/conn,%d,%d,%s", engine, worker, id);
	json_t *first = json_object_get(json_object_get(conn, "events"), "0");

	if (is_gone(conn))
		return;
	assert_string_equal(text_of(conn, "id"), id);
	assert_string_equal(text_of(conn, "peer"), text_of(listed, "peer"));
	assert_true(number_of(conn, "tx_bytes") >= number_of(listed, "tx_bytes"));
	if (first != NULL)
		assert_string_equal(text_of(first, "event"),
				    number_of(conn, "dialled") ? "dialled" : "requested");
	atomic_fetch_add(&conns_seen, 1);
}

static void
read_worker(int engine, int worker)
{
	json_t *counters = ask("/rdmsg/worker,%d,%d", engine, worker), *page, *conn;
	const char *id;

	if (is_gone(counters))
		return;
	assert_int_equal(number_of(counters, "id"), worker);
	assert_in_range(number_of(counters, "conns_stalled"), 0, number_of(counters, "max_conns"));
	page = json_incref(ask("/rdmsg/conns,%d,%d", engine, worker));
	if (!is_gone(page))
		json_object_foreach(json_object_get(page, "conns"), id, conn)
			read_conn(engine, worker, id, conn);
	json_decref(page);
}

static int
id_at(const json_t *array, size_t index)
{
	return (int)json_integer_value(json_array_get(array, index));
}

static void *
read_everything(void *arg __rte_unused)
{
	while (!atomic_load(&stop)) {
		json_t *engines = json_incref(ask("/rdmsg/engines"));

		for (size_t i = 0; i < json_array_size(engines); i++) {
			json_t *engine = json_incref(ask("/rdmsg/engine,%d", id_at(engines, i)));
			json_t *workers = json_object_get(engine, "workers");

			for (size_t j = 0; !is_gone(engine) && j < json_array_size(workers); j++)
				read_worker(id_at(engines, i), id_at(workers, j));
			json_decref(engine);
		}
		json_decref(engines);
	}
	return NULL;
}

static void
live_once(void)
{
	struct test_node *client = add_node(), *server = add_node();
	const char *address = listen_on(server);
	unsigned int seen = atomic_load(&conns_seen);

	for (int i = 0; i < CONNS_PER_ROUND; i++) {
		struct pair pair = connect_to(client, address);

		exchange(pair);
		finish_both(pair);
	}
	/* The last one is still busy when its workers are destroyed. */
	queue_messages(connect_to(client, address).a, UINT32_MAX, 0, 5000);
	await(atomic_load(&conns_seen) > seen + 2);
	test_node_destroy_worker(client);
	test_node_destroy_worker(server);
	test_nodes_close(scenario_nodes, scenario_node_count);
	scenario_node_count = 0;
}

CASE(threads_read_while_everything_comes_and_goes)
{
	pthread_t reader = test_thread_start(read_everything, NULL);

	for (int i = 0; i < ROUNDS; i++)
		live_once();
	atomic_store(&stop, true);
	test_thread_join(reader);
}

static atomic_bool worker_gone, engine_gone;

static void *
destroy_worker(void *node)
{
	test_node_destroy_worker(node);
	atomic_store(&worker_gone, true);
	return NULL;
}

static void *
close_engine(void *node)
{
	test_node_close_engine(node);
	atomic_store(&engine_gone, true);
	return NULL;
}

/* The test stands in for a telemetry thread that is descheduled in the middle of a reply. */
CASE(threads_nothing_is_freed_under_a_reader)
{
	struct test_node *node = add_node();
	unsigned int id = engine_id(node);
	struct rdmsg_event event;
	pthread_t owner;

	registry_lock();
	assert_ptr_equal(registry_find_worker(registry_find_engine(id), 1), node->worker);
	/* A poll does not wait for the reader. */
	assert_int_equal(rdmsg_poll(node->worker, &event, 1, 0), 0);
	rdmsg_worker_detach(node->worker);
	owner = test_thread_start(destroy_worker, node);
	usleep(30000);
	assert_false(atomic_load(&worker_gone));
	registry_unlock();
	test_thread_join(owner);
	assert_true(is_gone(ask("/rdmsg/worker,%u,1", id)));

	registry_lock();
	owner = test_thread_start(close_engine, node);
	usleep(30000);
	assert_false(atomic_load(&engine_gone));
	registry_unlock();
	test_thread_join(owner);
	assert_true(is_gone(ask("/rdmsg/engine,%u", id)));
}
