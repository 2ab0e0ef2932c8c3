/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the targets of transports with no queues share. The input plays a peer that writes what it
 * likes, in turn with an application's calls. No byte may be read or written without permission,
 * all work must complete, no mbuf may be lost, and a second connection must carry on.
 */
#ifndef TEST_FUZZ_VICTIM_H
#define TEST_FUZZ_VICTIM_H

#include "block.h"
#include "fuzz.h"
#include "path/path.h"

#define REGIONS 4
#define MAX_LENGTH 12000
#define REGION_LENGTH 9000
#define RX_MBUFS 63
#define PATIENCE 200 /* polls */

struct target {
	struct block block;
	struct rdmsg_mr *mr; /* NULL once deregistered */
	struct rdmsg_mr keys;
};

/*
 * Once it is up, neither the peer's worker nor the control is run. So the peer's path is the
 * input's to use.
 */
struct end {
	rdmsg_conn_t conn;
	struct path *path, *peer;
};

struct world {
	struct rdmsg *engine;
	struct rdmsg_worker *worker, *peer_worker;
	const char *address;
	struct end victim, bystander;
	struct target regions[REGIONS];
	struct block local[2]; /* what writes send, and where reads land */
	struct rdmsg_mem *mems[2];
	struct rdmsg_key key;
	struct rte_mbuf *hoard[RX_MBUFS], *held;
	unsigned int hoarded, ops;
	bool bystander_heard, closed;
};

extern struct world world;
extern struct rte_mempool *rx_pool, *tx_pool;

/* victim_world.c */
void world_open(struct input *input);
void world_close(void);
void target_close(struct target *region);

/* victim.c */
bool has_secret(const void *bytes, size_t length);

/* The target's own. */
const char *peer_driver(bool small);
void peer_address(char text[RDMSG_ADDRESS_SIZE]);
void peer_open(void);
void peer_acts(struct input *input);
/* After each poll: what the victim has sent holds no secret. */
void peer_check_output(void);
bool peer_may_have_lent(const struct rte_mbuf *segment);
/* Sends one PUBLIC byte on the other connection. */
void peer_send_as_bystander(void);
/* Once the workers have gone. */
void peer_close(void);

#endif
