/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A replicated store, made of calls. The client puts and gets objects on three servers until it is
 * interrupted. Then it audits them: it reads each back, and compares every byte.
 *
 * An operation goes to all three, and is done at two replies. So one server may miss any put, and
 * a get needs two replies as well: one of any two has the last put, and the higher version wins.
 * With one server dead and another stalled there is no quorum, so operations are tried again.
 * Nothing is repaired: a server that restarts empty still counts as the one that may be lost.
 */
#include <string.h>
#include <time.h>

#include <rdmsg_rpc.h>

#include "example.h"

#define SERVERS 3
#define QUORUM 2
#define OBJECTS 128
#define LARGEST (4u << 20)
#define OPS 16 /* at once, each on objects of its own */
#define PUT 1 /* the method whose source is an object */
#define GET 2 /* the one whose sink gets an object, and whose reply is its label */

/* A request, or a get's reply, in the hosts' byte order. A status is 0 or an errno. */
struct label {
	uint64_t id, version;
};

static struct rdmsg_rpc *rpc;
static struct rte_mempool *pool;

static struct rte_mbuf *
write_label(struct label label)
{
	struct rte_mbuf *msg = rte_pktmbuf_alloc(pool);

	if (msg == NULL)
		rte_exit(EXIT_FAILURE, "The pool is empty.\n");
	memcpy(rte_pktmbuf_append(msg, sizeof(label)), &label, sizeof(label));
	return msg;
}

static struct label
take_label(struct rte_mbuf *msg)
{
	struct label label = {.id = OBJECTS};

	if (msg != NULL && msg->data_len == sizeof(label))
		memcpy(&label, rte_pktmbuf_mtod(msg, const void *), sizeof(label));
	rte_pktmbuf_free(msg);
	return label;
}

static struct object {
	struct label label;
	rdmsg_request_t put; /* that brought it */
	uint32_t length, users; /* the store, and each pull or push */
	uint8_t bytes[];
} * store[OBJECTS];

/* Pulls into a new object, since the caller may cancel halfway. The reply follows on MOVED. */
static void
serve_put(rdmsg_request_t request, struct label label, uint32_t length)
{
	struct object *object = malloc(sizeof(*object) + length);
	int rc = -ENOMEM;

	if (object != NULL) {
		*object = (struct object){label, request, length, .users = 1};
		rc = rdmsg_rpc_pull(rpc, request, 0, object->bytes, length, (uintptr_t)object);
	}
	if (rc != 0) {
		free(object);
		rdmsg_rpc_reply(rpc, request, -rc, NULL);
	}
}

/* The reply can be given at once: it waits behind the push. */
static void
serve_get(rdmsg_request_t request, struct object *object)
{
	int rc = rdmsg_rpc_push(rpc, request, 0, object->bytes, object->length, (uintptr_t)object);

	object->users += rc == 0;
	rdmsg_rpc_reply(rpc, request, -rc, write_label(object->label));
}

static void
server_event(const struct rdmsg_rpc_event *event)
{
	if (event->type == RDMSG_RPC_REQUEST) {
		struct label label = take_label(event->msg);

		if (label.id >= OBJECTS || event->source_length > LARGEST)
			rdmsg_rpc_reply(rpc, event->request, EINVAL, NULL);
		else if (event->method == PUT)
			serve_put(event->request, label, event->source_length);
		else if (store[label.id] != NULL)
			serve_get(event->request, store[label.id]);
		else
			rdmsg_rpc_reply(rpc, event->request, 0, NULL); /* as version 0 */
	} else if (event->type == RDMSG_RPC_MOVED) {
		struct object *object = (struct object *)(uintptr_t)event->user;
		struct object **kept = &store[object->label.id];

		if (event->request == object->put) {
			if (event->error == 0 &&
			    (*kept == NULL || (*kept)->label.version < object->label.version))
				RTE_SWAP(*kept, object);
			rdmsg_rpc_reply(rpc, event->request, event->error, NULL);
		}
		if (object != NULL && --object->users == 0)
			free(object);
	}
}

/* One of the client's puts or gets, with a call to each server. */
static struct op {
	struct label label;
	unsigned int method, length, audited, outstanding, replies;
	struct rdmsg_call calls[SERVERS], *newest;
	struct rdmsg_iov iovs[SERVERS];
	uint64_t newest_version, buffers[SERVERS][LARGEST / 8]; /* a put uses only the first */
} ops[OPS];

static char **addresses;
static uint64_t versions[OBJECTS], last_version;
static unsigned int done, audited, wrong;

/* An object's length and bytes follow from its version. */
static uint32_t
fill(uint64_t *words, uint64_t version)
{
	uint32_t length = (LARGEST >> version % 21) - version % 2;

	for (uint32_t i = 0; i <= (length - 1) / sizeof(*words); i++)
		words[i] = (version ^ i << 8) * 0x9e3779b97f4a7c15;
	return length;
}

/* Puts and gets at random. The audit gets each object in turn, once that has been put. */
static void
choose_next(struct op *op)
{
	unsigned int id = ((stopping ? op->audited : random()) * OPS + (op - ops)) % OBJECTS;

	op->method = versions[id] == 0 || (!stopping && random() % 2) ? PUT : GET;
	op->audited += stopping && op->method == GET;
	if (op->method == PUT)
		op->length = fill(op->buffers[0], versions[id] = ++last_version);
	op->label = (struct label){id, versions[id]};
}

static void
call_all(struct op *op)
{
	op->outstanding = SERVERS;
	op->replies = op->newest_version = 0;
	for (unsigned int i = 0; i < SERVERS; i++) {
		op->iovs[i].addr = op->buffers[op->method == PUT ? 0 : i];
		op->iovs[i].length = op->method == PUT ? op->length : LARGEST;
		op->calls[i] = (struct rdmsg_call){
			.address = addresses[i], /* dialled, and dialled again, as needed */
			.method = op->method,
			.request = write_label(op->label),
			.source = &op->iovs[i],
			.source_count = op->method == PUT,
			.sink = &op->iovs[i],
			.sink_count = op->method == GET,
			.timeout_ns = 2e9,
			.user = (uintptr_t)op,
		};
		check(rdmsg_rpc_call(rpc, &op->calls[i]) == 0);
	}
}

static void
check_get(const struct op *op)
{
	static uint64_t expected[LARGEST / 8];
	uint32_t length = fill(expected, op->label.version);

	wrong += op->newest_version != op->label.version || op->newest->pushed != length ||
		 memcmp(op->newest->sink->addr, expected, length) != 0;
	if (op->audited > 0 && ++audited == OBJECTS)
		printf("audited %u objects: %u gets were wrong\n", audited, wrong);
}

static void
on_completed(struct op *op, struct rdmsg_call *call)
{
	uint64_t version = take_label(call->reply).version;
	bool counts = call->outcome == RDMSG_CALL_REPLIED && call->status == 0;

	if (counts && version >= op->newest_version) {
		op->newest = call;
		op->newest_version = version;
	}
	if (counts && ++op->replies == QUORUM) {
		/* The straggler's buffer is ours again at once, even if its server is frozen. */
		for (unsigned int i = 0; i < SERVERS; i++)
			rdmsg_rpc_cancel(rpc, &op->calls[i]);
		if (op->method == GET)
			check_get(op);
		if (++done % 200 == 0)
			printf("%u operations\n", done);
		choose_next(op);
	}
	/* The calls themselves are ours only when they have completed. */
	if (--op->outstanding == 0 && op->replies < QUORUM)
		printf("no quorum. %s\n", rdmsg_call_text(call));
	if (op->outstanding == 0 && op->audited <= OBJECTS / OPS)
		call_all(op);
}

static void
client_event(const struct rdmsg_rpc_event *event)
{
	if (event->type == RDMSG_RPC_COMPLETED)
		on_completed((struct op *)(uintptr_t)event->user, event->call);
	else if (event->type == RDMSG_RPC_QUIET || event->type == RDMSG_RPC_BACK)
		printf("%s is %s\n", event->address,
		       event->type == RDMSG_RPC_QUIET ? "quiet" : "back");
	else if (event->type == RDMSG_RPC_DOWN || event->type == RDMSG_RPC_UNREACHABLE)
		printf("%s is %s. %s\n", event->address,
		       event->type == RDMSG_RPC_DOWN ? "down" : "unreachable",
		       rdmsg_reason_text(event->engine->closed.reason));
}

static void
start_client(void)
{
	last_version = (uint64_t)time(NULL) << 24; /* above those of an earlier client */
	for (unsigned int i = 0; i < OPS; i++) {
		choose_next(&ops[i]);
		call_all(&ops[i]);
	}
}

int
main(int argc, char **argv)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};
	int eal_args = rte_eal_init(argc, argv);
	bool serves = eal_args >= 0 && argc - eal_args == 3;
	struct rdmsg_rpc_event events[BURST];
	struct rdmsg_listener *listener;
	struct rdmsg_worker *worker;
	struct rdmsg *engine;

	if (eal_args < 0 || (!serves && argc - eal_args != 2 + SERVERS))
		rte_exit(2, "Give a device, and an address to serve on or those of 3 servers.\n");
	addresses = &argv[eal_args + 2];
	setlinebuf(stdout);
	signal(SIGINT, stop);
	check((engine = rdmsg_open(argv[eal_args + 1])) != NULL);
	conf.rx_pool = pool = create_pool(engine, 32 * 1024); /* bulk data goes in such pieces */
	check((worker = rdmsg_worker_create(engine, &conf)) != NULL);
	check((rpc = rdmsg_rpc_create(worker, NULL)) != NULL);
	if (serves) {
		check(rdmsg_rpc_serve(rpc, PUT) == 0 && rdmsg_rpc_serve(rpc, GET) == 0);
		check(rdmsg_listen(worker, addresses[0], &listener) == 0);
		printf("listening on %s\n", rdmsg_listener_address(listener));
	} else {
		start_client();
	}
	while (serves ? !stopping : audited < OBJECTS) {
		unsigned int n = rdmsg_rpc_poll(rpc, events, BURST, 0);

		for (unsigned int i = 0; i < n; i++)
			(serves ? server_event : client_event)(&events[i]);
		if (n == 0)
			rdmsg_rpc_wait(rpc, 100);
	}
	rdmsg_rpc_destroy(rpc);
	rdmsg_worker_destroy(worker);
	check(rdmsg_close(engine) == 0);
	rte_mempool_free(pool);
	rte_eal_cleanup();
	return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
