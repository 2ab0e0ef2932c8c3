/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes the lengths and sums of a changed RoCE packet right again, so that it is read further. */
#ifndef TEST_FUZZ_MEND_H
#define TEST_FUZZ_MEND_H

#include <stddef.h>
#include <stdint.h>

enum mend {
	MEND_LENGTHS = 1 << 0,
	MEND_CHECKSUM = 1 << 1,
	MEND_ICRC = 1 << 2,
};

/* The bytes start with an IPv4 header. What they are too short for is left undone. */
void mend_packet(uint8_t *ip, size_t size, unsigned int what);

#endif
