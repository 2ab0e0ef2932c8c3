/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A wrapped lane. It records each work request, and posts it under an id that names the record.
 * Each poll empties the inner CQ into one of the lane's own, so that it knows what a CQ holds:
 *
 *   post -> inner device -> late (withheld or delayed) -> ready -> poll, which ends the record
 *
 * What is late has not been written yet, so destroying its QP takes it back. What is ready stays.
 */
#ifndef RDMSG_FAULT_LANE_H
#define RDMSG_FAULT_LANE_H

#include "device.h"

enum side {
	SENDS,
	RECEIVES,
	SIDES
};

struct work {
	TAILQ_ENTRY(work) in_qp; /* of a send */
	LIST_ENTRY(work) in_list; /* its page's receives, or the free ones */
	struct fault_qp *qp; /* NULL on the SRQ */
	uint64_t wr_id;
	uint64_t inner_id; /* a serial number and its index; 0 while it is free */
	uint64_t digest; /* of a send's bytes */
	uint16_t num_sge; /* 0 where there is nothing to watch */
	bool is_read;
	bool bad_key;
	bool too_long; /* for fault_mtu, and the first such of its QP */
	bool lost; /* it is never to complete */
	bool completed;
	struct rdmsg_sge sges[];
};

LIST_HEAD(work_list, work);

struct cqe {
	struct rdmsg_wc wc;
	struct work *work;
	struct fault_qp *qp;
	uint64_t due_ns;
	bool orphaned; /* its QP was destroyed while it was ready */
};

/* One CQ, and the records of the work that completes into it. */
struct queue {
	enum side side;
	uint32_t capacity; /* what the user was told */
	uint32_t size; /* of each array: more, so that an overrun can be survived */

	char *works;
	size_t work_size;
	struct work_list free_works;
	uint32_t works_touched, outstanding, serial;

	struct cqe *ready, *late;
	uint32_t ready_first, ready_count, late_count;
	uint64_t next_due_ns;
	uint64_t scans; /* of the late ones */
	uint64_t hold_settings;

	struct rdmsg_wc replay; /* the last completion of the QP last destroyed */
};

struct qp_side {
	uint32_t depth, outstanding, late;
	uint64_t blocked_in_scan;
	bool failed; /* an error was made up, so nothing after it may succeed */
	struct rdmsg_wc last;
};

struct fault_qp {
	struct rdmsg_qp *base;
	uint32_t inner_number;
	LIST_ENTRY(fault_qp) in_bucket;
	uint64_t tag;
	uint32_t index;
	enum rdmsg_qp_state state; /* as far as the driver knows */
	bool is_black_hole; /* the inner QP is given nothing, and what it gets is dropped */
	bool flushes_here; /* the inner QP lacks some sends, so its completions are ignored */
	uint64_t gives_up_ns; /* if not 0, it retries a send that is too long; later ones wait */
	uint32_t reads; /* outstanding */
	struct qp_side sides[SIDES];
	TAILQ_HEAD(send_list, work) sends;
};

struct fault_lane {
	struct list node;
	struct rdmsg_lane *base;
	struct fault_dev *dev;
	struct fault_worker worker;
	struct rdmsg_lane_conf conf;
	struct queue queues[SIDES];
	uint32_t srq_outstanding;
	bool dead, silent;
	bool retrying; /* some QP may have yet to give up */

	struct fault_qp **qps; /* worker.count of them, without gaps */
	LIST_HEAD(qp_list, fault_qp) * qp_buckets; /* by the inner QP's number */
	uint32_t *free_numbers; /* a stack, of as many as there can be more QPs */
	uint64_t destroyed_tag;
	uint32_t destroyed_live; /* the number of a QP that was destroyed without going to ERR */

	struct work_list *pages; /* posted receives, by the page on which they start */
	uint32_t longest_receive;
};

static inline struct fault_lane *
fault_lane_of(struct rdmsg_lane *lane)
{
	return lane->wrappers[RDMSG_WRAPPER_FAULT];
}

static inline struct fault_qp *
fault_qp_of(struct rdmsg_qp *qp)
{
	return qp->wrappers[RDMSG_WRAPPER_FAULT];
}

static inline uint32_t
fault_qp_num(const struct fault_qp *qp)
{
	return qp != NULL ? qp->base->endpoint.qp_num : 0;
}

static inline const struct rdmsg_queue_ops *
inner_ops(struct fault_lane *lane)
{
	return lane->dev->wrap.inner_queues;
}

static inline bool
lane_strikes(struct fault_lane *lane, enum fault_kind kind, const struct fault_qp *qp)
{
	return fault_strikes_worker(&lane->worker, kind, fault_qp_num(qp));
}

/* lane.c */
void fault_queue_ops(struct rdmsg_queue_ops *queues);
void fault_lane_free(struct fault_lane *lane);
struct fault_qp *fault_qp_find(const struct fault_lane *lane, uint32_t inner_qp_num);
/* Moves a QP to ERR behind its user's back. */
void fault_qp_cut(struct fault_lane *lane, struct fault_qp *qp);

/* work.c. The first two return NULL if the queue is full. */
struct work *work_add_send(struct fault_lane *lane, struct fault_qp *qp,
			   const struct rdmsg_send_wr *wr);
struct work *work_add_receive(struct fault_lane *lane, struct fault_qp *qp,
			      const struct rdmsg_recv_wr *wr);
struct work *work_find(const struct queue *queue, uint64_t inner_id);
void work_remove_send(struct fault_lane *lane, struct work *work);
/* Ends a send's record and those before it. */
void work_end_sends(struct fault_lane *lane, struct work *last);
void work_end_receive(struct fault_lane *lane, struct work *work);
void work_end_all(struct fault_lane *lane, struct fault_qp *qp);
void fault_trap(struct fault_lane *lane, enum fault_trap trap, uint32_t qp_num, const char *what);

/* post.c */
int fault_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
		    unsigned int *posted);
int fault_post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
		    unsigned int n, unsigned int *posted);
int fault_post_inner_receive(struct fault_lane *lane, const struct work *work);

/* completion.c */
int completions_fetch(struct fault_lane *lane, struct queue *queue);
void completion_make_flush(struct fault_lane *lane, struct work *send);
/* From now on the driver itself flushes the sends of a QP, which is in ERR. */
void completions_take_over(struct fault_lane *lane, struct fault_qp *qp);
int fault_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);
int fault_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);

/* queue.c */
int queue_init(struct queue *queue, enum side side, uint32_t capacity, uint32_t max_sge);
void queue_free(struct queue *queue);
void queue_add(struct fault_lane *lane, struct queue *queue, const struct cqe *cqe);
struct cqe queue_take(struct queue *queue);
void queue_release_due(struct fault_lane *lane, struct queue *queue);
void queue_hurry(struct queue *queue, const struct fault_qp *qp);
void queue_forget_qp(struct queue *queue, const struct fault_qp *qp, bool destroyed);

#endif
