/* SPDX-License-Identifier: BSD-3-Clause */
/* See rte_mempool.h. */
#ifndef TEST_ANALYZER_RTE_MBUF_H
#define TEST_ANALYZER_RTE_MBUF_H

#include_next <rte_mbuf.h>

__typeof__(rte_pktmbuf_free) opaque_pktmbuf_free;

#define rte_pktmbuf_free opaque_pktmbuf_free

#endif
