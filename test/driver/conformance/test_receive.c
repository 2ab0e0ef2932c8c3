/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive queues and the SRQ: which buffer a message gets, and what happens when there is none. */
#include "driver/conformance/cases.h"

#define LINKS 4U

CASE_ON_BOTH(several_qps_share_a_lane)
{
	unsigned int arrived[LINKS] = {0};
	bool used[QUEUE_DEPTH] = {false};
	struct link links[LINKS];

	for (unsigned int i = 0; i < LINKS; i++)
		links[i] = link_up();
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++)
		post_receive(links[i % LINKS].server, i * SLOT, SLOT);
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++) {
		pattern_fill(client.memory + i * SLOT, SLOT, i);
		post_send(links[i % LINKS].client, i, i * SLOT, 1 + i, 0);
	}
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++) {
		struct rdmsg_wc wc = await_receive(&server);
		const size_t slot = receive_offset(&wc) / SLOT;
		unsigned int link = 0, serial;

		assert_status(wc, RDMSG_WC_SUCCESS);
		while (link < LINKS - 1 && links[link].server->qp_num != wc.qp_num)
			link++;
		assert_int_equal(wc.qp_num, links[link].server->qp_num);
		serial = link + LINKS * arrived[link]++;
		assert_int_equal(wc.byte_len, 1 + serial);
		assert_pattern(server.memory + slot * SLOT, wc.byte_len, serial);
		assert_in_range(slot, 0, QUEUE_DEPTH - 1);
		assert_false(used[slot]);
		used[slot] = true;
		if (!server.has_srq)
			assert_int_equal(slot, serial);
	}
	assert_no_completions();
}

CASE_ON_BOTH(a_send_waits_for_a_buffer_with_all_behind_it)
{
	struct link link = link_up();
	struct rdmsg_mr *target =
		region_register(&server, server.memory + MIB, SLOT,
				RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE);
	struct rdmsg_sge sge = sge_at(&client, 0, SLOT);
	struct rdmsg_send_wr write = remote_wr(RDMSG_OP_WRITE, &sge, target, 0);

	pattern_fill(client.memory, SLOT, 1);
	post_send(link.client, 1, 0, 10, 0);
	post_send(link.client, 2, 0, 20, 0);
	post(link.client, &write, 1);

	for (uint32_t length = 10; length <= 20; length += 10) {
		/* Longer than seven retries on a short timer. */
		for (unsigned int i = 0; i < 4; i++)
			assert_no_completions();
		assert_zeros(server.memory + MIB, SLOT);
		post_receive(link.server, 0, SLOT);
		assert_pattern(expect_message(link.server, length), length, 1);
	}
	expect_success(link.client, write.wr_id, RDMSG_OP_WRITE);
	assert_carries(link.client, link.server);
	assert_pattern(server.memory + MIB, SLOT, 1);
}

CASE_ON_BOTH(a_waiting_send_holds_up_no_other_qp)
{
	struct link stalled = link_up(), moving = link_up();

	post_send(stalled.client, 1, 0, SLOT, 0);
	run_a_while();
	/* On an SRQ the waiting message could take any buffer, so go the other way. */
	assert_carries(moving.server, moving.client);
	assert_carries(stalled.server, stalled.client);
	if (!server.has_srq)
		assert_carries(moving.client, moving.server);
	post_receive(stalled.server, 0, SLOT);
	expect_message(stalled.server, SLOT);
}

CASE_ON_BOTH(a_chain_of_buffers_stops_where_the_queue_is_full)
{
	static struct rdmsg_recv_wr wrs[CQ_DEPTH];
	struct link link = link_up();
	unsigned int posted;

	for (unsigned int i = 0; i < CQ_DEPTH; i++)
		wrs[i] = receive_wr(&server, i * SLOT, SLOT);
	assert_true(try_post_receives(link.server, wrs, CQ_DEPTH, &posted) < 0);
	assert_true(posted >= QUEUE_DEPTH);

	for (unsigned int i = 0; i < posted; i++) {
		post_send(link.client, i, 0, 1, RDMSG_SEND_SIGNALLED);
		assert_true(expect_message(link.server, 1) < server.memory + posted * SLOT);
		expect_success(link.client, i, RDMSG_OP_SEND);
	}
	post_send(link.client, posted, 0, 1, 0);
	assert_no_completions();
}

CASE_ON_BOTH(a_qp_takes_buffers_in_init_and_messages_in_rtr)
{
	struct end *dialler, *acceptor;
	struct rdmsg_dev_event event;

	server_listen();
	dialler = link_resolve(server.address);
	post_receive(dialler, 0, SLOT);
	assert_ok(client.ops->cm_connect(dialler->id, &dialler->qp->endpoint, NULL, 0));
	event = next_request();
	acceptor = link_accept(&event, NULL, 0);
	event = await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);
	end_modify(dialler, RDMSG_QP_RTR, &event.path);

	pattern_fill(server.memory, SLOT, 1);
	post_send(acceptor, 1, 0, SLOT, RDMSG_SEND_SIGNALLED);
	assert_pattern(expect_message(dialler, SLOT), SLOT, 1);
	expect_success(acceptor, 1, RDMSG_OP_SEND);
}

/* Nothing says when the flushes are in the CQ, so false may only mean that the device was late. */
static bool
two_polls_take_all_flushes(struct end *end)
{
	struct rdmsg_wc wcs[QUEUE_DEPTH] = {0};
	const int count = QUEUE_DEPTH - 1;
	int first, rest;

	for (int i = 0; i < count; i++)
		post_send(end, i, 0, 1, 0);
	run_a_while();
	first = client.queues->poll_send(client.lane, wcs, 1);
	assert_in_range(first, 0, 1);
	assert_int_equal(wcs[1].wr_id, 0);
	rest = client.queues->poll_send(client.lane, wcs, QUEUE_DEPTH);
	assert_in_range(rest, 0, count - first);
	if (rest > 0)
		assert_int_equal(wcs[rest - 1].wr_id, first + rest - 1);
	for (int i = first + rest; i < count; i++)
		assert_int_equal(await_send(&client).wr_id, i);
	assert_int_equal(client.queues->poll_send(client.lane, wcs, QUEUE_DEPTH), 0);
	return first == 1 && rest == count - 1;
}

CASE_ON_BOTH(a_short_poll_means_an_empty_cq)
{
	struct link link = link_up();

	/* Flushes are the one way to have completions at hand without polling for them. */
	end_modify(link.client, RDMSG_QP_ERR, NULL);
	run_until(two_polls_take_all_flushes(link.client));
}
