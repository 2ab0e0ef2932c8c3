/* SPDX-License-Identifier: BSD-3-Clause */
/* Guarded memory. A write to a guard is found in any build, and a read of one under ASan. */
#include <string.h>

#include <sanitizer/asan_interface.h>

#include "block.h"
#include "fuzz.h"

#define GUARD 64

bool
is_all(const uint8_t *bytes, size_t length, uint8_t value)
{
	return length == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0);
}

struct block
block_make(uint32_t length, enum fill fill, bool writable)
{
	uint8_t *memory = malloc(GUARD + length + GUARD);

	CHECK(memory != NULL);
	memset(memory, SECRET, GUARD + length + GUARD);
	memset(memory + GUARD, fill, length);
	ASAN_POISON_MEMORY_REGION(memory, GUARD);
	ASAN_POISON_MEMORY_REGION(memory + GUARD + length, GUARD);
	return (struct block){memory + GUARD, length, fill, writable};
}

void
block_free(struct block *block)
{
	if (block->bytes == NULL)
		return;
	ASAN_UNPOISON_MEMORY_REGION(block->bytes - GUARD, GUARD + block->length + GUARD);
	CHECK(is_all(block->bytes - GUARD, GUARD, SECRET));
	CHECK(is_all(block->bytes + block->length, GUARD, SECRET));
	CHECK(block->writable || is_all(block->bytes, block->length, block->fill));
	free(block->bytes - GUARD);
	block->bytes = NULL;
}
