/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes what a packet link reads: terms, reject codes, metadata, and the headers that it hashes.
 */
#include "fuzz.h"
#include "kit/pool.h"
#include "pkt/link.h"
#include "pkt/metadata.h"

static void
try_terms(const uint8_t *data, size_t size)
{
	const struct terms ours = {
		.direction = RDMSG_PKT_RECEIVE, .metadata = true, .lane = 1, .lanes = 2};
	struct terms theirs, again;
	enum refusal refusal = terms_agree(&ours, data, size, &theirs);
	uint8_t written[TERMS_SIZE];

	if (refusal != REFUSAL_NONE) {
		CHECK(refusal_text(refusal) != NULL);
		return;
	}
	CHECK(size >= TERMS_SIZE && theirs.direction == RDMSG_PKT_SEND && theirs.metadata);
	CHECK(theirs.lane < theirs.lanes && theirs.lanes <= RDMSG_PKT_LANES_MAX);
	terms_write(&theirs, written);
	CHECK(terms_agree(&ours, written, sizeof(written), &again) == REFUSAL_NONE);
	CHECK(memcmp(&theirs, &again, sizeof(again)) == 0);
}

static void
try_code(uint32_t code)
{
	uint16_t lanes = 1;

	CHECK(refusal_text(refusal_read(code, &lanes)) != NULL);
	CHECK(lanes >= 1 && lanes <= RDMSG_PKT_LANES_MAX);
}

static struct rte_mbuf *
mbuf_of(struct rte_mempool *pool, const uint8_t *data, uint16_t size)
{
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

	CHECK(mbuf != NULL);
	memcpy(rte_pktmbuf_append(mbuf, size), data, size);
	return mbuf;
}

static void
try_metadata(struct rte_mempool *pool, const uint8_t *data, uint16_t size)
{
	struct rte_mbuf *msg = mbuf_of(pool, data, size);

	if (metadata_strip(msg)) {
		CHECK(msg->pkt_len + RDMSG_PKT_METADATA_SIZE == size &&
		      msg->data_len == msg->pkt_len);
		CHECK(msg->port < RTE_MAX_ETHPORTS || msg->port == RTE_MBUF_PORT_INVALID);
		CHECK(RTE_MBUF_DIRECT(msg) && !(msg->ol_flags & RTE_MBUF_F_TX_OFFLOAD_MASK));
	}
	rte_pktmbuf_free(msg);
}

/* A frame is of one flow, however it is split, and whatever lies behind it. */
static void
try_flow(struct rte_mempool *pool, const uint8_t *data, uint16_t size)
{
	static struct rdmsg_pkt link;
	uint16_t split = size > 0 ? data[0] % size : 0;
	struct rte_mbuf *whole = mbuf_of(pool, data, size), *parts = mbuf_of(pool, data, split);
	const struct bucket *bucket;

	CHECK(rte_pktmbuf_chain(parts, mbuf_of(pool, data + split, size - split)) == 0);
	bucket = flow_bucket(&link, parts);
	for (int fill = 0; fill < 2; fill++) {
		memset(rte_pktmbuf_mtod_offset(whole, void *, size), -fill,
		       rte_pktmbuf_tailroom(whole));
		CHECK(flow_bucket(&link, whole) == bucket);
	}
	rte_pktmbuf_free(whole);
	rte_pktmbuf_free(parts);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct rte_mempool *pool;

	if (pool == NULL) {
		fuzz_start_eal(32);
		pool = test_pool_create(8, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
		CHECK(metadata_register() == 0);
	}
	size = RTE_MIN(size, (size_t)256);
	try_terms(data, size);
	try_code(input_number(&(struct input){data, size}, sizeof(uint32_t)));
	try_metadata(pool, data, size);
	try_flow(pool, data, size);
	return 0;
}
