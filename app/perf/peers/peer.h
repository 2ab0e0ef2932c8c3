/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * rdmsg-perf's job over another library, for rdmsg-compare, which compiles these programs itself.
 * peer.c times the run and reports it, and each library has a file that does the moving.
 */
#ifndef RDMSG_PERF_PEER_H
#define RDMSG_PERF_PEER_H

#include <stdatomic.h>
#include <stdbool.h>

#include "perf/job.h"

enum peer_test {
	PEER_LAT,
	PEER_RATE,
	PEER_READ,
	PEER_WRITE,
};

/* What an end tells the other before they start. */
struct peer_card {
	uint64_t area;
	char key[4096];
	char address[16384];
};

/* This process's end of the run. */
struct peer_end {
	bool is_server;
	enum peer_test test;
	const char *variant; /* of the library's ways to do the test */
	uint32_t size;
	bool mixed; /* in which case that is the most */
	uint32_t window; /* messages or operations that may be outstanding */
	uint64_t sent;
	uint64_t received; /* messages; at a client, also finished reads and writes */
	uint64_t errors;
};

extern struct peer_end self;

/* Each library's file has these. */
const char *transport_version(void);
void transport_open(struct peer_card *own);
void transport_connect(const struct peer_card *other);
/* Writes and sends message number self.sent, or starts that operation. False if it must wait. */
bool transport_send(void);
/* Reads what has come, and counts it in self.received. */
void transport_poll(void);

_Noreturn void peer_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline uint32_t
peer_size(uint64_t sequence)
{
	return self.mixed ? job_mixed_size(self.size, sequence + 1) : self.size;
}

/* Returns the length. */
static inline uint32_t
peer_fill(void *payload, uint64_t sequence)
{
	uint32_t size = peer_size(sequence);

	job_fill(payload, size, sequence + 1, 0);
	return size;
}

static inline void
peer_check(const void *payload, size_t length, uint64_t sequence)
{
	self.errors += length != peer_size(sequence) ||
		       job_sum(payload, length, 0) != job_expected_sum(length, sequence + 1);
}

#endif
