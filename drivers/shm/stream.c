/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copies long runs into shared memory. Between cores that share no cache, taking each line back
 * from the reader costs more than writing past the caches, and between near ones much less. Nothing
 * says where a peer runs, or for how long, so both ways are timed now and then.
 */
#include <rte_vect.h>

#include "group.h"

#ifdef RTE_ARCH_X86

#define RECORDS_PER_TRIAL 128
/* The reader then fetches from memory, so the writer's gain must be clear. */
#define LEAST_GAIN 2
#define MOST_VOTES 3

static void
stream_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t at = RTE_MIN(length, -(uintptr_t)to % sizeof(__m128i));

	rdmsg_copy_short(to, from, at);
	for (; length - at >= sizeof(__m128i); at += sizeof(__m128i))
		_mm_stream_si128((__m128i *)(to + at),
				 _mm_loadu_si128((const __m128i *)(from + at)));
	rdmsg_copy_short(to + at, from + at, length - at);
}

/* The first line may have a record's header, and so is stored as usual. */
static void
copy(struct cursor *cursor, uint8_t *to, uint32_t length, bool streams)
{
	uint32_t at = streams ? -(uintptr_t)to % SHM_LINE : length;

	cursor_read(cursor, to, at);
	while (at < length) {
		struct rdmsg_sge run = cursor_take(cursor, length - at);

		stream_bytes(to + at, sge_bytes(&run), run.length);
		at += run.length;
	}
	/* A release does not order such stores. */
	if (streams)
		_mm_sfence();
}

/* Returns nanoseconds for each MiB. */
static uint64_t
time_copy(const struct shm_path *p, struct cursor *cursor, uint8_t *to, uint32_t length,
	  bool streams)
{
	const struct shm_dev *dev = shm_dev_of(p->base.group->dev);
	uint64_t start_ns = shm_dev_now(dev);

	copy(cursor, to, length, streams);
	return ((shm_dev_now(dev) - start_ns) << 20) / length;
}

void
shm_stream_copy(struct shm_path *p, struct cursor *cursor, uint8_t *to, uint32_t length)
{
	struct shm_streaming *s = &p->streaming;

	if (length < SHM_PAGE) {
		cursor_read(cursor, to, length);
		return;
	}
	switch (s->records++ % RECORDS_PER_TRIAL) {
	case 0:
		s->cached_cost = time_copy(p, cursor, to, length, false);
		break;
	case 1:
		if (s->cached_cost > LEAST_GAIN * time_copy(p, cursor, to, length, true))
			s->votes += s->votes < MOST_VOTES;
		else
			s->votes -= s->votes > 0;
		break;
	default:
		copy(cursor, to, length, s->votes > MOST_VOTES / 2);
	}
}

#else

void
shm_stream_copy(struct shm_path *p __rte_unused, struct cursor *cursor, uint8_t *to,
		uint32_t length)
{
	cursor_read(cursor, to, length);
}

#endif
