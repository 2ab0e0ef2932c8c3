/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's last events, through telemetry and in the log once it fails. */
#include <inttypes.h>

#include "engine/watch/client.h"
#include "msg/watch/history.h"
#include "path/log.h"
#include "sim/world.h"

#define FAILURE "Its last events: "

CASE(history_of_a_clean_life_is_not_logged)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_finish(pair.a);
	await(pair.b->finished.type != 0);
	assert_string_equal(events_of(pair.a),
			    "dialled resolved qp_created handshake_sent established finishing");
	assert_string_equal(
		events_of(pair.b),
		"requested accepted qp_created handshake_sent established peer_finished");
	finish_both(pair);
	assert_int_equal(world_log_count(""), 0);
}

CASE(history_of_a_timeout_is_logged_with_its_times)
{
	struct pair pair = connect_new_nodes("timeout=2s");
	const char *start =
		test_format("Worker 1: Connection %#" PRIx64 " with %s failed (timeout). ",
			    pair.a->conn, query(pair.a).peer_address);
	const char *line;

	run_for_ms(500);
	exchange(pair);
	pair.b->node->frozen = true;
	run_for_ms(1000);
	queue_messages(pair.a, 100, 1000, 1000);
	await_closed(pair.a, RDMSG_REASON_TIMEOUT);
	assert_int_equal(world_log_count(""), 1);
	line = world_log_last();
	assert_contains(line, start);
	assert_contains(line, rdmsg_reason_text(RDMSG_REASON_TIMEOUT));
	assert_contains(line, FAILURE "-2.4");
	assert_contains(line, "s established, -0.9");
	assert_contains(line, "s stalled (credit), -0.6");
	assert_contains(line, "s quiet, -0.00");
	assert_contains(line, "s ending (timeout), ");
	assert_contains(line, "-0.000s closed (timeout).\n");
}

CASE(history_has_the_completion_that_failed)
{
	struct pair pair = connect_new_nodes(NULL);

	sim_net_cut(pair.a->node->host, pair.b->node->host);
	queue_messages(pair.a, 1, 1000, 1000);
	await_closed(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
	assert_contains(world_log_line(FAILURE), "s completion_failed (retry exceeded), ");
	assert_contains(world_log_line(FAILURE), "s faulted (retry_exceeded), ");
}

/* Returns how many failures are logged for an abort, and for a dial that nobody answers. */
static unsigned int
logged_at(uint32_t level)
{
	struct pair pair = connect_new_nodes(NULL);
	char address[RDMSG_ADDRESS_SIZE];

	sim_address((struct sim_place){pair.b->node->host, 0}, 9, address);
	world_log_clear();
	rte_log_set_level_pattern("rdmsg.history", level);
	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	await_closed(dial(pair.a->node, address), RDMSG_REASON_NO_LISTENER);
	rte_log_set_level_pattern("rdmsg.history", RTE_LOG_NOTICE);
	return world_log_count(FAILURE);
}

CASE(history_of_a_peers_own_doing_is_logged_only_on_request)
{
	assert_int_equal(logged_at(RTE_LOG_NOTICE), 0);
	assert_int_equal(logged_at(RTE_LOG_DEBUG), 2);
	world_log_line("failed (disconnected)");
	world_log_line("failed (no_listener)");
}

CASE(history_cannot_flood_the_log)
{
	struct test_node *client = add_node(.spec = "max_conns=32,connect_timeout=100ms");
	struct test_node *server = add_node(.spec = "max_conns=32");
	const char *address = listen_on(server);

	server->frozen = true;
	for (int i = 0; i < LOG_LINES_PER_SECOND + 15; i++)
		dial(client, address);
	run_for_ms(1500);
	assert_counter(client, "conns_failed", LOG_LINES_PER_SECOND + 15);
	assert_int_equal(world_log_count(FAILURE), LOG_LINES_PER_SECOND);
	await_closed(dial(client, address), RDMSG_REASON_EXPIRED);
	assert_contains(world_log_last(), "s handshake_sent, ");
	assert_contains(world_log_last(), " 15 earlier failures were not logged.");
}

CASE(history_keeps_an_interruption_through_many_attempts)
{
	struct pair pair = connect_new_nodes("resume=on,timeout=100ms");

	sim_net_cut(pair.a->node->host, pair.b->node->host);
	run_for_ms(3000);
	assert_string_equal(text_of(ask_conn(pair.a), "state"), "interrupted");
	assert_string_equal(text_of(ask_conn(pair.a), "stall"), "interrupted");
	assert_in_range(number_of(ask_conn(pair.a), "stall_ns") / RDMSG_MILLISECOND, 2800, 3000);
	sim_net_heal(pair.a->node->host, pair.b->node->host);
	await(pair.a->resumes == 1 && pair.b->resumes == 1);
	assert_contains(events_of(pair.a),
			"established quiet interrupted(timeout) attempt_failed(expired)x");
	assert_contains(events_of(pair.a), " resumed");
	assert_contains(events_of(pair.b), "established quiet interrupted(timeout) resumed");
}

CASE(history_keeps_only_the_latest)
{
	struct pair pair = connect_new_nodes(NULL);
	json_t *events;

	for (int i = 0; i < 2 * 150; i++) {
		test_link_pause(pair.a, i % 2 == 0);
		run_for_ms(200);
	}
	events = json_object_get(ask_conn(pair.a), "events");
	assert_int_equal(json_object_size(events), HISTORY_LENGTH);
	assert_string_equal(text_of(json_object_get(events, "303"), "event"), "stalled");
	assert_in_range(number_of(json_object_get(events, "303"), "age_ns") / RDMSG_MILLISECOND,
			398, 405);
	assert_string_equal(text_of(json_object_get(events, "304"), "event"), "flowing");
}
