/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP on the model of a ConnectX, against peers that are sound, odd, slow or dead. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "raw.h"

#define MODELS_ROUTED_GID 3
#define FLOOD (3 * CM_TCP_MAX_GREETING)

/* As doc/wire.md has it: QP 0x123456, PSN 0xabcdef, ::ffff:127.0.0.1, MTU 512, READs 3 and 5. */
static const char request_bytes[] = "rmcm\1\1\x20\2"
				    "\x56\x34\x12\0\xef\xcd\xab\0"
				    "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\1"
				    "\0\0\0\0\3\2\3\5"
				    "hi";
#define REQUEST_SIZE (sizeof(request_bytes) - 1)

static uint64_t servers_time_ns;

static uint64_t
servers_clock(void *arg __rte_unused)
{
	return servers_time_ns;
}

/* The server listens, and its clock moves only when a test moves it. */
static int
setup(void **state)
{
	fixture_setup(state);
	server.dev->env.now_ns = servers_clock;
	server_listen();
	return 0;
}

static struct verbs_path
path_of(const struct rdmsg_dev_event *event)
{
	struct verbs_path path;

	memcpy(&path, &event->path, sizeof(path));
	return path;
}

static void
await_greeting_count(unsigned int count)
{
	const struct cm_tcp *cm = verbs_dev_of(server.dev)->cm_state;

	run_until(cm->greeting_count == count);
}

static void
await_refusal(int fd, enum cm_tcp_refusal refusal)
{
	struct cm_tcp_message answer = raw_receive(fd);

	assert_int_equal(answer.kind, CM_TCP_REFUSE);
	assert_int_equal(answer.refusal, refusal);
	raw_await_end(fd);
}

static int
dial_and_stall(size_t sent)
{
	int fd = raw_dial(server.address);

	raw_write(fd, request_bytes, sent);
	return fd;
}

static void
assert_still_serves(void)
{
	struct link link;

	assert_int_equal(server.event_count, 0);
	link = link_through_listener();
	assert_carries(link.client, link.server);
}

CASE(the_bytes_are_those_of_the_manual)
{
	int fd = dial_and_stall(REQUEST_SIZE);
	struct rdmsg_dev_event request = next_request();
	struct verbs_path path = path_of(&request);
	struct end *end = link_accept(&request, "yes", 3);
	uint32_t numbers[] = {htole32(end->qp_num), htole32(path.send_psn)};
	char answer[CM_TCP_HEADER_SIZE + 32 + 3];

	assert_int_equal(request.data_length, 2);
	assert_memory_equal(request.data, "hi", 2);
	assert_int_equal(path.peer_qp_num, 0x123456);
	assert_int_equal(path.receive_psn, 0xabcdef);
	assert_int_equal(path.mtu, IBV_MTU_512);
	assert_int_equal(path.reads_in, 5);
	assert_int_equal(path.reads_out, 3);
	raw_read(fd, answer, sizeof(answer));
	assert_memory_equal(answer, "rmcm\1\2\x20\3", 8);
	assert_memory_equal(answer + 8, numbers, 8);
	assert_memory_equal(answer + 16, request_bytes + 16, 16);
	assert_memory_equal(answer + 32, "\0\0\0\0\3\3\x10\x10yes", 11);
	raw_write(fd, "rmcm\1\3\0\0", 8);
	await_event(&server, end->id, RDMSG_DEV_ESTABLISHED);
	id_release(&server, end->id);
	raw_await_end(fd);
}

CASE(a_later_releases_fields_and_flags_are_ignored)
{
	uint8_t bytes[CM_TCP_HEADER_SIZE + UINT8_MAX + 1];
	int fd = raw_dial(server.address);
	struct rdmsg_dev_event request;

	memset(bytes, 'x', sizeof(bytes));
	memcpy(bytes, request_bytes, CM_TCP_HEADER_SIZE + 32);
	bytes[6] = UINT8_MAX;
	bytes[7] = 1;
	bytes[CM_TCP_HEADER_SIZE + 27] = 0x80;
	bytes[sizeof(bytes) - 1] = 'd';
	raw_write(fd, bytes, sizeof(bytes));
	request = next_request();
	assert_int_equal(request.data_length, 1);
	assert_int_equal(request.data[0], 'd');
	close(fd);
}

CASE(a_request_may_come_a_byte_at_a_time)
{
	int fd = raw_dial(server.address);

	for (size_t i = 0; i < REQUEST_SIZE; i++) {
		assert_int_equal(server.event_count, 0);
		raw_write(fd, &request_bytes[i], 1);
		run_once(UINT64_MAX, "nothing");
	}
	assert_memory_equal(next_request().data, "hi", 2);
	close(fd);
}

CASE(path_roce_v1_and_link_local_gids_listed_first)
{
	struct end *dialler = link_dial(server.address, NULL, 0), *acceptor;
	struct rdmsg_dev_event request = next_request(), response;
	struct ibv_gid_entry first;

	assert_ok(ibv_query_gid_ex(verbs_dev_of(server.dev)->context, 1, 0, &first, 0));
	assert_int_equal(first.gid_type, IBV_GID_TYPE_ROCE_V1);
	acceptor = link_accept(&request, NULL, 0);
	response = await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);
	assert_int_equal(path_of(&request).address.grh.sgid_index, MODELS_ROUTED_GID);
	assert_int_equal(path_of(&response).address.grh.sgid_index, MODELS_ROUTED_GID);
	link_establish(dialler, &response);
	assert_carries(dialler, acceptor);
}

CASE(the_smaller_mtu_is_agreed_whichever_end_has_it)
{
	struct host *hosts[] = {&client, &server};

	for (unsigned int i = 0; i < RTE_DIM(hosts); i++) {
		struct rdmsg_dev_event request, response;
		struct end *dialler;

		((struct verbs_options *)hosts[i]->spec.parts[0].values)->mtu = IBV_MTU_256;
		((struct verbs_options *)hosts[!i]->spec.parts[0].values)->mtu = IBV_MTU_1024;
		dialler = link_dial(server.address, NULL, 0);
		request = next_request();
		link_accept(&request, NULL, 0);
		response = await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);
		assert_int_equal(path_of(&request).mtu, IBV_MTU_256);
		assert_int_equal(path_of(&response).mtu, IBV_MTU_256);
	}
}

CASE(a_wildcard_listener_names_the_address_that_was_dialled)
{
	char bound[RDMSG_ADDRESS_SIZE], dialled[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *wildcard;
	struct rdmsg_dev_event request;

	assert_ok(server.ops->cm_listen(server.dev, "0.0.0.0:0", &wildcard, bound));
	id_adopt(&server, wildcard);
	snprintf(dialled, sizeof(dialled), "127.0.0.2%s", strchr(bound, ':'));
	link_dial(dialled, NULL, 0);
	request = await_event(&server, wildcard, RDMSG_DEV_REQUEST);
	assert_string_equal(request.local, dialled);
	assert_int_equal(path_of(&request).address.grh.sgid_index, MODELS_ROUTED_GID);
}

CASE(strangers_are_dropped_without_a_word)
{
	static const char *const openings[] = {"G", "GET / HTTP/1.1\r\n\r\n", "\x17\3\1", "rmcX"};
	/* One wrong byte of a request: the kind, both lengths, the QP, the PSN, the GID, the MTU.
	 */
	static const uint8_t faults[][2] = {{5, 0},  {5, 2},  {5, 6},	 {6, 31},   {7, 57},
					    {11, 1}, {15, 1}, {16, 255}, {28, 224}, {37, 0}};
	struct link earlier = link_through_listener();

	for (unsigned int i = 0; i < RTE_DIM(openings); i++) {
		int fd = raw_dial(server.address);

		raw_write(fd, openings[i], strlen(openings[i]));
		raw_await_end(fd);
	}
	for (unsigned int i = 0; i < RTE_DIM(faults); i++) {
		int fd = raw_dial(server.address);
		uint8_t bytes[REQUEST_SIZE];

		memcpy(bytes, request_bytes, sizeof(bytes));
		bytes[faults[i][0]] = faults[i][1];
		raw_write(fd, bytes, sizeof(bytes));
		raw_await_end(fd);
	}
	assert_carries(earlier.client, earlier.server);
	assert_still_serves();
}

CASE(a_client_that_speaks_tls_is_told_that_there_is_no_key)
{
	int fd = raw_dial(server.address);

	raw_write(fd, "\x16\3\1", 3);
	await_refusal(fd, CM_TCP_ONE_KEY);
	assert_int_equal(next_request().error, ENOKEY);
}

CASE(misfits_are_told_why)
{
	struct cm_tcp_message request = raw_offer(CM_TCP_REQUEST);
	int fd = raw_dial(server.address);

	raw_write(fd, "rmcm\2 and whatever follows", 26);
	await_refusal(fd, CM_TCP_OTHER_VERSION);

	inet_pton(AF_INET6, "2001:db8::1", &request.offer.gid);
	fd = raw_dial(server.address);
	raw_send(fd, &request);
	await_refusal(fd, CM_TCP_NO_GID);

	request.offer.network = CM_TCP_ROCE_V1;
	fd = raw_dial(server.address);
	raw_send(fd, &request);
	await_refusal(fd, CM_TCP_OTHER_NETWORK);
	assert_still_serves();
}

CASE(stalled_clients_are_dropped_at_their_deadline)
{
	int fds[REQUEST_SIZE];

	for (size_t sent = 0; sent < REQUEST_SIZE; sent++)
		fds[sent] = dial_and_stall(sent);
	await_greeting_count(REQUEST_SIZE);
	servers_time_ns += CM_TCP_GREETING_NS - 1;
	assert_still_serves();
	/* To speak again buys no time. */
	raw_write(fds[0], request_bytes, 1);
	run_a_while();
	assert_false(raw_has_input(fds[0]));
	servers_time_ns++;
	for (size_t sent = 0; sent < REQUEST_SIZE; sent++)
		await_refusal(fds[sent], CM_TCP_TOO_SLOW);
}

/* The clock stands still, so no deadline comes to the real client's aid. */
CASE(a_flood_takes_bounded_room_and_locks_nobody_out)
{
	unsigned int before = test_open_descriptors();
	int fds[FLOOD];

	for (unsigned int i = 0; i < FLOOD; i++)
		fds[i] = dial_and_stall(i % 3);
	assert_still_serves();
	assert_in_range(test_open_descriptors() - before - FLOOD, 0, CM_TCP_MAX_GREETING + 2);
	await_refusal(fds[1], CM_TCP_TOO_SLOW);
	for (unsigned int i = 0; i < FLOOD; i++)
		if (i != 1)
			close(fds[i]);
	await_greeting_count(0);
}

CASE(a_released_listener_takes_its_stalled_clients_along)
{
	int fd = dial_and_stall(1);

	await_greeting_count(1);
	id_release(&server, server.listener);
	raw_await_end(fd);
}

/* Returns the limit to put back. */
static struct rlimit
exhaust_descriptors(void)
{
	int lowest_free = open("/dev/null", O_RDONLY | O_CLOEXEC);
	struct rlimit old;

	close(lowest_free);
	assert_return_code(getrlimit(RLIMIT_NOFILE, &old), errno);
	assert_return_code(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, old.rlim_max}),
			   errno);
	return old;
}

CASE(without_descriptors_a_listener_sleeps_and_then_recovers)
{
	struct pollfd wanted = {.fd = server.dev->event_fd, .events = POLLIN};
	int fd = dial_and_stall(REQUEST_SIZE), events = 0, rc;
	struct rlimit old = exhaust_descriptors();
	uint64_t start = test_now_ns();
	struct rdmsg_dev_event event;
	struct rdmsg_cm_id *id;

	for (unsigned int wakes = 0; wakes < 6 && poll(&wanted, 1, 60000) == 1; wakes++)
		events += server.ops->next_event(server.dev, &event);
	rc = client.ops->cm_resolve(client.dev, server.address, &id);
	setrlimit(RLIMIT_NOFILE, &old);
	assert_true(test_now_ns() - start > 100 * RDMSG_MILLISECOND);
	assert_int_equal(events, 0);
	assert_int_equal(rc, -EMFILE);
	assert_contains(rdmsg_error_text(), "ulimit -n");
	next_request();
	close(fd);
}

CASE(without_descriptors_stalled_clients_make_room)
{
	int oldest = dial_and_stall(1), stalled, real;
	struct rlimit old;

	await_greeting_count(1);
	stalled = dial_and_stall(1);
	await_greeting_count(2);
	real = dial_and_stall(REQUEST_SIZE);
	old = exhaust_descriptors();
	next_request();
	setrlimit(RLIMIT_NOFILE, &old);
	/* One went for the socket, and one for the model's GIDs, which are read from files. */
	await_refusal(oldest, CM_TCP_TOO_SLOW);
	await_refusal(stalled, CM_TCP_NO_DESCRIPTOR);
	close(real);
}

static void
die(int fd, bool reset)
{
	const struct linger linger = {.l_onoff = reset};

	assert_return_code(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)), errno);
	close(fd);
}

CASE(a_dialler_may_die_at_each_step)
{
	enum {
		ASKED,
		ACCEPTED_UNAWARES,
		ACCEPTED,
		HALF_READY,
		READY,
		STEPS
	};

	for (unsigned int round = 0; round < 2 * STEPS; round++) {
		int fd = dial_and_stall(REQUEST_SIZE);
		struct rdmsg_cm_id *id = next_request().id;
		unsigned int step = round % STEPS;

		if (step <= ACCEPTED_UNAWARES)
			die(fd, round >= STEPS);
		if (step >= ACCEPTED_UNAWARES)
			assert_ok(server.ops->cm_accept(id, &(struct rdmsg_endpoint){7}, NULL, 0));
		if (step >= ACCEPTED) {
			raw_receive(fd);
			raw_write(fd, "rmcm\1\3\0\0", (size_t)4 * (step - ACCEPTED));
			if (step == READY)
				await_event(&server, id, RDMSG_DEV_ESTABLISHED);
			die(fd, round >= STEPS);
		}
		await_event(&server, id, RDMSG_DEV_DISCONNECTED);
		id_release(&server, id);
	}
	assert_still_serves();
}

CASE(a_message_out_of_turn_ends_only_its_connection)
{
	int fd = dial_and_stall(REQUEST_SIZE);
	struct rdmsg_cm_id *id = next_request().id;

	raw_send(fd, &(struct cm_tcp_message){.kind = CM_TCP_READY});
	assert_int_equal(await_event(&server, id, RDMSG_DEV_DISCONNECTED).error, EPROTO);
	raw_await_end(fd);
	assert_still_serves();
}

/* Dials a plain socket, which has read the request on return. */
static struct end *
dial_raw(int *fd, uint32_t *psn)
{
	char bound[RDMSG_ADDRESS_SIZE];
	int listening = raw_listen(bound);
	struct end *end = link_dial(bound, NULL, 0);

	*fd = raw_accept(listening);
	close(listening);
	*psn = raw_receive(*fd).offer.psn;
	return end;
}

CASE(a_dialler_explains_each_bad_answer)
{
	static const struct {
		const char *bytes;
		size_t length;
		int error;
		const char *says;
	} answers[] = {
		{"", 0, ECONNRESET, "hung up without answering"},
		{"rmcm\1\2\x20\0half", 12, ECONNRESET, "hung up without answering"},
		{"SSH-2.0-", 8, EPROTO, "cm=tcp"},
		{"rmcm\7", 5, EPROTONOSUPPORT, "version 7"},
		{"rmcm\1\3\0\0", 8, EPROTO, "out of turn"},
		{"rmcm\1\5\1\0\2", 9, ECONNREFUSED, "RoCE v2 GID"},
		{"rmcm\1\5\1\0\3", 9, ECONNREFUSED, "another kind of RDMA network"},
		{"rmcm\1\5\1\0\4", 9, ETIMEDOUT, "dial again"},
		{"rmcm\1\5\1\0\5", 9, ECONNREFUSED, "ulimit -n"},
		{"rmcm\1\5\1\0\x63", 9, ECONNREFUSED, "reason 99"},
	};
	uint32_t psns[RTE_DIM(answers)];

	for (unsigned int i = 0; i < RTE_DIM(answers); i++) {
		struct rdmsg_dev_event event;
		int fd;
		struct end *end = dial_raw(&fd, &psns[i]);

		raw_write(fd, answers[i].bytes, answers[i].length);
		close(fd);
		event = await_event(&client, end->id, RDMSG_DEV_UNREACHABLE);
		assert_contains(event.detail, answers[i].says);
		assert_int_equal(event.error, answers[i].error);
		end_destroy_qp(end);
	}
	assert_true(psns[0] != psns[1] || psns[1] != psns[2]);
}

CASE(a_listener_may_die_once_it_has_accepted)
{
	const struct cm_tcp_message accept = raw_offer(CM_TCP_ACCEPT);

	for (int reset = 0; reset < 2; reset++) {
		uint32_t psn;
		int fd;
		struct end *end = dial_raw(&fd, &psn);

		raw_send(fd, &accept);
		await_event(&client, end->id, RDMSG_DEV_RESPONSE);
		die(fd, reset);
		assert_ok(client.ops->cm_establish(end->id));
		await_event(&client, end->id, RDMSG_DEV_DISCONNECTED);
	}
}

CASE(a_release_disconnects_though_a_child_holds_the_socket)
{
	struct link link = link_through_listener();
	pid_t child = fork();

	if (child == 0) {
		sleep(100);
		_exit(0);
	}
	assert_return_code(child, errno);
	id_release(&client, link.client->id);
	await_event(&server, link.server->id, RDMSG_DEV_DISCONNECTED);
	run_a_while();
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

CASE(a_missing_listener_points_to_the_option)
{
	struct rdmsg_dev_event event;

	id_release(&server, server.listener);
	event = await_event(&client, link_dial(server.address, NULL, 0)->id, RDMSG_DEV_REJECTED);
	assert_contains(event.detail, "the same cm=");
}

/* The engine would log a detail as a warning, for every connection that closes. */
CASE(the_last_wqe_event_is_promised_and_is_no_failure)
{
	struct link link;

	assert_true(client.dev->caps.last_wqe_event);
	assert_ok(client.queues->lane_destroy(client.lane));
	client.has_srq = true;
	client.lane = lane_create(&client, true);
	link = link_through_listener();
	end_modify(link.client, RDMSG_QP_ERR, NULL);
	assert_string_equal(await_event(&client, NULL, RDMSG_DEV_LAST_WQE).detail, "");
}

int
main(void)
{
	settings = (struct settings){"verbs,cm=tcp", "verbs,cm=tcp", "127.0.0.1:0"};
	return cases_main("peers", NULL, setup, fixture_teardown);
}
