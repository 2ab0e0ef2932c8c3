/* SPDX-License-Identifier: BSD-3-Clause */
/* What DPDK includes with gcc, in place of immintrin.h. See there. */
#if defined(__AVX__) || (defined(__RTM__) && defined(__clang__))
#include_next <x86intrin.h>
#else
#include <nmmintrin.h>
#ifdef __RTM__
#include <x86gprintrin.h>
#endif
#endif
