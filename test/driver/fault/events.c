/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults of the connection manager, and of the events of QPs, lanes and the device. */
#include "cases.h"

static void
expect_tagged(enum rdmsg_dev_event_type type, uint64_t tag)
{
	assert_int_equal(await_event(&server, NULL, type).tag, tag);
}

CASE_ON(last_wqe_comes_never_twice_early_or_for_no_qp, "fault_last_wqe_event=on")
{
	struct link lost = link_up(), twice = link_up(), live = link_up();

	fault_fire(server.dev, FAULT_LAST_WQE_LOST, 0);
	end_modify(lost.server, RDMSG_QP_ERR, NULL);
	await_strikes(&server, FAULT_LAST_WQE_LOST, 1);
	assert_no_events();

	fault_fire(server.dev, FAULT_LAST_WQE_TWICE, 0);
	end_modify(twice.server, RDMSG_QP_ERR, NULL);
	/* The fixture would merge the two, if it collected them together. */
	server.ignores_events = true;
	for (int i = 0; i < 2; i++) {
		struct rdmsg_dev_event event;

		run_until(server.ops->next_event(server.dev, &event) == 1);
		assert_int_equal(event.type, RDMSG_DEV_LAST_WQE);
		assert_int_equal(event.tag, twice.server->tag);
	}
	server.ignores_events = false;

	fault_fire(server.dev, FAULT_LAST_WQE_EARLY, 0);
	expect_tagged(RDMSG_DEV_LAST_WQE, live.server->tag);
	assert_carries(live.client, live.server);

	end_destroy_qp(lost.server);
	fault_fire(server.dev, FAULT_LAST_WQE_UNKNOWN, 0);
	expect_tagged(RDMSG_DEV_LAST_WQE, lost.server->tag);
}

CASE_ON(qps_lanes_and_ports_report_their_accidents, "fault_outage=30ms")
{
	struct link link = link_up();
	uint64_t start_ns = test_now_ns();

	fault_fire(server.dev, FAULT_PORT_FLAP, 0);
	await_event(&server, NULL, RDMSG_DEV_PORT_DOWN);
	assert_carries(link.client, link.server);
	assert_true(test_now_ns() - start_ns >= 25 * RDMSG_MILLISECOND);
	await_event(&server, NULL, RDMSG_DEV_PORT_UP);

	fault_fire(server.dev, FAULT_ADDRESS_CHANGE, 0);
	await_event(&server, NULL, RDMSG_DEV_ADDRESS_CHANGE);
	fault_fire(server.dev, FAULT_QP_FATAL, 0);
	expect_tagged(RDMSG_DEV_QP_FATAL, link.server->tag);
	assert_int_equal(end_state(link.server), RDMSG_QP_ERR);
	fault_fire(server.dev, FAULT_LANE_FATAL, 0);
	expect_tagged(RDMSG_DEV_LANE_FATAL, 1);
}

CASE_ON(connection_events_are_dropped_repeated_and_made_up, "fault=none")
{
	struct link dropped = link_up(), repeated = link_up();
	struct end *dialler;

	fault_fire(server.dev, FAULT_CM_DROP, 0);
	id_release(&client, dropped.client->id);
	await_strikes(&server, FAULT_CM_DROP, 1);
	assert_no_events();

	fault_fire(server.dev, FAULT_CM_REPEAT, 0);
	id_release(&client, repeated.client->id);
	await_event(&server, repeated.server->id, RDMSG_DEV_DISCONNECTED);
	await_event(&server, repeated.server->id, RDMSG_DEV_DISCONNECTED);

	fault_raise(server.dev, RDMSG_DEV_UNREACHABLE, 1);
	await_event(&server, dropped.server->id, RDMSG_DEV_UNREACHABLE);

	server_listen();
	fault_fire(client.dev, FAULT_CM_INJECT, 0);
	dialler = link_resolve(server.address);
	assert_in_range(await_any_event(&client, dialler->id).type, RDMSG_DEV_REJECTED,
			RDMSG_DEV_DISCONNECTED);
}

/* The dialler establishes and leaves at once. Returns the first event that the listener gets. */
static enum rdmsg_dev_event_type
first_event_with(enum fault_kind kind)
{
	struct rdmsg_dev_event event;
	struct link link;

	server_listen();
	link = link_answered(&event);
	fault_fire(server.dev, kind, 0);
	link_establish(link.client, &event);
	id_release(&client, link.client->id);
	event = await_any_event(&server, link.server->id);
	assert_int_not_equal(await_any_event(&server, link.server->id).type, event.type);
	return event.type;
}

CASE_ON(a_late_event_is_overtaken_only_if_reordered, "fault_delay=200ms")
{
	assert_int_equal(first_event_with(FAULT_CM_DELAY), RDMSG_DEV_ESTABLISHED);
	assert_int_equal(first_event_with(FAULT_CM_REORDER), RDMSG_DEV_DISCONNECTED);
}

CASE_ON(a_late_request_goes_with_its_listener_and_its_dialler_hears, "fault_delay=5ms")
{
	struct end *dialler;

	server_listen();
	fault_fire(server.dev, FAULT_CM_DELAY, 0);
	server.ignores_events = true;
	dialler = link_dial(server.address, NULL, 0);
	for (uint64_t deadline = deadline_start(); fault_struck(server.dev, FAULT_CM_DELAY) == 0;) {
		assert_int_equal(server.ops->next_event(server.dev, server.events), 0);
		run_once(deadline, "the request");
	}
	id_release(&server, server.listener);
	assert_in_range(await_any_event(&client, dialler->id).type, RDMSG_DEV_REJECTED,
			RDMSG_DEV_DISCONNECTED);
	server.ignores_events = false;
	assert_no_events();
}

CASE_ON(a_peer_vanishes_at_a_step_of_the_handshake, "fault=none")
{
	struct rdmsg_dev_event event;
	struct end *dialler;

	server_listen();
	assert_ok(fault_set(client.dev, "fault_cm_vanish=@1"));
	id_release(&client, link_dial(server.address, NULL, 0)->id);
	assert_no_events();

	assert_ok(fault_set(client.dev, "fault_cm_vanish=@2"));
	dialler = link_answered(&event).client;
	link_establish(dialler, &event);
	id_release(&client, dialler->id);
	assert_no_events();

	assert_ok(fault_set(client.dev, "fault_cm_vanish=@3"));
	id_release(&client, link_through_listener().client->id);
	assert_no_events();
}
