/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads the recorded conversations in wire/, whose notation doc/compatibility.md explains. */
#ifndef TEST_SYSTEM_RELEASED_TRANSCRIPT_H
#define TEST_SYSTEM_RELEASED_TRANSCRIPT_H

#include <stdbool.h>

#include "kit/test.h"

#define TRANSCRIPT_MAX_BYTES 1024

struct bytes {
	size_t length;
	uint8_t data[TRANSCRIPT_MAX_BYTES];
};

struct step {
	const char *action; /* what stands before the colon */
	void (*take)(char *rest);
};

/* Takes each step of a file in wire/. The table ends with NULL. */
void transcript_play(const char *name, const struct step *steps);

/* "FILE:LINE" of the step under way. */
const char *transcript_place(void);

struct bytes bytes_make(const char *recorded);

/* Gives the names that have no bytes yet theirs, if the rest is the same. */
bool bytes_match(const char *recorded, const void *data, size_t length);

void bytes_print(const void *data, size_t length);

void bytes_expect(const char *recorded, const void *data, size_t length);

#endif
