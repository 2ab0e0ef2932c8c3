/* SPDX-License-Identifier: BSD-3-Clause */
/* A lane, and its poll: turns for the QPs that are awake, then packets, then timers. */
#include <errno.h>

#include "lane.h"
#include "util/apart.h"

#define POLL_TURNS 32
#define POLL_PACKETS (2 * ROCE_TURN_PACKETS)
#define POLL_TIMERS 32
#define CNP_PERIOD_NS (50 * RDMSG_MICROSECOND)

void
roce_lane_free(struct roce_lane *lane)
{
	for (uint32_t i = 0; lane->qp_count > 0; i++)
		if (lane->qps[i] != NULL)
			roce_qp_destroy(&lane->qps[i]->base);
	if (lane->wire != NULL) {
		roce_dev_of(lane->base.dev)->lanes[lane->index] = NULL;
		roce_wire_destroy(lane->wire);
	}
	free(lane->timers);
	free(lane->qps);
	free(lane->srq);
	free(lane);
}

static struct roce_lane *
lane_alloc(const struct rdmsg_lane_conf *conf)
{
	size_t size = RTE_CACHE_LINE_ROUNDUP(sizeof(struct roce_lane));
	struct roce_lane *lane = aligned_alloc(RTE_CACHE_LINE_SIZE, size);

	if (lane == NULL)
		return NULL;
	*lane = (struct roce_lane){
		.max_qps = conf->max_qps,
		/* Half empty at worst, so that a free number is soon found. */
		.qp_mask = rte_align32pow2(2 * conf->max_qps) - 1,
		.srq_depth = conf->srq_depth,
	};
	list_init(&lane->awake);
	list_init(&lane->finished);
	list_init(&lane->flushing);
	lane->qps = rdmsg_calloc_apart(lane->qp_mask + 1, sizeof(struct roce_qp *));
	lane->timers = rdmsg_calloc_apart(conf->max_qps + 1, sizeof(struct roce_qp *));
	lane->srq = rdmsg_calloc_apart(conf->srq_depth + 1, sizeof(*lane->srq));
	if (lane->qps != NULL && lane->timers != NULL && lane->srq != NULL)
		return lane;
	roce_lane_free(lane);
	return NULL;
}

int
roce_lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf,
		 struct rdmsg_lane **result)
{
	struct roce_dev *dev = roce_dev_of(base);
	struct roce_lane *lane;
	struct roce_wire *wire;
	uint64_t random;
	int rc;

	if (conf->max_qps == 0 || conf->max_qps > ROCE_MAX_QPS ||
	    conf->send_cq_depth > ROCE_MAX_CQE || conf->recv_cq_depth > ROCE_MAX_CQE ||
	    conf->srq_depth > ROCE_MAX_CQE)
		return rdmsg_fail(
			EINVAL,
			"A roce worker takes 1 to %u QPs, and queues of up to %u entries: "
			"ask for less.",
			ROCE_MAX_QPS, ROCE_MAX_CQE);
	lane = lane_alloc(conf);
	if (lane == NULL)
		return rdmsg_fail(ENOMEM,
				  "Cannot create a worker's queues: the process is out of memory; "
				  "lower max_conns, or raise \"ulimit -v\".");
	lane->base = (struct rdmsg_lane){
		.dev = base,
		.send_cq_capacity = RTE_MAX(conf->send_cq_depth, 1U),
		.recv_cq_capacity = RTE_MAX(conf->recv_cq_depth, 1U),
		.counters = lane->counters,
	};
	rc = roce_wire_create(dev, &lane->base, lane->counters, &wire);
	if (rc < 0) {
		roce_lane_free(lane);
		return rc;
	}
	random = base->env.random(base->env.arg);
	lane->random = (uint32_t)random;
	lane->last_qp_num = random >> 32;
	lane->keys = dev->base.keys;
	lane->wire = wire;
	lane->index = roce_wire_index(wire);
	dev->lanes[lane->index] = lane;
	*result = &lane->base;
	return 0;
}

int
roce_lane_destroy(struct rdmsg_lane *base)
{
	struct roce_lane *lane = roce_lane_of(base);

	if (lane->qp_count != 0)
		return rdmsg_fail(EBUSY, "The worker still has QPs: destroy those first.");
	roce_lane_free(lane);
	return 0;
}

/* No QP gets a second turn in one poll. One that has more to do goes to the back of the list. */
static void
take_turns(struct roce_lane *lane)
{
	const struct list *last = lane->awake.prev;
	unsigned int packets = 0;

	for (unsigned int i = 0; i < POLL_TURNS && packets < POLL_PACKETS; i++) {
		struct roce_qp *qp = LIST_FRONT(&lane->awake, struct roce_qp, awake_link);

		list_remove(&qp->awake_link);
		packets += roce_responder_turn(qp);
		packets += roce_requester_turn(qp);
		if (&qp->awake_link == last)
			break;
	}
	roce_wire_flush(lane->wire);
}

static __rte_noinline void
report_mark(struct roce_lane *lane, struct roce_qp *qp, const struct roce_packet *packet)
{
	const struct roce_packet cnp = {.opcode = ROCE_CNP};
	uint64_t now_ns = lane->base.now_ns;

	if (!(packet->traits & (ROCE_IS_REQUEST | ROCE_IS_READ)) || qp->state == RDMSG_QP_ERR)
		return;
	ROCE_COUNT(lane, ECN_MARKS);
	/* It is this end's window that paces the responses to its READs. */
	if (packet->traits & ROCE_IS_RESPONSE)
		roce_congestion_on_mark(&qp->sq.congestion, now_ns);
	if (now_ns >= qp->next_cnp_ns && roce_wire_send(lane->wire, &qp->template, &cnp, NULL, 0)) {
		qp->next_cnp_ns = now_ns + CNP_PERIOD_NS;
		ROCE_COUNT(lane, TX_CNPS);
	}
}

static inline struct roce_qp *
find_qp(struct roce_lane *lane, const struct roce_packet *packet)
{
	struct roce_qp *qp = lane->qps[packet->dest_qp & lane->qp_mask];

	/* A QP has no peer before RTR. */
	if (unlikely(qp == NULL || qp->base.number != packet->dest_qp || qp->mtu == 0)) {
		ROCE_COUNT(lane, DROP_NO_QP);
		return NULL;
	}
	if (unlikely(packet->source_ip != qp->peer_ip)) {
		ROCE_COUNT(lane, DROP_WRONG_PEER);
		return NULL;
	}
	return qp;
}

/* Returns how many completions the packets have made. */
static inline unsigned int
dispatch(struct roce_lane *lane, const struct roce_packet *packet, unsigned int n,
	 struct rdmsg_wc *wcs)
{
	unsigned int count = 0, taken;

	for (const struct roce_packet *end = packet + n; packet < end; packet += taken) {
		struct roce_qp *qp = find_qp(lane, packet);

		taken = 1;
		if (unlikely(qp == NULL))
			continue;
		if (unlikely(packet->congested)) {
			report_mark(lane, qp, packet);
		} else if (packet->twins > 0) {
			unsigned int alike = roce_responder_receive_alike(qp, packet, &wcs[count]);

			if (alike > 0) {
				count += taken = alike;
				continue;
			}
		}
		if (packet->traits & ROCE_IS_REQUEST)
			count += roce_responder_receive(qp, packet, &wcs[count]);
		else
			roce_completer_receive(qp, packet);
	}
	return count;
}

static inline bool
timer_is_due(const struct roce_lane *lane)
{
	return lane->timer_count > 0 && lane->timers[1]->timer_ns <= lane->base.now_ns;
}

int
roce_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct roce_lane *lane = roce_lane_of(base);
	struct roce_packet packets[ROCE_BURST];
	unsigned int count, arrived;

	if (!list_is_empty(&lane->awake))
		take_turns(lane);
	/* A packet makes one completion at most. */
	arrived = roce_wire_receive(lane->wire, packets, RTE_MIN(n, (unsigned int)ROCE_BURST));
	count = dispatch(lane, packets, arrived, wcs);
	roce_wire_release(lane->wire);
	for (unsigned int i = 0; unlikely(timer_is_due(lane)) && i < POLL_TIMERS; i++) {
		struct roce_qp *qp = lane->timers[1];

		roce_timer_stop(qp);
		roce_completer_on_timer(qp);
	}
	roce_wire_flush(lane->wire);
	if (unlikely(!list_is_empty(&lane->flushing)))
		count += roce_flush_receives(lane, &wcs[count], n - count);
	return (int)count;
}
