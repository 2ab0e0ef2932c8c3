/* SPDX-License-Identifier: BSD-3-Clause */
/* Polling follows the active connections: cooling, the doorbell, the sweep, and many idle QPs. */
#include <stdio.h>
#include <sys/resource.h>

#include "cases.h"
#include "shm/lane.h"

#define MANY_QPS 10000

static uint64_t
counter(const struct host *host, enum shm_counter which)
{
	return host->lane->counters[which];
}

/* Runs the lane on a clock of the test's own. */
static void
cool_down(struct rdmsg_lane *lane)
{
	struct rdmsg_wc wc;

	for (unsigned int i = 0; i < MANY_QPS && shm_lane_of(lane)->hot_count > 0; i++) {
		lane->now_ns += 10 * RDMSG_MILLISECOND;
		assert_int_equal(lane->dev->queues->poll_recv(lane, &wc, 1), 0);
	}
	assert_int_equal(shm_lane_of(lane)->hot_count, 0);
}

/* The clock stands still, so the sweep cannot help. */
static struct rdmsg_wc
poll_one(struct rdmsg_lane *lane)
{
	struct rdmsg_wc wc;

	assert_int_equal(lane->dev->queues->poll_recv(lane, &wc, 1), 1);
	assert_status(wc, RDMSG_WC_SUCCESS);
	return wc;
}

static void
only_a_cold_qp_needs_the_doorbell(void **state __rte_unused)
{
	struct link link = link_up();

	cool_down(server.lane);
	for (unsigned int i = 0; i < 10; i++) {
		post_receive(link.server, 0, KIB);
		post_send(link.client, i, 0, 8, 0);
		poll_one(server.lane);
	}
	assert_int_equal(counter(&client, SHM_COUNT_BELLS), 1);
	assert_int_equal(counter(&server, SHM_COUNT_WAKES), 1);
	assert_int_equal(counter(&client, SHM_COUNT_QUEUED), 0);
}

static void
the_sweep_makes_up_for_a_wiped_doorbell(void **state __rte_unused)
{
	struct link link = link_up();

	cool_down(server.lane);
	post_receive(link.server, 0, KIB);
	post_send(link.client, 1, 0, 8, 0);
	memset(shm_qp_of(link.client->qp)->peer_bell, 0, sizeof(struct shm_bell));
	expect_message(link.server, 8);
	assert_int_equal(counter(&server, SHM_COUNT_SWEPT), 1);
}

static void
a_scribbled_doorbell_wakes_nobody(void **state __rte_unused)
{
	struct link link = link_up();
	struct rdmsg_wc wc;

	cool_down(server.lane);
	memset(shm_qp_of(link.client->qp)->peer_bell, 0xff, sizeof(struct shm_bell));
	assert_int_equal(server.queues->poll_recv(server.lane, &wc, 1), 0);
	assert_int_equal(shm_lane_of(server.lane)->hot_count, 0);
	assert_carries(link.client, link.server);
}

/* Returns whether the QP is still hot after a millisecond of quiet. */
static bool
outlasts_a_pause(struct rdmsg_lane *lane, struct rdmsg_qp *qp)
{
	struct rdmsg_wc wc;

	for (unsigned int i = 0; i < 10; i++) {
		lane->now_ns += 100 * RDMSG_MICROSECOND;
		assert_int_equal(lane->dev->queues->poll_recv(lane, &wc, 1), 0);
		for (struct end *other = server.ends; other->qp != NULL; other++)
			if (other->qp != qp)
				shm_lane_warm(shm_qp_of(other->qp));
	}
	return shm_qp_of(qp)->heat == SHM_HOT;
}

static void
a_qp_that_is_woken_soon_stays_hot_for_longer(void **state __rte_unused)
{
	struct link link = link_up();

	for (unsigned int i = 0; i < 5; i++)
		link_up();
	cool_down(server.lane);
	server.lane->now_ns += RDMSG_SECOND;
	for (unsigned int i = 0; i < 2; i++) {
		post_receive(link.server, 0, KIB);
		post_send(link.client, i, 0, 8, 0);
		poll_one(server.lane);
		assert_int_equal(outlasts_a_pause(server.lane, link.server->qp), i == 1);
	}
}

static void
heartbeats_stay_in_the_first_page(void **state __rte_unused)
{
	struct link link = link_up();
	const struct shm_writer *writer = &shm_qp_of(link.client->qp)->requests_out;

	for (unsigned int i = 0; i < 200; i++) {
		cool_down(server.lane);
		post_receive(link.server, 0, KIB);
		post_send(link.client, i, 0, 16, RDMSG_SEND_SIGNALLED);
		assert_int_equal(poll_one(server.lane).byte_len, 16);
		expect_success(link.client, i, RDMSG_OP_SEND);
	}
	assert_zeros((const uint8_t *)writer->ring + SHM_PAGE, (size_t)4 * SHM_PAGE);
}

static struct rdmsg_dev_event
next_of_type(enum rdmsg_dev_event_type type)
{
	uint64_t deadline = deadline_start();
	struct rdmsg_dev_event event;

	while (server.ops->next_event(server.dev, &event) == 0)
		assert_true(test_now_ns() < deadline);
	if (event.type != type)
		fail_msg("event %d came in place of %d: %s", event.type, type, event.detail);
	return event;
}

static void
make_ready(struct rdmsg_qp *qp, const struct rdmsg_route *path)
{
	for (enum rdmsg_qp_state next = RDMSG_QP_INIT; next <= RDMSG_QP_RTS; next++)
		assert_ok(server.queues->qp_modify(qp, next, path));
}

static void
connect_to_self(struct rdmsg_lane *lane, const char *address, struct rdmsg_qp *qps[2])
{
	const struct rdmsg_qp_conf conf = {.send_depth = 128};
	struct rdmsg_dev_event event;
	struct rdmsg_cm_id *id;

	assert_ok(server.queues->qp_create(lane, &conf, &qps[0]));
	assert_ok(server.queues->qp_create(lane, &conf, &qps[1]));
	assert_ok(server.ops->cm_resolve(server.dev, address, &id));
	next_of_type(RDMSG_DEV_RESOLVED);
	assert_ok(server.ops->cm_connect(id, &qps[0]->endpoint, NULL, 0));
	event = next_of_type(RDMSG_DEV_REQUEST);
	make_ready(qps[1], &event.path);
	assert_ok(server.ops->cm_accept(event.id, &qps[1]->endpoint, NULL, 0));
	event = next_of_type(RDMSG_DEV_RESPONSE);
	make_ready(qps[0], &event.path);
	assert_ok(server.ops->cm_establish(id));
	next_of_type(RDMSG_DEV_ESTABLISHED);
}

static void
a_crowd_of_hot_qps_is_served_from_the_first_pages(void **state __rte_unused)
{
	struct rdmsg_qp *qps[100];
	const struct rdmsg_lane_conf conf = {.max_qps = RTE_DIM(qps), .srq_depth = 1};
	const struct rdmsg_recv_wr receive = receive_wr(&server, 0, KIB);
	char address[RDMSG_ADDRESS_SIZE];
	struct rdmsg_lane *lane;
	unsigned int posted;

	listen_anywhere(address);
	assert_ok(server.queues->lane_create(server.dev, &conf, &lane));
	for (unsigned int i = 0; i < RTE_DIM(qps); i += 2)
		connect_to_self(lane, address, &qps[i]);
	for (uint32_t i = 0; i < 100; i++) {
		const rdmsg_prefix prefix = {i};
		unsigned int polls = 0;
		struct rdmsg_wc wc;

		assert_ok(server.queues->post_recv(lane, NULL, &receive, 1, &posted));
		assert_ok(server.queues->post_small(qps[0], i, prefix, server.memory + KIB, 200));
		while (server.queues->poll_recv(lane, &wc, 1) == 0)
			assert_in_range(++polls, 0, RTE_DIM(qps));
		assert_int_equal(wc.byte_len, sizeof(prefix) + 200);
		assert_memory_equal(server.memory, &prefix, sizeof(prefix));
	}
	assert_zeros((const uint8_t *)shm_qp_of(qps[0])->requests_out.ring + SHM_PAGE,
		     (size_t)4 * SHM_PAGE);
	host_close(&server);
}

static void
one_lane_talks_to_itself_on_ten_thousand_qps(void **state __rte_unused)
{
	static struct rdmsg_qp *qps[MANY_QPS];
	const struct rdmsg_lane_conf conf = {.max_qps = MANY_QPS, .srq_depth = 1};
	const struct rdmsg_recv_wr receive = receive_wr(&server, 0, KIB);
	const struct rdmsg_sge sge = sge_at(&server, KIB, 8);
	const struct rdmsg_send_wr send = send_wr(1, &sge, 0);
	char address[RDMSG_ADDRESS_SIZE];
	unsigned int descriptors, posted;
	struct rdmsg_lane *lane;
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < MANY_QPS + 100) {
		printf("The hard limit on descriptors is too low for %d QPs.\n", MANY_QPS);
		skip();
	}
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	listen_anywhere(address);
	descriptors = test_open_descriptors();
	assert_ok(server.queues->lane_create(server.dev, &conf, &lane));
	for (unsigned int i = 0; i < MANY_QPS; i += 2)
		connect_to_self(lane, address, &qps[i]);
	assert_int_equal(test_open_descriptors(), descriptors + MANY_QPS);
	assert_int_equal(count_mappings("rdmsg-bells"), 3); /* two devices' own, and one peer's */

	cool_down(lane);
	for (unsigned int i = 0; i < MANY_QPS; i++) {
		assert_ok(server.queues->post_recv(lane, NULL, &receive, 1, &posted));
		assert_ok(server.queues->post_send(qps[i], &send, 1, &posted));
		assert_int_equal(poll_one(lane).qp_num, qps[i ^ 1]->endpoint.qp_num);
		assert_int_equal(shm_lane_of(lane)->hot_count, 1);
		cool_down(lane);
	}
	/* Closing frees what is left. */
	host_close(&server);
	assert_int_equal(count_mappings("rdmsg-rings"), 0);
}

int
run_polling_cases(void)
{
	const struct CMUnitTest cases[] = {
		CASE(only_a_cold_qp_needs_the_doorbell),
		CASE(the_sweep_makes_up_for_a_wiped_doorbell),
		CASE(a_scribbled_doorbell_wakes_nobody),
		CASE(a_qp_that_is_woken_soon_stays_hot_for_longer),
		CASE(heartbeats_stay_in_the_first_page),
		CASE(a_crowd_of_hot_qps_is_served_from_the_first_pages),
		CASE(one_lane_talks_to_itself_on_ten_thousand_qps),
	};

	return cmocka_run_group_tests(cases, NULL, NULL);
}
