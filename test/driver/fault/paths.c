/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults on a transport that has no queues, between real engines. */
#include <stdio.h>

#include "engine/bulk.h"
#include "fault/fault.h"
#include "kit/internals.h"

#define RESUMING "resume=on,patience=10min,"

static struct rdmsg_dev *
device_of(const struct test_link *link)
{
	return engine_device(link->node->engine);
}

static void
set_faults(const struct test_link *link, const char *text)
{
	assert_int_equal(fault_set(device_of(link), text), 0);
}

static void
send_one(struct pair pair)
{
	uint64_t before = pair.b->received;

	queue_messages(pair.a, 1, 10, 10);
	await(pair.b->received > before || pair.b->closed.type != 0);
}

CASE(a_cut_at_the_third_send_ends_both_ends)
{
	struct pair pair = connect_nodes("fault_cut=@3", NULL);

	for (unsigned int i = 0; i < 3; i++)
		send_one(pair);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(pair.b->received, 2);
	assert_int_equal(test_node_counter(pair.a->node, "fault_strikes"), 1);
	assert_int_equal(test_node_counter(pair.a->node, "fault_cuts"), 1);
}

CASE(a_timed_cut_strikes_an_idle_connection)
{
	struct pair pair = connect_nodes("fault=none", NULL);

	set_faults(pair.a, "fault_cut=5ms");
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(fault_struck(device_of(pair.a), FAULT_CUT), 1);
}

BULK_CASE(messages_and_transfers_outlive_constant_cuts)
{
	struct pair pair = connect_nodes(RESUMING "fault_cut=each:7", RESUMING "fault_cut=each:11");
	struct bulk bulk = bulk_over(pair, 300000);

	while (pair.a->resumes < 10) {
		queue_messages(pair.a, 20, 0, 30000);
		queue_messages(pair.b, 20, 0, 30000);
		bulk_move(&bulk, READ, 0, 300000);
		bulk_move(&bulk, WRITE, 0, 300000);
		await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
	}
	finish_both(pair);
}

/* Only one end can ever time out, so it is not the other's disconnect that closes it. */
static void
expect_black_hole(const char *dark_keys, const char *peer_keys, bool dark_times_out)
{
	struct pair pair = connect_nodes(dark_keys, peer_keys);

	fault_fire(device_of(pair.a), FAULT_BLACK_HOLE, 0);
	await(fault_struck(device_of(pair.a), FAULT_BLACK_HOLE) == 1);
	queue_messages(pair.a, 1, 10, 10);
	/* With no message before it, a finish would be reported at once. */
	queue_messages(pair.b, dark_times_out, 10, 10);
	await(pair.b->sent == dark_times_out);
	test_link_finish(pair.b);
	for (unsigned int i = 0; i < 10; i++) {
		test_node_step(pair.b->node);
		test_node_step(pair.a->node);
	}
	assert_int_equal(pair.a->received + pair.a->finished.type, 0);
	await_closed(dark_times_out ? pair.a : pair.b, RDMSG_REASON_TIMEOUT);
	await_closed(dark_times_out ? pair.b : pair.a, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(pair.b->received, 0);
}

CASE(a_black_hole_hears_nothing)
{
	expect_black_hole("fault=none,timeout=400ms,keepalive=20ms", "keepalive=20ms", true);
}

CASE(a_black_hole_says_nothing)
{
	expect_black_hole("fault=none,keepalive=20ms", "timeout=400ms,keepalive=20ms", false);
}

static void
a_message_is_held_up(void **state)
{
	struct pair pair =
		connect_nodes(RESUMING "fault_delay=1h,fault_outage=1h", RESUMING "fault_delay=1h");
	const char *fault = *state;
	struct test_link *faulty = strstr(fault, "recv") != NULL ? pair.b : pair.a;

	set_faults(faulty, fault);
	queue_messages(pair.a, 1, 10, 10);
	await(test_node_counter(faulty->node, "fault_strikes") == 1);
	linger();
	assert_int_equal(pair.b->received, 0);
	assert_int_equal(pair.a->interruptions, 0);
	test_link_abort(pair.a);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}

CASE_WITH(send_delay_holds_a_message_up, a_message_is_held_up, "fault_send_delay=@1")
CASE_WITH(recv_delay_holds_a_message_up, a_message_is_held_up, "fault_recv_delay=@1")
CASE_WITH(port_flap_holds_a_message_up, a_message_is_held_up, "fault_port_flap=@1")

static void
everything_arrives(void **state)
{
	struct pair pair = connect_nodes(*state, *state);

	queue_messages(pair.a, 200, 0, 20000);
	queue_messages(pair.b, 200, 0, 300);
	finish_both(pair);
	assert_int_equal(pair.a->received + pair.b->received, 400);
	assert_int_not_equal(test_node_counter(pair.a->node, "fault_strikes"), 0);
}

CASE_WITH(late_sends_arrive, everything_arrives, "fault_send_delay=always,fault_delay=200us")
CASE_WITH(late_receives_arrive, everything_arrives, "fault_recv_delay=always,fault_delay=200us")
CASE_WITH(a_flapping_port_loses_nothing, everything_arrives,
	  "fault_port_flap=each:3,fault_outage=1ms")
CASE_WITH(a_profile_applies_in_part, everything_arrives,
	  "fault=rxe,fault_send_delay=50%,fault_delay=200us")

CASE(a_removal_fails_the_worker)
{
	struct pair pair = connect_nodes("fault_removal=@1", NULL);

	pair.a->node->device_may_fail = true;
	expect_broken_qps(pair.a->node);
	send_one(pair);
	await_closed(pair.a, RDMSG_REASON_DEVICE_FAILED);
	await(pair.a->node->failure.type != 0);
	assert_int_equal(pair.b->received, 0);
}

/* Resolve, open, connect, join and establish. */
CASE(each_step_of_a_dial_can_fail)
{
	struct test_node *client = add_node(.spec = "fault=none");
	const char *address = listen_on(add_node(.spec = NULL));
	struct test_link *link;
	unsigned int step = 0;

	do {
		char option[32];

		snprintf(option, sizeof(option), "fault_setup=@%u", ++step);
		assert_int_equal(fault_set(engine_device(client->engine), option), 0);
		link = dial(client, address);
		await(link->closed.type != 0 ||
		      (find_peer(link) != NULL && find_peer(link)->connected.type != 0));
	} while (fault_struck(engine_device(client->engine), FAULT_SETUP) == step);
	assert_true(step > 5);
	exchange((struct pair){link, find_peer(link)});
}

CASE(a_lost_event_lets_a_dial_expire)
{
	struct test_node *client = add_node(.spec = "fault_cm_drop=@2,connect_timeout=100ms");

	await_closed(dial(client, listen_on(add_node(.spec = NULL))), RDMSG_REASON_EXPIRED);
}

CASE(what_only_queues_can_have_is_refused)
{
	struct test_node *node = add_node(.spec = "fault_police=abort,fault_memlock=1GiB");

	assert_not_made(rdmsg_open(spec_with("fault_junk=always")), EINVAL,
			"'fault_junk' needs queues");
	assert_int_equal(rdmsg_spec_check(spec_with("fault_max_sge=1")), -EINVAL);
	assert_contains(rdmsg_error_text(), "verbs or roce");
	assert_int_equal(fault_set(engine_device(node->engine), "fault_send_hold=always"), -EINVAL);
	assert_int_equal(rdmsg_spec_check("roce,ip=198.18.0.1/24,fault_max_sge=1"), 0);
}
