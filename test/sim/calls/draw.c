/* SPDX-License-Identifier: BSD-3-Clause */
/* What applications with calls do at random, from the ledger's own dice. */
#include "sim/calls/ledger.h"

#define MAX_NAMED 3 /* in the world, so that any worker has room for both ends of all */
#define MAX_DRAWN_CALLS 400
#define PROOF_LENGTH 5000

static uint64_t
roll(uint64_t sides)
{
	return test_random(&ledger.dice) % sides;
}

#define PICK(...) \
	((uint64_t[]){__VA_ARGS__}[roll(sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))])

void
calls_draw_endpoint(struct test_node *node)
{
	struct rdmsg_rpc_conf conf = {.max_calls = PICK(1, 4, 16, 40, 0, 0)};

	conf.window = PICK(1, 2, 4, 16, 0);
	conf.quiet_ms = PICK(0, 15);
	endpoint_open(node, conf);
}

/* None, one that rides, one at the edge of that, and one beyond the first bulk window.
 * Each frame takes many steps, so short messages get short buffers. */
static uint32_t
draw_bulk_length(void)
{
	if (ledger.least_message < 1000)
		return roll(PICK(1, 1, 30, 8 * ledger.least_message));
	if (roll(400) == 0 && ledger.least_message != UINT32_MAX)
		return 140000 + roll(20000);
	return roll(20) == 0 ? 4095 + roll(3) : roll(PICK(1, 1, 1, 30, 30, 600, 600, 9000));
}

static struct call_plan
draw_plan(void)
{
	struct call_plan plan = {.shape = roll(TEST_SHAPE_RANDOM + 1)};

	plan.request_length = roll(PICK(1, 24, 24, 64, 64, 700, 3000));
	plan.reply_length = roll(PICK(1, 24, 24, 64, 700, 3000));
	plan.source_length = draw_bulk_length();
	plan.sink_length = draw_bulk_length();
	plan.shared = roll(10) == 0;
	plan.registered = roll(2) == 0;
	plan.by_address = roll(3) == 0;
	plan.unknown_method = roll(20) == 0;
	plan.cuts = roll(2) == 0 ? 0 : roll(CALL_PIECES);
	if (roll(3) == 0)
		plan.timeout_ns = 1 + roll(RDMSG_MICROSECOND << PICK(6, 10, 13, 16, 19));
	if (roll(4) == 0)
		plan.cancel_polls = 1 + roll(PICK(4, 16, 64, 256));
	plan.reply_time = roll(REPLY_ECHO + 1);
	if (plan.reply_time == REPLY_WHEN_CANCELLED && plan.timeout_ns + plan.cancel_polls == 0)
		plan.reply_time = REPLY_WHEN_MOVED;
	if (roll(3) == 0)
		plan.think_ns = roll(RDMSG_MICROSECOND << PICK(5, 9, 13));
	return plan;
}

static bool
is_named(const struct test_peer *peer)
{
	return !peer->gone && peer->address[0] != '\0';
}

static unsigned int
count_named(void)
{
	unsigned int count = 0;

	FOR_EACH_ENDPOINT(endpoint)
		FOR_EACH_PEER(peer, endpoint)
			count += is_named(peer);
	return count;
}

static struct test_peer *
any_peer(const struct endpoint *endpoint)
{
	struct test_peer *chosen = NULL;
	unsigned int seen = 0;

	FOR_EACH_PEER(peer, endpoint)
		if (!peer->gone && roll(++seen) == 0)
			chosen = peer;
	return chosen;
}

static void
start_burst(const struct endpoint *endpoint)
{
	struct test_call *calls[TEST_MAX_BURST];
	unsigned int count = PICK(1, 1, 1, 2, 4, 12);

	for (unsigned int i = 0; i < count; i++) {
		struct test_peer *peer = any_peer(endpoint);

		calls[i] = call_make(peer, draw_plan());
	}
	calls_submit(calls, count);
}

void
calls_act(struct test_node *node, const char *address, unsigned int host)
{
	struct endpoint *endpoint = container_of(node->app, struct endpoint, app);
	struct test_peer *peer = any_peer(endpoint);
	struct test_call *call;

	if ((peer == NULL || roll(8) == 0) && count_named() < MAX_NAMED)
		peer = peer_name(endpoint, address, host);
	if (peer == NULL)
		return;
	if (ledger.disconnects && roll(24) == 0) {
		peer_disconnect(peer);
	} else if (roll(30) == 0) {
		TAILQ_FOREACH(call, &endpoint->outstanding, in_caller)
			if (roll(2) == 0)
				call_cancel(call);
	} else if (ledger.call_count < MAX_DRAWN_CALLS) {
		start_burst(endpoint);
	}
}

/* A connection may have died unnoticed, so a proof that fails is made again. */
bool
calls_prove_peers(void)
{
	if (!ledger_is_idle())
		return false;
	FOR_EACH_ENDPOINT(endpoint)
		FOR_EACH_PEER(peer, endpoint)
			if (is_named(peer) && (peer->proof == NULL || peer->proof->call.error != 0))
				peer->proof = call_start(peer, .source_length = PROOF_LENGTH,
							 .sink_length = PROOF_LENGTH);
	return ledger_is_idle();
}

bool
calls_disconnect_all(void)
{
	bool all_down = true;

	FOR_EACH_ENDPOINT(endpoint) {
		FOR_EACH_PEER(peer, endpoint) {
			if (is_named(peer))
				peer_disconnect(peer);
			all_down &= peer->conn == 0;
		}
	}
	return all_down;
}
