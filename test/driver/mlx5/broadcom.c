/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The verbs driver on an imitation of Broadcom's provider: the model under Broadcom's vendor id,
 * with the faults that rdma-core's providers/bnxt_re has had laid over libmlx5.
 */
#include <infiniband/verbs.h>

#include "engine/fixture.h"

#define MAX_INLINE 96
#define SLOT 16U /* bytes, of a send queue */
#define MAX_SGE 30

static enum inline_fault {
	PIECES_START_A_SLOT, /* up to v46, bnxt_re_build_sge() */
	PUSH_OVERLAPS, /* from v47 to v56.0, bnxt_re_copy_data_to_pb() */
	INLINE_IS_SOUND,
} inline_fault;

static struct ibv_context_ops sound;
static struct ibv_cq *cq_with_null_queue;

/* What the device finds in the slots of an inline request. */
static uint32_t
lay_out(const struct ibv_send_wr *wr, uint8_t *slots)
{
	uint32_t length = 0;

	for (int i = 0; i < wr->num_sge; length += wr->sg_list[i++].length)
		memcpy(slots + (inline_fault == PIECES_START_A_SLOT ? i * SLOT : length),
		       (void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
	/* The push steps by two bytes where it should by two words. */
	for (uint32_t i = 1; inline_fault == PUSH_OVERLAPS && i * SLOT < length; i++)
		memmove(slots + 2 * i, slots + i * SLOT, SLOT);
	return length;
}

static int
post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	for (; wr != NULL; wr = wr->next) {
		uint8_t slots[MAX_SGE * SLOT + MAX_INLINE] = {0};
		struct ibv_sge laid_out = {(uintptr_t)slots};
		struct ibv_send_wr one = *wr;
		int rc;

		one.next = NULL;
		if (wr->send_flags & IBV_SEND_INLINE) {
			laid_out.length = lay_out(wr, slots);
			one.sg_list = &laid_out;
			one.num_sge = 1;
		}
		rc = sound.post_send(qp, &one, refused);
		if (rc != 0) {
			*refused = wr;
			return rc;
		}
	}
	return 0;
}

/* Before v64 a failed QP joins its CQ's list of receive queues to flush, even if it has none. */
static int
poll_cq(struct ibv_cq *cq, int n, struct ibv_wc *wcs)
{
	if (cq == cq_with_null_queue) {
		print_error("Here bnxt_re_poll_flush_wqes() follows a NULL queue.\n");
		abort();
	}
	return sound.poll_cq(cq, n, wcs);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
__typeof__(ibv_open_device) __real_ibv_open_device, __wrap_ibv_open_device;
__typeof__(ibv_create_qp) __real_ibv_create_qp, __wrap_ibv_create_qp;
__typeof__(ibv_modify_qp) __real_ibv_modify_qp, __wrap_ibv_modify_qp;

struct ibv_context *
__wrap_ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = __real_ibv_open_device(device);

	assert_non_null(context);
	sound = context->ops;
	context->ops.post_send = post_send;
	context->ops.poll_cq = poll_cq;
	return context;
}

struct ibv_qp *
__wrap_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	errno = EINVAL;
	return attr->cap.max_inline_data <= MAX_INLINE ? __real_ibv_create_qp(pd, attr) : NULL;
}

int
__wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (attr->qp_state == IBV_QPS_ERR && qp->srq != NULL)
		cq_with_null_queue = qp->recv_cq;
	return __real_ibv_modify_qp(qp, attr, mask);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static void
a_close_is_survived(void **state)
{
	struct pair pair;

	inline_fault = INLINE_IS_SOUND;
	pair = connect_new_nodes(*state);
	exchange(pair);
	finish_both(pair);
	pair = connect_to(pair.a->node, listen_on(pair.b->node));
	test_link_abort(pair.a);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}

CASE_WITH(close_by_default, a_close_is_survived, NULL)
CASE_WITH(close_with_the_srq_asked_for, a_close_is_survived, "srq=on")

/* The receiving node checks every byte. Lone messages take another path than bursts. */
static void
send_short_chains(enum inline_fault fault, const char *keys)
{
	struct pair pair;

	inline_fault = fault;
	pair = connect_new_nodes(keys);
	for (uint32_t length = 1; length <= MAX_INLINE; length++) {
		queue_messages(pair.a, 1, length, length);
		await(all_taken(pair.a, pair.b));
	}
	queue_messages(pair.a, 300, 0, MAX_INLINE);
	finish_both(pair);
}

CASE_CALL(inline_pieces_by_default, send_short_chains(PIECES_START_A_SLOT, NULL))
CASE_CALL(inline_pieces_asked_for,
	  send_short_chains(PIECES_START_A_SLOT, "max_inline=96,coalesce=0"))
CASE_CALL(inline_push_by_default, send_short_chains(PUSH_OVERLAPS, NULL))
CASE_CALL(inline_push_of_one_piece, send_short_chains(PUSH_OVERLAPS, "max_inline=96,max_sge=1"))
