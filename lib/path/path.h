/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The transport contract: reliable, ordered messages to one peer, in bursts of mbufs.
 *
 * A *path* is one way to a peer. A *group* is one worker's paths on one device, which are polled
 * together. Both belong to the worker's thread, so a transport needs no lock. It embeds each at the
 * start of its own structure.
 *
 * The connection above owns the messages that it sends, and decides when to open and stop a path.
 * A transport frames, controls the flow, and says what became of it all. It never calls up: it
 * changes the fields below, and puts the path on one of the worker's lists.
 *
 *   attach -> IDLE -open-> OPEN -join-> JOINED -start-> UP -> FAILING -> FAILED
 *               ^                                                          | stop, in any state
 *               +--close-- DRAINED <- SILENT <-close- STOPPING <-----------+
 *
 * A path can be opened again, and its counts of messages then go on. What it has received stays
 * readable in every state, but a transport may drop that when it joins again: `arrived` is what it
 * will keep, as of open().
 */
#ifndef RDMSG_PATH_PATH_H
#define RDMSG_PATH_PATH_H

#include <rdmsg.h>

#include "path/context.h"
#include "path/wire.h"

enum path_state {
	PATH_IDLE, /* it holds nothing of the device's, and nothing of the connection's */
	PATH_OPENING,
	PATH_OPEN, /* its end of the handshake is known */
	PATH_JOINED, /* it receives, and comes up by itself when the peer sends */
	PATH_UP,
	PATH_FAILING, /* it has a fault, and collects the peer's last words, or a better cause */
	PATH_FAILED, /* it waits to be stopped */
	PATH_STOPPING, /* it may be saying farewell */
	PATH_SILENT, /* nothing more goes to the peer, so the cm_id may be released */
	PATH_DRAINED, /* only its last close() is left */
};

/* What an end says of its connection. The first three are the wire's. */
enum path_flag {
	PATH_FINISH = WIRE_FINISH,
	PATH_FINISH_ACK = WIRE_FINISH_ACK,
	PATH_FINISH_SEEN = WIRE_FINISH_SEEN,
	PATH_FAREWELL = 1 << 3, /* it has closed for good; only ever among peer_flags */
};

/* What the handshake settled. The connection fills it in before join(). */
struct path_terms {
	uint32_t max_message;
	uint32_t fragment_size;
	uint16_t peer_tag;
	uint8_t peer_credits;
	bool resumable; /* the peer keeps each message until it hears that it was taken */
	bool peer_translates; /* its keys are not those of its device on this path, so ask it */
	bool carries_stream; /* another path is inside its messages, and ends with a farewell */
	bool is_finishing; /* that one has said FINISH */
	uint64_t keepalive_ns;
	uint64_t timeout_ns; /* these two: this end's limits on the peer's silence */
	uint64_t quiet_ns;
	uint64_t peer_limit_ns; /* the peer's timeout, or twice its quiet time if that is less */
	const char *peer; /* for logs */
	const struct rdmsg_route *route;
};

/* Counts of messages wrap, and start at WIRE_COUNT_START. */
struct path {
	const struct path_ops *ops;
	struct path_group *group;

	/* The connection's to write. */
	void *owner;
	rdmsg_conn_t handle; /* rx() puts it in each message */
	struct wheel_timer *timer;
	uint8_t flags;
	bool paused; /* the peer is to get no more room */
	bool rx_in_place; /* a message may be handed out where it lies */
	bool hidden; /* it is not to be listed as readable */
	bool timed_out; /* since open(): that is why it is stopped */
	struct path_terms terms;

	/* The transport's. */
	uint8_t state;
	bool was_up; /* since open() */
	bool unread; /* it has messages, or part of one, for rx() */
	bool rx_blocked; /* rx() cannot go on yet, and the transport will list it again */
	bool borrowing; /* it may yet read messages that it has sent: see path_released() */
	uint8_t peer_flags; /* FINISH comes after the messages before it have arrived */
	uint8_t flags_out; /* those that will reach the peer even if the path stops now */
	uint8_t stall; /* why tx() or transfer() stopped short; NONE if only its turn was over */
	bool starved; /* it cannot receive for want of mbufs */
	uint32_t sent; /* whole messages */
	uint32_t released;
	uint32_t peer_taken; /* of those sent, by the peer's application */
	uint32_t arrived;
	uint32_t taken; /* by rx() */
	uint64_t heard_ns; /* on the clock polled_ns */
	uint64_t transferred; /* bytes of reads and writes that have succeeded, in order */

	struct list readable_link;
	struct list writable_link;
	struct list changed_link;
	struct list slow_link;
	struct rx_wait rx_wait;
	uint64_t stall_ns; /* these two: since when */
	uint64_t starved_ns;

	uint8_t fault; /* a reason. It may change until FAILED, and to ACCESS_DENIED later too. */
	bool denied; /* the peer refused the transfer after those that succeeded */
	bool cut_short; /* it was stopped within a message */
	bool quarantined; /* it is IDLE, yet the device may touch what it was given until closed */
	uint8_t errors; /* a count that wraps, and the latest, for the history */
	uint8_t last_error;
	uint8_t credits; /* these three: this end's part of the handshake, from OPEN on */
	uint16_t tag;
	struct rdmsg_endpoint endpoint;
	uint32_t fault_code;

	void *wrappers[RDMSG_WRAPPERS]; /* theirs; attach() clears them */
};

struct path_group {
	const struct path_ops *ops;
	struct worker_ctx *ctx;
	struct rdmsg_dev *dev;
	struct path_group *next; /* the worker's: the next that it polls */
	uint64_t due_ns; /* while ctx->is_mixed, it may ask not to be polled before */
	unsigned int device; /* dev->index, which outlasts dev */
	uint32_t failure; /* a reason, once all of its paths must close */
	uint64_t lag_ns; /* what came within so long may still wait behind other paths' input */
	const uint64_t *counters; /* those that dev->counters names */
	void *wrappers[RDMSG_WRAPPERS];
};

#define PATH_TRANSFER_BYTES (128u * 1024)

/* The next part of a read or a write: 1 to PATH_TRANSFER_BYTES. */
struct path_transfer {
	enum rdmsg_opcode opcode;
	uint32_t rkey;
	uint64_t remote_addr;
	uint64_t key_addr; /* the remote address of the key's first byte */
	unsigned int count;
	struct rdmsg_sge pieces[RDMSG_DEV_MAX_SGE];
};

struct path_info {
	uint32_t tx_credits;
	uint32_t rx_window;
	uint32_t rx_held; /* mbufs */
};

/* What a worker's group takes. */
struct path_footprint {
	uint64_t rx_mbufs; /* beside one longest message */
	uint64_t tx_mbufs;
	uint64_t heap_bytes; /* of EAL's */
	uint64_t frame_bytes; /* of those, what is registered with the device */
	uint64_t queue_bytes; /* a NIC's own queues, by a ConnectX's entries */
};

struct path_ops {
	/* The data path does bounded work, and neither blocks nor allocates. */

	/* Returns whether anything came or completed. */
	bool (*poll)(struct path_group *group);
	/*
	 * Sends, while UP, what it can of n > 0 sound messages within the agreed limit. Returns how
	 * many went whole. It may have begun the next, which must then come first in the next call.
	 * After a stall it lists the path as writable when there is room.
	 */
	uint32_t (*tx)(struct path *path, struct rte_mbuf *const *msgs, uint32_t n);
	/*
	 * Copies and sends one message of one segment, if that is quick, or returns false. Called
	 * in any state, and only with no message or transfer outstanding.
	 */
	bool (*tx_one)(struct path *path, const struct rte_mbuf *msg);
	/*
	 * As rdmsg_tx_alloc(), in any state, from a pool that is not pinned. It returns NULL where
	 * an ordinary message would do as well. May be NULL.
	 */
	struct rte_mbuf *(*alloc)(struct path *path, struct rte_mempool *pool, uint32_t length);
	/* Hands out up to n > 0 whole messages, and adds their lengths to *bytes. */
	uint32_t (*rx)(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes);
	/*
	 * Starts the first so many bytes, while UP; 0 is a stall. A message that is sent later
	 * arrives after they have moved, and a write does not overtake a read.
	 */
	uint32_t (*transfer)(struct path *path, const struct path_transfer *transfer);
	/* The path's flags have changed, and the peer is to know at once. Any state. */
	void (*tell)(struct path *path);
	/* `paused` has changed, or the pool has room for the message that rx_wait is for. */
	void (*update_rx)(struct path *path);
	/*
	 * The path's timer, in any state: heartbeats and deadlines. The next call comes within
	 * period_ns. Returns whether it has nothing to do but heartbeats.
	 */
	bool (*visit)(struct path *path, uint64_t period_ns);
	/* Also brings peer_taken up to date. */
	void (*query)(struct path *path, struct path_info *info);
	/* As rdmsg_port_input(). May be NULL. */
	uint16_t (*port_input)(struct path_group *group, struct rte_mbuf **frames, uint16_t n);

	/* A path's life. */

	/* Resets path `index`, which is below max_conns, for a new connection. */
	struct path *(*attach)(struct path_group *group, uint32_t index);
	/*
	 * These three are slow steps, of which a poll takes one. The first two return 0, -errno
	 * with a sentence, or -EINPROGRESS. The transport lists the path as slow when it wants the
	 * next.
	 */
	int (*open)(struct path *path);
	int (*join)(struct path *path);
	void (*close)(struct path *path);
	void (*start)(struct path *path);
	/* The connection manager, or a wrapper, knows that the path is broken. UP or FAILING. */
	void (*fail)(struct path *path, enum rdmsg_reason reason, uint32_t code);
	/* In OPENING to FAILED. With `farewell`, it tries to have the peer see PATH_FAREWELL. */
	void (*stop)(struct path *path, bool farewell);
	/* Goes to IDLE now, after stop(), for a worker that will never poll again. */
	void (*close_now)(struct path *path);
	/* Drops what has arrived, after stop() or while IDLE. Comes before the next attach() too.
	 */
	void (*discard)(struct path *path);
	/* A device's event of type QP_FATAL or later. */
	void (*event)(struct path_group *group, enum rdmsg_dev_event_type type, uint64_t tag,
		      int error);

	/* Sleeping. */

	/* A descriptor for epoll, always the same; -ENOTSUP if there is none; or a failure. */
	int (*fd)(struct path_group *group);
	/*
	 * Has the descriptor become readable once the group needs a poll. Returns when it needs one
	 * at the latest, which is ctx->now_ns if it has work.
	 */
	uint64_t (*arm)(struct path_group *group);

	/* A group's life. */

	/* Lowers the limits to what the device can do. With no device, to what a good one can. */
	int (*fit)(const struct rdmsg_dev *dev, struct limits *limits);
	struct path_footprint (*footprint)(const struct limits *limits);
	/* After a failure, *group is NULL or is to be destroyed. The worker's pools are registered.
	 */
	int (*create)(struct rdmsg_dev *dev, struct worker_ctx *ctx, struct path_group **group);
	/* All paths are IDLE. If it fails, free() must wait until the device has been closed. */
	int (*destroy)(struct path_group *group);
	void (*free)(struct path_group *group);
	/* Names a path's last_error. Any thread. NULL if it never has one. */
	const char *(*error_name)(unsigned int error);
};

/* The transport of devices that have only queues, which lib/rc sets. */
extern const struct path_ops *queue_transport;

/* For create() and attach(). The structure is all zeros. Calls go through dev->transport. */
void path_group_init(struct path_group *group, struct rdmsg_dev *dev, struct worker_ctx *ctx);
void path_init(struct path *path, struct path_group *group);

/*
 * Gives an IDLE path what a connection has made of its last, but for what that has received. The
 * peer is then to send those messages again, and its FINISH behind them.
 */
void path_take_over(struct path *path, const struct path *last);

/* The calls open(), fit(), event() and free() of a transport that needs no device. */
int path_open_software(struct path *path);
int path_fit_software(const struct rdmsg_dev *dev, struct limits *limits);
void path_event_software(struct path_group *group, enum rdmsg_dev_event_type type, uint64_t tag,
			 int error);
void path_group_free(struct path_group *group);

static inline struct worker_ctx *
path_ctx(const struct path *path)
{
	return path->group->ctx;
}

/* The messages before this one are the connection's to free. */
static inline uint32_t
path_released(const struct path *path)
{
	return path->borrowing ? path->released : path->sent;
}

/* Has the connection look at the path's fields. */
static inline void
path_notify(struct path *path)
{
	list_append(&path_ctx(path)->changed, &path->changed_link);
}

static inline void
path_set_state(struct path *path, enum path_state state)
{
	path->state = state;
	path_notify(path);
}

/* Its way to the peer is in use. */
static inline bool
path_is_live(const struct path *path)
{
	return path->state >= PATH_JOINED && path->state <= PATH_FAILING;
}

/* To FAILED, if it is live, for a transport that has no last words to wait for. */
void path_fail(struct path *path, enum rdmsg_reason reason, uint32_t code);

/* For open(): forgets what was of the last opening alone. */
void path_begin(struct path *path);
/* For start(), and when the peer's data comes first. */
void path_set_up(struct path *path);
/* For stop(): takes it off the lists of those that wait for something. */
void path_set_stopping(struct path *path);

static inline void
path_wake_tx(struct path *path)
{
	list_append(&path_ctx(path)->writable, &path->writable_link);
}

static inline void
path_wake_rx(struct path *path)
{
	if (likely(!path->hidden))
		list_append(&path_ctx(path)->readable, &path->readable_link);
}

static inline void
path_queue_step(struct path *path)
{
	list_append(&path_ctx(path)->slow, &path->slow_link);
}

static inline void
path_unlist(struct path *path)
{
	list_remove(&path->readable_link);
	list_remove(&path->writable_link);
	list_remove(&path->changed_link);
	list_remove(&path->slow_link);
}

/* Drops what has arrived without counting it in rx_discarded, for when no message is lost. */
static inline void
path_discard_uncounted(struct path *path)
{
	struct worker_ctx *ctx = path_ctx(path);
	uint64_t before = ctx->counters.rx_discarded;

	path->ops->discard(path);
	UNCOUNT(ctx, rx_discarded, ctx->counters.rx_discarded - before);
}

/* Has visit() called within so many ticks. */
static inline void
path_visit_in(struct path *path, unsigned int ticks)
{
	wheel_arm(&path_ctx(path)->wheel, path->timer, ticks);
}

/* The next message to send is this one, which was sent before. Between stop() and join(). */
static inline void
path_rewind(struct path *path, uint32_t first)
{
	path->sent = first;
}

static inline void
path_note_heard(struct path *path, uint64_t polled_ns)
{
	path->heard_ns = polled_ns;
}

/* Returns false if the peer cannot have taken that many. */
static inline bool
path_note_taken(struct path *path, uint32_t taken)
{
	if (unlikely(taken - path->peer_taken > path->sent - path->peer_taken))
		return false;
	if (unlikely(path->terms.resumable) && taken != path->peer_taken)
		path_notify(path);
	path->peer_taken = taken;
	return true;
}

static inline void
path_note_flags(struct path *path, uint8_t flags)
{
	if (unlikely(flags & ~path->peer_flags)) {
		path->peer_flags |= flags;
		path_notify(path);
	}
}

/* That is progress, so it counts as hearing from the peer. */
static inline void
path_note_transferred(struct path *path, uint32_t bytes)
{
	path->transferred += bytes;
	path_note_heard(path, path_ctx(path)->polled_ns);
	path_notify(path);
}

void path_change_stall(struct path *path, enum rdmsg_stall stall, bool moved);

/* At the end of tx() or transfer(). A sender that has moved anything is in a new stall. */
static inline void
path_set_stall(struct path *path, enum rdmsg_stall stall, bool moved)
{
	if (unlikely((stall | path->stall) != RDMSG_STALL_NONE))
		path_change_stall(path, stall, moved);
}

void path_set_starved(struct path *path, bool starved);

/* Counts and logs that the peer sent something impossible. */
void path_log_protocol_error(struct path *path, const char *what);

/* Where a received message names its connection. Until then it may link a queue. */
static inline struct rte_mbuf **
queued_next(struct rte_mbuf *mbuf)
{
	return RTE_MBUF_DYNFIELD(mbuf, rdmsg_conn_dynfield_offset, struct rte_mbuf **);
}

static inline void
message_set_conn(struct rte_mbuf *msg, rdmsg_conn_t handle)
{
	*RTE_MBUF_DYNFIELD(msg, rdmsg_conn_dynfield_offset, rdmsg_conn_t *) = handle;
}

/* A place in a message's bytes. */
struct cursor {
	const struct rte_mbuf *segment;
	uint32_t offset;
};

/* Steps over the next run of bytes, of at most `most`. The chain must have some left. */
static inline struct rdmsg_sge
cursor_take(struct cursor *cursor, uint32_t most)
{
	struct rdmsg_sge run = {0};

	while (cursor->offset == cursor->segment->data_len)
		*cursor = (struct cursor){cursor->segment->next, 0};
	run.addr = rte_pktmbuf_mtod_offset(cursor->segment, uintptr_t, cursor->offset);
	run.length = RTE_MIN(most, cursor->segment->data_len - cursor->offset);
	cursor->offset += run.length;
	return run;
}

static inline uint8_t *
sge_bytes(const struct rdmsg_sge *sge)
{
	return (uint8_t *)(uintptr_t)sge->addr;
}

/* Copy the next bytes out of the message, and into it. */
void cursor_read(struct cursor *cursor, uint8_t *to, uint32_t size);
void cursor_write(struct cursor *cursor, const uint8_t *from, uint32_t size);

#endif
