/* SPDX-License-Identifier: BSD-3-Clause */
/* Connections with a key, on a network that changes what it carries, and beside strangers. */
#include "kit/psk.h"
#include "kit/device/device.h"
#include "msg/core/conn.h"
#include "msg/memory/key.h"
#include "secure/device.h"
#include "sim/causes.h"

#define MESSAGE 200
#define CROWD 1200
#define FLOOD (SECURE_MAX_GREETINGS + 200)

static const char *
keyed(const char *keys)
{
	return test_format("%s,psk_file=%s", keys, test_psk_file("a"));
}

static bool
is_data(const struct sim_packet *packet)
{
	return packet->type == SIM_SEND && packet->length > MESSAGE;
}

enum change {
	FLIP,
	REPEAT,
	DROP,
	FLIP_HEADER,
	MAKE_WRITE,
};

struct tamperer {
	enum change change;
	unsigned int seen;
	uint8_t first[2 * MESSAGE];
};

/* Changes the second message, and mostly keeps the QP's own header right. */
static uint64_t
tamper(struct sim_packet *packet, void *arg)
{
	const size_t header = sizeof(struct wire_header);
	struct tamperer *t = arg;

	if (!is_data(packet) || ++t->seen > 2)
		return 0;
	if (t->seen == 1) {
		memcpy(t->first, packet->data, packet->length);
	} else if (t->change == FLIP) {
		packet->data[MESSAGE] ^= 1;
	} else if (t->change == FLIP_HEADER) {
		packet->data[offsetof(struct wire_header, length)] ^= 1;
	} else if (t->change == MAKE_WRITE) {
		packet->type = SIM_WRITE;
	} else if (t->change == REPEAT) {
		memcpy(packet->data + header, t->first + header, packet->length - header);
	} else {
		memset(packet->data + offsetof(struct wire_header, length), 0, sizeof(uint32_t));
		packet->length = header;
	}
	return 0;
}

static void
send_through_tamperer(enum change change, bool resumes)
{
	struct pair pair = connect_new_nodes(keyed(resumes ? RESUMABLE : "resume=off"));
	struct tamperer tamperer = {change};

	run_for_ms(1);
	sim_net_set_filter(tamper, &tamperer);
	for (unsigned int i = 0; i < 3; i++) {
		send_at_once(pair.a, 1, MESSAGE, TEST_SHAPE_PLAIN);
		world_step();
	}
	if (resumes) {
		await_resumes(pair, 1);
		assert_int_equal(pair.b->interrupted.interrupted.reason, RDMSG_REASON_TAMPERED);
		finish_both(pair);
	} else {
		await_closed(pair.b, RDMSG_REASON_TAMPERED);
		await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
	}
	assert_int_equal(pair.b->received, resumes ? 3 : 1);
	assert_counter(pair.b->node, "tampered", 1);
	if (change >= FLIP_HEADER)
		world_allow("protocol_errors unexpected_flushes");
	world_calm();
}

CASE_CALL(psk_a_flipped_bit_closes, send_through_tamperer(FLIP, false))
CASE_CALL(psk_a_repeated_send_closes, send_through_tamperer(REPEAT, false))
CASE_CALL(psk_a_dropped_send_closes, send_through_tamperer(DROP, false))
CASE_CALL(psk_a_flipped_bit_resumes, send_through_tamperer(FLIP, true))
CASE_CALL(psk_a_repeated_send_resumes, send_through_tamperer(REPEAT, true))
CASE_CALL(psk_a_dropped_send_resumes, send_through_tamperer(DROP, true))
CASE_CALL(psk_a_changed_header_resumes, send_through_tamperer(FLIP_HEADER, true))
CASE_CALL(psk_a_forged_write_resumes, send_through_tamperer(MAKE_WRITE, true))

CASE(psk_a_dropped_last_send_is_found_by_a_heartbeat)
{
	struct pair pair = connect_new_nodes(keyed("keepalive=100ms"));
	struct tamperer tamperer = {DROP, .seen = 1};

	run_for_ms(1);
	sim_net_set_filter(tamper, &tamperer);
	send_at_once(pair.a, 1, MESSAGE, TEST_SHAPE_PLAIN);
	run_for_ms(300);
	assert_int_equal(pair.b->closed.closed.reason, RDMSG_REASON_TAMPERED);
	world_calm();
}

static struct tape {
	unsigned int count;
	uint8_t requests[PIECE_MOST_ROUNDS][RDMSG_CM_CONNECT_DATA];
	struct piece answer; /* the latest, without its bytes */
	uint8_t reject[RDMSG_CM_REPLY_DATA]; /* the latest */
} tape;

static uint64_t
record(struct sim_packet *packet, void *arg __rte_unused)
{
	if (packet->type == SIM_CM_REQUEST && tape.count < PIECE_MOST_ROUNDS)
		memcpy(tape.requests[tape.count++], packet->data, packet->length);
	if (packet->type == SIM_CM_REJECT) {
		piece_decode(packet->data, packet->length, &tape.answer);
		memcpy(tape.reject, packet->data, packet->length);
	}
	return 0;
}

/* Returns the reason of an answer in the clear. */
static unsigned int
be_refused(struct raw_peer *stranger, const char *address, const uint8_t *data)
{
	struct raw_conn *conn = raw_dial(stranger, address, data, RDMSG_CM_CONNECT_DATA);
	unsigned int reason;

	await(conn->ended || conn->step == RAW_ESTABLISHED);
	assert_true(conn->ended);
	reason = conn->theirs.reason;
	raw_close_conn(conn);
	return reason;
}

static void
assert_undisturbed(struct pair pair, unsigned int interruptions)
{
	run_for_ms(10);
	assert_counter(pair.b->node, "peers_unproven", 1);
	assert_counter(pair.b->node, "qps_created", 1 + interruptions);
	assert_int_equal(pair.b->node->link_count, 1);
	assert_int_equal(pair.b->interruptions, interruptions);
	exchange(pair);
	finish_both(pair);
}

/* First as it was, and then under the name that the listener gives the new handshake. */
static void
replay(bool of_resuming)
{
	struct raw_peer *stranger = raw_open(NULL);
	unsigned int count;
	struct pair pair;

	tape.count = 0;
	sim_net_set_filter(record, NULL);
	pair = connect_new_nodes(keyed(RESUMABLE));
	if (of_resuming) {
		tape.count = 0;
		fail_qp(pair.a);
		await_resumes(pair, 1);
	}
	count = tape.count;
	for (unsigned int i = 0; i < count; i++)
		be_refused(stranger, pair.a->address, tape.requests[i]);
	for (unsigned int i = 0; i < count; i++) {
		uint8_t data[RDMSG_CM_CONNECT_DATA];
		struct piece piece;

		assert_true(piece_decode(tape.requests[i], sizeof(data), &piece));
		piece.slot = tape.answer.slot;
		piece.cookie = tape.answer.cookie;
		piece_encode(&piece, data, sizeof(data));
		be_refused(stranger, pair.a->address, data);
	}
	assert_undisturbed(pair, of_resuming);
}

CASE_CALL(psk_a_replayed_handshake_raises_no_request, replay(false))
CASE_CALL(psk_a_replayed_resumption_takes_no_connection, replay(true))

CASE(psk_a_stolen_ticket_takes_no_connection)
{
	struct pair pair = connect_new_nodes(keyed(RESUMABLE));
	struct handshake hello = raw_handshake(WIRE_HELLO);
	uint8_t data[WIRE_HANDSHAKE_SIZE];

	hello.features = WIRE_FEATURE_RESUME | WIRE_FEATURE_RESUMING;
	hello.worker = conn_of(pair.a)->setup.peer_worker;
	hello.incarnation = query(pair.b).peer_incarnation;
	hello.ticket = conn_of(pair.a)->resume.ticket;
	hello.ticket.attempt++;
	hello.ticket.arrived = WIRE_COUNT_START;
	hello.ticket.incarnation = query(pair.a).peer_incarnation;
	wire_handshake_encode(&hello, data);
	assert_int_equal(be_refused(raw_open(NULL), pair.a->address, data), RDMSG_REASON_NO_PSK);
	assert_undisturbed(pair, 0);
}

/* In the next hello's random bytes, which its proof covers. */
static uint64_t
change_one_hello(struct sim_packet *packet, void *arg)
{
	bool *is_done = arg;

	if (packet->type == SIM_CM_REQUEST && !*is_done) {
		packet->data[PIECE_HEADER_SIZE + 20] ^= 1;
		*is_done = true;
	}
	return 0;
}

CASE(psk_a_changed_hello_does_not_end_resuming)
{
	struct pair pair = connect_new_nodes(keyed(RESUMABLE));
	bool is_done = false;

	sim_net_set_filter(change_one_hello, &is_done);
	fail_qp(pair.a);
	await_resumes(pair, 1);
	world_calm();
	assert_undisturbed(pair, 1);
}

CASE(psk_a_connection_resumes_only_under_its_own_key)
{
	const char *keys = test_format(RESUMABLE ",psk_file=%s", test_psk_file("ab"));
	bool is_done = false;
	struct pair pair;

	sim_net_set_filter(change_one_hello, &is_done);
	pair = connect_new_nodes(keys);
	world_calm();
	fail_qp(pair.a);
	await_resumes(pair, 1);
	assert_int_equal(query(pair.b).psk, 2);
	/* As a holder of the other key would, who had the ticket. */
	conn_of(pair.a)->setup.psk = 1;
	fail_qp(pair.a);
	await_closed(pair.a, RDMSG_REASON_FORGOTTEN);
	assert_int_equal(query(pair.b).psk, 2);
}

struct forgery {
	enum sim_packet_type type;
	struct key key;
	bool was_read, was_refused;
};

/* Turns a SEND into a READ or a WRITE. */
static uint64_t
forge(struct sim_packet *packet, void *arg)
{
	struct sim_parcel *parcel = container_of(packet, struct sim_parcel, packet);
	struct forgery *forgery = arg;

	forgery->was_read |= packet->type == SIM_ACK && packet->length > 0;
	forgery->was_refused |= packet->type == SIM_NAK;
	if (is_data(packet)) {
		packet->type = forgery->type;
		parcel->rkey = forgery->key.rkey;
		parcel->remote_addr = forgery->key.remote_addr;
	}
	return 0;
}

static bool
touches_export(enum sim_packet_type type, const char *keys)
{
	static uint8_t bytes[2 * MESSAGE], zeros[sizeof(bytes)];
	struct pair pair = connect_new_nodes(keyed(keys));
	struct rdmsg_mem *mem = register_memory(pair.b->node, bytes, sizeof(bytes));
	struct rdmsg_key key =
		export_memory(mem, bytes, sizeof(bytes), RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	struct forgery forgery = {type};
	bool touched;

	memset(bytes, 0, sizeof(bytes));
	assert_int_equal(key_decode(&key, &forgery.key), 0);
	sim_net_set_filter(forge, &forgery);
	send_at_once(pair.a, 1, MESSAGE, TEST_SHAPE_PLAIN);
	run_for_ms(2);
	touched = forgery.was_read || memcmp(bytes, zeros, sizeof(bytes)) != 0;
	assert_int_not_equal(touched, forgery.was_refused);
	world_allow("protocol_errors unexpected_flushes");
	world_audit();
	world_begin(1);
	return touched;
}

CASE(psk_a_bare_read_or_write_touches_no_export)
{
	for (enum sim_packet_type type = SIM_WRITE; type <= SIM_READ; type++) {
		assert_true(touches_export(type, "encrypt=off"));
		assert_false(touches_export(type, "encrypt=on"));
	}
}

CASE(psk_a_flood_of_first_pieces_is_bounded_and_expires)
{
	struct test_node *server = add_node(.spec = keyed("max_conns=1"));
	const struct secure_dev *dev = secure_dev_of(engine_device(server->engine));
	struct piece piece = {PIECE_FIRST, 5, .bytes = (const uint8_t *)"\x16\x03\x01\x01\x00"};
	struct raw_peer *stranger = raw_open(NULL);
	const char *address = listen_on(server);
	uint8_t data[RDMSG_CM_CONNECT_DATA];

	piece_encode(&piece, data, sizeof(data));
	for (unsigned int i = 0; i < FLOOD; i++)
		be_refused(stranger, address, data);
	assert_int_equal(dev->greetings.strangers.count, SECURE_MAX_GREETINGS);
	assert_counter(server, "qps_created", 0);
	assert_counter(server, "conns", 0);
	finish_both(
		connect_to(add_node(.spec = keyed("max_conns=1,connect_timeout=100ms")), address));
	assert_true(dev->greetings.strangers.count > SECURE_MAX_GREETINGS / 2);
	run_for_ms(5000);
	assert_int_equal(dev->greetings.strangers.count, 0);
}

/* Linux forgets a request that it has rejected, so it takes a repeat for a new one. */
CASE(psk_a_repeated_piece_gets_the_same_answer)
{
	struct piece piece = {PIECE_FIRST, 5, .bytes = (const uint8_t *)"\x16\x03\x01\x01\x00"};
	const char *address = listen_on(add_node(.spec = keyed("max_conns=1")));
	struct raw_peer *stranger = raw_open(NULL);
	uint8_t data[RDMSG_CM_CONNECT_DATA];

	sim_net_set_filter(record, NULL);
	for (unsigned int round = 0; round < 3; round++) {
		piece_encode(&piece, data, sizeof(data));
		be_refused(stranger, address, data);
		piece.type = PIECE_NEXT;
		piece.slot = tape.answer.slot;
		piece.cookie = tape.answer.cookie;
		for (unsigned int i = 0; round > 0 && i < PIECE_MOST_ROUNDS; i++) {
			be_refused(stranger, address, data);
			assert_int_equal(tape.answer.type, PIECE_ANSWER);
			assert_int_equal(tape.answer.cookie, piece.cookie);
		}
	}
}

CASE(psk_a_repeated_last_piece_gets_the_same_refusal)
{
	struct pair pair = connect_new_nodes(keyed("max_conns=1"));
	struct test_link *late;
	struct tape first;

	tape.count = 0;
	sim_net_set_filter(record, NULL);
	late = dial(add_node(.spec = keyed("max_conns=1")), pair.a->address);
	await(late->closed.type != 0);
	first = tape;
	be_refused(raw_open(NULL), pair.a->address, first.requests[first.count - 1]);
	assert_memory_equal(tape.reject, first.reject, TLS_OVERHEAD + WIRE_HANDSHAKE_SIZE);
	finish_both(pair);
}

/* Holds each first piece until all have been sent. */
static uint64_t
bunch(struct sim_packet *packet, void *arg)
{
	uint64_t until_ns = *(uint64_t *)arg;

	return packet->type == SIM_CM_REQUEST ? until_ns - RTE_MIN(until_ns, scenario_now_ns()) : 0;
}

CASE(psk_more_dials_at_once_than_have_room_all_succeed)
{
	const char *keys = keyed("max_conns=" RTE_STR(CROWD));
	struct test_node *client = add_node(.spec = keys, .data_room = 256);
	struct test_node *server = add_node(.spec = keys, .data_room = 256);
	const struct secure_dev *dev = secure_dev_of(engine_device(client->engine));
	uint64_t until_ns = scenario_now_ns() + 400 * RDMSG_MILLISECOND;
	const char *address = listen_on(server);
	struct test_link *link;

	sim_net_set_filter(bunch, &until_ns);
	for (unsigned int i = 0; i < CROWD; i++)
		dial(client, address);
	await(!list_is_empty(&dev->backing_off));
	world_calm();
	TAILQ_FOREACH(link, &client->links, in_all) {
		await(link->connected.type != 0 || link->closed.type != 0);
		assert_open(link);
	}
	assert_counter(server, "qps_created", CROWD);
}

/* The audit finds what is left of an id, and ASan what is left of a session. */
CASE(psk_either_end_may_go_at_each_packet_of_set_up)
{
	bool was_connected = false;

	for (unsigned int at = 0; !was_connected; at++) {
		struct test_node *client = add_node(.spec = keyed(RESUMABLE));
		struct test_node *server = add_node(.spec = keyed(RESUMABLE));
		struct test_link *link = dial(client, listen_on(server));

		await(sim_net_stats()->packets >= at / 3);
		was_connected = link->connected.type != 0;
		if (at % 3 == 0)
			test_link_abort(link);
		else
			world_crash(at % 3 == 1 ? server : client, WORLD_KILLED);
		await(at % 3 == 2 || link->closed.type != 0);
		world_audit();
		world_begin(1);
	}
}

/* Neither offers credits while its application has messages to take. */
CASE(psk_two_paused_ends_resume_without_waiting_for_a_heartbeat)
{
	struct pair pair = connect_new_nodes(keyed("resume=on"));
	uint64_t start_ns;

	pair.a->node->deaf = pair.b->node->deaf = true;
	queue_plain(pair.a, 1, MESSAGE);
	queue_plain(pair.b, 1, MESSAGE);
	run_for_ms(2);
	fail_qp(pair.a);
	await_resumes(pair, 1);
	start_ns = scenario_now_ns();
	pair.a->node->deaf = pair.b->node->deaf = false;
	await(pair.a->received == 1 && pair.b->received == 1);
	assert_in_range(scenario_now_ns() - start_ns, 0, 2 * RDMSG_MILLISECOND);
	finish_both(pair);
}

CASE(psk_a_finishing_listener_is_interrupted_at_once)
{
	struct pair pair = connect_new_nodes(keyed(RESUMABLE));

	test_link_finish(pair.b);
	run_for_ms(1);
	fail_qp(pair.b);
	run_for_ms(50);
	assert_int_equal(pair.b->interruptions, 1);
	await_resumes(pair, 1);
}

/* While the listener's old path lasts, it takes no new one. */
CASE(psk_a_path_that_timed_out_does_not_wait_to_acknowledge_a_finish)
{
	struct pair pair = connect_new_nodes(keyed("resume=on,timeout=64ms,patience=200ms"));

	test_link_finish(pair.a);
	run_for_ms(1);
	interrupt(pair);
	sim_net_heal(pair.a->node->host, pair.b->node->host);
	await_resumes(pair, 1);
}

/* The QP waits for the last words of a finish, and for longer than this timeout. */
CASE(psk_a_disconnect_during_a_finish_is_no_timeout)
{
	struct pair pair = connect_new_nodes(keyed("timeout=64ms"));

	test_link_finish(pair.a);
	test_link_abort(pair.b);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
}

/* The encrypted farewell is the last packet to get through. */
CASE(psk_silence_after_a_farewell_is_no_timeout)
{
	struct pair pair = connect_new_nodes(keyed("resume=on,timeout=64ms"));

	run_for_ms(1);
	sim_net_cut_after(pair.a->node->host, pair.b->node->host, 1);
	test_link_abort(pair.a);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(pair.b->interruptions, 0);
}

CASE(psk_a_forged_write_is_heard_after_an_abort)
{
	struct pair pair = connect_nodes(keyed("srq=0"), keyed(LATE_SENDS));
	struct tamperer tamperer = {MAKE_WRITE, .seen = 1};

	run_for_ms(50);
	sim_net_set_filter(tamper, &tamperer);
	send_at_once(pair.a, 1, MESSAGE, TEST_SHAPE_PLAIN);
	abort_before_its_own_refusal_is_known(pair);
	await_closed(pair.b, RDMSG_REASON_TAMPERED);
	world_calm();
}

CASE_CALL(psk_retries_are_heard_after_an_abort,
	  abort_as_retries_run_out(connect_nodes(keyed(LATE_SENDS FEW_RETRIES), keyed("srq=0"))))
CASE_CALL(psk_disconnect_is_heard_just_before_a_redial,
	  redial_right_behind_a_disconnect(connect_new_nodes(keyed(RESUMABLE FEW_RETRIES))))
