/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory of the read and write tests. Bytes move from one end's source to the other's target.
 *
 * Each has a slot for every operation that can be outstanding, which is filled afresh each time.
 * With an untouched payload, all operations use one slot.
 */
#ifndef RDMSG_PERF_AREA_H
#define RDMSG_PERF_AREA_H

#include "perf/end.h"

/* Gives an open end its source or its target. A server's is exported, as end->key. */
int area_open(struct end *end, bool server, struct app_worker *worker);

/* Takes the server's key from the CONNECTED event of a control connection, or fails the run. */
void area_take_key(struct end *end, const struct rdmsg_event *event);

/* Writes the bytes that a link's operation is to take from this end's source. */
void area_fill(const struct end *end, const struct link *link, uint64_t sequence);

/* Whether it has left those bytes in this end's target. */
bool area_is_intact(const struct end *end, const struct link *link, uint64_t sequence);

/* The place of its slot, at either end. */
static inline uint64_t
area_offset(const struct end *end, const struct link *link, uint64_t sequence)
{
	const struct trial *trial = end->run->trial;

	if (end->payload == PAYLOAD_UNTOUCHED)
		return 0;
	return ((uint64_t)(link->id - 1) * trial->window + sequence % trial->window) * trial->size;
}

#endif
