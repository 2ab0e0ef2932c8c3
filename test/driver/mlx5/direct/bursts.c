/* SPDX-License-Identifier: BSD-3-Clause */
/* Small messages in bursts between two engines on the model, for callgrind: see `instructions`. */
#include <stdio.h>
#include <unistd.h>

#include <rdmsg.h>

#include "driver/mlx5/direct/workload.h"
#include "kit/pool.h"

#define CACHE_SIZE 256
#define PATIENCE_NS UINT64_C(60000000000)

struct end {
	struct rdmsg *engine;
	struct rte_mempool *pool;
	struct rdmsg_worker *worker;
	rdmsg_conn_t conn;
	bool connected;
};

static void
check(bool succeeded)
{
	if (!succeeded) {
		fprintf(stderr, "%s\n", rdmsg_last_error());
		exit(EXIT_FAILURE);
	}
}

static void
end_open(struct end *end, const char *spec)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};
	struct rdmsg_pool_plan plan = {
		.size = sizeof(plan),
		.workers = 1,
		.tx_conns = 1,
		.held = BURST,
		.cache_size = CACHE_SIZE,
	};
	int mbufs;

	end->engine = rdmsg_open(spec);
	check(end->engine != NULL);
	mbufs = rdmsg_mbufs_needed(end->engine, &plan);
	check(mbufs > 0);
	end->pool = conf.rx_pool = test_pool_create(mbufs, CACHE_SIZE, RTE_MBUF_DEFAULT_BUF_SIZE);
	end->worker = rdmsg_worker_create(end->engine, &conf);
	check(end->worker != NULL);
}

static void
end_close(struct end *end)
{
	rdmsg_worker_destroy(end->worker);
	check(rdmsg_close(end->engine) == 0);
	rte_mempool_free(end->pool);
}

static void
take_setup_event(struct end *end)
{
	struct rdmsg_event event;

	if (rdmsg_poll(end->worker, &event, 1, 0) == 0)
		return;
	end->conn = event.conn;
	end->connected = event.type == RDMSG_EVENT_CONNECTED;
	if (event.type == RDMSG_EVENT_REQUEST)
		check(rdmsg_accept(end->worker, event.conn, NULL) == 0);
	else
		assert_int_equal(event.type, RDMSG_EVENT_CONNECTED);
}

static void
connect_ends(struct end *sender, struct end *receiver)
{
	uint64_t deadline = test_now_ns() + PATIENCE_NS;
	struct rdmsg_listener *listener;

	check(rdmsg_listen(receiver->worker, "127.0.0.1:0", &listener) == 0);
	check(rdmsg_connect(sender->worker, rdmsg_listener_address(listener), NULL,
			    &sender->conn) == 0);
	while (!sender->connected || !receiver->connected) {
		assert_true(test_now_ns() < deadline);
		take_setup_event(sender);
		take_setup_event(receiver);
		mlx5_model_step();
		usleep(100);
	}
}

static __rte_noinline void
application_allocate(struct rte_mempool *pool, struct rte_mbuf **msgs, uint64_t first)
{
	if (rte_pktmbuf_alloc_bulk(pool, msgs, BURST) != 0)
		abort();
	for (unsigned int i = 0; i < BURST; i++) {
		*rte_pktmbuf_mtod(msgs[i], uint64_t *) = first + i;
		msgs[i]->pkt_len = msgs[i]->data_len = MESSAGE_BYTES;
	}
}

static __rte_noinline void
application_free(struct rte_mbuf **msgs, unsigned int n)
{
	rte_pktmbuf_free_bulk(msgs, n);
}

static void
poll_once(struct end *end)
{
	struct rdmsg_event event;

	if (rdmsg_poll(end->worker, &event, 1, 0) != 0)
		assert_int_equal(event.type, RDMSG_EVENT_WRITABLE);
}

/* Each end is polled once for each burst, and nothing that either does goes uncounted. */
static __rte_noinline void
run_bursts(struct end *sender, struct end *receiver, unsigned int bursts)
{
	const uint64_t total = (uint64_t)bursts * BURST;
	struct rte_mbuf *out[BURST], *in[BURST];

	for (uint64_t made = 0, sent = 0, received = 0; received < total;) {
		unsigned int n = sent % BURST;

		if (sent < total) {
			if (made == sent) {
				application_allocate(sender->pool, out, made);
				made += BURST;
			}
			sent += rdmsg_tx_burst(sender->worker, sender->conn, &out[n], BURST - n);
		}
		poll_once(sender);
		step_uncounted();
		poll_once(receiver);
		n = rdmsg_rx_burst(receiver->worker, in, BURST);
		for (unsigned int i = 0; i < n; i++)
			if (in[i]->pkt_len != MESSAGE_BYTES ||
			    *rte_pktmbuf_mtod(in[i], uint64_t *) != received++)
				fail_msg("A message has changed or is out of order");
		application_free(in, n);
	}
}

int
main(int argc, char **argv)
{
	struct end sender = {0}, receiver = {0};

	if (argc != 2) {
		fprintf(stderr, "usage: bursts SPEC\n");
		return 2;
	}
	test_eal_init(256);
	mlx5_model_pause();
	end_open(&sender, argv[1]);
	end_open(&receiver, argv[1]);
	connect_ends(&sender, &receiver);
	run_bursts(&sender, &receiver, WARM_UP_BURSTS);
	start_counting();
	run_bursts(&sender, &receiver, COUNTED_BURSTS);
	stop_counting();
	mlx5_model_resume();
	end_close(&sender);
	end_close(&receiver);
	return 0;
}
