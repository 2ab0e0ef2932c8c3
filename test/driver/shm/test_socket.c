/* SPDX-License-Identifier: BSD-3-Clause */
/* Names, and set-up with a peer that is foreign, mistaken, stalled or out of descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cases.h"
#include "shm/link.h"
#include "shm/name.h"

#define NOBODY 65534

static void
names_are_checked(void **state __rte_unused)
{
	static const char *const good[] = {"demo", "a/b.c-d", "store:1", "7400"};
	static const char *const bad[][2] = {
		{"", "empty"},
		{"two words", "no space"},
		{"198.18.0.1:7400", "IP driver"},
		{"198.18.0.1", "IP driver"},
		{"[::1]:7400", "IP driver"},
		{":7400", "IP driver"},
		{"localhost:7400", "IP driver"},
		{"demo:0", "only for listening"},
	};
	char name[RDMSG_ADDRESS_SIZE], too_long[RDMSG_ADDRESS_SIZE + 1] = {0};

	for (unsigned int i = 0; i < RTE_DIM(good); i++) {
		assert_ok(client.ops->address_parse(client.dev, good[i], false, name));
		assert_string_equal(name, good[i]);
	}
	for (unsigned int i = 0; i < RTE_DIM(bad); i++) {
		assert_int_equal(client.ops->address_parse(client.dev, bad[i][0], false, name),
				 -EINVAL);
		assert_contains(rdmsg_error_text(), bad[i][1]);
	}
	memset(too_long, 'n', RDMSG_ADDRESS_SIZE);
	assert_int_equal(client.ops->address_parse(client.dev, too_long, true, name), -EINVAL);
	assert_contains(rdmsg_error_text(), "too long");
}

static void
expect_unreachable(const struct end *end, int error, const char *text)
{
	struct rdmsg_dev_event event = await_event(&client, end->id, RDMSG_DEV_UNREACHABLE);

	assert_int_equal(event.error, error);
	assert_contains(event.detail, text);
}

/* The kernel notes a socket's user when it connects, so one process can play both. */
static struct end *
dial_as_nobody(const char *client_spec, const char *server_spec, gid_t group,
	       struct rdmsg_cm_id **listener)
{
	char address[RDMSG_ADDRESS_SIZE];
	gid_t own_group = getegid();
	struct end *end;
	int rc;

	reopen(client_spec, server_spec);
	*listener = listen_anywhere(address);
	end = link_resolve(address);
	if (geteuid() != 0 || setegid(group) < 0 || seteuid(NOBODY) < 0) {
		printf("Playing another user needs root.\n");
		skip();
	}
	rc = client.ops->cm_connect(end->id, &end->qp->endpoint, NULL, 0);
	assert_int_equal(seteuid(0), 0);
	assert_int_equal(setegid(own_group), 0);
	assert_int_equal(rc, 0);
	return end;
}

static void
another_user_needs_the_consent_of_both_ends(void **state __rte_unused)
{
	struct rdmsg_cm_id *listener;

	expect_unreachable(dial_as_nobody("shm,admit=any", "shm", getegid(), &listener), EACCES,
			   "The listener does not admit");
	assert_int_equal(server.event_count, 0);
	expect_unreachable(dial_as_nobody("shm", "shm,admit=any", getegid(), &listener), EACCES,
			   "The peer is user 0");
	expect_unreachable(dial_as_nobody("shm,admit=any", "shm,admit=group", NOBODY, &listener),
			   EACCES, "The listener does not admit");

	dial_as_nobody("shm,admit=group", "shm,admit=group", getegid(), &listener);
	await_event(&server, listener, RDMSG_DEV_REQUEST);
	dial_as_nobody("shm,admit=any", "shm,admit=any", NOBODY, &listener);
	await_event(&server, listener, RDMSG_DEV_REQUEST);
}

static int
raw_dial(const char *name)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	socklen_t length = shm_name_address(name, &address);

	assert_int_equal(connect(fd, (struct sockaddr *)&address, length), 0);
	return fd;
}

static void
await_readable(int fd)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};
	uint64_t deadline = deadline_start();

	while (poll(&wanted, 1, 0) == 0)
		run_once(deadline, "the socket");
}

/* Closes the socket. */
static void
expect_refusal(int fd, int error)
{
	struct shm_message reply;

	await_readable(fd);
	assert_int_equal(recv(fd, &reply, sizeof(reply), 0), sizeof(reply));
	close(fd);
	assert_int_equal(reply.version, SHM_VERSION);
	assert_int_equal(reply.type, SHM_MESSAGE_REFUSE);
	assert_int_equal(reply.error, error);
	assert_int_equal(server.event_count, 0);
}

static void
another_version_is_named(void **state __rte_unused)
{
	static const uint32_t future[] = {SHM_MAGIC, SHM_VERSION + 1};
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	char address[RDMSG_ADDRESS_SIZE];
	struct end *end;
	int fd;

	assert_ok(shm_name_bind(shm_dev_of(server.dev), listener, "future:0", address));
	assert_int_equal(listen(listener, 1), 0);
	end = link_dial(address, NULL, 0);
	fd = accept(listener, NULL, NULL);
	assert_int_equal(send(fd, future, sizeof(future), 0), sizeof(future));
	close(fd);
	close(listener);
	expect_unreachable(end, EPROTONOSUPPORT, "layout version 2, and this is version 1");

	listen_anywhere(address);
	fd = raw_dial(address);
	assert_int_equal(send(fd, future, sizeof(future), 0), sizeof(future));
	expect_refusal(fd, EPROTONOSUPPORT);
}

static int
offer(const char *address, struct shm_message message, size_t size, int seals)
{
	int fds[] = {shm_dev_of(client.dev)->bells_fd, memfd_create("offer", MFD_ALLOW_SEALING)};
	struct shm_link link = {.fd = raw_dial(address)};

	assert_int_equal(ftruncate(fds[1], (off_t)size), 0);
	assert_int_equal(fcntl(fds[1], F_ADD_SEALS, seals), 0);
	assert_int_equal(shm_link_send(&link, &message, fds, RTE_DIM(fds)), 0);
	close(fds[1]);
	return link.fd;
}

static void
an_unsound_offer_is_refused(void **state __rte_unused)
{
	static const struct shm_message sound = {.ring_size = SHM_MIN_RING, .qp_num = 1};
	static const struct shm_message unsound[] = {
		{.ring_size = SHM_MIN_RING / 2, .qp_num = 1},
		{.ring_size = SHM_MIN_RING + SHM_LINE, .qp_num = 1},
		{.ring_size = SHM_MIN_RING, .qp_num = 0},
		{.ring_size = SHM_MIN_RING, .qp_num = SHM_MAX_QPS + 1},
		{.ring_size = SHM_MIN_RING, .qp_num = 1, .lane = SHM_MAX_LANES},
		{.ring_size = SHM_MIN_RING, .qp_num = 1, .data_length = 1000},
		{.ring_size = SHM_MIN_RING, .qp_num = 1, .type = SHM_MESSAGE_ACCEPT},
	};
	const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	size_t size = shm_rings_size(SHM_MIN_RING);
	char address[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener = listen_anywhere(address);
	int fd;

	for (unsigned int i = 0; i < RTE_DIM(unsound); i++)
		expect_refusal(offer(address, unsound[i], size, seals), EPROTO);
	expect_refusal(offer(address, sound, size, seals & ~F_SEAL_SHRINK), EPROTO);
	expect_refusal(offer(address, sound, size - SHM_PAGE, seals), EPROTO);
	fd = raw_dial(address);
	assert_int_equal(send(fd, "hello\n", 6, 0), 6);
	expect_refusal(fd, EPROTO);
	assert_int_equal(count_mappings("memfd:offer"), 0);

	fd = offer(address, sound, size, seals);
	await_event(&server, listener, RDMSG_DEV_REQUEST);
	close(fd);
}

static void
silent_clients_are_bounded_and_dropped(void **state __rte_unused)
{
	char address[RDMSG_ADDRESS_SIZE], byte;
	struct rdmsg_cm_id *listener = listen_anywhere(address);
	unsigned int descriptors;
	struct link link;
	int fds[100];

	for (unsigned int i = 0; i < RTE_DIM(fds); i++)
		fds[i] = raw_dial(address);
	descriptors = test_open_descriptors();
	run_a_while();
	assert_in_range(test_open_descriptors() - descriptors, 0, 64);
	link = link_through(listener, address);
	assert_carries(link.client, link.server);
	assert_int_equal(recv(fds[0], &byte, 1, 0), 0);
	for (unsigned int i = 0; i < RTE_DIM(fds); i++)
		close(fds[i]);
}

static void
a_full_backlog_is_retried(void **state __rte_unused)
{
	char address[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener = listen_anywhere(address);
	struct end *last = NULL;

	assert_int_equal(listen(shm_link_of(listener)->fd, 0), 0);
	server.ignores_events = true;
	for (unsigned int i = 0; i < 4; i++)
		last = link_dial(address, NULL, 0);
	run_a_while();
	assert_int_equal(shm_link_of(last->id)->state, SHM_LINK_DIALLING);
	server.ignores_events = false;
	client.sleeps_on_event_fd = true;
	for (unsigned int i = 0; i < 4; i++)
		await_event(&server, listener, RDMSG_DEV_REQUEST);
	assert_int_equal(client.event_count, 0);
}

void
leave_descriptors(unsigned int spare)
{
	struct rlimit limit;
	int fd = 0;

	for (; fcntl(fd, F_GETFD) >= 0 || spare-- > 0; fd++)
		continue;
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = fd;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static int
restore_descriptors(void **state)
{
	leave_descriptors(500);
	return fixture_teardown(state);
}

static void
a_dialler_out_of_descriptors_says_so(void **state __rte_unused)
{
	char address[RDMSG_ADDRESS_SIZE];
	struct end *end;

	listen_anywhere(address);
	end = link_resolve(address);
	leave_descriptors(0);
	assert_int_equal(client.ops->cm_connect(end->id, &end->qp->endpoint, NULL, 0), -EMFILE);
	assert_contains(rdmsg_error_text(), "ulimit -n");
	leave_descriptors(1);
	expect_unreachable(link_dial(address, NULL, 0), EMFILE, "ulimit -n");
}

static void
a_listener_out_of_descriptors_rests_and_recovers(void **state __rte_unused)
{
	char address[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener = listen_anywhere(address);
	struct pollfd wanted = {.fd = server.dev->event_fd, .events = POLLIN};
	struct end *end = link_dial(address, NULL, 0);
	struct rdmsg_dev_event event;
	unsigned int wake_ups = 0;

	leave_descriptors(0);
	for (uint64_t stop = test_now_ns() + RDMSG_SECOND / 20; test_now_ns() < stop; wake_ups++) {
		poll(&wanted, 1, 50);
		assert_int_equal(server.ops->next_event(server.dev, &event), 0);
	}
	assert_in_range(wake_ups, 1, 20);

	/* Enough to accept, but not to receive the memory. */
	leave_descriptors(2);
	expect_unreachable(end, EMFILE, "The listener is out of file descriptors");
	leave_descriptors(10);
	link_through(listener, address);
}

int
run_socket_cases(void)
{
	const struct CMUnitTest cases[] = {
		CASE(names_are_checked),
		CASE(another_user_needs_the_consent_of_both_ends),
		CASE(another_version_is_named),
		CASE(an_unsound_offer_is_refused),
		CASE(silent_clients_are_bounded_and_dropped),
		CASE(a_full_backlog_is_retried),
		cmocka_unit_test_setup_teardown(a_dialler_out_of_descriptors_says_so, fixture_setup,
						restore_descriptors),
		cmocka_unit_test_setup_teardown(a_listener_out_of_descriptors_rests_and_recovers,
						fixture_setup, restore_descriptors),
	};

	return cmocka_run_group_tests(cases, NULL, NULL);
}
