/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers that really run elsewhere: a process that is killed, and a lane on another thread. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"
#include "shm/lane.h"

#define LAST_WORDS 100

/* Tells the parent where it listens, accepts, acts and waits. */
static __rte_noreturn void
serve_until_killed(int parent, void (*act)(struct end *end))
{
	char address[RDMSG_ADDRESS_SIZE];
	struct rdmsg_dev_event request;
	struct rdmsg_cm_id *listener;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	fixture_setup(NULL);
	listener = listen_anywhere(address);
	assert_int_equal(write(parent, address, sizeof(address)), sizeof(address));
	request = await_event(&server, listener, RDMSG_DEV_REQUEST);
	act(link_accept(&request, NULL, 0));
	sleep(120);
	_exit(EXIT_FAILURE);
}

static pid_t
start_child(void (*act)(struct end *end), char address[RDMSG_ADDRESS_SIZE])
{
	int channel[2];
	pid_t child;

	fixture_teardown(NULL);
	assert_int_equal(pipe(channel), 0);
	child = fork();
	assert_true(child >= 0);
	if (child == 0)
		serve_until_killed(channel[1], act);
	close(channel[1]);
	assert_int_equal(read(channel[0], address, RDMSG_ADDRESS_SIZE), RDMSG_ADDRESS_SIZE);
	close(channel[0]);
	fixture_setup(NULL);
	return child;
}

static struct end *
dial_child(const char *address)
{
	struct end *end = link_dial(address, NULL, 0);
	struct rdmsg_dev_event response = await_event(&client, end->id, RDMSG_DEV_RESPONSE);

	link_establish(end, &response);
	return end;
}

static void
kill_child(pid_t child, const struct end *end)
{
	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, NULL, 0), child);
	await_event(&client, end->id, RDMSG_DEV_DISCONNECTED);
}

static void
say_last_words(struct end *end)
{
	pattern_fill(server.memory, LAST_WORDS, 7);
	post_send(end, 1, 0, LAST_WORDS, 0);
}

static void
a_killed_peer_leaves_its_messages_and_nothing_else(void **state __rte_unused)
{
	char address[RDMSG_ADDRESS_SIZE], bound[RDMSG_ADDRESS_SIZE];
	pid_t child = start_child(say_last_words, address);
	unsigned int descriptors = test_open_descriptors();
	struct end *end = dial_child(address);
	uint64_t deadline = deadline_start();
	struct rdmsg_cm_id *listener;

	while (!shm_reader_has_record(&shm_qp_of(end->qp)->requests_in))
		run_once(deadline, "the message");
	kill_child(child, end);

	/* The send fails only once the message has been taken. */
	post_receive(end, 0, KIB);
	post_send(end, 1, KIB, 8, RDMSG_SEND_SIGNALLED);
	assert_pattern(expect_message(end, LAST_WORDS), LAST_WORDS, 7);
	expect_failure(end, 1, RDMSG_WC_RETRY_EXCEEDED);

	id_release(&client, end->id);
	end_destroy_qp(end);
	run_a_while();
	assert_int_equal(test_open_descriptors(), descriptors);
	assert_int_equal(count_mappings("rdmsg-rings"), 0);
	assert_int_equal(count_mappings("rdmsg-bells"), 2);
	assert_ok(server.ops->cm_listen(server.dev, address, &listener, bound));
	id_adopt(&server, listener);
}

/* The first message makes the offer, and the second is lent. Neither is taken. */
static void
lend_last_words(struct end *end, const struct rdmsg_share *share)
{
	const struct shm_ring *ring = shm_qp_of(end->qp)->requests_out.ring;
	uint64_t deadline = deadline_start();

	post_shared(end, 1, share, 2 * KIB);
	expect_success(end, 1, RDMSG_OP_SEND);
	while (__atomic_load_n(&ring->mapped, __ATOMIC_ACQUIRE) == 0)
		run_once(deadline, "the peer to map the share");
	post_shared(end, 2, share, 3 * KIB);
}

static void
lend_and_borrow(struct end *end)
{
	lend_last_words(end, share_open(&server));
	for (;;)
		run_once(UINT64_MAX, "the end");
}

static void
a_killed_peers_loans_arrive_and_loans_to_it_fail(void **state __rte_unused)
{
	char address[RDMSG_ADDRESS_SIZE];
	pid_t child = start_child(lend_and_borrow, address);
	struct end *end = dial_child(address);
	uint64_t deadline = deadline_start();

	lend_last_words(end, share_open(&client));
	post_receive(end, 0, 2 * KIB);
	assert_pattern(expect_message(end, 2 * KIB), 2 * KIB, 1);
	while (!client.queues->qp_has_input(end->qp))
		run_once(deadline, "the loan");
	kill_child(child, end);

	post_receive(end, 0, 3 * KIB);
	assert_pattern(expect_message(end, 3 * KIB), 3 * KIB, 2);
	assert_int_equal(client.lane->counters[SHM_COUNT_BORROWED], 1);
	expect_failure(end, 2, RDMSG_WC_RETRY_EXCEEDED);
	assert_int_equal(count_mappings("rdmsg-pool"), 2);
	id_release(&client, end->id);
	end_destroy_qp(end);
	run_a_while();
	assert_int_equal(count_mappings("rdmsg-pool"), 1);
}

struct target {
	struct rdmsg_qp *qp;
	bool stop;
};

static void *
run_target(void *arg)
{
	struct target *target = arg;
	struct rdmsg_wc wc;

	while (!__atomic_load_n(&target->stop, __ATOMIC_ACQUIRE)) {
		server.lane->now_ns = test_now_ns();
		server.queues->poll_recv(server.lane, &wc, 1);
		sched_yield();
	}
	server.queues->qp_destroy(target->qp);
	return NULL;
}

/* Runs only the client, since another thread has the server's lane. */
static enum rdmsg_wc_status
write_once(struct end *end, const struct rdmsg_send_wr *wr, struct rdmsg_mr *to_deregister)
{
	uint64_t deadline = deadline_start();
	struct rdmsg_wc wc;
	unsigned int posted;

	assert_ok(client.queues->post_send(end->qp, wr, 1, &posted));
	if (to_deregister != NULL) {
		region_deregister(&server, to_deregister);
		memset(server.memory, 0, MIB);
	}
	while (client.queues->poll_send(client.lane, &wc, 1) == 0) {
		assert_true(test_now_ns() < deadline);
		client.queues->poll_recv(client.lane, &wc, 1);
		sched_yield();
	}
	return wc.status;
}

static void
another_thread_deregisters_under_a_running_lane(void **state __rte_unused)
{
	const struct rdmsg_sge sge = sge_at(&client, 0, MIB);
	uint64_t deadline = deadline_start();

	memset(client.memory, 0xab, MIB);
	for (unsigned int round = 0; round < 5; round++) {
		struct link link = link_up();
		struct target target = {.qp = link.server->qp};
		struct rdmsg_mr *mr =
			region_register(&server, server.memory, MIB,
					RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE);
		struct rdmsg_send_wr wr = remote_wr(RDMSG_OP_WRITE, &sge, mr, 0);
		enum rdmsg_wc_status before, after;
		struct rdmsg_dev_event event;
		pthread_t thread;

		link.server->qp = NULL;
		assert_int_equal(pthread_create(&thread, NULL, run_target, &target), 0);
		before = write_once(link.client, &wr, NULL);
		after = write_once(link.client, &wr, mr);
		__atomic_store_n(&target.stop, true, __ATOMIC_RELEASE);
		id_release(&server, link.server->id);
		while (count_mappings("rdmsg-rings") > round + 1 && test_now_ns() < deadline)
			server.ops->next_event(server.dev, &event);
		pthread_join(thread, NULL);
		assert_int_equal(count_mappings("rdmsg-rings"), round + 1);
		assert_int_equal(before, RDMSG_WC_SUCCESS);
		assert_int_equal(after, RDMSG_WC_REMOTE_ACCESS);
		assert_zeros(server.memory, MIB);
	}
}

int
run_process_cases(void)
{
	const struct CMUnitTest cases[] = {
		CASE(a_killed_peer_leaves_its_messages_and_nothing_else),
		SHARE_CASE(a_killed_peers_loans_arrive_and_loans_to_it_fail),
		CASE(another_thread_deregisters_under_a_running_lane),
	};

	return cmocka_run_group_tests(cases, NULL, NULL);
}
