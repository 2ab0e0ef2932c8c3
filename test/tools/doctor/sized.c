/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sets up what rdmsg-size measures, with real pools:
 * sized EAL-OPTIONS -- SPEC WORKERS DATA-ROOM CACHE SENDERS HELD POOLS-PER-WORKER
 */
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>

#include <rdmsg.h>

enum {
	SPEC = 1,
	WORKERS,
	DATA_ROOM,
	CACHE,
	SENDERS,
	HELD,
	POOLS,
	WORDS
};

static struct rte_mempool *
create_pool(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan)
{
	static unsigned int serial;
	char name[RTE_MEMPOOL_NAMESIZE];
	struct rte_mempool *pool;

	snprintf(name, sizeof(name), "pool%u", serial++);
	pool = rte_pktmbuf_pool_create(name, rdmsg_mbufs_needed(engine, plan), plan->cache_size, 0,
				       plan->data_room, SOCKET_ID_ANY);
	if (pool == NULL) {
		fprintf(stderr, "There is no memory for %s.\n", name);
		_Exit(EXIT_FAILURE);
	}
	return pool;
}

static bool
create_worker(struct rdmsg *engine, unsigned int id, const unsigned long *given)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf), .id = id + 1};
	struct rdmsg_pool_plan rx = {
		.size = sizeof(rx),
		.data_room = given[DATA_ROOM],
		.cache_size = given[CACHE],
		.lcores = 2,
	};
	struct rdmsg_pool_plan apart = rx, *tx = given[POOLS] == 2 ? &apart : &rx;

	rx.workers = 1;
	tx->tx_conns = given[SENDERS];
	tx->held = given[HELD];
	conf.rx_pool = create_pool(engine, &rx);
	if (tx == &apart)
		create_pool(engine, tx);
	return rdmsg_worker_create(engine, &conf) != NULL;
}

int
main(int argc, char **argv)
{
	int used = rte_eal_init(argc, argv);
	unsigned long given[WORDS] = {0};
	struct rdmsg *engine;
	bool made;

	if (used < 0 || argc - used != WORDS)
		return 2;
	for (int i = WORKERS; i < WORDS; i++)
		given[i] = strtoul(argv[used + i], NULL, 10);
	engine = rdmsg_open(argv[used + SPEC]);
	made = engine != NULL;
	for (unsigned int i = 0; made && i < given[WORKERS]; i++)
		made = create_worker(engine, i, given);
	if (!made)
		fprintf(stderr, "%s\n", rdmsg_last_error());
	/* To free a pool, EAL would write all of it. */
	_Exit(made ? EXIT_SUCCESS : EXIT_FAILURE);
}
