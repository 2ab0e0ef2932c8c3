/* SPDX-License-Identifier: BSD-3-Clause */
/* The calling thread's last failure, as a sentence. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <rte_errno.h>

#include "dev/error.h"

static _Thread_local char sentence[RDMSG_ERROR_SIZE];

void
rdmsg_error_set(int error, const char *format, ...)
{
	char text[RDMSG_ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (char *at = text; *at != '\0'; at++)
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			*at = '?';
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
