/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the verbs driver promises beyond the contract. It needs the guest's two devices: rxe0 with
 * 198.18.0.2 (GID 1) and 2001:db8::2 (GID 2), and rxe1 with 198.19.0.2.
 */
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/rdma_cma.h>
#include <rte_eal.h>
#include <rte_malloc.h>

#include "kit/contract/fixture.h"
#include "kit/spec.h"
#include "verbs/verbs.h"

static int
start_hosts(void **state)
{
	settings = *(const struct settings *)*state;
	return fixture_setup(state);
}

#define CASE_ON(function, dialler, listener, at) \
	cmocka_unit_test_prestate_setup_teardown( \
		function, start_hosts, fixture_teardown, \
		(&(struct settings){dialler, listener, at, true}))
#define RXE0 "verbs,dev=rxe0"
#define PLAIN_CASE(function) CASE_ON(function, RXE0, RXE0, "198.18.0.2:0")

static struct ibv_qp_attr
attributes_of(const struct end *end)
{
	const int mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			 IBV_QP_RNR_RETRY | IBV_QP_MIN_RNR_TIMER;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(verbs_qp_of(end->qp)->qp, &attr, mask, &init), 0);
	return attr;
}

static void
the_route_decides_by_default(void **state __rte_unused)
{
	struct ibv_qp_attr attr = attributes_of(link_up().client);

	assert_int_equal(attr.path_mtu, IBV_MTU_1024);
	assert_int_equal(attr.ah_attr.grh.sgid_index, 1);
	assert_int_equal(attr.ah_attr.grh.traffic_class, 0);
	assert_int_equal(attr.rnr_retry, 7);
	/* 0 is the longest, and 14 is about a millisecond. */
	assert_in_range(attr.min_rnr_timer, 1, 14);
}

#define OVERRIDES RXE0 ",port=1,gid=2,mtu=512,tclass=104,ack_timeout=1s,retries=5"

static void
options_override_the_route(void **state __rte_unused)
{
	struct link link = link_up();

	for (int i = 0; i < 2; i++) {
		struct ibv_qp_attr attr = attributes_of(i == 0 ? link.client : link.server);

		assert_int_equal(attr.path_mtu, IBV_MTU_512);
		assert_int_equal(attr.ah_attr.grh.sgid_index, 2);
		assert_int_equal(attr.ah_attr.grh.traffic_class, 104);
		assert_int_equal(attr.timeout, 18);
		assert_int_equal(attr.retry_cnt, 5);
	}
	assert_carries(link.client, link.server);
}

static int
open_device(const char *text, struct rdmsg_spec *spec, struct rdmsg_dev **dev)
{
	struct rdmsg_dev_env env = rdmsg_dev_env_real();

	assert_ok(test_spec_parse(spec, text, NULL, NULL));
	return rdmsg_spec_open(spec, &env, dev);
}

static void
options_that_the_device_cannot_meet_are_named(void **state __rte_unused)
{
	static const char *const refusals[][2] = {
		{"verbs,dev=rxe", "no RDMA device 'rxe'"},
		{RXE0 ",port=2", "has no port 2"},
		{RXE0 ",gid=99", "has no GID 99"},
		{RXE0 ",mtu=4096", "MTU of 1024"},
	};
	unsigned int descriptors = test_open_descriptors();

	for (size_t i = 0; i < RTE_DIM(refusals); i++) {
		struct rdmsg_spec spec;
		struct rdmsg_dev *dev;

		assert_true(open_device(refusals[i][0], &spec, &dev) < 0);
		assert_contains(rdmsg_error_text(), refusals[i][1]);
		rdmsg_spec_free(&spec);
	}
	assert_int_equal(test_open_descriptors(), descriptors);
}

static void
the_inline_size_is_what_the_device_grants(void **state __rte_unused)
{
	struct link link = link_up();
	uint32_t granted = client.dev->caps.max_inline;

	assert_in_range(granted, 64, 1024);
	pattern_fill(client.memory, granted, 1);
	post_receive(link.server, 0, granted);
	post_send(link.client, 1, 0, granted, RDMSG_SEND_INLINE);
	assert_pattern(expect_message(link.server, granted), granted, 1);
}

static void
addresses_of_no_use_to_a_listener_are_named(void **state __rte_unused)
{
	static const char *const refusals[][2] = {
		{"127.0.0.1:0", "not on an RDMA device"},
		{"[::1]:0", "not on an RDMA device"},
		{"198.18.0.77:0", "not on an RDMA device"},
		{"198.19.0.2:0", "on port 1 of rxe1, but the engine uses port 1 of rxe0"},
		{"[2001:db8::2]:0", "GID 1 of rxe0 is not"},
	};
	char bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *id;

	for (size_t i = 0; i < RTE_DIM(refusals); i++) {
		assert_int_equal(server.ops->cm_listen(server.dev, refusals[i][0], &id, bound),
				 -EADDRNOTAVAIL);
		assert_contains(rdmsg_error_text(), refusals[i][1]);
	}
}

static void
a_route_through_another_device_is_refused(void **state __rte_unused)
{
	struct rdmsg_dev_event event;
	struct rdmsg_cm_id *id;

	assert_ok(client.ops->cm_resolve(client.dev, "198.19.0.2:7400", &id));
	id_adopt(&client, id);
	event = await_event(&client, id, RDMSG_DEV_UNREACHABLE);
	assert_contains(event.detail, "of rxe1, but the engine uses port 1 of rxe0");
}

static void
a_request_on_another_device_is_refused(void **state __rte_unused)
{
	char bound[RDMSG_ADDRESS_SIZE], address[RDMSG_ADDRESS_SIZE];
	struct rdmsg_dev_event event;

	listen_anywhere(bound);
	snprintf(address, sizeof(address), "198.18.0.2%s", strrchr(bound, ':'));
	event = await_event(&client, link_dial(address, NULL, 0)->id, RDMSG_DEV_UNREACHABLE);
	assert_contains(event.detail, "another RDMA device");
	assert_int_equal(server.event_count, 0);
}

/* A write by the parent while a child shares the page must not part it from the device. */
static void
registered_memory_survives_fork_and_exec(void **state __rte_unused)
{
	struct link link = link_up();
	int gate[2], status;
	pid_t child;
	char byte;

	assert_int_equal(pipe(gate), 0);
	child = fork();
	if (child == 0) {
		close(gate[1]);
		if (read(gate[0], &byte, 1) == 0)
			execl("/bin/sh", "sh", "-c", "! ls -l /proc/$$/fd | grep infiniband", NULL);
		_exit(1);
	}
	close(gate[0]);
	assert_carries(link.client, link.server);
	assert_carries(link.server, link.client);
	close(gate[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_carries(link.client, link.server);
}

static int
poll_and_write_nothing(struct ibv_cq *cq __rte_unused, int n __rte_unused,
		       struct ibv_wc *wcs __rte_unused)
{
	return 1;
}

static void
an_unwritten_completion_reads_as_zeros(void **state __rte_unused)
{
	struct ibv_context_ops *provider = &verbs_dev_of(server.dev)->context->ops;
	const struct ibv_context_ops real = *provider;
	struct link link = link_up();
	struct rdmsg_wc wc;
	int count;

	assert_carries(link.client, link.server);
	provider->poll_cq = poll_and_write_nothing;
	count = server.queues->poll_recv(server.lane, &wc, 1);
	*provider = real;
	assert_int_equal(count, 1);
	assert_int_equal(wc.wr_id | wc.qp_num | wc.byte_len, 0);
}

/* Queues that a QP of the test's own still uses cannot be destroyed. */
static void
close_frees_what_a_failed_destroy_left(void **state __rte_unused)
{
	const struct rdmsg_lane_conf conf = {
		.socket_id = SOCKET_ID_ANY, .send_cq_depth = 8, .recv_cq_depth = 8};
	struct ibv_qp_init_attr attr = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1}};
	struct rte_malloc_socket_stats before, after;
	struct rdmsg_lane *lane;
	struct rdmsg_spec spec;
	struct rdmsg_dev *dev;
	struct ibv_qp *user;

	rte_malloc_get_socket_stats(0, &before);
	assert_ok(open_device(RXE0, &spec, &dev));
	assert_ok(dev->queues->lane_create(dev, &conf, &lane));
	attr.send_cq = attr.recv_cq = verbs_lane_of(lane)->send_cq;
	user = ibv_create_qp(verbs_dev_of(dev)->pd, &attr);
	assert_non_null(user);
	assert_int_equal(dev->queues->lane_destroy(lane), -EBUSY);
	assert_int_equal(ibv_destroy_qp(user), 0);
	dev->ops->close(dev);
	rdmsg_spec_free(&spec);
	rte_malloc_get_socket_stats(0, &after);
	assert_int_equal(after.alloc_count, before.alloc_count);
}

/* What the epoch list is for. The first flush shows that the device is writing them. */
static void
f1_soft_roce_returns_completions_of_a_destroyed_qp(void **state __rte_unused)
{
	struct link link = link_up();
	uint64_t deadline = deadline_start();
	struct rdmsg_wc wcs[QUEUE_DEPTH];
	int count;

	end_modify(link.client, RDMSG_QP_ERR, NULL);
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++)
		post_send(link.client, i, 0, 8, 0);
	while (client.queues->poll_send(client.lane, wcs, 1) == 0)
		assert_true(test_now_ns() < deadline);
	usleep(100 * 1000);
	end_destroy_qp(link.client);

	count = client.queues->poll_send(client.lane, wcs, QUEUE_DEPTH);
	assert_in_range(count, 1, QUEUE_DEPTH - 1);
	for (int i = 0; i < count; i++)
		assert_int_equal(wcs[i].qp_num, link.client->qp_num);
}

static void
path_link_local_gid_listed_first(void **state __rte_unused)
{
	struct link link = link_up();
	union ibv_gid first;

	assert_int_equal(ibv_query_gid(verbs_dev_of(client.dev)->context, 1, 0, &first), 0);
	assert_true(IN6_IS_ADDR_LINKLOCAL((struct in6_addr *)&first));
	assert_int_equal(attributes_of(link.client).ah_attr.grh.sgid_index, 2);
	assert_int_equal(attributes_of(link.server).ah_attr.grh.sgid_index, 2);
	assert_carries(link.client, link.server);
}

static void
provider_no_thread_domain(void **state __rte_unused)
{
	struct ibv_td_init_attr attr = {0};
	struct link link = link_up();

	assert_null(ibv_alloc_td(verbs_dev_of(client.dev)->context, &attr));
	assert_carries(link.client, link.server);
}

int
main(void)
{
	const struct CMUnitTest cases[] = {
		PLAIN_CASE(the_route_decides_by_default),
		CASE_ON(options_override_the_route, OVERRIDES, OVERRIDES, "[2001:db8::2]:0"),
		PLAIN_CASE(options_that_the_device_cannot_meet_are_named),
		CASE_ON(the_inline_size_is_what_the_device_grants, RXE0 ",max_inline=1024", RXE0,
			"198.18.0.2:0"),
		CASE_ON(addresses_of_no_use_to_a_listener_are_named, RXE0, RXE0 ",gid=1", NULL),
		PLAIN_CASE(a_route_through_another_device_is_refused),
		CASE_ON(a_request_on_another_device_is_refused, RXE0, "verbs,dev=rxe1",
			"0.0.0.0:0"),
		PLAIN_CASE(registered_memory_survives_fork_and_exec),
		PLAIN_CASE(an_unwritten_completion_reads_as_zeros),
		PLAIN_CASE(close_frees_what_a_failed_destroy_left),
		PLAIN_CASE(f1_soft_roce_returns_completions_of_a_destroyed_qp),
		CASE_ON(path_link_local_gid_listed_first, RXE0, RXE0, "[2001:db8::2]:0"),
		PLAIN_CASE(provider_no_thread_domain),
	};
	int failed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(64);
	/* librdmacm keeps each device open from its first use, which is no case's leak. */
	rdma_free_devices(rdma_get_devices(NULL));
	failed = cmocka_run_group_tests(cases, NULL, NULL);
	settings = (struct settings){RXE0, RXE0, "198.18.0.2:0", true};
	failed += cases_run("stale", NULL, fixture_setup, fixture_teardown);
	rte_eal_cleanup();
	return failed != 0;
}
