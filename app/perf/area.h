/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory of the read and write tests. Bytes move from one end's source to the other's target.
 *
 * Without --verify, each is one operation long. With it, the source holds one long pattern, which
 * each operation takes from a place of its own, and the target has a slot for each operation that
 * can be outstanding. So a slot never already holds what is due to land in it.
 */
#ifndef RDMSG_PERF_AREA_H
#define RDMSG_PERF_AREA_H

#include "perf/end.h"

/* A prime above the largest window. */
#define SOURCE_PLACES 65537

/* Gives an open end its source or its target. A server's is exported, as end->key. */
int area_open(struct end *end, bool server, struct app_worker *worker);

/* Takes the server's key from the CONNECTED event of a control connection, or fails the run. */
void area_take_key(struct end *end, const struct rdmsg_event *event);

/* Whether a link's operation has left every byte that it should in this end's target. */
bool area_is_intact(const struct end *end, const struct link *link, uint64_t sequence);

static inline uint64_t
area_source_offset(const struct end *end, const struct link *link, uint64_t sequence)
{
	return end->verify ? (sequence + (uint64_t)link->id * 4099) % SOURCE_PLACES : 0;
}

static inline uint64_t
area_target_offset(const struct end *end, const struct link *link, uint64_t sequence)
{
	const struct trial *trial = end->run->trial;

	if (!end->verify)
		return 0;
	return ((uint64_t)(link->id - 1) * trial->window + sequence % trial->window) * trial->size;
}

#endif
