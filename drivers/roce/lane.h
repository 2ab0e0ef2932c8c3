/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The transport's state: lanes and their QPs.
 *
 * A packet that arrives only changes its QP's state, and wakes the QP. Whatever that calls for is
 * sent in the QP's turn, at the start of the next poll. So one ACK stands for a whole burst, and
 * follows the application's reply rather than delaying it.
 *
 * PSNs are counted in 32 bits here, and cut to 24 on the wire.
 */
#ifndef RDMSG_ROCE_LANE_H
#define RDMSG_ROCE_LANE_H

#include "dev/dev.h"
#include "path/keys.h"
#include "util/list.h"

#include "congestion.h"
#include "wire.h"

#define ROCE_MAX_INLINE 256
#define ROCE_MAX_TRANSFER (UINT32_C(1) << 30)
#define ROCE_MAX_QP_WR (1 << 16)
#define ROCE_MAX_CQE (1 << 26)
#define ROCE_MAX_QPS (1 << (ROCE_QP_INDEX_BITS - 1))

/* Packets that a QP may send in one turn, in each of its roles. */
#define ROCE_TURN_PACKETS 32U

#define ROCE_COUNT(lane, id) rdmsg_count(&(lane)->counters[ROCE_COUNT_##id], 1)

struct roce_work {
	uint64_t wr_id;
	struct rdmsg_target target; /* a SEND uses only the length */
	uint32_t first_psn;
	uint32_t psns;
	uint8_t opcode;
	uint8_t flags;
	bool in_parts; /* a READ that takes several requests: see requester.c */
	union {
		struct rdmsg_sge sges[RDMSG_DEV_MAX_SGE];
		struct {
			struct rdmsg_sge all; /* sges[0], which points at the bytes */
			uint8_t bytes[ROCE_MAX_INLINE];
		} copy;
	};
};

struct roce_psn_range {
	uint32_t first, end;
};

/*
 * The send queue, which the requester and the completer share.
 *
 *   polled ..... oldest ........... current .............. fresh .............. end
 *      finished    |   in flight       |  to be sent again   |    never sent
 *              acked_psn           next_psn              fresh_psn           end_psn
 */
struct roce_send_queue {
	struct roce_work *works;
	uint32_t mask, depth;
	uint32_t polled, oldest, current, fresh, end;
	uint32_t acked_psn, next_psn, fresh_psn, end_psn;
	bool probing; /* one packet at a time, until the peer takes one */
	bool timing; /* the round trip of timed_psn */
	bool missed_response; /* and has gone back for it */
	uint32_t early_psn; /* the latest response that came after the missing one */
	uint32_t timed_psn;
	uint64_t timed_ns; /* this and the next are 0 until a turn sets them */
	uint64_t retry_ns;
	uint64_t hold_ns; /* nothing is sent before then */
	uint64_t silent_since_ns;
	uint64_t check_ns; /* when the peer is next asked whether it knows the connection */
	uint64_t timeout_ns; /* the connection's */
	struct roce_congestion congestion;

	uint32_t failed; /* in ERR, the work that gets the status; the others are flushed */
	uint16_t status;

	uint8_t max_reads, first_read, read_count;
	struct roce_psn_range reads[ROCE_MAX_READS]; /* requests whose responses are not all in */
};

/* What is left to answer of a peer's READ. */
struct roce_read {
	struct rdmsg_target target;
	uint32_t psn, end_psn;
	uint32_t msn;
	bool begun;
	bool duplicate;
};

struct roce_responder {
	uint32_t expected_psn;
	uint32_t msn; /* requests finished */
	uint16_t arriving; /* ROCE_IS_SEND or ROCE_IS_WRITE within a message, or 0 */
	bool reply_due; /* it follows the READ responses */
	bool refused; /* the reply is a NAK that ends the connection */
	uint8_t reply; /* a syndrome */
	bool awaits_resend; /* a NAK has asked for expected_psn */
	bool has_buffer;
	uint32_t refused_psn;
	uint32_t early_psn; /* the latest that was discarded since that NAK */
	uint32_t served; /* packets of WRITEs and of READ responses */
	uint32_t received; /* bytes in the buffer */
	uint64_t active_ns; /* when it last had anything to answer */
	struct rdmsg_recv_wr buffer;
	struct rdmsg_target write; /* what is left of the WRITE that is arriving */

	struct rdmsg_recv_wr *rq;
	uint32_t rq_depth, rq_first, rq_count;

	uint8_t first_read, read_count;
	struct roce_read reads[ROCE_MAX_READS];
};

struct roce_qp {
	struct rdmsg_qp base;
	uint8_t state;
	bool reached_rts;
	uint8_t mtu_shift;
	uint32_t mtu;
	rte_be32_t peer_ip;
	uint32_t peer_qp_num;
	uint32_t timer_place; /* in the heap, or 0 */
	uint64_t timer_ns;
	uint64_t next_cnp_ns;
	struct list awake_link, finished_link, flushing_link;
	struct roce_template template;
	struct roce_send_queue sq;
	struct roce_responder responder;
	uint64_t tag;
};

/*
 * There is no CQ to overflow. Sends stay in their queues until they are polled, and a poll turns
 * packets straight into the caller's receive completions.
 */
struct roce_lane {
	struct rdmsg_lane base;
	struct roce_wire *wire;
	struct rdmsg_keys *keys;
	unsigned int index; /* the wire's */
	uint32_t random;

	struct list awake; /* QPs that want a turn */
	struct list finished; /* with sends to poll */
	struct list flushing; /* in ERR, with receive buffers to give back */
	struct roce_qp **timers;
	uint32_t timer_count;

	struct rdmsg_recv_wr *srq; /* a stack, so that the buffers in use stay in cache */
	uint32_t srq_count, srq_depth;

	struct roce_qp **qps; /* by the low bits of their numbers */
	uint32_t qp_mask, qp_count, max_qps, last_qp_num;
	uint64_t counters[ROCE_COUNTER_COUNT];
};

static inline struct roce_lane *
roce_lane_of(struct rdmsg_lane *lane)
{
	return (struct roce_lane *)lane;
}

static inline struct roce_qp *
roce_qp_of(struct rdmsg_qp *qp)
{
	return (struct roce_qp *)qp;
}

/* Good enough to spread timers. Its high bits are the better ones. */
static inline uint32_t
roce_lane_random(struct roce_lane *lane)
{
	lane->random = lane->random * 1664525U + 1013904223U;
	return lane->random;
}

static inline void
roce_qp_wake(struct roce_qp *qp)
{
	list_append(&roce_lane_of(qp->base.lane)->awake, &qp->awake_link);
}

/* An empty message takes a packet too. */
static inline uint32_t
roce_qp_packets(const struct roce_qp *qp, uint32_t length)
{
	return length == 0 ? 1 : ((length - 1) >> qp->mtu_shift) + 1;
}

static inline struct roce_work *
roce_work_at(const struct roce_send_queue *sq, uint32_t index)
{
	return &sq->works[index & sq->mask];
}

/* lane.c */
int roce_lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf,
		     struct rdmsg_lane **result);
int roce_lane_destroy(struct rdmsg_lane *base);
void roce_lane_free(struct roce_lane *lane); /* with its QPs */
int roce_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);

/* timer.c. Starting keeps a timer that would run out sooner. */
void roce_timer_start(struct roce_qp *qp, uint64_t when_ns);
void roce_timer_stop(struct roce_qp *qp);

/* qp.c */
int roce_qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf,
		   struct rdmsg_qp **result);
int roce_qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state,
		   const struct rdmsg_route *opaque);
uint32_t roce_qp_served(struct rdmsg_qp *base);
int roce_qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num);
int roce_qp_destroy(struct rdmsg_qp *base);
/* Moves to ERR. The send at that index of the queue gets the status. */
void roce_qp_fail(struct roce_qp *qp, uint32_t index, enum rdmsg_wc_status status);

/* requester.c. A turn, like the responder's, returns how many packets it sent. */
int roce_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
		   unsigned int *posted);
int roce_post_burst(struct rdmsg_qp *base, const struct rdmsg_send_burst *given);
unsigned int roce_requester_turn(struct roce_qp *qp);

/* completer.c */
void roce_completer_receive(struct roce_qp *qp, const struct roce_packet *packet);
void roce_completer_on_timer(struct roce_qp *qp);
/* The peer has sent a request, after a long time with none. */
void roce_completer_on_peer_back(struct roce_qp *qp);
int roce_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);

/* responder.c. Returns whether the request has made a completion. */
bool roce_responder_receive(struct roce_qp *qp, const struct roce_packet *packet,
			    struct rdmsg_wc *wc);
/*
 * Short messages come at the highest rate. Of a packet and its twins, this takes those at the front
 * that are whole SENDs and need nothing unusual. Returns how many: each has made a completion.
 */
unsigned int roce_responder_receive_alike(struct roce_qp *qp, const struct roce_packet *packets,
					  struct rdmsg_wc *wcs);

/* response.c */
unsigned int roce_responder_turn(struct roce_qp *qp);
/* Takes no more requests. The NAK goes out after what is owed already, and then the QP fails. */
void roce_responder_refuse(struct roce_qp *qp, uint32_t psn, enum roce_syndrome nak);
/* Forgets the READs, and sends the reply that is due while the QP still can. */
void roce_responder_stop(struct roce_qp *qp);

/* receive_queue.c */
int roce_post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
		   unsigned int n, unsigned int *posted);
/* Gives back the buffers of QPs in ERR, as at most n completions. */
unsigned int roce_flush_receives(struct roce_lane *lane, struct rdmsg_wc *wcs, unsigned int n);

/* Returns whether the responder has a buffer now. */
static inline bool
roce_take_buffer(struct roce_lane *lane, struct roce_responder *r)
{
	if (lane->srq_count > 0) {
		r->buffer = lane->srq[--lane->srq_count];
	} else if (r->rq_count > 0) {
		r->buffer = r->rq[r->rq_first];
		r->rq_first = r->rq_first + 1 == r->rq_depth ? 0 : r->rq_first + 1;
		r->rq_count--;
	} else {
		return false;
	}
	r->received = 0;
	r->has_buffer = true;
	return true;
}

static inline void
roce_complete_buffer(struct roce_qp *qp, enum rdmsg_wc_status status, struct rdmsg_wc *wc)
{
	*wc = (struct rdmsg_wc){
		.wr_id = qp->responder.buffer.wr_id,
		.qp_num = qp->base.number,
		.byte_len = qp->responder.received,
		.status = status,
		.opcode = RDMSG_OP_RECV,
	};
	qp->responder.has_buffer = false;
}

#endif
