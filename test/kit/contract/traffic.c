/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds and posts work requests, and checks their completions and their bytes. */
#include <limits.h>

#include "fixture.h"

/* High bits, so that a device which keeps only part of a wr_id is found out. */
#define RECEIVE_MARK (UINT64_C(0xfeed) << 48)

/* Never 0, so that a byte which did not arrive always shows. */
static uint8_t
pattern_byte(size_t index, uint64_t seed)
{
	return (uint8_t)(((index + 1) * (2 * seed + 1) * UINT64_C(0x9e3779b97f4a7c15)) >> 56) | 1;
}

void
pattern_fill(uint8_t *bytes, size_t length, uint64_t seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern_byte(i, seed);
}

void
assert_pattern(const uint8_t *bytes, size_t length, uint64_t seed)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != pattern_byte(i, seed))
			fail_msg("byte %zu of %zu is %#x, not %#x", i, length, bytes[i],
				 pattern_byte(i, seed));
}

void
assert_zeros(const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != 0)
			fail_msg("byte %zu of %zu is %#x, not 0", i, length, bytes[i]);
}

struct rdmsg_sge
sge_at(const struct host *host, size_t offset, uint32_t length)
{
	assert_true(offset + length <= MEMORY_SIZE);
	return (struct rdmsg_sge){(uintptr_t)host->memory + offset, length, host->mr->lkey};
}

void
sges_spread(const struct host *host, size_t offset, uint32_t length, struct rdmsg_sge *sges,
	    unsigned int count)
{
	uint64_t state = (uint64_t)length * count;

	/* The last piece lies first in memory. */
	while (count-- > 0) {
		uint32_t piece = count == 0 ? length : 1 + test_random(&state) % (length - count);

		sges[count] = sge_at(host, offset, piece);
		offset += piece + 1;
		length -= piece;
	}
}

void
sges_write(const struct rdmsg_sge *sges, unsigned int count, const uint8_t *bytes)
{
	for (unsigned int i = 0; i < count; bytes += sges[i++].length)
		memcpy((void *)(uintptr_t)sges[i].addr, bytes, sges[i].length);
}

struct rdmsg_send_wr
send_wr(uint64_t wr_id, const struct rdmsg_sge *sge, unsigned int flags)
{
	return (struct rdmsg_send_wr){
		.wr_id = wr_id,
		.sg_list = sge,
		.num_sge = sge != NULL,
		.opcode = RDMSG_OP_SEND,
		.flags = flags,
	};
}

struct rdmsg_send_wr
remote_wr(enum rdmsg_opcode opcode, const struct rdmsg_sge *sge, const struct rdmsg_mr *target,
	  int64_t offset)
{
	struct rdmsg_send_wr wr = send_wr(100 + opcode, sge, RDMSG_SEND_SIGNALLED);

	wr.opcode = opcode;
	wr.rkey = target->rkey;
	wr.remote_addr = target->remote_addr + offset;
	return wr;
}

int
try_post(struct end *end, const struct rdmsg_send_wr *wrs, unsigned int n, unsigned int *posted)
{
	int rc;

	*posted = UINT_MAX;
	end->host->wake_ns = 0;
	rc = end->host->queues->post_send(end->qp, wrs, n, posted);
	assert_true(rc == 0 ? *posted == n : rc < 0 && *posted < n);
	for (unsigned int i = 0; i < *posted; i++)
		end->host->signalled_outstanding += (wrs[i].flags & RDMSG_SEND_SIGNALLED) != 0;
	return rc;
}

void
post(struct end *end, const struct rdmsg_send_wr *wrs, unsigned int n)
{
	unsigned int posted;

	assert_int_equal(try_post(end, wrs, n, &posted), 0);
}

void
post_send(struct end *end, uint64_t wr_id, size_t offset, uint32_t length, unsigned int flags)
{
	struct rdmsg_sge sge = sge_at(end->host, offset, length);
	struct rdmsg_send_wr wr = send_wr(wr_id, length > 0 ? &sge : NULL, flags);

	post(end, &wr, 1);
}

struct rdmsg_recv_wr
receive_wr(const struct host *host, size_t offset, uint32_t length)
{
	return (struct rdmsg_recv_wr){RECEIVE_MARK + offset, sge_at(host, offset, length)};
}

size_t
receive_offset(const struct rdmsg_wc *wc)
{
	assert_in_range(wc->wr_id, RECEIVE_MARK, RECEIVE_MARK + MEMORY_SIZE - 1);
	return wc->wr_id - RECEIVE_MARK;
}

int
try_post_receives(struct end *end, const struct rdmsg_recv_wr *wrs, unsigned int n,
		  unsigned int *posted)
{
	struct host *host = end->host;
	int rc;

	*posted = UINT_MAX;
	host->wake_ns = 0;
	rc = host->queues->post_recv(host->lane, host->has_srq ? NULL : end->qp, wrs, n, posted);
	assert_true(rc == 0 ? *posted == n : rc < 0 && *posted < n);
	return rc;
}

void
post_receive(struct end *end, size_t offset, uint32_t length)
{
	struct rdmsg_recv_wr wr = receive_wr(end->host, offset, length);
	unsigned int posted;

	assert_int_equal(try_post_receives(end, &wr, 1, &posted), 0);
}

void
expect_success(struct end *end, uint64_t wr_id, enum rdmsg_opcode opcode)
{
	struct rdmsg_wc wc = await_send(end->host);

	assert_status(wc, RDMSG_WC_SUCCESS);
	assert_int_equal(wc.wr_id, wr_id);
	assert_int_equal(wc.qp_num, end->qp_num);
	assert_int_equal(wc.opcode, opcode);
}

void
expect_failure(struct end *end, uint64_t wr_id, enum rdmsg_wc_status status)
{
	struct rdmsg_wc wc;

	if (is_iwarp() && !end->has_ended)
		end_follow_disconnect(end);
	wc = await_send(end->host);
	if (!is_iwarp() || wc.status != RDMSG_WC_FLUSH)
		assert_status(wc, status);
	assert_int_equal(wc.wr_id, wr_id);
	assert_int_equal(wc.qp_num, end->qp_num);
}

const uint8_t *
expect_message(struct end *end, uint32_t length)
{
	struct rdmsg_wc wc = await_receive(end->host);

	assert_status(wc, RDMSG_WC_SUCCESS);
	assert_int_equal(wc.opcode, RDMSG_OP_RECV);
	assert_int_equal(wc.qp_num, end->qp_num);
	assert_int_equal(wc.byte_len, length);
	return end->host->memory + receive_offset(&wc);
}

void
assert_carries(struct end *from, struct end *to)
{
	static uint64_t serial;
	const size_t place = MEMORY_SIZE - KIB;
	const uint32_t length = 100;

	pattern_fill(from->host->memory + place, length, ++serial);
	post_receive(to, place, KIB);
	post_send(from, serial, place, length, RDMSG_SEND_SIGNALLED);
	assert_pattern(expect_message(to, length), length, serial);
	expect_success(from, serial, RDMSG_OP_SEND);
}
