/* SPDX-License-Identifier: BSD-3-Clause */
/* Everything that two processes must agree on: the shared memory and the socket's messages. */
#ifndef RDMSG_SHM_LAYOUT_H
#define RDMSG_SHM_LAYOUT_H

#include "dev/dev.h"
#include "path/keys.h"

#define SHM_MAGIC UINT32_C(0x6d687372)
#define SHM_VERSION 1 /* of this whole file */

#define SHM_LINE 64
#define SHM_APART 128 /* processors fetch lines in pairs */
#define SHM_PAGE 4096
#define SHM_MIN_RING (UINT32_C(4) << 10)
#define SHM_MAX_RING (UINT32_C(64) << 20)
#define SHM_MAX_RECORD (UINT32_C(16) << 10)
#define SHM_MAX_LANES 256
#define SHM_MAX_QPS (1 << 18)
#define SHM_MAX_SHARES 8 /* that one end of a connection ever offers */
#define SHM_MAX_SHARED_SEND (UINT32_C(128) << 10)

/*
 * A connection's memory is four rings. Responses have their own, which the requester can always
 * drain, so they wait neither for a receive buffer nor for the other direction.
 */
enum shm_side {
	SHM_DIALLER,
	SHM_LISTENER
};
enum shm_stream {
	SHM_REQUESTS,
	SHM_RESPONSES
};

enum shm_ring_flag {
	SHM_RING_COLD = 1 << 0, /* the reader wants the doorbell rung */
	SHM_RING_CLOSED = 1 << 1, /* the reader is gone for good */
	SHM_RING_ASLEEP = 1 << 2, /* as COLD, until it has answered the doorbell once */
	SHM_RING_STUCK = 1 << 3, /* likewise, when its own records are consumed or answered */
	SHM_RING_REVOKED = 1 << 4, /* the reader has taken back what its own records refer to */
};

/* The reader writes these words. The first two seldom change, so the writer has them in cache. */
struct shm_ring {
	_Alignas(SHM_APART) uint32_t flags;
	uint32_t mapped; /* bit N: records may refer to the Nth share that the writer offered */
	_Alignas(SHM_APART) uint64_t tail; /* bytes consumed, ever */
	_Alignas(SHM_APART) uint8_t data[];
};

/* A record starts on a line, with one word: stamp (high 32 bits), kind (8), payload length (24). */
#define SHM_HEADER 8

enum shm_record_kind {
	SHM_RECORD_SEND, /* a whole message, or its last part */
	SHM_RECORD_SEND_PART,
	SHM_RECORD_WRITE, /* a rdmsg_target, then data */
	SHM_RECORD_READ, /* a rdmsg_target */
	SHM_RECORD_REWIND, /* the next record is at the start of the ring */
	SHM_RECORD_DATA, /* the next bytes of the oldest READ */
	SHM_RECORD_DONE, /* the same, and the oldest WRITE or READ has succeeded */
	SHM_RECORD_DENIED,
	SHM_RECORD_SEND_SHARED, /* a whole message, as pieces; the tail passes it once it is copied
				 */
};

#define SHM_PIECE_INLINE UINT32_MAX

struct shm_piece {
	uint64_t offset;
	uint32_t length;
	uint32_t share; /* or SHM_PIECE_INLINE: the bytes follow, with no padding */
};

/* In a WRITE's later records, the target is what is left of the range. */
_Static_assert(sizeof(struct rdmsg_target) == 16, "records hold it as it is");
_Static_assert(SHM_MAX_LANES <= RDMSG_KEYS_MAX_LANES, "each lane pins ranges");

/* A device shares one of these per lane. Summary bit B covers the words B, B + 64, B + 128... */
struct shm_bell {
	_Alignas(SHM_APART) uint64_t summary;
	uint64_t sleeps; /* so far; whoever rings sends one WAKE for each new value */
	_Alignas(SHM_APART) uint64_t words[SHM_MAX_QPS / 64]; /* bit N: QP number N + 1 */
};

#define SHM_BELLS_SIZE (SHM_MAX_LANES * sizeof(struct shm_bell))

enum shm_message_type {
	SHM_MESSAGE_CONNECT, /* with two descriptors: the doorbells and the rings */
	SHM_MESSAGE_ACCEPT, /* with one: the doorbells */
	SHM_MESSAGE_REJECT, /* by the application */
	SHM_MESSAGE_REFUSE, /* by the driver */
	SHM_MESSAGE_ESTABLISH,
	SHM_MESSAGE_DISCONNECT, /* the QP may live on; the socket closes once it is gone too */
	SHM_MESSAGE_WAKE,
	SHM_MESSAGE_SHARE, /* with one descriptor: the next share, to be mapped read-only */
};

struct shm_message {
	uint32_t magic; /* this and the version stay in place in every version */
	uint32_t version;
	uint32_t type;
	uint32_t error; /* REFUSE: an errno */
	uint32_t ring_size; /* offered by CONNECT; ACCEPT may lower it */
	uint32_t lane;
	uint32_t qp_num;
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
shm_ring_footprint(uint32_t ring_size)
{
	return RTE_ALIGN_CEIL(sizeof(struct shm_ring) + ring_size + shm_record_limit(ring_size),
			      SHM_PAGE);
}

static inline size_t
shm_rings_size(uint32_t ring_size)
{
	return 4 * shm_ring_footprint(ring_size);
}

static inline struct shm_ring *
shm_ring_at(void *rings, uint32_t ring_size, enum shm_side writer, enum shm_stream stream)
{
	return (struct shm_ring *)((uint8_t *)rings +
				   (2 * stream + writer) * shm_ring_footprint(ring_size));
}

#endif
