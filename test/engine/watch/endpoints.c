/* SPDX-License-Identifier: BSD-3-Clause */
/* What each endpoint says, held against the API and against what the test did. */
#include <inttypes.h>

#include "engine/watch/client.h"
#include "fault/fault.h"
#include "sim/world.h"

#define VISIT_MS 60
#define MANY_CONNS 10000

static void
assert_ids(const json_t *array, const unsigned int *ids, size_t count)
{
	assert_true(json_is_array(array));
	assert_int_equal(json_array_size(array), count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(json_integer_value(json_array_get(array, i)), ids[i]);
}

#define assert_list(array, ...) \
	assert_ids(array, (unsigned int[]){__VA_ARGS__}, RTE_DIM(((unsigned int[]){__VA_ARGS__})))

CASE(engines_and_workers_come_and_go)
{
	struct test_node *first = add_node(.worker_id = 1023), *second = add_node();
	struct test_node *sibling = add_node(.sibling = first, .worker_id = 7);
	unsigned int id = engine_id(first), gone = engine_id(second);
	json_t *engine = ask("/rdmsg/engine,%u", id);

	assert_int_equal(number_of(engine, "id"), id);
	assert_string_equal(text_of(engine, "driver"), "sim");
	assert_string_equal(text_of(engine, "device"), engine_device(first->engine)->name);
	assert_string_equal(text_of(engine, "version"), rdmsg_version());
	assert_int_equal(strtoull(text_of(engine, "incarnation"), NULL, 0),
			 rdmsg_incarnation(first->engine));
	assert_int_equal(number_of(engine, "now_ns"), scenario_now_ns());
	assert_list(json_object_get(engine, "workers"), 7, 1023);
	assert_list(json_object_get(ask("/rdmsg/engine,%u,8", id), "workers"), 1023);
	assert_list(ask("/rdmsg/engines"), id, gone);
	assert_list(ask("/rdmsg/engines,%u", gone), gone);

	world_destroy_worker(sibling);
	assert_list(json_object_get(ask("/rdmsg/engine,%u", id), "workers"), 1023);
	assert_contains(text_of(ask("/rdmsg/worker,%u,7", id), "error"), "has no worker 7");
	world_crash(second, WORLD_KILLED);
	add_node();
	assert_list(ask("/rdmsg/engines"), id, gone + 1);
	assert_contains(text_of(ask("/rdmsg/engine,%u", gone), "error"), "There is no engine");
}

/* With the most counters that an engine can have. */
CASE(every_counter_is_reported_and_described)
{
	struct pair pair = connect_new_nodes("roce," WORLD_SMALL ",fault=none");
	const struct test_node *node = pair.a->node;
	json_t *described = json_object(), *page, *worker;
	const char *name, *help;
	unsigned int count;
	uint64_t from = 0;

	exchange(pair);
	do {
		page = ask("/rdmsg/counters,%u,%" PRIu64, engine_id(node), from);
		json_object_update(described, json_object_get(page, "counters"));
		from = json_integer_value(json_object_get(page, "next"));
	} while (from != 0);
	worker = ask_worker(node);
	for (count = 0; (name = rdmsg_counter_describe(node->engine, count, &help)); count++) {
		json_t *counter = json_object_get(described, name);

		assert_int_equal(number_of(worker, name), test_node_counter(node, name));
		assert_string_equal(text_of(counter, "help"), help);
		assert_string_equal(text_of(counter, "kind"),
				    strstr(help, " now") != NULL ? "gauge" : "counter");
	}
	assert_int_equal(json_object_size(described), count);
	assert_true(number_of(worker, "tx_frames") > 0);
	json_decref(described);
}

CASE(polls_are_busy_or_idle)
{
	struct pair pair = connect_new_nodes("keepalive=1h,timeout=10h");
	struct test_node *node = pair.b->node;
	uint64_t busy, idle;

	run_for_ms(VISIT_MS);
	busy = number_of(ask_worker(node), "busy_polls");
	idle = number_of(ask_worker(node), "idle_polls");
	for (int i = 0; i < 5; i++)
		test_node_step(node);
	queue_messages(pair.a, 1, 10, 10);
	test_node_step(pair.a->node);
	world_skip(RDMSG_MILLISECOND);
	test_node_step(node);
	assert_int_equal(pair.b->received, 1);
	assert_int_equal(number_of(ask_worker(node), "busy_polls"), busy + 1);
	assert_int_equal(number_of(ask_worker(node), "idle_polls"), idle + 5);
	assert_int_equal(number_of(ask_worker(node), "polls"), busy + idle + 6);
}

CASE(finishes_are_counted_each_way)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_finish(pair.a);
	await(pair.b->finished.type != 0);
	assert_int_equal(number_of(ask_worker(pair.a->node), "tx_finishes"), 1);
	assert_int_equal(number_of(ask_worker(pair.a->node), "rx_finishes"), 0);
	assert_int_equal(number_of(ask_worker(pair.b->node), "tx_finishes"), 0);
	assert_int_equal(number_of(ask_worker(pair.b->node), "rx_finishes"), 1);
}

CASE(the_epoch_list_has_a_length_and_an_age)
{
	struct pair pair = connect_new_nodes(NULL);
	struct test_node *node = pair.a->node;

	test_link_abort(pair.a);
	await(test_node_counter(node, "qps_retiring") == 1 || pair.a->closed.type != 0);
	assert_int_equal(number_of(ask_worker(node), "qps_retiring"), 1);
	conn_delay_retirement(pair.a);
	world_skip(30 * RDMSG_MILLISECOND);
	test_node_step(node);
	assert_in_range(number_of(ask_worker(node), "qps_retiring_ns"), 30 * RDMSG_MILLISECOND,
			32 * RDMSG_MILLISECOND);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	assert_int_equal(number_of(ask_worker(node), "qps_retiring"), 0);
	assert_int_equal(number_of(ask_worker(node), "qps_retiring_ns"), 0);
}

CASE(a_worker_that_stops_or_fails_says_so)
{
	struct pair pair = connect_new_nodes("fault=none");
	struct test_node *node = pair.a->node;

	assert_string_equal(text_of(ask_worker(add_node()), "state"), "stopped");
	assert_string_equal(text_of(ask_worker(node), "state"), "polling");
	node->frozen = true;
	run_for_ms(1500);
	assert_string_equal(text_of(ask_worker(node), "state"), "stopped");
	assert_in_range(number_of(ask_worker(node), "since_poll_ns") / RDMSG_MILLISECOND, 1500,
			1503);
	assert_string_equal(text_of(ask_conn(pair.a), "state"), "established");
	node->frozen = false;
	run_for_ms(2);
	assert_string_equal(text_of(ask_worker(node), "state"), "polling");

	world_allow("worker_failed");
	fault_raise(world_fault_device(node), RDMSG_DEV_DEVICE_FATAL, 0);
	await(node->failure.type != 0);
	assert_string_equal(text_of(ask_worker(node), "state"), "failed");
}

#define IDLE_VISIT_MS 250

static void
assert_figures(const struct test_link *link)
{
	struct rdmsg_conn_info info = query(link);
	json_t *conn = ask_conn(link);

	assert_int_equal(strtoull(text_of(conn, "id"), NULL, 0), link->conn);
	assert_string_equal(text_of(conn, "state"), "established");
	assert_string_equal(text_of(conn, "local"), info.local_address);
	assert_string_equal(text_of(conn, "peer"), info.peer_address);
	assert_int_equal(number_of(conn, "dialled"), link->dialled);
	assert_int_equal(number_of(conn, "tx_messages"), link->sent);
	assert_int_equal(number_of(conn, "tx_bytes"), link->sent_bytes);
	assert_int_equal(number_of(conn, "tx_delivered"), info.delivered);
	assert_int_equal(number_of(conn, "tx_mbufs"), info.tx_mbufs);
	assert_int_equal(number_of(conn, "tx_credits"), info.tx_credits);
	assert_int_equal(number_of(conn, "rx_messages"), link->received);
	assert_int_equal(number_of(conn, "rx_bytes"), link->received_bytes);
	assert_int_equal(number_of(conn, "rx_window"), info.rx_window);
	assert_in_range(scenario_now_ns() - number_of(conn, "sampled_ns"), 0,
			IDLE_VISIT_MS * RDMSG_MILLISECOND);
	assert_in_range(number_of(conn, "age_ns") / RDMSG_MILLISECOND, 500, 600);
	assert_in_range(number_of(conn, "silent_ns") / RDMSG_MILLISECOND, 100, 600);
}

CASE(a_connection_shows_its_timeout_and_a_quiet_peer)
{
	struct test_node *node = add_node();
	struct pair pair;

	node->timeout_ms = 60000;
	node->quiet_ms = 100;
	pair = connect_to(node, listen_on(add_node()));
	assert_int_equal(number_of(ask_conn(pair.a), "timeout_ns"), 60 * RDMSG_SECOND);
	assert_int_equal(number_of(ask_conn(pair.a), "quiet_ns"), 100 * RDMSG_MILLISECOND);
	pair.b->node->frozen = true;
	await(pair.a->quiets == 1);
	assert_int_equal(number_of(ask_conn(pair.a), "quiet"), 1);
	pair.b->node->frozen = false;
	await(pair.a->backs == 1);
	assert_int_equal(number_of(ask_conn(pair.a), "quiet"), 0);
}

CASE(a_connection_has_its_figures)
{
	struct pair pair = connect_new_nodes(NULL);

	exchange(pair);
	queue_messages(pair.a, 300, 0, 100);
	run_for_ms(500);
	assert_figures(pair.a);
	assert_figures(pair.b);
	assert_int_equal(pair.b->received, 310);
	finish_both(pair);
	assert_contains(text_of(ask_conn(pair.a), "error"), "has no connection 0x");
	/* Nor is the slot's next connection taken for it. */
	for (int i = 0; i < 8; i++)
		dial(pair.a->node, "10.9.9.9:1");
	assert_contains(text_of(ask_conn(pair.a), "error"), "has no connection 0x");
}

CASE(held_receive_buffers_are_counted)
{
	struct pair pair = connect_new_nodes("coalesce=0,min_window=3");

	pair.b->node->deaf = true;
	queue_messages(pair.a, 3, 100, 100);
	run_for_ms(VISIT_MS);
	assert_int_equal(number_of(ask_conn(pair.b), "rx_held"), 3);
	assert_int_equal(number_of(ask_worker(pair.b->node), "rx_held"), 3);
	test_link_abort(pair.b);
	await_closed(pair.b, RDMSG_REASON_ABORTED);
	assert_int_equal(number_of(ask_worker(pair.b->node), "rx_held"), 0);
}

CASE(ten_thousand_connections_come_in_pages)
{
	struct test_node *node = add_node(.spec = "max_conns=" RTE_STR(
						  MANY_CONNS) ",min_window=1,tx_cap=1,send_queue=4",
					  .data_room = 512);
	char longest[RDMSG_ADDRESS_SIZE] = "";
	struct test_link *link;
	uint64_t from = 0;

	memset(longest, '"', sizeof(longest) - 1);
	for (int i = 0; i < MANY_CONNS; i++) {
		link = dial(node, "10.9.9.9:1");
		if (i < 200)
			conn_rename(link, longest);
	}
	link = TAILQ_FIRST(&node->links);
	do {
		json_t *page = ask("/rdmsg/conns,%u,1,%" PRIu64, engine_id(node), from), *conn;
		const char *id;

		json_object_foreach(json_object_get(page, "conns"), id, conn)
		{
			assert_non_null(link);
			assert_int_equal(strtoull(id, NULL, 0), link->conn);
			assert_string_equal(text_of(conn, "id"), id);
			assert_string_equal(text_of(conn, "state"), "connecting");
			assert_int_equal(number_of(conn, "ops"), 0);
			link = TAILQ_NEXT(link, in_all);
		}
		from = json_integer_value(json_object_get(page, "next"));
	} while (from != 0);
	assert_null(link);
	world_destroy_worker(node);
}

CASE(an_address_stays_text)
{
	struct pair pair = connect_new_nodes(NULL);

	conn_rename(pair.a, "a\"},\\\n\x1b[2J\xff\x7fz");
	assert_string_equal(text_of(ask_conn(pair.a), "peer"), "a?},???[2J??z");
	world_freeze(pair.b->node, true);
	await_closed(pair.a, RDMSG_REASON_TIMEOUT);
	assert_contains(world_log_line("last events"), " with a?},???[2J??z failed");
}

CASE(bad_parameters_get_a_sentence)
{
	static const char *const malformed[] = {
		"",	  ",",	      ",1",	",1,",	     ",1,,1",
		",1,1,1", ",1,1,1,1", ",1 1",	",-1,1",     ",+1,1",
		",1,1x",  ",0x,1",    ",1.0,1", ",\"\xff\n", ",1,18446744073709551616",
	};
	unsigned int id = engine_id(add_node());

	for (size_t i = 0; i < RTE_DIM(malformed); i++)
		assert_contains(text_of(ask("/rdmsg/worker%s", malformed[i]), "error"),
				"as in /rdmsg/worker,ENGINE,WORKER.");
	assert_contains(text_of(ask("/rdmsg/engines,all"), "error"), "whole numbers");
	assert_contains(text_of(ask("/rdmsg/engine,0"), "error"), "There is no engine 0");
	assert_contains(text_of(ask("/rdmsg/worker,%u,0", id), "error"), "no worker 0");
	assert_contains(text_of(ask("/rdmsg/worker,%u,65537", id), "error"), "no worker 65537");
	assert_contains(text_of(ask("/rdmsg/conn,%u,1,0", id), "error"), "no connection 0");
	assert_contains(text_of(ask("/rdmsg/conn,%u,1,%" PRIu64, id, UINT64_MAX), "error"),
			"no connection 0xffffffffffffffff");
	assert_int_equal(json_object_size(json_object_get(
				 ask("/rdmsg/conns,%u,1,%" PRIu64, id, UINT64_MAX), "conns")),
			 0);
	assert_int_equal(json_object_size(json_object_get(ask("/rdmsg/counters,%u,0x100000000", id),
							  "counters")),
			 0);
	assert_int_equal(number_of(ask("/rdmsg/worker, 0%u , 0X1\n", id), "id"), 1);
	assert_contains(text_of(ask("/help,/rdmsg/conns"), "/rdmsg/conns"), "ENGINE,WORKER[,FROM]");
}
