/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The transport contract on a stream of bytes, in the clear or in TLS records. A *carrier* moves
 * the bytes: a socket for tcp, and a QP's messages for RDMA that is encrypted.
 *
 * An end reads whatever comes, so that nothing waits behind a message that the application has not
 * taken. Such messages lie in the path's ring, and the peer sends no more than that has room for.
 */
#ifndef RDMSG_STREAM_STREAM_H
#define RDMSG_STREAM_STREAM_H

#include <sys/uio.h>

#include "path/assembly.h"
#include "path/keys.h"
#include "stream/wire.h"
#include "tls/tls.h"

#define STREAM_STAGE_SIZE (64u << 10)
#define STREAM_MAX_IOV 256
/* A longest frame, and the final control frame behind it. */
#define STREAM_BACKLOG_SIZE \
	(TLS_SEALED_SIZE(STREAM_MAX_PAYLOAD + sizeof(struct stream_header)) + \
	 TLS_SEALED_SIZE(sizeof(struct stream_header)))
#define STREAM_FIRST_PAGES (16u << 10) /* of the ring, or of the backlog */
#define STREAM_LINGER_NS (250 * RDMSG_MILLISECOND) /* for the final frame to leave */

enum stream_counter {
	STREAM_COUNT_RECEIVES,
	STREAM_COUNT_BACKLOGS,
	STREAM_COUNTERS,
};

/* memory.c */
struct stream_memory {
	uint8_t *bytes; /* the ring, and then the backlog; it may outlast the carrier */
	uint64_t used_ns; /* last use beyond STREAM_FIRST_PAGES; 0 once those pages are freed */
};

/* What a header says of the end that sends it. */
struct stream_report {
	uint32_t taken, consumed, stored;
	uint8_t flags;
};

/* output.c */
struct stream_output {
	/* The backlog: the rest of a frame that the carrier had no room for. */
	uint32_t start, end;
	uint8_t last_kind;
	bool is_waiting; /* for room in the carrier */
	bool owes_control;
	uint64_t sent_ns; /* on the clock tick_ns */
	struct stream_report told;
};

/* input.c */
struct stream_input {
	struct stream_header header;
	uint32_t header_length; /* so far */
	struct rdmsg_target rest; /* of the frame; only a write has more than a length */
	bool has_ended;
};

/* tx.c */
struct stream_tx {
	uint32_t window, ring_size; /* the peer's; 0 until they are known */
	uint32_t first; /* path->sent, as of joining */
	uint32_t queued, consumed; /* bytes of the stream: so far, and by the peer */
	uint32_t left; /* of the message that is part sent */
	struct cursor cursor;
};

/* rx.c */
struct stream_rx {
	uint32_t start, used; /* of the ring */
	uint32_t consumed, taken; /* since joining */
	uint32_t polled; /* of those taken: as of the last poll */
	uint32_t length; /* of the next message, if has_length */
	bool has_length;
	bool is_finished; /* the peer has said so */
	bool has_ended; /* nothing more is handed out */
	struct assembly message;
};

/* transfer.c */
struct stream_transfers {
	uint32_t written, peer_stored; /* bytes of this end's writes */
	uint32_t stored; /* of the peer's */
	uint32_t oldest, end; /* of this end's reads */
	uint32_t served, asked; /* the peer's */
	bool denies;
	struct rdmsg_sge reads[STREAM_MAX_READS]; /* what each has yet to get */
	struct rdmsg_target requests[STREAM_MAX_READS];
};

/* A carrier embeds this, and the group, at the start of its own. */
struct stream_path {
	struct path base;
	struct stream_memory memory;
	struct list ready_link;
	struct list unacked_link;
	struct tls *tls; /* from joining to closing, unless it is in the clear */
	/* From here on it is cleared at each joining. */
	struct stream_output out;
	struct stream_input in;
	struct stream_tx tx;
	struct stream_rx rx;
	struct stream_transfers transfers;
};

/* The frame that is being put together. Its header and short pieces are copied to the stage. */
struct stream_frame {
	uint32_t length; /* of the payload */
	uint32_t staged;
	unsigned int count;
	struct iovec pieces[STREAM_MAX_IOV];
	uint8_t stage[STREAM_STAGE_SIZE];
};

struct stream_carrier {
	/* Returns how much is done with. TLS records come in one piece, from the backlog. */
	size_t (*write)(struct stream_path *p, struct iovec *pieces, size_t count, size_t length);
	/* Whether room for more is to make the path ready. May be NULL. */
	void (*watch)(struct stream_path *p, bool for_room);
};

struct stream_group {
	struct path_group base;
	struct stream_carrier carrier;
	uint32_t ring_size;
	struct rdmsg_keys *keys;
	int lane; /* of the keys, or -1 */
	struct list ready; /* paths that are due a turn */
	struct list unacked; /* those whose messages were taken since the last poll */
	uint64_t active_ns; /* when any but a control frame last came or went */
	uint64_t counters[STREAM_COUNTERS];
	struct stream_frame frame;
};

static inline struct stream_group *
stream_group_of(struct path_group *group)
{
	return (struct stream_group *)group;
}

static inline struct stream_path *
stream_path_of(struct path *path)
{
	return (struct stream_path *)path;
}

static inline uint32_t
stream_ring_size(const struct stream_path *p)
{
	return stream_group_of(p->base.group)->ring_size;
}

static inline void
stream_note_active(struct path_group *group)
{
	stream_group_of(group)->active_ns = group->ctx->now_ns;
	group->due_ns = 0;
}

static inline bool
stream_has_backlog(const struct stream_path *p)
{
	return p->out.start != p->out.end;
}

static inline bool
stream_awaits_reads(const struct stream_path *p)
{
	return p->transfers.oldest != p->transfers.end;
}

static inline bool
stream_owes_responses(const struct stream_path *p)
{
	return p->transfers.served != p->transfers.asked;
}

static inline void
stream_make_ready(struct stream_path *p)
{
	list_append(&stream_group_of(p->base.group)->ready, &p->ready_link);
}

/* Returns false. */
static inline bool
stream_fail_protocol(struct stream_path *p, const char *what)
{
	if (path_is_live(&p->base))
		path_log_protocol_error(&p->base, what);
	path_fail(&p->base, RDMSG_REASON_PROTOCOL, 0);
	return false;
}

/* memory.c */
int stream_memory_map(struct stream_path *p);
/* More than its first pages are in use. */
void stream_memory_note_used(struct stream_path *p);
/* Gives those back if it has been a while. They must hold nothing. */
void stream_memory_trim(struct stream_path *p);
void stream_memory_unmap(struct stream_path *p);

/* output.c. A frame is made in the group's, and sent at once, only while there is no backlog. */
struct stream_frame *stream_frame_begin(const struct stream_path *p);
/* Whether it has room for two more pieces, which must stay in place until it is sent. */
bool stream_frame_has_room(const struct stream_frame *frame);
void stream_frame_add(struct stream_frame *frame, const void *bytes, uint32_t length);
/* The target is NULL unless it is a read or a write. */
void stream_frame_send(struct stream_path *p, enum stream_kind kind,
		       const struct rdmsg_target *target);
/* Sends a control frame now, or once the backlog is out. */
void stream_send_control(struct stream_path *p);
/* For a peer that set-up has not told of the window and the ring. */
void stream_send_terms(struct stream_path *p);
void stream_send_final(struct stream_path *p, uint8_t flags);
/* Whether the peer is waiting to hear something; or with `any`, whether there is any news. */
bool stream_has_news(const struct stream_path *p, bool any);
/* Returns whether the backlog is out. */
bool stream_flush(struct stream_path *p);

/* tx.c */
void stream_tx_reset(struct stream_path *p, uint32_t window, uint32_t ring_size);
/* Fails the path if they are out of bounds. */
void stream_tx_take_terms(struct stream_path *p, uint32_t window, uint64_t ring_size);
uint32_t stream_tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n);
/* Returns false for what the peer cannot have done. */
bool stream_tx_acknowledge(struct stream_path *p, uint32_t taken, uint32_t consumed);

/* rx.c */
/* Returns false if the peer may not send so many bytes. */
bool stream_rx_expect(struct stream_path *p, uint32_t length);
/* Where the next bytes go. It may lower *length. */
uint8_t *stream_rx_place(const struct stream_path *p, uint32_t *length);
void stream_rx_placed(struct stream_path *p, uint32_t length);
void stream_rx_finish(struct stream_path *p);
/* Looks for a message, and passes on the peer's FINISH once there is none. */
void stream_rx_look(struct stream_path *p);
uint32_t stream_rx(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes);
/* Only a poll tells the peer what was taken, so a program that could not use it can stop first. */
void stream_rx_note_polled(struct stream_path *p);
void stream_update_rx(struct path *path);
/* Empties the ring, and returns how many whole messages it had. */
uint32_t stream_rx_drop(struct stream_path *p);

/* transfer.c. A call that refuses the peer's input fails the path. */
uint32_t stream_transfer(struct path *path, const struct path_transfer *transfer);
bool stream_writes_acknowledge(struct stream_path *p, uint32_t stored);
bool stream_response_expect(struct stream_path *p, uint32_t length);
uint8_t *stream_response_place(const struct stream_path *p);
void stream_response_placed(struct stream_path *p, uint32_t length);
void stream_read_accept(struct stream_path *p, const struct rdmsg_target *target);
/* Returns the bytes that it has sent. */
uint32_t stream_reads_serve(struct stream_path *p);
/* The target stays registered until it is said how much was placed. */
uint8_t *stream_write_place(struct stream_path *p, const struct rdmsg_target *target);
void stream_write_placed(struct stream_path *p, uint32_t length);

/* input.c. Takes what the carrier has brought. */
void stream_input(struct stream_path *p, const uint8_t *bytes, uint32_t length);
/* The carrier has ended, so no final frame is sent either. */
void stream_end_input(struct stream_path *p);
/* Logs and counts a record that failed its check. */
void stream_log_tampering(const struct stream_path *p);
/*
 * Where the next bytes in the clear go, if enough of them are known to be payload, or else NULL
 * with a length of 0. With a place, it must then be said how many were put there.
 */
uint8_t *stream_direct_place(struct stream_path *p, uint32_t *length);
void stream_placed(struct stream_path *p, uint32_t length);

/* path.c: the parts of the contract that are the same on any carrier. */
/* The group has its carrier and its ring's size. After a failure too it is to be destroyed. */
int stream_group_init(struct stream_group *g, struct rdmsg_dev *dev, struct worker_ctx *ctx,
		      struct rdmsg_keys *keys);
void stream_group_destroy(const struct stream_group *g);
/* The part of joining that can fail. It comes before stream_join(). */
int stream_prepare(struct stream_path *p);
/* The window and the ring are the peer's, or 0 if it is to send them. */
void stream_join(struct stream_path *p, uint32_t window, uint32_t ring_size);
bool stream_tx_one(struct path *path, const struct rte_mbuf *msg);
void stream_tell(struct path *path);
/* While UP. Returns whether it has nothing to do but heartbeats. */
bool stream_visit(struct stream_path *p, uint64_t period_ns, bool wants_heartbeat);
void stream_query(struct path *path, struct path_info *info);
/* Returns whether the carrier is to linger, so that the peer gets the final frame. */
bool stream_stop(struct stream_path *p, bool has_carrier, bool farewell);
void stream_close(struct stream_path *p);
void stream_discard(struct path *path);

#endif
