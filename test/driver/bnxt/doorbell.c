/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A context has one doorbell register for all its queues, and plain memory would keep only the last
 * store. So each of the provider's calls that rings is wrapped, and the register is read after it.
 */
#include <dlfcn.h>

#include "bnxt.h"

#define FIELD_MASK 0xfffff /* of the index and the id */

enum doorbell_type {
	DOORBELL_SQ = 0,
	DOORBELL_RQ = 1,
	DOORBELL_SRQ = 2,
	DOORBELL_CQ = 4,
	DOORBELL_CQ_ARM = 6,
};

static struct ibv_context_ops provider;
static pthread_mutex_t register_lock = PTHREAD_MUTEX_INITIALIZER;

static void
advance(uint16_t *count, uint32_t index, uint32_t entries)
{
	*count += (index - *count) % entries;
}

static struct qp *
rung_qp(uint32_t id)
{
	struct qp *qp;

	TAILQ_FOREACH(qp, &nic.qps, link)
		if (qp->num == id)
			return qp;
	violation("A doorbell names QP %#x, which does not exist.", id);
}

static void *
rung_object(const struct context *context, enum kind kind, uint32_t id)
{
	void *object = object_find(context, kind, HANDLE_OF_ID(id));

	if (object == NULL)
		violation("A doorbell names queue %#x, which does not exist.", id);
	return object;
}

static void
answer(const struct context *context, enum doorbell_type type, uint32_t id, uint32_t index)
{
	struct srq *srq;
	struct cq *cq;
	struct qp *qp;

	switch (type) {
	case DOORBELL_SQ:
		qp = rung_qp(id);
		advance(&qp->sq.announced, index, qp->send_blocks);
		nic_wake(0);
		break;
	case DOORBELL_RQ:
		qp = rung_qp(id);
		advance(&BNXT_QP(qp)->receives_posted, index, qp->receive_wqes);
		break;
	case DOORBELL_SRQ:
		srq = rung_object(context, KIND_SRQ, id);
		advance(&BNXT_SRQ(srq)->posted, index, srq->slots);
		break;
	case DOORBELL_CQ:
	case DOORBELL_CQ_ARM:
		cq = rung_object(context, KIND_CQ, id);
		BNXT_CQ(cq)->consumed = index;
		cq->armed |= type == DOORBELL_CQ_ARM;
		if (cq->armed && index != cq->produced % cq->entries)
			cq_notify(cq);
		break;
	default:
		violation("The model knows no doorbell of type %d.", type);
	}
}

/* The kernel's reply puts the register at the start of the first page. */
static int
read_register(const struct ibv_context *verbs, int result)
{
	const struct context *context = descriptor_context(verbs->cmd_fd);
	uint64_t *at = (uint64_t *)context->doorbells;
	uint64_t doorbell = le64toh(*at);

	if (doorbell != 0) {
		*at = 0;
		nic_lock();
		answer(context, doorbell >> 60, doorbell >> 32 & FIELD_MASK, doorbell & FIELD_MASK);
		nic_unlock();
	}
	pthread_mutex_unlock(&register_lock);
	return result;
}

#define WATCH(call, queue, ...) \
	(pthread_mutex_lock(&register_lock), \
	 read_register((queue)->context, provider.call(queue, __VA_ARGS__)))

static int
post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	return WATCH(post_send, qp, wr, refused);
}

static int
post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	return WATCH(post_recv, qp, wr, refused);
}

static int
post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	return WATCH(post_srq_recv, srq, wr, refused);
}

static int
poll_cq(struct ibv_cq *cq, int n, struct ibv_wc *wcs)
{
	return WATCH(poll_cq, cq, n, wcs);
}

static int
req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return WATCH(req_notify_cq, cq, solicited_only);
}

EXPORTED struct ibv_context *
ibv_open_device(struct ibv_device *device)
{
	__typeof__(&ibv_open_device) real = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
	struct ibv_context *context = real(device);

	if (context == NULL)
		return NULL;
	pthread_mutex_lock(&register_lock);
	provider = context->ops;
	pthread_mutex_unlock(&register_lock);
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.post_srq_recv = post_srq_recv;
	context->ops.poll_cq = poll_cq;
	context->ops.req_notify_cq = req_notify_cq;
	return context;
}

/* Each was answered as it was rung. */
bool
doorbells_collect(void)
{
	return false;
}
