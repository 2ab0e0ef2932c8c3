/* SPDX-License-Identifier: BSD-3-Clause */
/* Plays a recorded peer to a real engine or packet link, and holds that to the recorded answers. */
#include <stdio.h>

#include <rte_string_fns.h>

#include <rdmsg_pkt.h>
#include <rdmsg_rpc.h>

#include "kit/pool.h"
#include "sim/world.h"
#include "system/released/transcript.h"

#define MBUFS 1024
#define DATA_ROOM (RTE_PKTMBUF_HEADROOM + 2048)
#define SERVICE 7400
#define KIND_OFFSET 3
#define FEATURES_OFFSET 4
#define MAX_EVENTS 32
#define MAX_BURST 8
#define PATIENCE_STEPS 20000

#define WAIT_FOR(condition) \
	for (unsigned int steps_ = 0; !(condition); step()) \
		if (steps_++ == PATIENCE_STEPS) \
	fail_msg("%s: it never happened", transcript_place())

#define MUST(condition) \
	do { \
		if (!(condition)) \
			fail_msg("%s: %s", transcript_place(), rdmsg_last_error()); \
	} while (0)

static struct {
	struct rdmsg *engine;
	struct rte_mempool *pool;
	struct rdmsg_worker *worker; /* or else the link */
	struct rdmsg_pkt *link;
	struct rdmsg_rpc *rpc; /* on the worker, or NULL */
	struct rdmsg_rpc_event rpc_event; /* the latest, until a step has looked at it */
	char address[RDMSG_ADDRESS_SIZE];
	rdmsg_conn_t conn;
	struct rdmsg_event events[MAX_EVENTS];
	unsigned int event_count, events_seen;
	struct bytes handshake; /* the latest, until a step has looked at it */
} own;

static struct {
	struct raw_peer *raw;
	const char *address;
	unsigned int frames_seen;
	uint8_t features; /* those that its release knows */
} peer;

static void
step(void)
{
	rdmsg_control_step(own.engine);
	if (own.link != NULL)
		rdmsg_pkt_poll(own.link, 0);
	else if (own.rpc != NULL)
		rdmsg_rpc_poll(own.rpc, &own.rpc_event, own.rpc_event.type == 0, 0);
	else
		own.event_count += rdmsg_poll(own.worker, own.events + own.event_count,
					      MAX_EVENTS - own.event_count, 0);
	world_step();
}

static uint64_t
keep_handshake(struct sim_packet *packet, void *arg __rte_unused)
{
	if (packet->from.host != peer.raw->host && packet->type >= SIM_CM_REQUEST &&
	    packet->length > 0) {
		own.handshake.length = packet->length;
		memcpy(own.handshake.data, packet->data, packet->length);
	}
	return 0;
}

/* The engine */

static void
open_engine(char *keys)
{
	memset(&own, 0, sizeof(own));
	memset(&peer, 0, sizeof(peer));
	peer.features = WIRE_FEATURE_RESUME | WIRE_FEATURE_RESUMING;
	peer.raw = raw_open(NULL);
	peer.address = raw_listen(peer.raw);
	sim_net_set_filter(keep_handshake, NULL);
	MUST((own.engine = rdmsg_open_env(world_spec(keys), world_env())) != NULL);
	sim_address((struct sim_place){peer.raw->host + 1, 0}, SERVICE, own.address);
	own.pool = test_strict_pool_create(MBUFS, DATA_ROOM);
}

static void
close_engine(void)
{
	assert_int_equal(rdmsg_rpc_destroy(own.rpc), 0);
	if (own.link != NULL)
		rdmsg_pkt_destroy(own.link);
	else
		rdmsg_worker_destroy(own.worker);
	assert_int_equal(rdmsg_close(own.engine), 0);
	assert_int_equal(rte_mempool_in_use_count(own.pool), 0);
	rte_mempool_free(own.pool);
}

static void
engine_says(char *recorded)
{
	WAIT_FOR(own.handshake.length > 0);
	/* A hello may offer more than the peer knows, and it ignores that. A welcome may not. */
	if (own.handshake.data[KIND_OFFSET] >> 6 == WIRE_HELLO)
		own.handshake.data[FEATURES_OFFSET] &= peer.features;
	bytes_expect(recorded, own.handshake.data, own.handshake.length);
	own.handshake.length = 0;
}

static struct raw_conn *
latest_conn(void)
{
	assert_true(peer.raw->conn_count > 0);
	return &peer.raw->conns[peer.raw->conn_count - 1];
}

/* An engine may send control frames whenever it likes, so those that differ are passed over. */
static bool
has_sent(const char *recorded)
{
	while (peer.frames_seen < latest_conn()->frame_count) {
		const struct raw_frame *frame = &latest_conn()->frames[peer.frames_seen++];

		if (frame->header.type != WIRE_CONTROL)
			bytes_expect(recorded, frame->bytes, frame->length);
		if (bytes_match(recorded, frame->bytes, frame->length))
			return true;
	}
	return false;
}

static void
engine_sends(char *recorded)
{
	unsigned int first = peer.frames_seen;

	for (unsigned int steps = 0; steps < PATIENCE_STEPS; steps++, step())
		if (has_sent(recorded))
			return;
	for (unsigned int i = first; i < peer.frames_seen; i++)
		bytes_print(latest_conn()->frames[i].bytes, latest_conn()->frames[i].length);
	fail_msg("%s: it sent only the frames above, and not %s", transcript_place(), recorded);
}

static void
engine_hangs_up(char *rest __rte_unused)
{
	WAIT_FOR(latest_conn()->ended);
}

/* The peer */

static void
peer_knows_features(char *bits)
{
	peer.features = strtoul(bits, NULL, 0);
}

static void
peer_dials(char *recorded)
{
	struct bytes hello = bytes_make(recorded);

	raw_dial(peer.raw, own.address, hello.data, hello.length);
	peer.frames_seen = 0;
}

static void
peer_will_accept(char *recorded)
{
	struct bytes answer = bytes_make(recorded);

	assert_in_range(answer.length, 0, sizeof(peer.raw->answer));
	memcpy(peer.raw->answer, answer.data, answer.length);
	peer.raw->answer_length = answer.length;
	peer.raw->rejects = false;
	peer.frames_seen = 0;
}

static void
peer_will_reject(char *recorded)
{
	peer_will_accept(recorded);
	peer.raw->rejects = true;
}

static void
peer_sends(char *recorded)
{
	struct bytes frame = bytes_make(recorded);

	WAIT_FOR(latest_conn()->step == RAW_ESTABLISHED);
	raw_send(latest_conn(), frame.data, frame.length);
	WAIT_FOR(latest_conn()->completed == latest_conn()->posted);
}

static void
peer_hangs_up(char *rest __rte_unused)
{
	raw_release(latest_conn());
}

static void
peer_waits(char *milliseconds)
{
	uint64_t until_ns = scenario_now_ns() + strtoul(milliseconds, NULL, 10) * RDMSG_MILLISECOND;

	WAIT_FOR(scenario_now_ns() >= until_ns);
}

/* The application */

static void
create_worker(char *id)
{
	const struct rdmsg_worker_conf conf = {
		.size = sizeof(conf), .id = strtoul(id, NULL, 10), .rx_pool = own.pool};
	struct rdmsg_listener *listener;

	MUST((own.worker = rdmsg_worker_create(own.engine, &conf)) != NULL);
	MUST(rdmsg_listen(own.worker, own.address, &listener) == 0);
}

static struct rdmsg_conn_params
params_with(const struct bytes *data)
{
	return (struct rdmsg_conn_params){.size = sizeof(struct rdmsg_conn_params),
					  .data = data->data,
					  .data_length = data->length};
}

static void
app_dials(char *recorded)
{
	struct bytes data = bytes_make(recorded);
	struct rdmsg_conn_params params = params_with(&data);

	MUST(rdmsg_connect(own.worker, peer.address, &params, &own.conn) == 0);
}

static void
app_accepts(char *recorded)
{
	struct bytes data = bytes_make(recorded);
	struct rdmsg_conn_params params = params_with(&data);

	MUST(rdmsg_accept(own.worker, own.conn, &params) == 0);
}

static void
app_rejects(char *code)
{
	MUST(rdmsg_reject(own.worker, own.conn, strtoul(code, NULL, 0)) == 0);
}

static void
app_finishes(char *rest __rte_unused)
{
	MUST(rdmsg_finish(own.worker, own.conn) == 0);
}

static void
app_aborts(char *rest __rte_unused)
{
	MUST(rdmsg_abort(own.worker, own.conn) == 0);
}

static void
app_has_limit(char *bytes)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	MUST(rdmsg_conn_query(own.worker, own.conn, &info) == 0);
	assert_int_equal(info.max_message, strtoul(bytes, NULL, 10));
}

static struct rte_mbuf *
make_mbuf(const char *recorded)
{
	struct bytes bytes = bytes_make(recorded);
	struct rte_mbuf *msg = rte_pktmbuf_alloc(own.pool);

	assert_non_null(msg);
	memcpy(rte_pktmbuf_append(msg, bytes.length), bytes.data, bytes.length);
	return msg;
}

static void
expect_mbuf(const char *recorded, struct rte_mbuf *msg)
{
	uint8_t copy[TRANSCRIPT_MAX_BYTES];

	assert_in_range(msg->pkt_len, 0, sizeof(copy));
	bytes_expect(recorded, rte_pktmbuf_read(msg, 0, msg->pkt_len, copy), msg->pkt_len);
	rte_pktmbuf_free(msg);
}

static void
app_sends(char *burst)
{
	struct rte_mbuf *msgs[MAX_BURST];
	uint16_t count = 0;

	while (burst != NULL && count < MAX_BURST)
		msgs[count++] = make_mbuf(strsep(&burst, "|"));
	assert_int_equal(rdmsg_tx_burst(own.worker, own.conn, msgs, count), count);
}

static void
app_takes(char *messages)
{
	struct rte_mbuf *msg;

	while (messages != NULL) {
		WAIT_FOR(rdmsg_rx_burst(own.worker, &msg, 1) == 1);
		expect_mbuf(strsep(&messages, "|"), msg);
	}
}

static void
describe_event(const struct rdmsg_event *event, char *text, size_t size)
{
	static const char *const names[] = {
		[RDMSG_EVENT_REQUEST] = "request",	   [RDMSG_EVENT_CONNECTED] = "connected",
		[RDMSG_EVENT_INTERRUPTED] = "interrupted", [RDMSG_EVENT_RESUMED] = "resumed",
		[RDMSG_EVENT_FINISHED] = "finished",
	};

	if (event->type == RDMSG_EVENT_CLOSED)
		snprintf(text, size, "closed %s, code %#x, %u delivered",
			 rdmsg_reason_name(event->closed.reason), event->closed.code,
			 (unsigned int)event->closed.delivered);
	else if (event->type >= RTE_DIM(names) || names[event->type] == NULL)
		snprintf(text, size, "event %u", event->type);
	else if (event->type <= RDMSG_EVENT_CONNECTED)
		snprintf(text, size, "%s \"%.*s\"", names[event->type], (int)event->peer.length,
			 event->peer.data);
	else
		rte_strscpy(text, names[event->type], size);
}

static void
app_sees(char *recorded)
{
	char text[128];

	WAIT_FOR(own.events_seen < own.event_count);
	own.conn = own.events[own.events_seen].conn;
	describe_event(&own.events[own.events_seen++], text, sizeof(text));
	if (strcmp(text, recorded) != 0)
		fail_msg("%s: it saw %s", transcript_place(), text);
}

/* Calls, which all have one method and one status */

#define METHOD 0x0102
#define STATUS 0x0304

static struct rdmsg_call call;
static char sink[8];

static struct rdmsg_rpc_event
next_event(enum rdmsg_rpc_event_type type)
{
	struct rdmsg_rpc_event event;

	WAIT_FOR(own.rpc_event.type != 0);
	event = own.rpc_event;
	own.rpc_event.type = 0;
	assert_int_equal(event.type, type);
	return event;
}

static void
rpc_dials(char *rest __rte_unused)
{
	MUST((own.rpc = rdmsg_rpc_create(own.worker, NULL)) != NULL);
	MUST(rdmsg_rpc_serve(own.rpc, METHOD) == 0);
	MUST(rdmsg_rpc_peer(own.rpc, peer.address, &call.peer) == 0);
	next_event(RDMSG_RPC_UP);
}

static void
rpc_calls(char *request)
{
	static char source[] = "source";
	static const struct rdmsg_iov bulk[] = {{NULL, source, 6}, {NULL, sink, sizeof(sink)}};

	call = (struct rdmsg_call){call.peer, .request = make_mbuf(request), .method = METHOD};
	call.timeout_ns = RDMSG_SECOND;
	call.source = &bulk[0];
	call.sink = &bulk[1];
	call.source_count = call.sink_count = 1;
	MUST(rdmsg_rpc_call(own.rpc, &call) == 0);
}

static void
rpc_cancels(char *rest __rte_unused)
{
	MUST(rdmsg_rpc_cancel(own.rpc, &call) == 0);
	next_event(RDMSG_RPC_COMPLETED);
}

static void
rpc_takes(char *reply_and_sink)
{
	assert_int_equal(next_event(RDMSG_RPC_COMPLETED).call->status, STATUS);
	expect_mbuf(strsep(&reply_and_sink, "|"), call.reply);
	bytes_expect(reply_and_sink, sink, sizeof(sink));
}

/* From offset 1 of the source to offset 2 of the sink. */
static void
rpc_echoes(char *step_name)
{
	static struct rdmsg_rpc_event event;

	if (strcmp(step_name, "pull") == 0) {
		event = next_event(RDMSG_RPC_REQUEST);
		MUST(rdmsg_rpc_pull(own.rpc, event.request, 1, sink, 4, 0) == 0);
		return;
	}
	next_event(RDMSG_RPC_MOVED);
	MUST(rdmsg_rpc_push(own.rpc, event.request, 2, sink, 4, 0) == 0);
	next_event(RDMSG_RPC_MOVED);
	MUST(rdmsg_rpc_reply(own.rpc, event.request, STATUS, event.msg) == 0);
}

/* A packet link: lane 1 of 2 */

static void
create_link(const char *options, bool dials)
{
	const struct rdmsg_pkt_conf conf = {
		.size = sizeof(conf),
		.lane = 1,
		.lanes = 2,
		.connect_count = dials,
		.connect = &peer.address,
		.listen = dials ? NULL : own.address,
		.options = options,
		.rx_pool = own.pool,
	};

	MUST((own.link = rdmsg_pkt_create(own.engine, &conf)) != NULL);
}

static void
link_listens(char *options)
{
	create_link(options, false);
}

static void
link_dials(char *options)
{
	create_link(options, true);
}

#define PORT 5
#define RSS_HASH 0xa1a2a3a4
#define TIMESTAMP 0xb1b2b3b4b5b6b7b8
#define ORIGINAL_LENGTH 1500
#define VLAN 0xc1c2
#define OUTER_VLAN 0xd1d2

static rte_mbuf_timestamp_t *
timestamp_of(struct rte_mbuf *pkt, uint64_t *flag)
{
	int offset;

	assert_int_equal(rte_mbuf_dyn_rx_timestamp_register(&offset, flag), 0);
	return RTE_MBUF_DYNFIELD(pkt, offset, rte_mbuf_timestamp_t *);
}

/* The flags that stand before the colon, which it cuts off. */
static uint64_t
take_flags(char **rest, uint64_t timestamp_flag)
{
	const struct {
		const char *name;
		uint64_t flag;
	} known[] = {
		{"rss", RTE_MBUF_F_RX_RSS_HASH},
		{"vlan", RTE_MBUF_F_RX_VLAN},
		{"stripped", RTE_MBUF_F_RX_VLAN_STRIPPED},
		{"qinq", RTE_MBUF_F_RX_QINQ},
		{"unwrapped", RTE_MBUF_F_RX_QINQ_STRIPPED},
		{"timestamp", timestamp_flag},
	};
	const char *words = strsep(rest, ":");
	uint64_t flags = 0;

	assert_non_null(*rest);
	for (unsigned int i = 0; i < RTE_DIM(known); i++)
		if (strstr(words, known[i].name) != NULL)
			flags |= known[i].flag;
	return flags;
}

static void
link_sends(char *rest)
{
	struct rte_mbuf *pkt = make_mbuf(strchrnul(rest, ':') + 1);
	uint64_t timestamp_flag;

	*timestamp_of(pkt, &timestamp_flag) = TIMESTAMP;
	pkt->ol_flags = take_flags(&rest, timestamp_flag);
	pkt->port = PORT;
	pkt->hash.rss = RSS_HASH;
	pkt->vlan_tci = VLAN;
	pkt->vlan_tci_outer = OUTER_VLAN;
	rdmsg_pkt_set_original_length(pkt, ORIGINAL_LENGTH);
	WAIT_FOR(rdmsg_pkt_conns(own.link) == 1);
	assert_int_equal(rdmsg_pkt_tx_burst(own.link, &pkt, 1), 1);
}

static void
link_takes(char *rest)
{
	char every_flag[] = "rss vlan stripped qinq unwrapped timestamp:", *every = every_flag;
	uint64_t timestamp_flag, timestamp, flags;
	struct rte_mbuf *pkt;

	WAIT_FOR(rdmsg_pkt_rx_burst(own.link, &pkt, 1) == 1);
	timestamp = *timestamp_of(pkt, &timestamp_flag);
	flags = take_flags(&rest, timestamp_flag);
	assert_int_equal(pkt->ol_flags & take_flags(&every, timestamp_flag), flags);
	assert_int_equal(pkt->port, PORT);
	assert_int_equal(rdmsg_pkt_original_length(pkt), ORIGINAL_LENGTH);
	assert_true(!(flags & RTE_MBUF_F_RX_RSS_HASH) || pkt->hash.rss == RSS_HASH);
	assert_true(!(flags & RTE_MBUF_F_RX_VLAN) || pkt->vlan_tci == VLAN);
	assert_true(!(flags & RTE_MBUF_F_RX_QINQ) || pkt->vlan_tci_outer == OUTER_VLAN);
	assert_true(!(flags & timestamp_flag) || timestamp == TIMESTAMP);
	expect_mbuf(rest, pkt);
}

static const struct step steps[] = {
	{"engine", open_engine},
	{"engine says", engine_says},
	{"engine sends", engine_sends},
	{"engine hangs up", engine_hangs_up},
	{"peer knows features", peer_knows_features},
	{"app has limit", app_has_limit},
	{"peer dials", peer_dials},
	{"peer will accept", peer_will_accept},
	{"peer will reject", peer_will_reject},
	{"peer sends", peer_sends},
	{"peer hangs up", peer_hangs_up},
	{"peer waits", peer_waits},
	{"worker", create_worker},
	{"app dials", app_dials},
	{"app accepts", app_accepts},
	{"app rejects", app_rejects},
	{"app sends", app_sends},
	{"app takes", app_takes},
	{"app sees", app_sees},
	{"app finishes", app_finishes},
	{"app aborts", app_aborts},
	{"rpc dials", rpc_dials},
	{"rpc calls", rpc_calls},
	{"rpc cancels", rpc_cancels},
	{"rpc takes", rpc_takes},
	{"rpc echoes", rpc_echoes},
	{"link listens", link_listens},
	{"link dials", link_dials},
	{"link sends", link_sends},
	{"link takes", link_takes},
	{NULL, NULL},
};

static void
converse(void **state)
{
	transcript_play(*state, steps);
	close_engine();
}

#define CONVERSATION(name) CASE_WITH(name, converse, #name ".txt")

CONVERSATION(sending)
CONVERSATION(receiving)
CONVERSATION(refusals)
CONVERSATION(packing)
CONVERSATION(resume_dialler)
CONVERSATION(resume_listener)
CONVERSATION(link_dialler)
CONVERSATION(link_listener)
CONVERSATION(calls)
