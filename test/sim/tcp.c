/* SPDX-License-Identifier: BSD-3-Clause */
/* What is the tcp transport's own: its frames, its backlog, its last words and its memory. */
#include <sys/mman.h>
#include <unistd.h>

#include "kit/internals.h"
#include "kit/sockets.h"
#include "msg/core/conn.h"
#include "sim/setting.h"
#include "tcp/tcp.h"

#define SMALL "tcp,max_conns=4,max_message=64k,ring=64k"
#define LARGE "tcp,max_conns=4,max_message=1m"

static struct tcp_path *
tcp_of(const struct test_link *link)
{
	return tcp_path_of(conn_of(link)->path);
}

static struct stream_path *
stream_of(const struct test_link *link)
{
	return &tcp_of(link)->stream;
}

static void
forge(const struct test_link *link, const void *bytes, size_t length)
{
	assert_false(stream_has_backlog(stream_of(link)));
	assert_int_equal(write(tcp_of(link)->socket.fd, bytes, length), length);
}

CASE(tcp_bad_frames_cost_only_their_connection)
{
	static const struct {
		const char *logged;
		unsigned int times;
		struct stream_header header;
		size_t length;
		rte_le32_t payload[2];
	} forgeries[] = {
		{"an impossible frame", 1, {STREAM_KINDS, .length = RTE_LE32(1)}},
		{"an impossible frame", 1, {STREAM_CONTROL, .length = RTE_LE32(1)}},
		{"an impossible frame", 1, {STREAM_READ}},
		{"an impossible frame",
		 1,
		 {STREAM_WRITE, .length = RTE_LE32(STREAM_MAX_PAYLOAD + 1)}},
		{"messages that were not sent", 1, {.taken = RTE_LE32(1)}},
		{"messages that were not sent", 1, {.consumed = RTE_LE32(1)}},
		{"writes that were not made", 1, {.stored = RTE_LE32(1)}},
		{"a denial of nothing", 1, {.flags = STREAM_DENIED}},
		{"no read asked for", 1, {STREAM_RESPONSE, .length = RTE_LE32(1)}},
		{"had the credit for", 1, {STREAM_MESSAGES, .length = RTE_LE32(64 * KIB + 1)}},
		{"out of turn", 1, {STREAM_MESSAGES, PATH_FINISH, .length = RTE_LE32(4)}, 4},
		{"beyond the agreed limit",
		 1,
		 {STREAM_MESSAGES, .length = RTE_LE32(4)},
		 4,
		 {RTE_LE32(64 * KIB + 1)}},
		{"cannot have seen", 1, {.flags = PATH_FINISH_ACK}},
		{"more reads than", STREAM_MAX_READS + 1, {STREAM_READ, .length = RTE_LE32(1)}},
	};
	struct pair healthy = connect_new_nodes(SMALL);

	world_allow("protocol_errors");
	test_sockets_cut(0);
	for (unsigned int i = 0; i < RTE_DIM(forgeries); i++) {
		struct pair pair = redial(healthy);

		run_for_ms(200);
		world_log_clear();
		for (unsigned int times = forgeries[i].times; times > 0; times--)
			forge(pair.a, &forgeries[i].header, sizeof(struct stream_header));
		forge(pair.a, forgeries[i].payload, forgeries[i].length);
		pair.a->finishing = forgeries[i].header.flags & PATH_FINISH;
		await_closed(pair.b, RDMSG_REASON_PROTOCOL);
		assert_true(world_log_count(forgeries[i].logged) > 0);
		await(pair.a->closed.type != 0);
		exchange(healthy);
	}
}

CASE(tcp_finish_within_a_message_is_refused)
{
	struct pair pair = connect_new_nodes(SMALL);

	world_allow("protocol_errors");
	run_for_ms(200);
	forge(pair.a, &(struct stream_header){STREAM_MESSAGES, .length = RTE_LE32(1)},
	      sizeof(struct stream_header));
	forge(pair.a, "", 1);
	forge(pair.a, &(struct stream_header){.flags = PATH_FINISH}, sizeof(struct stream_header));
	await_closed(pair.b, RDMSG_REASON_PROTOCOL);
	assert_int_equal(world_log_count("in the middle of a message"), 1);
}

static uint8_t near[MIB], far[MIB];

/* Has a read all of `far` into `near`, so many times. */
static void
start_reads(struct pair pair, unsigned int count)
{
	const struct rdmsg_iov piece = {register_memory(pair.a->node, near, MIB), near, MIB};
	const struct rdmsg_key key = export_memory(register_memory(pair.b->node, far, MIB), far,
						   MIB, RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	const struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = &key};

	while (count-- > 0)
		assert_int_equal(test_link_read(pair.a, op), 0);
}

/* The socket of b is full at once. */
static struct pair
connect_narrowly(void)
{
	struct pair pair = connect_new_nodes(LARGE);

	test_sockets_cut(0);
	setsockopt(tcp_of(pair.b)->socket.fd, SOL_SOCKET, SO_SNDBUF, &(int){8 * KIB}, sizeof(int));
	return pair;
}

CASE(tcp_paused_end_with_a_full_ring_serves_reads_and_is_heard)
{
	struct pair pair = connect_new_nodes(SMALL ",timeout=1s");

	memset(near, 0, MIB);
	memset(far, 7, MIB);
	test_link_pause(pair.b, true);
	queue_plain(pair.a, 2, 32 * KIB - 2);
	await(stream_of(pair.b)->rx.used == 64 * KIB);
	start_reads(pair, 1);
	await(pair.a->ops_done == 1);
	assert_memory_equal(near, far, MIB);
	queue_plain(pair.a, 10, 32 * KIB);
	run_for_ms(3000);
	assert_int_equal(query(pair.a).stall, RDMSG_STALL_CREDIT);
	assert_true(rte_mempool_full(pair.b->node->rx_pool));
	test_link_pause(pair.b, false);
	finish_both(pair);
}

CASE(tcp_peers_reads_do_not_starve_messages_at_a_full_socket)
{
	struct pair pair = connect_narrowly();

	start_reads(pair, 8);
	await(pair.a->ops_done == 1);
	queue_plain(pair.b, 3, 100);
	await(all_taken(pair.b, pair.a));
	assert_int_equal(pair.a->ops_done, 1);
	await(pair.a->ops_done == 8);
}

CASE(tcp_farewell_follows_a_backlog_out)
{
	struct pair pair = connect_new_nodes(LARGE ",resume=on");

	pair.b->node->frozen = true;
	queue_external(pair.a, 1, MIB);
	await(stream_has_backlog(stream_of(pair.a)));
	run_for_ms(10);
	test_link_abort(pair.a);
	run_for_ms(10);
	assert_int_equal(pair.a->closed.type, 0);
	pair.b->node->frozen = false;
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	assert_counter(pair.b->node, "resumes", 0);
}

CASE(tcp_last_words_count_what_was_taken_before_the_finish)
{
	struct pair pair = connect_new_nodes(SMALL ",resume=on");
	struct path *path = conn_of(pair.b)->path;
	struct rte_mbuf *msg;

	pair.b->node->deaf = true;
	send_at_once(pair.a, 1, 100, TEST_SHAPE_PLAIN);
	test_link_finish(pair.a);
	await(stream_of(pair.b)->rx.is_finished);
	(path->ops->fail)(path, RDMSG_REASON_DISCONNECTED, 0);
	assert_int_equal(rdmsg_rx_burst(pair.b->node->worker, &msg, 1), 1);
	test_node_take_message(pair.b->node, msg);
	finish_both(pair);
}

CASE(tcp_farewell_does_not_wait_long_for_a_stopped_peer)
{
	struct pair pair = connect_new_nodes(LARGE ",resume=on");

	pair.b->node->frozen = true;
	test_link_abort(pair.a);
	run_for_ms(300);
	assert_int_equal(pair.a->closed.closed.reason, RDMSG_REASON_ABORTED);
}

static unsigned int
resident_pages(const struct test_link *link)
{
	unsigned char pages[MIB / RTE_PGSIZE_4K] = {0};
	unsigned int count = 0;

	assert_int_equal(
		mincore(stream_of(link)->memory.bytes, sizeof(pages) * RTE_PGSIZE_4K, pages), 0);
	for (size_t i = 0; i < sizeof(pages); i++)
		count += pages[i] & 1;
	return count;
}

CASE(tcp_ring_takes_pages_only_while_messages_wait)
{
	struct pair pair = connect_new_nodes(LARGE);

	for (unsigned int i = 0; i < 300; i++) {
		queue_plain(pair.a, 1, 1000);
		await(all_taken(pair.a, pair.b));
	}
	assert_int_equal(resident_pages(pair.b), 1);
	test_link_pause(pair.b, true);
	queue_external(pair.a, 1, MIB);
	run_for_ms(2000);
	assert_true(resident_pages(pair.b) > 10);
	test_link_pause(pair.b, false);
	await(all_taken(pair.a, pair.b));
	run_for_ms(2000);
	assert_int_equal(resident_pages(pair.b), 0);
	exchange(pair);
}

CASE(tcp_burst_is_one_system_call_and_needs_no_answer)
{
	struct pair pair = connect_new_nodes(LARGE);
	uint64_t calls, answers;

	test_sockets_cut(0);
	run_for_ms(200);
	calls = test_node_counter(pair.a->node, "tx_doorbells");
	answers = test_node_counter(pair.b->node, "tx_doorbells");
	send_at_once(pair.a, 32, 64, TEST_SHAPE_PLAIN);
	await(all_taken(pair.a, pair.b));
	assert_counter(pair.a->node, "tx_doorbells", calls + 1);
	assert_counter(pair.b->node, "tx_doorbells", answers);
	await(query(pair.a).delivered == 32);
}

CASE(tcp_silence_within_a_response_is_a_timeout)
{
	struct pair pair = connect_narrowly();

	start_reads(pair, 1);
	await(stream_has_backlog(stream_of(pair.b)));
	pair.b->node->frozen = true;
	run_for_ms(6000);
	assert_int_equal(pair.a->closed.closed.reason, RDMSG_REASON_TIMEOUT);
}

CASE(tcp_message_that_waited_for_the_pool_outlasts_failed_redials)
{
	struct pair pair = connect_new_nodes(LARGE ",resume=on,patience=300ms");

	drain_pool(pair.a->node, 10);
	queue_external(pair.b, 1, 100 * KIB);
	run_for_ms(100);
	assert_int_equal(query(pair.a).stall, RDMSG_STALL_POOL);
	shutdown(tcp_of(pair.b)->socket.fd, SHUT_RDWR); /* so that it has no last words */
	world_crash(pair.b->node, WORLD_KILLED);
	run_for_ms(1000);
	test_node_release_hoard(pair.a->node);
	await_closed(pair.a, RDMSG_REASON_GAVE_UP);
	assert_int_equal(pair.a->received, 1);
}
