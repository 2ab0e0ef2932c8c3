/* SPDX-License-Identifier: BSD-3-Clause */
/* Each trap: quiet up to the limit, and sprung by the offence itself. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

/* That trap has fired so often and no other has, by the lane's counters too. */
static void
assert_trapped(const struct host *host, enum fault_trap trap, uint64_t count)
{
	unsigned int first = host->dev->counter_count - FAULT_TRAP_COUNT;

	assert_int_equal(fault_trapped(host->dev, trap), count);
	assert_int_equal(fault_trapped(host->dev, FAULT_TRAP_COUNT), count);
	assert_contains(host->dev->counters[first + trap].name, "fault_trap_");
	assert_int_equal(host->lane->counters[first + trap], count);
}

CASE_ON(polling_a_destroyed_qps_completion, "fault=none")
{
	struct link drained = link_up(), hasty = link_up();

	end_modify(drained.client, RDMSG_QP_ERR, NULL);
	post_send(drained.client, 1, 0, SLOT, SIGNALLED);
	expect_failure(drained.client, 1, RDMSG_WC_FLUSH);
	end_destroy_qp(drained.client);
	assert_no_completions();

	end_modify(hasty.client, RDMSG_QP_ERR, NULL);
	post_send(hasty.client, 2, 0, SLOT, SIGNALLED);
	end_destroy_qp(hasty.client);
	assert_trapped(&client, FAULT_TRAP_DESTROYED_QP, 0);
	assert_int_equal(await_send(&client).wr_id, 2);
	assert_trapped(&client, FAULT_TRAP_DESTROYED_QP, 1);
}

CASE_ON(polling_after_destroying_a_working_qp, "fault=none")
{
	end_destroy_qp(link_up().server);
	assert_trapped(&server, FAULT_TRAP_DESTROYED_QP, 0);
	run_a_while();
	assert_trapped(&server, FAULT_TRAP_DESTROYED_QP, 1);
}

CASE_ON(overrunning_a_send_queue_or_its_limits, "fault_max_inline=16,fault_max_sge=1")
{
	struct rdmsg_sge sges[] = {sge_at(&client, 0, 17), sge_at(&client, 17, 1)};
	struct rdmsg_send_wr wr = send_wr(0, sges, RDMSG_SEND_INLINE);
	struct link link = link_up();
	unsigned int posted;

	assert_int_equal(try_post(link.client, &wr, 1, &posted), -EINVAL);
	wr.flags = 0;
	wr.num_sge = 2;
	assert_int_equal(try_post(link.client, &wr, 1, &posted), -EINVAL);
	wr.num_sge = 1;
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++)
		post(link.client, &wr, 1);
	assert_trapped(&client, FAULT_TRAP_QUEUE_OVERRUN, 2);
	assert_int_equal(try_post(link.client, &wr, 1, &posted), -ENOMEM);
	assert_trapped(&client, FAULT_TRAP_QUEUE_OVERRUN, 3);
}

CASE_ON(overrunning_a_receive_queue, "fault=none")
{
	struct rdmsg_recv_wr extra = receive_wr(&server, QUEUE_DEPTH * SLOT, SLOT);
	struct link link = link_up();
	unsigned int posted;

	for (unsigned int i = 0; i < QUEUE_DEPTH; i++)
		post_receive(link.server, i * SLOT, SLOT);
	assert_trapped(&server, FAULT_TRAP_QUEUE_OVERRUN, 0);
	assert_int_equal(try_post_receives(link.server, &extra, 1, &posted), -ENOMEM);
	assert_trapped(&server, FAULT_TRAP_QUEUE_OVERRUN, 1);
}

CASE_WITH(overrunning_a_receive_queue_without_srq, overrunning_a_receive_queue, DEVICE NO_SRQ)

CASE_ON(posting_more_than_a_cq_could_flush, NO_SRQ)
{
	struct rdmsg_lane_conf conf = {
		.socket_id = -1, .max_qps = 2, .send_cq_depth = 4, .recv_cq_depth = 4};
	struct link links[2];

	assert_ok(client.queues->lane_destroy(client.lane));
	assert_ok(client.queues->lane_create(client.dev, &conf, &client.lane));
	for (unsigned int i = 0; i < RTE_DIM(links); i++)
		links[i] = link_up();
	for (unsigned int i = 0; i <= 4; i++) {
		assert_trapped(&client, FAULT_TRAP_CQ_OVERRUN, 0);
		post_send(links[i % 2].client, i, MIB, SLOT, 0);
	}
	for (unsigned int i = 0; i <= 4; i++) {
		assert_trapped(&client, FAULT_TRAP_CQ_OVERRUN, 1);
		post_receive(links[i % 2].client, i * SLOT, SLOT);
	}
	assert_trapped(&client, FAULT_TRAP_CQ_OVERRUN, 2);
}

CASE_ON(posting_what_a_key_does_not_cover, "fault_needs_lkey=on")
{
	uint64_t start = (uintptr_t)client.memory + SLOT;
	struct rdmsg_mr *mr = region_register(&client, client.memory + SLOT, SLOT, 0);
	uint32_t old_key = mr->lkey, key;

	region_deregister(&client, mr);
	key = region_register(&client, client.memory + SLOT, SLOT, 0)->lkey;

	const struct rdmsg_sge sges[] = {
		{start, SLOT, key},	{start - 1, SLOT, key}, {start + 1, SLOT, key},
		{start, SLOT, old_key}, {start, SLOT, 0},
	};
	struct rdmsg_recv_wr read_only = {1, sges[0]};
	struct link link;
	unsigned int posted;

	for (unsigned int i = 0; i < RTE_DIM(sges); i++) {
		struct rdmsg_send_wr wr = send_wr(i, &sges[i], SIGNALLED);

		link = link_up();
		post_receive(link.server, i * SLOT, SLOT);
		post(link.client, &wr, 1);
		assert_status(await_send(&client),
			      i ? RDMSG_WC_LOCAL_PROTECTION : RDMSG_WC_SUCCESS);
		assert_trapped(&client, FAULT_TRAP_BAD_KEY, i);
	}
	assert_int_equal(try_post_receives(link.client, &read_only, 1, &posted), -EINVAL);
	assert_trapped(&client, FAULT_TRAP_BAD_KEY, RTE_DIM(sges));
}

CASE_ON(posting_a_buffer_that_is_still_posted, "fault=none")
{
	const size_t page = 4 * KIB;
	struct link link = link_up();

	post_receive(link.server, page - SLOT / 2, SLOT);
	post_receive(link.server, page + SLOT / 2, SLOT);
	post_send(link.server, 1, 0, page - SLOT / 2, 0);
	assert_trapped(&server, FAULT_TRAP_BUFFER_REUSE, 0);
	post_receive(link.server, page + SLOT / 2, SLOT);
	assert_trapped(&server, FAULT_TRAP_BUFFER_REUSE, 1);
	post_send(link.server, 2, page, 1, 0);
	assert_trapped(&server, FAULT_TRAP_BUFFER_REUSE, 2);
}

CASE_ON(changing_a_buffer_that_is_being_sent, "fault=none")
{
	struct link link = link_up();

	for (size_t i = 0; i < 3; i++)
		post_receive(link.server, i * SLOT, SLOT);
	post_send(link.client, 1, 0, 8, SIGNALLED | RDMSG_SEND_INLINE);
	client.memory[0]++;
	expect_success(link.client, 1, RDMSG_OP_SEND);
	assert_trapped(&client, FAULT_TRAP_BUFFER_REUSE, 0);

	post_send(link.client, 2, 0, SLOT, 0);
	post_send(link.client, 3, SLOT, SLOT, SIGNALLED);
	client.memory[SLOT / 2]++;
	expect_success(link.client, 3, RDMSG_OP_SEND);
	assert_trapped(&client, FAULT_TRAP_BUFFER_REUSE, 1);
}

CASE_ON(a_read_may_land_in_the_buffer_of_a_fenced_request, "fault=none")
{
	struct rdmsg_mr *target = region_register(
		&server, server.memory, 2 * SLOT,
		RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_READ | RDMSG_ACCESS_REMOTE_WRITE);
	struct rdmsg_sge sge = sge_at(&client, 0, SLOT);
	struct rdmsg_send_wr wrs[] = {
		remote_wr(RDMSG_OP_READ, &sge, target, 0),
		remote_wr(RDMSG_OP_WRITE, &sge, target, SLOT),
		send_wr(1, &sge, SIGNALLED | RDMSG_SEND_FENCE),
	};
	struct link link = link_up();

	pattern_fill(server.memory, SLOT, 7);
	post_receive(link.server, 2 * SLOT, SLOT);
	wrs[1].flags |= RDMSG_SEND_FENCE;
	post(link.client, wrs, RTE_DIM(wrs));
	for (unsigned int i = 0; i < RTE_DIM(wrs); i++)
		expect_success(link.client, wrs[i].wr_id, wrs[i].opcode);
	assert_pattern(expect_message(link.server, SLOT), SLOT, 7);
	assert_pattern(server.memory + SLOT, SLOT, 7);
	assert_trapped(&client, FAULT_TRAP_BUFFER_REUSE, 0);

	/* Once the read has ended, buffers are watched again. */
	send_one(link, 2);
	client.memory[0]++;
	expect_success(link.client, 2, RDMSG_OP_SEND);
	assert_trapped(&client, FAULT_TRAP_BUFFER_REUSE, 1);
}

CASE_ON(a_trap_is_fatal_or_ignored_if_asked, "fault=none")
{
	struct link link = link_up();
	int status;
	pid_t child;

	assert_ok(fault_set(server.dev, "fault_police=off"));
	post_receive(link.server, 0, SLOT);
	post_receive(link.server, 0, SLOT);
	assert_trapped(&server, FAULT_TRAP_BUFFER_REUSE, 0);

	assert_ok(fault_set(server.dev, "fault_police=abort"));
	child = fork();
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		post_receive(link.server, 0, SLOT);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
