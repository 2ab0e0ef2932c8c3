/* SPDX-License-Identifier: BSD-3-Clause */
/* The calling thread's last failure, as a sentence. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <rte_errno.h>

#include "util/error.h"

#define DECIMAL "0123456789"
#define UUID_DIGITS 32

static _Thread_local char sentence[RDMSG_ERROR_SIZE];

/* The bytes in the first character, or 0 if it is a control character or is not UTF-8. */
static unsigned int
printable_length(const char *text)
{
	static const uint32_t least_of_length[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
	const unsigned char lead = text[0];
	const unsigned int length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	uint32_t code = lead & (0xff >> length);

	if (lead < 0xc0)
		return lead >= ' ' && lead <= '~';
	for (unsigned int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < least_of_length[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

/*
 * A sentence may repeat what was typed, and that may be a key in the wrong place. So this hides
 * hex that is longer than a UUID, unless it is part of a path.
 */
static void
hide_keys(char *text)
{
	bool is_in_path = false;

	for (char *at = text; *at != '\0';) {
		size_t digits = strspn(at, "0123456789abcdefABCDEF");
		bool is_mixed = strspn(at, DECIMAL) < digits && strcspn(at, DECIMAL) < digits;

		is_in_path = *at == '/' || (is_in_path && strchr(" ,=+", *at) == NULL);
		if (digits > UUID_DIGITS && is_mixed && !is_in_path)
			memset(at, '*', digits);
		at += RTE_MAX(digits, (size_t)1);
	}
}

void
rdmsg_error_set(int error, const char *format, ...)
{
	char text[RDMSG_ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (char *at = text; *at != '\0';) {
		unsigned int length = printable_length(at);

		if (length == 0)
			*at++ = '?';
		at += length;
	}
	hide_keys(text);
	memcpy(sentence, text, strlen(text) + 1);
	rte_errno = error;
}

const char *
rdmsg_error_text(void)
{
	return sentence;
}

void
rdmsg_assert_failed(const char *condition, const char *file, int line)
{
	fprintf(stderr, "rdmsg: %s:%d: assertion failed: %s\n", file, line, condition);
	abort();
}
