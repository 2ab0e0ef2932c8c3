/* SPDX-License-Identifier: BSD-3-Clause */
/* Failure sentences: whose they are, and that any text in them is safe to print. */
#include <errno.h>

#include <rte_errno.h>

#include "kit/cases.h"
#include "util/error.h"

CASE(a_failure_can_be_wrapped_in_another)
{
	assert_int_equal(rdmsg_fail(ENOMEM, "Only %d left.", 3), -ENOMEM);
	assert_int_equal(rte_errno, ENOMEM);
	assert_int_equal(rdmsg_fail(EIO, "No lane: %s", rdmsg_error_text()), -EIO);
	assert_int_equal(rte_errno, EIO);
	assert_string_equal(rdmsg_error_text(), "No lane: Only 3 left.");
}

CASE(only_printable_utf8_is_kept)
{
	static const char *const rows[][2] = {
		{"a\nb\tc\033[2J\x7f", "a?b?c?[2J?"},
		{"100%s", "100%s"},
		{"7\xc2\xb5s \xe2\x82\xac \xf0\x9f\x90\x87",
		 "7\xc2\xb5s \xe2\x82\xac \xf0\x9f\x90\x87"},
		/* A terminal takes either form of this control character as ESC [. */
		{"\xc2\x9bK \x9bK", "??K ?K"},
		/* Cut short, overlong, a surrogate, and beyond Unicode. */
		{"\xe2\x82 \xc0\x8a \xe0\x80\x8a \xed\xa0\x80 \xf4\x90\x80\x80",
		 "?? ?? ??? ??? ????"},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		rdmsg_error_set(EINVAL, "%s", rows[i][0]);
		assert_string_equal(rdmsg_error_text(), rows[i][1]);
	}
}

CASE(what_may_be_a_key_is_hidden)
{
	const char *uuid = "0123456789abcdef0123456789ABCDEF";

	rdmsg_error_set(EINVAL, "'%sf'", uuid);
	assert_string_equal(rdmsg_error_text(), "'*********************************'");
	rdmsg_error_set(EINVAL, "%s /app-%s%s %040d", uuid, uuid, uuid, 1);
	assert_null(strchr(rdmsg_error_text(), '*'));
	rdmsg_error_set(EINVAL, "capture=/file,%s%s", uuid, uuid);
	assert_null(strstr(rdmsg_error_text(), uuid));
}

CASE(a_long_sentence_is_cut)
{
	rdmsg_error_set(EINVAL, "%*s\xc2\xb5 and more", RDMSG_ERROR_SIZE - 2, "");
	assert_string_equal(rdmsg_error_text() + RDMSG_ERROR_SIZE - 3, " ?");
}

static void *
fail_elsewhere(void *arg __rte_unused)
{
	assert_string_equal(rdmsg_error_text(), "");
	rdmsg_error_set(EPIPE, "Theirs.");
	return NULL;
}

CASE(each_thread_has_its_own_sentence)
{
	rdmsg_error_set(EINVAL, "Ours.");
	test_thread_join(test_thread_start(fail_elsewhere, NULL));
	assert_string_equal(rdmsg_error_text(), "Ours.");
	assert_int_equal(rte_errno, EINVAL);
}

int
main(void)
{
	return cases_run("error", NULL, NULL, NULL);
}
