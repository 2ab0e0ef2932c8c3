/* SPDX-License-Identifier: BSD-3-Clause */
/* What the shm_ring target acts on: a victim's connection, its peer, and a second connection. */
#ifndef RDMSG_FUZZ_SHM_WORLD_H
#define RDMSG_FUZZ_SHM_WORLD_H

#include "block.h"
#include "fuzz.h"
#include "shm/borrow.h"
#include "shm/slots.h"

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
 * Once it is up, neither the peer's worker nor the control is run. So the rings stay mapped, and
 * the peer's path is the input's to use.
 */
struct end {
	rdmsg_conn_t conn;
	struct shm_path *path, *peer;
};

struct world {
	struct rdmsg *engine;
	struct rdmsg_worker *worker, *peer_worker;
	const char *address;
	struct end victim, bystander;
	uint8_t *rings; /* the victim's */
	struct target regions[REGIONS];
	struct block lent; /* by the victim's peer */
	struct shm_peer_share peer_share;
	struct block local[2]; /* what writes send, and where reads land */
	struct rdmsg_mem *mems[2];
	struct rdmsg_key key;
	struct rte_mbuf *hoard[RX_MBUFS], *held;
	unsigned int hoarded, ops;
	bool bystander_heard, closed;
};

extern struct world world;
extern struct rte_mempool *rx_pool, *tx_pool;

void world_open(struct input *input);
void world_close(void);
void target_close(struct target *region);

/* shm_forger.c */
void peer_acts(struct input *input);

static inline struct shm_writer *
writer_of(struct shm_path *p, enum shm_stream stream)
{
	return (struct shm_writer *[]){&p->out, &p->requester.requests,
				       &p->responder.responses}[stream];
}

static inline struct shm_reader *
reader_of(struct shm_path *p, enum shm_stream stream)
{
	return (struct shm_reader *[]){&p->in, &p->responder.requests,
				       &p->requester.responses}[stream];
}

#endif
