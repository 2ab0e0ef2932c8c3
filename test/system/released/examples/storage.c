/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A client that puts and gets objects in a server's own memory. Like the nodes of a cluster, each
 * listens and dials the other, and they settle on one connection.
 */
#include <inttypes.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_cycles.h>
#include <rte_hash_crc.h>
#include <rte_random.h>

#include "example.h"

#define SMALLEST 4096u
#define OBJECTS 11 /* each twice as long as the last, so up to 4 MiB */
#define LARGEST (SMALLEST << (OBJECTS - 1))
#define DIALS_PER_SECOND 10

enum cookie {
	PUT,
	GET
};

/* The client's message that an object is in place. */
struct notice {
	rte_be32_t offset, length, checksum;
};

/* Ordinary memory, registered as one range. */
static union {
	struct {
		struct rdmsg_key key;
		_Alignas(8) uint8_t store[2 * LARGEST]; /* for rte_hash_crc() */
	} server;
	struct {
		struct notice notices[OBJECTS];
		_Alignas(8) uint8_t put[LARGEST], got[LARGEST];
	} client;
} memory;

struct app {
	struct rdmsg *engine;
	struct rte_mempool *pool;
	struct rdmsg_worker *worker;
	struct rdmsg_mem *mem;
	bool is_server;
	rdmsg_conn_t conn; /* the only one that counts, or 0 */
	bool dialled, connected;
	struct rdmsg_key key; /* a client's: of the server's store */
	unsigned int object; /* a client's: the one that it is moving */
};

/* Sends registered memory as it is. These few messages never fill a connection. */
static void
send_memory(struct app *app, const void *data, size_t length)
{
	struct rte_mbuf *msg = rdmsg_mem_wrap(app->mem, app->pool, data, length, NULL, NULL);

	check(msg != NULL);
	if (rdmsg_tx_burst(app->worker, app->conn, &msg, 1) == 0) {
		rte_pktmbuf_free(msg);
		rdmsg_abort(app->worker, app->conn);
	}
}

static void
server_offer_store(struct app *app)
{
	check(rdmsg_mem_export(app->mem, memory.server.store, sizeof(memory.server.store),
			       RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE, &memory.server.key) == 0);
	send_memory(app, &memory.server.key, sizeof(memory.server.key));
}

static void
server_check_object(const struct notice *notice)
{
	uint32_t offset = rte_be_to_cpu_32(notice->offset);
	uint32_t length = rte_be_to_cpu_32(notice->length);

	if ((uint64_t)offset + length > sizeof(memory.server.store) ||
	    rte_hash_crc(&memory.server.store[offset], length, 0) !=
		    rte_be_to_cpu_32(notice->checksum))
		rte_exit(EXIT_FAILURE, "The store does not hold what the client says.\n");
	printf("stored %u bytes\n", length);
}

/* Objects lie one after the other. One operation at a time never meets EAGAIN. */
static void
client_start(struct app *app, enum cookie what)
{
	struct rdmsg_iov iov = {
		.mem = app->mem,
		.addr = what == PUT ? memory.client.put : memory.client.got,
		.length = SMALLEST << app->object,
	};
	struct rdmsg_op op = {
		.size = sizeof(op),
		.iov = &iov,
		.iov_count = 1,
		.key = &app->key,
		.offset = iov.length - SMALLEST,
		.cookie = what,
	};

	check((what == PUT ? rdmsg_write : rdmsg_read)(app->worker, app->conn, &op) == 0);
}

static void
client_put(struct app *app)
{
	struct notice *notice = &memory.client.notices[app->object];
	uint32_t length = SMALLEST << app->object;

	for (uint32_t i = 0; i < length; i++)
		memory.client.put[i] = rte_rand();
	client_start(app, PUT);
	/* No need to wait for DONE: a message arrives after the write that came before it. */
	notice->offset = rte_cpu_to_be_32(length - SMALLEST);
	notice->length = rte_cpu_to_be_32(length);
	notice->checksum = rte_cpu_to_be_32(rte_hash_crc(memory.client.put, length, 0));
	send_memory(app, notice, sizeof(*notice));
}

static void
client_done(struct app *app, const struct rdmsg_event *event)
{
	if (event->done.status != 0)
		return; /* CLOSED follows, with the reason */
	if (event->done.cookie == PUT) {
		client_start(app, GET);
		return;
	}
	if (memcmp(memory.client.put, memory.client.got, event->done.length) != 0)
		rte_exit(EXIT_FAILURE, "An object came back changed.\n");
	printf("put and got %" PRIu64 " bytes\n", event->done.length);
	if (++app->object < OBJECTS)
		client_put(app);
	else
		rdmsg_finish(app->worker, app->conn);
}

static void
take_message(struct app *app, const struct rte_mbuf *msg)
{
	if (app->is_server && msg->data_len == sizeof(struct notice)) {
		struct notice notice;

		memcpy(&notice, rte_pktmbuf_mtod(msg, const void *), sizeof(notice));
		server_check_object(&notice);
	} else if (!app->is_server && msg->data_len == sizeof(app->key) &&
		   rdmsg_key_length(&app->key) == 0) {
		memcpy(&app->key, rte_pktmbuf_mtod(msg, const void *), sizeof(app->key));
		client_put(app);
	} else {
		rdmsg_abort(app->worker, app->conn);
	}
}

static uint64_t
peer_stamp(const struct app *app, rdmsg_conn_t conn)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	return rdmsg_conn_query(app->worker, conn, &info) == 0 ? info.peer_incarnation : 0;
}

/* When two dials cross, both ends keep that of the engine with the higher incarnation stamp. */
static void
settle(struct app *app, rdmsg_conn_t request)
{
	bool crossed = app->conn != 0 && app->dialled && !app->connected;

	if (crossed)
		printf("the dials crossed\n");
	if (crossed && peer_stamp(app, request) > rdmsg_incarnation(app->engine)) {
		rdmsg_abort(app->worker, app->conn);
		app->conn = 0;
	}
	if (app->conn != 0) {
		rdmsg_reject(app->worker, request, EALREADY);
	} else if (rdmsg_accept(app->worker, request, NULL) == 0) {
		app->conn = request;
		app->dialled = false;
	}
}

/* Returns the reason once the settled connection has closed, and otherwise 0. */
static unsigned int
handle_event(struct app *app, const struct rdmsg_event *event)
{
	if (event->type == RDMSG_EVENT_WORKER_FAILED)
		return event->closed.reason;
	if (event->type == RDMSG_EVENT_REQUEST)
		settle(app, event->conn);
	if (event->conn != app->conn)
		return 0; /* the end of a dial that lost */
	switch (event->type) {
	case RDMSG_EVENT_CONNECTED:
		app->connected = true;
		printf("connected by the dial of %016" PRIx64 "\n",
		       app->dialled ? rdmsg_incarnation(app->engine) : peer_stamp(app, app->conn));
		if (app->is_server)
			server_offer_store(app);
		break;
	case RDMSG_EVENT_RESUMED:
		printf("resumed\n"); /* and nothing needs doing again */
		break;
	case RDMSG_EVENT_DONE:
		client_done(app, event);
		break;
	case RDMSG_EVENT_FINISHED:
		rdmsg_finish(app->worker, app->conn);
		break;
	case RDMSG_EVENT_CLOSED:
		app->conn = 0;
		return app->connected ? event->closed.reason : 0;
	default:
		break;
	}
	return 0;
}

static unsigned int
run(struct app *app, const char *own_address, const char *peer_address)
{
	struct rdmsg_listener *listener;
	struct rdmsg_event event;
	unsigned int reason = 0;
	uint64_t next_dial = 0;
	struct rte_mbuf *msg;

	check(rdmsg_listen(app->worker, own_address, &listener) == 0);
	printf("listening on %s\n", rdmsg_listener_address(listener));
	while (reason == 0) {
		if (app->conn == 0 && rte_get_timer_cycles() >= next_dial) {
			check(rdmsg_connect(app->worker, peer_address, NULL, &app->conn) == 0);
			app->dialled = true;
			next_dial = rte_get_timer_cycles() + rte_get_timer_hz() / DIALS_PER_SECOND;
		}
		if (rdmsg_poll(app->worker, &event, 1, 0) == 1)
			reason = handle_event(app, &event);
		if (rdmsg_rx_burst(app->worker, &msg, 1) == 1) {
			take_message(app, msg);
			rte_pktmbuf_free(msg);
		}
	}
	return reason;
}

int
main(int argc, char **argv)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};
	int eal_args = rte_eal_init(argc, argv);
	struct app app = {0};
	unsigned int reason;

	if (eal_args < 0)
		return EXIT_FAILURE;
	argv += eal_args;
	if (argc - eal_args != 5 ||
	    (strcmp(argv[2], "server") != 0 && strcmp(argv[2], "client") != 0)) {
		fprintf(stderr, "Usage: storage EAL-OPTIONS -- DEVICE server|client OWN-ADDRESS "
				"PEER-ADDRESS\n");
		return 2;
	}
	setlinebuf(stdout);
	app.is_server = strcmp(argv[2], "server") == 0;
	app.engine = open_engine(argv[1]);
	app.pool = create_pool(app.engine);
	conf.rx_pool = app.pool;
	app.worker = rdmsg_worker_create(app.engine, &conf);
	check(app.worker != NULL);
	check(rdmsg_mem_register(app.engine, &memory, sizeof(memory), 0, &app.mem) == 0);

	reason = run(&app, argv[3], argv[4]);
	if (reason != RDMSG_REASON_FINISHED)
		fprintf(stderr, "%s\n", rdmsg_reason_text(reason));

	rdmsg_worker_destroy(app.worker);
	check(rdmsg_mem_deregister(app.mem) == 0);
	check(rdmsg_close(app.engine) == 0);
	rte_mempool_free(app.pool);
	rte_eal_cleanup();
	return reason == RDMSG_REASON_FINISHED ? EXIT_SUCCESS : EXIT_FAILURE;
}
