/* SPDX-License-Identifier: BSD-3-Clause */
/* Looks at what is left in a ring. Nothing is copied, so it takes the peer's word. */
#include "group.h"
#include "path/batch.h"

/* The bytes that a part's pieces add up to. */
static uint64_t
measure_part(const struct shm_record *record)
{
	struct shm_piece piece;
	uint64_t bytes = 0;

	for (uint64_t at = sizeof(uint64_t); at + sizeof(piece) <= record->length;
	     at += sizeof(piece) + (piece.share == SHM_PIECE_INLINE ? piece.length : 0)) {
		memcpy(&piece, record->payload + at, sizeof(piece));
		bytes += piece.length;
	}
	return bytes;
}

/* How many messages the record completes. `lacking` is what is left of one that has begun. */
static uint32_t
count_messages(const struct shm_record *record, uint64_t *lacking)
{
	struct shm_batch batch;

	switch (record->kind) {
	case SHM_RECORD_BATCH:
		memcpy(&batch, record->payload, sizeof(batch));
		return RTE_MIN(batch.count, (uint32_t)BATCH_MAX_COUNT);
	case SHM_RECORD_PART:
		if (*lacking == 0)
			memcpy(lacking, record->payload, sizeof(*lacking));
		*lacking -= measure_part(record);
		return *lacking == 0;
	default:
		return record->kind == SHM_RECORD_MESSAGE || record->kind == SHM_RECORD_SLOTS;
	}
}

uint32_t
shm_find_head(const struct shm_path *p, uint32_t known)
{
	struct shm_reader in = p->in;
	struct shm_record record;

	if (known - in.tail <= in.mask + 1)
		in.tail = known;
	while (in.tail - p->in.tail <= in.mask && shm_reader_peek(&in, &record) == SHM_RING_READY) {
		if (record.kind == SHM_RECORD_REWIND)
			shm_reader_rewind(&in);
		else
			shm_reader_consume(&in, &record);
	}
	return in.tail;
}

uint32_t
shm_count_unread(const struct shm_path *p, uint32_t enough)
{
	struct shm_reader in = p->in;
	struct shm_record record;
	uint64_t lacking = p->rx.message.left;
	uint32_t count = 0;

	for (uint32_t left = p->rx.ended ? 0 : in.mask / SHM_LINE;
	     left > 0 && count < enough && shm_reader_peek(&in, &record) == SHM_RING_READY;
	     left--) {
		if (record.kind == SHM_RECORD_REWIND) {
			shm_reader_rewind(&in);
			continue;
		}
		count += count_messages(&record, &lacking);
		shm_reader_consume(&in, &record);
	}
	return count - RTE_MIN(count, p->rx.batch_index);
}
