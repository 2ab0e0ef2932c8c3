/* SPDX-License-Identifier: BSD-3-Clause */
/* A count of what a worker really holds, to compare with its own books and with the pools. */
#ifndef TEST_SIM_CENSUS_H
#define TEST_SIM_CENSUS_H

#include "kit/node.h"
#include "kit/test.h"
#include "msg/core/worker.h"
#include "stream/stream.h"

#define POOLS 4

#define HOLDS(a, relation, b) \
	do { \
		uint64_t a_ = (a), b_ = (b); \
		if (unlikely(!(a_ relation b_))) \
			census_violated(census, #a " " #relation " " #b, a_, b_); \
	} while (0)

struct census {
	const struct test_node *node;
	struct rte_mempool *pools[POOLS];
	uint32_t mbufs[POOLS];
	uint32_t tx_mbufs;
	uint32_t claimed; /* for large messages */
};

void census_violated(const struct census *census, const char *rule, uint64_t a, uint64_t b);
void count_in(struct census *census, const struct rte_mempool *pool, uint32_t mbufs);
/* Returns its segments. */
uint32_t count_chain(struct census *census, struct rte_mbuf *segment);

/* Each adds what the worker's paths hold, and checks its transport's own books. */
void count_rc(struct census *census, const struct rdmsg_worker *w);
void count_shm(struct census *census, const struct rdmsg_worker *w);
void count_tcp(struct census *census, const struct rdmsg_worker *w);
void count_stream(struct census *census, const struct stream_path *p);
/* The same for what its calls hold. */
void count_rpc(struct census *census, struct test_app *app);

#endif
