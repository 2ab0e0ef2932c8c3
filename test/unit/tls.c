/* SPDX-License-Identifier: BSD-3-Clause */
/* Two TLS sessions, back to back. */
#include <errno.h>

#include <rte_common.h>

#include "kit/cases.h"
#include "kit/psk.h"
#include "tls/session.h"

#define LONGEST (3 * TLS_MAX_RECORD + 100)

static struct tls_context *context;
static struct tls *ends[2];
static uint8_t plain[LONGEST], wire[TLS_SEALED_SIZE(LONGEST)], opened[LONGEST + TLS_MAX_RECORD];

static int
shake_hands(void **state __rte_unused)
{
	uint8_t flights[2][TLS_MAX_FLIGHT];
	size_t length = 0;

	assert_int_equal(tls_context_open(test_psk_file("a"), &context), 0);
	ends[0] = tls_dial(context, 0);
	ends[1] = tls_listen(context);
	for (unsigned int turn = 0; turn < 4; turn++) {
		struct tls_io io = {flights[!(turn % 2)], length, flights[turn % 2],
				    TLS_MAX_FLIGHT};

		assert_int_equal(tls_handshake(ends[turn % 2], &io), turn < 2 ? -EAGAIN : 0);
		length = io.out - flights[turn % 2];
	}
	for (size_t i = 0; i < sizeof(plain); i++)
		plain[i] = i % 251;
	return 0;
}

static int
release_sessions(void **state __rte_unused)
{
	tls_release(ends[0]);
	tls_release(ends[1]);
	tls_context_close(context);
	return 0;
}

/* In pieces of that size, into just the room that is promised. Returns what was made. */
static size_t
seal(size_t length, size_t piece_size)
{
	struct tls_io io = {.out = wire, .room = TLS_SEALED_SIZE(length)};
	struct iovec pieces[LONGEST / 100 + 1];
	size_t count = 0;

	for (size_t at = 0; at < length; at += piece_size)
		pieces[count++] = (struct iovec){plain + at, RTE_MIN(piece_size, length - at)};
	assert_true(tls_write(ends[0], &io, pieces, count));
	return io.out - wire;
}

/* Returns the bytes, or the failure. */
static int
open_in_steps(size_t length, size_t step)
{
	int all = 0, got = 0;

	for (size_t at = 0; at < length && got == 0; at += step) {
		struct tls_io io = {wire + at, RTE_MIN(step, length - at)};

		while ((got = tls_read(ends[1], &io, opened + all, TLS_MAX_RECORD)) > 0)
			all += got;
	}
	assert_memory_equal(opened, plain, all);
	return got < 0 ? got : all;
}

CASE(records_are_full_however_the_bytes_are_cut)
{
	static const size_t sizes[] = {100,   2048,   TLS_MAX_RECORD - 1, TLS_MAX_RECORD,
				       20000, LONGEST};

	for (size_t i = 0; i < RTE_DIM(sizes); i++) {
		size_t length = seal(LONGEST, sizes[i]);

		assert_int_equal(length, LONGEST + 4 * TLS_OVERHEAD);
		assert_null(memmem(wire, length, plain, 16));
		assert_int_equal(open_in_steps(length, sizes[RTE_DIM(sizes) - 1 - i]), LONGEST);
	}
}

CASE(the_key_changes_before_it_wears_out)
{
	size_t length;

	ends[0]->records = TLS_RECORDS_PER_KEY - 2;
	length = seal(LONGEST, LONGEST);
	/* A KeyUpdate has five bytes. */
	assert_int_equal(length, LONGEST + 5 * TLS_OVERHEAD + 5);
	assert_int_equal(open_in_steps(length, 1000), LONGEST);
	assert_int_equal(ends[0]->records, 2);
}

CASE(a_changed_record_gives_nothing_and_ends_the_session)
{
	size_t length = seal(1000, 1000);

	wire[500] ^= 1;
	assert_int_equal(open_in_steps(length, length), -EBADMSG);
	wire[500] ^= 1;
	assert_int_equal(open_in_steps(length, length), -EBADMSG);
}

/* The application may use OpenSSL on a worker's thread, and leave its errors unread. */
CASE(the_threads_own_errors_fail_no_read)
{
	assert_null(SSL_CTX_new(NULL));
	assert_int_equal(open_in_steps(seal(1000, 1000), 10), 1000);
}

int
main(void)
{
	return cases_run("tls", NULL, shake_hands, release_sessions);
}
