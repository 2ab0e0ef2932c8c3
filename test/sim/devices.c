/* SPDX-License-Identifier: BSD-3-Clause */
/* Several devices in one engine: which path a dial gets, what it is told, and keys on each. */
#include "sim/machine.h"

#define MANY 8

static void
assert_why(const struct test_link *link, const char *part)
{
	if (strstr(query(link).why, part) == NULL)
		fail_msg("'%s' does not have '%s'", query(link).why, part);
}

CASE(devices_the_nic_follows_from_the_address)
{
	struct machine *client = add_machine(), *server = add_machine();

	for (unsigned int nic = 0; nic < NICS; nic++) {
		struct pair pair = connect_to(client->node, machine_address(server, nic));

		await_on(pair, nic);
		assert_string_equal(query(pair.a).why, "");
		use_fully(pair);
		finish_both(pair);
	}
	assert_int_equal(server->node->link_count, NICS);
	assert_counter(client->node, "conns_established", NICS);
	assert_counter(client->node, "handshake_errors", 0);
	assert_counter(server->node, "handshake_errors", 0);
	assert_string_equal(rdmsg_driver(client->node->engine), "sim+sim+tcp");
}

CASE(devices_a_key_is_looked_up_once_and_only_on_a_second_nic)
{
	struct machine *client = add_machine(), *server = add_machine();
	struct pair second = connect_to(client->node, machine_address(server, 1));

	use_fully(connect_to(client->node, machine_address(server, 0)));
	assert_counter(client->node, "key_lookups", 0);
	use_fully(second);
	use_fully(second);
	assert_counter(client->node, "key_lookups", 1);
}

static void
use_revoked_key(unsigned int device, bool is_known)
{
	struct machine *client = add_machine(), *server = add_machine();
	struct pair pair;

	if (device == ON_TCP)
		sim_net_cut(client->nics[0], 0);
	pair = connect_to(client->node, machine_address(server, device % NICS));
	await_on(pair, device);
	if (is_known)
		use_fully(pair);
	assert_int_equal(rdmsg_mem_revoke(server->mem, &server->key), 0);
	start_transfers(pair.a, pair.b);
	await_closed(pair.a, RDMSG_REASON_ACCESS_DENIED);
	assert_int_equal(server->bytes[0] | server->bytes[AREA - 1], 0);
}

CASE_CALL(devices_revoke_holds_on_the_first_nic, use_revoked_key(0, true))
CASE_CALL(devices_revoke_holds_on_the_second_nic, use_revoked_key(1, false))
CASE_CALL(devices_revoke_holds_for_a_key_that_was_looked_up, use_revoked_key(1, true))
CASE_CALL(devices_revoke_holds_on_tcp, use_revoked_key(ON_TCP, true))

CASE(devices_a_network_that_takes_only_handshakes_is_passed_over)
{
	struct machine *client = add_machine(.nic_keys = APART),
		       *server = add_machine(.nic_keys = APART);
	uint64_t start_ns;
	struct pair pair;

	sim_net_set_filter(lose_data, NULL);
	pair = connect_to(client->node, machine_address(server, 0));
	await_on(pair, ON_TCP);
	assert_why(pair.a, "sim1: no answer, sim2: no route");
	assert_why(pair.b, "sim3: the peer did not choose it");
	assert_non_null(strstr(world_log_line("is on tcp (sim1"), "no answer"));
	assert_int_equal(server->node->link_count, 1);
	use_fully(pair);

	/* Only the first dial waits to find that out. */
	for (unsigned int i = 0; i < 3; i++) {
		run_for_ms(300);
		start_ns = scenario_now_ns();
		await_on(redial(pair), ON_TCP);
		assert_in_range(ms_since(start_ns), 0, 20);
	}
}

CASE(devices_leaving_tcp_out_forbids_it)
{
	struct machine *client = add_machine(.no_tcp = true), *server = add_machine();

	sim_net_cut(client->nics[0], 0);
	await_closed(dial(client->node, machine_address(server, 0)), RDMSG_REASON_EXPIRED);
	assert_int_equal(server->node->link_count, 0);
}

CASE(devices_an_end_with_several_talks_to_an_end_with_one)
{
	static const char *const keys[] = {RESUMABLE, "tcp," RESUMABLE};
	struct machine *several = add_machine(.keys = RESUMABLE);

	for (size_t i = 0; i < RTE_DIM(keys); i++) {
		struct test_node *one = add_node(.spec = keys[i]);
		struct pair out = connect_to(several->node, listen_on(one));
		struct pair in = connect_to(one, machine_address(several, 0));

		await(is_on(out.a, i * ON_TCP) && is_on(in.b, i * ON_TCP));
		run_for_ms(2000);
		exchange(out);
		exchange(in);
		assert_int_equal(out.b->paths + in.a->paths + out.a->interruptions, 0);
		assert_int_equal(one->link_count, 2);
		assert_counter(one, "handshake_errors", 0);
		if (i > 0)
			assert_why(out.a, "sim1: the peer does not listen on it");
	}
}

CASE(devices_a_nic_with_no_link_at_the_start_is_used_once_it_has_one)
{
	struct machine *client, *server = add_machine(.keys = RESUMABLE);
	struct pair pair;

	sim_port_set(server->nics[1] + 1, 0, false);
	client = add_machine(.keys = RESUMABLE);
	pair = connect_to(client->node, machine_address(server, 0));
	await_on(pair, 1);
	sim_host_unplug(client->nics[1], true);
	await_on(pair, ON_TCP);
	assert_why(pair.a, "sim3: port down");
	sim_port_set(client->nics[0], 0, true);
	await_on(pair, 0);
}

CASE(devices_a_dial_to_nobody_says_so)
{
	struct machine *client = add_machine(), *other = add_machine(.no_tcp = true);
	char text[RDMSG_ADDRESS_SIZE];

	sim_address((struct sim_place){other->nics[1], 0}, SERVICE - 1, text);
	await_closed(dial(client->node, text), RDMSG_REASON_NO_LISTENER);
	sim_address((struct sim_place){client->nics[0], 0}, SERVICE - 1, text);
	await_closed(dial(other->node, text), RDMSG_REASON_NO_LISTENER);
}

CASE(devices_a_slow_answer_or_a_late_worker_costs_no_rdma)
{
	struct machine *client = add_machine(), *server = add_machine();
	struct machine *late = add_machine();
	struct test_link *link;

	server->node->undecided = late->node->frozen = true;
	link = dial(client->node, machine_address(server, 0));
	run_for_ms(800);
	server->node->undecided = false;
	await(link->paths > 0);
	assert_true(is_on(link, 0));
	assert_int_equal(server->node->link_count, 1);

	link = dial(client->node, machine_address(late, 0));
	run_for_ms(800);
	late->node->frozen = false;
	await(is_on(link, 0));
}

CASE(devices_a_listener_that_hangs_up_is_not_asked_again_another_way)
{
	struct machine *client = add_machine(), *server = add_machine();
	struct test_link *link = dial(client->node, machine_address(server, 0));
	struct test_link *peer = await_request(link);

	client->node->poll_flags = RDMSG_POLL_NO_SLOW;
	await(peer->accepted);
	run_for_ms(5);
	test_link_abort(peer);
	run_for_ms(5);
	client->node->poll_flags = 0;
	await_closed(link, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(server->node->link_count, 1);
}

CASE(devices_a_list_of_hosts_keeps_its_order)
{
	struct machine *client = add_machine(), *first = add_machine(), *second = add_machine();
	struct pair pair;

	sim_net_cut(first->nics[0], 0);
	pair = connect_to(client->node,
			  either(machine_address(first, 0), machine_address(second, 0)));
	assert_ptr_equal(pair.b->node, first->node);
	await_on(pair, ON_TCP);
}

static unsigned int
count_on(const struct pair *pairs, unsigned int device)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < MANY; i++)
		count += is_on(pairs[i].a, device);
	return count;
}

CASE(devices_connections_are_spread_and_spread_again)
{
	struct machine *client = add_machine(.keys = RESUMABLE, .one_network = true);
	struct machine *server = add_machine(.keys = RESUMABLE, .one_network = true);
	struct pair pairs[MANY];
	uint64_t moves;

	for (unsigned int i = 0; i < MANY; i++)
		pairs[i].a = dial(client->node, machine_address(server, 0));
	await(count_on(pairs, 0) + count_on(pairs, 1) == MANY);
	assert_int_equal(count_on(pairs, 0), MANY / 2);
	assert_counter(client->node, "path_probes", NICS);
	assert_fails(rdmsg_connect(client->node->worker, machine_address(server, 0), NULL, NULL),
		     ENOSPC, "all 8 connections");

	sim_host_unplug(client->nics[1], true);
	await(count_on(pairs, 0) == MANY);
	sim_host_unplug(client->nics[1], false);
	await(count_on(pairs, 1) == MANY / 2 && count_on(pairs, 0) == MANY / 2);
	moves = test_node_counter(client->node, "interruptions");
	assert_int_equal(moves, MANY);
	run_for_ms(5000);
	assert_counter(client->node, "interruptions", moves);
}

CASE(devices_bad_strings_say_what_is_wrong)
{
	assert_fails(rdmsg_spec_check("shm+tcp+SHM"), EINVAL, "shm is named twice");
	assert_fails(rdmsg_spec_check("tcp,ring=1M + tcp"), EINVAL, "tcp is named twice");
	assert_fails(rdmsg_spec_check("verbs,dev=a+mlx5,dev=a"), EINVAL, "a is named twice");
	assert_fails(rdmsg_spec_check("shm+tpc"), EINVAL, "no driver 'tpc'");
	assert_fails(rdmsg_spec_check("shm+"), EINVAL, "no driver ''");
	assert_fails(rdmsg_spec_check("shm+tpc,arena=1M"), EINVAL, "no driver 'tpc'");
	assert_fails(rdmsg_spec_check("auto+tcp"), EINVAL, "give it alone");
	assert_fails(rdmsg_spec_check("shm+tcp,arena=1M"), EINVAL,
		     "'arena' for tcp: put it after shm");
	assert_fails(rdmsg_spec_check("shm,tcp"), EINVAL, "a plus sign");
	assert_fails(rdmsg_spec_check("auto,rings=1M"), EINVAL, "no option 'rings' for auto");
	assert_fails(rdmsg_spec_check("tcp+shm,ring=3k"), EINVAL, "ring");
	assert_int_equal(rdmsg_spec_check(" Auto , cm=tcp, ring=1M, resume"), 0);
	assert_int_equal(rdmsg_spec_check("verbs,dev=a+verbs,dev=b + shm,capture=a+b"), 0);
}
