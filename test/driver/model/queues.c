/* SPDX-License-Identifier: BSD-3-Clause */
/* CQs and SRQs, but for the format of their entries. */
#include "model.h"

void *
cq_create(const struct command *command, size_t size)
{
	const struct ib_uverbs_create_cq *in = command->in;
	struct channel *channel = descriptor_channel(in->comp_channel);
	struct ib_uverbs_create_cq_resp *out = command->out;
	struct cq *cq;

	if (in->comp_channel >= 0 && channel == NULL) {
		errno = EINVAL;
		return NULL;
	}
	cq = object_create(command->context, KIND_CQ, size);
	cq->base.user_handle = in->user_handle;
	cq->channel = channel;
	if (channel != NULL)
		channel->users++;
	cq->entries = power_of_two_from(in->cqe + 1);
	TAILQ_INSERT_TAIL(&nic.cqs, cq, link);
	out->cq_handle = cq->base.handle;
	out->cqe = cq->entries - 1;
	return cq;
}

void
cq_release(struct cq *cq)
{
	if (cq->channel != NULL) {
		channel_purge(cq->channel, &cq->base);
		channel_put(cq->channel);
	}
	TAILQ_REMOVE(&nic.cqs, cq, link);
}

void
cq_notify(struct cq *cq)
{
	cq->armed = false;
	cq->events_raised++;
	if (cq->channel != NULL)
		channel_raise(cq->channel, &cq->base, 0);
}

void
cq_count_entry(struct cq *cq, bool solicited)
{
	cq->produced++;
	if (solicited)
		cq->produced_at_solicited = cq->produced;
	if (cq->armed && (solicited || !cq->solicited_only))
		cq_notify(cq);
}

void
cq_overrun(struct cq *cq)
{
	complain("CQ %u has overrun: none of its %u entries was given back.", cq->base.handle,
		 cq->entries);
	cq->broken = true;
}

/* Not done as the CQ breaks, since a port that this would lock may be locked then. */
bool
cq_report_breakage(struct cq *cq)
{
	struct qp *qp;

	if (!cq->broken || cq->breakage_reported)
		return false;
	cq->breakage_reported = true;
	channel_raise(cq->base.context->async, &cq->base, IBV_EVENT_CQ_ERR);
	TAILQ_FOREACH(qp, &nic.qps, link) {
		if ((qp->send_cq == cq || qp->receive_cq == cq) && qp->state != IBV_QPS_ERR) {
			channel_raise(qp->base.context->async, &qp->base, IBV_EVENT_QP_FATAL);
			qp_fail(qp);
		}
	}
	return true;
}

void *
srq_create(const struct command *command, size_t size)
{
	const struct ib_uverbs_create_srq *in = command->in;
	struct object *pd = object_find(command->context, KIND_PD, in->pd_handle);
	struct ib_uverbs_create_srq_resp *out = command->out;
	struct srq *srq;

	if (pd == NULL || in->max_wr >= MAX_QUEUE_DEPTH || in->max_sge > product.max_sge) {
		errno = EINVAL;
		return NULL;
	}
	srq = object_create(command->context, KIND_SRQ, size);
	srq->base.user_handle = in->user_handle;
	srq->pd = pd;
	pd->users++;
	srq->slots = power_of_two_from(in->max_wr + 1);
	out->srq_handle = srq->base.handle;
	out->max_wr = srq->slots - 1;
	out->max_sge = in->max_sge;
	out->srqn = srq->base.handle + 1;
	return srq;
}
