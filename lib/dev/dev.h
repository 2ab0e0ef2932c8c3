/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Devices with queues: reliable-connected queue pairs as verbs defines them, in bursts. This adds
 * to path/device.h, which has what every device does. lib/rc is its only user.
 *
 * A *lane* is one worker's send CQ, receive CQ and SRQ. It and its QPs are used by one thread at a
 * time, so a driver needs no lock, and takes the time from lane->now_ns. Several lanes of a device
 * run at once.
 *
 * A QP is in INIT before cm_connect(), and in RTS before cm_accept() and cm_establish(). No
 * connection event moves a QP, and a QP keeps working after its cm_id is released.
 *
 * Completions
 *
 * - A QP's sends complete in order. A signalled one also stands for the unsignalled before it, and
 *   only polling it frees their places in the send queue.
 * - A SEND's success says that its buffers are free and that the peer will find the message, even
 *   if this QP is destroyed now. It does not say that a receive buffer was there for it yet.
 * - A WRITE's success says that the peer's device has taken the data, which may not have reached
 *   its memory yet. It has by the time that a later SEND of the QP arrives, or a later READ runs.
 * - A SEND waits for ever for a receive buffer, with everything behind it. An SRQ's buffers are
 *   used in any order, a QP's own in the order posted.
 * - An error completion moves the QP to ERR, but LOCAL_LENGTH for a message of up to 64 bytes need
 *   not. In ERR every outstanding send gives a FLUSH completion, signalled or not, and so does any
 *   posted later, provided that the QP reached RTS.
 * - A peer's READ or WRITE that no key allows moves the QP to ERR at both ends. If the target's
 * device raises QP_FATAL for it, which Soft-RoCE does not, that has the error EACCES.
 * - A receive that is posted in ERR may never complete. An SRQ buffer that a message has half
 * filled is flushed in ERR, but may be lost if its QP is destroyed without that.
 * - Of an error completion only wr_id, status, qp_num and vendor_err are defined.
 * - A CQ may keep completions of a destroyed QP, and polling those may crash the device's library.
 *
 * With caps.ends_with_connection, as on iWARP:
 *
 * - Releasing a cm_id, or a failure of its QP, ends the QPs at both ends. All that is then sure to
 *   come is DISCONNECTED; sends are flushed at the latest when their owner moves the QP to ERR.
 * - A READ or WRITE that is refused may show only as that.
 * - ESTABLISHED comes with the accept, and says nothing of the dialler.
 * - An end that has yet to answer a request learns that the dialler has left by answering.
 */
#ifndef RDMSG_DEV_H
#define RDMSG_DEV_H

#include "path/device.h"

#define RDMSG_ACCESS_DENIED_DETAIL \
	"A peer read or wrote with a key that is revoked or does not allow it: have it stop " \
	"using a key before the key is revoked."

struct rdmsg_lane_conf {
	uint64_t tag; /* comes back in this lane's events */
	int socket_id;
	uint32_t max_qps;
	uint32_t send_cq_depth;
	uint32_t recv_cq_depth;
	uint32_t srq_depth; /* 0: no SRQ */
};

struct rdmsg_lane {
	struct rdmsg_dev *dev;
	uint64_t now_ns; /* the owner refreshes it before it polls */
	uint32_t send_cq_capacity; /* the most that each CQ can hold: at least what was asked */
	uint32_t recv_cq_capacity;
	const uint64_t *counters; /* written with rdmsg_count(), since other threads read them */
	void *wrappers[RDMSG_WRAPPERS];
};

enum rdmsg_qp_state {
	RDMSG_QP_RESET,
	RDMSG_QP_INIT, /* its own receive queue can be filled */
	RDMSG_QP_RTR, /* it receives */
	RDMSG_QP_RTS, /* it sends too */
	RDMSG_QP_ERR, /* it flushes; reachable from every state */
};

struct rdmsg_qp_conf {
	uint64_t tag; /* comes back in this QP's events */
	uint32_t send_depth;
	uint32_t recv_depth; /* 0 on a lane with an SRQ */
};

struct rdmsg_qp {
	struct rdmsg_lane *lane;
	struct rdmsg_endpoint endpoint;
	uint32_t number; /* the driver's own copy, since a wrapper may change the endpoint */
	void *wrappers[RDMSG_WRAPPERS];
};

enum rdmsg_send_flag {
	RDMSG_SEND_SIGNALLED = 1 << 0,
	RDMSG_SEND_INLINE = 1 << 1, /* copied before post_send() returns; lkeys are ignored */
	RDMSG_SEND_FENCE = 1 << 2, /* starts only once the READs before it have completed */
};

/* The request and its list are read only during post_send(). */
struct rdmsg_send_wr {
	uint64_t wr_id;
	const struct rdmsg_sge *sg_list;
	uint16_t num_sge; /* 0 is an empty message, which some devices drop */
	uint8_t opcode;
	uint8_t flags;
	uint32_t rkey; /* this and remote_addr: WRITE and READ only */
	uint64_t remote_addr;
};

static inline uint64_t
rdmsg_send_wr_length(const struct rdmsg_send_wr *wr)
{
	uint64_t length = 0;

	for (unsigned int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

typedef uint32_t rdmsg_prefix __attribute__((vector_size(16)));

#define RDMSG_PREFIX_LENGTH_WORD 1

/*
 * SENDs that each have two SGEs: a prefix, and at least one byte. One that fits max_inline goes
 * inline. Its first SGE is then unused, and it gets the burst's prefix with its second SGE's
 * length, little-endian, in the word RDMSG_PREFIX_LENGTH_WORD.
 */
struct rdmsg_send_burst {
	rdmsg_prefix prefix;
	uint64_t wr_id; /* of the first; each next one's is one more */
	const struct rdmsg_sge *sges;
	uint32_t count; /* at least 1 */
	bool signalled; /* the last */
};

struct rdmsg_recv_wr {
	uint64_t wr_id;
	struct rdmsg_sge sge;
};

enum rdmsg_wc_status {
	RDMSG_WC_SUCCESS,
	RDMSG_WC_FLUSH,
	RDMSG_WC_LOCAL_LENGTH, /* the message did not fit the receive buffer */
	RDMSG_WC_LOCAL_PROTECTION, /* a wrong lkey */
	RDMSG_WC_REMOTE_ACCESS, /* a wrong rkey, range or permission; what it allows may move */
	RDMSG_WC_REMOTE_INVALID, /* the peer's device refused the request */
	RDMSG_WC_RETRY_EXCEEDED,
	RDMSG_WC_RNR_EXCEEDED,
	RDMSG_WC_BAD_RESPONSE, /* the peer broke the transport's own protocol */
	RDMSG_WC_OTHER, /* see vendor_err */
};

struct rdmsg_wc {
	uint64_t wr_id;
	uint32_t qp_num;
	uint32_t byte_len; /* receives only */
	uint32_t vendor_err;
	uint16_t status;
	uint16_t opcode;
};

struct rdmsg_queue_ops {
	/*
	 * The data path does bounded work, and neither blocks nor allocates. Both posts stop at the
	 * first request that they refuse, and set *posted to the number before it, n on success.
	 */
	int (*post_send)(struct rdmsg_qp *qp, const struct rdmsg_send_wr *wrs, unsigned int n,
			 unsigned int *posted);
	/*
	 * The same as post_send() of one unsignalled inline SEND of a prefix and then some bytes,
	 * with its arguments in registers. It may be NULL: see rdmsg_post_small().
	 */
	int (*post_small)(struct rdmsg_qp *qp, uint64_t wr_id, rdmsg_prefix prefix,
			  const void *bytes, uint32_t length);
	/* The same as post_send() of a burst's requests, but all or none. It may be NULL. */
	int (*post_burst)(struct rdmsg_qp *qp, const struct rdmsg_send_burst *burst);
	/* To the SRQ if qp is NULL. */
	int (*post_recv)(struct rdmsg_lane *lane, struct rdmsg_qp *qp,
			 const struct rdmsg_recv_wr *wrs, unsigned int n, unsigned int *posted);
	/*
	 * Both return a count, and fewer than n only if the CQ is now empty; or -errno if it is
	 * dead. A field that the device did not write stays as the caller preset it, or is 0.
	 * poll_recv() is called all the time, so a software device does its work there.
	 * poll_send() may go uncalled while no signalled request is outstanding.
	 */
	int (*poll_send)(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n);
	int (*poll_recv)(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n);
	/*
	 * A device that makes completions only while it is polled can have an empty CQ, and
	 * messages that later polls will bring. This says whether a QP has such. NULL for other
	 * devices.
	 */
	bool (*qp_has_input)(struct rdmsg_qp *qp);
	/* A count that grows as it serves the peer's READs and WRITEs. NULL if it cannot tell. */
	uint32_t (*qp_served)(struct rdmsg_qp *qp);
	/* As rdmsg_port_input(). NULL for a device that is not on an Ethernet port of DPDK's. */
	uint16_t (*port_input)(struct rdmsg_lane *lane, struct rte_mbuf **frames, uint16_t n);

	/*
	 * Sleeping. Both are NULL for a device that cannot, whose caller then wakes on a timer.
	 * lane_fd() returns the lane's descriptor, which epoll can watch, always the same and the
	 * lane's to close. lane_arm() makes it unreadable until either CQ gets a completion or the
	 * device needs a poll. What came before the call need not wake it, so the caller polls
	 * both CQs once more, and sleeps only if they were empty; that poll must leave no other
	 * work behind. It may lower *wake_ns, on the clock of lane->now_ns, for a timer of its own,
	 * or to now_ns for no sleep at all. A lane that is never armed pays nothing for this.
	 */
	int (*lane_fd)(struct rdmsg_lane *lane);
	int (*lane_arm)(struct rdmsg_lane *lane, uint64_t *wake_ns);

	/*
	 * Slow verbs. After a destroy that fails the object must not be used, and the device may
	 * still touch its buffers; close() ends that, and frees whatever is left.
	 */
	int (*lane_create)(struct rdmsg_dev *dev, const struct rdmsg_lane_conf *conf,
			   struct rdmsg_lane **lane);
	int (*lane_destroy)(struct rdmsg_lane *lane);
	int (*qp_create)(struct rdmsg_lane *lane, const struct rdmsg_qp_conf *conf,
			 struct rdmsg_qp **qp);
	/* One step, with the latest path of the QP's cm_id. ERR takes none. */
	int (*qp_modify)(struct rdmsg_qp *qp, enum rdmsg_qp_state state,
			 const struct rdmsg_route *path);
	/* For error reports. The peer's number is 0 before RTR. */
	int (*qp_query)(struct rdmsg_qp *qp, enum rdmsg_qp_state *state, uint32_t *peer_qp_num);
	int (*qp_destroy)(struct rdmsg_qp *qp);
};

/* post_small() by way of post_send(), for any device with two SGEs and the inline room. */
int rdmsg_post_small(struct rdmsg_qp *qp, uint64_t wr_id, rdmsg_prefix prefix, const void *bytes,
		     uint32_t length);

const char *rdmsg_wc_status_name(unsigned int status);
const char *rdmsg_opcode_name(unsigned int opcode);
const char *rdmsg_qp_state_name(unsigned int state);

#endif
