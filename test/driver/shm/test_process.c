/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers that really run elsewhere: a process that is killed, and a worker on another thread. */
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

/* The first message makes the offer, and the second is lent. Neither is taken. */
static void
lend_last_words(struct test_link *link)
{
	const struct shm_ring *ring;

	link->node->deaf = true;
	await(link->connected.type != 0);
	ring = shm_of(link)->out.ring;
	send_one(link, 2 * KIB);
	await(__atomic_load_n(&ring->mapped, __ATOMIC_ACQUIRE) != 0);
	send_one(link, 3 * KIB);
}

void
lend_until_killed(const char *address)
{
	struct test_node *node = add_lender(NULL);
	struct rdmsg_listener *listener;
	struct test_link *link;
	char own[RDMSG_ADDRESS_MAX];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	snprintf(own, sizeof(own), "%s-child", address);
	assert_int_equal(rdmsg_listen(node->worker, own, &listener), 0);
	link = dial(node, address);
	lend_last_words(link);
	await(link->closed.type != 0);
	_exit(EXIT_FAILURE);
}

CASE(a_killed_peer_leaves_its_messages_and_loans_and_nothing_else)
{
	struct test_node *node = add_lender(NULL);
	const char *address = listen_on(node);
	char *args[] = {(char[]){"test_shm"}, (char *)(uintptr_t)address, NULL};
	unsigned int descriptors = test_open_descriptors();
	struct rdmsg_listener *listener;
	char childs[RDMSG_ADDRESS_MAX];
	struct test_link *link;
	struct shm_reader second;
	pid_t child;

	node->deaf = true;
	assert_int_equal(posix_spawn(&child, "/proc/self/exe", NULL, NULL, args, environ), 0);
	await(node->link_count == 1);
	link = TAILQ_FIRST(&node->links);
	lend_last_words(link);
	second = shm_of(link)->in;
	second.tail = shm_span(sizeof(uint64_t) + sizeof(struct shm_piece) + 2 * KIB);
	await(shm_reader_has_record(&second));
	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, NULL, 0), child);
	await(counted(link, "tx_mbufs") == 0);
	assert_int_equal(count_mappings("rdmsg-pool"), 2);

	node->deaf = false;
	await_closed(link, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(link->received, 2);
	assert_int_equal(counted(link, "shm_borrowed"), 1);
	assert_int_equal(link->closed.closed.delivered, 0);
	run_a_while();
	assert_int_equal(test_open_descriptors(), descriptors);
	assert_int_equal(count_mappings("rdmsg-rings"), 0);
	assert_int_equal(count_mappings("rdmsg-bells"), 1);
	assert_int_equal(count_mappings("rdmsg-pool"), 1);
	snprintf(childs, sizeof(childs), "%s-child", address);
	assert_int_equal(rdmsg_listen(node->worker, childs, &listener), 0);
}

/* It holds what it is sent, and sends one message that is taken and one that is not. */
void
give_until_killed(const char *address)
{
	struct test_node *node = add_node(.tx_in_place = true, .rx_in_place = true);
	struct test_link *link = dial(node, address);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	node->hoarding = true;
	await(link->connected.type != 0);
	await((rte_pktmbuf_free(test_link_make(link, 0, 4 * KIB, TEST_SHAPE_PLAIN)),
	       shm_of(link)->slots.arena != NULL));
	await(counted(link, "shm_rx_in_place") > 0);
	send_one(link, 100 * KIB);
	await(query(link).delivered == 1);
	send_one(link, 5 * KIB);
	await(link->closed.type != 0);
	_exit(EXIT_FAILURE);
}

CASE(a_killed_peer_leaves_its_bytes_in_place_and_gives_back_ours)
{
	struct test_node *node = add_node(.tx_in_place = true, .rx_in_place = true);
	char *args[] = {(char[]){"test_shm"}, (char *)(uintptr_t)listen_on(node), (char[]){"give"},
			NULL};
	struct test_link *link;
	pid_t child;

	node->hoarding = true;
	assert_int_equal(posix_spawn(&child, "/proc/self/exe", NULL, NULL, args, environ), 0);
	await(node->link_count == 1 && (link = TAILQ_FIRST(&node->links))->connected.type != 0);
	await((rte_pktmbuf_free(test_link_make(link, 0, 4 * KIB, TEST_SHAPE_PLAIN)),
	       shm_of(link)->slots.arena != NULL));
	send_one(link, 4 * KIB);
	await(link->received == 1);
	node->deaf = true;
	await(shm_of(link)->base.unread);
	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, NULL, 0), child);
	run_a_while();

	node->deaf = false;
	await_closed(link, RDMSG_REASON_DISCONNECTED);
	run_a_while();
	assert_int_equal(counted(link, "shm_tx_in_place"), 1);
	assert_int_equal(counted(link, "shm_rx_in_place"), 2);
	assert_int_equal(count_mappings("rdmsg-arena"), 1);
	test_node_release_hoard(node);
	assert_int_equal(count_mappings("rdmsg-arena"), 0);
}

static void *
run_target(void *arg)
{
	struct test_link *link = arg;

	while (link->closed.type == 0) {
		test_node_step(link->node);
		sched_yield();
	}
	rdmsg_worker_detach(link->node->worker);
	return NULL;
}

/* Another thread has b's worker. */
static uint32_t
await_status(struct pair pair)
{
	for (uint64_t since = test_now_ns(); pair.a->ops_done < pair.a->ops_started;
	     sched_yield()) {
		assert_true(test_now_ns() - since < 20 * RDMSG_SECOND);
		step_node(pair.a->node);
		rdmsg_control_step(pair.b->node->engine);
	}
	return pair.a->ops[pair.a->ops_done - 1].status;
}

CASE(another_thread_revokes_under_a_running_worker)
{
	static uint8_t from[1024 * KIB], to[sizeof(from)];
	struct pair pair = connect_new_nodes(NULL);
	struct rdmsg_iov iov = {register_memory(pair.a->node, from, sizeof(from)), from,
				sizeof(from)};
	struct rdmsg_mem *mem = register_memory(pair.b->node, to, sizeof(to));

	memset(from, 0xab, sizeof(from));
	for (unsigned int round = 0; round < 5; round++, pair = redial(pair)) {
		struct rdmsg_key key = export_memory(mem, to, sizeof(to), RDMSG_EXPORT_WRITE);
		const struct rdmsg_op op = {.iov_count = 1, &iov, &key};
		pthread_t thread;

		rdmsg_worker_detach(pair.b->node->worker);
		thread = test_thread_start(run_target, pair.b);
		assert_int_equal(test_link_write(pair.a, op), 0);
		assert_int_equal(await_status(pair), 0);
		assert_int_equal(test_link_write(pair.a, op), 0);
		assert_int_equal(rdmsg_mem_revoke(mem, &key), 0);
		memset(to, 0, sizeof(to));
		assert_int_equal(await_status(pair), EACCES);
		test_thread_join(thread);
		run_a_while();
		assert_int_equal(count_mappings("rdmsg-rings"), 0);
		assert_zeros(to, sizeof(to));
	}
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
	assert_int_equal(rdmsg_mem_deregister(iov.mem), 0);
}
