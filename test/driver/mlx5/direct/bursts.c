/* SPDX-License-Identifier: BSD-3-Clause */
/* Small messages in bursts between two engines on the model, for callgrind: see `instructions`. */
#include <stdio.h>
#include <unistd.h>

#include <rdmsg.h>

#include "driver/mlx5/direct/workload.h"
#include "kit/pool.h"

#define CACHE_SIZE 256
#define MIXED_CONNS 32
#define MIXED_BURST_NS 2000
#define PATIENCE_NS UINT64_C(60000000000)

struct end {
	struct rdmsg *engine;
	struct rte_mempool *pool;
	struct rdmsg_worker *worker;
	rdmsg_conn_t conns[MIXED_CONNS];
	unsigned int connected;
};

/* Mixed lengths, with each burst to the next of many connections. */
static bool mixed;
/* Their clock, while they run. On callgrind's, the timers of so many would blur the figure. */
static _Atomic uint64_t mixed_ns;

static uint64_t
mixed_now_ns(void *arg __rte_unused)
{
	uint64_t now_ns = mixed_ns;

	return now_ns != 0 ? now_ns : test_now_ns();
}

static unsigned int
conn_count(void)
{
	return mixed ? MIXED_CONNS : 1;
}

/* Mixed ones are from 8 to 1,023 bytes, as many in each octave, and in no order. */
static uint32_t
length_of(uint64_t message)
{
	uint64_t hash = message * UINT64_C(0x9e3779b97f4a7c15);
	uint32_t octave;

	if (!mixed)
		return MESSAGE_BYTES;
	hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	octave = 8U << (hash >> 48) % 7;
	return octave + (hash >> 32) % octave;
}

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
		.tx_conns = conn_count(),
		.held = BURST,
		.cache_size = CACHE_SIZE,
	};
	struct rdmsg_env env = {.size = sizeof(env), .now_ns = mixed_now_ns};
	int mbufs;

	end->engine = mixed ? rdmsg_open_env(spec, &env) : rdmsg_open(spec);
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
	if (event.type == RDMSG_EVENT_CONNECTED)
		end->conns[end->connected++] = event.conn;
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
	for (unsigned int i = 0; i < conn_count(); i++)
		check(rdmsg_connect(sender->worker, rdmsg_listener_address(listener), NULL,
				    &(rdmsg_conn_t){0}) == 0);
	while (sender->connected < conn_count() || receiver->connected < conn_count()) {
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
		msgs[i]->pkt_len = msgs[i]->data_len = length_of(first + i);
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

static unsigned int
conn_of(uint64_t message)
{
	return message / BURST % conn_count();
}

/* `counts` has what each connection has brought so far. */
static void
check_message(const struct rte_mbuf *msg, uint64_t *counts)
{
	uint64_t number = *rte_pktmbuf_mtod(msg, const uint64_t *);
	uint64_t place = number / BURST / conn_count() * BURST + number % BURST;

	if (msg->pkt_len != length_of(number) || place != counts[conn_of(number)]++)
		fail_msg("A message has changed or is out of order");
}

/* Each end is polled once for each burst, and nothing that either does goes uncounted. */
static __rte_noinline void
run_bursts(struct end *sender, struct end *receiver, unsigned int bursts)
{
	const uint64_t total = (uint64_t)bursts * BURST;
	struct rte_mbuf *out[BURST], *in[BURST];
	uint64_t counts[MIXED_CONNS] = {0};

	for (uint64_t made = 0, sent = 0, received = 0; received < total;) {
		unsigned int n = sent % BURST;

		if (sent < total) {
			if (made == sent) {
				application_allocate(sender->pool, out, made);
				made += BURST;
			}
			sent += rdmsg_tx_burst(sender->worker, sender->conns[conn_of(sent)],
					       &out[n], BURST - n);
		}
		mixed_ns += MIXED_BURST_NS;
		poll_once(sender);
		step_uncounted();
		poll_once(receiver);
		n = rdmsg_rx_burst(receiver->worker, in, BURST);
		for (unsigned int i = 0; i < n; i++)
			check_message(in[i], counts);
		received += n;
		application_free(in, n);
	}
}

int
main(int argc, char **argv)
{
	struct end sender = {0}, receiver = {0};

	mixed = argc == 3 && strcmp(argv[2], "mixed") == 0;
	if (argc != 2 + mixed) {
		fprintf(stderr, "usage: bursts SPEC [mixed]\n");
		return 2;
	}
	test_eal_init(256);
	mlx5_model_pause();
	end_open(&sender, argv[1]);
	end_open(&receiver, argv[1]);
	connect_ends(&sender, &receiver);
	mixed_ns = test_now_ns();
	run_bursts(&sender, &receiver, WARM_UP_BURSTS);
	start_counting();
	run_bursts(&sender, &receiver, COUNTED_BURSTS);
	stop_counting();
	mixed_ns = 0;
	mlx5_model_resume();
	end_close(&sender);
	end_close(&receiver);
	return 0;
}
