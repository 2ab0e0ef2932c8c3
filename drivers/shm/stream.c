/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copies long runs into shared memory. Between cores that share no cache, taking each line back
 * from the reader costs more than writing past the caches, and between near ones much less.
 */
#include <rte_vect.h>

#include "group.h"

#ifdef RTE_ARCH_X86

static void
stream_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t at = RTE_MIN(length, -(uintptr_t)to % sizeof(__m128i));
	size_t end = at + RTE_ALIGN_FLOOR(length - at, sizeof(__m128i));

	rdmsg_copy_short(to, from, at);
	/* With one store a round, its speed would depend on where the linker puts the loop. */
#pragma GCC unroll 4
	for (; at < end; at += sizeof(__m128i))
		_mm_stream_si128((__m128i *)(to + at),
				 _mm_loadu_si128((const __m128i *)(from + at)));
	rdmsg_copy_short(to + at, from + at, length - at);
}

/* The first line may have a record's header, and the reader times the last: both stay cached. */
void
shm_stream_copy(const struct shm_path *p, struct cursor *cursor, uint8_t *to, uint32_t length)
{
	uint32_t at = -(uintptr_t)to % SHM_LINE, end;

	if (length < SHM_PAGE || !shm_peer_is_far(p)) {
		cursor_read(cursor, to, length);
		return;
	}
	end = at + RTE_ALIGN_FLOOR(length - at - 1, SHM_LINE);
	cursor_read(cursor, to, at);
	while (at < end) {
		struct rdmsg_sge run = cursor_take(cursor, end - at);

		stream_bytes(to + at, sge_bytes(&run), run.length);
		at += run.length;
	}
	cursor_read(cursor, to + end, length - end);
	/* A release does not order such stores. */
	_mm_sfence();
}

#else

void
shm_stream_copy(const struct shm_path *p __rte_unused, struct cursor *cursor, uint8_t *to,
		uint32_t length)
{
	cursor_read(cursor, to, length);
}

#endif
