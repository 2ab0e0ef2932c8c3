/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The two ends of a ring of records. Each keeps its position in private, and stays within the
 * ring's memory whatever the other end writes there.
 */
#ifndef RDMSG_SHM_RING_H
#define RDMSG_SHM_RING_H

#include <string.h>

#include <rte_branch_prediction.h>
#include <rte_prefetch.h>

#include "layout.h"
#include "util/copy.h"

#define SHM_SHORT_COPY 128

struct shm_reader {
	struct shm_ring *ring;
	uint32_t tail;
	uint32_t count; /* what it publishes with the tail */
	uint32_t mask;
	uint32_t max_payload;
};

struct shm_writer {
	struct shm_ring *ring;
	uint64_t seen; /* the reader's word, as last seen */
	uint32_t head;
	uint32_t limit; /* a ring's length past that tail */
	uint32_t mask;
	uint32_t max_payload;
};

struct shm_record {
	const uint8_t *payload; /* still shared: copy out, then check */
	uint32_t length;
	uint32_t kind;
};

/* A written record, which the reader cannot see or pass until its header is in place. */
struct shm_draft {
	uint64_t *place;
	uint64_t header;
};

enum shm_ring_result {
	SHM_RING_READY,
	SHM_RING_WAIT,
	SHM_RING_CORRUPT
};

/* Never 0, so fresh memory holds no record. */
static inline uint32_t
shm_stamp(uint32_t position)
{
	return position | 1;
}

static inline uint32_t
shm_span(uint32_t length)
{
	return RTE_ALIGN_CEIL(SHM_HEADER + length, SHM_LINE);
}

static inline uint64_t *
shm_header_at(struct shm_ring *ring, uint32_t mask, uint32_t position)
{
	return (uint64_t *)(ring->data + (position & mask));
}

/* Headers and small payloads are the common case, and not worth a call. */
static __rte_always_inline void
shm_copy(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length <= SHM_SHORT_COPY)
		rdmsg_copy_short(to, from, length);
	else
		memcpy(to, from, length);
}

/* Starts to take a line back from the reader. A build for any x86-64 would only prefetch it to
 * read. */
static __rte_always_inline void
shm_prefetch_to_write(const uint8_t *line)
{
#ifdef RTE_ARCH_X86_64
	__asm__ volatile("prefetchw %0" : : "m"(*line));
#else
	__builtin_prefetch(line, 1);
#endif
}

static inline struct shm_reader
shm_reader_make(struct shm_ring *ring, uint32_t size)
{
	return (struct shm_reader){
		.ring = ring,
		.mask = size - 1,
		.max_payload = shm_record_limit(size) - SHM_HEADER,
	};
}

/* Acquires what shm_draft_publish() released: the payload. */
static inline uint64_t
shm_reader_header(const struct shm_reader *reader)
{
	return __atomic_load_n(shm_header_at(reader->ring, reader->mask, reader->tail),
			       __ATOMIC_ACQUIRE);
}

static inline bool
shm_reader_has_record(const struct shm_reader *reader)
{
	return shm_reader_header(reader) >> 32 == shm_stamp(reader->tail);
}

/* While waiting: the next record's second line then travels with its first, not after it. */
static inline void
shm_reader_anticipate(const struct shm_reader *reader)
{
	rte_prefetch0(reader->ring->data + (reader->tail & reader->mask) + SHM_LINE);
}

static inline enum shm_ring_result
shm_reader_peek(const struct shm_reader *reader, struct shm_record *record)
{
	uint64_t header = shm_reader_header(reader);

	if (header >> 32 != shm_stamp(reader->tail))
		return SHM_RING_WAIT;
	record->payload = reader->ring->data + (reader->tail & reader->mask) + SHM_HEADER;
	record->length = header & 0xffffff;
	record->kind = (header >> 24) & 0xff;
	return likely(record->length <= reader->max_payload) ? SHM_RING_READY : SHM_RING_CORRUPT;
}

/* One comparison checks the stamp, the kind and the length. */
static inline bool
shm_reader_peek_message(const struct shm_reader *reader, struct shm_record *record,
			uint32_t longest)
{
	uint64_t length = shm_reader_header(reader) -
			  ((uint64_t)shm_stamp(reader->tail) << 32 | SHM_RECORD_MESSAGE << 24);

	record->payload = reader->ring->data + (reader->tail & reader->mask) + SHM_HEADER;
	record->length = length;
	return length <= longest;
}

static inline void
shm_reader_consume(struct shm_reader *reader, const struct shm_record *record)
{
	reader->tail += shm_span(record->length);
}

static inline void
shm_reader_rewind(struct shm_reader *reader)
{
	reader->tail = (reader->tail | reader->mask) + 1;
}

/* Releases the consumed records to shm_writer_refresh(). */
static inline void
shm_reader_publish(const struct shm_reader *reader)
{
	__atomic_store_n(&reader->ring->tail, (uint64_t)reader->count << 32 | reader->tail,
			 __ATOMIC_RELEASE);
}

static inline struct shm_writer
shm_writer_make(struct shm_ring *ring, uint32_t size)
{
	return (struct shm_writer){
		.ring = ring,
		.limit = size,
		.mask = size - 1,
		.max_payload = shm_record_limit(size) - SHM_HEADER,
	};
}

static inline bool
shm_writer_has_news(const struct shm_writer *writer)
{
	return __atomic_load_n(&writer->ring->tail, __ATOMIC_RELAXED) != writer->seen;
}

/* Returns false if the reader claims an impossible position. */
static inline bool
shm_writer_refresh(struct shm_writer *writer)
{
	uint64_t word = __atomic_load_n(&writer->ring->tail, __ATOMIC_ACQUIRE);

	if (writer->head - (uint32_t)word > writer->mask + 1)
		return false;
	writer->seen = word;
	writer->limit = (uint32_t)word + writer->mask + 1;
	return true;
}

/* The reader's count, as last seen. */
static inline uint32_t
shm_writer_count(const struct shm_writer *writer)
{
	return writer->seen >> 32;
}

static inline bool
shm_writer_has_room(const struct shm_writer *writer, uint32_t length)
{
	return likely(writer->limit - writer->head >= shm_span(length));
}

static inline uint8_t *
shm_writer_payload(const struct shm_writer *writer)
{
	return writer->ring->data + (writer->head & writer->mask) + SHM_HEADER;
}

/*
 * The reader will look at `next` as soon as it has this record. Old payload there could pass for
 * a header, so it is wiped, but only if it would: a store would take the line from the reader.
 */
static inline struct shm_draft
shm_writer_draft(struct shm_writer *writer, enum shm_record_kind kind, uint32_t length,
		 uint32_t next)
{
	const struct shm_draft draft = {
		shm_header_at(writer->ring, writer->mask, writer->head),
		(uint64_t)shm_stamp(writer->head) << 32 | (uint32_t)kind << 24 | length,
	};
	uint64_t *stale = shm_header_at(writer->ring, writer->mask, next);

	if (unlikely(__atomic_load_n(stale, __ATOMIC_RELAXED) >> 32 == shm_stamp(next)))
		__atomic_store_n(stale, 0, __ATOMIC_RELAXED);
	writer->head = next;
	return draft;
}

static inline void
shm_draft_publish(struct shm_draft draft)
{
	__atomic_store_n(draft.place, draft.header, __ATOMIC_RELEASE);
}

static inline void
shm_writer_commit(struct shm_writer *writer, enum shm_record_kind kind, uint32_t length)
{
	shm_draft_publish(shm_writer_draft(writer, kind, length, writer->head + shm_span(length)));
}

/* Whether a rewind would leave room: the reader, as last seen, is close behind. */
static inline bool
shm_writer_can_rewind(const struct shm_writer *writer)
{
	return writer->limit - writer->head > writer->mask - (writer->head & writer->mask) / 2;
}

static inline void
shm_writer_rewind(struct shm_writer *writer)
{
	shm_draft_publish(
		shm_writer_draft(writer, SHM_RECORD_REWIND, 0, (writer->head | writer->mask) + 1));
}

#endif
