/* SPDX-License-Identifier: BSD-3-Clause */
/* What the cases on application memory share: guarded areas that know what they should hold. */
#ifndef TEST_ENGINE_BULK_H
#define TEST_ENGINE_BULK_H

#include "engine/fixture.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
/* Far more than a connection has outstanding, so it cannot end unless its sender keeps polling. */
#define LONG_OP (4 * MIB)
#define READ_WRITE (RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE)

enum area_kind {
	AREA_MALLOC,
	AREA_MMAP,
	AREA_MEMZONE,
	AREA_HUGEPAGES
};

enum direction {
	READ,
	WRITE
};

/* Random bytes at an odd address, with guard bytes on either side. */
struct area {
	uint8_t *bytes;
	size_t length;
	uint8_t *expected; /* what each of the bytes should be */
	struct test_node *node;
	struct rdmsg_mem *mem; /* NULL unless it is registered */

	enum area_kind kind;
	uint8_t *block;
	size_t block_size;
	const struct rte_memzone *zone;
	struct area *next;
};

/* A case after which every area must hold what is expected, and be free to deregister. */
#define BULK_CASE(name) \
	static void name##_body(void); \
	CASE(name) \
	{ \
		bulk_run(name##_body); \
	} \
	static void name##_body(void)

void bulk_run(void (*body)(void));

struct area *area_make(enum area_kind kind, size_t length);
void area_register(struct area *area, struct test_node *node, unsigned int flags);
void area_deregister(struct area *area);

/* From malloc, and registered. */
struct area *area_on(struct test_node *node, size_t length);

struct rdmsg_key area_export(struct area *area, size_t offset, size_t length, unsigned int access);
struct rdmsg_iov area_piece(const struct area *area, size_t offset, size_t length);

/* Fails unless the area holds what is expected, and its guards are whole. */
void area_check(const struct area *area);

/* Expects whatever the area holds now, but still the same guards. */
void area_accept(struct area *area);

/* Puts the link's next message at the start of the area. */
void area_load_message(struct area *area, struct test_link *link, uint32_t length);

/* Wraps the start of the area. The callback counts in `freed`. */
struct rte_mbuf *area_wrap(struct area *area, size_t length, unsigned int *freed);

/* Both of those, and sends it. */
void area_send(struct area *area, struct test_link *link, uint32_t length, unsigned int *freed);

/* A connection, an area at each end, and a key for reading and writing all of the remote one. */
struct bulk {
	struct test_link *a, *b;
	struct area *local, *remote;
	struct rdmsg_key key;
};

struct bulk bulk_over(struct pair pair, size_t length);

int try_op(struct test_link *link, enum direction direction, const struct rdmsg_key *key,
	   uint64_t offset, const struct rdmsg_iov *iov, uint32_t count);

/* Waits for every DONE of the link, all of which must be successes. */
void await_ops(const struct test_link *link);

unsigned int ops_with_status(const struct test_link *link, unsigned int status);

/* Starts to move a stretch between the same places of the two areas. */
void bulk_start(const struct bulk *bulk, enum direction direction, size_t offset, size_t length);

/* The same, and expects it to move. */
void bulk_move(const struct bulk *bulk, enum direction direction, size_t offset, size_t length);

/* Starts to move all of the area, and returns once its first bytes have landed. */
void bulk_get_under_way(const struct bulk *bulk, enum direction direction);

/* Waits until the link has closed because an operation was refused, and its peer has too. */
void await_denied(struct test_link *link);

#endif
