/* SPDX-License-Identifier: BSD-3-Clause */
/* What DPDK includes with gcc, in place of immintrin.h. See there. */
#if defined(__AVX__) || defined(__RTM__)
#include_next <x86intrin.h>
#else
#include <nmmintrin.h>
#endif
