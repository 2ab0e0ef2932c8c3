/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK includes all of the compiler's intrinsics, and parsing those of AVX-512 takes half of a
 * file's compile time. The linter, the tests and their extra builds search this folder first, and
 * so stop at SSE4.2 where the target does. The product's ordinary build has the real headers.
 */
#if defined(__AVX__) || (defined(__RTM__) && defined(__clang__))
#include_next <immintrin.h>
#else
#include <nmmintrin.h>
#ifdef __RTM__
#include <x86gprintrin.h>
#endif
#endif
