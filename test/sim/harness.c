/* SPDX-License-Identifier: BSD-3-Clause */
/* That the simulated world does what the other cases take it to do. */
#include "sim/world.h"

#define CROWD 320

CASE(world_carries_messages_through_loss_and_jitter)
{
	struct pair pair = connect_new_nodes("sim_loss=20,sim_jitter=30us");

	queue_messages(pair.a, 100, 0, 20000);
	queue_messages(pair.b, 100, 0, 300);
	finish_both(pair);
	assert_int_equal(pair.a->received + pair.b->received, 200);
	assert_true(sim_net_stats()->lost > 0 && sim_net_stats()->resent > 0);
}

static uint64_t
lose_acknowledgements(struct sim_packet *packet, void *arg __rte_unused)
{
	return packet->type == SIM_ACK ? SIM_NEVER : 0;
}

CASE(world_delivers_data_whose_acknowledgement_is_lost)
{
	struct pair pair = connect_new_nodes(NULL);

	sim_net_set_filter(lose_acknowledgements, NULL);
	queue_messages(pair.a, 1, 100, 100);
	await_closed(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
	assert_int_equal(pair.b->received, 1);
	assert_contains(world_log_line("Retry exceeded"), "198.18.0.");
}

CASE(world_cuts_a_link_at_a_chosen_packet)
{
	struct pair pair = connect_new_nodes("coalesce=0,min_window=4");

	sim_net_cut_after(pair.a->node->host, pair.b->node->host, 3);
	queue_messages(pair.a, 4, 100, 100);
	pair.a->traffic.burst = 4;
	run_for_ms(100);
	assert_int_equal(pair.b->received, 3);
	sim_net_heal(0, 0);
	finish_both(pair);
	assert_int_equal(pair.b->received, 4);
}

CASE(world_tells_a_kill_from_a_power_cut_and_a_freeze)
{
	struct test_node *client = add_node(), *server = add_node();
	const char *address = world_listen(server, 1, 0);
	struct pair pair = connect_to(client, address);

	world_crash(server, WORLD_KILLED);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
	await_closed(dial(client, address), RDMSG_REASON_NO_LISTENER);

	server = add_node(.host = server->host);
	pair = connect_to(client, world_listen(server, 1, 0));
	world_freeze(server, true);
	await_closed(pair.a, RDMSG_REASON_TIMEOUT);
	world_freeze(server, false);

	pair = connect_to(client, address);
	world_crash(server, WORLD_POWER_CUT);
	await_closed(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
	await_closed(dial(client, address), RDMSG_REASON_UNREACHABLE);
}

CASE(world_gives_a_host_two_ports_that_fail_apart)
{
	struct test_node *client = add_node(), *server = add_node();
	struct pair first = connect_to(client, world_listen(server, 1, 0));
	struct pair second = connect_to(client, world_listen(server, 2, 1));

	sim_port_set(server->host, 0, false);
	await_closed(first.a, RDMSG_REASON_RETRY_EXCEEDED);
	exchange(second);
}

CASE(world_has_raw_peers_that_dial_and_listen)
{
	struct test_node *node = add_node();
	struct raw_peer *raw = raw_open(NULL);
	struct raw_conn *conn = raw_dial(raw, listen_on(node), NULL, 0);
	struct wire_control frame;
	struct test_link *link;

	await(conn->step == RAW_ESTABLISHED);
	frame = raw_control(conn);
	raw_send(conn, &frame, sizeof(frame));
	await(test_node_counter(node, "rx_control") == 1 && conn->frame_count > 0);
	assert_int_equal(conn->frames[0].header.type, WIRE_CONTROL);

	link = dial(node, raw_listen(raw));
	await(raw->conns[1].step == RAW_ESTABLISHED);
	raw_send(&raw->conns[1], "?", 1);
	await_closed(link, RDMSG_REASON_PROTOCOL);
	await(raw->conns[1].ended);
	world_allow("protocol_errors");
}

CASE(world_holds_hundreds_of_engines)
{
	const char *address = listen_on(add_node(.spec = "max_conns=320", .data_room = 256));
	struct test_link *links[CROWD];

	scenario_nodes[0]->greeting.then_finish = true;
	for (unsigned int i = 0; i < CROWD; i++) {
		links[i] = dial(add_node(.spec = "max_conns=1,max_message=1k,tx_cap=8",
					 .data_room = 256, .source_mbufs = 64, .source_room = 256),
				address);
		queue_messages(links[i], 5, 0, 500);
		links[i]->traffic.then_finish = true;
	}
	for (unsigned int i = 0; i < CROWD; i++)
		await_closed(links[i], RDMSG_REASON_FINISHED);
	assert_counter(scenario_nodes[0], "rx_messages", 5 * CROWD);
}
