/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The verbs driver proper: the control path, with a data path of ibv_post_send() and
 * ibv_poll_cq(), which unlike their extended forms every provider has.
 */
#include <assert.h>
#include <errno.h>
#include <string.h>

#include <rte_branch_prediction.h>

#include "verbs.h"

#define BATCH 64U

static_assert(sizeof(struct rdmsg_sge) == sizeof(struct ibv_sge) &&
		      offsetof(struct rdmsg_sge, length) == offsetof(struct ibv_sge, length) &&
		      offsetof(struct rdmsg_sge, lkey) == offsetof(struct ibv_sge, lkey),
	      "scatter lists are passed on as they are");
static_assert((int)IBV_WC_SEND == RDMSG_OP_SEND && (int)IBV_WC_RDMA_WRITE == RDMSG_OP_WRITE &&
		      (int)IBV_WC_RDMA_READ == RDMSG_OP_READ,
	      "a send completion's opcode is passed on as it is");

/* Between calls the requests stay chained and the completions blank, so a call pays per entry. */
struct batching_lane {
	struct verbs_lane verbs;
	struct ibv_wc completions[BATCH];
	struct ibv_recv_wr receives[BATCH];
	struct ibv_send_wr sends[BATCH];
};

static struct batching_lane *
batching_lane_of(struct rdmsg_lane *lane)
{
	return container_of(verbs_lane_of(lane), struct batching_lane, verbs);
}

static int
lane_init(struct verbs_lane *verbs, const struct rdmsg_lane_conf *conf __rte_unused)
{
	struct batching_lane *lane = batching_lane_of(&verbs->base);

	for (unsigned int i = 0; i < BATCH; i++) {
		lane->sends[i].next = &lane->sends[i + 1];
		lane->receives[i].next = &lane->receives[i + 1];
		lane->receives[i].num_sge = 1;
	}
	return 0;
}

static inline void
fill_send(struct ibv_send_wr *to, const struct rdmsg_send_wr *from)
{
	static const uint8_t opcodes[4] = {
		[RDMSG_OP_SEND] = IBV_WR_SEND,
		[RDMSG_OP_WRITE] = IBV_WR_RDMA_WRITE,
		[RDMSG_OP_READ] = IBV_WR_RDMA_READ,
	};
	/* By the contract's flags: signalled is 1, inline 2 and fence 4. */
	static const uint8_t flags[] = {
		0,
		IBV_SEND_SIGNALED,
		IBV_SEND_INLINE,
		IBV_SEND_INLINE | IBV_SEND_SIGNALED,
		IBV_SEND_FENCE,
		IBV_SEND_FENCE | IBV_SEND_SIGNALED,
		IBV_SEND_FENCE | IBV_SEND_INLINE,
		IBV_SEND_FENCE | IBV_SEND_INLINE | IBV_SEND_SIGNALED,
	};

	RDMSG_ASSERT(from->opcode < RDMSG_OP_RECV && from->flags < RTE_DIM(flags));
	to->wr_id = from->wr_id;
	to->sg_list = (struct ibv_sge *)from->sg_list;
	to->num_sge = from->num_sge;
	to->opcode = opcodes[from->opcode];
	to->send_flags = flags[from->flags];
	if (from->opcode != RDMSG_OP_SEND) {
		to->wr.rdma.remote_addr = from->remote_addr;
		to->wr.rdma.rkey = from->rkey;
	}
}

static int
post_send(struct rdmsg_qp *qp, const struct rdmsg_send_wr *wrs, unsigned int n,
	  unsigned int *posted)
{
	struct ibv_send_wr *chain = batching_lane_of(qp->lane)->sends;

	for (unsigned int done = 0; done < n; done += BATCH) {
		unsigned int count = RTE_MIN(n - done, BATCH);
		struct ibv_send_wr *last = &chain[count - 1], *refused = NULL;
		int rc;

		for (unsigned int i = 0; i < count; i++)
			fill_send(&chain[i], &wrs[done + i]);
		last->next = NULL;
		rc = ibv_post_send(verbs_qp_of(qp)->qp, chain, &refused);
		last->next = last + 1;
		if (unlikely(rc != 0)) {
			/* Soft-RoCE names no request when it is the doorbell that fails. Any may be
			 * queued, and must keep its buffers. */
			*posted = done + (refused != NULL ? refused - chain : count);
			return -verbs_errno(rc);
		}
	}
	*posted = n;
	return 0;
}

static int
post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
	  unsigned int n, unsigned int *posted)
{
	struct batching_lane *lane = batching_lane_of(base);
	struct ibv_recv_wr *chain = lane->receives;

	for (unsigned int done = 0; done < n; done += BATCH) {
		unsigned int count = RTE_MIN(n - done, BATCH);
		struct ibv_recv_wr *last = &chain[count - 1], *refused = NULL;
		int rc;

		for (unsigned int i = 0; i < count; i++) {
			chain[i].wr_id = wrs[done + i].wr_id;
			chain[i].sg_list = (struct ibv_sge *)&wrs[done + i].sge;
		}
		last->next = NULL;
		rc = qp == NULL ? ibv_post_srq_recv(lane->verbs.srq, chain, &refused)
				: ibv_post_recv(verbs_qp_of(qp)->qp, chain, &refused);
		last->next = last + 1;
		if (unlikely(rc != 0)) {
			*posted = done + (refused != NULL ? refused - chain : 0);
			return -verbs_errno(rc);
		}
	}
	*posted = n;
	return 0;
}

static __rte_cold enum rdmsg_wc_status
failure_of(struct rdmsg_lane *lane, const struct ibv_wc *wc, bool receiving)
{
	const struct verbs_quirks *quirks = &verbs_dev_of(lane->dev)->quirks;

	if (wc->status == IBV_WC_LOC_QP_OP_ERR && quirks->blames_qp_for_reset)
		return RDMSG_WC_FLUSH;
	if (wc->status == IBV_WC_LOC_QP_OP_ERR && quirks->one_local_error)
		return receiving ? RDMSG_WC_LOCAL_LENGTH : RDMSG_WC_LOCAL_PROTECTION;
	switch (wc->status) {
	case IBV_WC_WR_FLUSH_ERR:
		return RDMSG_WC_FLUSH;
	case IBV_WC_LOC_LEN_ERR:
		return RDMSG_WC_LOCAL_LENGTH;
	case IBV_WC_LOC_PROT_ERR:
		return RDMSG_WC_LOCAL_PROTECTION;
	case IBV_WC_REM_ACCESS_ERR:
		return RDMSG_WC_REMOTE_ACCESS;
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
		return RDMSG_WC_REMOTE_INVALID;
	case IBV_WC_RETRY_EXC_ERR:
		return RDMSG_WC_RETRY_EXCEEDED;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return RDMSG_WC_RNR_EXCEEDED;
	case IBV_WC_BAD_RESP_ERR:
	case IBV_WC_SUCCESS: /* a WRITE with immediate data took a receive and did not fill it */
		return RDMSG_WC_BAD_RESPONSE;
	default:
		return RDMSG_WC_OTHER;
	}
}

static __rte_always_inline void
take_completion(struct rdmsg_lane *lane, struct rdmsg_wc *to, struct ibv_wc *from, bool receiving)
{
	to->wr_id = from->wr_id;
	to->qp_num = from->qp_num;
	to->byte_len = from->byte_len;
	to->vendor_err = from->vendor_err;
	to->status = RDMSG_WC_SUCCESS;
	to->opcode = receiving ? RDMSG_OP_RECV : from->opcode;
	if (unlikely(from->status != IBV_WC_SUCCESS ||
		     (receiving && from->opcode == IBV_WC_RECV_RDMA_WITH_IMM)))
		to->status = failure_of(lane, from, receiving);
	/* A field that the provider fails to write next time must read as 0, not as this one's. */
	memset(from, 0, offsetof(struct ibv_wc, src_qp));
}

static __rte_always_inline int
poll_cq(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n, bool receiving)
{
	struct batching_lane *lane = batching_lane_of(base);
	struct ibv_cq *cq = receiving ? lane->verbs.recv_cq : lane->verbs.send_cq;
	unsigned int done = 0;
	int got;

	do {
		unsigned int count = RTE_MIN(n - done, BATCH);

		got = ibv_poll_cq(cq, (int)count, lane->completions);
		if (unlikely((unsigned int)got > count))
			return -EIO;
		for (int i = 0; i < got; i++)
			take_completion(base, &wcs[done + i], &lane->completions[i], receiving);
		done += got;
	} while (got == BATCH && done < n);
	return (int)done;
}

static int
poll_send(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n)
{
	return poll_cq(lane, wcs, n, false);
}

static int
poll_recv(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n)
{
	return poll_cq(lane, wcs, n, true);
}

static int
request_event(struct verbs_lane *lane __rte_unused, struct ibv_cq *cq, uint32_t events __rte_unused)
{
	return ibv_req_notify_cq(cq, 0);
}

static void
set_ops(struct rdmsg_queue_ops *queues)
{
	queues->post_send = post_send;
	queues->post_recv = post_recv;
	queues->poll_send = poll_send;
	queues->poll_recv = poll_recv;
}

static const struct verbs_data_path data_path = {
	.lane_size = sizeof(struct batching_lane),
	.qp_size = sizeof(struct verbs_qp),
	.lane_init = lane_init,
	.set_ops = set_ops,
	.request_event = request_event,
};

static int
list_devices(const void *options, char (*names)[RDMSG_DEV_NAME_SIZE], unsigned int most,
	     bool is_auto)
{
	return verbs_list(options, &data_path, names, most, is_auto);
}

static int
open_device(const void *options, const struct rdmsg_dev_env *env, struct rdmsg_dev **dev)
{
	return verbs_open(options, env, &data_path, dev);
}

static struct rdmsg_driver verbs_driver = {
	.name = "verbs",
	.summary = "InfiniBand, RoCE and iWARP devices, through rdma-core",
	.options = {verbs_option_rows, VERBS_OPTION_COUNT, sizeof(struct verbs_options)},
	.open = open_device,
	.list = list_devices,
};

RDMSG_DRIVER_REGISTER(verbs_driver)
