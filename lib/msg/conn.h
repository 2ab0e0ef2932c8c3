/* SPDX-License-Identifier: BSD-3-Clause */
/* One connection's state. Running counts wrap, and start at WIRE_COUNT_START. */
#ifndef RDMSG_MSG_CONN_H
#define RDMSG_MSG_CONN_H

#include "dev/dev.h"
#include "msg/plan.h"
#include "msg/wire.h"
#include "util/list.h"

/* In the order of a connection's life. Those named TO_ wait their turn for a slow step. */
enum conn_state {
	CONN_FREE,
	CONN_TO_RESOLVE,
	CONN_RESOLVING, /* the control thread looks for a route */
	CONN_REQUESTED, /* the application has yet to answer */
	CONN_TO_CREATE,
	CONN_TO_INIT,
	CONN_CONNECTING, /* the hello is out */
	CONN_TO_RTR,
	CONN_TO_RTS,
	CONN_ACCEPTED, /* the welcome is out; the peer's confirmation or its data completes it */
	CONN_ESTABLISHED,
	CONN_LINGERING, /* it has failed, but its last frames, or the cause, may yet be polled */
	CONN_FAREWELL, /* it tells a resumable peer not to wait for it */
	CONN_TO_ERR,
	CONN_DRAINING, /* the QP flushes */
	CONN_RETIRED, /* on the epoch list */
	CONN_TO_DESTROY,
	CONN_WAITING, /* it has no QP, and will get another */
	CONN_CLOSED, /* only its messages and events are left to take */
};

/* What a send queue entry holds until it completes. The device reads the header from here. */
struct send_slot {
	struct wire_header header;
	struct rte_mbuf *buffer; /* the engine's own, if the frame was copied */
	uint32_t release_to; /* messages before this one are wholly sent */
	uint32_t op_bytes; /* of a read or a write */
};

/* What the device reads of one connection, but for a ring of slots on loan. */
struct conn_frames {
	struct send_slot slots[OWN_SLOTS];
	struct wire_control control;
} __rte_cache_aligned;

/* Why messages that have been sent cannot be freed yet. */
enum hold {
	HOLD_FOR_DEVICE = 1 << 0, /* a slot before pinned_to points into one */
	HOLD_FOR_REPLAY = 1 << 1, /* until the peer has taken them */
};

/*
 *   slots:  tail <= outstanding < head
 */
struct send_queue {
	struct send_slot *slots;
	uint64_t wr_base; /* a wr_id without its index; 0 with no QP */
	uint32_t slot_mask;
	uint32_t size; /* how many of the slots may be outstanding */
	uint32_t head;
	uint32_t tail;
	uint32_t signalled_to; /* no slot from here on will complete by itself */
	uint32_t pinned_to;
	uint32_t released_to; /* the device is done with the messages before this one */
	uint32_t depth; /* for data; 0 while nothing may be posted */
	uint32_t read_to; /* while `reading`: a slot before this one is a READ */
	uint32_t op_bytes; /* outstanding */
	uint32_t control_at;
	uint32_t data_sends; /* outstanding, and charged to the worker's budget */
	uint32_t buffers;
	bool on_loan; /* the slots are a ring of the worker's */
	bool awaited; /* a signalled send is outstanding */
	uint8_t holds;
	bool reading;
	bool failed; /* a send has */
	bool control_busy;
	bool control_due;
};

/*
 *   ring:   tail <= sent, but the device may still read them < next <= to be sent < head
 */
struct conn_tx {
	struct rte_mbuf **ring;
	uint32_t head;
	uint32_t next;
	uint32_t tail;
	uint32_t mbufs; /* segments of the messages in the ring */
	uint32_t limit; /* credits given */
	uint32_t spent; /* credits used, set aside for the open message, or given back */
	uint32_t taken; /* by the peer's application */
	uint32_t max_message;
	uint32_t fragment_size;
	uint16_t peer_tag;
	uint8_t stall;
	bool open; /* rdmsg_tx_burst() takes messages */
	uint64_t accepted;
	uint64_t bytes; /* of those */
	uint64_t spoke_ns;

	/* The message at `next`, once it is open: paid for or granted, and part sent. */
	const struct rte_mbuf *segment;
	uint32_t segment_offset;
	uint32_t left;
	uint8_t frame_type; /* of its next fragment */
	bool granted;

	bool asking;
	bool owes_writable;
	bool finishing;
	bool finish_sent;
	bool finish_acked;
	uint32_t writable_at; /* mbufs */
	uint32_t peer_window;
	uint32_t returned;
	uint32_t asks;
	uint32_t ask_length;
	uint32_t grants;
	uint64_t stall_since_ns;
	uint32_t progress_at_visit;
	bool lacks_copies; /* with copy=always: the last message was refused for want of mbufs */
	uint64_t lacks_copies_since_ns;
};

/*
 *   first <= DONE waits <= unfinished <= wholly posted <= unposted <= ... <= last
 */
struct conn_ops {
	struct op *unposted;
	struct op *unfinished;
	struct op *first;
	struct op *last;
	uint64_t confirmed; /* bytes of the first unfinished one that are known to have moved */
	uint32_t count;
	uint32_t successes; /* of their work requests */
	bool owes_writable;
};

struct conn_resume {
	bool agreed;
	bool interrupted; /* from losing a QP until the next is established */
	bool over; /* the peer has said farewell, or patience has run out */
	bool seen_sent; /* FINISH_SEEN, from this end and from the peer */
	bool peer_has_seen;
	bool keep_address; /* for the first attempt, unless it is the way there that failed */
	bool sent_part; /* of a message or an operation, on the QP that was lost */
	bool unjudged; /* whether that QP got anything through */
	uint32_t fruitless_qps; /* in a row */
	uint32_t arrived; /* these two: as of the QP before */
	uint32_t op_successes;
	uint64_t fruitless_since_ns;
	uint32_t cause;
	uint64_t since_ns;
	uint64_t give_up_ns;
	uint64_t backoff_ns;
	struct wire_ticket ticket;
};

/* An SRQ, or a QP's own receive queue. Credits are given only while posted >= promised. */
struct recv_queue {
	struct conn *owner; /* NULL for the SRQ */
	uint32_t posted;
	uint32_t promised; /* the credits that peers hold, and a reserve for control frames */
};

/*
 *   credits:  spent <= told_limit <= limit,   and held + (limit - spent) tends to window
 */
struct conn_rx {
	struct rte_mbuf *first; /* frames for the application, linked through the dynamic field */
	struct rte_mbuf *last;
	struct recv_queue *queue;
	uint32_t spent;
	uint32_t limit;
	uint32_t told_limit;
	uint32_t held; /* credits of what has arrived and was not yet taken */
	uint32_t window;
	int32_t update_at; /* four times the credits owed at which taking a message calls for an
			      update */
	uint32_t arrived; /* whole messages */
	uint32_t taken;
	uint32_t told_taken;
	uint64_t received;
	uint64_t bytes; /* of those */
	uint64_t heard_ns;
	uint16_t tag;
	uint16_t batch_index; /* how far a batch at the front has been unpacked */
	uint16_t batch_offset;
	bool announced; /* the application has seen CONNECTED */
	bool paused;

	struct rte_mbuf *partial; /* a message that lacks `left` bytes */
	struct rte_mbuf *partial_last;
	uint32_t left;
	bool partial_granted;
	bool packs; /* the granted message has more fragments than mbufs */
	uint32_t progress_mark; /* `left` must fall to this before the deadline is renewed */
	uint64_t progress_ns;

	uint32_t charge; /* what it draws from the worker's budget */
	uint32_t returned;
	uint32_t spent_at_visit;
	uint64_t active_ns;
	bool busy;
	bool starved; /* the pool could not back its credits */
	bool peer_finished;
	bool finish_taken; /* FINISHED was raised */
	bool finish_ack_sent;

	uint32_t asks;
	uint32_t grants;
	uint32_t ask_length; /* of the message that the latest ask is for */
	uint32_t grant_size; /* mbufs of the grant that is unused or being received */
	uint32_t grant_left; /* of those, the ones still set aside */
	uint32_t granted; /* mbufs of all its grants, until their messages are taken */
	uint32_t borrowed; /* of those, from the reserve */
	uint64_t stall_since_ns;
	struct recv_queue own_queue;
};

/* What only set-up and queries need. */
struct conn_setup {
	struct rdmsg_route path;
	struct rdmsg_listener *listener;
	uint64_t peer_incarnation;
	uint32_t link;
	uint32_t link_serial;
	uint16_t peer_worker;
	bool dialled;
	bool linked; /* the control thread has a link to release */
	bool answered;
	bool peer_resumes;
	bool peer_packs;
	uint32_t reject_code;
	uint8_t data_length;
	uint8_t peer_data_length;
	uint8_t data[RDMSG_PRIVATE_DATA_MAX];
	uint8_t peer_data[RDMSG_PRIVATE_DATA_MAX];
	char local[RDMSG_ADDRESS_SIZE];
	char peer[RDMSG_ADDRESS_SIZE];
	uint8_t credits; /* that the handshake gives */
	uint8_t address_count;
	uint8_t address_index;
	uint8_t met_at; /* the index at which the peer last answered */
	char (*addresses)[RDMSG_ADDRESS_SIZE]; /* of a dial; allocated */
};

/* How far each of the worker's CQs has been consumed. See teardown.c. */
struct epoch {
	uint64_t send;
	uint64_t recv;
};

struct conn {
	rdmsg_conn_t handle;
	struct rdmsg_qp *qp;
	struct conn *next_by_qp;
	uint32_t qp_num;
	uint8_t state;
	uint16_t events; /* a bit for each type that waits; the lowest is reported first */
	uint8_t qp_state; /* the furthest that it got before ERR */
	bool last_wqe_seen;
	bool dozing; /* it is idle, and is seldom visited */
	struct conn_tx tx;
	struct send_queue sq;
	struct conn_ops ops;
	struct conn_rx rx;

	struct list rx_link; /* has messages to hand out */
	struct list tx_link; /* has more to send than one turn allowed */
	struct list credit_link;
	struct list grant_link;
	struct list short_grant_link;
	struct list event_link;
	struct list timer_link;
	struct list step_link; /* the free list, the slow list or the epoch list */

	uint64_t user;
	uint64_t qp_tag; /* like a handle, and new for each QP */
	uint64_t keepalive_ns;
	uint64_t deadline_ns;
	uint64_t visit_tick;
	struct epoch epoch;
	uint64_t retired_ns;
	uint64_t noted_ns; /* these two: the latest in its history */
	uint8_t noted_stall;
	uint32_t reason;
	uint32_t code;
	bool hidden; /* the application never heard of it, so it gets no events */
	bool was_established;
	bool goes_on; /* teardown is to end in WAITING */
	bool said_farewell;
	bool quarantined;
	bool flushed;
	uint32_t lost_buffers; /* of the SRQ, taken by completions that did not say which */
	bool peer_disconnected;
	struct conn_resume resume;
	struct conn_setup setup;
} __rte_cache_aligned;

/* What a connection is waiting for, and has been for how long. */
struct stall {
	uint8_t cause;
	uint64_t ns;
};

/* As far as its present QP goes. */
static inline bool
conn_has_ended(const struct conn *c)
{
	return c->state >= CONN_FAREWELL;
}

static inline bool
conn_is_connecting(const struct conn *c)
{
	return !c->was_established && (!conn_has_ended(c) || c->goes_on);
}

#endif
