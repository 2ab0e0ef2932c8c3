/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives the same random CQEs to the mlx5 driver, and to ibv_poll_cq() under the verbs driver. */
#include "driver/mlx5/direct/rig.h"

#define RECEIVES 70000 /* past the wrap of a doorbell record */
#define BUFFER_BYTES 80

struct side {
	struct rig rig;
	uint16_t counters[RIG_DEPTH];
	uint8_t buffers[RIG_DEPTH][BUFFER_BYTES];
	struct rdmsg_wc wcs[RIG_DEPTH + 1];
};

static struct side sides[2];
static struct side *const ours = &sides[0], *const theirs = &sides[1];
/* Indexes of buffers: the first posted_count are posted, oldest first. */
static unsigned int order[RIG_DEPTH], posted_count;

static void
open_sides(bool srq, unsigned int cqe_size)
{
	setenv("MLX5_CQE_SIZE", test_format("%u", cqe_size), 1);
	memset(sides, 0, sizeof(sides));
	rig_open(&ours->rig, "mlx5", "", srq);
	rig_open(&theirs->rig, "verbs", "", srq);
	assert_int_equal(direct_lane_of(ours->rig.lane)->recv_cq.stride, cqe_size);
	for (unsigned int i = 0; i < RIG_DEPTH; i++)
		order[i] = i;
	posted_count = 0;
}

static void
close_sides(void)
{
	rig_close(&ours->rig);
	rig_close(&theirs->rig);
	unsetenv("MLX5_CQE_SIZE");
}

static void
post_receive(uint32_t serial)
{
	unsigned int index = order[posted_count++];

	for (struct side *side = sides; side != sides + RTE_DIM(sides); side++) {
		int counter = rig_post_receive(&side->rig, (uint64_t)serial << 32 | index,
					       side->buffers[index], BUFFER_BYTES);

		assert_true(counter >= 0);
		memset(side->buffers[index], 0, BUFFER_BYTES);
		side->counters[index] = counter;
	}
}

/* An SRQ's buffers finish in any order. */
static unsigned int
take_posted_buffer(void)
{
	unsigned int place = ours->rig.has_srq ? rig_draw(posted_count) : 0;
	unsigned int index = order[place];

	memmove(&order[place], &order[place + 1], (RIG_DEPTH - 1 - place) * sizeof(*order));
	order[RIG_DEPTH - 1] = index;
	posted_count--;
	return index;
}

static void
plant_receive(bool long_entries)
{
	static const uint8_t opcodes[] = {MLX5_CQE_RESP_SEND, MLX5_CQE_RESP_SEND_IMM,
					  MLX5_CQE_RESP_SEND_INV, MLX5_CQE_RESP_WR_IMM,
					  MLX5_CQE_RESP_ERR};
	uint8_t opcode = opcodes[rig_draw(4) == 0 ? rig_draw(RTE_DIM(opcodes)) : 0];
	uint32_t length = rig_draw(rig_draw(2) == 0 ? 100 : 1U << 31);
	unsigned int index = take_posted_buffer();
	struct entry entry;

	rig_scramble(&entry, sizeof(entry));
	entry.cqe.app = 0;
	entry.cqe.byte_cnt = htobe32(length);
	entry.cqe.op_own = opcode << 4 | (rig_draw(16) == 0) << 1; /* solicited */
	entry.error.syndrome = rig_draw(MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR);
	if (opcode != MLX5_CQE_RESP_ERR && opcode != MLX5_CQE_RESP_WR_IMM)
		entry.cqe.op_own |= length <= 32		   ? MLX5_INLINE_SCATTER_32
				    : length <= 64 && long_entries ? MLX5_INLINE_SCATTER_64
								   : 0;
	for (struct side *side = sides; side != sides + RTE_DIM(sides); side++) {
		entry.cqe.sop_drop_qpn =
			htobe32(rig_draw(256) << 24 | side->rig.qp->endpoint.qp_num);
		entry.cqe.wqe_counter = htobe16(side->counters[index]);
		rig_plant(&side->rig, true, &entry);
	}
}

static void
compare(unsigned int i)
{
	const struct rdmsg_wc *our = &ours->wcs[i], *their = &theirs->wcs[i];

	assert_int_equal(our->wr_id, their->wr_id);
	assert_int_equal(our->status, their->status);
	assert_int_equal(our->vendor_err, their->vendor_err);
	assert_int_equal(our->qp_num, ours->rig.qp->endpoint.qp_num);
	if (our->status != RDMSG_WC_SUCCESS)
		return;
	assert_int_equal(our->opcode, their->opcode);
	assert_int_equal(our->byte_len, their->byte_len);
	assert_memory_equal(ours->buffers[(uint32_t)our->wr_id],
			    theirs->buffers[(uint32_t)our->wr_id], BUFFER_BYTES);
}

/* Polls for any number at a time, until the CQs are found empty. */
static void
poll_and_compare(unsigned int waiting)
{
	unsigned int asked, got;

	do {
		asked = 1 + rig_draw(RIG_DEPTH);
		got = RTE_MIN(asked, waiting);
		for (struct side *side = sides; side != sides + RTE_DIM(sides); side++)
			assert_int_equal(
				side->rig.queues->poll_recv(side->rig.lane, side->wcs, asked), got);
		for (unsigned int i = 0; i < got; i++)
			compare(i);
		waiting -= got;
	} while (got == asked);
}

static void
receives_agree(bool srq, unsigned int cqe_size)
{
	open_sides(srq, cqe_size);
	for (uint32_t serial = 0; serial < RECEIVES;) {
		const struct direct_cq *cq = &direct_lane_of(ours->rig.lane)->recv_cq;
		unsigned int n;

		do
			post_receive(serial++);
		while (posted_count < RIG_DEPTH && rig_draw(16) != 0);
		n = 1 + rig_draw(posted_count);
		for (unsigned int i = 0; i < n; i++)
			plant_receive(cqe_size == 128);
		poll_and_compare(n);
		assert_int_equal(be32toh(*cq->doorbell_record), serial - posted_count);
	}
	close_sides();
}

static void
compare_send_errors(unsigned int cqe_size)
{
	open_sides(true, cqe_size);
	for (unsigned int syndrome = 0; syndrome <= UINT8_MAX; syndrome++) {
		for (struct side *side = sides; side != sides + RTE_DIM(sides); side++) {
			struct entry entry = rig_entry(side->rig.qp, MLX5_CQE_REQ_ERR, syndrome);

			entry.error.syndrome = syndrome;
			entry.error.vendor_err_synd = ~syndrome;
			rig_post_empty_send(&side->rig, side->rig.qp, 1000 + syndrome);
			rig_plant(&side->rig, false, &entry);
			assert_int_equal(side->rig.queues->poll_send(side->rig.lane, side->wcs, 2),
					 1);
		}
		assert_int_not_equal(ours->wcs->status, RDMSG_WC_SUCCESS);
		compare(0);
	}
	close_sides();
}

CASE_CALL(receives_agree_on_an_srq, receives_agree(true, 64))
CASE_CALL(receives_agree_on_an_srq_with_long_cqes, receives_agree(true, 128))
CASE_CALL(receives_agree_on_a_qp, receives_agree(false, 64))
CASE_CALL(receives_agree_on_a_qp_with_long_cqes, receives_agree(false, 128))
CASE_CALL(send_errors_agree, compare_send_errors(64))
CASE_CALL(send_errors_agree_with_long_cqes, compare_send_errors(128))
