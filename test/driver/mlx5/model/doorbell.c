/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Doorbells. A WQE runs only once a store to the QP's UAR page has announced it.
 *
 * The page is plain memory, so a store can be overwritten by a later one before the NIC looks.
 * Hence the rule: a doorbell announces its own QP's WQEs up to the one that it names, and excuses
 * the other QPs of that page up to their doorbell records. Whatever then stays unannounced was
 * never rung.
 */
#include <inttypes.h>

#include "connectx.h"

#define FIRST_REGISTER 0x800
#define HALVES 4 /* of the page's two registers */

/* How long a thread may be held up between the doorbell record and the doorbell. */
#define PATIENCE_NS (3000 * NS_PER_MS)
#define PATIENCE_LOOKS 500

static uint64_t *
half_of(const struct uar *uar, unsigned int half)
{
	return (uint64_t *)(uar->page + FIRST_REGISTER + half * BLUEFLAME_BYTES);
}

static uint64_t
take(uint64_t *doorbell)
{
	if (__atomic_load_n(doorbell, __ATOMIC_RELAXED) == 0)
		return 0;
	return __atomic_exchange_n(doorbell, 0, __ATOMIC_ACQ_REL);
}

static uint32_t
word_of(uint64_t doorbell, unsigned int which)
{
	uint32_t words[2];

	memcpy(words, &doorbell, sizeof(words));
	return be32toh(words[which]);
}

static uint16_t
send_record(const struct qp *qp)
{
	uint32_t record = read_record(&CX_QP(qp)->record[MLX5_SND_DBR]);

	if (record > UINT16_MAX)
		violation("The send doorbell record of QP %#x is %#x: mask it to 16 bits.", qp->num,
			  record);
	return record;
}

static void
announce_next(struct qp *qp, uint16_t record, struct send_wqe *wqe)
{
	if (qp->state < IBV_QPS_RTS)
		violation("QP %#x was given a send in state %d, before it was ready to send.",
			  qp->num, qp->state);
	if ((uint16_t)(record - qp->sq.reported) > qp->send_blocks)
		violation("QP %#x has %u blocks without a completion in a send ring of %u.",
			  qp->num, (uint16_t)(record - qp->sq.reported), qp->send_blocks);
	send_wqe_read(qp, qp->sq.announced, wqe);
	if (wqe->blocks > (uint16_t)(record - qp->sq.announced))
		violation("The doorbell record of QP %#x ends inside the WQE at index %#x.",
			  qp->num, qp->sq.announced);
	qp->sq.announced += wqe->blocks;
	CX_QP(qp)->unannounced_since = 0;
	CX_QP(qp)->counts.wqes++;
}

void
doorbell_excuse(struct qp *qp)
{
	uint16_t record = send_record(qp);
	struct send_wqe wqe;

	while (qp->sq.announced != record)
		announce_next(qp, record, &wqe);
}

static struct qp *
rung_qp(const struct uar *uar, uint64_t doorbell)
{
	uint32_t qp_num = word_of(doorbell, 1) >> 8;
	struct connectx_qp *qp;

	TAILQ_FOREACH(qp, &uar->qps, uar_link)
		if (qp->core.num == qp_num)
			return &qp->core;
	violation("The doorbell %016" PRIx64 " names QP %#x, which does not use that page.",
		  be64toh(doorbell), qp_num);
}

static uint16_t
rung_index(uint64_t doorbell)
{
	return word_of(doorbell, 0) >> 8;
}

static void
announce(struct qp *qp, uint64_t doorbell)
{
	uint16_t index = rung_index(doorbell), record = send_record(qp);
	uint16_t behind = qp->sq.announced - index;
	struct send_wqe wqe;

	/* Announced already, by a later doorbell or by an excuse. */
	if (behind > 0 && behind <= MAX_QUEUE_DEPTH)
		return;
	if ((uint16_t)(index - qp->sq.announced) >= (uint16_t)(record - qp->sq.announced))
		violation("QP %#x rang for index %#x while its doorbell record was at %#x: write "
			  "the record first.",
			  qp->num, index, record);
	do {
		behind = qp->sq.announced - index;
		announce_next(qp, record, &wqe);
	} while ((int16_t)(qp->sq.announced - index) <= 0);
	if (behind != 0 || memcmp(wqe.bytes, &doorbell, sizeof(doorbell)) != 0)
		violation("The doorbell %016" PRIx64 " of QP %#x is not the start of a WQE.",
			  be64toh(doorbell), qp->num);
}

/* After its first 8 bytes, a half holds nothing or else the rest of the WQE. */
static void
check_blueflame(struct qp *qp, const uint64_t *half, uint64_t doorbell)
{
	static const uint8_t nothing[BLUEFLAME_BYTES];
	size_t size, rest = BLUEFLAME_BYTES - sizeof(doorbell);
	struct send_wqe wqe;

	if (memcmp(half + 1, nothing, rest) == 0)
		return;
	send_wqe_read(qp, rung_index(doorbell), &wqe);
	size = wqe.blocks * MLX5_SEND_WQE_BB;
	if (size > BLUEFLAME_BYTES ||
	    memcmp(half + 1, wqe.bytes + sizeof(doorbell), size - sizeof(doorbell)) != 0 ||
	    memcmp((const uint8_t *)half + size, nothing, BLUEFLAME_BYTES - size) != 0)
		violation("The BlueFlame copy differs from the WQE at index %#x of QP %#x.",
			  rung_index(doorbell), qp->num);
	CX_QP(qp)->counts.blueflames++;
}

static void
check_nothing_is_unannounced(struct qp *qp)
{
	struct send_queue *sq = &qp->sq;

	if (sq->announced == send_record(qp))
		return;
	if (CX_QP(qp)->unannounced_since == 0) {
		CX_QP(qp)->unannounced_since = nic.now;
		CX_QP(qp)->unannounced_looks = 0;
	}
	if (nic.stepping || (++CX_QP(qp)->unannounced_looks > PATIENCE_LOOKS &&
			     nic.now - CX_QP(qp)->unannounced_since > PATIENCE_NS))
		violation("QP %#x has a WQE at index %#x, but its doorbell was not rung.", qp->num,
			  sq->announced);
}

static uint64_t
count_wqes(const struct uar *uar)
{
	const struct connectx_qp *qp;
	uint64_t wqes = 0;

	TAILQ_FOREACH(qp, &uar->qps, uar_link)
		wqes += qp->counts.wqes;
	return wqes;
}

static void
answer_doorbells(struct uar *uar, const uint64_t doorbells[HALVES], unsigned int count)
{
	uint64_t wqes_before = count_wqes(uar);
	struct qp *rung[HALVES] = {0};
	struct connectx_qp *qp;
	bool none_lost;

	for (unsigned int half = 0; half < HALVES; half++) {
		if (doorbells[half] != 0) {
			rung[half] = rung_qp(uar, doorbells[half]);
			announce(rung[half], doorbells[half]);
		}
	}
	TAILQ_FOREACH(qp, &uar->qps, uar_link) {
		bool excused = uar->doorbell_discarded;

		for (unsigned int half = 0; half < HALVES; half++)
			excused |= rung[half] != NULL && rung[half] != &qp->core;
		if (excused)
			doorbell_excuse(&qp->core);
	}
	/* Copies can be judged if nobody is writing, and no half was written twice since the last.
	 */
	none_lost = count_wqes(uar) - wqes_before == count && !uar->has_old_copies;
	for (unsigned int half = 0; half < HALVES && nic.stepping && none_lost; half++)
		if (rung[half] != NULL)
			check_blueflame(rung[half], half_of(uar, half), doorbells[half]);
	if (nic.stepping)
		memset(half_of(uar, 0), 0, HALVES * BLUEFLAME_BYTES);
	uar->has_old_copies = !nic.stepping;
	uar->doorbell_discarded = false;
}

/* All CQs of a context share one doorbell, so each is armed as its own record asks. */
static bool
collect_cq_doorbell(const struct uar *uar)
{
	struct cq *cq;

	if (take((uint64_t *)(uar->page + MLX5_CQ_DOORBELL)) == 0)
		return false;
	TAILQ_FOREACH(cq, &nic.cqs, link)
		if (CX_CQ(cq)->uar == uar)
			cq_arm(cq);
	return true;
}

static bool
collect_page(struct uar *uar)
{
	uint64_t doorbells[HALVES];
	unsigned int count = 0;
	struct connectx_qp *qp;

	if (uar->base.context->dead)
		return false;
	for (unsigned int half = 0; half < HALVES; half++) {
		doorbells[half] = take(half_of(uar, half));
		count += doorbells[half] != 0;
	}
	if (count > 0 || uar->doorbell_discarded)
		answer_doorbells(uar, doorbells, count);
	TAILQ_FOREACH(qp, &uar->qps, uar_link)
		check_nothing_is_unannounced(&qp->core);
	return collect_cq_doorbell(uar) || count > 0;
}

bool
doorbells_collect(void)
{
	bool progress = false;
	struct uar *uar;

	TAILQ_FOREACH(uar, &nic.uars, link)
		progress |= collect_page(uar);
	return progress;
}

/* A doorbell that nobody has looked at must not be held against the next QP of that number. */
void
doorbells_discard(struct qp *qp)
{
	for (unsigned int half = 0; half < HALVES; half++) {
		uint64_t *at = half_of(CX_QP(qp)->uar, half);
		uint64_t doorbell = __atomic_load_n(at, __ATOMIC_RELAXED);

		if (word_of(doorbell, 1) >> 8 != qp->num)
			continue;
		__atomic_compare_exchange_n(at, &doorbell, 0, false, __ATOMIC_ACQ_REL,
					    __ATOMIC_RELAXED);
		CX_QP(qp)->uar->doorbell_discarded = CX_QP(qp)->uar->has_old_copies = true;
	}
}
