/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer in the fuzz target for calls: a plain worker, which sends what the input says. */
#ifndef TEST_FUZZ_CALLS_H
#define TEST_FUZZ_CALLS_H

#include <rdmsg.h>

#include "block.h"
#include "fuzz.h"

#define SLOTS 4
#define METHOD 1

struct player {
	struct rdmsg_worker *worker;
	struct rte_mempool *pool;
	rdmsg_conn_t conn; /* the input's, or 0 */
	rdmsg_conn_t bystander; /* on which every call gets its reply */
	uint32_t window; /* in its terms */
	bool deaf;
	uint8_t cut; /* if not 0, the victim gets frames in segments of up to this length */
};

extern struct player player;

rdmsg_conn_t player_dial(const char *address);
/* Takes events, and frames, none of which may hold a secret. */
void player_step(void);
/* A frame of this kind, which is right but for the input's errors. */
void player_send(struct input *input, unsigned int kind);

#endif
