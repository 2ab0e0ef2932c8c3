/* SPDX-License-Identifier: BSD-3-Clause */
/* Lanes and their QPs: the data path's private state. */
#ifndef RDMSG_SHM_LANE_H
#define RDMSG_SHM_LANE_H

#include "device.h"
#include "ring.h"

/* Bytes that a QP may move in one turn, in each of its roles. */
#define SHM_TURN_BYTES (64 << 10)

enum shm_counter {
	SHM_COUNT_BELLS,
	SHM_COUNT_WAKES,
	SHM_COUNT_SWEPT,
	SHM_COUNT_COOLED,
	SHM_COUNT_QUEUED,
	SHM_COUNT_ALARMS,
	SHM_COUNT_LENT,
	SHM_COUNT_NOT_LENT,
	SHM_COUNT_BORROWED,
	SHM_COUNTERS,
};

/*
 * An idle QP goes down these steps. A sender may miss the mark while its record is still on the
 * way, so polling goes on for two more: the first can be cut short by a stale clock.
 */
enum shm_heat {
	SHM_HOT,
	SHM_MARKED,
	SHM_GRACE,
	SHM_COLD
};

/* A work request that could not be finished within post_send(). */
struct shm_work {
	uint64_t wr_id;
	struct rdmsg_target target; /* a SEND uses only the length */
	uint32_t moved; /* bytes sent, or of a READ received */
	uint8_t opcode;
	uint8_t flags;
	uint16_t lent_length; /* of its record's payload, if it is a SEND that goes by reference */
	uint64_t lent_until; /* the tail at which the peer is done with that record */
	union {
		struct rdmsg_sge sges[RDMSG_DEV_MAX_SGE];
		uint8_t bytes[SHM_MAX_INLINE];
	};
};

/* A share as it was when a QP offered it. */
struct shm_offer {
	const struct shm_share *share;
	uint64_t serial, start, length;
};

struct shm_qp {
	struct rdmsg_qp base;
	uint8_t state;
	uint8_t heat;
	bool recurs; /* it was woken soon after it had cooled */
	bool reached_rts;
	bool busy; /* it needs turns even if no request comes */
	uint8_t marks; /* those of SHM_RING_ASLEEP and SHM_RING_STUCK that it has set */
	uint32_t hot_index;
	uint64_t active_ns;

	/* The responder. */
	struct shm_reader requests_in;
	struct rdmsg_recv_wr buffer; /* taken for the SEND that is arriving */
	bool has_buffer;
	uint32_t received; /* bytes of that SEND */
	bool cannot_respond; /* the ring for that is full */
	uint32_t served; /* bytes of the READ at the front of the ring */
	struct rdmsg_recv_wr *rq;
	uint32_t rq_depth, rq_first, rq_count;

	/* The requester. The queue holds [oldest, unsent) in the ring, then [unsent, end). */
	struct shm_writer requests_out;
	uint32_t free_places; /* of the send queue as the caller sees it */
	uint32_t silent_places; /* finished, and to be freed by the next completion */
	uint32_t oldest, unsent, end, sq_mask;
	uint32_t reads_pending;
	uint32_t unpolled; /* completions in the CQ */
	uint16_t flush_status; /* of the next request to be flushed */
	uint64_t give_up_ns; /* set once the peer is seen to be gone */
	struct shm_work *sq;

	struct shm_reader responses_in;
	struct shm_writer responses_out;
	struct shm_bell *peer_bell;
	uint64_t peer_sleeps; /* as of the last WAKE */
	uint32_t peer_qp_num;
	struct shm_link *link; /* from RTR on */
	uint64_t tag;

	uint32_t offer_count;
	uint64_t next_offer_ns; /* after one that the socket had no room for */
	struct shm_offer offers[SHM_MAX_SHARES];
};

struct shm_cqe {
	uint64_t wr_id;
	struct shm_qp *qp; /* NULL once it is destroyed */
	uint32_t qp_num;
	uint32_t places;
	uint16_t status;
	uint16_t opcode;
};

/* There is no receive CQ: a poll turns records straight into the caller's completions. */
struct shm_lane {
	struct rdmsg_lane base;
	struct shm_bell *bell;
	uint64_t rung; /* summary bits taken from the bell, and not yet followed */
	uint64_t sweep_ns;
	struct shm_qp **hot; /* every QP that is not SHM_COLD */
	uint32_t hot_count, hot_cursor;

	struct rdmsg_recv_wr *srq; /* a stack, so that the buffers in use stay in cache */
	uint32_t srq_count, srq_taken, srq_depth;

	struct shm_cqe *cq; /* never overflows: work waits in its send queue instead */
	uint32_t cq_head, cq_tail, cq_mask;

	struct shm_qp **qps; /* by number, less 1 */
	uint32_t *free_indexes;
	uint32_t free_count, indexes_used, max_qps, sweep_cursor;
	uint32_t index; /* among the device's lanes, once it has a bell */
	uint64_t counters[SHM_COUNTERS];
};

static inline struct shm_lane *
shm_lane_of(struct rdmsg_lane *lane)
{
	return (struct shm_lane *)lane;
}

static inline struct shm_qp *
shm_qp_of(struct rdmsg_qp *qp)
{
	return (struct shm_qp *)qp;
}

static inline uint8_t *
shm_sge_bytes(const struct rdmsg_sge *sge)
{
	return (uint8_t *)(uintptr_t)sge->addr;
}

/* lane.c */
int shm_lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf,
		    struct rdmsg_lane **result);
int shm_lane_destroy(struct rdmsg_lane *base);
void shm_lane_free(struct shm_lane *lane); /* with its QPs */
int shm_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);
void shm_lane_warm(struct shm_qp *qp);
void shm_lane_drop(struct shm_qp *qp);
/* Returns false if more rings are left than one call answers. */
bool shm_lane_answer_all(struct shm_lane *lane);

/* sleep.c */
int shm_lane_fd(struct rdmsg_lane *base);
int shm_lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns);
void shm_ring_bell(struct shm_qp *qp);

/* Acquires what the peer wrote before it set SHM_RING_CLOSED. */
static inline uint32_t
shm_peer_flags(const struct shm_qp *qp)
{
	return __atomic_load_n(&qp->requests_out.ring->flags, __ATOMIC_ACQUIRE);
}

/* Only the compiler is fenced: the peer's grace period outlasts the processor's store buffer. */
static inline bool
shm_peer_wants_bell(const struct shm_qp *qp, uint32_t flags)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return unlikely(shm_peer_flags(qp) & flags);
}

/* qp.c */
int shm_qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf,
		  struct rdmsg_qp **result);
int shm_qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *path);
int shm_qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num);
bool shm_qp_has_input(struct rdmsg_qp *base);
int shm_qp_destroy(struct rdmsg_qp *base);
/* Moves to ERR. The oldest queued send gets the status, and the others are flushed. */
void shm_qp_fail(struct shm_qp *qp, enum rdmsg_wc_status status);

/* requester.c */
int shm_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
		  unsigned int *posted);
int shm_post_small(struct rdmsg_qp *base, uint64_t wr_id, rdmsg_prefix prefix, const void *bytes,
		   uint32_t length);
int shm_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);
/* Gives the send queue a turn. Returns the bytes moved. */
uint32_t shm_requester_turn(struct shm_qp *qp);

/* responder.c */
int shm_post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
		  unsigned int n, unsigned int *posted);
/* Serves requests, adding to *moved. Returns the number of completions, at most n. */
unsigned int shm_responder_turn(struct shm_qp *qp, struct rdmsg_wc *wcs, unsigned int n,
				uint32_t *moved);
unsigned int shm_responder_flush(struct shm_qp *qp, struct rdmsg_wc *wcs, unsigned int n);
/* Whether a turn would get anywhere. */
bool shm_responder_can_go_on(struct shm_qp *qp);
/* Puts back the buffer of a SEND that will never be finished. */
void shm_responder_abandon(struct shm_qp *qp);

#endif
