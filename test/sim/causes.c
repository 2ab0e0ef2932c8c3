/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection ends for the reason that fits its cause and its transport, or does not end at all.
 */
#include <sys/resource.h>
#include <unistd.h>

#include "sim/causes.h"
#include "sim/setting.h"

#define SMALL "max_message=64k"
#define DESCRIPTOR_LIMIT 128

/* Worker `count` at the first address accepts and goes away. The second has only worker 1. */
static void
fall_back_to_another_worker(void **state)
{
	const struct setting *setting = *state;
	const char *spec = setting_spec(setting, 2);
	struct test_node *first = add_node(.spec = spec, .worker_id = setting->count);
	struct test_node *second = add_node(.spec = spec, .worker_id = 1);
	struct test_node *client = add_node(.spec = spec);
	const char *address = listen_on(first);
	struct test_link *link, *request;

	first->undecided = true;
	link = dial(client, test_format("%s,%s", address, listen_on(second)));
	request = await_request(link);
	client->frozen = true;
	assert_int_equal(test_link_accept(request, NULL, 0), 0);
	run_for_ms(100);
	world_crash(first, WORLD_KILLED);
	request->id = ~request->id; /* so that it is not taken for the dial's other end */
	run_for_ms(100);
	client->frozen = false;
	await(link->connected.type != 0 || link->closed.type != 0);
	assert_int_equal(query(link).peer_worker, 1);
	assert_ptr_equal(await_request(link)->node, second);
	exchange((struct pair){link, find_peer(link)});
}

CASE_ON_EACH_TRANSPORT(cause_worker_3_is_gone_and_any_will_do, fall_back_to_another_worker, 3, 0,
		       SMALL)
CASE_ON_EACH_TRANSPORT(cause_worker_1023_is_gone_and_any_will_do, fall_back_to_another_worker, 1023,
		       0, SMALL)

/* Each of `count` connections sends before the control thread has heard that the peer is gone. */
static void
outlive_the_peer(void **state)
{
	const struct setting *setting = *state;
	struct test_node *node = add_node_with_room(setting, setting->count, 0);
	struct test_node *peer = add_node_with_room(setting, setting->count, 0);
	const char *address = listen_on(peer);
	struct test_link *link;

	for (unsigned int i = 0; i < setting->count; i++)
		connect_to(node, address);
	world_crash(peer, WORLD_KILLED);
	TAILQ_FOREACH(link, &node->links, in_all)
		queue_external(link, 2, setting->length);
	for (unsigned int i = 0; i < 2000; i++) {
		test_node_step(node);
		world_skip(RDMSG_MILLISECOND / 2);
	}
	TAILQ_FOREACH(link, &node->links, in_all)
		await_closed(link, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(world_log_count("MTU") + world_log_count("firmware"), 0);
}

CASE_ON(shm, cause_peer_of_1_is_gone, outlive_the_peer, 1, 50000, SMALL)
CASE_ON(shm, cause_peer_of_200_is_gone, outlive_the_peer, 200, 100, SMALL)

/* It hears of the failed send, then of the disconnect, and aborts while it waits for more. */
CASE(cause_retries_ran_out_because_the_peer_had_left)
{
	struct pair pair = connect_new_nodes("sim_retry_time=16ms,sim_cm_latency=25ms");

	test_link_abort(pair.b);
	run_for_ms(1);
	queue_plain(pair.a, 1, 100);
	run_for_ms(30);
	assert_int_equal(test_node_counter(pair.a->node, "retry_errors"), 1);
	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
}

/* Returns whether a dial succeeds while the process can open only this many more descriptors. */
static bool
dial_with_descriptors(struct test_node *client, const char *address, unsigned int left)
{
	int fillers[DESCRIPTOR_LIMIT];
	struct rlimit usual, lowered;
	struct test_link *link;
	unsigned int count = 0;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	lowered = (struct rlimit){DESCRIPTOR_LIMIT, usual.rlim_max};
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &lowered), 0);
	while ((fillers[count] = dup(STDERR_FILENO)) >= 0)
		count++;
	while (left-- > 0 && count > 0)
		close(fillers[--count]);
	link = dial(client, address);
	/* A listener that lacks descriptors rests in real time, which the dial must not outrun. */
	await((usleep(100), link->connected.type != 0 || link->closed.type != 0));
	while (count > 0)
		close(fillers[--count]);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	if (link->connected.type == 0)
		await_closed(link, RDMSG_REASON_SETUP_FAILED);
	return link->connected.type != 0;
}

/* Set-up gets one step further each time, at one end or the other. */
CASE(cause_descriptors_run_out)
{
	struct test_node *client = add_node(.spec = "shm,max_conns=8," SMALL);
	const char *address = listen_on(add_node(.spec = "shm,max_conns=8," SMALL));
	unsigned int left = 0;

	while (!dial_with_descriptors(client, address, left)) {
		assert_in_range(++left, 1, 16);
		run_for_ms(100);
	}
	assert_true(left >= 2);
	assert_true(world_log_count("ulimit -n") > 0);
}

static void
use_a_revoked_key(const struct setting *setting, bool writing)
{
	static uint8_t near[MIB], far[MIB];
	struct pair pair = connect_new_nodes(setting_spec(setting, 1));
	struct rdmsg_iov piece = {register_memory(pair.a->node, near, MIB), near, setting->length};
	struct rdmsg_mem *mem = register_memory(pair.b->node, far, MIB);
	struct rdmsg_key key = export_memory(mem, far, MIB, RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = &key};

	world_allow("unexpected_flushes");
	assert_int_equal(rdmsg_mem_revoke(mem, &key), 0);
	assert_int_equal((writing ? test_link_write : test_link_read)(pair.a, op), 0);
	await_closed(pair.a, RDMSG_REASON_ACCESS_DENIED);
	await_closed(pair.b, RDMSG_REASON_ACCESS_DENIED);
	assert_int_equal(world_log_count("firmware"), 0);
}

static void
revoked_write(void **state)
{
	use_a_revoked_key(*state, true);
}

static void
revoked_read(void **state)
{
	use_a_revoked_key(*state, false);
}

CASE_ON_EACH_TRANSPORT(cause_revoked_key_is_written_to, revoked_write, 0, MIB, SMALL)
CASE_ON_EACH_TRANSPORT(cause_revoked_key_is_read_from, revoked_read, 0, 1, SMALL)
CASE_ON(roce, cause_revoked_key_is_written_to, revoked_write, 0, 1, SMALL)
CASE_ON(roce, cause_revoked_key_is_read_from, revoked_read, 0, MIB, SMALL)

static void
write_with_a_revoked_key(struct pair pair)
{
	static uint8_t near[8], far[8];
	struct rdmsg_iov piece = {register_memory(pair.a->node, near, 8), near, 8};
	struct rdmsg_mem *mem = register_memory(pair.b->node, far, 8);
	struct rdmsg_key key = export_memory(mem, far, 8, RDMSG_EXPORT_WRITE);
	struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = &key};

	assert_int_equal(rdmsg_mem_revoke(mem, &key), 0);
	assert_int_equal(test_link_write(pair.a, op), 0);
}

CASE(cause_refusal_is_heard_after_an_abort)
{
	struct pair pair = connect_nodes(LATE_SENDS, NULL);

	pair.b->node->frozen = true;
	write_with_a_revoked_key(pair);
	abort_before_the_cause_is_known(pair.a, RDMSG_REASON_ACCESS_DENIED);
	pair.b->node->frozen = false;
	await_closed(pair.b, RDMSG_REASON_ACCESS_DENIED);
}

CASE(cause_own_refusal_is_heard_after_an_abort)
{
	struct pair pair = connect_nodes(NULL, LATE_SENDS);

	write_with_a_revoked_key(pair);
	abort_before_its_own_refusal_is_known(pair);
	await_closed(pair.b, RDMSG_REASON_ACCESS_DENIED);
	await_closed(pair.a, RDMSG_REASON_ACCESS_DENIED);
}

CASE_CALL(cause_retries_are_heard_after_an_abort,
	  abort_as_retries_run_out(connect_nodes(LATE_SENDS FEW_RETRIES, NULL)))
CASE_CALL(cause_disconnect_is_heard_just_before_a_redial,
	  redial_right_behind_a_disconnect(connect_new_nodes(RESUMABLE FEW_RETRIES)))

CASE(cause_that_is_final_outranks_a_failing_qp)
{
	struct pair pair = connect_new_nodes(RESUMABLE);

	world_allow("worker_failed");
	fail_qp(pair.a);
	await(conn_of(pair.a)->state == CONN_FAILING);
	sim_host_raise(pair.a->node->host, RDMSG_DEV_LANE_FATAL,
		       (uint64_t)rdmsg_worker_id(pair.a->node->worker) << TAG_WORKER_SHIFT);
	await_closed(pair.a, RDMSG_REASON_DEVICE_FAILED);
}
