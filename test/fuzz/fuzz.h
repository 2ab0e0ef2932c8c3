/* SPDX-License-Identifier: BSD-3-Clause */
/* What every fuzz target shares: its entry point, its checks, and the reading of its input. */
#ifndef TEST_FUZZ_FUZZ_H
#define TEST_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

/* Called by libFuzzer, or else by replay.c. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* It aborts, which is how a fuzzer learns of a finding. */
#define CHECK(condition) \
	((condition) ? (void)0 : rdmsg_assert_failed(#condition, __FILE__, __LINE__))

/* Unless it has started. The log is printed only if RDMSG_FUZZ_LOG is set. */
void fuzz_start_eal(unsigned int megabytes);

struct input {
	const uint8_t *at;
	size_t left;
};

/* Takes a little-endian number of so many bytes. Past the end there are zeros. */
uint64_t input_number(struct input *input, unsigned int bytes);

/* One byte's choice from 0 to count - 1. */
unsigned int input_choice(struct input *input, unsigned int count);

/* Mostly 0, often slightly more or less, and sometimes anything: to be added to a right value. */
uint64_t input_error(struct input *input);

/* A terminated copy of exactly that size, so that a sanitizer sees a read beyond it. For free(). */
char *fuzz_copy(const uint8_t *data, size_t size);

/* The call failed for bad input, and left a sentence that is safe to print. Clears it. */
void check_refusal(int rc);

#endif
