/* SPDX-License-Identifier: BSD-3-Clause */
/* The books of each link's reads, writes and interruptions, which check their events' order. */
#ifndef TEST_ENGINE_LEDGER_H
#define TEST_ENGINE_LEDGER_H

#include "engine/fixture.h"

enum direction {
	READ,
	WRITE
};

/* Books are kept only in between. */
void ledger_open(void);
void ledger_close(void);

/* rdmsg_read() or rdmsg_write(), with the books kept. */
int try_op(struct test_link *link, enum direction direction, const struct rdmsg_key *key,
	   uint64_t offset, const struct rdmsg_iov *iov, uint32_t count);

/* How many of the link's operations have had their DONE, and how many with this status. */
uint64_t ops_done(const struct test_link *link);
uint64_t ops_with_status(const struct test_link *link, unsigned int status);

/* Waits for every DONE of the link, all of which must be successes. */
void await_ops(const struct test_link *link);

#endif
