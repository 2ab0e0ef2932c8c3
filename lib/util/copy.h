/* SPDX-License-Identifier: BSD-3-Clause */
/* A copy for lengths at which a call of memcpy() costs more than the bytes. */
#ifndef RDMSG_UTIL_COPY_H
#define RDMSG_UTIL_COPY_H

#include <stdint.h>
#include <string.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

/* Covers from `piece` to twice as many bytes. */
static __rte_always_inline void
rdmsg_copy_both_ends(uint8_t *to, const uint8_t *from, size_t length, size_t piece)
{
	memcpy(to, from, piece);
	memcpy(to + length - piece, from + length - piece, piece);
}

static __rte_always_inline void
rdmsg_copy_short(uint8_t *to, const uint8_t *from, size_t length)
{
	if (unlikely(length > 64)) {
		memcpy(to, from, 64);
		if (length <= 96) {
			if (length > 80)
				memcpy(to + 64, from + 64, 16);
			memcpy(to + length - 16, from + length - 16, 16);
			return;
		}
		for (size_t at = 64; at < length - 64; at += 64)
			memcpy(to + at, from + at, 64);
		memcpy(to + length - 64, from + length - 64, 64);
	} else if (likely(length >= 32)) {
		rdmsg_copy_both_ends(to, from, length, 32);
	} else if (length >= 16) {
		rdmsg_copy_both_ends(to, from, length, 16);
	} else if (length >= 8) {
		rdmsg_copy_both_ends(to, from, length, 8);
	} else if (length >= 4) {
		rdmsg_copy_both_ends(to, from, length, 4);
	} else if (length > 0) {
		to[length / 2] = from[length / 2];
		rdmsg_copy_both_ends(to, from, length, 1);
	}
}

#endif
