/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory between two guards, for a driver to read or write. */
#ifndef TEST_FUZZ_BLOCK_H
#define TEST_FUZZ_BLOCK_H

#include "dev/dev.h"

/* What the peer may not read is SECRET, a byte that it never writes itself. */
enum fill {
	SECRET = 0xa5,
	PUBLIC = 0x5a,
	FORGED = 0x11,
};

struct block {
	uint8_t *bytes;
	uint32_t length;
	enum fill fill;
	bool writable;
};

struct block block_make(uint32_t length, enum fill fill, bool writable);

/* Checks the guards, and that it is unchanged unless it is writable. It may be freed already. */
void block_free(struct block *block);

bool is_all(const uint8_t *bytes, size_t length, uint8_t value);

#endif
