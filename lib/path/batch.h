/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Small messages that wait together travel in one *batch*: their bytes with no padding, after a
 * table of 16-bit lengths unless all have the same.
 */
#ifndef RDMSG_PATH_BATCH_H
#define RDMSG_PATH_BATCH_H

#include "path/rx_pool.h"

#define BATCH_MAX_COUNT UINT8_MAX

struct batch {
	uint32_t count;
	uint32_t size;
	uint32_t even_length; /* of each message, or 0 if a table of lengths comes first */
};

/*
 * Packs the leading messages of up to `longest` bytes, which the first must be, into `room` bytes.
 * It packs none if fewer than two fit.
 */
struct batch batch_pack(uint8_t *to, uint32_t room, struct rte_mbuf *const *msgs, uint32_t n,
			uint32_t longest);

/*
 * Copies n messages into raw mbufs, and returns where it stopped. The lengths, if they are not all
 * even_length, must have been checked and be in private memory.
 */
const uint8_t *batch_unpack(struct rte_mbuf *const *msgs, size_t n, const uint8_t *lengths,
			    size_t even_length, const uint8_t *from, mbuf_rearm rearm,
			    uint64_t handle);

#endif
