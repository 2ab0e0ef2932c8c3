/* SPDX-License-Identifier: BSD-3-Clause */
/* Everything that two processes must agree on: the shared memory and the socket's messages. */
#ifndef RDMSG_SHM_LAYOUT_H
#define RDMSG_SHM_LAYOUT_H

#include "path/keys.h"
#include "path/path.h"

#define SHM_MAGIC UINT32_C(0x6d687372)
#define SHM_VERSION 4 /* of this whole file */

#define SHM_LINE 64
#define SHM_APART 128 /* processors fetch lines in pairs */
#define SHM_PAGE 4096
#define SHM_MIN_RING (UINT32_C(4) << 10)
#define SHM_MAX_RING (UINT32_C(64) << 20)
#define SHM_MAX_RECORD (UINT32_C(16) << 10)
#define SHM_MAX_GROUPS 256
#define SHM_MAX_PATHS (1 << 18)
#define SHM_MAX_WINDOW (1 << 16)
#define SHM_MAX_SHARES 8 /* that one end of a connection ever offers */
#define SHM_MAX_PART (UINT32_C(128) << 10) /* bytes that one record's pieces add up to */
#define SHM_ARENA_SHARE SHM_MAX_SHARES /* the number by which pieces name the sender's arena */
#define SHM_MAX_MAPPINGS 64 /* keys that one end of a connection has mapped at once */

/*
 * An arena is an array of slots. An mbuf's buffer is a run of them, and goes by the number of the
 * first. Bitmaps have a bit for each slot.
 */
#define SHM_SLOT_HEADROOM 128
#define SHM_SLOT_DATA UINT32_C(4096)
#define SHM_SLOT_SIZE (SHM_SLOT_HEADROOM + SHM_SLOT_DATA)
#define SHM_WORD_SLOTS 64
#define SHM_MAX_SLOTS 32768
#define SHM_SLOT_WORDS (SHM_MAX_SLOTS / SHM_WORD_SLOTS)

enum shm_side {
	SHM_DIALLER,
	SHM_LISTENER
};

/*
 * Each side writes three rings. Messages wait in theirs until the application takes them, and hold
 * up nothing else. Responses can always be drained, so two ends never wait for each other.
 */
enum shm_stream {
	SHM_MESSAGES,
	SHM_REQUESTS,
	SHM_RESPONSES,
	SHM_STREAMS,
};

/* What an end says of itself. The lowest four bits are enum path_flag. */
enum shm_flag {
	SHM_CLOSED = 1 << 4, /* it has stopped, and taken back what its records refer to */
	SHM_DENIED = 1 << 5, /* the request at the front of its ring */
	SHM_HAS_REQUESTS = 1 << 6, /* until then, that ring need not be looked at */
	SHM_NEWS = (1 << 7) - 1, /* all so far: they are only ever set */

	SHM_COLD = 1 << 8, /* it wants the doorbell rung */
	SHM_ASLEEP = 1 << 9, /* likewise, until it has answered the doorbell once */
	SHM_WAITS = 1 << 10, /* with either: also when its own records are consumed or answered */
};

/* The reader writes these words. A ring that is not for messages uses only the tail. */
struct shm_ring {
	_Alignas(SHM_APART) uint32_t flags;
	uint32_t mapped; /* bit N: records may refer to the Nth share that the writer offered */
	uint32_t heartbeats;
	uint32_t in_place; /* the most runs that one message may lie in; 0 if it takes none so */
	uint32_t far; /* the writer's lines reach it slowly */
	uint64_t withdrawn; /* bit N: the writer's Nth mapping is no longer the reader's memory */
	/* Running counts. Low half: bytes consumed. High half: messages taken, or bytes stored. */
	_Alignas(SHM_APART) uint64_t tail;
	uint32_t copied; /* messages; it runs ahead of those taken, to give back what was lent */
	uint32_t taken_in_place; /* bytes */
	_Alignas(SHM_APART) uint8_t data[];
};

/* A record starts on a line, with one word: stamp (high 32 bits), kind (8), payload length (24). */
#define SHM_HEADER 8

enum shm_record_kind {
	SHM_RECORD_MESSAGE, /* its bytes */
	SHM_RECORD_BATCH, /* a shm_batch, then what path/batch.h describes */
	SHM_RECORD_PART, /* the length of the whole message in 8 bytes, then pieces of it */
	SHM_RECORD_REWIND, /* the next record is at the start of the ring */
	SHM_RECORD_WRITE, /* a rdmsg_target, which is all that is left of the range, then data */
	SHM_RECORD_READ, /* a rdmsg_target */
	SHM_RECORD_DATA, /* the next bytes of the oldest READ */
	SHM_RECORD_SLOTS, /* a whole message, as shm_extents */
};

/* It starts within its slot, and may run on into the next. */
struct shm_extent {
	uint32_t slot;
	uint16_t offset;
	uint16_t length;
};

struct shm_batch {
	uint32_t count;
	uint32_t even_length;
};

#define SHM_PIECE_INLINE UINT32_MAX

struct shm_piece {
	uint64_t offset;
	uint32_t length;
	uint32_t share; /* or SHM_PIECE_INLINE: the bytes follow, with no padding */
};

_Static_assert(sizeof(struct rdmsg_target) == 16, "records hold it as it is");
_Static_assert(SHM_MAX_GROUPS <= RDMSG_KEYS_MAX_LANES, "each group pins ranges");

/* A device shares one of these per group. Summary bit B covers the words B, B + 64, B + 128... */
struct shm_bell {
	_Alignas(SHM_APART) uint64_t summary;
	uint64_t sleeps; /* so far; whoever rings sends one WAKE for each new value */
	_Alignas(SHM_APART) uint64_t words[SHM_MAX_PATHS / 64]; /* bit N: path N */
};

static inline void
shm_bell_set(struct shm_bell *bell, uint32_t path)
{
	uint32_t word = path / 64;

	__atomic_fetch_or(&bell->words[word], UINT64_C(1) << path % 64, __ATOMIC_RELEASE);
	__atomic_fetch_or(&bell->summary, UINT64_C(1) << word % 64, __ATOMIC_SEQ_CST);
}

#define SHM_BELLS_SIZE (SHM_MAX_GROUPS * sizeof(struct shm_bell))

enum shm_message_type {
	SHM_MESSAGE_CONNECT, /* with two descriptors: the doorbells and the rings */
	SHM_MESSAGE_ACCEPT, /* with one: the doorbells */
	SHM_MESSAGE_REJECT, /* by the application */
	SHM_MESSAGE_REFUSE, /* by the driver */
	SHM_MESSAGE_ESTABLISH,
	SHM_MESSAGE_DISCONNECT, /* the socket stays open while messages are left to take */
	SHM_MESSAGE_WAKE,
	SHM_MESSAGE_SHARE, /* with one descriptor: the next share, to be mapped read-only */
	SHM_MESSAGE_ARENA, /* likewise, and only once */
	SHM_MESSAGE_ASK, /* a shm_grant with no length, as its data: may I map what this key is for?
			  */
	SHM_MESSAGE_GRANT, /* the answer, which has a descriptor if so */
};

struct shm_grant {
	uint64_t addr;
	uint64_t length;
	uint32_t rkey;
	uint32_t index; /* among the mappings of the end that asks */
};

/* Where an end's doorbell is, how many messages it lets wait, and how large an arena may be. */
struct shm_end {
	uint32_t group;
	uint32_t path;
	uint32_t window;
	uint32_t slots;
};

struct shm_message {
	uint32_t magic; /* this and the version stay in place in every version */
	uint32_t version;
	uint32_t type;
	uint32_t error; /* REFUSE: an errno */
	uint32_t ring_size; /* offered by CONNECT; ACCEPT may lower it */
	struct shm_end end;
	uint32_t data_length;
	uint8_t data[RDMSG_CM_REPLY_DATA];
};

/* The longest record, with its header. */
static inline uint32_t
shm_record_limit(uint32_t ring_size)
{
	return RTE_MIN(ring_size / 4, SHM_MAX_RECORD);
}

/* A record never wraps: it runs on into slack behind the ring. */
static inline size_t
shm_ring_reach(uint32_t ring_size)
{
	return sizeof(struct shm_ring) + ring_size + shm_record_limit(ring_size);
}

static inline size_t
shm_ring_footprint(uint32_t ring_size)
{
	return RTE_ALIGN_CEIL(shm_ring_reach(ring_size), SHM_PAGE);
}

#define SHM_RETURNS_SIZE (SHM_SLOT_WORDS * sizeof(uint64_t))

static inline size_t
shm_rings_size(uint32_t ring_size)
{
	return 2 * (shm_ring_footprint(ring_size) * SHM_STREAMS + SHM_RETURNS_SIZE);
}

/* Behind the rings, for each side's arena: a run's bit flips each time that it is given back. */
static inline uint64_t *
shm_returns_at(void *rings, uint32_t ring_size, enum shm_side owner)
{
	return (uint64_t *)((uint8_t *)rings + shm_rings_size(ring_size) -
			    (2 - owner) * SHM_RETURNS_SIZE);
}

static inline struct shm_ring *
shm_ring_at(void *rings, uint32_t ring_size, enum shm_side writer, enum shm_stream stream)
{
	return (struct shm_ring *)((uint8_t *)rings +
				   (2 * stream + writer) * shm_ring_footprint(ring_size));
}

#endif
