/* SPDX-License-Identifier: BSD-3-Clause */
/* Cases beside the conformance suite's, for the posts that the provider refuses in ERR. */
#include "driver/conformance/cases.h"

/* The responder's provider learns of it from a CQE that yields no completion. */
CASE(posts_are_taken_by_a_qp_that_failed_unseen)
{
	struct link link = link_up();
	const struct rdmsg_mr *target =
		region_register(&server, server.memory, SLOT, RDMSG_ACCESS_REMOTE_READ);
	struct rdmsg_sge sge = sge_at(&client, 0, SLOT);
	struct rdmsg_send_wr write = remote_wr(RDMSG_OP_WRITE, &sge, target, 0);
	struct rdmsg_wc wc;

	post(link.client, &write, 1);
	expect_failure(link.client, write.wr_id, RDMSG_WC_REMOTE_ACCESS);
	assert_int_equal(await_event(&server, NULL, RDMSG_DEV_QP_FATAL).tag, link.server->tag);
	assert_int_equal(server.queues->poll_send(server.lane, &wc, 1), 0);

	post_receive(link.server, 0, SLOT);
	post_send(link.server, 1, 0, SLOT, RDMSG_SEND_SIGNALLED);
	expect_failure(link.server, 1, RDMSG_WC_FLUSH);
}

CASE(refused_sends_fill_the_queue_and_go_with_their_qp)
{
	struct link doomed = link_up(), other = link_up();
	struct rdmsg_send_wr extra = send_wr(QUEUE_DEPTH, NULL, 0);
	unsigned int posted;

	end_modify(doomed.client, RDMSG_QP_ERR, NULL);
	end_modify(other.client, RDMSG_QP_ERR, NULL);
	post_send(other.client, 7, 0, SLOT, 0);
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++)
		post_send(doomed.client, i, 0, SLOT, 0);
	assert_int_equal(try_post(doomed.client, &extra, 1, &posted), -ENOMEM);
	end_destroy_qp(doomed.client);
	expect_failure(other.client, 7, RDMSG_WC_FLUSH);
	assert_no_completions();
}

CASE(posts_that_come_too_early_are_still_refused)
{
	struct end *end = end_create(&server);
	struct rdmsg_recv_wr receive = receive_wr(&server, 0, SLOT);
	struct rdmsg_send_wr send = send_wr(0, NULL, 0);
	unsigned int posted;

	assert_int_equal(try_post(end, &send, 1, &posted), -EINVAL);
	assert_int_equal(try_post_receives(end, &receive, 1, &posted), -EINVAL);
}
