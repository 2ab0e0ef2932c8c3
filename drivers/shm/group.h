/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's paths, and the state of the data path, which no other thread sees. */
#ifndef RDMSG_SHM_GROUP_H
#define RDMSG_SHM_GROUP_H

#include "device.h"
#include "path/assembly.h"
#include "ring.h"

/* Bytes that a path may move in one turn, in each of its roles. */
#define SHM_TURN_BYTES (32u << 10)
#define SHM_MAX_READS 16
/* Copying a shorter piece is cheaper than waiting for the peer to release it. */
#define SHM_MIN_LENT 1024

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
	SHM_COUNT_TX_IN_PLACE,
	SHM_COUNT_ARENA_COPIES,
	SHM_COUNT_RX_IN_PLACE,
	SHM_COUNT_ARENA_FULL,
	SHM_COUNT_NOT_DIRECT,
	SHM_COUNT_DIRECT_BYTES,
	SHM_COUNTERS,
};

/*
 * An idle path goes down these steps. A sender may miss the mark while its record is still on the
 * way, so polling goes on for two more: the first can be cut short by a stale clock.
 */
enum shm_heat {
	SHM_HEAT_COLD,
	SHM_HEAT_GRACE,
	SHM_HEAT_MARKED,
	SHM_HEAT_HOT,
};

/* heat.c */
struct shm_polling {
	uint64_t active_ns;
	uint32_t hot_index;
	uint32_t flags; /* this end's, as published */
	uint8_t heat;
	bool recurs; /* it was woken soon after it had cooled */
	bool waits; /* for the peer to consume or answer something */
};

/* tx.c */
struct shm_tx {
	uint32_t window; /* the peer's */
	uint32_t first; /* path->sent, as of joining */
	uint32_t lent_until; /* while borrowing: a message before this one is lent */
	uint32_t left; /* of the message that is part sent */
	bool may_lend; /* that message may be sent by reference */
	struct cursor cursor;
	uint64_t lap_start; /* the worker's tx_bytes when it last tried to rewind */
};

/* rx.c */
struct shm_rx {
	uint32_t longest_single; /* the longest message that is one record and one mbuf */
	uint32_t batch_index; /* how far a batch at the front has been unpacked */
	uint32_t batch_offset;
	uint32_t unacked; /* messages that were taken since the last poll */
	uint32_t sent_before; /* path->sent, as of the last short message */
	bool ended; /* nothing more is read */
	uint32_t stop_at; /* once the path has stopped: the tail beyond which it does not read */
	struct assembly message;
};

/* in_place.c */
struct shm_in_place {
	struct shm_arena *arena; /* the peer's, once a message has been received in it */
	uint32_t most_runs; /* of one message */
	uint32_t taken; /* bytes */
	int64_t balance; /* the arena's, as of the last return */
};

/* distance.c */
struct shm_distance {
	uint32_t untimed; /* bytes */
	uint8_t votes; /* of the latest loads, for the sender being far */
	bool is_far;
};

/* requester.c. Reads and writes are never outstanding together. */
struct shm_requester {
	uint64_t outstanding; /* bytes */
	uint8_t opcode;
	uint32_t stored; /* the peer's count */
	uint32_t oldest, end; /* of the reads */
	struct shm_writer requests;
	struct shm_reader responses;
	struct rdmsg_sge reads[SHM_MAX_READS]; /* what each has yet to get */
};

/* direct.c */
struct shm_direct {
	const struct shm_mappings *mappings; /* not to be read while it is asking */
	uint64_t answered_ns;
	bool asking;
	bool logged; /* that a key was not direct */
};

/* slots.c */
struct shm_slots {
	struct shm_arena *arena; /* this end's, once the peer has mapped it */
	bool asked; /* the control thread has been asked to make it */
};

/* responder.c */
struct shm_responder {
	struct shm_reader requests;
	struct shm_writer responses;
	uint32_t served; /* bytes of the READ at the front of the ring */
	bool is_full; /* the ring for responses */
};

/* A share as it was when a path offered it. */
struct shm_offer {
	const struct shm_share *share;
	uint64_t serial, start, length;
};

/* lend.c */
struct shm_lend {
	uint32_t offer_count;
	uint64_t next_offer_ns; /* after one that the socket had no room for */
	struct shm_offer offers[SHM_MAX_SHARES];
};

struct shm_path {
	struct path base;
	struct shm_reader in;
	struct shm_writer out;
	uint32_t peer_flags; /* those of SHM_NEWS that it has acted on */
	struct shm_polling polling;
	struct shm_tx tx;
	struct shm_rx rx;
	struct shm_in_place in_place;

	struct shm_link *link; /* from join() until its messages are gone */
	struct shm_bell *peer_bell;
	uint64_t peer_sleeps; /* as of the last WAKE */
	uint32_t heartbeats, peer_heartbeats;
	uint32_t peer_head;
	bool was_silent; /* at the last visit, which so had to find peer_head */
	uint64_t visited_ns;
	struct shm_responder responder;
	struct shm_requester requester;
	struct shm_distance distance;
	struct shm_direct direct;
	struct shm_slots slots;
	struct shm_lend lend;
} __rte_cache_aligned;

struct shm_group {
	struct path_group base;
	struct shm_bell *bell;
	uint64_t rung; /* summary bits taken from the bell, and not yet followed */
	uint64_t sweep_ns;
	uint32_t arenas; /* that its paths send from */
	uint64_t slot_bytes; /* that its arenas have been asked for */
	struct shm_path **hot; /* every path that is not cold */
	uint32_t hot_count, hot_cursor;
	struct shm_path *paths;
	uint32_t paths_used, sweep_cursor;
	uint32_t index; /* among the device's groups, once it has a bell */
	uint64_t counters[SHM_COUNTERS];
};

extern const struct path_ops shm_transport;

static inline struct shm_path *
shm_path_of(struct path *path)
{
	return (struct shm_path *)path;
}

static inline struct shm_group *
shm_group_of(struct path_group *group)
{
	return (struct shm_group *)group;
}

static inline void
shm_count(const struct shm_path *p, enum shm_counter counter)
{
	rdmsg_count(&shm_group_of(p->base.group)->counters[counter], 1);
}

/* Long turns are faster, and a path that is alone keeps no other waiting. */
static inline uint32_t
shm_turn_bytes(const struct shm_path *p)
{
	return shm_group_of(p->base.group)->hot_count > 1 ? SHM_TURN_BYTES : 2 * SHM_TURN_BYTES;
}

/* Its rings are in use both ways. */
static inline bool
shm_is_live(const struct shm_path *p)
{
	return path_is_live(&p->base);
}

/* Acquires what the peer wrote before it set them. */
static inline uint32_t
shm_peer_flags(const struct shm_path *p)
{
	return __atomic_load_n(&p->out.ring->flags, __ATOMIC_ACQUIRE);
}

static inline bool
shm_peer_is_far(const struct shm_path *p)
{
	return __atomic_load_n(&p->out.ring->far, __ATOMIC_RELAXED) != 0;
}

/* tx.c */
void shm_tx_reset(struct shm_path *p);
uint32_t shm_tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n);
bool shm_tx_one(struct path *path, const struct rte_mbuf *msg);
/* Learns what the peer has taken. */
void shm_tx_refresh(struct shm_path *p);

/* stream.c. As cursor_read(), into memory that the peer reads next. */
void shm_stream_copy(const struct shm_path *p, struct cursor *cursor, uint8_t *to, uint32_t length);

/* rx.c */
void shm_rx_reset(struct shm_path *p);
/* Looks for a message, and passes on the peer's FINISH once there is none. */
void shm_rx_look(struct shm_path *p);
/* Only a poll tells the peer what was taken, so a program that could not use it can stop first. */
void shm_rx_tell(struct shm_path *p);
uint32_t shm_rx(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes);
void shm_update_rx(struct path *path);
/* From now on it reads only what is in the ring already. */
void shm_rx_stop(struct shm_path *p);
/* Drops the rest, and returns how many whole messages that was. */
uint32_t shm_rx_drop(struct shm_path *p);

/* in_place.c */
void shm_in_place_reset(struct shm_path *p);
/* Makes a list of raw mbufs a message, with an extent for each. If it fails, that is only to be
 * freed. */
bool shm_in_place_attach(struct shm_path *p, struct rte_mbuf *msg, const uint8_t *extents)
	__attribute__((nonnull));
/* Tells the peer which slots have been freed. It must have an arena. */
void shm_in_place_return(struct shm_path *p);

/* distance.c. The peer has just written these bytes, and they have yet to be read. */
void shm_distance_note(struct shm_path *p, const uint8_t *bytes, uint32_t length);

/* unread.c. It stops looking once it has found enough. */
uint32_t shm_count_unread(const struct shm_path *p, uint32_t enough);
/* Where the peer's records end. It goes on from an earlier result, if that is still unread. */
uint32_t shm_find_head(const struct shm_path *p, uint32_t known);

/* requester.c */
void shm_requester_reset(struct shm_path *p);
uint32_t shm_transfer(struct path *path, const struct path_transfer *transfer);
/* Takes up to about so many bytes of responses, and returns how many. */
uint32_t shm_requester_turn(struct shm_path *p, uint32_t most);

/* direct.c */
/* Returns the bytes that it has moved, 0 if the transfer must wait, or -1 if it needs the ring. */
int shm_direct_transfer(struct shm_path *p, const struct path_transfer *transfer);
bool shm_direct_has_answer(const struct shm_path *p);
/* Takes the control thread's answer, and has it unmap what the peer has withdrawn. */
void shm_direct_update(struct shm_path *p);

/* slots.c */
struct rte_mbuf *shm_alloc(struct path *path, struct rte_mempool *pool, uint32_t length);

/* responder.c */
void shm_responder_reset(struct shm_path *p);
/* Returns the bytes moved. */
uint32_t shm_responder_turn(struct shm_path *p);

/* poll.c */
/* Acts on the peer's flags. */
void shm_follow_peer(struct shm_path *p);
void shm_update_waiting(struct shm_path *p);
bool shm_poll(struct path_group *group);
int shm_fd(struct path_group *group);
uint64_t shm_arm(struct path_group *group);

/* path.c */
struct path *shm_attach(struct path_group *group, uint32_t index);
int shm_open_path(struct path *path);
int shm_join(struct path *path);
void shm_tell(struct path *path);
bool shm_visit(struct path *path, uint64_t period_ns);
void shm_query(struct path *path, struct path_info *info);
void shm_fail(struct path *path, enum rdmsg_reason reason, uint32_t code);
void shm_stop(struct path *path, bool farewell);
void shm_close(struct path *path);
void shm_discard(struct path *path);

#endif
