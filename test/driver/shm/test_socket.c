/* SPDX-License-Identifier: BSD-3-Clause */
/* Names, and set-up with a peer that is foreign, mistaken, stalled or out of descriptors. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"
#include "shm/name.h"

#define NOBODY 65534

static struct shm_dev *
device_of(const struct test_node *node)
{
	return shm_dev_of(engine_device(node->engine));
}

static struct shm_link *
newest_link(const struct test_node *node)
{
	return TAILQ_LAST(&device_of(node)->links, shm_link_list);
}

CASE(names_are_checked)
{
	static const char *const good[] = {"demo", "a/b.c-d", "store:1", "7400", "[::1]:7400"};
	static const char *const bad[][2] = {
		{"", "empty"},
		{"two words", "no space"},
		{"198.18.0.1:7400", "IP driver"},
		{"198.18.0.1", "has no port"},
		{"127.0.0.1:74000", "no valid port"},
		{"127.0.0.1:0", "no valid port"},
		{"[::1]:http", "no valid port"},
		{"[2001:db8::77]:7400", "IP driver"},
		{":7400", "no host"},
		{"localhost:7400", "not numeric"},
		{"demo:0", "only for listening"},
	};
	char name[RDMSG_ADDRESS_SIZE], too_long[RDMSG_ADDRESS_SIZE + 1] = {0};

	for (unsigned int i = 0; i < RTE_DIM(good); i++) {
		assert_int_equal(shm_name_parse(NULL, good[i], false, name), 0);
		assert_string_equal(name, good[i]);
	}
	for (unsigned int i = 0; i < RTE_DIM(bad); i++)
		assert_fails(shm_name_parse(NULL, bad[i][0], false, name), EINVAL, bad[i][1]);
	assert_fails(shm_name_parse(NULL, "[::1]:7400", true, name), EINVAL, "IP driver");
	/* No port would make this one right. */
	assert_fails(shm_name_parse(NULL, "[::1]:74000", true, name), EINVAL, "IP driver");
	memset(too_long, 'n', RDMSG_ADDRESS_SIZE);
	assert_fails(shm_name_parse(NULL, too_long, true, name), EINVAL, "too long");
}

static void
expect_failure(const struct test_link *link, enum rdmsg_reason reason, int error, const char *text)
{
	await_closed(link, reason);
	assert_int_equal(link->closed.closed.code, error);
	assert_logged(text);
}

/* Takes a dial as far as it goes without the listener. */
static struct test_link *
dial_alone(struct test_node *node, const char *address)
{
	struct test_link *link = dial(node, address);

	for (unsigned int i = 0; i < 10; i++)
		step_node(node);
	return link;
}

/* The kernel notes a socket's user when it connects, so one process can play both. */
static struct test_link *
dial_as_nobody(const char *client_keys, const char *server_keys, gid_t group)
{
	struct test_node *client = add_node(.spec = client_keys);
	const char *address = listen_on(add_node(.spec = server_keys));
	gid_t own_group = getegid();
	struct test_link *link;

	if (geteuid() != 0 || setegid(group) < 0 || seteuid(NOBODY) < 0) {
		printf("Playing another user needs root.\n");
		skip();
	}
	link = dial_alone(client, address);
	assert_int_equal(seteuid(0), 0);
	assert_int_equal(setegid(own_group), 0);
	return link;
}

static void
expect_stranger(const struct test_link *link, const char *text)
{
	expect_failure(link, RDMSG_REASON_UNREACHABLE, EACCES, text);
	assert_null(find_peer(link));
}

CASE(another_user_needs_the_consent_of_both_ends)
{
	expect_stranger(dial_as_nobody("admit=any", NULL, getegid()),
			"The listener does not admit");
	expect_stranger(dial_as_nobody(NULL, "admit=any", getegid()), "The peer is user 0");
	expect_stranger(dial_as_nobody("admit=any", "admit=group", NOBODY),
			"The listener does not admit");
	await_request(dial_as_nobody("admit=group", "admit=group", getegid()));
	await_request(dial_as_nobody("admit=any", "admit=any", NOBODY));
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

/* A peer of any version reads the first two words, and names both versions if they differ. */
static struct shm_message
await_message(int fd, enum shm_message_type type)
{
	struct shm_message message;

	await(recv(fd, &message, sizeof(message), MSG_DONTWAIT) == sizeof(message));
	assert_memory_equal(&message, ((uint32_t[]){0x6d687372, SHM_VERSION}), 8);
	assert_int_equal(message.type, type);
	return message;
}

/* Closes the socket. */
static void
expect_refusal(int fd, int error)
{
	assert_int_equal(await_message(fd, SHM_MESSAGE_REFUSE).error, error);
	close(fd);
	assert_int_equal(scenario_nodes[0]->link_count, 0);
}

static void
meet_another_version(void **state)
{
	const uint32_t version = *(const uint32_t *)*state;
	/* As long as a message of version 1. */
	uint32_t words[8 + RDMSG_CM_REPLY_DATA / 4] = {SHM_MAGIC, version, SHM_MESSAGE_CONNECT};
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), fd;
	char address[RDMSG_ADDRESS_SIZE], sentence[128];
	struct test_node *node = add_node();
	struct test_link *link;

	snprintf(sentence, sizeof(sentence),
		 "layout version %u, and this is version %u: use one release", version,
		 SHM_VERSION);
	fd = raw_dial(listen_on(node));
	assert_int_equal(send(fd, words, sizeof(words), 0), sizeof(words));
	expect_refusal(fd, EPROTONOSUPPORT);
	assert_logged(sentence);

	assert_int_equal(shm_name_bind(device_of(node), listener, "other:0", address), 0);
	assert_int_equal(listen(listener, 1), 0);
	link = dial_alone(node, address);
	fd = accept(listener, NULL, NULL);
	await_message(fd, SHM_MESSAGE_CONNECT);
	words[2] = SHM_MESSAGE_REFUSE;
	words[3] = EPROTONOSUPPORT;
	assert_int_equal(send(fd, words, sizeof(words), 0), sizeof(words));
	close(fd);
	close(listener);
	expect_failure(link, RDMSG_REASON_VERSION, EPROTONOSUPPORT, sentence);
}

static const uint32_t versions[] = {1, SHM_VERSION + 1};

CASE_WITH(version_1_is_named_as_dialler_and_as_listener, meet_another_version, &versions[0])
CASE_WITH(a_later_version_is_named_as_dialler_and_as_listener, meet_another_version, &versions[1])

static int
offer(const char *address, struct shm_message message, size_t size, int seals)
{
	int fds[] = {device_of(scenario_nodes[0])->bells_fd,
		     memfd_create("offer", MFD_ALLOW_SEALING)};
	struct shm_link link = {.fd = raw_dial(address)};

	assert_int_equal(ftruncate(fds[1], (off_t)size), 0);
	assert_int_equal(fcntl(fds[1], F_ADD_SEALS, seals), 0);
	assert_int_equal(shm_link_send(&link, &message, fds, RTE_DIM(fds)), 0);
	close(fds[1]);
	return link.fd;
}

CASE(an_unsound_offer_is_refused)
{
	static const struct shm_message sound = {.ring_size = SHM_MIN_RING, .end.window = 1};
	static const struct shm_message unsound[] = {
		{.ring_size = SHM_MIN_RING / 2, .end.window = 1},
		{.ring_size = SHM_MIN_RING + SHM_LINE, .end.window = 1},
		{.ring_size = SHM_MIN_RING, .end.window = 0},
		{.ring_size = SHM_MIN_RING, .end.window = SHM_MAX_WINDOW + 1},
		{.ring_size = SHM_MIN_RING, .end = {.window = 1, .path = SHM_MAX_PATHS}},
		{.ring_size = SHM_MIN_RING, .end = {.window = 1, .group = SHM_MAX_GROUPS}},
		{.ring_size = SHM_MIN_RING, .end.window = 1, .data_length = 1000},
		{.ring_size = SHM_MIN_RING, .end.window = 1, .type = SHM_MESSAGE_ACCEPT},
	};
	const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	size_t size = shm_rings_size(SHM_MIN_RING);
	const char *address = listen_on(add_node());
	int fd;

	for (unsigned int i = 0; i < RTE_DIM(unsound); i++)
		expect_refusal(offer(address, unsound[i], size, seals), EPROTO);
	expect_refusal(offer(address, sound, size, seals & ~F_SEAL_SHRINK), EPROTO);
	expect_refusal(offer(address, sound, size - SHM_PAGE, seals), EPROTO);
	fd = raw_dial(address);
	assert_int_equal(send(fd, "hello\n", 6, 0), 6);
	expect_refusal(fd, EPROTO);
	assert_int_equal(count_mappings("memfd:offer"), 0);

	/* It gets past the driver, to an engine that misses its hello. */
	fd = offer(address, sound, size, seals);
	await_message(fd, SHM_MESSAGE_REJECT);
	close(fd);
}

CASE(silent_clients_are_bounded_and_dropped)
{
	struct test_node *client = add_node();
	const char *address = listen_on(add_node());
	unsigned int descriptors;
	int fds[100];
	char byte;

	for (unsigned int i = 0; i < RTE_DIM(fds); i++)
		fds[i] = raw_dial(address);
	descriptors = test_open_descriptors();
	run_a_while();
	assert_in_range(test_open_descriptors() - descriptors, 0, 64);
	exchange(connect_to(client, address));
	assert_int_equal(recv(fds[0], &byte, 1, 0), 0);
	for (unsigned int i = 0; i < RTE_DIM(fds); i++)
		close(fds[i]);
}

CASE(a_full_backlog_is_retried)
{
	struct test_node *client = add_node(), *server = add_node();
	const char *address = listen_on(server);

	assert_int_equal(listen(newest_link(server)->fd, 0), 0);
	for (unsigned int i = 0; i < 4; i++)
		dial_alone(client, address);
	assert_int_equal(newest_link(client)->state, SHM_LINK_DIALLING);
	assert_int_equal(poll(&(struct pollfd){device_of(client)->base.event_fd, POLLIN}, 1, 20000),
			 1);
	await(counted(TAILQ_FIRST(&client->links), "conns_established") == 4);
}

CASE(a_dialler_out_of_descriptors_says_so)
{
	struct test_node *client = add_node();
	const char *address = listen_on(add_node());

	for (unsigned int spare = 0; spare <= 1; spare++) {
		leave_descriptors(spare);
		test_clock_ns += 60 * RDMSG_SECOND; /* the log is limited */
		expect_failure(dial_alone(client, address), RDMSG_REASON_SETUP_FAILED, EMFILE,
			       "raise \"ulimit -n\" above");
	}
}

CASE(a_listener_out_of_descriptors_rests_and_recovers)
{
	struct test_node *client = add_node(), *server = add_node();
	const char *address = listen_on(server);
	struct pollfd wanted = {.fd = device_of(server)->base.event_fd, .events = POLLIN};
	struct test_link *link = dial_alone(client, address);
	unsigned int wake_ups = 0;

	leave_descriptors(0);
	for (uint64_t stop = test_now_ns() + RDMSG_SECOND / 20; test_now_ns() < stop; wake_ups++) {
		poll(&wanted, 1, 50);
		step_node(server);
	}
	assert_in_range(wake_ups, 1, 20);
	assert_int_equal(server->link_count, 0);

	/* Enough to accept, but not to receive the memory. */
	leave_descriptors(2);
	expect_failure(link, RDMSG_REASON_SETUP_FAILED, EMFILE,
		       "The listener is out of file descriptors");
	leave_descriptors(10);
	connect_to(client, address);
}
