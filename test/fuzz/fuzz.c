/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading a fuzzer's input, and the checks that several targets make. */
#include <errno.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

#include <rte_log.h>

#include "fuzz.h"
#include "kit/test.h"

void
fuzz_start_eal(unsigned int megabytes)
{
	static FILE *log;

	if (log != NULL)
		return;
	/* So that the kit's assertions are findings too. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	test_eal_init(megabytes);
	/* Log lines are formatted either way, since that reads what a peer has sent. */
	log = getenv("RDMSG_FUZZ_LOG") != NULL ? stderr : fopen("/dev/null", "we");
	CHECK(log != NULL && rte_openlog_stream(log) == 0);
}

uint64_t
input_number(struct input *input, unsigned int bytes)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < bytes && input->left > 0; i++, input->left--)
		value |= (uint64_t)*input->at++ << (8 * i);
	return value;
}

unsigned int
input_choice(struct input *input, unsigned int count)
{
	return input_number(input, 1) % count;
}

uint64_t
input_error(struct input *input)
{
	int choice = input_choice(input, 256);

	if (choice < 192)
		return 0;
	if (choice < 240)
		return choice - 216;
	if (choice < 248)
		return UINT64_C(1) << input_choice(input, 64);
	return input_number(input, choice - 247);
}

char *
fuzz_copy(const uint8_t *data, size_t size)
{
	char *copy = calloc(1, size + 1);

	CHECK(copy != NULL);
	return memcpy(copy, data, size);
}

/* The C library judges what is UTF-8, so that the code under test is not its own referee. */
void
check_refusal(int rc)
{
	static bool has_locale;
	wchar_t sentence[RDMSG_ERROR_SIZE];
	size_t length;

	has_locale = has_locale || setlocale(LC_CTYPE, "C.UTF-8") != NULL;
	CHECK(has_locale);
	CHECK(rc == -EINVAL);
	length = mbstowcs(sentence, rdmsg_error_text(), RTE_DIM(sentence));
	CHECK(length > 0 && length < RTE_DIM(sentence));
	for (size_t i = 0; i < length; i++)
		CHECK(sentence[i] >= 0xa0 || (sentence[i] >= ' ' && sentence[i] <= '~'));
	CHECK(sentence[length - 1] == '.');
	rdmsg_error_set(EINVAL, "%s", "");
}
