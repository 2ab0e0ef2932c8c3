/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posts the same random requests to one QP twice: with ibv_post_send(), and with the direct path,
 * which is pointed at a copy of the ring, the doorbell record and the doorbell register.
 */
#include "driver/mlx5/direct/rig.h"

#define MOST_AT_ONCE 12
#define BLOCKS_TO_POST (2 * 65536 + 1000)
#define REGISTER_BYTES 512

struct twins {
	struct rig rig;
	struct mlx5dv_qp theirs;
	uint8_t *ring;
	__be32 doorbell_records[2];
	uint64_t doorbell[REGISTER_BYTES / sizeof(uint64_t)];
	uint32_t head, tail; /* in blocks */
	unsigned int outstanding, wrapped_wqes;
};

static uint8_t payloads[2048];

static uint8_t *
block_at(const struct twins *twins, uint32_t index)
{
	return (uint8_t *)twins->theirs.sq.buf +
	       index % twins->theirs.sq.wqe_cnt * MLX5_SEND_WQE_BB;
}

static uint32_t
blocks_at(const struct twins *twins, uint32_t index)
{
	return (block_at(twins, index)[7] + 3) / 4;
}

static void
twins_open(struct twins *twins, const char *keys, bool blueflame)
{
	struct mlx5dv_obj object = {.qp.out = &twins->theirs};
	struct direct_qp *qp;
	size_t ring_bytes;

	setenv("MLX5_MODEL_BLUEFLAME", blueflame ? "1" : "0", 1);
	rig_open(&twins->rig, "mlx5", keys, true);
	qp = direct_qp_of(twins->rig.qp);
	object.qp.in = qp->verbs.qp;
	assert_int_equal(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP), 0);
	assert_int_equal(twins->theirs.bf.size, blueflame ? 256 : 0);
	ring_bytes = (size_t)twins->theirs.sq.wqe_cnt * MLX5_SEND_WQE_BB;
	rig_scramble(twins->theirs.sq.buf, ring_bytes);
	qp->sq.ring = twins->ring =
		memcpy(test_zeroed(ring_bytes), twins->theirs.sq.buf, ring_bytes);
	qp->sq.doorbell = memcpy(twins->doorbell, twins->theirs.bf.reg, REGISTER_BYTES);
	qp->doorbell_records = twins->doorbell_records;
}

static void
draw_pieces(struct rdmsg_sge *sges, unsigned int count, uint32_t most_bytes)
{
	for (unsigned int i = 0; i < count; i++) {
		uint32_t length = rig_draw(most_bytes / (1 + rig_draw(count)) + 1);

		sges[i] = (struct rdmsg_sge){(uintptr_t)&payloads[rig_draw(1024)], length,
					     rig_draw(UINT32_MAX)};
		most_bytes -= length;
	}
}

static struct rdmsg_send_wr
draw_request(const struct rdmsg_dev_caps *caps, struct rdmsg_sge *sges)
{
	struct rdmsg_send_wr wr;

	rig_scramble(&wr, sizeof(wr));
	wr.sg_list = sges;
	wr.opcode = rig_draw(RDMSG_OP_RECV);
	wr.flags = rig_draw(8) & ~(wr.opcode == RDMSG_OP_READ ? RDMSG_SEND_INLINE : 0);
	wr.num_sge = rig_draw(rig_draw(caps->max_sge + 1) + 1);
	draw_pieces(sges, wr.num_sge, wr.flags & RDMSG_SEND_INLINE ? caps->max_inline : 1U << 30);
	return wr;
}

/* Also gives the requests that dev.h says it stands for. In some, most lengths are the same. */
static struct rdmsg_send_burst
draw_burst(const struct rdmsg_dev_caps *caps, struct rdmsg_send_wr *wrs,
	   struct rdmsg_sge (*sges)[RDMSG_DEV_MAX_SGE], unsigned int n)
{
	static struct rdmsg_sge pairs[2 * MOST_AT_ONCE];
	static rdmsg_prefix prefixes[MOST_AT_ONCE];
	uint32_t length = 0, odds_of_change = rig_draw(2) == 0 ? 1 : 8;
	struct rdmsg_send_burst burst;

	rig_scramble(&burst, sizeof(burst));
	rig_scramble(pairs, sizeof(pairs));
	burst = (struct rdmsg_send_burst){burst.prefix, burst.wr_id, pairs, n, rig_draw(2)};
	for (size_t i = 0; i < n; i++) {
		if (i == 0 || rig_draw(odds_of_change) == 0)
			length = 1 + rig_draw(caps->max_inline + 16);
		pairs[2 * i].length = sizeof(rdmsg_prefix);
		pairs[2 * i + 1].addr = (uintptr_t)&payloads[rig_draw(1024)];
		pairs[2 * i + 1].length = length;
		memcpy(sges[i], &pairs[2 * i], 2 * sizeof(*pairs));
		wrs[i] = (struct rdmsg_send_wr){burst.wr_id + i, sges[i], 2, RDMSG_OP_SEND};
		if (i == n - 1 && burst.signalled)
			wrs[i].flags = RDMSG_SEND_SIGNALLED;
		if (sizeof(rdmsg_prefix) + length > caps->max_inline)
			continue;
		prefixes[i] = burst.prefix;
		prefixes[i][RDMSG_PREFIX_LENGTH_WORD] = htole32(length);
		sges[i][0].addr = (uintptr_t)&prefixes[i];
		wrs[i].flags |= RDMSG_SEND_INLINE;
	}
	return burst;
}

static struct ibv_send_wr
translate(const struct rdmsg_send_wr *wr, struct ibv_send_wr *next)
{
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						     IBV_WR_RDMA_READ};

	return (struct ibv_send_wr){
		.wr_id = wr->wr_id,
		.next = next,
		.sg_list = (struct ibv_sge *)wr->sg_list,
		.num_sge = wr->num_sge,
		.opcode = opcodes[wr->opcode],
		.send_flags = (wr->flags & RDMSG_SEND_SIGNALLED ? IBV_SEND_SIGNALED : 0) |
			      (wr->flags & RDMSG_SEND_INLINE ? IBV_SEND_INLINE : 0) |
			      (wr->flags & RDMSG_SEND_FENCE ? IBV_SEND_FENCE : 0),
		.wr.rdma = {wr->remote_addr, wr->rkey},
	};
}

static void
post_and_compare(struct twins *twins, unsigned int n)
{
	struct rdmsg_sge sges[MOST_AT_ONCE][RDMSG_DEV_MAX_SGE];
	struct ibv_send_wr theirs[MOST_AT_ONCE], *refused;
	struct rdmsg_send_wr ours[MOST_AT_ONCE];
	uint32_t blocks = twins->theirs.sq.wqe_cnt;
	size_t ring_bytes = (size_t)blocks * MLX5_SEND_WQE_BB;
	const struct rdmsg_dev_caps *caps = &twins->rig.dev->caps;
	unsigned int posted;

	if (rig_draw(2) == 0) {
		struct rdmsg_send_burst burst = draw_burst(caps, ours, sges, n);

		assert_int_equal(twins->rig.queues->post_burst(twins->rig.qp, &burst), 0);
	} else {
		for (unsigned int i = 0; i < n; i++)
			ours[i] = draw_request(caps, sges[i]);
		assert_int_equal(twins->rig.queues->post_send(twins->rig.qp, ours, n, &posted), 0);
		assert_int_equal(posted, n);
	}
	for (unsigned int i = 0; i < n; i++)
		theirs[i] = translate(&ours[i], i + 1 < n ? &theirs[i + 1] : NULL);
	assert_int_equal(ibv_post_send(verbs_qp_of(twins->rig.qp)->qp, theirs, &refused), 0);
	/* cmocka compares a byte at a time, so it only shows the difference. */
	if (memcmp(twins->ring, twins->theirs.sq.buf, ring_bytes) != 0)
		assert_memory_equal(twins->ring, twins->theirs.sq.buf, ring_bytes);
	assert_memory_equal(twins->doorbell_records, twins->theirs.dbrec, 2 * sizeof(__be32));
	assert_memory_equal(twins->doorbell, twins->theirs.bf.reg, REGISTER_BYTES);
	for (twins->outstanding += n; n > 0; n--) {
		twins->wrapped_wqes +=
			twins->head % blocks + blocks_at(twins, twins->head) > blocks;
		twins->head += blocks_at(twins, twins->head);
	}
}

/* One CQE for the oldest n, which both parsers read. */
static void
complete_and_compare(struct twins *twins, unsigned int n)
{
	bool flushed = rig_draw(8) == 0;
	uint32_t last = twins->tail;
	struct rdmsg_wc ours[2];
	struct ibv_wc theirs;
	struct entry entry;

	for (twins->outstanding -= n; n > 0; n--) {
		last = twins->tail;
		twins->tail += blocks_at(twins, last);
	}
	entry = rig_entry(twins->rig.qp, flushed ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ, last);
	entry.cqe.sop_drop_qpn |= htobe32((uint32_t)block_at(twins, last)[3] << 24);
	entry.error.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	rig_plant(&twins->rig, false, &entry);
	assert_int_equal(ibv_poll_cq(verbs_lane_of(twins->rig.lane)->send_cq, 1, &theirs), 1);
	assert_int_equal(twins->rig.queues->poll_send(twins->rig.lane, ours, 2), 1);
	assert_int_equal(ours->wr_id, theirs.wr_id);
	assert_int_equal(ours->qp_num, theirs.qp_num);
	assert_int_equal(ours->status, flushed ? RDMSG_WC_FLUSH : RDMSG_WC_SUCCESS);
	if (!flushed)
		assert_int_equal(ours->opcode, theirs.opcode);
}

static void
compare_rings(const char *keys, bool blueflame)
{
	struct twins twins = {0};

	rig_scramble(payloads, sizeof(payloads));
	twins_open(&twins, keys, blueflame);
	while (twins.head < BLOCKS_TO_POST) {
		unsigned int n = 1 + rig_draw(1 + rig_draw(MOST_AT_ONCE));

		while (twins.outstanding + n > RIG_DEPTH)
			complete_and_compare(&twins, 1 + rig_draw(twins.outstanding));
		post_and_compare(&twins, n);
	}
	assert_true(twins.wrapped_wqes > 20);
	rig_close(&twins.rig);
	free(twins.ring);
	unsetenv("MLX5_MODEL_BLUEFLAME");
}

CASE_CALL(rings_are_identical, compare_rings("", true))
CASE_CALL(rings_are_identical_without_blueflame, compare_rings("", false))
CASE_CALL(rings_are_identical_with_long_wqes, compare_rings(",max_inline=1024,max_sge=16", true))
CASE_CALL(rings_are_identical_without_inline, compare_rings(",max_inline=0", true))

CASE(rings_are_identical_with_blueflame_shut_up)
{
	setenv("MLX5_SHUT_UP_BF", "1", 1);
	compare_rings("", true);
	unsetenv("MLX5_SHUT_UP_BF");
}
