/* SPDX-License-Identifier: BSD-3-Clause */
/* The quick way to free a burst must notice an mbuf that is not plain, wherever it stands. */
#include "util/mbufs.h"
#include "kit/cases.h"
#include "kit/pool.h"

#define POOL_MBUFS 16
#define BURST 6

enum oddity {
	CLONED,
	CHAINED,
	SHARED,
	FOREIGN
};

static void
free_with_one(enum oddity oddity)
{
	struct rte_mempool *pool = test_strict_pool_create(POOL_MBUFS, RTE_MBUF_DEFAULT_BUF_SIZE);
	struct rte_mempool *other = test_strict_pool_create(POOL_MBUFS, RTE_MBUF_DEFAULT_BUF_SIZE);

	for (unsigned int at = 0; at < BURST; at++) {
		struct rte_mbuf *burst[BURST],
			*odd = rte_pktmbuf_alloc(oddity == FOREIGN ? other : pool);

		assert_non_null(odd);
		assert_int_equal(rte_pktmbuf_alloc_bulk(pool, burst, BURST), 0);
		if (oddity == CLONED) {
			rte_pktmbuf_attach(burst[at], odd);
		} else if (oddity == CHAINED) {
			assert_int_equal(rte_pktmbuf_chain(burst[at], odd), 0);
		} else {
			rte_pktmbuf_free(burst[at]);
			burst[at] = odd;
			rte_mbuf_refcnt_update(odd, oddity == SHARED);
		}
		rdmsg_mbufs_free(burst, BURST);
		if (oddity == CLONED || oddity == SHARED)
			rte_pktmbuf_free(odd);
		assert_int_equal(rte_mempool_avail_count(pool), POOL_MBUFS);
		assert_int_equal(rte_mempool_avail_count(other), POOL_MBUFS);
	}
	rte_mempool_free(pool);
	rte_mempool_free(other);
}

CASE_CALL(a_clone_lets_go_of_its_buffer, free_with_one(CLONED))
CASE_CALL(a_chain_is_freed_whole, free_with_one(CHAINED))
CASE_CALL(a_shared_mbuf_stays_its_other_holders, free_with_one(SHARED))
CASE_CALL(an_mbuf_goes_to_its_own_pool, free_with_one(FOREIGN))

int
main(void)
{
	return cases_main("mbufs", NULL, NULL, NULL);
}
