/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connection: what the application holds. It has one path at a time, and may outlive it.
 *
 * Each part is written by the one file that it names. Counts of messages wrap, as the path's do.
 */
#ifndef RDMSG_MSG_CONN_H
#define RDMSG_MSG_CONN_H

#include "path/path.h"

/* In the order of a connection's life. */
enum conn_state {
	CONN_FREE,
	CONN_DIALLING, /* it waits its turn to ask for a route */
	CONN_RESOLVING,
	CONN_REQUESTED, /* the application has yet to answer */
	CONN_OPENING,
	CONN_CONNECTING, /* the hello is out */
	CONN_JOINING,
	CONN_ACCEPTED, /* the welcome is out; the peer's confirmation or its data completes it */
	CONN_ESTABLISHED,
	CONN_FAILING, /* as its path is */
	CONN_CLOSING, /* its path is on the way to IDLE */
	CONN_WAITING, /* for another path */
	CONN_CLOSED, /* only its messages and events are left to take */
};

/* data/tx.c.   ring:  tail <= sent, and still needed < path->sent <= to be sent < head */
struct conn_tx {
	uint32_t head;
	uint32_t tail;
	uint32_t mbufs; /* segments of the messages in the ring */
	bool open; /* rdmsg_tx_burst() takes messages */
	bool may_skip_ring; /* it is open, and need not keep or copy what it is given */
	bool owes_writable;
	bool lacks_copies; /* with copy=always: the last message was refused for want of mbufs */
	uint64_t accepted;
	uint64_t bytes; /* of those */
	struct rte_mbuf **ring;
	uint32_t writable_at; /* mbufs */
	uint64_t lacks_copies_ns;
};

/* data/rx.c */
struct conn_rx {
	uint64_t received;
	uint64_t bytes; /* of those */
	struct rte_mbuf *returned; /* by rdmsg_pause_at(), linked through the dynamic field */
	struct rte_mbuf *uncounted; /* the first of those that has never been handed out */
	uint32_t returned_mbufs;
	uint64_t paused_ns;
	bool announced; /* the application has seen CONNECTED */
	bool discarding;
	bool discarded; /* anything */
};

/* A read or a write. It waits in its connection, at its place among the messages. */
struct op {
	struct op *next;
	uint64_t cookie;
	uint64_t remote_addr;
	uint64_t key_addr;
	uint64_t length;
	uint64_t posted; /* bytes */
	size_t iov_offset; /* these two: where posting goes on */
	uint32_t iov_index;
	uint32_t iov_count;
	uint32_t rkey;
	uint32_t position; /* it follows the messages before this one */
	uint8_t opcode;
	uint8_t pin_stripe;
	bool started; /* on any path */
	int status;
	/* The rest stays with the record. */
	struct rdmsg_iov *long_iov; /* from malloc() */
	uint32_t long_iov_size;
	struct rdmsg_iov short_iov[RDMSG_IOV_COPIED];
};

/* data/op.c.   first <= DONE waits < unfinished <= wholly posted < unposted <= ... <= last */
struct conn_ops {
	struct op *unposted;
	struct op *unfinished;
	struct op *first;
	struct op *last;
	uint64_t base; /* path->transferred, as of the start of the first unfinished one */
	uint32_t count;
	bool owes_writable;
};

/* conn/event.c */
struct conn_events {
	struct list link;
	uint16_t waiting; /* a bit for each type */
};

/* conn/timer.c */
struct conn_timer {
	bool idle; /* it is seldom visited */
	struct wheel_timer visit;
	uint64_t deadline_ns;
	uint64_t active_ns;
	uint32_t progress; /* as of the last visit */
};

/* conn/silence.c: as of the last visit. */
struct conn_silence {
	uint64_t visited_ns; /* on the clock tick_ns */
	uint64_t heard_ns; /* the path's */
	uint64_t for_timeout_ns; /* these two: the silence that counts towards each */
	uint64_t for_quiet_ns;
	bool is_quiet;
};

/* close/finish.c */
struct conn_finish {
	bool wanted; /* by this end */
	bool acked;
	bool peer_noted;
	bool taken; /* the peer's; FINISHED was raised */
};

/* close/close.c */
struct conn_close {
	uint32_t reason;
	uint32_t code;
	uint32_t reject_code;
	bool will_reconnect; /* from FAILING to WAITING */
	bool drained;
	uint16_t quarantined; /* a bit for each device that may yet touch its buffers */
	bool logged; /* as a failure */
	bool is_redial; /* after a dial whose failure was logged */
	bool hidden; /* the application never heard of it, so it gets no events */
};

/* resume/resume.c */
struct conn_resume {
	bool agreed;
	bool interrupted; /* from losing a path until the next is established */
	bool gave_up;
	bool keep_address; /* for the first attempt, unless it is the way there that failed */
	bool sent_part; /* of a message or an operation, on the path that was lost */
	bool progress_check_pending; /* whether that path got anything through */
	uint8_t refusals; /* over keys, since it was last up */
	uint32_t rewound; /* messages that the next path is to send again */
	uint32_t fruitless_paths; /* in a row */
	uint32_t arrived; /* these two: as of the path before */
	uint64_t transferred;
	uint64_t fruitless_since_ns;
	uint32_t cause;
	uint64_t since_ns;
	uint64_t give_up_ns;
	uint64_t backoff_ns;
	struct wire_ticket ticket;

	uint8_t address_count; /* of a dial */
	uint8_t dialled_count; /* the rest are those that the peer has named */
	uint8_t address_index;
	uint8_t met_at; /* the index at which the peer last answered */
	char (*addresses)[RDMSG_ADDRESS_SIZE]; /* from malloc() */
};

/* control/mailbox.c: its place on the control thread. */
struct conn_cm {
	uint32_t slot;
	uint32_t serial;
	bool bound;
};

/* setup/handshake.c */
struct conn_setup {
	bool dialled;
	bool answered;
	bool was_established;
	bool peer_resumes;
	bool peer_packs;
	bool peer_heeds_quiet;
	bool is_encrypted; /* these two: of its latest path */
	uint8_t psk;
	uint16_t asked_worker; /* by a dial, or 0 */
	uint16_t peer_worker; /* the one that answered it */
	uint64_t peer_incarnation;
	struct rdmsg_listener *listener;
	struct rdmsg_route route;
	uint8_t data_length;
	uint8_t peer_data_length;
	uint8_t data[RDMSG_PRIVATE_DATA_MAX];
	uint8_t peer_data[RDMSG_PRIVATE_DATA_MAX];
	char local[RDMSG_ADDRESS_SIZE];
	char peer[RDMSG_ADDRESS_SIZE];
};

/* watch/history.c: the latest in its history. */
struct conn_noted {
	uint64_t at_ns;
	uint8_t stall;
	uint8_t errors;
	bool stall_logged;
};

/* setup/probe.c. A probe is a connection of the engine's own, that only finishes. */
struct conn_probe {
	bool is_probe;
	uint8_t kind;
	bool has_verdict;
	uint16_t worker; /* the peer's that it asks for, or 0 */
	uint64_t health_key; /* a dialler's */
	uint64_t incarnation; /* that it expects, or 0 */
	uint64_t since_ns;
};

struct conn {
	/* conn/slot.c */
	rdmsg_conn_t handle;
	struct path *path;
	uint64_t user;
	uint8_t state;

	struct conn_tx tx;
	struct conn_ops ops;
	struct conn_rx rx;
	struct conn_timer timer;
	struct conn_silence silence;
	struct conn_finish finish;
	struct conn_events events;
	struct conn_close close;
	struct conn_noted noted;
	struct conn_resume resume;
	struct conn_cm cm;
	struct conn_setup setup;
	struct conn_probe probe;
	/* conn/path.c: the last path, kept for its messages while another is tried. */
	struct path *parked;
	struct list free_link;
} __rte_cache_aligned;

/*
 * setup/choice.c: how a connection comes by its device, in an engine with several. A dialler goes
 * through its candidates, each an address and a device, in rounds.
 */
struct conn_choice {
	/* Telemetry reads these two. */
	uint8_t device_plus_one; /* that it was last established on */
	uint8_t why[RDMSG_MAX_DEVICES]; /* a reason for each device that it passed over */

	uint8_t told_plus_one; /* the device of its last PATH event */
	bool is_trying; /* a candidate was picked, and its outcome is yet to be noted */
	bool is_proven; /* that one: the listener is known to be reached that way */
	bool has_expired; /* that one, though it was proven */
	bool has_worked; /* that one */
	bool is_exhausted; /* the round is over */
	bool is_first_round;
	uint8_t address, device; /* that one */
	uint8_t tier; /* that it waits for */
	uint8_t failure; /* the most telling reason of the round */
	uint16_t tried[RDMSG_DIAL_ADDRESSES_MAX]; /* these two: a bit for each device */
	uint16_t unproven[RDMSG_DIAL_ADDRESSES_MAX];
	uint64_t round_ns; /* since when, on the clock now_ns */
	uint64_t waiting_ns; /* likewise, on polled_ns */
};

/* What a connection is waiting for, and has been for how long. */
struct stall {
	uint8_t cause;
	uint64_t ns;
};

static inline struct conn *
conn_of_path(const struct path *path)
{
	return path->owner;
}

/* As far as its present path goes. */
static inline bool
conn_has_ended(const struct conn *c)
{
	return c->state >= CONN_CLOSING;
}

static inline bool
conn_has_ended_for_good(const struct conn *c)
{
	return conn_has_ended(c) && !c->close.will_reconnect;
}

static inline bool
conn_is_connecting(const struct conn *c)
{
	return !c->setup.was_established && !conn_has_ended_for_good(c);
}

static inline bool
conn_has_messages(const struct conn *c)
{
	return c->path->unread || c->rx.returned != NULL;
}

static inline uint64_t
conn_delivered(const struct conn *c)
{
	return c->tx.accepted - (c->tx.head - c->path->peer_taken);
}

#endif
