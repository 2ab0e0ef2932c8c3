/* SPDX-License-Identifier: BSD-3-Clause */
/* Workers that sleep whenever they can: what wakes them, and that nothing is slept through. */
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "engine/bulk.h"
#include "kit/internals.h"

#define DEADLINE_MS ((int)full_or_light(30000, 240000))
/* Above any driver's grace period or back-off, and below the wheel's lap. */
#define SHORT_TIMER_NS 5000000
/* A heartbeat would hide a lost wake-up too. */
#define SILENT "keepalive=1h"

/*
 * Arms the node, and takes a distant timer away, since that would hide a lost wake-up. Returns
 * whether it may sleep.
 */
static bool
arm_without_backstop(struct test_node *node)
{
	struct itimerspec left;
	int rc = rdmsg_worker_arm(node->worker);

	if (rc == -EAGAIN)
		return false;
	assert_int_equal(rc, 0);
	assert_int_equal(timerfd_gettime(worker_timer_fd(node->worker), &left), 0);
	if (left.it_value.tv_nsec > SHORT_TIMER_NS)
		timerfd_settime(worker_timer_fd(node->worker), 0, &(struct itimerspec){0}, NULL);
	return true;
}

/* Steps only the nodes that were woken, through one epoll set, until the condition holds. */
#define sleep_until(condition) \
	for (struct event_loop loop_ = event_loop_open(arm_without_backstop); \
	     !(condition) || close(loop_.epoll_fd) != 0;) \
	event_loop_step(&loop_, #condition)

struct event_loop {
	int epoll_fd;
	bool (*arm)(struct test_node *node);
	uint64_t since_ns;
	uint64_t asleep; /* a bit for each node */
};

static struct event_loop
event_loop_open(bool (*arm)(struct test_node *node))
{
	struct event_loop loop = {epoll_create1(EPOLL_CLOEXEC), arm, test_now_ns()};

	for (unsigned int i = 0; i < scenario_node_count; i++) {
		struct epoll_event interest = {.events = EPOLLIN, .data.u32 = i};

		if (!scenario_nodes[i]->frozen)
			assert_int_equal(epoll_ctl(loop.epoll_fd, EPOLL_CTL_ADD,
						   rdmsg_worker_fd(scenario_nodes[i]->worker),
						   &interest),
					 0);
	}
	return loop;
}

static void
event_loop_step(struct event_loop *loop, const char *condition)
{
	struct epoll_event woken[8];
	bool stepped = false;
	int count;

	for (unsigned int i = 0; i < scenario_node_count; i++) {
		struct test_node *node = scenario_nodes[i];

		if (node->frozen || (loop->asleep & UINT64_C(1) << i))
			continue;
		stepped = true;
		if (!test_node_step(node) && loop->arm(node))
			loop->asleep |= UINT64_C(1) << i;
	}
	count = epoll_wait(loop->epoll_fd, woken, RTE_DIM(woken), stepped ? 0 : DEADLINE_MS);
	for (int i = 0; i < count; i++)
		loop->asleep &= ~(UINT64_C(1) << woken[i].data.u32);
	if (test_now_ns() - loop->since_ns >= DEADLINE_MS * RDMSG_MILLISECOND) {
		scenario_print();
		fail_msg("slept in vain for %s", condition);
	}
}

CASE(sleep_through_a_whole_life)
{
	struct test_node *server = add_node(.spec = SILENT), *client = add_node(.spec = SILENT);
	struct test_link *a = dial(client, listen_on(server)), *b;

	sleep_until(a->connected.type != 0 && find_peer(a) != NULL &&
		    find_peer(a)->connected.type != 0);
	b = find_peer(a);
	for (unsigned int i = 0; i < full_or_light(100, 10); i++) {
		struct test_link *from = i % 2 == 0 ? a : b, *to = i % 2 == 0 ? b : a;

		queue_messages(from, 1, 0, 100);
		sleep_until(all_taken(from, to));
	}
	/* Credits, grants and a full device all make a sender wait. */
	queue_messages(a, full_or_light(2000, 200), 0, 3000);
	queue_messages(b, full_or_light(20, 3), 200000, 250000);
	sleep_until(all_taken(a, b) && all_taken(b, a));
	assert_true(test_node_counter(client, "sleeps") > 0);
	test_link_abort(a);
	sleep_until(a->closed.type != 0 && b->closed.type != 0);
	assert_int_equal(b->closed.closed.reason, RDMSG_REASON_DISCONNECTED);
}

BULK_CASE(sleep_while_reads_and_writes_move)
{
	struct bulk bulk = bulk_over(connect_new_nodes(SILENT), 2 * MIB);

	bulk_move(&bulk, READ, 0, MIB);
	bulk_move(&bulk, WRITE, MIB, MIB);
	sleep_until(bulk.a->ops_done == 2);
	assert_int_equal(bulk.a->ops_failed, 0);
}

/* Its peer stands still meanwhile, for longer than any grace period. */
static void
fall_deeply_asleep(struct test_node *node)
{
	uint64_t until_ns = test_now_ns() + UINT64_C(2) * SHORT_TIMER_NS;

	while (test_node_step(node) || !arm_without_backstop(node) || test_now_ns() < until_ns)
		continue;
	node->frozen = true;
}

BULK_CASE(sleep_ends_when_a_slow_peer_catches_up)
{
	struct bulk bulk = bulk_over(connect_new_nodes(SILENT), MIB);
	struct test_node *requester = bulk.a->node, *target = bulk.b->node;

	bulk_move(&bulk, READ, 0, MIB);
	fall_deeply_asleep(requester);
	/* A NIC answers with no help from the target. */
	await(bulk.a->ops_done == 1 || is_readable(rdmsg_worker_fd(requester->worker), 0));
	/* The target in turn, which may have more to answer than the requester has room for. */
	fall_deeply_asleep(target);
	requester->frozen = false;
	await(bulk.a->ops_done == 1 || is_readable(rdmsg_worker_fd(target->worker), 0));
	target->frozen = false;
	await_ops(bulk.a);
}

static bool
arm_plainly(struct test_node *node)
{
	return rdmsg_worker_arm(node->worker) == 0;
}

CASE(sleep_lets_heartbeats_and_timeouts_happen)
{
	const char *keys = full_or_light(1, 0) ? "timeout=300ms" : "timeout=3s";
	struct test_node *server = add_node(.spec = keys), *healthy = add_node(.spec = keys);
	struct test_node *frozen = add_node();
	const char *address = listen_on(server);
	struct pair idle = connect_to(healthy, address), dead = connect_to(frozen, address);
	struct event_loop loop;

	frozen->frozen = true;
	loop = event_loop_open(arm_plainly);
	while (dead.b->closed.type == 0)
		event_loop_step(&loop, "a timeout");
	close(loop.epoll_fd);
	frozen->frozen = false;
	assert_int_equal(dead.b->closed.closed.reason, RDMSG_REASON_TIMEOUT);
	exchange(idle);
}

CASE(sleep_is_refused_while_messages_wait_unless_paused)
{
	struct pair pair = connect_new_nodes(SILENT);
	struct test_node *node = pair.b->node;

	node->deaf = true;
	queue_messages(pair.a, 1, 10, 10);
	await(worker_has_messages(node->worker));
	assert_fails(rdmsg_worker_arm(node->worker), EAGAIN, "poll it");
	assert_int_equal(rdmsg_worker_wait(node->worker, -1), 0);
	test_link_pause(pair.b, true);
	await(rdmsg_worker_wait(node->worker, 0) == -ETIMEDOUT);
	test_link_pause(pair.b, false);
	node->deaf = false;
	await(all_taken(pair.a, pair.b));
}

CASE(sleep_rearmed_is_quiet_again)
{
	struct pair pair = connect_new_nodes(SILENT);
	struct rdmsg_worker *worker = pair.b->node->worker;
	int fd = rdmsg_worker_fd(worker);

	for (int i = 0; i < 3; i++) {
		await(rdmsg_worker_arm(worker) == 0 && !is_readable(fd, 0));
		queue_messages(pair.a, 1, 10, 10);
		sleep_until(all_taken(pair.a, pair.b));
	}
	assert_int_equal(rdmsg_worker_fd(worker), fd);
}

CASE(sleep_is_possible_while_a_dial_waits_for_the_pool)
{
	struct pair first = connect_new_nodes(SILENT);
	struct test_node *client = first.a->node;
	struct test_link *link;

	hoard_pool(client, client->rx_pool, 0);
	link = dial(client, first.a->address);
	await(query(link).stall == RDMSG_STALL_POOL && rdmsg_worker_arm(client->worker) == 0);
	test_node_release_hoard(client);
	sleep_until(link->connected.type != 0);
	assert_int_equal(query(link).stall, RDMSG_STALL_NONE);
}
NEEDS_QUEUES(sleep_is_possible_while_a_dial_waits_for_the_pool)

CASE(sleep_counts_towards_deadlines)
{
	struct rdmsg_worker *worker = add_node(.spec = "connect_timeout=20ms")->worker;
	struct itimerspec armed;
	uint64_t polled_ns;

	/* With no connection it sleeps for a lap of the wheel, unless its device makes it nap. */
	do {
		rdmsg_poll(worker, NULL, 0, 0);
		polled_ns = worker_polled_ns(worker);
	} while (rdmsg_worker_arm(worker) != 0);
	assert_int_equal(timerfd_gettime(worker_timer_fd(worker), &armed), 0);
	usleep(armed.it_value.tv_nsec / 1000 + 2000); /* and a tick more */
	rdmsg_poll(worker, NULL, 0, 0);
	assert_true(worker_polled_ns(worker) - polled_ns >= (uint64_t)armed.it_value.tv_nsec);
}

CASE(sleep_of_a_failed_worker_ignores_its_device)
{
	struct pair pair = connect_new_nodes(SILENT);
	struct test_node *node = pair.b->node;
	int fd = rdmsg_worker_fd(node->worker);

	expect_broken_qps(node);
	fall_deeply_asleep(node);
	queue_messages(pair.a, 1, 10, 10);
	await(is_readable(fd, 0));
	worker_lose_device(node->worker);
	node->frozen = false;
	await(pair.b->closed.type != 0 && rdmsg_worker_arm(node->worker) == 0 &&
	      !is_readable(fd, 0));
}

static atomic_uint players_left;

/* Each end sends its next only once it has the other's, so one lost wake-up stops both for good. */
static void *
play(void *arg)
{
	const uint64_t rounds = device_is_roce() ? 200 : full_or_light(2000, 200);
	struct test_link *link = arg;
	uint64_t queued = 0;

	assert_int_equal(rte_thread_register(), 0);
	while (link->received < rounds || link->sent < rounds) {
		if (queued < RTE_MIN(link->received + link->dialled, rounds)) {
			queue_messages(link, 1, 0, queued % 16 == 0 ? 20000 : 100);
			queued++;
		}
		if (!test_node_step(link->node) && arm_without_backstop(link->node))
			assert_true(is_readable(rdmsg_worker_fd(link->node->worker), DEADLINE_MS));
	}
	/* The other end may still need this one, to send its last message again. */
	atomic_fetch_sub(&players_left, 1);
	while (atomic_load(&players_left) > 0)
		if (!test_node_step(link->node))
			rdmsg_worker_wait(link->node->worker, 1);
	rdmsg_worker_detach(link->node->worker);
	rte_thread_unregister();
	return NULL;
}

CASE(threads_sleep_between_every_two_messages)
{
	struct pair pair = connect_new_nodes(SILENT);
	pthread_t dialler;

	rdmsg_worker_detach(pair.a->node->worker);
	rdmsg_worker_detach(pair.b->node->worker);
	atomic_store(&players_left, 2);
	dialler = test_thread_start(play, pair.a);
	test_thread_join(test_thread_start(play, pair.b));
	test_thread_join(dialler);
	assert_true(test_node_counter(pair.a->node, "sleeps") > 0);
}
