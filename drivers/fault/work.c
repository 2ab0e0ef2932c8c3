/* SPDX-License-Identifier: BSD-3-Clause */
/* The record of what is posted, and the traps that it makes possible. */
#include <string.h>

#include "lane.h"

#define PAGE_SHIFT 12

void
fault_trap(struct fault_lane *lane, enum fault_trap trap, uint32_t qp_num, const char *what)
{
	uint64_t police = fault_setting(lane->dev, SETTING_POLICE);

	if (police == POLICE_OFF)
		return;
	fault_count(&lane->worker, COUNTER_TRAPS + trap);
	if (SHARED_ADD(lane->dev->trapped[trap], 1) <= FAULT_LINES_PER_KIND ||
	    police == POLICE_ABORT)
		RDMSG_LOG(fault_logtype, ERR, "Trapped on %s, QP %u: %s; %s.",
			  lane->dev->base->name, qp_num, what,
			  police == POLICE_ABORT ? "a debugger or core file shows the caller"
						 : "fault_police=abort stops at the caller");
	if (police == POLICE_ABORT)
		abort();
}

static struct work *
work_at(const struct queue *queue, uint32_t index)
{
	return (struct work *)(queue->works + index * queue->work_size);
}

struct work *
work_find(const struct queue *queue, uint64_t inner_id)
{
	uint32_t index = (uint32_t)inner_id;

	if (inner_id == 0 || index >= queue->works_touched ||
	    work_at(queue, index)->inner_id != inner_id)
		return NULL;
	return work_at(queue, index);
}

static struct work *
work_create(struct fault_lane *lane, struct queue *queue, struct fault_qp *qp, uint64_t wr_id)
{
	struct work *work = LIST_FIRST(&queue->free_works);
	uint64_t index;

	if (queue->outstanding >= queue->capacity)
		fault_trap(lane, FAULT_TRAP_CQ_OVERRUN, fault_qp_num(qp),
			   "more work is posted than its CQ could hold if it all flushed");
	if (work != NULL)
		LIST_REMOVE(work, in_list);
	else if (queue->works_touched < queue->size)
		work = work_at(queue, queue->works_touched++);
	else
		return NULL;
	index = ((char *)work - queue->works) / queue->work_size;
	queue->serial = queue->serial % UINT32_MAX + 1;
	queue->outstanding++;
	*work = (struct work){
		.qp = qp,
		.wr_id = wr_id,
		.inner_id = (uint64_t)queue->serial << 32 | index,
	};
	return work;
}

static void
work_free(struct queue *queue, struct work *work)
{
	work->inner_id = 0;
	LIST_INSERT_HEAD(&queue->free_works, work, in_list);
	queue->outstanding--;
}

static struct work_list *
page_bucket(const struct fault_lane *lane, uint64_t page)
{
	return &lane->pages[page % lane->queues[RECEIVES].size];
}

static bool
overlaps_a_receive(const struct fault_lane *lane, const struct rdmsg_sge *sge)
{
	uint64_t start = sge->addr - RTE_MIN(sge->addr, (uint64_t)lane->longest_receive);
	uint64_t end = sge->addr + sge->length;
	const struct work *at;

	for (uint64_t page = start >> PAGE_SHIFT; page <= end >> PAGE_SHIFT; page++)
		LIST_FOREACH(at, page_bucket(lane, page), in_list)
			if (at->sges[0].addr < end &&
			    sge->addr < at->sges[0].addr + at->sges[0].length)
				return true;
	return false;
}

static bool
is_policed(const struct fault_lane *lane)
{
	return fault_setting(lane->dev, SETTING_POLICE) != POLICE_OFF;
}

/* Copies a buffer into the record, with the inner device's key if it needs one. */
static void
take_buffer(struct fault_lane *lane, struct work *work, const struct rdmsg_sge *sge, bool keyed,
	    unsigned int access)
{
	struct rdmsg_sge *copy = &work->sges[work->num_sge++];

	*copy = *sge;
	if (keyed && lane->dev->base->caps.needs_lkey &&
	    !fault_mr_translate(lane->dev, copy, access)) {
		work->bad_key = true;
		fault_trap(lane, FAULT_TRAP_BAD_KEY, fault_qp_num(work->qp),
			   "a buffer was posted that its key does not cover");
	} else if (is_policed(lane) && overlaps_a_receive(lane, sge)) {
		fault_trap(lane, FAULT_TRAP_BUFFER_REUSE, fault_qp_num(work->qp),
			   "a buffer was posted that is still posted for receiving");
	}
}

/* Each step is one to one, so a change within one word always shows. */
static uint64_t
digest_of(const struct work *work)
{
	uint64_t digest = 0;

	for (const struct rdmsg_sge *sge = work->sges; sge < work->sges + work->num_sge; sge++) {
		const uint8_t *bytes = (const uint8_t *)(uintptr_t)sge->addr;
		uint32_t at = 0;

		for (uint64_t word; sge->length - at >= sizeof(word); at += sizeof(word)) {
			memcpy(&word, bytes + at, sizeof(word));
			digest = (digest << 5 | digest >> 59) * 9 + word;
		}
		for (; at < sge->length; at++)
			digest = digest * 257 + bytes[at];
	}
	return digest;
}

static bool
has_room(struct fault_lane *lane, const struct fault_qp *qp, uint32_t outstanding, uint32_t depth)
{
	if (outstanding >= depth)
		fault_trap(lane, FAULT_TRAP_QUEUE_OVERRUN, fault_qp_num(qp),
			   "work was posted to a queue that is full");
	return outstanding < depth;
}

struct work *
work_add_send(struct fault_lane *lane, struct fault_qp *qp, const struct rdmsg_send_wr *wr)
{
	bool is_inline = wr->flags & RDMSG_SEND_INLINE, is_read = wr->opcode == RDMSG_OP_READ;
	struct qp_side *side = &qp->sides[SENDS];
	struct work *work;

	if (!has_room(lane, qp, side->outstanding, side->depth))
		return NULL;
	work = work_create(lane, &lane->queues[SENDS], qp, wr->wr_id);
	if (work == NULL)
		return NULL;
	for (unsigned int i = 0; i < wr->num_sge; i++)
		take_buffer(lane, work, &wr->sg_list[i], !is_inline,
			    is_read ? RDMSG_ACCESS_LOCAL_WRITE : 0);
	work->is_read = is_read;
	qp->reads += is_read;
	/* An earlier READ may yet land in the buffer, before a fenced request takes its bytes. */
	if (is_inline || qp->reads > 0 || work->bad_key || !is_policed(lane))
		work->num_sge = 0;
	work->digest = digest_of(work);
	TAILQ_INSERT_TAIL(&qp->sends, work, in_qp);
	side->outstanding++;
	return work;
}

void
work_remove_send(struct fault_lane *lane, struct work *work)
{
	struct fault_qp *qp = work->qp;

	TAILQ_REMOVE(&qp->sends, work, in_qp);
	qp->reads -= work->is_read;
	qp->sides[SENDS].outstanding--;
	work_free(&lane->queues[SENDS], work);
}

void
work_end_sends(struct fault_lane *lane, struct work *last)
{
	struct fault_qp *qp = last->qp;
	struct work *work;

	do {
		work = TAILQ_FIRST(&qp->sends);
		if (digest_of(work) != work->digest)
			fault_trap(lane, FAULT_TRAP_BUFFER_REUSE, fault_qp_num(qp),
				   "a send's buffer was changed before the send had completed");
		work_remove_send(lane, work);
	} while (work != last);
}

static uint32_t *
receives_outstanding(struct fault_lane *lane, struct fault_qp *qp)
{
	return qp != NULL ? &qp->sides[RECEIVES].outstanding : &lane->srq_outstanding;
}

struct work *
work_add_receive(struct fault_lane *lane, struct fault_qp *qp, const struct rdmsg_recv_wr *wr)
{
	uint32_t depth = qp != NULL ? qp->sides[RECEIVES].depth : lane->conf.srq_depth;
	uint32_t *outstanding = receives_outstanding(lane, qp);
	struct work *work;

	if (!has_room(lane, qp, *outstanding, depth))
		return NULL;
	work = work_create(lane, &lane->queues[RECEIVES], qp, wr->wr_id);
	if (work == NULL)
		return NULL;
	take_buffer(lane, work, &wr->sge, true, RDMSG_ACCESS_LOCAL_WRITE);
	lane->longest_receive = RTE_MAX(lane->longest_receive, wr->sge.length);
	LIST_INSERT_HEAD(page_bucket(lane, wr->sge.addr >> PAGE_SHIFT), work, in_list);
	(*outstanding)++;
	return work;
}

void
work_end_receive(struct fault_lane *lane, struct work *work)
{
	LIST_REMOVE(work, in_list);
	(*receives_outstanding(lane, work->qp))--;
	work_free(&lane->queues[RECEIVES], work);
}

void
work_end_all(struct fault_lane *lane, struct fault_qp *qp)
{
	if (!TAILQ_EMPTY(&qp->sends))
		work_end_sends(lane, TAILQ_LAST(&qp->sends, send_list));
	for (uint32_t i = 0; qp->sides[RECEIVES].outstanding > 0; i++) {
		struct work *work = work_at(&lane->queues[RECEIVES], i);

		if (work->inner_id != 0 && work->qp == qp)
			work_end_receive(lane, work);
	}
}
