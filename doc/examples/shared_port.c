/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps its own receive loop on port 0, and tells whoever connects how many frames it has kept. */
#include <inttypes.h>

#include "port.h"

#define FRAMES 4095

static void
report(struct rdmsg_worker *worker, rdmsg_conn_t conn, struct rte_mempool *pool, uint64_t kept)
{
	struct rte_mbuf *msg = rte_pktmbuf_alloc(pool);

	if (msg == NULL)
		rte_exit(EXIT_FAILURE, "The pool is empty, against its plan.\n");
	rte_pktmbuf_append(msg, snprintf(rte_pktmbuf_mtod(msg, char *), MAX_MESSAGE,
					 "%" PRIu64 " frames kept\n", kept));
	if (rdmsg_tx_burst(worker, conn, &msg, 1) == 0)
		rte_pktmbuf_free(msg);
	rdmsg_finish(worker, conn);
}

static void
serve(struct rdmsg_worker *worker, struct rte_mempool *pool, uint64_t kept)
{
	struct rte_mbuf *msgs[BURST];
	struct rdmsg_event event = {0};

	rdmsg_poll(worker, &event, 1, 0);
	if (event.type == RDMSG_EVENT_REQUEST)
		rdmsg_accept(worker, event.conn, NULL);
	else if (event.type == RDMSG_EVENT_CONNECTED)
		report(worker, event.conn, pool, kept);
	rte_pktmbuf_free_bulk(msgs, rdmsg_rx_burst(worker, msgs, BURST));
}

static void
run(struct rdmsg_worker *worker, struct rte_mempool *pool)
{
	struct rte_mbuf *frames[BURST];
	uint64_t kept = 0;

	while (!stopping) {
		uint16_t count = rte_eth_rx_burst(PORT, QUEUE, frames, BURST);

		count = rdmsg_port_input(worker, frames, count);
		kept += count; /* these are the application's */
		rte_pktmbuf_free_bulk(frames, count);
		serve(worker, pool, kept); /* calls rdmsg_poll() */
	}
}

int
main(int argc, char **argv)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};
	int eal_args = rte_eal_init(argc, argv);
	struct rdmsg_listener *listener;
	struct rte_mempool *frame_pool;
	struct rdmsg_worker *worker;
	struct rdmsg *engine;
	char device[128];

	if (eal_args < 0)
		return EXIT_FAILURE;
	argv += eal_args;
	if (argc - eal_args != 3) {
		fprintf(stderr, "Usage: shared_port EAL-OPTIONS -- IP/LENGTH ADDRESS\n");
		return 2;
	}
	signal(SIGINT, stop);
	signal(SIGTERM, stop);

	frame_pool = start_port(FRAMES);
	snprintf(device, sizeof(device), "roce,port=%d,ip=%s,rx=app", PORT, argv[1]);
	engine = open_engine(device);
	conf.rx_pool = create_pool(engine, MAX_MESSAGE);
	worker = rdmsg_worker_create(engine, &conf);
	check(worker != NULL);
	check(rdmsg_listen(worker, argv[2], &listener) == 0);
	fprintf(stderr, "listening on %s\n", rdmsg_listener_address(listener));

	run(worker, conf.rx_pool);

	rdmsg_worker_destroy(worker);
	check(rdmsg_close(engine) == 0);
	rte_eth_dev_stop(PORT);
	rte_eth_dev_close(PORT);
	rte_mempool_free(frame_pool);
	rte_mempool_free(conf.rx_pool);
	rte_eal_cleanup();
	return EXIT_SUCCESS;
}
