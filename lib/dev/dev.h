/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The device contract: reliable-connected queue pairs as verbs defines them, in bursts.
 *
 * Objects, and who may touch them
 *
 *   device  One per engine. Opened and closed while nothing else uses it.
 *   mr      A registered range. Any thread may register or deregister one, at any time.
 *   lane    One worker's send CQ, receive CQ and SRQ. It and its QPs are used by one thread at a
 *           time, so a driver needs no lock. Several lanes of a device run at once.
 *   cm_id   A listener, or one end of a connection's set-up. The control thread's alone, as is
 *           next_event(). It never refers to a QP: only plain values pass between the two.
 *
 * A driver embeds each base structure at the start of its own. Calls return 0 or -errno. One that
 * fails off the data path leaves a sentence with rdmsg_fail(). A driver starts no thread, opens
 * every descriptor close-on-exec, and takes time and randomness from dev->env or lane->now_ns.
 *
 * Setting up a connection
 *
 *   dialler                                   listener
 *   cm_resolve    -> RESOLVED (path)          cm_listen
 *   qp_create, qp_modify INIT
 *   cm_connect (endpoint, data)          -->  REQUEST (new id, path, data)
 *                                             qp_create, qp_modify INIT, RTR, RTS
 *   RESPONSE (path, data) or REJECTED    <--  cm_accept (endpoint, data) or cm_reject
 *   qp_modify RTR, RTS
 *   cm_establish                         -->  ESTABLISHED, which data may overtake
 *   cm_release                           -->  DISCONNECTED, which may overtake data
 *
 * Either id can be released at any step, and the other end then gets REJECTED, UNREACHABLE or
 * DISCONNECTED, as it does when the peer's process dies. No connection event moves a QP, and a QP
 * keeps working after its id is released.
 *
 * Completions
 *
 * - A QP's sends complete in order. A signalled one also stands for the unsignalled before it, and
 *   only polling it frees their places in the send queue.
 * - A SEND's success says that its buffers are free and that the peer will find the message, even
 *   if this QP is destroyed now. It does not say that a receive buffer was there for it yet.
 * - A WRITE's success says that the data is in place. A SEND posted after a WRITE arrives after it.
 * - A SEND waits for ever for a receive buffer, with everything behind it. An SRQ's buffers are
 *   used in any order, a QP's own in the order posted.
 * - An error completion moves the QP to ERR. In ERR every outstanding send gives a FLUSH
 *   completion, signalled or not, and so does any posted later, provided that the QP reached RTS.
 * - A receive that is posted in ERR may never complete. An SRQ buffer that a message has half
 * filled is flushed in ERR, but may be lost if its QP is destroyed without that.
 * - Of an error completion only wr_id, status, qp_num and vendor_err are defined.
 * - A CQ may keep completions of a destroyed QP, and polling those may crash the device's library.
 */
#ifndef RDMSG_DEV_H
#define RDMSG_DEV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_bitops.h>
#include <rte_common.h>

#include "dev/address.h"
#include "dev/error.h"
#include "dev/option.h"

#define RDMSG_DEV_MAX_SGE 16 /* no device reports more than this */
#define RDMSG_CM_CONNECT_DATA 56 /* private data of a connect */
#define RDMSG_CM_REPLY_DATA 128 /* private data of an accept or a reject */

struct rte_mbuf;

/* Both functions may be called from any thread. */
struct rdmsg_dev_env {
	uint64_t (*now_ns)(void *arg);
	uint64_t (*random)(void *arg);
	void *arg;
	/*
	 * How long the caller bears with a silent peer, or 0. A device should retry several times
	 * within it, and for longer if it can.
	 */
	uint64_t timeout_ns;
};

struct rdmsg_dev_caps {
	uint32_t max_qps;
	uint32_t max_cqe;
	uint32_t max_qp_wr; /* of one send or receive queue */
	uint32_t max_srq_wr; /* 0: no SRQ, so every QP needs a receive queue */
	uint32_t max_sge; /* of any send work request, inline ones too; at least 1 */
	uint32_t max_inline; /* bytes; may be 0 */
	uint32_t max_transfer; /* bytes of one work request; at least 1 MiB */
	bool needs_lkey; /* false: any local memory will do, and lkeys are ignored */
	bool last_wqe_event; /* a QP on an SRQ is known to raise LAST_WQE after RTR, then ERR */
	bool flushes_receives; /* a QP's own receives are known to complete in ERR */
};

struct rdmsg_dev_counter {
	const char *name;
	const char *help;
};

struct rdmsg_dev {
	const struct rdmsg_dev_ops *ops;
	struct rdmsg_dev_caps caps;
	struct rdmsg_dev_env env;
	char name[64]; /* for logs: "mlx5_0" */
	int event_fd; /* readable when next_event() has work, its timers' too; or -1 */
	const struct rdmsg_dev_counter *counters; /* what lane->counters holds */
	unsigned int counter_count;
};

enum rdmsg_access {
	RDMSG_ACCESS_LOCAL_WRITE = 1 << 0, /* without it, read-only memory can be registered */
	RDMSG_ACCESS_REMOTE_READ = 1 << 1,
	RDMSG_ACCESS_REMOTE_WRITE = 1 << 2, /* needs LOCAL_WRITE */
};

struct rdmsg_mr {
	uint32_t lkey; /* of no use if the range has remote access */
	uint32_t rkey; /* may be that of an earlier registration */
	/* What peers call the first byte. It is random, so that an earlier key misses the range. */
	uint64_t remote_addr;
};

/* All of a memfd, sealed so that whoever gets the descriptor can only read it. */
struct rdmsg_share {
	void *addr;
	size_t length;
	int fd;
};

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

/* What the connection manager must know of a QP, as plain values. */
struct rdmsg_endpoint {
	uint32_t qp_num; /* never 0, unique in its lane, and free for reuse once destroyed */
	uint32_t driver_data[7]; /* the last three are for drivers that wrap */
};

struct rdmsg_qp {
	struct rdmsg_lane *lane;
	struct rdmsg_endpoint endpoint;
};

/* What a QP must know of its peer. A copy is good until its cm_id is released. */
struct rdmsg_path {
	uint64_t driver_data[16];
	/* The caller's to set before RTS: the peer's env.timeout_ns, or less; 0 if unknown. */
	uint64_t peer_timeout_ns;
};

/* Laid out as struct ibv_sge. The length is never 0. */
struct rdmsg_sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

enum rdmsg_opcode {
	RDMSG_OP_SEND,
	RDMSG_OP_WRITE,
	RDMSG_OP_READ,
	RDMSG_OP_RECV,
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

typedef uint32_t rdmsg_prefix __attribute__((vector_size(16)));

struct rdmsg_recv_wr {
	uint64_t wr_id;
	struct rdmsg_sge sge;
};

enum rdmsg_wc_status {
	RDMSG_WC_SUCCESS,
	RDMSG_WC_FLUSH,
	RDMSG_WC_LOCAL_LENGTH, /* the message did not fit the receive buffer */
	RDMSG_WC_LOCAL_PROTECTION, /* a wrong lkey */
	RDMSG_WC_REMOTE_ACCESS, /* a wrong rkey, range or permission; no byte has changed */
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

struct rdmsg_cm_id {
	struct rdmsg_dev *dev;
	void *owner; /* the caller's own; NULL in a new id */
};

enum rdmsg_dev_event_type {
	/* Of a cm_id. The last three can repeat, in any order. */
	RDMSG_DEV_RESOLVED,
	RDMSG_DEV_REQUEST,
	RDMSG_DEV_RESPONSE,
	RDMSG_DEV_ESTABLISHED,
	RDMSG_DEV_REJECTED, /* by cm_reject(), with its data; with none if nobody listens */
	RDMSG_DEV_UNREACHABLE, /* set-up failed: see error and detail */
	RDMSG_DEV_DISCONNECTED,
	/* Of a QP, named by its tag. */
	RDMSG_DEV_QP_FATAL,
	RDMSG_DEV_LAST_WQE,
	/* Of a lane, named by its tag: a CQ or the SRQ is dead. */
	RDMSG_DEV_LANE_FATAL,
	/* Of the device. Only the first ends anything. */
	RDMSG_DEV_DEVICE_FATAL,
	RDMSG_DEV_PORT_DOWN,
	RDMSG_DEV_PORT_UP,
	RDMSG_DEV_ADDRESS_CHANGE,
};

/* A copy of an event that has been acknowledged already. */
struct rdmsg_dev_event {
	enum rdmsg_dev_event_type type;
	int error; /* a positive errno, or 0 */
	uint64_t tag;
	struct rdmsg_cm_id *id; /* after a REQUEST the caller must release it */
	struct rdmsg_cm_id *listener; /* REQUEST */
	struct rdmsg_path path; /* RESOLVED, REQUEST, RESPONSE */
	char local[RDMSG_ADDRESS_SIZE]; /* both: RESOLVED, REQUEST, RESPONSE */
	char peer[RDMSG_ADDRESS_SIZE];
	uint8_t data_length; /* the data may have been padded with zeros */
	uint8_t data[RDMSG_CM_REPLY_DATA];
	char detail[200]; /* a failure's cause and remedy, where the type does not say it all */
};

struct rdmsg_dev_ops {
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
	int (*mr_register)(struct rdmsg_dev *dev, void *addr, size_t length, unsigned int access,
			   struct rdmsg_mr **mr);
	/* Once it has returned 0, no peer touches the range. */
	int (*mr_deregister)(struct rdmsg_dev *dev, struct rdmsg_mr *mr);
	/*
	 * Lets the device give the descriptor to any peer that is sent data from the share, until
	 * the share is removed, which no outstanding request may use by then. One thread at a time,
	 * while lanes run. Both are NULL for a device that has no use for it.
	 */
	void (*share_add)(struct rdmsg_dev *dev, const struct rdmsg_share *share);
	void (*share_remove)(struct rdmsg_dev *dev, const struct rdmsg_share *share);
	int (*lane_create)(struct rdmsg_dev *dev, const struct rdmsg_lane_conf *conf,
			   struct rdmsg_lane **lane);
	int (*lane_destroy)(struct rdmsg_lane *lane);
	int (*qp_create)(struct rdmsg_lane *lane, const struct rdmsg_qp_conf *conf,
			 struct rdmsg_qp **qp);
	/* One step, with the latest path of the QP's cm_id. ERR takes none. */
	int (*qp_modify)(struct rdmsg_qp *qp, enum rdmsg_qp_state state,
			 const struct rdmsg_path *path);
	/* For error reports. The peer's number is 0 before RTR. */
	int (*qp_query)(struct rdmsg_qp *qp, enum rdmsg_qp_state *state, uint32_t *peer_qp_num);
	int (*qp_destroy)(struct rdmsg_qp *qp);

	/* Any thread: checks an address as a person typed it and writes its canonical form. */
	int (*address_parse)(const struct rdmsg_dev *dev, const char *text, bool listening,
			     char canonical[RDMSG_ADDRESS_SIZE]);

	/* The control thread's calls. None waits for a peer, and addresses are canonical. */
	int (*cm_listen)(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id,
			 char bound[RDMSG_ADDRESS_SIZE]);
	int (*cm_resolve)(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id);
	int (*cm_connect)(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint,
			  const void *data, size_t length);
	int (*cm_accept)(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint,
			 const void *data, size_t length);
	int (*cm_reject)(struct rdmsg_cm_id *id, const void *data, size_t length);
	int (*cm_establish)(struct rdmsg_cm_id *id);
	/* Disconnects if need be. No later event names the id. A listener's children live on. */
	void (*cm_release)(struct rdmsg_cm_id *id);
	/* Returns 1 with an event, or 0 if there is none now. */
	int (*next_event)(struct rdmsg_dev *dev, struct rdmsg_dev_event *event);

	void (*close)(struct rdmsg_dev *dev);
};

struct rdmsg_driver {
	const char *name;
	const char *summary;
	struct rdmsg_option_table options;
	/*
	 * A driver has one of these two. Both get their options parsed, which stay in place until
	 * close(). One that wraps is put around the named driver whenever any of its options is
	 * given, and owns the inner device once it has returned 0.
	 */
	int (*open)(const void *options, const struct rdmsg_dev_env *env, struct rdmsg_dev **dev);
	int (*wrap)(const void *options, struct rdmsg_dev *inner, struct rdmsg_dev **dev);
	struct rdmsg_driver *next; /* the registry's */
};

void rdmsg_driver_register(struct rdmsg_driver *driver);

#define RDMSG_DRIVER_REGISTER(driver) \
	RTE_INIT(driver##_register) \
	{ \
		rdmsg_driver_register(&(driver)); \
	}

/* The head of the registry, which is sorted by name. */
const struct rdmsg_driver *rdmsg_drivers(void);
const struct rdmsg_driver *rdmsg_driver_find(const char *name);

/* The processor's counter, and the kernel's random numbers. EAL must have started. */
struct rdmsg_dev_env rdmsg_dev_env_real(void);

/* post_small() by way of post_send(), for any device with two SGEs and the inline room. */
int rdmsg_post_small(struct rdmsg_qp *qp, uint64_t wr_id, rdmsg_prefix prefix, const void *bytes,
		     uint32_t length);

const char *rdmsg_wc_status_name(unsigned int status);
const char *rdmsg_opcode_name(unsigned int opcode);
const char *rdmsg_qp_state_name(unsigned int state);

/* Adds to a counter that one thread writes and any may read. It is a plain load and store. */
static inline void
rdmsg_count(uint64_t *counter, uint64_t n)
{
	__atomic_store_n(counter, *counter + n, __ATOMIC_RELAXED);
}

#endif
