/* SPDX-License-Identifier: BSD-3-Clause */
/* Lanes that are polled only when their descriptor, or the time that they asked for, says so. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

#include "driver/conformance/cases.h"

#define ROUNDS 9 /* more than any device's count of events has values */
#define RALLY 200U
#define PATIENCE_NS (60 * RDMSG_SECOND)

static uint64_t
now_of(const struct host *host)
{
	return host->dev->env.now_ns(host->dev->env.arg);
}

/* A device may wake for nothing now and then, but must come to rest. */
static void
fall_asleep(struct host *host)
{
	uint64_t deadline = deadline_start();

	host->sleeps_on_lane = true;
	do
		run_once(deadline, "a lane to fall asleep");
	while (host->wake_ns <= host->lane->now_ns || host_lane_is_readable(host));
}

CASE(sleep_has_one_descriptor_and_may_end_in_a_destroy)
{
	struct rdmsg_lane *lane = client.lane;
	int fd = client.queues->lane_fd(lane);

	assert_true(fd >= 0);
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	fall_asleep(&client);
	assert_int_equal(client.queues->lane_fd(lane), fd);
	client.lane = NULL;
	assert_ok(client.queues->lane_destroy(lane));
}

CASE(sleep_is_undisturbed_while_nothing_happens)
{
	struct link link = link_up();
	bool disturbed = true;

	assert_carries(link.client, link.server);
	assert_carries(link.server, link.client);
	post_receive(link.server, 0, SLOT);
	for (uint64_t deadline = deadline_start(); disturbed;) {
		uint64_t end_ns;

		fall_asleep(&server);
		end_ns = test_now_ns() + 5 * RDMSG_MILLISECOND;
		for (disturbed = false; !disturbed && test_now_ns() < end_ns;) {
			disturbed = host_lane_is_readable(&server);
			run_once(deadline, "a quiet spell");
		}
	}
	assert_int_equal(server.receives.tail, server.receives.head);
}

CASE(sleep_ends_with_each_receive)
{
	struct link link = link_up();

	for (unsigned int i = 0; i < ROUNDS; i++) {
		post_receive(link.server, 0, SLOT);
		fall_asleep(&server);
		post_send(link.client, i, 0, 1 + i, RDMSG_SEND_SIGNALLED);
		expect_message(link.server, 1 + i);
		expect_success(link.client, i, RDMSG_OP_SEND);
	}
	/* The fixture destroys the lane with an event unread. */
	post_receive(link.server, 0, SLOT);
	fall_asleep(&server);
	server.sleeps_on_lane = false;
	post_send(link.client, 0, 0, SLOT, 0);
	expect_message(link.server, SLOT);
}

/* Too long for a device to hold, so it is outstanding until the peer has a buffer. */
CASE(sleep_ends_with_each_send_completion)
{
	struct link link = link_up();

	for (unsigned int i = 0; i < ROUNDS; i++) {
		uint32_t length = i == 0 ? MIB : SLOT;

		post_send(link.client, i, 0, length, RDMSG_SEND_SIGNALLED);
		fall_asleep(&client);
		post_receive(link.server, 0, length);
		expect_success(link.client, i, RDMSG_OP_SEND);
		expect_message(link.server, length);
	}
}

CASE(sleep_ends_with_an_error_and_its_flushes)
{
	struct link link = link_up();
	struct rdmsg_mr *target =
		region_register(&server, server.memory, SLOT, RDMSG_ACCESS_REMOTE_READ);
	struct rdmsg_sge sge = sge_at(&client, 0, SLOT);
	struct rdmsg_send_wr wrs[] = {remote_wr(RDMSG_OP_READ, &sge, target, 1),
				      send_wr(1, &sge, 0)};

	fall_asleep(&server);
	post(link.client, wrs, RTE_DIM(wrs));
	fall_asleep(&client);
	expect_failure(link.client, wrs[0].wr_id, RDMSG_WC_REMOTE_ACCESS);
	expect_failure(link.client, 1, RDMSG_WC_FLUSH);
}

CASE(sleep_ends_with_a_failed_receive)
{
	struct link link = link_up();

	post_receive(link.server, 0, SLOT);
	fall_asleep(&server);
	post_send(link.client, 0, 0, 2 * SLOT, RDMSG_SEND_SIGNALLED);
	assert_int_not_equal(await_receive(&server).status, RDMSG_WC_SUCCESS);
}

CASE(sleep_lets_a_peer_write_and_read)
{
	const uint32_t length = 128 * KIB;
	struct link link = link_up();
	struct rdmsg_mr *target = region_register(
		&server, server.memory, length,
		RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_READ | RDMSG_ACCESS_REMOTE_WRITE);
	struct rdmsg_sge from = sge_at(&client, 0, length), to = sge_at(&client, length, length);
	struct rdmsg_send_wr wrs[] = {remote_wr(RDMSG_OP_WRITE, &from, target, 0),
				      remote_wr(RDMSG_OP_READ, &to, target, 0)};

	pattern_fill(client.memory, length, 1);
	fall_asleep(&client);
	for (unsigned int i = 0; i < RTE_DIM(wrs); i++) {
		fall_asleep(&server);
		post(link.client, &wrs[i], 1);
		expect_success(link.client, wrs[i].wr_id, wrs[i].opcode);
	}
	assert_pattern(client.memory + length, length, 1);
}

CASE(sleep_lets_a_connection_be_made)
{
	struct link link;

	server_listen();
	fall_asleep(&client);
	fall_asleep(&server);
	link = link_through_listener();
	assert_carries(link.client, link.server);
}

/* cmocka's checks cannot leave a thread, so a player only says what went wrong. */
struct player {
	struct end *end;
	bool serves;
	unsigned int received, sent, completed;
	const char *failure;
	unsigned int *finished;
};

static bool
take_completions(struct player *player)
{
	struct host *host = player->end->host;
	struct rdmsg_wc wcs[2] = {0};
	int receives, sends;

	host->lane->now_ns = now_of(host);
	receives = host->queues->poll_recv(host->lane, &wcs[0], 1);
	sends = host->queues->poll_send(host->lane, &wcs[1], 1);
	if (receives < 0 || sends < 0 || wcs[0].status != RDMSG_WC_SUCCESS ||
	    wcs[1].status != RDMSG_WC_SUCCESS)
		player->failure = "a completion failed";
	player->received += receives;
	player->completed += sends;
	return receives != 0 || sends != 0;
}

/* The thread is its host's control thread too, which a device may need to wake the lane. */
static bool
is_woken_by(struct host *host, uint64_t wake_ns)
{
	struct pollfd wanted[] = {{.fd = host->queues->lane_fd(host->lane), .events = POLLIN},
				  {.fd = rdmsg_dev_event_fd(host->dev), .events = POLLIN}};
	uint64_t step_ns = wanted[1].fd < 0 ? RDMSG_MILLISECOND / 10 : RDMSG_SECOND - 1;
	struct rdmsg_dev_event event;

	for (uint64_t now_ns; wanted[0].revents == 0 && (now_ns = now_of(host)) < wake_ns;) {
		struct timespec step = {.tv_nsec = (long)RTE_MIN(wake_ns - now_ns, step_ns)};

		ppoll(wanted, RTE_DIM(wanted), &step, NULL);
		if (wanted[1].fd < 0 || wanted[1].revents != 0)
			host->ops->next_event(host->dev, &event);
	}
	return wanted[0].revents != 0;
}

/* Returns false if it slept for all of that time. */
static bool
sleep_once(struct player *player, uint64_t longest_ns)
{
	struct host *host = player->end->host;
	uint64_t limit_ns = now_of(host) + longest_ns, wake_ns = limit_ns;

	if (host->queues->lane_arm(host->lane, &wake_ns) != 0)
		player->failure = "arming failed";
	return player->failure != NULL || take_completions(player) || is_woken_by(host, wake_ns) ||
	       wake_ns < limit_ns;
}

static void
hit(struct player *player)
{
	struct host *host = player->end->host;
	struct rdmsg_sge sge = {(uintptr_t)host->memory + SLOT, SLOT, host->mr->lkey};
	struct rdmsg_recv_wr buffer = {1, {(uintptr_t)host->memory, SLOT, host->mr->lkey}};
	struct rdmsg_send_wr ball = send_wr(1, &sge, RDMSG_SEND_SIGNALLED);
	unsigned int posted;

	if (host->queues->post_recv(host->lane, host->has_srq ? NULL : player->end->qp, &buffer, 1,
				    &posted) != 0 ||
	    host->queues->post_send(player->end->qp, &ball, 1, &posted) != 0)
		player->failure = "a post failed";
	player->sent++;
}

static void *
play(void *arg)
{
	struct player *player = arg;
	uint64_t deadline = deadline_start(), dice = player->serves;

	while (player->failure == NULL && (player->completed < RALLY || player->received < RALLY)) {
		if (player->sent < RALLY && player->sent < player->received + player->serves &&
		    player->sent - player->completed < QUEUE_DEPTH)
			hit(player);
		/* The answer is to come at any point of the way to sleep. */
		for (uint64_t until = test_now_ns() + test_random(&dice) % 20000;
		     test_now_ns() < until;)
			continue;
		if (!take_completions(player) && !sleep_once(player, PATIENCE_NS))
			player->failure = "a wake-up was lost";
		if (player->failure == NULL && test_now_ns() > deadline + PATIENCE_NS)
			player->failure = "the rally stalled";
	}
	/* A software device still has to acknowledge the peer's last message. */
	__atomic_add_fetch(player->finished, 1, __ATOMIC_RELAXED);
	while (player->failure == NULL && __atomic_load_n(player->finished, __ATOMIC_RELAXED) < 2)
		sleep_once(player, RDMSG_MILLISECOND);
	return NULL;
}

CASE(sleep_in_two_threads_loses_no_wake_up)
{
	struct link link = link_up();
	unsigned int finished = 0;
	struct player players[] = {{.end = link.client, .serves = true, .finished = &finished},
				   {.end = link.server, .finished = &finished}};
	pthread_t thread;

	post_receive(link.server, 2 * SLOT, SLOT);
	assert_int_equal(pthread_create(&thread, NULL, play, &players[1]), 0);
	play(&players[0]);
	assert_int_equal(pthread_join(thread, NULL), 0);
	for (unsigned int i = 0; i < RTE_DIM(players); i++)
		if (players[i].failure != NULL)
			fail_msg("%s after %u messages", players[i].failure, players[i].received);
}
