/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The transport on reliable-connected queue pairs. doc/wire.md has its frames.
 *
 * Each part of a path is written by the file that it names, or by that file's header.
 */
#ifndef RDMSG_RC_H
#define RDMSG_RC_H

#include "dev/dev.h"
#include "path/path.h"
#include "util/share.h"

#define POLL_BATCH 32 /* completions from each CQ in one poll */
/* Of a send queue: one for a control frame, one for the beacon. */
#define RESERVED_SENDS 2
/* Of a send queue: those that a path has without a loan. A power of two. */
#define OWN_SLOTS 16
/* Receive buffers for control frames, in a QP's own receive queue. */
#define CONTROL_BUFFERS_PER_QP 4
#define KNOWN_KEYS 256
#define HEADER_SIZE ((uint32_t)sizeof(struct wire_header))
/* Its length and lkey, which one store can set. */
#define SGE_EXTENT(sge) RTE_PTR_ADD(sge, offsetof(struct rdmsg_sge, length))

/*
 * A wr_id is never a pointer, and never 0:
 *   send:     kind:4  path:18  generation:26  position in the send queue:16
 *   receive:  kind:4  generation:36  slot:24
 */
#define WR_KIND_SHIFT 60
#define WR_KIND_SEND UINT64_C(0x5)
#define WR_KIND_RECV UINT64_C(0xa)
#define WR_PATH_SHIFT 42
#define WR_PATH_MASK ((1u << 18) - 1)
#define WR_GENERATION_MASK ((1u << 26) - 1)
#define WR_POSITION_BITS 16
#define WR_POSITION_MASK ((1u << WR_POSITION_BITS) - 1)
#define WR_SLOT_BITS 24
#define WR_SLOT_MASK ((1u << WR_SLOT_BITS) - 1)

/* What a send queue entry holds until it completes. The device reads the header from here. */
struct send_slot {
	struct wire_header header;
	struct rte_mbuf *buffer; /* a Tx buffer, if the frame was copied */
	uint32_t release_to; /* messages before this one are wholly sent */
	uint32_t op_bytes; /* of a read or a write */
};

/* What the device reads of one path, but for a ring of slots on loan. */
struct path_frames {
	struct send_slot slots[OWN_SLOTS];
	struct wire_control control;
	struct wire_lookups lookups;
} __rte_cache_aligned;

/* qp.c */
struct rc_qp {
	struct rdmsg_qp *qp;
	struct rc_path *next; /* in its bucket */
	uint32_t number;
	uint8_t state; /* the furthest that it got before ERR */
	uint64_t tag; /* new for each QP */
};

/* send_queue.c.   tail <= outstanding < head */
struct send_queue {
	struct send_slot *slots;
	uint64_t wr_base; /* a wr_id without its index; 0 with no QP */
	uint32_t slot_mask;
	uint32_t size; /* how many of the slots may be outstanding */
	uint32_t head;
	uint32_t tail;
	uint32_t signalled_to; /* no slot from here on will complete by itself */
	uint32_t pinned_to; /* while borrowing: a slot before this one points into a message */
	uint32_t read_to; /* while `reading`: a slot before this one is a READ */
	uint32_t control_at;
	uint32_t op_bytes; /* outstanding */
	uint32_t data_sends; /* outstanding, and charged to the group's budget */
	uint32_t buffers;
	bool on_loan; /* the slots are a ring of the group's */
	bool awaited; /* a signalled send is outstanding */
	bool reading;
	bool failed; /* a send was refused, or completed in error */
	bool control_busy;
};

/* tx.c */
struct rc_tx {
	uint32_t spent; /* credits used, set aside for the open message, or given back */
	uint32_t returned;
	uint32_t asks;
	uint32_t ask_length;
	/* The next message, once it is open: paid for or granted, and part sent. */
	struct cursor cursor;
	uint32_t left;
	uint8_t frame_type; /* of its next fragment */
	bool granted;
	bool asking;
};

/* transfer.c */
struct rc_transfer {
	uint32_t window; /* bytes that may be outstanding */
	uint32_t timed_bytes; /* outstanding with the request that is being timed; 0 if none is */
	uint32_t timed_to;
	uint32_t timed_senders; /* paths with sends outstanding when it was posted */
	uint64_t timed_ns;
	uint32_t served; /* qp_served() at the last visit */
};

/* lookup.c */
struct rc_lookup {
	struct wire_lookups own; /* as they go to the peer */
	struct wire_key
		asked; /* by the peer; it is due an answer until own.answer has the serial */
	struct wire_key found; /* the peer's latest answer */
};

/* lookup.c: an earlier answer. */
struct known_key {
	uint64_t qp_tag;
	struct wire_key name, found;
};

/* control.c: what the peer was last told. */
struct rc_told {
	uint32_t limit;
	uint32_t taken;
	uint64_t at_ns;
	uint8_t flags;
	bool due; /* a control frame */
	bool farewell;
};

/* peer.c: what the peer has said. */
struct rc_peer {
	uint32_t limit; /* credits given */
	uint32_t window;
	uint32_t grants;
	uint32_t returned;
	uint32_t asks;
	uint32_t ask_length;
};

/* stock.c. An SRQ, or a QP's own receive queue. Credits are given only while posted >= promised. */
struct recv_queue {
	struct rc_path *owner; /* NULL for the SRQ */
	uint32_t posted;
	uint32_t promised; /* the credits that peers hold, and a reserve for control frames */
};

struct rc_recv {
	struct recv_queue *queue;
	struct recv_queue own;
	uint32_t lost; /* buffers of the SRQ, taken by completions that did not say which */
};

/* credit.c.   spent <= told.limit <= limit,   and held + (limit - spent) tends to window */
struct rc_credit {
	uint32_t spent;
	uint32_t limit;
	uint32_t held; /* credits of what has arrived and was not yet taken */
	uint32_t window;
	int32_t update_at; /* four times the credits owed at which a take calls for an update */
	uint32_t charge; /* what it draws from the group's budget */
	uint32_t spent_at_visit;
	bool busy;
	uint64_t active_ns;
	struct list link; /* an update is due */
};

/* grant.c */
struct rc_grant {
	struct rte_mbuf *mbufs; /* set aside for the fragments to come */
	uint32_t given;
	uint32_t size; /* mbufs of the grant that is unused or being received */
	uint32_t held; /* mbufs of all its grants, until their messages are taken */
	bool packs; /* the message has more fragments than mbufs */
};

/* partial.c: a message that lacks `left` bytes. */
struct rc_partial {
	struct rte_mbuf *first;
	struct rte_mbuf *last;
	uint32_t left;
	bool granted;
};

/* rx_queue.c: frames for the application, linked through the dynamic field. */
struct rc_queue {
	struct rte_mbuf *first;
	struct rte_mbuf *last;
	uint16_t batch_index; /* how far a batch at the front has been unpacked */
	uint16_t batch_offset;
	bool only_singles; /* since it was last empty */
};

/* How far each of the group's CQs has been consumed. See drain.c. */
struct epoch {
	uint64_t send;
	uint64_t recv;
};

/* fault.c */
struct rc_fault {
	uint64_t recv_epoch;
	uint64_t deadline_ns;
	bool flushed;
	bool peer_disconnected;
};

/* drain.c */
struct rc_drain {
	struct list link; /* the epoch list */
	struct epoch epoch;
	uint64_t deadline_ns;
	uint64_t retired_ns;
	bool last_wqe_seen;
};

struct rc_path {
	struct path base;
	struct rc_qp qp;
	struct send_queue sq;
	struct rc_tx tx;
	struct rc_told told;
	struct rc_peer peer;
	struct rc_credit credit;
	struct rc_queue queue;
	struct rc_recv recv;
	struct rc_partial partial;
	struct rc_grant grant;
	struct rc_transfer transfer;
	struct rc_lookup lookup;
	struct rc_fault fault;
	struct rc_drain drain;
} __rte_cache_aligned;

/* What a posted receive holds. */
struct recv_slot {
	uint64_t wr_id;
	struct rte_mbuf *mbuf; /* NULL while it is free */
	struct recv_queue *queue;
};

/* stock.c: the receive mbufs that a group has, other than those of messages. */
struct recv_stock {
	struct recv_slot *slots;
	uint32_t *free_slots;
	uint32_t slot_count;
	uint32_t slot_mask; /* any index under it can be read: slots past the count stay free */
	uint32_t free_count;
	struct rte_mbuf **spares; /* in hand: the reserve, or about to be posted again */
	uint32_t spare_count;
	uint32_t reserved; /* the spares that are the reserve */
	uint32_t reserve_lacks;
	uint32_t lost; /* taken by completions that did not say which */
	uint32_t lost_for_good; /* of those, not found once their QP was gone */
	struct recv_queue srq;
};

/* send_queue.c */
struct group_sends {
	struct share budget;
	uint32_t awaited; /* paths with a signalled send outstanding */
	uint32_t transferring; /* paths with reads or writes outstanding */
	uint32_t lkey; /* of the frames and rings */
	uint32_t free_ring_count;
	struct send_slot **free_rings;
};

/* credit.c */
struct group_credits {
	struct list due;
	int32_t budget_free; /* negative while it is overdrawn */
	uint32_t busy_paths;
};

/* poll.c: how far the receive CQ is behind, on the clock tick_ns. */
struct backlog {
	uint64_t seen_ns; /* all that came before was taken */
	uint64_t mark_ns; /* the next such time, once the epoch has passed */
	uint64_t mark_epoch;
};

struct rc_group {
	struct path_group base;
	struct worker_ctx *ctx;
	const struct rdmsg_queue_ops *queues;
	__typeof__(rdmsg_post_small) *post_small;
	struct rdmsg_lane *lane;
	struct rc_path *paths;
	struct rc_path **by_qp;
	uint32_t by_qp_mask;
	uint32_t qps;
	uint32_t max_sge;
	uint32_t max_inline;
	uint32_t longest_small; /* for post_small() */
	bool rx_has_one_key; /* rx_lkey covers every receive buffer */
	uint32_t rx_lkey;
	struct region_index regions;
	struct group_sends sends;
	struct group_credits credits;
	struct recv_stock stock;
	struct epoch epoch;
	struct backlog backlog;
	uint64_t sends_polled_ns; /* when the send CQ was last polled */
	struct list retired; /* the epoch list, oldest first */
	struct rdmsg_wc wcs[POLL_BATCH]; /* blank between polls */

	struct path_frames *frames; /* the rings to lend follow them, in the same region */
	struct send_slot *send_rings;
	size_t frame_bytes; /* of both */
	struct region *frame_region;
	uint64_t nap_ns; /* on a device that cannot wake a sleeper */
	uint64_t nap_completions;
	struct known_key known_keys[KNOWN_KEYS];
};

static inline struct rc_path *
rc_path_of(struct path *path)
{
	return (struct rc_path *)path;
}

static inline struct rc_group *
rc_group_of(struct path_group *group)
{
	return (struct rc_group *)group;
}

static inline struct rc_group *
group_of(const struct rc_path *p)
{
	return rc_group_of(p->base.group);
}

static inline bool
is_up(const struct rc_path *p)
{
	return p->base.state == PATH_UP;
}

/* On iWARP a peer's close, and its refusal of a key, may each show only as a flush. */
static inline bool
hides_causes(const struct rc_path *p)
{
	return p->base.group->dev->caps.ends_with_connection;
}

/* Frames that arrive from now on are discarded. */
static inline bool
has_ended(const struct rc_path *p)
{
	return p->base.state >= PATH_FAILED;
}

static inline uint32_t
fragments_of(const struct rc_path *p, uint32_t length)
{
	return pieces_of(length, p->base.terms.fragment_size);
}

/* A frame's header lies in the headroom, so that the payload starts where an mbuf's data does. */
static inline struct wire_header *
buffer_header(const struct rte_mbuf *mbuf)
{
	return (struct wire_header *)buffer_payload(mbuf) - 1;
}

#endif
