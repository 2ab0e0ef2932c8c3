/* SPDX-License-Identifier: BSD-3-Clause */
/* What libmlx5 cannot referee: CQEs that are wrong or stale, and whatever the driver refuses. */
#include <stdio.h>

#include "driver/mlx5/direct/rig.h"

#define BUFFER_BYTES 16
#define MOST_SLOTS 128

static struct rig rig;
static uint8_t buffer[BUFFER_BYTES];
static bool is_connectx = true;

bool __wrap_mlx5dv_is_supported(struct ibv_device *device);

bool
__wrap_mlx5dv_is_supported(struct ibv_device *device __rte_unused)
{
	return is_connectx;
}

/* Declares a case whose body has the rig, with an SRQ or without. */
#define RIG_CASE(name, srq) \
	static void name##_body(void); \
	CASE_CALL(name, on_rig(srq, name##_body)) \
	static void name##_body(void)

static void
on_rig(bool srq, void (*body)(void))
{
	rig_open(&rig, "mlx5", "", srq);
	body();
	rig_close(&rig);
}

static struct rdmsg_wc
poll_one(bool receive_cq)
{
	struct rdmsg_wc wcs[2];

	assert_int_equal(
		(receive_cq ? rig.queues->poll_recv : rig.queues->poll_send)(rig.lane, wcs, 2), 1);
	return wcs[0];
}

static void
plant(bool receive_cq, struct entry entry)
{
	rig_plant(&rig, receive_cq, &entry);
}

/* A wr_id of 0 stands for a CQE that names no posted work. */
static void
expect(bool receive_cq, struct entry entry, uint64_t wr_id)
{
	struct rdmsg_wc wc;

	plant(receive_cq, entry);
	wc = poll_one(receive_cq);
	assert_int_equal(wc.wr_id, wr_id);
	assert_int_equal(wc.status, wr_id != 0 ? RDMSG_WC_SUCCESS : RDMSG_WC_OTHER);
}

RIG_CASE(a_send_cqe_must_name_an_outstanding_wqe, true)
{
	static const uint8_t payload[100];
	struct rdmsg_sge sge = {(uintptr_t)payload, sizeof(payload)};
	struct rdmsg_send_wr two_blocks = {3, &sge, 1, RDMSG_OP_SEND, RDMSG_SEND_INLINE};
	struct rdmsg_qp stranger = {.endpoint.qp_num = rig.qp->endpoint.qp_num + 1024};
	unsigned int posted;

	rig_post_empty_send(&rig, rig.qp, 1);
	rig_post_empty_send(&rig, rig.qp, 2);
	assert_int_equal(rig.queues->post_send(rig.qp, &two_blocks, 1, &posted), 0);
	expect(false, rig_entry(rig.qp, MLX5_CQE_REQ, 1), 2);
	for (unsigned int counter = 0; counter <= UINT16_MAX; counter++)
		if (counter != 2)
			expect(false, rig_entry(rig.qp, MLX5_CQE_REQ, counter), 0);
	expect(false, rig_entry(&stranger, MLX5_CQE_REQ, 2), 0);
	expect(false, rig_entry(rig.qp, MLX5_CQE_RESP_SEND, 2), 0);
	expect(false, rig_entry(rig.qp, MLX5_CQE_REQ, 2), 3);
}

RIG_CASE(a_receive_cqe_must_find_a_receive_of_its_qp, false)
{
	struct rdmsg_qp stranger = {.endpoint.qp_num = rig.qp->endpoint.qp_num + 1024};

	expect(true, rig_entry(rig.qp, MLX5_CQE_RESP_SEND, 0), 0);
	assert_int_equal(rig_post_receive(&rig, 1, buffer, sizeof(buffer)), 0);
	expect(true, rig_entry(&stranger, MLX5_CQE_RESP_SEND, 0), 0);
	expect(true, rig_entry(rig.qp, MLX5_CQE_REQ, 0), 0);
	expect(true, rig_entry(rig.qp, MLX5_CQE_RESP_SEND, 0), 1);
	expect(true, rig_entry(rig.qp, MLX5_CQE_RESP_SEND, 0), 0);
}

/* A buffer's wr_id is its slot plus one. Returns how many went in. */
static unsigned int
fill_srq(bool *posted, uint8_t *into)
{
	unsigned int count = 0;
	int slot;

	while ((slot = rig_post_receive(&rig, rig.next_slot + 1, into, BUFFER_BYTES)) >= 0) {
		assert_in_range(slot, 0, MOST_SLOTS - 1);
		assert_false(posted[slot]);
		posted[slot] = true;
		count++;
	}
	assert_int_equal(slot, -ENOMEM);
	return count;
}

RIG_CASE(random_cqes_lose_no_slot_and_overrun_no_buffer, true)
{
	static const uint8_t zeros[128];
	uint8_t guarded[BUFFER_BYTES + sizeof(zeros)] = {0};
	bool posted[MOST_SLOTS] = {0};
	unsigned int returned = 0;

	assert_true(fill_srq(posted, guarded) >= RIG_DEPTH);
	for (unsigned int i = 0; i < 50000; i++) {
		struct entry entry;
		struct rdmsg_wc wc;
		uint16_t slot = rig_draw(rig_draw(4) == 0 ? 65536 : 48);

		rig_scramble(&entry.cqe, sizeof(entry.cqe));
		entry.cqe.wqe_counter = htobe16(slot);
		entry.cqe.byte_cnt = htobe32(rig_draw(100));
		if (rig_draw(2) == 0 || entry.cqe.op_own >> 4 == MLX5_CQE_INVALID)
			entry.cqe.op_own = MLX5_CQE_RESP_SEND << 4;
		plant(false, entry);
		assert_int_equal(poll_one(false).status, RDMSG_WC_OTHER);
		plant(true, entry);
		wc = poll_one(true);
		if (wc.wr_id == 0) {
			assert_int_equal(wc.status, RDMSG_WC_OTHER);
			continue;
		}
		assert_int_equal(wc.wr_id, slot + 1);
		assert_true(slot < MOST_SLOTS && posted[slot]);
		posted[slot] = false;
		if (++returned > rig_draw(RIG_DEPTH)) {
			assert_int_equal(fill_srq(posted, guarded), returned);
			returned = 0;
		}
	}
	assert_memory_equal(guarded + BUFFER_BYTES, zeros, sizeof(zeros));
}

RIG_CASE(the_srq_returns_to_address_order, true)
{
	bool posted[MOST_SLOTS] = {0};
	unsigned int count = fill_srq(posted, buffer);

	for (unsigned int slot = count; slot-- > 0;)
		expect(true, rig_entry(rig.qp, MLX5_CQE_RESP_SEND, slot), slot + 1);
	for (unsigned int i = 0; i < count; i++)
		assert_int_equal(rig_post_receive(&rig, 1, buffer, sizeof(buffer)),
				 (count + i) % (count + 1));
}

static void
replace_a_qp(void)
{
	struct rdmsg_qp *bystander = rig_add_qp(&rig);
	uint32_t qp_num = rig.qp->endpoint.qp_num;
	struct rdmsg_wc wc;
	int slot;

	rig_post_empty_send(&rig, rig.qp, 1);
	rig_post_empty_send(&rig, bystander, 2);
	slot = rig_post_receive(&rig, 3, buffer, sizeof(buffer));
	plant(false, rig_entry(rig.qp, MLX5_CQE_REQ, 0));
	plant(false, rig_entry(bystander, MLX5_CQE_REQ, 0));
	plant(true, rig_entry(rig.qp, MLX5_CQE_RESP_SEND, slot));
	assert_int_equal(rig.queues->qp_destroy(rig.qp), 0);
	rig.qp = rig_add_qp(&rig);
	assert_int_equal(rig.qp->endpoint.qp_num, qp_num);
	rig_post_empty_send(&rig, rig.qp, 4);

	assert_int_equal(poll_one(false).wr_id, 2);
	/* Of a failed receive, the engine has nothing but this number to tell whose it is. */
	if (rig.has_srq) {
		wc = poll_one(true);
		assert_int_equal(wc.wr_id, 3);
		assert_int_equal(wc.qp_num, MLX5_QP_NUM_MASK);
	}
	assert_int_equal(rig.queues->poll_recv(rig.lane, &wc, 1), 0);
	expect(false, rig_entry(rig.qp, MLX5_CQE_REQ, 0), 4);
	assert_int_equal(rig.queues->qp_destroy(bystander), 0);
}

CASE_CALL(cqes_of_a_destroyed_qp_do_not_reach_its_successor, on_rig(true, replace_a_qp))
CASE_CALL(cqes_of_a_destroyed_qp_do_not_without_an_srq, on_rig(false, replace_a_qp))

RIG_CASE(a_reset_starts_the_rings_again, false)
{
	rig_post_empty_send(&rig, rig.qp, 1);
	rig_post_receive(&rig, 2, buffer, sizeof(buffer));
	plant(false, rig_entry(rig.qp, MLX5_CQE_REQ, 0));
	assert_int_equal(rig.queues->qp_modify(rig.qp, RDMSG_QP_RESET, NULL), 0);
	rig_connect_to_itself(verbs_qp_of(rig.qp)->qp);
	rig_post_empty_send(&rig, rig.qp, 3);
	rig_post_receive(&rig, 4, buffer, sizeof(buffer));
	expect(false, rig_entry(rig.qp, MLX5_CQE_REQ, 0), 3);
	expect(true, rig_entry(rig.qp, MLX5_CQE_RESP_SEND, 0), 4);
}

RIG_CASE(a_request_beyond_the_limits_is_refused, true)
{
	static const uint8_t payload[1024];
	const struct rdmsg_dev_caps *caps = &rig.dev->caps;
	struct rdmsg_sge sges[RDMSG_DEV_MAX_SGE + 1] = {
		{(uintptr_t)payload, 16},
		{(uintptr_t)payload, caps->max_inline - 15},
	};
	const struct rdmsg_send_wr bad[] = {
		{0, sges, 2, RDMSG_OP_SEND, RDMSG_SEND_INLINE},
		{0, sges, 2, RDMSG_OP_WRITE, RDMSG_SEND_INLINE},
		{0, sges, caps->max_sge + 1, RDMSG_OP_SEND},
		{0, sges, 1, RDMSG_OP_RECV},
	};

	for (unsigned int i = 0; i < RTE_DIM(bad); i++) {
		const struct rdmsg_send_wr wrs[] = {{0}, bad[i], {0}};
		unsigned int posted;

		assert_int_equal(rig.queues->post_send(rig.qp, wrs, RTE_DIM(wrs), &posted),
				 -EINVAL);
		assert_int_equal(posted, 1);
		assert_int_equal(mlx5_model_query_qp(rig.qp->endpoint.qp_num).send_record, i + 1);
	}
}

RIG_CASE(a_burst_is_posted_whole_or_not_at_all, true)
{
	const struct rdmsg_sge pairs[] = {{0}, {(uintptr_t)buffer, 1}, {0}, {(uintptr_t)buffer, 1}};
	struct rdmsg_send_burst burst = {.wr_id = 1, .sges = pairs, .count = 2};
	const uint32_t depth = direct_qp_of(rig.qp)->sq.depth;

	for (uint32_t i = 1; i < depth; i++)
		rig_post_empty_send(&rig, rig.qp, 0);
	assert_int_equal(rig.queues->post_burst(rig.qp, &burst), -ENOMEM);
	assert_int_equal(mlx5_model_query_qp(rig.qp->number).send_record, depth - 1);
	burst.count = 1;
	assert_int_equal(rig.queues->post_burst(rig.qp, &burst), 0);
	assert_int_equal(mlx5_model_query_qp(rig.qp->number).send_record, depth);
	assert_int_equal(rig.queues->qp_modify(rig.qp, RDMSG_QP_RESET, NULL), 0);
	assert_int_equal(rig.queues->post_burst(rig.qp, &burst), -EINVAL);
}

RIG_CASE(a_syndrome_is_logged_in_words, true)
{
	struct entry entry = rig_entry(rig.qp, MLX5_CQE_REQ_ERR, 0);
	char text[512] = "";
	FILE *log = fmemopen(text, sizeof(text), "w");

	entry.error.syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	entry.error.vendor_err_synd = 0x68;
	rig_post_empty_send(&rig, rig.qp, 1);
	plant(false, entry);
	rte_openlog_stream(log);
	rte_log_set_level(verbs_log_type, RTE_LOG_NOTICE);
	poll_one(false);
	rte_log_set_level(verbs_log_type, RTE_LOG_CRIT);
	rte_openlog_stream(NULL);
	assert_int_equal(fclose(log), 0);
	assert_contains(text, "mlx5_0 (syndrome 0x2, vendor syndrome 0x68): local QP operation");
}

static void
assert_open_is_refused(const char *cause)
{
	struct rdmsg_dev_env env = rdmsg_dev_env_real();
	struct rdmsg_dev *dev;

	assert_int_equal(rdmsg_spec_open(&rig.spec, &env, &dev), -ENOTSUP);
	assert_contains(rdmsg_error_text(), cause);
	assert_contains(rdmsg_error_text(), "use the verbs driver");
}

RIG_CASE(what_it_cannot_drive_is_left_to_verbs, true)
{
	is_connectx = false;
	assert_open_is_refused("mlx5_0 is not a ConnectX");
	is_connectx = true;
	setenv("MLX5_QP_SIGNATURE", "1", 1);
	assert_open_is_refused("unset MLX5_QP_SIGNATURE");
	unsetenv("MLX5_QP_SIGNATURE");
}
