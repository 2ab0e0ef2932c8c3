/* SPDX-License-Identifier: BSD-3-Clause */
/* The window and ring that an end of a stream may offer, in set-up or in its first frame. */
#ifndef RDMSG_PATH_STREAM_TERMS_H
#define RDMSG_PATH_STREAM_TERMS_H

#include <stdbool.h>
#include <stdint.h>

#define STREAM_MIN_RING (64u << 10)
#define STREAM_MAX_RING (1u << 30)

static inline bool
stream_terms_are_valid(uint32_t window, uint64_t ring_size)
{
	return window > 0 && window <= INT32_MAX && ring_size >= STREAM_MIN_RING &&
	       ring_size <= STREAM_MAX_RING;
}

#endif
