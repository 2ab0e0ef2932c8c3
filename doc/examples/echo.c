/* SPDX-License-Identifier: BSD-3-Clause */
/* An echo server, and a client that sends it words and prints what comes back. */
#include <string.h>

#include "example.h"

#define MAX_EVENTS 8

/* A connection's user context is the connection that its messages go to. */
static void
forward(struct rdmsg_worker *worker, struct rte_mbuf **msgs, uint16_t n)
{
	while (n > 0) {
		rdmsg_conn_t from = rdmsg_mbuf_conn(msgs[0]);
		uint16_t run = 1, sent;

		while (run < n && rdmsg_mbuf_conn(msgs[run]) == from)
			run++;
		sent = rdmsg_tx_burst(worker, rdmsg_conn_user(worker, from), msgs, run);
		msgs += sent;
		n -= sent;
		if (sent < run && rte_errno == EAGAIN) {
			n = rdmsg_pause_at(worker, msgs, n);
		} else if (sent < run) {
			rte_pktmbuf_free(*msgs++); /* the connection is ending */
			n--;
		}
	}
}

static void
server_event(struct rdmsg_worker *worker, const struct rdmsg_event *event)
{
	struct rdmsg_conn_params to_itself = {.size = sizeof(to_itself), .user = event->conn};

	if (event->type == RDMSG_EVENT_REQUEST)
		rdmsg_accept(worker, event->conn, &to_itself);
	if (event->type == RDMSG_EVENT_WRITABLE)
		rdmsg_unpause(worker, event->user);
	if (event->type == RDMSG_EVENT_FINISHED)
		rdmsg_finish(worker, event->user);
}

static int
run_server(struct rdmsg_worker *worker, const char *address)
{
	struct rdmsg_event events[MAX_EVENTS];
	struct rdmsg_listener *listener;
	struct rte_mbuf *msgs[BURST];

	check(rdmsg_listen(worker, address, &listener) == 0);
	printf("listening on %s\n", rdmsg_listener_address(listener));
	fflush(stdout);

	while (!stopping) {
		unsigned int count = rdmsg_poll(worker, events, MAX_EVENTS, 0);

		for (unsigned int i = 0; i < count; i++)
			server_event(worker, &events[i]);
		forward(worker, msgs, rdmsg_rx_burst(worker, msgs, BURST));
		rdmsg_worker_wait(worker, -1); /* leave this out to poll without rest */
	}
	return EXIT_SUCCESS;
}

/* Sends words until the engine takes no more, and returns those that are left. */
static char **
send_words(struct rdmsg_worker *worker, rdmsg_conn_t conn, struct rte_mempool *pool, char **words)
{
	for (; *words != NULL; words++) {
		size_t length = strnlen(*words, MAX_MESSAGE);
		struct rte_mbuf *msg = rte_pktmbuf_alloc(pool);

		if (msg == NULL)
			rte_exit(EXIT_FAILURE, "The pool is empty, against its plan.\n");
		memcpy(rte_pktmbuf_mtod(msg, void *), *words, length);
		rte_pktmbuf_append(msg, length);
		if (rdmsg_tx_burst(worker, conn, &msg, 1) == 0) {
			rte_pktmbuf_free(msg);
			return words; /* RDMSG_EVENT_WRITABLE or RDMSG_EVENT_CLOSED follows */
		}
	}
	rdmsg_finish(worker, conn);
	return words;
}

static void
print_echoes(struct rdmsg_worker *worker)
{
	struct rte_mbuf *msgs[BURST];
	uint16_t count = rdmsg_rx_burst(worker, msgs, BURST);

	for (uint16_t i = 0; i < count; i++) {
		for (const struct rte_mbuf *seg = msgs[i]; seg != NULL; seg = seg->next)
			fwrite(rte_pktmbuf_mtod(seg, const void *), 1, seg->data_len, stdout);
		putchar('\n');
	}
	rte_pktmbuf_free_bulk(msgs, count);
}

static int
run_client(struct rdmsg_worker *worker, const char *address, struct rte_mempool *pool, char **words)
{
	struct rdmsg_event event = {0};
	rdmsg_conn_t conn;

	check(rdmsg_connect(worker, address, NULL, &conn) == 0);
	while (event.type != RDMSG_EVENT_CLOSED) {
		if (stopping)
			rdmsg_abort(worker, conn);
		print_echoes(worker);
		if (rdmsg_poll(worker, &event, 1, 0) == 0)
			continue;
		if (event.type == RDMSG_EVENT_CONNECTED || event.type == RDMSG_EVENT_WRITABLE)
			words = send_words(worker, conn, pool, words);
	}
	if (event.closed.reason == RDMSG_REASON_FINISHED)
		return EXIT_SUCCESS;
	fprintf(stderr, "%s\n", rdmsg_reason_text(event.closed.reason));
	return EXIT_FAILURE;
}

int
main(int argc, char **argv)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};
	int eal_args = rte_eal_init(argc, argv), status;
	struct rdmsg_worker *worker;
	struct rdmsg *engine;

	if (eal_args < 0)
		return EXIT_FAILURE;
	argv += eal_args;
	if (argc - eal_args < 4 ||
	    (strcmp(argv[2], "listen") != 0 && strcmp(argv[2], "connect") != 0)) {
		fprintf(stderr, "Usage: echo EAL-OPTIONS -- DEVICE listen ADDRESS\n"
				"       echo EAL-OPTIONS -- DEVICE connect ADDRESS WORD...\n");
		return 2;
	}
	signal(SIGINT, stop);
	signal(SIGTERM, stop);

	engine = open_engine(argv[1]);
	conf.rx_pool = create_pool(engine, MAX_MESSAGE);
	worker = rdmsg_worker_create(engine, &conf);
	check(worker != NULL);

	if (strcmp(argv[2], "listen") == 0)
		status = run_server(worker, argv[3]);
	else
		status = run_client(worker, argv[3], conf.rx_pool, &argv[4]);

	rdmsg_worker_destroy(worker);
	check(rdmsg_close(engine) == 0);
	rte_mempool_free(conf.rx_pool);
	rte_eal_cleanup();
	return status;
}
