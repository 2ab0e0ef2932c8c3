/* SPDX-License-Identifier: BSD-3-Clause */
/* A lane, and its choice of which QPs to poll: the hot ones, in turn. A doorbell wakes the rest. */
#include <errno.h>

#include "lane.h"
#include "util/apart.h"

#define POLL_BYTES (2 * SHM_TURN_BYTES)
#define POLL_QPS 64
#define POLL_QUIET_QPS 6 /* once more than POLL_QPS are hot, when each look misses the cache */
/*
 * Each step of cooling takes this long. A few hot QPs cost next to nothing, so they get longer, as
 * does one that was woken soon after it had cooled.
 */
#define COOLING_NS (50 * RDMSG_MICROSECOND)
#define SLOW_COOLING_NS (5 * RDMSG_MILLISECOND)
#define FEW_QPS 4
#define SWEEP_NS (100 * RDMSG_MICROSECOND)
#define SWEEP_QPS 2

void
shm_lane_free(struct shm_lane *lane)
{
	for (uint32_t i = 0; i < lane->indexes_used; i++)
		if (lane->qps[i] != NULL)
			shm_qp_destroy(&lane->qps[i]->base);
	if (lane->bell != NULL)
		__atomic_store_n(&shm_dev_of(lane->base.dev)->lanes[lane->index], NULL,
				 __ATOMIC_RELEASE);
	free(lane->hot);
	free(lane->qps);
	free(lane->free_indexes);
	free(lane->srq);
	free(lane->cq);
	free(lane);
}

static bool
claim_slot(struct shm_dev *dev, struct shm_lane *lane)
{
	for (unsigned int i = 0; i < SHM_MAX_LANES; i++) {
		struct shm_lane *none = NULL;

		if (__atomic_compare_exchange_n(&dev->lanes[i], &none, lane, false,
						__ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
			lane->index = i;
			lane->bell = &dev->bells[i];
			return true;
		}
	}
	return false;
}

int
shm_lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf,
		struct rdmsg_lane **result)
{
	struct shm_lane *lane;

	if (conf->max_qps == 0 || conf->max_qps > SHM_MAX_QPS ||
	    conf->send_cq_depth > SHM_MAX_CQE || conf->recv_cq_depth > SHM_MAX_CQE ||
	    conf->srq_depth > SHM_MAX_CQE)
		return rdmsg_fail(EINVAL,
				  "An shm lane takes 1 to %u QPs, and queues of up to %u entries: "
				  "ask for less.",
				  SHM_MAX_QPS, SHM_MAX_CQE);
	lane = rdmsg_calloc_apart(1, sizeof(*lane));
	if (lane == NULL)
		return shm_fail_system(ENOMEM, "create a lane");
	lane->base = (struct rdmsg_lane){
		.dev = base,
		.send_cq_capacity = rte_align32pow2(RTE_MAX(conf->send_cq_depth, 1U)),
		.recv_cq_capacity = RTE_MAX(conf->recv_cq_depth, 1U),
		.counters = lane->counters,
	};
	lane->max_qps = conf->max_qps;
	lane->srq_depth = conf->srq_depth;
	lane->cq_mask = lane->base.send_cq_capacity - 1;
	lane->hot = rdmsg_calloc_apart(conf->max_qps, sizeof(struct shm_qp *));
	lane->qps = rdmsg_calloc_apart(conf->max_qps, sizeof(struct shm_qp *));
	lane->free_indexes = rdmsg_calloc_apart(conf->max_qps, sizeof(*lane->free_indexes));
	lane->srq = rdmsg_calloc_apart(conf->srq_depth + 1, sizeof(*lane->srq));
	lane->cq = rdmsg_calloc_apart(lane->base.send_cq_capacity, sizeof(*lane->cq));
	if (lane->hot == NULL || lane->qps == NULL || lane->free_indexes == NULL ||
	    lane->srq == NULL || lane->cq == NULL) {
		shm_lane_free(lane);
		return shm_fail_system(ENOMEM, "create a lane");
	}
	if (!claim_slot(shm_dev_of(base), lane)) {
		shm_lane_free(lane);
		return rdmsg_fail(ENOSPC, "An shm device has at most %u lanes: use fewer workers.",
				  SHM_MAX_LANES);
	}
	*result = &lane->base;
	return 0;
}

int
shm_lane_destroy(struct rdmsg_lane *base)
{
	struct shm_lane *lane = shm_lane_of(base);

	if (lane->free_count != lane->indexes_used)
		return rdmsg_fail(EBUSY, "The lane still has QPs: destroy those first.");
	shm_lane_free(lane);
	return 0;
}

void
shm_lane_warm(struct shm_qp *qp)
{
	struct shm_lane *lane = shm_lane_of(qp->base.lane);
	uint64_t quiet_ns = lane->base.now_ns - qp->active_ns;

	qp->active_ns = lane->base.now_ns;
	if (qp->heat == SHM_HOT)
		return;
	if (qp->heat == SHM_COLD) {
		qp->recurs = quiet_ns < SLOW_COOLING_NS;
		qp->hot_index = lane->hot_count;
		lane->hot[lane->hot_count++] = qp;
	}
	qp->heat = SHM_HOT;
	if (qp->link != NULL)
		__atomic_fetch_and(&qp->requests_in.ring->flags, ~SHM_RING_COLD, __ATOMIC_RELAXED);
}

void
shm_lane_drop(struct shm_qp *qp)
{
	struct shm_lane *lane = shm_lane_of(qp->base.lane);
	struct shm_qp *last;

	if (qp->heat == SHM_COLD)
		return;
	last = lane->hot[--lane->hot_count];
	last->hot_index = qp->hot_index;
	lane->hot[qp->hot_index] = last;
	qp->heat = SHM_COLD;
}

static __rte_noinline void
cool(struct shm_lane *lane, struct shm_qp *qp)
{
	qp->active_ns = lane->base.now_ns;
	if (qp->heat == SHM_HOT)
		__atomic_fetch_or(&qp->requests_in.ring->flags, SHM_RING_COLD, __ATOMIC_SEQ_CST);
	if (qp->heat != SHM_GRACE) {
		qp->heat++;
		return;
	}
	shm_lane_drop(qp);
	rdmsg_count(&lane->counters[SHM_COUNT_COOLED], 1);
}

/* The doorbell is only a hint, since any peer can write to it. */
static void
wake_if_needed(struct shm_lane *lane, uint32_t index, enum shm_counter counter)
{
	struct shm_qp *qp = index < lane->indexes_used ? lane->qps[index] : NULL;

	if (qp == NULL || qp->link == NULL)
		return;
	if (qp->marks != 0 && counter == SHM_COUNT_WAKES) {
		__atomic_fetch_and(&qp->requests_in.ring->flags, ~qp->marks, __ATOMIC_RELAXED);
		qp->marks = 0;
	}
	if (qp->heat != SHM_COLD || qp->state == RDMSG_QP_ERR ||
	    !shm_reader_has_record(&qp->requests_in))
		return;
	shm_lane_warm(qp);
	rdmsg_count(&lane->counters[counter], 1);
}

/* The exchanges acquire the records that shm_ring_bell() released. */
static __rte_noinline void
answer_bell(struct shm_lane *lane)
{
	unsigned int looked = 0;

	if (lane->rung == 0)
		lane->rung = __atomic_exchange_n(&lane->bell->summary, 0, __ATOMIC_SEQ_CST);
	for (; lane->rung != 0 && looked < POLL_QPS; lane->rung &= lane->rung - 1) {
		for (uint32_t word = rte_bsf64(lane->rung); word * 64 < lane->indexes_used;
		     word += 64) {
			uint64_t bits =
				__atomic_exchange_n(&lane->bell->words[word], 0, __ATOMIC_ACQUIRE);

			for (looked++; bits != 0; bits &= bits - 1, looked++)
				wake_if_needed(lane, word * 64 + rte_bsf64(bits), SHM_COUNT_WAKES);
		}
	}
}

bool
shm_lane_answer_all(struct shm_lane *lane)
{
	bool was_behind = lane->rung != 0;

	answer_bell(lane);
	return !was_behind && lane->rung == 0;
}

/* Finds the records whose doorbell was missed or wiped. */
static __rte_noinline void
sweep(struct shm_lane *lane)
{
	lane->sweep_ns = lane->base.now_ns;
	for (unsigned int i = 0; i < SWEEP_QPS; i++) {
		if (++lane->sweep_cursor >= lane->indexes_used)
			lane->sweep_cursor = 0;
		wake_if_needed(lane, lane->sweep_cursor, SHM_COUNT_SWEPT);
	}
}

/* A turn for a QP with queued sends, or with something to flush. */
static __rte_noinline unsigned int
busy_turn(struct shm_qp *qp, struct rdmsg_wc *wcs, unsigned int n, uint32_t *moved)
{
	unsigned int count = 0;

	if (qp->state != RDMSG_QP_ERR)
		count = shm_responder_turn(qp, wcs, n, moved);
	*moved += shm_requester_turn(qp);
	if (qp->state != RDMSG_QP_ERR) {
		qp->busy = qp->oldest != qp->end;
		shm_lane_warm(qp);
		return count;
	}
	count += shm_responder_flush(qp, wcs + count, n - count);
	if (qp->oldest == qp->end && qp->rq_count == 0)
		shm_lane_drop(qp);
	return count;
}

int
shm_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct shm_lane *lane = shm_lane_of(base);
	uint64_t now = base->now_ns;
	unsigned int count = 0;
	uint32_t moved = 0;
	uint32_t quiet_looks;
	uint64_t cooling_ns;

	if (unlikely((lane->rung | __atomic_load_n(&lane->bell->summary, __ATOMIC_RELAXED)) != 0))
		answer_bell(lane);
	if (unlikely(now - lane->sweep_ns >= SWEEP_NS))
		sweep(lane);
	cooling_ns = lane->hot_count > FEW_QPS ? COOLING_NS : SLOW_COOLING_NS;
	quiet_looks = lane->hot_count > POLL_QPS ? POLL_QUIET_QPS : POLL_QPS;

	/* A turn drops no QP but its own, so the list lasts for this many. */
	for (uint32_t turns = RTE_MIN(lane->hot_count, (uint32_t)POLL_QPS);
	     turns > 0 && count < n && moved < POLL_BYTES; turns--) {
		struct shm_qp *qp;

		/* Downwards, since a dropped QP's place is taken by the last. */
		if (lane->hot_cursor == 0 || lane->hot_cursor > lane->hot_count)
			lane->hot_cursor = lane->hot_count;
		qp = lane->hot[--lane->hot_cursor];
		if (unlikely(qp->busy)) {
			count += busy_turn(qp, wcs + count, n - count, &moved);
		} else if (shm_reader_has_record(&qp->requests_in)) {
			qp->active_ns = now;
			if (unlikely(qp->heat != SHM_HOT))
				shm_lane_warm(qp);
			count += shm_responder_turn(qp, wcs + count, n - count, &moved);
		} else if (unlikely(now - qp->active_ns >=
				    (qp->recurs ? SLOW_COOLING_NS : cooling_ns))) {
			cool(lane, qp);
		} else if (lane->hot_count <= FEW_QPS) {
			shm_reader_anticipate(&qp->requests_in);
		} else if (--quiet_looks == 0) {
			break;
		}
	}
	return (int)count;
}
