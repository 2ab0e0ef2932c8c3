/* SPDX-License-Identifier: BSD-3-Clause */
/* WRITE and READ: their data, their order, and what a key does not allow. */
#include <errno.h>

#include "driver/conformance/cases.h"

#define READABLE (RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_READ)
#define WRITABLE (RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE)
#define READ_WRITE (READABLE | RDMSG_ACCESS_REMOTE_WRITE)
/* Where an exported range starts in a host's memory. It is aligned to nothing. */
#define WINDOW (MIB + 4 * KIB + 3)

static struct rdmsg_mr *
export_window(struct host *host, size_t length, unsigned int access)
{
	return region_register(host, host->memory + WINDOW, length, access);
}

static void
perform(struct end *end, const struct rdmsg_send_wr *wr)
{
	post(end, wr, 1);
	expect_success(end, wr->wr_id, wr->opcode);
}

CASE(every_size_is_written_and_read)
{
	static const uint32_t sizes[] = {1, 8, 63, 64, 65, 1023, 1024, 1025, 4097, 65537, MIB};
	struct link link = link_up();
	const struct rdmsg_mr *target = export_window(&server, MIB, READ_WRITE);

	for (unsigned int i = 0; i < RTE_DIM(sizes); i++) {
		const uint32_t size = sizes[i];
		/* The range's first byte and its last, in turn. */
		const size_t offset = i % 2 ? MIB - size : 0;
		uint8_t *remote = server.memory + WINDOW + offset;
		struct rdmsg_sge sge = sge_at(&client, 1, size);
		struct rdmsg_send_wr wr = remote_wr(RDMSG_OP_WRITE, &sge, target, (int64_t)offset);

		pattern_fill(client.memory + 1, size, i);
		perform(link.client, &wr);
		memset(client.memory + 1, 0, size);
		wr.opcode = RDMSG_OP_READ;
		perform(link.client, &wr);
		assert_pattern(remote, size, i);
		assert_int_equal(remote[-1] | remote[size], 0);
		assert_pattern(client.memory + 1, size, i);
		assert_int_equal(client.memory[0] | client.memory[1 + size], 0);
		memset(remote, 0, size);
	}
	assert_no_completions();
}

static void
write_and_read_list(struct end *end, const struct rdmsg_mr *target, uint32_t length,
		    unsigned int pieces)
{
	struct rdmsg_sge sges[RDMSG_DEV_MAX_SGE] = {0};
	struct rdmsg_send_wr wr = remote_wr(RDMSG_OP_WRITE, sges, target, 0);
	const uint8_t *remote = server.memory + WINDOW;

	wr.num_sge = pieces;
	pattern_fill(client.memory + MIB, length, pieces);
	sges_spread(&client, 0, length, sges, pieces);
	sges_write(sges, pieces, client.memory + MIB);
	perform(end, &wr);
	memset(client.memory, 0, length + pieces);
	wr.opcode = RDMSG_OP_READ;
	perform(end, &wr);
	assert_pattern(remote, length, pieces);
	for (unsigned int i = 0; i < pieces; remote += sges[i++].length) {
		const uint8_t *piece = (const uint8_t *)(uintptr_t)sges[i].addr;

		assert_memory_equal(piece, remote, sges[i].length);
		assert_int_equal(piece[sges[i].length], 0);
	}
}

CASE(lists_are_gathered_and_scattered)
{
	struct link link = link_up();
	const struct rdmsg_mr *target = export_window(&server, MIB, READ_WRITE);
	const unsigned int most = client.dev->caps.max_sge;

	for (unsigned int pieces = 1; pieces <= most; pieces++) {
		write_and_read_list(link.client, target, pieces, pieces);
		write_and_read_list(link.client, target, 3001, pieces);
	}
	write_and_read_list(link.client, target, 150001, most);
}

CASE(an_inline_write_is_copied_at_once)
{
	struct link link = link_up();
	const uint32_t length = client.dev->caps.max_inline;
	struct rdmsg_sge sge = sge_at(&client, 0, length);
	struct rdmsg_send_wr wr =
		remote_wr(RDMSG_OP_WRITE, &sge, export_window(&server, MIB, WRITABLE), 0);

	if (length == 0)
		return;
	wr.flags |= RDMSG_SEND_INLINE;
	pattern_fill(client.memory, length, 1);
	post(link.client, &wr, 1);
	memset(client.memory, 0, length);
	expect_success(link.client, wr.wr_id, RDMSG_OP_WRITE);
	assert_carries(link.client, link.server);
	assert_pattern(server.memory + WINDOW, length, 1);
}

CASE(both_ends_read_and_write_at_once)
{
	const uint32_t half = MIB / 2;
	struct link link = link_up();
	struct end *ends[] = {link.client, link.server};
	const struct rdmsg_mr *targets[RTE_DIM(ends)];

	for (unsigned int i = 0; i < RTE_DIM(ends); i++) {
		targets[i] = export_window(ends[i]->host, MIB, READ_WRITE);
		pattern_fill(ends[i]->host->memory + WINDOW, half, 10 + i);
		pattern_fill(ends[i]->host->memory + half, half, 20 + i);
	}
	for (unsigned int i = 0; i < RTE_DIM(ends); i++) {
		struct rdmsg_sge into = sge_at(ends[i]->host, 0, half);
		struct rdmsg_sge from = sge_at(ends[i]->host, half, half);
		struct rdmsg_send_wr wrs[] = {
			remote_wr(RDMSG_OP_READ, &into, targets[1 - i], 0),
			remote_wr(RDMSG_OP_WRITE, &from, targets[1 - i], half),
		};

		post(ends[i], wrs, RTE_DIM(wrs));
	}
	for (unsigned int i = 0; i < RTE_DIM(ends); i++) {
		expect_success(ends[i], 100 + RDMSG_OP_READ, RDMSG_OP_READ);
		assert_pattern(ends[i]->host->memory, half, 10 + 1 - i);
		expect_success(ends[i], 100 + RDMSG_OP_WRITE, RDMSG_OP_WRITE);
		assert_carries(ends[i], ends[1 - i]);
		assert_pattern(ends[1 - i]->host->memory + WINDOW + half, half, 20 + i);
	}
}

CASE(a_queue_full_of_reads_completes_in_order)
{
	const uint32_t length = 1500;
	struct link link = link_up();
	const struct rdmsg_mr *target = export_window(&server, MIB, READABLE);

	pattern_fill(server.memory + WINDOW, QUEUE_DEPTH * length, 1);
	for (unsigned int round = 0; round < 3; round++) {
		memset(client.memory, 0, QUEUE_DEPTH * length);
		for (unsigned int i = 0; i < QUEUE_DEPTH; i++) {
			struct rdmsg_sge sge = sge_at(&client, i * length, length);
			struct rdmsg_send_wr wr =
				remote_wr(RDMSG_OP_READ, &sge, target, i * length);

			wr.wr_id = i;
			wr.flags = i % 2 ? RDMSG_SEND_SIGNALLED : 0;
			post(link.client, &wr, 1);
		}
		for (unsigned int i = 1; i < QUEUE_DEPTH; i += 2) {
			expect_success(link.client, i, RDMSG_OP_READ);
			assert_pattern(client.memory, (i + 1) * length, 1);
		}
	}
}

CASE(a_send_or_read_comes_after_a_write)
{
	const uint32_t length = 300 * KIB;
	struct link link = link_up();
	const struct rdmsg_mr *target = export_window(&server, length, READ_WRITE);
	struct rdmsg_sge from = sge_at(&client, 0, length), into = sge_at(&client, MIB, length);
	struct rdmsg_send_wr write = remote_wr(RDMSG_OP_WRITE, &from, target, 0);
	struct rdmsg_send_wr read = remote_wr(RDMSG_OP_READ, &into, target, 0);

	write.flags = 0;
	pattern_fill(client.memory, length, 1);
	post_receive(link.server, 0, 1);
	post(link.client, &write, 1);
	post_send(link.client, 1, 0, 1, RDMSG_SEND_SIGNALLED);
	expect_message(link.server, 1);
	assert_pattern(server.memory + WINDOW, length, 1);
	expect_success(link.client, 1, RDMSG_OP_SEND);

	pattern_fill(client.memory, length, 2);
	post(link.client, &write, 1);
	perform(link.client, &read);
	assert_pattern(client.memory + MIB, length, 2);
}

CASE(a_fence_waits_for_reads)
{
	const uint32_t length = 300 * KIB, tail = 2 * KIB;
	struct link link = link_up();
	struct rdmsg_sge sge = sge_at(&client, 0, length);
	struct rdmsg_send_wr read =
		remote_wr(RDMSG_OP_READ, &sge, export_window(&server, length, READABLE), 0);

	pattern_fill(server.memory + WINDOW, length, 1);
	post_receive(link.server, 0, tail);
	post(link.client, &read, 1);
	/* It sends back the bytes that the READ brings last. */
	post_send(link.client, 1, length - tail, tail, RDMSG_SEND_SIGNALLED | RDMSG_SEND_FENCE);
	assert_memory_equal(expect_message(link.server, tail),
			    server.memory + WINDOW + length - tail, tail);
	expect_success(link.client, read.wr_id, RDMSG_OP_READ);
	expect_success(link.client, 1, RDMSG_OP_SEND);
}

#define GUARDED (64 * KIB)

/* Posts a request that must be refused, unsignalled, with a good one behind it. */
static void
post_refused(enum rdmsg_opcode opcode, struct rdmsg_mr key, int64_t offset, uint32_t length)
{
	struct link link = link_up();
	struct rdmsg_sge sge = sge_at(&client, 0, length);
	struct rdmsg_send_wr wrs[] = {
		remote_wr(opcode, &sge, &key, offset),
		send_wr(2, NULL, RDMSG_SEND_SIGNALLED),
	};

	wrs[0].flags = 0;
	pattern_fill(client.memory, length, 1);
	post(link.client, wrs, RTE_DIM(wrs));
	expect_failure(link.client, wrs[0].wr_id, RDMSG_WC_REMOTE_ACCESS);
	expect_failure(link.client, 2, RDMSG_WC_FLUSH);
	assert_int_equal(end_state(link.client), RDMSG_QP_ERR);
}

static void
assert_refused(enum rdmsg_opcode opcode, struct rdmsg_mr key, int64_t offset, uint32_t length)
{
	uint8_t *around = server.memory + WINDOW - GUARDED;

	pattern_fill(around, 3 * GUARDED, 2);
	post_refused(opcode, key, offset, length);
	assert_pattern(client.memory, length, 1);
	assert_pattern(around, 3 * GUARDED, 2);
}

/* Only its last byte is outside, many packets in. A NIC may have moved the others by then. */
static void
assert_stopped_at_the_end(enum rdmsg_opcode opcode, uint32_t offset)
{
	struct rdmsg_mr *key = export_window(&server, GUARDED, READ_WRITE);
	const uint32_t length = GUARDED + 1 - offset;
	uint8_t *after = server.memory + WINDOW + GUARDED, last;

	if (server.dev->keys != NULL) {
		assert_refused(opcode, *key, offset, length);
		return;
	}
	pattern_fill(client.memory, length, 1);
	last = client.memory[length - 1];
	*after = ~last;
	post_refused(opcode, *key, offset, length);
	region_deregister(&server, key);
	assert_int_equal(client.memory[length - 1], last);
	assert_int_equal(*after, (uint8_t)~last);
}

CASE(a_wrong_key_changes_nothing)
{
	struct rdmsg_mr key = *export_window(&server, GUARDED, READ_WRITE);

	key.rkey ^= 1;
	assert_refused(RDMSG_OP_WRITE, key, 0, 100);
	assert_refused(RDMSG_OP_READ, key, 0, 100);
}

CASE(a_wrong_range_changes_nothing)
{
	const struct rdmsg_mr key = *export_window(&server, GUARDED, READ_WRITE);

	for (enum rdmsg_opcode opcode = RDMSG_OP_WRITE; opcode <= RDMSG_OP_READ; opcode++) {
		assert_refused(opcode, key, -1, 100);
		assert_refused(opcode, key, GUARDED, 1);
		assert_stopped_at_the_end(opcode, 1);
		assert_stopped_at_the_end(opcode, 0);
	}
}

CASE(a_missing_permission_changes_nothing)
{
	const struct rdmsg_mr *local = export_window(&server, GUARDED, RDMSG_ACCESS_LOCAL_WRITE);

	assert_refused(RDMSG_OP_WRITE, *export_window(&server, GUARDED, READABLE), 0, 100);
	assert_refused(RDMSG_OP_READ, *export_window(&server, GUARDED, WRITABLE), 0, 100);
	assert_refused(RDMSG_OP_WRITE, *local, 0, 100);
	assert_refused(RDMSG_OP_READ, *local, 0, 100);
}

/* siw would take the answer without that right, but the NICs do not. */
CASE(peers_can_write_to_a_reads_target_only_on_iwarp)
{
	const struct rdmsg_mr *target = export_window(
		&server, GUARDED, RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_READ_TARGET);
	struct rdmsg_sge sge = sge_at(&client, 0, 100);
	struct rdmsg_send_wr wr = remote_wr(RDMSG_OP_WRITE, &sge, target, 0);

	if (is_iwarp())
		perform(link_up().client, &wr);
	else
		assert_refused(RDMSG_OP_WRITE, *target, 0, 100);
}

CASE(a_key_dies_with_its_registration)
{
	struct link link = link_up();
	struct rdmsg_mr *target = export_window(&server, GUARDED, READ_WRITE);
	const struct rdmsg_mr key = *target;
	struct rdmsg_sge sge = sge_at(&client, 0, 100);
	struct rdmsg_send_wr wr = remote_wr(RDMSG_OP_WRITE, &sge, target, 0);

	perform(link.client, &wr);
	region_deregister(&server, target);
	/* First where the key has worked, since a device may remember it there. */
	pattern_fill(client.memory, sge.length, 1);
	post(link.client, &wr, 1);
	expect_failure(link.client, wr.wr_id, RDMSG_WC_REMOTE_ACCESS);
	assert_zeros(server.memory + WINDOW, sge.length);
	assert_refused(RDMSG_OP_READ, key, 0, 100);
}

CASE(the_target_of_a_dead_key_learns_the_cause)
{
	struct rdmsg_mr *target = export_window(&server, GUARDED, READ_WRITE);
	const struct rdmsg_mr key = *target;

	region_deregister(&server, target);
	for (enum rdmsg_opcode opcode = RDMSG_OP_WRITE; opcode <= RDMSG_OP_READ; opcode++) {
		struct link link = link_up();
		struct rdmsg_sge sge = sge_at(&client, 0, 100);
		struct rdmsg_send_wr wr = remote_wr(opcode, &sge, &key, 0);
		struct rdmsg_dev_event event;

		post(link.client, &wr, 1);
		expect_failure(link.client, wr.wr_id, RDMSG_WC_REMOTE_ACCESS);
		/* Soft-RoCE raises no event, and iWARP need not. */
		if (strncmp(server.dev->name, "rxe", 3) == 0 || is_iwarp())
			continue;
		do
			event = await_any_event(&server, NULL);
		while (event.type == RDMSG_DEV_LAST_WQE);
		assert_int_equal(event.type, RDMSG_DEV_QP_FATAL);
		assert_int_equal(event.tag, link.server->tag);
		assert_int_equal(event.error, EACCES);
		assert_contains(event.detail, "key");
	}
}

/* A device may give the next registration the same rkey, as Linux does on a ConnectX. */
CASE(a_key_stays_dead_when_its_range_is_registered_again)
{
	static const size_t next_lengths[] = {GUARDED, GUARDED - KIB};

	for (unsigned int i = 0; i < RTE_DIM(next_lengths); i++) {
		struct rdmsg_mr *first = export_window(&server, GUARDED, READ_WRITE);
		struct rdmsg_sge sge = sge_at(&client, 0, 100);
		struct rdmsg_send_wr wr =
			remote_wr(i == 0 ? RDMSG_OP_WRITE : RDMSG_OP_READ, &sge, first, 0);
		struct link link = link_up();

		region_deregister(&server, first);
		export_window(&server, next_lengths[i], READ_WRITE);
		post(link.client, &wr, 1);
		expect_failure(link.client, wr.wr_id, RDMSG_WC_REMOTE_ACCESS);
	}
}

CASE(deregistering_stops_a_write_in_flight)
{
	struct link link = link_up();
	struct rdmsg_mr *target = export_window(&server, MIB, WRITABLE);
	struct rdmsg_sge sge = sge_at(&client, 0, MIB);
	struct rdmsg_send_wr wr = remote_wr(RDMSG_OP_WRITE, &sge, target, 0);

	pattern_fill(client.memory, MIB, 1);
	post(link.client, &wr, 1);
	run_once(deadline_start(), "the write to start");
	region_deregister(&server, target);
	memset(server.memory + WINDOW, 0, MIB);
	/* It may have won the race, so its status can be either. */
	assert_int_equal(await_send(&client).wr_id, wr.wr_id);
	run_a_while();
	assert_zeros(server.memory + WINDOW, MIB);
}
