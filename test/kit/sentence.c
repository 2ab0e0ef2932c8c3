/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks what a failed call says. It is apart, since it makes the linker take the library. */
#include <rdmsg.h>

#include "kit/cases.h"

void
assert_sentence(const char *part)
{
	const char *sentence = rdmsg_last_error();

	assert_contains(sentence, part);
	if (strchr(sentence, '\n') != NULL || sentence[strlen(sentence) - 1] != '.')
		fail_msg("\"%s\" is not one sentence", sentence);
}
