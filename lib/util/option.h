/* SPDX-License-Identifier: BSD-3-Clause */
/* Option tables: one row declares an option, and parsing, help and reports are driven from it. */
#ifndef RDMSG_UTIL_OPTION_H
#define RDMSG_UTIL_OPTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RDMSG_OPTION_TEXT_SIZE 256 /* room for a path */
/* The value of a number whose default is "auto", until it is given. */
#define RDMSG_OPTION_AUTO UINT64_MAX

#define RDMSG_MICROSECOND UINT64_C(1000)
#define RDMSG_MILLISECOND (1000 * RDMSG_MICROSECOND)
#define RDMSG_NEVER (UINT64_MAX / 4) /* a span that can be added to any time */
#define RDMSG_SECOND (1000 * RDMSG_MILLISECOND)

/* Text is stored as char[RDMSG_OPTION_TEXT_SIZE], and everything else as uint64_t. */
enum rdmsg_option_type {
	RDMSG_OPTION_NUMBER, /* 4096, 0x1000, 4k */
	RDMSG_OPTION_SIZE, /* bytes: 4096, 4k, 4KiB, 1.5 MB; every unit is binary */
	RDMSG_OPTION_TIME, /* stored in nanoseconds: 3s, 250 ms, 1.5min; no unit means seconds */
	RDMSG_OPTION_SWITCH, /* on, off, yes, no, true, false, 1, 0; a bare key means on */
	RDMSG_OPTION_CHOICE, /* stored as the index into choices; 4k is 4096, and yes is on */
	RDMSG_OPTION_TEXT,
};

struct rdmsg_option {
	const char *name;
	enum rdmsg_option_type type;
	size_t offset;
	const char *default_value; /* as it would be typed */
	uint64_t min, max; /* of a number, size or time */
	const char *help;
	const char *const *choices; /* ends with NULL */
};

struct rdmsg_option_table {
	const struct rdmsg_option *rows;
	unsigned int count;
	size_t values_size; /* of the structure that the offsets point into */
	/* Refuses what no range can, and needs neither EAL nor a device. It may be NULL. */
	int (*check)(const void *values);
};

/* Parses one value into its place in the structure. NULL stands for a bare key. */
int rdmsg_option_parse(const struct rdmsg_option *option, const char *text, void *values);

/* Writes the value in a form that parses back to it. */
void rdmsg_option_format(const struct rdmsg_option *option, const void *values, char *text,
			 size_t size);

/* Writes what the option takes: "1 to 1024", "on or off". */
void rdmsg_option_format_range(const struct rdmsg_option *option, char *text, size_t size);

/* Returns 1 for any way to type "on", 0 for "off", and otherwise -1. */
int rdmsg_switch_parse(const char *text);

/* Case does not matter, and a dash may stand for an underscore. The word is in lower case. */
bool rdmsg_word_matches(const char *typed, const char *word);

/* Cuts the white space off both ends, in place. */
char *rdmsg_trim(char *text);

/* Appends an item to a comma-separated list, as far as it fits. */
void rdmsg_list_append(char *list, size_t size, const char *item);

#endif
