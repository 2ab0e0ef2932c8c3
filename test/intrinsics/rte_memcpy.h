/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK's own is inlined wherever an mbuf is freed, and takes a third of the linter's time. The
 * linter and the sanitizers also know more of memcpy, such as that its areas must not overlap.
 * The ordinary build keeps DPDK's, since its tests count instructions.
 */
#if defined(__clang_analyzer__) || defined(RDMSG_CHECKS)
#include <stdio.h>
#include <string.h>

#include <rte_vect.h>

#define rte_memcpy memcpy
#else
#include_next <rte_memcpy.h>
#endif
