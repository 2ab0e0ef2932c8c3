/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs a fuzz target over its corpus, with any compiler. A corpus has one input a line, with %XX
 * for a byte, and comments that start with #.
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "fuzz.h"

/* In place. Returns the number of bytes. */
static size_t
decode(char *line)
{
	size_t size = 0;

	for (const char *at = line; *at != '\0' && *at != '\n'; size++) {
		if (at[0] == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
			line[size] = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
			at += 3;
		} else {
			line[size] = *at++;
		}
	}
	return size;
}

int
main(int argc, char **argv)
{
	unsigned int number = 0, inputs = 0;
	size_t capacity = 0;
	char *line = NULL;
	FILE *corpus;

	if (argc != 2) {
		fprintf(stderr, "usage: %s CORPUS\n", argv[0]);
		return 2;
	}
	corpus = fopen(argv[1], "r");
	if (corpus == NULL) {
		fprintf(stderr, "Cannot read %s (%s): name a file of test/fuzz/corpus.\n", argv[1],
			strerror(errno));
		return 2;
	}
	while (getline(&line, &capacity, corpus) > 0) {
		number++;
		if (line[0] == '#')
			continue;
		/* Beforehand, since a finding ends the process. */
		fprintf(stderr, "line %u\n", number);
		LLVMFuzzerTestOneInput((const uint8_t *)line, decode(line));
		inputs++;
	}
	free(line);
	fclose(corpus);
	printf("%u inputs replayed\n", inputs);
	return inputs == 0;
}
