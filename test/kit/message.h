/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages whose bytes follow from a key and their length, in chains of any shape. */
#ifndef TEST_KIT_MESSAGE_H
#define TEST_KIT_MESSAGE_H

#include <rte_mbuf.h>

enum test_shape {
	TEST_SHAPE_PLAIN, /* full mbufs of the registered pool */
	TEST_SHAPE_CLONED, /* indirect mbufs, with data in the registered pool */
	TEST_SHAPE_STRAY, /* mbufs of the pool that no engine knows */
	TEST_SHAPE_EXTERNAL, /* buffers from malloc */
	TEST_SHAPE_RANDOM, /* all of those mixed, cut anywhere, with empty segments among them */
};

/* Where messages are made. One thread uses it at a time. */
struct test_source {
	struct rte_mempool *pool;
	struct rte_mempool *stray_pool;
	unsigned int externals; /* external buffers that have yet to be freed */
	uint64_t random;
};

/* Returns NULL if a pool is empty. */
struct rte_mbuf *test_message_make(struct test_source *source, uint64_t key, uint32_t length,
				   enum test_shape shape);

/* Writes the same bytes into a chain that has its lengths, or into a plain buffer. */
void test_message_write(struct rte_mbuf *msg, uint64_t key);
void test_message_fill(uint8_t *data, uint64_t key, uint32_t length);

/* Fails the test unless the chain is well formed, and has the bytes of this key and its length. */
void test_message_check(const struct rte_mbuf *msg, uint64_t key);

#endif
