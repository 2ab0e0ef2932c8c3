/* SPDX-License-Identifier: BSD-3-Clause */
/* A plain connection plays the peer of a worker's calls, and breaks each of their rules in turn. */
#include <rdmsg_rpc.h>

#include "kit/pool.h"
#include "rpc/wire.h"
#include "sim/world.h"

#define WINDOW 8
#define METHOD 7
#define SOURCE (256 * 1024) /* more than goes out without an ACK */
#define SINK 64
#define PULL_AT 10
#define PULL_LENGTH 32
#define SERIAL 5
#define UNTOUCHED 0xa5
#define SENT 0x11

/* The slots of the victim's calls, and then those of the peer's. */
enum {
	WITH_BULK,
	WITHOUT_BULK,
	REPLIED,
	UNUSED,
};

enum {
	PULLING,
	HELD,
	FREE,
};

/* A connection, and what the victim's application knows of it. */
struct side {
	rdmsg_conn_t conn; /* the peer's end */
	struct rdmsg_event closed; /* likewise */
	struct rpc_header heard; /* the last frame that the peer took */
	rdmsg_peer_t peer;
	unsigned int events[RDMSG_RPC_UNREACHABLE + 1], completions[UNUSED];
	unsigned int reason, moved_error;
	rdmsg_request_t request; /* the latest */
	struct rdmsg_call calls[UNUSED];
	struct rdmsg_iov source, sink;
	struct {
		uint8_t before[64], sink[SINK], between[64], pulled[PULL_LENGTH], after[64];
		uint8_t source[SOURCE];
	} bytes;
};

struct host {
	struct rdmsg *engine;
	struct rte_mempool *pool;
	struct rdmsg_worker *worker;
	char address[RDMSG_ADDRESS_SIZE];
};

static struct side offender, bystander;
static struct host victim, player;
static struct rdmsg_rpc *rpc;
static struct rdmsg_conn_params answer; /* of the player, to a dial */

static struct rpc_terms
terms(uint32_t magic, uint8_t version, uint16_t window)
{
	return (struct rpc_terms){rte_cpu_to_le_32(magic), version, 0, rte_cpu_to_le_16(window)};
}

static void
record(const struct rdmsg_rpc_event *event)
{
	struct side *side =
		bystander.peer == 0 || event->peer == bystander.peer ? &bystander : &offender;

	side->peer = event->peer;
	side->events[event->type]++;
	if (event->type == RDMSG_RPC_COMPLETED) {
		side->completions[event->call - side->calls]++;
		rte_pktmbuf_free(event->call->reply);
	} else if (event->type == RDMSG_RPC_REQUEST) {
		side->request = event->request;
		rte_pktmbuf_free(event->msg);
	} else if (event->type == RDMSG_RPC_MOVED) {
		side->moved_error = event->error;
	} else if (event->type == RDMSG_RPC_DOWN) {
		side->reason = event->engine->closed.reason;
	}
}

static void
step(void *arg __rte_unused)
{
	struct rdmsg_rpc_event events[8];
	struct rdmsg_event event;
	struct rte_mbuf *msg;

	rdmsg_control_step(victim.engine);
	rdmsg_control_step(player.engine);
	for (unsigned int i = 0, n = rdmsg_rpc_poll(rpc, events, RTE_DIM(events), 0); i < n; i++)
		record(&events[i]);
	while (rdmsg_poll(player.worker, &event, 1, 0) == 1) {
		if (event.type == RDMSG_EVENT_REQUEST)
			rdmsg_accept(player.worker, event.conn, &answer);
		else if (event.type == RDMSG_EVENT_CLOSED)
			(event.conn == bystander.conn ? &bystander : &offender)->closed = event;
	}
	while (rdmsg_rx_burst(player.worker, &msg, 1) == 1) {
		struct side *side = rdmsg_mbuf_conn(msg) == bystander.conn ? &bystander : &offender;

		memcpy(&side->heard, rte_pktmbuf_mtod(msg, const void *), sizeof(side->heard));
		rte_pktmbuf_free(msg);
	}
}

static void
send_bytes(const struct side *side, const void *bytes, uint16_t length)
{
	struct rte_mbuf *msg = rte_pktmbuf_alloc(player.pool);

	assert_non_null(msg);
	memcpy(rte_pktmbuf_append(msg, length), bytes, length);
	assert_int_equal(rdmsg_tx_burst(player.worker, side->conn, &msg, 1), 1);
}

struct frame {
	uint8_t kind;
	uint16_t slot, serial;
	uint8_t flags;
	unsigned int count;
	uint64_t words[RPC_MAX_WORDS];
	uint16_t payload, code;
	uint16_t cut; /* bytes to leave off its end */
};

#define WORDS(...) .count = RTE_DIM(((uint64_t[]){__VA_ARGS__})), .words = {__VA_ARGS__}
#define SEND(side, ...) send_frame(side, (struct frame){__VA_ARGS__})

static void
send_frame(const struct side *side, struct frame frame)
{
	struct {
		struct rpc_header header;
		rte_le64_t words[RPC_RIDE_MAX / 4];
	} out = {{frame.kind, frame.flags, rte_cpu_to_le_16(frame.code),
		  rte_cpu_to_le_16(frame.slot), rte_cpu_to_le_16(frame.serial)}};

	memset(out.words, SENT, sizeof(out.words));
	for (unsigned int i = 0; i < frame.count; i++)
		out.words[i] = rte_cpu_to_le_64(frame.words[i]);
	send_bytes(side, &out,
		   sizeof(out.header) + frame.count * sizeof(uint64_t) + frame.payload - frame.cut);
}

static void
host_open(struct host *host, const char *keys)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};
	struct rdmsg_listener *listener;

	host->engine = rdmsg_open_env(world_spec(keys), world_env());
	assert_non_null(host->engine);
	conf.rx_pool = host->pool = test_strict_pool_create(512, RTE_PKTMBUF_HEADROOM + 8192);
	host->worker = rdmsg_worker_create(host->engine, &conf);
	assert_non_null(host->worker);
	sim_address((struct sim_place){host == &victim ? 1 : 2, 0}, 7400, host->address);
	assert_int_equal(rdmsg_listen(host->worker, host->address, &listener), 0);
}

static void
host_close(const struct host *host)
{
	rdmsg_worker_destroy(host->worker);
	assert_int_equal(rdmsg_close(host->engine), 0);
	assert_int_equal(rte_mempool_in_use_count(host->pool), 0);
	rte_mempool_free(host->pool);
}

static void
player_dials(struct side *side, struct rpc_terms offer, uint16_t length)
{
	struct rdmsg_conn_params params = {sizeof(params), .data = &offer, .data_length = length};

	assert_int_equal(rdmsg_connect(player.worker, victim.address, &params, &side->conn), 0);
}

/* Leaves calls and requests under way, as the names of the slots say. */
static void
connect_and_load(struct side *side)
{
	player_dials(side, terms(RPC_MAGIC, RPC_VERSION, WINDOW), sizeof(struct rpc_terms));
	await(side->events[RDMSG_RPC_UP] == 1);
	memset(&side->bytes, UNTOUCHED, sizeof(side->bytes));
	side->source = (struct rdmsg_iov){NULL, side->bytes.source, SOURCE};
	side->sink = (struct rdmsg_iov){NULL, side->bytes.sink, SINK};
	side->calls[WITH_BULK] = (struct rdmsg_call){
		.source = &side->source, .source_count = 1, .sink = &side->sink, .sink_count = 1};
	for (unsigned int i = 0; i < RTE_DIM(side->calls); i++) {
		side->calls[i].peer = side->peer;
		assert_int_equal(rdmsg_rpc_call(rpc, &side->calls[i]), 0);
	}
	await(side->heard.slot == rte_cpu_to_le_16(REPLIED));
	SEND(side, RPC_REPLY, REPLIED);
	SEND(side, RPC_CALL, HELD, SERIAL, .code = METHOD);
	SEND(side, RPC_CALL, PULLING, SERIAL, RPC_BULK, WORDS(100, 0), .code = METHOD);
	await(side->events[RDMSG_RPC_REQUEST] == 2);
	assert_int_equal(
		rdmsg_rpc_pull(rpc, side->request, PULL_AT, side->bytes.pulled, PULL_LENGTH, 0), 0);
	await(side->heard.kind == RPC_PULL);
}

static void
begin(const char *victim_keys)
{
	memset(&offender, 0, sizeof(offender));
	memset(&bystander, 0, sizeof(bystander));
	host_open(&victim, victim_keys);
	host_open(&player, NULL);
	rpc = rdmsg_rpc_create(
		victim.worker,
		&(struct rdmsg_rpc_conf){sizeof(struct rdmsg_rpc_conf), .window = WINDOW});
	assert_non_null(rpc);
	assert_int_equal(rdmsg_rpc_serve(rpc, METHOD), 0);
	world_watch(step, NULL);
}

static void
end(void)
{
	world_watch(NULL, NULL);
	assert_int_equal(rdmsg_rpc_destroy(rpc), 0);
	host_close(&victim);
	host_close(&player);
}

/* All that is still owed, each up to the very end of its buffer. */
static void
send_the_rest(const struct side *side)
{
	SEND(side, RPC_PUSHED, WITH_BULK, WORDS(0), .payload = SINK);
	SEND(side, RPC_PULLED, PULLING, SERIAL, WORDS(PULL_AT), .payload = PULL_LENGTH);
	SEND(side, RPC_PULL, WITH_BULK, WORDS(SOURCE - 1, 1));
	SEND(side, RPC_REPLY, WITH_BULK);
	SEND(side, RPC_REPLY, WITHOUT_BULK);
}

static void
assert_ended(const struct side *side, int error, int moved_error, size_t bytes_changed)
{
	const uint8_t *bytes = (const uint8_t *)&side->bytes;
	size_t changed = 0;

	for (size_t i = 0; i < sizeof(side->bytes); i++)
		changed += bytes[i] != UNTOUCHED;
	assert_int_equal(changed, bytes_changed);
	for (unsigned int i = 0; i < RTE_DIM(side->calls); i++) {
		assert_int_equal(side->completions[i], 1);
		assert_int_equal(side->calls[i].error, i == REPLIED ? 0 : error);
		assert_int_equal(side->calls[i].reason, i == REPLIED ? 0 : side->reason);
		assert_true(side->calls[i].may_have_run);
	}
	assert_int_equal(side->events[RDMSG_RPC_REQUEST], 2);
	assert_int_equal(side->events[RDMSG_RPC_MOVED], 1);
	assert_int_equal(side->moved_error, moved_error);
}

static void
assert_unharmed(const struct side *side)
{
	send_the_rest(side);
	run_for_ms(10);
	assert_int_equal(side->events[RDMSG_RPC_DOWN], 0);
	assert_ended(side, 0, 0, SINK + PULL_LENGTH);
}

static void
expect_complaint(const char *complaint, const struct frame *frames, size_t count)
{
	uint64_t errors;

	begin(NULL);
	connect_and_load(&bystander);
	connect_and_load(&offender);
	for (size_t i = 0; i < count; i++)
		send_frame(&offender, frames[i]);
	send_the_rest(&offender); /* which must find no hearing */
	run_for_ms(10);
	assert_contains(world_log_line(complaint), "198.18.0.");
	assert_int_equal(rdmsg_counter_read(victim.worker, "protocol_errors", &errors), 0);
	assert_int_equal(errors, 1);
	assert_int_equal(offender.events[RDMSG_RPC_DOWN], 1);
	assert_int_equal(offender.reason, RDMSG_REASON_PROTOCOL);
	assert_int_equal(offender.closed.type, RDMSG_EVENT_CLOSED);
	assert_int_equal(offender.events[RDMSG_RPC_CANCELLED], 2);
	assert_unharmed(&bystander);
	assert_ended(&offender, ECONNABORTED, ECANCELED, 0);
	end();
}

/* Declares a case in which these frames must draw this complaint. */
#define OFFENCES(name, complaint, ...) \
	CASE(calls_##name) \
	{ \
		const struct frame frames[] = {__VA_ARGS__}; \
		expect_complaint(complaint, frames, RTE_DIM(frames)); \
	}

#define OFFENCE(name, complaint, ...) OFFENCES(name, complaint, {__VA_ARGS__})

OFFENCE(frame_empty, "too short, or of an unknown kind", RPC_REPLY, .cut = 8)
OFFENCE(frame_with_a_short_header, "too short, or of an unknown kind", RPC_REPLY, .cut = 1)
OFFENCE(frame_of_kind_zero, "too short, or of an unknown kind", 0)
OFFENCE(frame_of_an_unknown_kind, "too short, or of an unknown kind", RPC_ACK + 1)

/* To the victim as a caller */

OFFENCE(reply_to_an_unused_slot, "a reply to no call", RPC_REPLY, UNUSED)
OFFENCE(reply_beyond_the_window, "a reply to no call", RPC_REPLY, UINT16_MAX)
OFFENCE(reply_with_another_serial, "a reply to no call", RPC_REPLY, WITH_BULK, 1)
OFFENCE(reply_before_its_call, "a reply to no call", RPC_REPLY, REPLIED, 1)
OFFENCE(reply_twice, "a second reply to a call", RPC_REPLY, REPLIED)
OFFENCE(reply_with_an_unknown_verdict, "an unknown verdict", RPC_REPLY, .flags = RPC_VERDICTS)

OFFENCE(pull_from_an_unused_slot, "a pull from no call", RPC_PULL, UNUSED, WORDS(0, 1))
OFFENCE(pull_after_the_reply, "a pull from no call", RPC_PULL, REPLIED, WORDS(0, 1))
OFFENCE(pull_with_another_serial, "a pull from no call", RPC_PULL, WITH_BULK, 1, WORDS(0, 1))
OFFENCE(pull_cut_short, "a pull from no call", RPC_PULL, WORDS(0, 1), .cut = 1)
OFFENCE(pull_of_nothing, "beyond a call's source", RPC_PULL, WORDS(0, 0))
OFFENCE(pull_one_byte_too_far, "beyond a call's source", RPC_PULL, WORDS(1, SOURCE))
OFFENCE(pull_whose_end_wraps, "beyond a call's source", RPC_PULL, WORDS(2, UINT64_MAX))
OFFENCE(pull_from_no_source, "beyond a call's source", RPC_PULL, WITHOUT_BULK, WORDS(0, 1))
OFFENCES(pull_twice_at_once, "a second pull", {RPC_PULL, WORDS(0, SOURCE)}, {RPC_PULL, WORDS(0, 1)})

OFFENCE(push_to_an_unused_slot, "a push to no call", RPC_PUSHED, UNUSED, WORDS(0), .payload = 1)
OFFENCE(push_after_the_reply, "a push to no call", RPC_PUSHED, REPLIED, WORDS(0), .payload = 1)
OFFENCE(push_with_another_serial, "a push to no call", RPC_PUSHED, WITH_BULK, 1, WORDS(0),
	.payload = 1)
OFFENCE(push_cut_short, "a push to no call", RPC_PUSHED, WORDS(0), .cut = 1)
OFFENCE(push_one_byte_too_far, "beyond a call's sink", RPC_PUSHED, WORDS(1), .payload = SINK)
OFFENCE(push_whose_end_wraps, "beyond a call's sink", RPC_PUSHED, WORDS(UINT64_MAX), .payload = 2)
OFFENCE(push_to_no_sink, "beyond a call's sink", RPC_PUSHED, WITHOUT_BULK, WORDS(0), .payload = 1)

OFFENCE(ack_of_too_much, "bulk data that was not sent", RPC_ACK, WORDS(1))
OFFENCE(ack_cut_short, "bulk data that was not sent", RPC_ACK, WORDS(0), .cut = 1)

/* To the victim as a server */

OFFENCE(call_beyond_the_window, "a call beyond its window", RPC_CALL, WINDOW, .code = METHOD)
OFFENCE(call_in_a_busy_slot, "a call beyond its window", RPC_CALL, HELD, .code = METHOD)
OFFENCE(call_with_an_unknown_flag, "unknown flags", RPC_CALL, FREE, .flags = RPC_RIDES << 1)
OFFENCE(call_without_its_times, "cut short", RPC_CALL, FREE, 0, RPC_TIMED, WORDS(0))
OFFENCE(call_without_its_lengths, "cut short", RPC_CALL, FREE, 0, RPC_TIMED | RPC_BULK,
	WORDS(0, 0, 0, 0), .cut = 1)
OFFENCE(call_without_its_source, "cut short", RPC_CALL, FREE, 0, RPC_BULK | RPC_RIDES, WORDS(2, 0),
	.payload = 1)
OFFENCE(call_with_too_long_a_source, "cut short", RPC_CALL, FREE, 0, RPC_BULK | RPC_RIDES,
	WORDS(RPC_RIDE_MAX + 1, 0), .payload = RPC_RIDE_MAX + 1)

OFFENCE(cancel_beyond_the_window, "a cancel of no call", RPC_CANCEL, WINDOW)
OFFENCE(cancel_with_another_serial, "a cancel of no call", RPC_CANCEL, HELD, SERIAL + 1)

OFFENCE(data_beyond_the_window, "bulk data of no call", RPC_PULLED, WINDOW, WORDS(0), .payload = 1)
OFFENCE(data_with_another_serial, "bulk data of no call", RPC_PULLED, PULLING, SERIAL + 1,
	WORDS(PULL_AT), .payload = 1)
OFFENCE(data_cut_short, "bulk data of no call", RPC_PULLED, PULLING, SERIAL, WORDS(PULL_AT),
	.cut = 1)
OFFENCE(data_without_a_pull, "not pulled", RPC_PULLED, HELD, SERIAL, WORDS(0))
OFFENCE(data_at_another_offset, "not pulled", RPC_PULLED, PULLING, SERIAL, WORDS(PULL_AT + 1),
	.payload = 1)
OFFENCE(data_one_byte_too_long, "not pulled", RPC_PULLED, PULLING, SERIAL, WORDS(PULL_AT),
	.payload = PULL_LENGTH + 1)

CASE(calls_frame_of_an_unknown_method_gets_its_verdict)
{
	begin(NULL);
	connect_and_load(&bystander);
	SEND(&bystander, RPC_CALL, FREE, SERIAL, RPC_BULK | RPC_RIDES, WORDS(8, 8), .payload = 8,
	     .code = METHOD + 1);
	await(bystander.heard.kind == RPC_REPLY);
	assert_int_equal(bystander.heard.flags, RPC_UNKNOWN_METHOD);
	assert_int_equal(rte_le_to_cpu_16(bystander.heard.slot), FREE);
	/* These could have crossed the reply. */
	SEND(&bystander, RPC_CANCEL, FREE, SERIAL);
	SEND(&bystander, RPC_PULLED, FREE, SERIAL, WORDS(0), .payload = 8);
	assert_unharmed(&bystander);
	end();
}

/* Terms */

#define PLAIN_ONLY "It takes only plain messages, or is of another version."

static void
expect_dial_refused(struct rpc_terms offer, uint16_t length, bool rejected)
{
	begin(NULL);
	connect_and_load(&bystander);
	player_dials(&offender, offer, length);
	await(offender.closed.type != 0);
	assert_int_equal(world_log_count(rejected ? "not for calls of this version" : PLAIN_ONLY),
			 1);
	assert_int_equal(offender.closed.closed.reason == RDMSG_REASON_REJECTED, rejected);
	assert_true(!rejected || offender.closed.closed.code == EPROTONOSUPPORT);
	assert_unharmed(&bystander);
	assert_int_equal(offender.peer, 0);
	end();
}

static void
expect_answer_refused(struct rpc_terms offer, uint16_t length, const char *keys, const char *why)
{
	struct rdmsg_call *call = &bystander.calls[0];

	begin(keys);
	answer = (struct rdmsg_conn_params){sizeof(answer), .data = &offer, .data_length = length};
	call->address = player.address;
	assert_int_equal(rdmsg_rpc_call(rpc, call), 0);
	run_for_ms(20);
	assert_contains(world_log_line(why), "198.18.0.");
	assert_int_equal(bystander.completions[0], 1);
	assert_int_equal(call->error, EHOSTUNREACH);
	assert_int_equal(call->reason, RDMSG_REASON_VERSION);
	assert_false(call->may_have_run);
	assert_int_equal(bystander.events[RDMSG_RPC_UP] + bystander.events[RDMSG_RPC_DOWN], 0);
	assert_int_equal(offender.heard.kind, 0);
	end();
}

#define BAD_TERMS(name, rejected, length, ...) \
	CASE_CALL(calls_dial_##name, expect_dial_refused(terms(__VA_ARGS__), length, rejected)) \
	CASE_CALL(calls_answer_##name, \
		  expect_answer_refused(terms(__VA_ARGS__), length, NULL, PLAIN_ONLY))

BAD_TERMS(without_terms, true, 0, RPC_MAGIC, RPC_VERSION, WINDOW)
BAD_TERMS(with_short_terms, true, 15, RPC_MAGIC, RPC_VERSION, WINDOW)
BAD_TERMS(with_another_magic, true, 16, RPC_MAGIC + 1, RPC_VERSION, WINDOW)
BAD_TERMS(of_another_version, true, 16, RPC_MAGIC, RPC_VERSION + 1, WINDOW)
BAD_TERMS(with_no_window, false, 16, RPC_MAGIC, RPC_VERSION, 0)
CASE_CALL(calls_answer_with_no_room_for_a_header,
	  expect_answer_refused(terms(RPC_MAGIC, RPC_VERSION, WINDOW), 16,
				"sim,max_conns=8,max_message=63,window=32,rx_budget=64",
				"Raise max_message"))
