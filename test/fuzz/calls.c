/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The frames of calls. The input plays a peer, in turn with an application that both calls and
 * serves. Only sinks and pulls may be written, and only while they last. Everything must complete
 * once, no mbuf may be lost, and a second connection must carry on.
 */
#include <stdio.h>
#include <string.h>

#include <rdmsg_rpc.h>

#include "calls.h"
#include "kit/clock.h"
#include "kit/device/net.h"
#include "kit/pool.h"
#include "rpc/wire.h"
#include "util/mbufs.h"

#define CALLS 6 /* more than the slots, so that some wait */
#define PIECES 2
#define TX_MBUFS 64
#define PATIENCE 400 /* steps */
#define SETTLING_STEPS 4

struct caller {
	struct rdmsg_call call;
	bool outstanding;
	struct block blocks[2 * PIECES]; /* the source, and then the sink */
	struct rdmsg_iov pieces[2 * PIECES];
};

struct served {
	rdmsg_request_t request; /* 0 once it has had its reply */
	uint64_t source_length, sink_length;
	bool cancelled;
	struct block moving;
};

static struct rte_mempool *rx_pool, *tx_pool;

static struct {
	struct rdmsg *engine;
	struct rdmsg_worker *worker;
	struct rdmsg_rpc *rpc;
	const char *address, *player_address;
	rdmsg_peer_t peer, bystander;
	bool dials;
	unsigned int max_events, links;
	struct caller callers[CALLS + 1]; /* the last calls the bystander */
	struct served served[2 * SLOTS];
	struct rte_mbuf *hoard[TX_MBUFS];
	unsigned int hoarded;
} app;

/* Under ASan, whatever touches them later is a finding. */
static void
free_buffers(struct caller *caller)
{
	uint64_t written = 0;

	for (unsigned int i = 0; i < RTE_DIM(caller->blocks); i++) {
		struct block *block = &caller->blocks[i];

		if (block->bytes != NULL && block->writable)
			written += !is_all(block->bytes, block->length, SECRET);
		block_free(block);
	}
	CHECK(written <= caller->call.pushed);
}

static void
free_message(struct rte_mbuf *msg)
{
	CHECK(msg == NULL || rdmsg_chain_is_sound(msg));
	rte_pktmbuf_free(msg);
}

static void
on_request(const struct rdmsg_rpc_event *event)
{
	CHECK(event->method == METHOD && event->peer != app.bystander);
	free_message(event->msg);
	for (struct served *at = app.served; at < app.served + RTE_DIM(app.served); at++) {
		if (at->request == 0 && at->moving.bytes == NULL) {
			*at = (struct served){event->request, event->source_length,
					      event->sink_length};
			CHECK(rdmsg_request_set_user(app.rpc, at->request, at - app.served) == 0);
			return;
		}
	}
	CHECK(rdmsg_rpc_reply(app.rpc, event->request, 0, NULL) == 0);
}

static void
on_event(const struct rdmsg_rpc_event *event)
{
	struct caller *caller;
	struct served *served;

	switch (event->type) {
	case RDMSG_RPC_COMPLETED:
		caller = &app.callers[event->user];
		CHECK(caller->outstanding && event->call == &caller->call);
		CHECK((caller->call.error == 0) == (caller->call.reply != NULL));
		CHECK(strlen(rdmsg_call_text(&caller->call)) > 0);
		caller->outstanding = false;
		free_message(caller->call.reply);
		free_buffers(caller);
		break;
	case RDMSG_RPC_REQUEST:
		on_request(event);
		break;
	case RDMSG_RPC_MOVED:
		served = &app.served[event->user];
		CHECK(served->moving.bytes != NULL);
		block_free(&served->moving);
		break;
	case RDMSG_RPC_CANCELLED:
		served = &app.served[rdmsg_request_user(app.rpc, event->request)];
		CHECK(served->request == event->request && !served->cancelled);
		CHECK(rdmsg_request_check(app.rpc, event->request, NULL) != 0);
		served->cancelled = true;
		break;
	case RDMSG_RPC_UP:
		*(app.bystander == 0 ? &app.bystander : &app.peer) = event->peer;
		app.links++;
		break;
	case RDMSG_RPC_DOWN:
		CHECK(event->peer != app.bystander && app.links-- > 1);
		break;
	default:
		CHECK(event->type == RDMSG_RPC_QUIET || event->type == RDMSG_RPC_BACK ||
		      event->type == RDMSG_RPC_UNREACHABLE);
	}
}

static void
step(uint64_t span_ns)
{
	struct rdmsg_rpc_event events[8];

	test_clock_ns += span_ns;
	sim_net_run(test_clock_ns);
	rdmsg_control_step(app.engine);
	for (unsigned int i = 0, n = rdmsg_rpc_poll(app.rpc, events, app.max_events, 0); i < n; i++)
		on_event(&events[i]);
	player_step();
}

#define AWAIT(condition) \
	for (int steps = 0; !(condition); step(RDMSG_MILLISECOND)) \
	CHECK(steps++ < PATIENCE)

static struct rte_mbuf *
make_message(struct input *input)
{
	unsigned int length = input_choice(input, 256);
	struct rte_mbuf *msg = length > 0 ? rte_pktmbuf_alloc(player.pool) : NULL;

	if (msg != NULL) {
		msg->data_off = length % 2 == 0 ? msg->data_off : 0;
		memset(rte_pktmbuf_append(msg, length), PUBLIC, length);
	}
	return msg;
}

static uint32_t
choose_length(struct input *input)
{
	uint32_t choice = input_choice(input, 256);

	return choice < 248 ? choice * choice / 8 : (choice - 247) * 20000;
}

static void
start_call(struct input *input, unsigned int index, rdmsg_peer_t peer)
{
	struct caller *caller = &app.callers[index];

	if (caller->outstanding)
		return;
	caller->call = (struct rdmsg_call){.peer = peer, .user = index};
	caller->call.request = make_message(input);
	caller->call.timeout_ns = input_choice(input, 8) * RDMSG_MILLISECOND;
	for (unsigned int i = 0; i < RTE_DIM(caller->blocks); i++) {
		struct block *block = &caller->blocks[i];

		*block =
			block_make(choose_length(input), i < PIECES ? PUBLIC : SECRET, i >= PIECES);
		caller->pieces[i] = (struct rdmsg_iov){NULL, block->bytes, block->length};
	}
	caller->call.source = caller->pieces;
	caller->call.sink = caller->pieces + PIECES;
	caller->call.source_count = caller->call.sink_count = PIECES;
	caller->outstanding = rdmsg_rpc_call(app.rpc, &caller->call) == 0;
	if (!caller->outstanding) {
		rte_pktmbuf_free(caller->call.request);
		free_buffers(caller);
	}
}

static void
cancel_call(struct caller *caller)
{
	CHECK(rdmsg_rpc_cancel(app.rpc, &caller->call) != 0 || caller->outstanding);
	free_buffers(caller);
}

static void
move(struct input *input, struct served *served, bool pulls)
{
	uint64_t whole = pulls ? served->source_length : served->sink_length;
	uint64_t offset = input_choice(input, 256), length = choose_length(input);
	struct block block = block_make(length, pulls ? SECRET : PUBLIC, pulls);
	uint64_t user = served - app.served;
	int rc =
		pulls ? rdmsg_rpc_pull(app.rpc, served->request, offset, block.bytes, length, user)
		      : rdmsg_rpc_push(app.rpc, served->request, offset, block.bytes, length, user);

	if (rc == 0) {
		CHECK(served->moving.bytes == NULL && offset + length <= whole);
		served->moving = block;
	} else {
		block.writable = false;
		block_free(&block);
	}
}

static void
reply(struct served *served, struct rte_mbuf *msg)
{
	int rc = rdmsg_rpc_reply(app.rpc, served->request, 0, msg);

	if (rc == -EMSGSIZE)
		CHECK(rdmsg_rpc_reply(app.rpc, served->request, 0, NULL) == 0);
	else
		CHECK(rc == (served->request != 0 ? 0 : -ENOENT));
	if (rc != 0)
		rte_pktmbuf_free(msg);
	CHECK(served->request == 0 ||
	      rdmsg_rpc_reply(app.rpc, served->request, 0, NULL) == -EALREADY);
	served->request = 0;
}

static void
hoard(unsigned int count)
{
	rte_pktmbuf_free_bulk(app.hoard, app.hoarded);
	app.hoarded = RTE_MIN(count, rte_mempool_avail_count(tx_pool));
	CHECK(app.hoarded == 0 || rte_pktmbuf_alloc_bulk(tx_pool, app.hoard, app.hoarded) == 0);
}

static void
reconnect(void)
{
	if (app.dials)
		rdmsg_rpc_peer(app.rpc, app.player_address, &app.peer);
	else if (player.conn == 0)
		player.conn = player_dial(app.address);
	for (int i = 0; i < 2 * SETTLING_STEPS; i++)
		step(RDMSG_MILLISECOND);
}

/* The choices before these are the kinds of frame, with an unknown one at each end. */
enum action {
	CALL = RPC_ACK + 2,
	CANCEL,
	PULL,
	PUSH,
	REPLY,
	PASS_TIME,
	CUT,
	DEAFEN,
	HOARD,
	RECONNECT,
	HANG_UP,
	DISCONNECT,
	ACTIONS,
};

static void
act(struct input *input, unsigned int action)
{
	unsigned int choice = action >= CALL ? input_choice(input, 256) : 0;
	struct served *served = &app.served[choice % RTE_DIM(app.served)];

	switch (action) {
	case CALL:
		start_call(input, choice % CALLS, app.peer);
		break;
	case CANCEL:
		cancel_call(&app.callers[choice % CALLS]);
		break;
	case PULL:
	case PUSH:
		move(input, served, action == PULL);
		break;
	case REPLY:
		reply(served, make_message(input));
		break;
	case PASS_TIME:
		rdmsg_rpc_arm(app.rpc);
		step(choice * RDMSG_MILLISECOND / 8);
		break;
	case CUT:
		player.cut = choice % 48;
		break;
	case DEAFEN:
		player.deaf = choice % 2;
		break;
	case HOARD:
		hoard(choice % (TX_MBUFS + 1));
		break;
	case RECONNECT:
		player.window = SLOTS + input_error(input);
		reconnect();
		break;
	case HANG_UP:
		(choice % 2 ? rdmsg_finish : rdmsg_abort)(player.worker, player.conn);
		break;
	case DISCONNECT:
		rdmsg_rpc_disconnect(app.rpc, app.peer);
		break;
	default:
		player_send(input, action);
	}
}

static struct rdmsg_worker *
open_worker(struct rdmsg_worker_conf conf, const char **address)
{
	struct rdmsg_listener *listener;
	struct rdmsg_worker *w;
	char text[RDMSG_ADDRESS_SIZE];

	conf.size = sizeof(conf);
	CHECK((w = rdmsg_worker_create(app.engine, &conf)) != NULL);
	sim_address((struct sim_place){1, 0}, 7400 + conf.id, text);
	CHECK(rdmsg_listen(w, text, &listener) == 0);
	*address = rdmsg_listener_address(listener);
	return w;
}

static void
open_all(unsigned int bits)
{
	const struct rdmsg_rpc_conf conf = {sizeof(conf), .window = SLOTS};
	char spec[200];

	memset(&app, 0, sizeof(app));
	app.dials = bits & 1;
	app.max_events = bits & 2 ? 1 : 8;
	snprintf(spec, sizeof(spec),
		 "sim,sim_host=1,max_conns=6,max_regions=8,max_message=%u,rx_budget=16,window=8,"
		 "tx_cap=%u,timeout=3600s,resume=%u",
		 bits & 4 ? 200 : 16384, bits & 8 ? 2 : 64, !!(bits & 16));
	test_clock_reset();
	sim_net_reset(1, test_clock_ns);
	CHECK((app.engine = rdmsg_open_env(spec, &test_clock_env)) != NULL);
	app.worker = open_worker(
		(struct rdmsg_worker_conf){.id = 1, .rx_pool = rx_pool, .tx_pool = tx_pool},
		&app.address);
	player = (struct player){.pool = player.pool, .window = SLOTS};
	player.worker = open_worker((struct rdmsg_worker_conf){.id = 2, .rx_pool = player.pool},
				    &app.player_address);
	CHECK((app.rpc = rdmsg_rpc_create(app.worker, &conf)) != NULL);
	CHECK(rdmsg_rpc_serve(app.rpc, METHOD) == 0);
	player.bystander = player_dial(app.address);
	AWAIT(app.links == 1);
	reconnect();
	AWAIT(app.links == 2);
}

static bool
is_idle(void)
{
	bool idle = app.links == 1;

	for (unsigned int i = 0; i < RTE_DIM(app.callers); i++)
		idle &= !app.callers[i].outstanding;
	for (unsigned int i = 0; i < RTE_DIM(app.served); i++)
		idle &= app.served[i].moving.bytes == NULL &&
			(app.served[i].request == 0 || app.served[i].cancelled);
	return idle;
}

static void
close_all(void)
{
	hoard(0);
	player.deaf = false;
	start_call(&(struct input){0}, CALLS, app.bystander);
	AWAIT(!app.callers[CALLS].outstanding);
	CHECK(app.callers[CALLS].call.outcome == RDMSG_CALL_REPLIED);
	for (int steps = 0; !is_idle(); step(RDMSG_MILLISECOND)) {
		CHECK(steps++ < PATIENCE);
		rdmsg_rpc_disconnect(app.rpc, app.peer);
		rdmsg_abort(player.worker, player.conn);
	}
	CHECK(rdmsg_rpc_destroy(app.rpc) == 0);
	rdmsg_worker_destroy(app.worker);
	rdmsg_worker_destroy(player.worker);
	CHECK(rdmsg_close(app.engine) == 0);
	CHECK(rte_mempool_full(rx_pool) && rte_mempool_full(tx_pool));
	CHECK(rte_mempool_full(player.pool));
}

/* LeakSanitizer does not look in EAL's memory, where a pool has its only pointer to the heap. */
static struct rte_mempool *
make_pool(unsigned int count)
{
	static void *volatile reachable[3], *volatile *next = reachable;
	struct rte_mempool *pool = test_strict_pool_create(count, RTE_MBUF_DEFAULT_BUF_SIZE);

	*next++ = pool->pool_data;
	return pool;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};

	fuzz_start_eal(32);
	if (rx_pool == NULL) {
		rx_pool = make_pool(256);
		tx_pool = make_pool(TX_MBUFS);
		player.pool = make_pool(1024);
	}
	open_all(input_choice(&input, 256));
	while (input.left > 0) {
		unsigned int choice = input_choice(&input, 256);

		act(&input, choice % 128 % ACTIONS);
		for (int i = 0; choice < 128 && i < SETTLING_STEPS; i++)
			step(20 * RDMSG_MICROSECOND);
	}
	close_all();
	return 0;
}
