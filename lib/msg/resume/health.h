/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a worker knows of the ways to its peers. There is a record for each address, device, and
 * engine that is expected there, which all of the worker's connections to that peer share.
 */
#ifndef RDMSG_MSG_HEALTH_H
#define RDMSG_MSG_HEALTH_H

#include "msg/core/worker.h"

/* Times are on the clock polled_ns, but for the verdict's, which is on now_ns. */
struct health {
	uint64_t key;
	uint64_t used_ns;
	uint64_t verdict_ns;
	uint64_t retry_ns; /* of the next probe, after one that failed */
	uint64_t probed_ns; /* when the last probe began */
	uint64_t wanted_ns; /* since when one has waited for a slot, or 0 */
	uint64_t hold_ns; /* until when it is shunned, after a path on it was lost */
	uint32_t verdict_tick;
	uint32_t revivals; /* the device's, as of the verdict */
	uint8_t failure; /* the verdict: a reason, or 0 if it works */
	uint8_t failures; /* probes in a row */
	uint8_t flaps;
	bool has_verdict;
	bool is_slow; /* to fail */
	bool is_probing;
	bool is_put_off; /* until retry_ns */
};

struct health_table {
	uint32_t mask;
	struct health records[];
};

/* Returns NULL if there is no memory. Free it with free(). */
struct health_table *health_table_create(uint32_t conns, unsigned int devices);

/* An incarnation of 0 is any. */
uint64_t health_key(const char *address, unsigned int device, uint64_t incarnation);
/* It may push out one that has not been used for long, so it is good until the next call. */
struct health *health_find(struct rdmsg_worker *w, uint64_t key, unsigned int device);

void health_note_probing(const struct rdmsg_worker *w, struct health *health);
/* For how long it has wanted a probe. */
uint64_t health_note_wanting(const struct rdmsg_worker *w, struct health *health);
/* The peer had no room for the probe, which says nothing of the way there. */
void health_note_put_off(const struct rdmsg_worker *w, struct health *health);
void health_note_probed(const struct rdmsg_worker *w, struct health *health, unsigned int device,
			enum rdmsg_reason failure, bool is_slow);
/* A path on it has been lost, or could not be set up though a probe had been. */
void health_note_lost(const struct rdmsg_worker *w, struct health *health,
		      enum rdmsg_reason failure);

#endif
