/* SPDX-License-Identifier: BSD-3-Clause */
/* The error state, flushing, and QPs that go away. */
#include "driver/conformance/cases.h"

CASE_ON_BOTH(err_is_reachable_from_every_state)
{
	server_listen();
	for (enum rdmsg_qp_state last = RDMSG_QP_RESET; last <= RDMSG_QP_RTS; last++) {
		struct end *end = end_create(&server);
		struct rdmsg_dev_event request;

		link_dial(server.address, NULL, 0);
		request = next_request();
		for (enum rdmsg_qp_state step = RDMSG_QP_INIT; step <= last; step++)
			end_modify(end, step, &request.path);
		end_modify(end, RDMSG_QP_ERR, NULL);
		end_modify(end, RDMSG_QP_ERR, NULL);
		end_destroy_qp(end);
		id_release(&server, request.id);
	}
	assert_no_completions();
}

CASE_ON_BOTH(err_flushes_every_outstanding_send)
{
	const unsigned int large = 16, total = large + 8;
	struct link link = link_up();
	bool flushing = false;

	/*
	 * The peer has no buffer. A device may hold some messages for it and call them done, but
	 * not this much, so those at the end are outstanding for certain.
	 */
	for (unsigned int i = 0; i < large; i++)
		post_send(link.client, i, 0, MIB, RDMSG_SEND_SIGNALLED);
	for (unsigned int i = large; i < total; i++)
		post_send(link.client, i, 0, SLOT, i % 4 == 1 ? RDMSG_SEND_SIGNALLED : 0);
	end_modify(link.client, RDMSG_QP_ERR, NULL);
	post_send(link.client, total, 0, 0, RDMSG_SEND_SIGNALLED);

	for (unsigned int i = 0; i <= total; i++) {
		struct rdmsg_wc wc = await_send(&client);

		flushing |= i >= large || wc.status != RDMSG_WC_SUCCESS;
		assert_status(wc, flushing ? RDMSG_WC_FLUSH : RDMSG_WC_SUCCESS);
		assert_int_equal(wc.wr_id, i);
		assert_int_equal(wc.qp_num, link.client->qp_num);
	}
	assert_no_completions();
}

CASE_ON_BOTH(sends_posted_in_err_flush_and_never_arrive)
{
	struct link link = link_up(), other = link_up();

	assert_carries(link.client, link.server);
	post_receive(link.server, 0, SLOT);
	end_modify(link.client, RDMSG_QP_ERR, NULL);
	for (unsigned int i = 0; i < 3 * QUEUE_DEPTH; i++) {
		post_send(link.client, i, 0, i % 3 ? SLOT : 0, i % 2 ? RDMSG_SEND_SIGNALLED : 0);
		expect_failure(link.client, i, RDMSG_WC_FLUSH);
	}
	if (is_iwarp()) {
		end_follow_disconnect(link.server);
		assert_status(await_receive(&server), RDMSG_WC_FLUSH);
	}
	assert_no_completions();
	assert_carries(other.server, other.client);
}

CASE_ON_BOTH(err_gives_back_receives_as_the_device_claims)
{
	const struct rdmsg_dev_caps *caps = &server.dev->caps;
	const unsigned int buffers = 4;
	struct link link = link_up(), other = link_up();

	for (unsigned int i = 0; i < buffers; i++)
		post_receive(link.server, i * SLOT, SLOT);
	end_modify(link.server, RDMSG_QP_ERR, NULL);

	if (server.has_srq) {
		if (caps->last_wqe_event)
			assert_int_equal(await_event(&server, NULL, RDMSG_DEV_LAST_WQE).tag,
					 link.server->tag);
		/* The buffers are the SRQ's, so all of them are left for the other QP. */
		for (unsigned int i = 0; i < buffers; i++) {
			post_send(other.client, i, 0, SLOT, 0);
			expect_message(other.server, SLOT);
		}
	} else if (caps->flushes_receives) {
		for (unsigned int i = 0; i < buffers; i++) {
			struct rdmsg_wc wc = await_receive(&server);

			assert_status(wc, RDMSG_WC_FLUSH);
			assert_int_equal(wc.qp_num, link.server->qp_num);
			assert_int_equal(receive_offset(&wc), i * SLOT);
		}
	}
}

CASE_ON_BOTH(a_message_too_long_fails_the_receiver)
{
	/* A NIC may put up to 64 bytes in the CQE, and libmlx5 then crashes on a shorter buffer. */
	const uint32_t buffer_sizes[] = {server.dev->keys != NULL ? 8 : 64, 5000, 100 * KIB};

	pattern_fill(client.memory, 101 * KIB, 1);
	for (unsigned int i = 0; i < RTE_DIM(buffer_sizes); i++) {
		struct link link = link_up();
		struct rdmsg_wc wc;

		post_receive(link.server, 0, buffer_sizes[i]);
		post_send(link.client, i, 0, buffer_sizes[i] + 1, RDMSG_SEND_SIGNALLED);
		wc = await_receive(&server);
		/* Soft-RoCE reports it as a fault in the receive request. */
		if (wc.status != RDMSG_WC_OTHER)
			assert_status(wc, RDMSG_WC_LOCAL_LENGTH);
		assert_int_equal(wc.qp_num, link.server->qp_num);
		assert_int_equal(receive_offset(&wc), 0);
		assert_zeros(server.memory + buffer_sizes[i], SLOT);
		if (is_iwarp()) {
			end_follow_disconnect(link.server);
			end_follow_disconnect(link.client);
		}
		run_until(end_state(link.server) == RDMSG_QP_ERR);
		/* The sender may have been told of success before the buffer was looked at. */
		assert_int_equal(await_send(&client).wr_id, i);
	}
}

CASE_ON_BOTH(a_completed_send_survives_its_sender)
{
	const unsigned int count = 8;
	struct link link = link_up();

	for (unsigned int i = 0; i < count; i++) {
		pattern_fill(client.memory + i * SLOT, SLOT, i);
		post_send(link.client, i, i * SLOT, SLOT,
			  i == count - 1 ? RDMSG_SEND_SIGNALLED : 0);
	}
	/* A device that completes without buffers gets none until the sender has gone. */
	run_a_while();
	if (client.signalled_outstanding == 0) {
		memset(client.memory, 0, count * SLOT);
		host_close(&client);
	}
	for (unsigned int i = 0; i < count; i++)
		post_receive(link.server, i * SLOT, SLOT);
	run_until(client.signalled_outstanding == 0);
	host_close(&client);

	await_event(&server, link.server->id, RDMSG_DEV_DISCONNECTED);
	for (unsigned int i = 0; i < count; i++)
		assert_pattern(expect_message(link.server, SLOT), SLOT, i);
}

CASE_ON_BOTH(a_write_to_a_destroyed_qp_fails)
{
	struct link link = link_up(), other = link_up();
	const struct rdmsg_mr *target = region_register(
		&server, server.memory, SLOT, RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE);
	struct rdmsg_sge sge = sge_at(&client, 0, SLOT);
	struct rdmsg_send_wr write = remote_wr(RDMSG_OP_WRITE, &sge, target, 0);

	pattern_fill(client.memory, SLOT, 1);
	end_destroy_qp(link.server);
	post(link.client, &write, 1);
	post_send(link.client, 2, 0, SLOT, 0);

	expect_failure(link.client, write.wr_id, RDMSG_WC_RETRY_EXCEEDED);
	expect_failure(link.client, 2, RDMSG_WC_FLUSH);
	assert_int_equal(end_state(link.client), RDMSG_QP_ERR);
	assert_zeros(server.memory, SLOT);
	assert_carries(other.client, other.server);
}
