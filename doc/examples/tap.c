/* SPDX-License-Identifier: BSD-3-Clause */
/* A loop that reflects the frames of port 0, with a tap that sends their starts to a collector. */
#include <inttypes.h>

#include <rdmsg_pkt.h>

#include "port.h"

#define SNAP_LENGTH 512
#define TX_CAP 256 /* the engine's default */

static struct rte_mempool *
start_tapped_port(struct rdmsg *engine)
{
	unsigned int frames = 2 * DESCRIPTORS + BURST + 2 * CACHE_SIZE + TX_CAP;
	struct rte_mempool *pool = start_port(frames);

	check(rdmsg_pool_register(engine, pool) == 0);
	return pool;
}

static struct rte_mbuf *
clone_start(struct rte_mbuf *frame, struct rte_mempool *pool)
{
	struct rte_mbuf *clone = rte_pktmbuf_alloc(pool);

	if (clone == NULL)
		rte_exit(EXIT_FAILURE, "The pool is empty, against its plan.\n");
	rte_pktmbuf_attach(clone, frame);
	clone->pkt_len = clone->data_len = RTE_MIN(frame->data_len, SNAP_LENGTH);
	rdmsg_pkt_set_original_length(clone, frame->pkt_len);
	return clone;
}

static uint64_t
forward(struct rdmsg_pkt *link, struct rte_mempool *pool)
{
	struct rte_mbuf *frames[BURST], *clones[BURST];
	uint64_t forwarded = 0;
	uint16_t busy_turns = 0;

	while (!stopping) {
		uint16_t count = rte_eth_rx_burst(PORT, QUEUE, frames, BURST), sent;

		for (uint16_t i = 0; i < count; i++)
			clones[i] = clone_start(frames[i], pool);
		sent = rte_eth_tx_burst(PORT, QUEUE, frames, count);
		rte_pktmbuf_free_bulk(frames + sent, count - sent);
		rdmsg_pkt_tx_burst(link, clones, count); /* with slow=drop, it takes all */
		/* Slow steps wait for a lull, or for one turn in 256. */
		rdmsg_pkt_poll(link, count == BURST && ++busy_turns % 256 ? RDMSG_POLL_NO_SLOW : 0);
		forwarded += sent;
	}
	return forwarded;
}

static void
tap(struct rdmsg *engine, struct rdmsg_pkt *link, struct rte_mempool *pool,
    struct rte_mempool **frame_pool)
{
	const char *name;
	uint64_t value;

	*frame_pool = start_tapped_port(engine);
	printf("forwarded %" PRIu64 "\n", forward(link, pool));
	rte_eth_dev_stop(PORT);
	rte_eth_dev_close(PORT);
	for (unsigned int i = 0; (name = rdmsg_pkt_counter_describe(i, NULL)) != NULL; i++)
		if (rdmsg_pkt_counter_read(link, name, &value) == 0)
			printf("%s %" PRIu64 "\n", name, value);
}

static void
collect(struct rdmsg_pkt *link)
{
	struct rte_mbuf *pkts[BURST];

	fprintf(stderr, "listening on %s\n", rdmsg_pkt_address(link));
	while (!stopping) {
		uint16_t count;

		rdmsg_pkt_poll(link, 0);
		count = rdmsg_pkt_rx_burst(link, pkts, BURST);
		for (uint16_t i = 0; i < count; i++)
			printf("port %u: %u of %u bytes\n", pkts[i]->port, pkts[i]->pkt_len,
			       rdmsg_pkt_original_length(pkts[i]));
		rte_pktmbuf_free_bulk(pkts, count);
	}
}

static struct rdmsg_pkt *
create_link(struct rdmsg *engine, struct rte_mempool *pool, const char *address, bool collects)
{
	const struct rdmsg_pkt_conf conf = {
		.size = sizeof(conf),
		.listen = collects ? address : NULL,
		.connect = &address,
		.connect_count = !collects,
		.options = "slow=drop,metadata=on",
		.rx_pool = pool,
	};
	struct rdmsg_pkt *link = rdmsg_pkt_create(engine, &conf);

	check(link != NULL);
	return link;
}

int
main(int argc, char **argv)
{
	int eal_args = rte_eal_init(argc, argv);
	struct rte_mempool *pool, *frame_pool = NULL;
	struct rdmsg_pkt *link;
	struct rdmsg *engine;
	bool collects;

	if (eal_args < 0)
		return EXIT_FAILURE;
	argv += eal_args;
	if (argc - eal_args != 4 ||
	    (strcmp(argv[2], "tap") != 0 && strcmp(argv[2], "collect") != 0)) {
		fprintf(stderr, "Usage: tap EAL-OPTIONS -- DEVICE tap|collect ADDRESS\n");
		return 2;
	}
	collects = strcmp(argv[2], "collect") == 0;
	signal(SIGINT, stop);
	signal(SIGTERM, stop);

	engine = open_engine(argv[1]);
	pool = create_pool(engine, MAX_MESSAGE);
	link = create_link(engine, pool, argv[3], collects);
	if (collects)
		collect(link);
	else
		tap(engine, link, pool, &frame_pool);

	rdmsg_pkt_destroy(link);
	check(rdmsg_close(engine) == 0);
	if (frame_pool != NULL && !rte_mempool_full(frame_pool))
		rte_exit(EXIT_FAILURE, "A frame has not come back.\n");
	rte_mempool_free(frame_pool);
	rte_mempool_free(pool);
	rte_eal_cleanup();
	return EXIT_SUCCESS;
}
