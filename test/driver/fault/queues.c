/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults of posts, completions and QPs, as the device's user sees them. */
#include "cases.h"

CASE_ON(unwritten_fields_keep_what_was_there, "fault=none")
{
	static const enum fault_kind kinds[] = {FAULT_SEND_NO_WR_ID, FAULT_RECV_NO_WR_ID,
						FAULT_SEND_NAMELESS, FAULT_RECV_NAMELESS};
	struct link link = link_up();

	for (unsigned int i = 0; i < RTE_DIM(kinds); i++) {
		struct rdmsg_wc wc = {.wr_id = 77, .qp_num = 88};
		bool sends = i % 2 == 0;
		struct end *end = sends ? link.client : link.server;

		fault_fire(end->host->dev, kinds[i], end->qp_num);
		send_one(link, i);
		for (uint64_t deadline = deadline_start(); poll_one(end->host, sends, &wc) == 0;)
			assert_true(test_now_ns() < deadline);
		assert_int_equal(wc.wr_id, 77);
		assert_int_equal(wc.qp_num, i < 2 ? end->qp_num : 88);
		if (sends)
			expect_message(link.server, SLOT);
		else
			expect_success(link.client, i, RDMSG_OP_SEND);
	}
}

CASE_ON(withheld_completions_keep_their_order_and_spare_other_qps, NO_SRQ)
{
	struct link link = link_up(), other = link_up();

	fault_fire(client.dev, FAULT_SEND_HOLD, link.client->qp_num);
	fault_fire(server.dev, FAULT_RECV_HOLD, link.server->qp_num);
	send_one(link, 1);
	send_one(link, 2);
	assert_no_completions();
	assert_true(server.queues->qp_has_input(link.server->qp));
	assert_carries(other.client, other.server);

	fault_calm(client.dev);
	fault_calm(server.dev);
	for (unsigned int i = 1; i <= 2; i++) {
		expect_success(link.client, i, RDMSG_OP_SEND);
		expect_message(link.server, SLOT);
	}
	assert_false(server.queues->qp_has_input(link.server->qp));
}

CASE_ON(late_completions_wait_for_their_time,
	"fault_send_delay=@1,fault_recv_delay=@1,fault_delay=40ms")
{
	struct link link = link_up();
	uint64_t start_ns = test_now_ns();

	run_once(UINT64_MAX, "the lanes' clocks");
	send_one(link, 1);
	send_one(link, 2);
	expect_success(link.client, 1, RDMSG_OP_SEND);
	assert_true(test_now_ns() - start_ns >= 15 * RDMSG_MILLISECOND);
	expect_success(link.client, 2, RDMSG_OP_SEND);
	expect_message(link.server, SLOT);
	assert_int_equal(fault_struck(server.dev, FAULT_RECV_DELAY), 1);
}

CASE_ON(a_sleeper_is_woken_for_late_completions,
	"fault_send_delay=@1,fault_recv_delay=@1,fault_delay=5ms")
{
	struct link link = link_up();

	client.sleeps_on_lane = server.sleeps_on_lane = true;
	send_one(link, 1);
	await_strikes(&server, FAULT_RECV_DELAY, 1);
	for (uint64_t deadline = deadline_start(); server.receives.tail == 0;) {
		assert_true(server.wake_ns <= server.lane->now_ns + 6 * RDMSG_MILLISECOND);
		run_once(deadline, "a late receive");
	}
	expect_message(link.server, SLOT);
	expect_success(link.client, 1, RDMSG_OP_SEND);
}

CASE_ON(a_sleeper_meets_faults_that_are_timed_or_demanded, "fault_address_change=2ms")
{
	server.ignores_events = client.ignores_events = true;
	client.sleeps_on_lane = server.sleeps_on_lane = true;
	await_strikes(&server, FAULT_ADDRESS_CHANGE, 2);
	assert_true(server.wake_ns <= server.lane->now_ns + 3 * RDMSG_MILLISECOND);
	assert_ok(fault_set(server.dev, "fault_address_change=never"));
	host_arm_lane(&server);
	fault_fire(server.dev, FAULT_PORT_FLAP, 0);
	await_strikes(&server, FAULT_PORT_FLAP, 1);
}

CASE_ON(after_a_made_up_error_nothing_succeeds,
	"fault_send_error=@2,fault_recv_error=@2,fault_status=remote_access,"
	"fault_junk=always")
{
	struct link link = link_up();
	struct rdmsg_wc wc;

	for (unsigned int i = 1; i <= 3; i++)
		send_one(link, i);
	expect_success(link.client, 1, RDMSG_OP_SEND);
	wc = await_send(&client);
	assert_status(wc, RDMSG_WC_REMOTE_ACCESS);
	assert_int_equal(wc.vendor_err, FAULT_VENDOR_ERROR);
	assert_int_not_equal(wc.byte_len | wc.opcode, 0);
	expect_failure(link.client, 3, RDMSG_WC_FLUSH);
	assert_int_equal(end_state(link.client), RDMSG_QP_ERR);

	expect_message(link.server, SLOT);
	assert_status(await_receive(&server), RDMSG_WC_REMOTE_ACCESS);
	assert_int_equal(end_state(link.server), RDMSG_QP_ERR);
}

CASE_ON(a_chain_is_refused_from_the_index_given, "fault_post_send=@3,fault_post_recv=@4")
{
	struct rdmsg_sge sge = sge_at(&client, 0, SLOT);
	struct rdmsg_send_wr sends[4];
	struct rdmsg_recv_wr receives[4];
	struct link link = link_up();
	unsigned int posted;

	for (unsigned int i = 0; i < 4; i++) {
		sends[i] = send_wr(i, &sge, SIGNALLED);
		receives[i] = receive_wr(&server, i * SLOT, SLOT);
	}
	assert_int_equal(try_post_receives(link.server, receives, 4, &posted), -ENOMEM);
	assert_int_equal(posted, 3);
	assert_int_equal(try_post(link.client, sends, 4, &posted), -ENOMEM);
	assert_int_equal(posted, 2);
	for (unsigned int i = 0; i < posted; i++) {
		expect_success(link.client, i, RDMSG_OP_SEND);
		expect_message(link.server, SLOT);
	}
	assert_no_completions();
}

CASE_ON(beacons_flushes_and_empty_sends_get_lost,
	"fault_empty_lost=always,fault_beacon_refused=@1,fault_beacon_lost=@1,"
	"fault_no_flush=@1")
{
	struct rdmsg_sge sge = sge_at(&client, 0, SLOT);
	struct rdmsg_send_wr beacon = send_wr(1, &sge, SIGNALLED);
	struct link link = link_up();
	unsigned int posted;

	post_receive(link.server, 0, SLOT);
	post_send(link.client, 0, 0, 0, SIGNALLED);
	end_modify(link.client, RDMSG_QP_ERR, NULL);
	assert_int_equal(try_post(link.client, &beacon, 1, &posted), -EINVAL);
	post(link.client, &beacon, 1);
	post(link.client, &beacon, 1);
	assert_no_completions();
	post_send(link.client, 2, 0, SLOT, SIGNALLED);
	expect_failure(link.client, 2, RDMSG_WC_FLUSH);
}

CASE_ON(a_number_is_reused_and_old_completions_return,
	NO_SRQ ",fault_reuse_qp_nums=on,fault_replay=always")
{
	struct link old = link_up(), other = link_up(), heir;
	uint32_t number = old.client->qp_num;

	send_one(old, 5);
	expect_message(old.server, SLOT);
	expect_success(old.client, 5, RDMSG_OP_SEND);
	end_modify(old.client, RDMSG_QP_ERR, NULL);
	end_destroy_qp(old.client);
	client.signalled_outstanding++;
	heir = link_up();
	assert_int_equal(heir.client->qp_num, number);
	expect_success(heir.client, 5, RDMSG_OP_SEND);
	assert_carries(heir.server, heir.client);
	assert_carries(other.server, other.client);
	assert_int_equal(fault_trapped(client.dev, FAULT_TRAP_COUNT), 0);
}

CASE_ON(qps_are_cut_by_count_by_demand_and_by_time, "fault=none")
{
	struct link counted = link_up(), named = link_up(), timed = link_up();

	assert_ok(fault_set(client.dev, "fault_cut=@2"));
	assert_carries(counted.client, counted.server);
	post_send(counted.client, 1, 0, SLOT, SIGNALLED);
	expect_failure(counted.client, 1, RDMSG_WC_FLUSH);

	fault_fire(client.dev, FAULT_CUT, named.client->qp_num);
	await_strikes(&client, FAULT_CUT, 2);
	assert_int_equal(end_state(named.client), RDMSG_QP_ERR);
	assert_int_equal(end_state(timed.client), RDMSG_QP_RTS);

	assert_ok(fault_set(client.dev, "fault_cut=1ms"));
	await_strikes(&client, FAULT_CUT, 3);
	assert_int_equal(end_state(timed.client), RDMSG_QP_ERR);
}

CASE_ON(a_black_hole_is_silent_until_it_flushes, "fault=none")
{
	struct link link = link_up(), other = link_up();

	fault_fire(client.dev, FAULT_BLACK_HOLE, link.client->qp_num);
	send_one(link, 1);
	post_receive(link.client, SLOT, SLOT);
	post_send(link.server, 7, 0, SLOT, SIGNALLED);
	expect_success(link.server, 7, RDMSG_OP_SEND);
	assert_no_completions();
	end_modify(link.client, RDMSG_QP_ERR, NULL);
	post_send(link.client, 2, 0, SLOT, SIGNALLED);
	expect_failure(link.client, 1, RDMSG_WC_FLUSH);
	expect_failure(link.client, 2, RDMSG_WC_FLUSH);

	/* The buffer that took the lost message is still there to be used. */
	post_send(other.server, 8, 0, SLOT, 0);
	expect_message(other.client, SLOT);
}

CASE_ON(a_send_beyond_the_mtu_exceeds_its_retries, "fault_mtu=512")
{
	struct link link = link_up(), closed = link_up();

	send_one(link, 1);
	expect_success(link.client, 1, RDMSG_OP_SEND);
	expect_message(link.server, SLOT);

	post_receive(link.server, 0, 2 * SLOT);
	post_send(link.client, 2, 0, SLOT + 1, SIGNALLED);
	post_send(link.client, 3, 0, 1, SIGNALLED);
	expect_failure(link.client, 2, RDMSG_WC_RETRY_EXCEEDED);
	expect_failure(link.client, 3, RDMSG_WC_FLUSH);
	assert_int_equal(end_state(link.client), RDMSG_QP_ERR);
	assert_no_completions();

	post_send(closed.client, 4, 0, SLOT + 1, SIGNALLED);
	end_modify(closed.client, RDMSG_QP_ERR, NULL);
	expect_failure(closed.client, 4, RDMSG_WC_FLUSH);
}

CASE_ON(a_dead_cq_fails_every_poll, "fault=none")
{
	struct rdmsg_wc wc;

	fault_fire(client.dev, FAULT_DEAD_CQ, 0);
	assert_int_equal(poll_one(&client, false, &wc), -EIO);
	assert_int_equal(poll_one(&client, true, &wc), -EIO);
}

CASE_ON(a_removed_device_flushes_nothing_and_destroys_nothing, "fault=none")
{
	struct link link = link_up();

	fault_fire(client.dev, FAULT_SEND_HOLD, 0);
	post_send(link.client, 1, 0, SLOT, SIGNALLED);
	fault_fire(client.dev, FAULT_REMOVAL, 0);
	await_event(&client, NULL, RDMSG_DEV_DEVICE_FATAL);
	fault_calm(client.dev);
	assert_int_equal(client.queues->qp_modify(link.client->qp, RDMSG_QP_ERR, NULL), -EIO);
	assert_no_completions();
	assert_int_equal(client.queues->qp_destroy(link.client->qp), -EIO);
	assert_int_equal(client.queues->lane_destroy(client.lane), -EIO);
	assert_int_equal(client.ops->mr_deregister(client.dev, client.mr), -EIO);
	link.client->qp = NULL;
	client.lane = NULL;
	client.regions[0] = NULL;
}
