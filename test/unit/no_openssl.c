/* SPDX-License-Identifier: BSD-3-Clause */
/* The library as -Dopenssl=disabled makes it. */
#include <rdmsg.h>

#include "kit/cases.h"
#include "kit/psk.h"

CASE(only_a_key_is_refused)
{
	struct rdmsg *engine = rdmsg_open("shm");

	assert_non_null(engine);
	assert_int_equal(rdmsg_close(engine), 0);
	assert_not_made(rdmsg_open(test_format("shm,psk_file=%s", test_psk_file("a"))), ENOTSUP,
			"without OpenSSL");
}

int
main(void)
{
	return cases_main("no_openssl", NULL, NULL, NULL);
}
