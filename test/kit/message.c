/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes and checks patterned messages. */
#include <stdbool.h>
#include <stdlib.h>

#include "kit/message.h"
#include "kit/test.h"

/* A prime, so that no buffer size brings the same bytes round again. */
#define PERIOD 65521
#define MAX_EXTERNAL 60000
#define MAX_CUTS 40

struct external {
	struct rte_mbuf_ext_shared_info info;
	struct test_source *source;
	uint8_t data[];
};

/* A period and then one segment's worth more, so that every segment is one run of it. */
static uint8_t pattern[PERIOD + UINT16_MAX];

RTE_INIT(pattern_init)
{
	uint64_t random = 0;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i < PERIOD ? (uint8_t)test_random(&random) : pattern[i - PERIOD];
}

static const uint8_t *
pattern_at(uint64_t key, uint32_t length, uint32_t offset)
{
	uint64_t state = key ^ ((uint64_t)length << 32);

	return &pattern[(test_random(&state) % PERIOD + offset) % PERIOD];
}

static uint32_t
below(struct test_source *source, uint32_t limit)
{
	return test_random(&source->random) % limit;
}

static void
external_free(void *address __rte_unused, void *arg)
{
	struct external *external = arg;

	external->source->externals--;
	free(external);
}

/* The buffer is exactly as long as its data, so that a sanitizer sees any read beyond it. */
static void
external_attach(struct test_source *source, struct rte_mbuf *seg, uint16_t length)
{
	struct external *external = malloc(sizeof(*external) + length);

	if (external == NULL)
		abort();
	external->source = source;
	external->info =
		(struct rte_mbuf_ext_shared_info){.free_cb = external_free, .fcb_opaque = external};
	rte_mbuf_ext_refcnt_set(&external->info, 1);
	rte_pktmbuf_attach_extbuf(seg, external->data, RTE_BAD_IOVA, length, &external->info);
	source->externals++;
}

/* Makes a segment of as much of `wanted` as its kind can hold. */
static struct rte_mbuf *
segment_make(struct test_source *source, enum test_shape kind, uint32_t wanted)
{
	bool pinned = rte_pktmbuf_priv_flags(source->pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF;
	struct rte_mbuf *seg, *clone;

	/* A pinned mbuf cannot take another buffer, and a clone would hide which one it holds. */
	if (kind == TEST_SHAPE_STRAY || (kind != TEST_SHAPE_PLAIN && pinned))
		seg = rte_pktmbuf_alloc(source->stray_pool);
	else
		seg = rte_pktmbuf_alloc(source->pool);
	if (seg == NULL)
		return NULL;
	if (kind == TEST_SHAPE_EXTERNAL)
		external_attach(source, seg, RTE_MIN(wanted, (uint32_t)MAX_EXTERNAL));
	rte_pktmbuf_append(seg, RTE_MIN(wanted, (uint32_t)rte_pktmbuf_tailroom(seg)));
	if (kind != TEST_SHAPE_CLONED)
		return seg;
	/* The clone's own pool is unknown to the engine, which must go by the data's address. */
	clone = rte_pktmbuf_clone(seg, source->stray_pool);
	rte_pktmbuf_free(seg);
	return clone;
}

/* Mostly few, and sometimes more than any device's gather list takes. */
static uint32_t
random_cuts(struct test_source *source)
{
	return below(source, 4) == 0 ? below(source, MAX_CUTS) : below(source, 3);
}

struct rte_mbuf *
test_message_make(struct test_source *source, uint64_t key, uint32_t length, enum test_shape shape)
{
	bool random = shape == TEST_SHAPE_RANDOM;
	/* One unregistered segment may have it all copied, so half the chains have none. */
	uint32_t kinds = random && below(source, 2) == 0 ? TEST_SHAPE_STRAY : TEST_SHAPE_RANDOM;
	uint32_t cuts = random ? random_cuts(source) : 0;
	struct rte_mbuf *head = NULL, *tail = NULL;
	uint32_t offset = 0;

	do {
		uint32_t wanted = length - offset;
		struct rte_mbuf *seg;

		if (cuts > 0 && below(source, 6) == 0)
			wanted = 0;
		else if (cuts > 0)
			wanted = below(source, RTE_MIN(wanted, 2 * wanted / cuts) + 1);
		seg = segment_make(source, random ? below(source, kinds) : shape, wanted);
		if (seg == NULL) {
			rte_pktmbuf_free(head);
			return NULL;
		}
		offset += seg->data_len;
		if (head == NULL) {
			head = seg;
		} else {
			tail->next = seg;
			head->nb_segs++;
		}
		tail = seg;
		cuts -= cuts > 0;
	} while (offset < length || cuts > 0);
	head->pkt_len = length;
	test_message_write(head, key);
	return head;
}

void
test_message_write(struct rte_mbuf *msg, uint64_t key)
{
	uint32_t offset = 0;

	for (struct rte_mbuf *seg = msg; seg != NULL; offset += seg->data_len, seg = seg->next)
		memcpy(rte_pktmbuf_mtod(seg, void *), pattern_at(key, msg->pkt_len, offset),
		       seg->data_len);
}

void
test_message_fill(uint8_t *data, uint64_t key, uint32_t length)
{
	for (uint32_t offset = 0; offset < length; offset += PERIOD)
		memcpy(data + offset, pattern_at(key, length, offset),
		       RTE_MIN(length - offset, (uint32_t)PERIOD));
}

void
test_message_check(const struct rte_mbuf *msg, uint64_t key)
{
	uint32_t length = msg->pkt_len, offset = 0, segments = 0;

	for (const struct rte_mbuf *seg = msg; seg != NULL; seg = seg->next, segments++) {
		assert_int_equal(rte_mbuf_refcnt_read(seg), 1);
		assert_true(seg->data_off + seg->data_len <= seg->buf_len);
		if (memcmp(rte_pktmbuf_mtod(seg, const void *), pattern_at(key, length, offset),
			   seg->data_len) != 0)
			fail_msg("A message of %u bytes is wrong in the %u at offset %u", length,
				 seg->data_len, offset);
		offset += seg->data_len;
	}
	assert_int_equal(offset, length);
	assert_int_equal(segments, msg->nb_segs);
}
