/* SPDX-License-Identifier: BSD-3-Clause */
/* What a device says of itself, its objects, and how it behaves in its process. */
#include <fcntl.h>
#include <sys/mman.h>

#include "driver/conformance/cases.h"

CASE(capabilities_are_within_the_contract)
{
	const struct rdmsg_dev *dev = server.dev;

	assert_in_range(dev->caps.max_sge, 1, RDMSG_DEV_MAX_SGE);
	assert_true(dev->caps.max_transfer >= MIB);
	assert_true(dev->caps.max_qps >= MAX_ENDS);
	assert_true(dev->caps.max_cqe >= CQ_DEPTH);
	assert_true(dev->caps.max_qp_wr >= QUEUE_DEPTH);
	assert_in_range(strnlen(dev->name, sizeof(dev->name)), 1, sizeof(dev->name) - 1);
	assert_ptr_equal(server.lane->dev, dev);
	assert_true(server.lane->send_cq_capacity >= CQ_DEPTH);
	assert_true(server.lane->recv_cq_capacity >= CQ_DEPTH);
	for (unsigned int i = 0; i < dev->counter_count; i++) {
		assert_non_null(server.lane->counters);
		assert_true(strlen(dev->counters[i].name) > 0);
		assert_true(strlen(dev->counters[i].help) > 0);
	}
	assert_no_completions();
}

CASE(qp_numbers_are_unique_in_a_lane)
{
	/* The later rounds show that a destroyed QP's place is free again. */
	for (unsigned int round = 0; round < 3; round++) {
		for (unsigned int i = 0; i < MAX_ENDS; i++) {
			const struct end *end = end_create(&server);

			assert_ptr_equal(end->qp->lane, server.lane);
			assert_int_equal(end_state(end), RDMSG_QP_RESET);
			assert_int_not_equal(end->qp_num, 0);
			for (unsigned int j = 0; j < i; j++)
				assert_int_not_equal(end->qp_num, server.ends[j].qp_num);
		}
		for (unsigned int i = 0; i < MAX_ENDS; i++)
			end_destroy_qp(&server.ends[i]);
	}
}

CASE(a_lane_outlives_another)
{
	struct rdmsg_lane *other = lane_create(&server, false);
	struct link link = link_up();
	struct rdmsg_wc wc;

	assert_carries(link.client, link.server);
	assert_int_equal(server.queues->poll_recv(other, &wc, 1), 0);
	assert_int_equal(server.queues->poll_send(other, &wc, 1), 0);
	assert_ok(server.queues->lane_destroy(other));
	assert_carries(link.server, link.client);
}

CASE(read_only_memory_can_be_sent)
{
	const uint32_t length = 4 * KIB;
	struct link link = link_up();
	uint8_t *page =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rdmsg_sge sge = {.addr = (uintptr_t)page, .length = length};
	struct rdmsg_send_wr wr = send_wr(1, &sge, RDMSG_SEND_SIGNALLED);
	struct rdmsg_mr *mr;

	assert_ptr_not_equal(page, MAP_FAILED);
	pattern_fill(page, length, 1);
	assert_int_equal(mprotect(page, length, PROT_READ), 0);
	mr = region_register(&client, page, length, 0);
	sge.lkey = mr->lkey;
	post_receive(link.server, 0, length);
	post(link.client, &wr, 1);
	assert_pattern(expect_message(link.server, length), length, 1);
	expect_success(link.client, 1, RDMSG_OP_SEND);
	region_deregister(&client, mr);
	munmap(page, length);
}

CASE(addresses_are_checked_and_canonical)
{
	char bound[RDMSG_ADDRESS_SIZE], canonical[RDMSG_ADDRESS_SIZE];
	char too_long[4 * RDMSG_ADDRESS_SIZE] = "";
	const char *wrong[] = {"", too_long};

	listen_anywhere(bound);
	assert_ok(client.ops->address_parse(client.dev, bound, false, canonical));
	assert_string_equal(canonical, bound);

	memset(too_long, 'a', sizeof(too_long) - 1);
	for (unsigned int i = 0; i < RTE_DIM(wrong); i++) {
		rdmsg_error_set(1, "stale");
		assert_true(client.ops->address_parse(client.dev, wrong[i], false, canonical) < 0);
		assert_string_not_equal(rdmsg_error_text(), "stale");
	}
}

static unsigned int
inheritable_descriptors(void)
{
	unsigned int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

/* The thread of test/driver/mlx5/model stands for hardware, and is no driver's. */
static unsigned int
count_threads(void)
{
	return test_threads_named("!(nic-model)");
}

static unsigned int inheritable_at_start, threads_at_start;

void
note_process_at_start(void)
{
	inheritable_at_start = inheritable_descriptors();
	threads_at_start = count_threads();
}

CASE(no_thread_starts_and_no_descriptor_is_inheritable)
{
	struct link link;

	server_listen();
	link = link_through_listener();
	assert_carries(link.client, link.server);
	assert_int_equal(inheritable_descriptors(), inheritable_at_start);
	assert_int_equal(count_threads(), threads_at_start);
}

CASE(closed_connections_leave_no_descriptor)
{
	unsigned int after_first = 0;

	for (unsigned int round = 0; round < 2 * MAX_ENDS; round++) {
		struct link link = link_up();

		assert_carries(link.client, link.server);
		id_release(&client, link.client->id);
		await_event(&server, link.server->id, RDMSG_DEV_DISCONNECTED);
		id_release(&server, link.server->id);
		end_destroy_qp(link.client);
		end_destroy_qp(link.server);
		if (round == 0)
			after_first = test_open_descriptors();
	}
	run_until(test_open_descriptors() <= after_first);
}
