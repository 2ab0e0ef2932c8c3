/* SPDX-License-Identifier: BSD-3-Clause */
/* SENDs: their sizes and shapes, their completions, and the send queue. */
#include "driver/conformance/cases.h"

CASE_ON_BOTH(every_size_arrives_whole)
{
	static const uint32_t sizes[] = {1,    2,    7,	   8,	  9,	 31,	47,    48,    49,
					 55,   56,   57,   63,	  64,	 65,	127,   128,   129,
					 255,  256,  257,  1023,  1024,	 1025,	2048,  4095,  4096,
					 4097, 8192, 9001, 16384, 32769, 65535, 65536, 65537, MIB};
	struct link link = link_up();

	for (unsigned int i = 0; i < RTE_DIM(sizes); i++) {
		const uint32_t size = sizes[i];
		const size_t from = i % 7, to = 1 + i % 5;
		const uint64_t wr_id = UINT64_MAX - i;

		pattern_fill(client.memory + from, size, i);
		memset(server.memory, 0, to + size + SLOT);
		post_receive(link.server, to, i % 2 ? size : size + SLOT);
		post_send(link.client, wr_id, from, size, RDMSG_SEND_SIGNALLED);
		assert_pattern(expect_message(link.server, size), size, i);
		expect_success(link.client, wr_id, RDMSG_OP_SEND);
		assert_zeros(server.memory, to);
		assert_zeros(server.memory + to + size, SLOT);
	}
}

CASE_ON_BOTH(an_empty_message_arrives_or_is_dropped)
{
	struct link link = link_up();
	struct rdmsg_wc wc;

	post_receive(link.server, 0, SLOT);
	post_receive(link.server, SLOT, SLOT);
	post_send(link.client, 1, 0, 0, RDMSG_SEND_SIGNALLED);
	post_send(link.client, 2, 0, 5, RDMSG_SEND_SIGNALLED);
	wc = await_receive(&server);
	assert_status(wc, RDMSG_WC_SUCCESS);
	if (wc.byte_len == 0)
		expect_message(link.server, 5);
	else
		assert_int_equal(wc.byte_len, 5);
	expect_success(link.client, 1, RDMSG_OP_SEND);
	expect_success(link.client, 2, RDMSG_OP_SEND);
}

static void
send_gathered(struct link link, uint32_t length, unsigned int pieces, unsigned int flags)
{
	struct rdmsg_sge sges[RDMSG_DEV_MAX_SGE] = {0};
	struct rdmsg_send_wr wr = send_wr(pieces, sges, flags | RDMSG_SEND_SIGNALLED);
	const bool is_inline = flags & RDMSG_SEND_INLINE;

	pattern_fill(client.memory + MIB, length, pieces);
	sges_spread(&client, 0, length, sges, pieces);
	sges_write(sges, pieces, client.memory + MIB);
	for (unsigned int i = 0; is_inline && i < pieces; i++)
		sges[i].lkey = ~client.mr->lkey;
	wr.num_sge = pieces;
	post(link.client, &wr, 1);

	memset(sges, 0xff, sizeof(sges));
	memset(&wr, 0xff, sizeof(wr));
	if (is_inline)
		memset(client.memory, 0, length + pieces);
	/* Only now, so that a device which reads any of those late is found out. */
	post_receive(link.server, 0, length);
	assert_pattern(expect_message(link.server, length), length, pieces);
	expect_success(link.client, pieces, RDMSG_OP_SEND);
}

CASE_ON_BOTH(a_list_of_any_shape_is_gathered)
{
	struct link link = link_up();
	const unsigned int most = client.dev->caps.max_sge;

	for (unsigned int pieces = 1; pieces <= most; pieces++) {
		send_gathered(link, pieces, pieces, 0);
		send_gathered(link, 3001, pieces, 0);
	}
	send_gathered(link, 150001, most, 0);
}

CASE_ON_BOTH(inline_data_is_copied_at_once)
{
	const struct rdmsg_dev_caps *caps = &client.dev->caps;
	const uint32_t lengths[] = {1, caps->max_inline / 2, caps->max_inline - 1,
				    caps->max_inline};
	struct link link = link_up();

	for (unsigned int i = 0; i < RTE_DIM(lengths); i++) {
		if (lengths[i] == 0 || lengths[i] > caps->max_inline)
			continue;
		send_gathered(link, lengths[i], 1, RDMSG_SEND_INLINE);
		send_gathered(link, lengths[i], RTE_MIN(lengths[i], caps->max_sge),
			      RDMSG_SEND_INLINE);
	}
}

/* Soft-RoCE does in Linux 6.12, though not in 6.1. */
static bool
flushes_a_wrong_lkey(void)
{
	struct rdmsg_wc wc;

	if (strncmp(client.dev->name, "rxe", 3) != 0)
		return false;
	wc = await_send(&client);
	client.sends.head--;
	return wc.status == RDMSG_WC_FLUSH;
}

CASE_ON_BOTH(lkeys_matter_only_where_needed)
{
	struct link link = link_up();
	uint8_t unregistered[2 * KIB];
	struct rdmsg_sge sge = {(uintptr_t)unregistered, sizeof(unregistered), ~client.mr->lkey};
	struct rdmsg_send_wr wr = send_wr(1, &sge, RDMSG_SEND_SIGNALLED);

	pattern_fill(unregistered, sizeof(unregistered), 1);
	post_receive(link.server, 0, sge.length);
	post(link.client, &wr, 1);
	if (client.dev->caps.needs_lkey) {
		expect_failure(link.client, 1,
			       flushes_a_wrong_lkey() ? RDMSG_WC_FLUSH : RDMSG_WC_LOCAL_PROTECTION);
		assert_zeros(server.memory, sge.length);
	} else {
		assert_pattern(expect_message(link.server, sge.length), sge.length, 1);
		expect_success(link.client, 1, RDMSG_OP_SEND);
	}
}

CASE_ON_BOTH(only_signalled_sends_complete)
{
	struct link link = link_up();

	for (unsigned int i = 0; i < 12; i++) {
		pattern_fill(client.memory + i * SLOT, SLOT, i);
		post_receive(link.server, i * SLOT, SLOT);
		post_send(link.client, i, i * SLOT, SLOT, i % 5 == 4 ? RDMSG_SEND_SIGNALLED : 0);
	}
	for (unsigned int i = 0; i < 12; i++)
		assert_pattern(expect_message(link.server, SLOT), SLOT, i);
	expect_success(link.client, 4, RDMSG_OP_SEND);
	expect_success(link.client, 9, RDMSG_OP_SEND);
	assert_no_completions();
}

CASE_ON_BOTH(an_unsignalled_send_needs_no_send_poll)
{
	struct link link = link_up();

	pattern_fill(client.memory, MIB, 1);
	post_receive(link.server, 0, MIB);
	post_send(link.client, 1, 0, MIB, 0);
	assert_pattern(expect_message(link.server, MIB), MIB, 1);
	assert_no_completions();
}

CASE_ON_BOTH(a_chain_stops_where_the_queue_is_full)
{
	static struct rdmsg_send_wr wrs[CQ_DEPTH];
	static struct rdmsg_sge sges[CQ_DEPTH];
	struct link link = link_up();
	unsigned int posted, more;

	for (unsigned int i = 0; i < CQ_DEPTH; i++) {
		pattern_fill(client.memory + i * SLOT, SLOT, i);
		sges[i] = sge_at(&client, i * SLOT, SLOT);
		wrs[i] = send_wr(i, &sges[i], RDMSG_SEND_SIGNALLED);
	}
	/* A device may round the depth up. With no buffer and no poll, no place comes free. */
	assert_true(try_post(link.client, wrs, CQ_DEPTH, &posted) < 0);
	assert_true(posted >= QUEUE_DEPTH);
	assert_true(try_post(link.client, &wrs[posted], 1, &more) < 0);

	for (unsigned int i = 0; i < posted; i++) {
		post_receive(link.server, 0, SLOT);
		assert_pattern(expect_message(link.server, SLOT), SLOT, i);
		expect_success(link.client, i, RDMSG_OP_SEND);
	}
	assert_carries(link.client, link.server);
	assert_no_completions();
}

static uint32_t
mixed_length(unsigned int serial)
{
	uint64_t state = serial;

	return 1 + test_random(&state) % (serial % 8 == 0 ? 8 * KIB : 200);
}

/* One chain of which only the last request is signalled, and the buffers for it. */
static void
post_mixed_chain(struct end *from, struct end *to, unsigned int first, unsigned int count)
{
	struct rdmsg_send_wr wrs[QUEUE_DEPTH];
	struct rdmsg_sge sges[QUEUE_DEPTH];

	for (unsigned int i = 0; i < count; i++) {
		const uint32_t length = mixed_length(first + i);
		const size_t place = (size_t)i * 8 * KIB;
		unsigned int flags = i == count - 1 ? RDMSG_SEND_SIGNALLED : 0;

		if (i % 2 == 0 && length <= from->host->dev->caps.max_inline)
			flags |= RDMSG_SEND_INLINE;
		pattern_fill(from->host->memory + place, length, first + i);
		sges[i] = sge_at(from->host, place, length);
		wrs[i] = send_wr(first + i, &sges[i], flags);
		post_receive(to, MIB + place, 8 * KIB);
	}
	post(from, wrs, count);
}

static void
expect_mixed_chain(struct end *from, struct end *to, unsigned int first, unsigned int count)
{
	for (unsigned int serial = first; serial < first + count; serial++)
		assert_pattern(expect_message(to, mixed_length(serial)), mixed_length(serial),
			       serial);
	expect_success(from, first + count - 1, RDMSG_OP_SEND);
}

CASE_ON_BOTH(order_holds_both_ways_as_the_queues_wrap)
{
	struct link link = link_up();
	unsigned int first = 0;

	/* Every other chain fills the queue, so one completion must free all of its places. */
	for (unsigned int round = 0; first < CQ_DEPTH + 2 * QUEUE_DEPTH; round++) {
		unsigned int count = round % 2 ? QUEUE_DEPTH : 1 + round % QUEUE_DEPTH;

		post_mixed_chain(link.client, link.server, first, count);
		post_mixed_chain(link.server, link.client, first, count);
		expect_mixed_chain(link.client, link.server, first, count);
		expect_mixed_chain(link.server, link.client, first, count);
		first += count;
	}
	assert_no_completions();
}
