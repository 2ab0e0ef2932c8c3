/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * clang-tidy searches this folder first. Its analyzer has a budget for each function, and would
 * spend most of it on DPDK's inline caches and reference counts, in which it reports nothing.
 */
#ifndef TEST_ANALYZER_RTE_MEMPOOL_H
#define TEST_ANALYZER_RTE_MEMPOOL_H

#include_next <rte_mempool.h>

__attribute__((nonnull)) __typeof__(rte_mempool_get) opaque_mempool_get;
__attribute__((nonnull)) __typeof__(rte_mempool_get_bulk) opaque_mempool_get_bulk;
__attribute__((nonnull(1))) __typeof__(rte_mempool_put) opaque_mempool_put;
__attribute__((nonnull)) __typeof__(rte_mempool_put_bulk) opaque_mempool_put_bulk;

#define rte_mempool_get opaque_mempool_get
#define rte_mempool_get_bulk opaque_mempool_get_bulk
#define rte_mempool_put opaque_mempool_put
#define rte_mempool_put_bulk opaque_mempool_put_bulk

#endif
