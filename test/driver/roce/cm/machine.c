/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager under loss, duplicates, silence, strangers and floods. */
#include <errno.h>
#include <limits.h>

#include "fixture.h"

#define SECOND RDMSG_SECOND
#define STRANGER RTE_BE32(0xc6120063)

static void
assert_all_is_forgotten(void)
{
	pass(30 * SECOND);
	assert_int_equal(id_count(&client) + id_count(&server), 0);
}

static void
hang_up(struct pair pair)
{
	client.ops.cm_release(pair.dialler);
	assert_ptr_equal(await(&server, RDMSG_DEV_DISCONNECTED).id, pair.acceptor);
	server.ops.cm_release(pair.acceptor);
}

static struct mad_message
request(uint32_t number)
{
	return (struct mad_message){
		.kind = MAD_REQ,
		.sender_id = number,
		.qp_num = number + 2,
		.sender_ip = client.dev.ip,
		.receiver_ip = server.dev.ip,
		.receiver_port = PORT,
		.mtu = 1024,
	};
}

CASE(both_ends_agree_on_the_path)
{
	struct pair pair;

	client.options.dscp = 26;
	pair = connect_pair();
	assert_int_equal(pair.dialler_path.peer_qp_num, 2000);
	assert_int_equal(pair.acceptor_path.peer_qp_num, 1000);
	assert_int_equal(pair.dialler_path.send_psn, pair.acceptor_path.receive_psn);
	assert_int_equal(pair.acceptor_path.send_psn, pair.dialler_path.receive_psn);
	assert_int_not_equal(pair.dialler_path.send_psn, pair.dialler_path.receive_psn);
	assert_int_equal(pair.acceptor_path.traffic_class, 26 << 2);
	assert_int_equal(client.latest[MAD_REQ].service_level, 3);
	hang_up(pair);
	assert_all_is_forgotten();
	assert_int_equal(COUNTED(client, CM_RETRIES) + COUNTED(server, CM_RETRIES), 0);
}

CASE(a_listener_with_no_dscp_answers_at_the_diallers_service_level)
{
	for (unsigned int dscp = 0; dscp <= 8; dscp += 8) {
		struct mad_message req = request(1 + dscp);
		struct rdmsg_dev_event event;
		struct roce_path path;

		server.options.dscp = dscp;
		req.service_level = 5;
		inject(&server, client.dev.ip, &req);
		event = await(&server, RDMSG_DEV_REQUEST);
		memcpy(&path, &event.path, sizeof(path));
		assert_int_equal(path.priority, dscp == 0 ? 5 : 1);
	}
}

CASE(read_depths_are_the_smaller_of_each_direction)
{
	struct mad_message req = request(1);
	struct rdmsg_dev_event event;
	struct roce_path path;

	req.reads_in = 2;
	req.reads_out = 128;
	inject(&server, client.dev.ip, &req);
	event = await(&server, RDMSG_DEV_REQUEST);
	memcpy(&path, &event.path, sizeof(path));
	answer(event.id);
	assert_int_equal(path.reads_out, 2);
	assert_int_equal(path.reads_in, ROCE_MAX_READS);
	assert_int_equal(server.latest[MAD_REP].reads_out, 2);
	assert_int_equal(server.latest[MAD_REP].reads_in, ROCE_MAX_READS);
}

CASE(any_datagram_can_be_lost_or_doubled)
{
	static const enum mad_kind kinds[] = {MAD_REQ, MAD_REP, MAD_RTU, MAD_DREQ, MAD_DREP};

	for (unsigned int i = 0; i < RTE_DIM(kinds); i++) {
		struct host *sender =
			kinds[i] == MAD_REP || kinds[i] == MAD_DREP ? &server : &client;

		sender->lose[kinds[i]] = 10;
		hang_up(connect_pair());
		pass(10 * SECOND);
		assert_int_equal(sender->lose[kinds[i]], 0);
		sender->doubled[kinds[i]] = 1;
		hang_up(connect_pair());
		assert_all_is_forgotten();
	}
}

CASE(a_lost_reject_is_repeated_with_its_data)
{
	struct rdmsg_cm_id *id;

	dial();
	id = await(&server, RDMSG_DEV_REQUEST).id;
	server.lose[MAD_REJ] = 3;
	assert_int_equal(server.ops.cm_reject(id, "busy", 4), 0);
	server.ops.cm_release(id);
	assert_string_equal(await(&client, RDMSG_DEV_REJECTED).data, "busy");
}

CASE(a_late_request_does_not_connect_again)
{
	hang_up(connect_pair());
	pass(7 * SECOND);
	inject(&server, client.dev.ip, &client.latest[MAD_REQ]);
	assert_all_is_forgotten();
}

/* The refusal names both ends' ids, which a later connection does not have. */
CASE(a_late_confirmation_is_refused_and_harms_no_other_connection)
{
	struct mad_message late;
	struct pair pair;

	hang_up(connect_pair());
	late = client.latest[MAD_RTU];
	assert_all_is_forgotten();
	client.next_qp_num--;
	server.next_qp_num--;
	pair = connect_pair();
	inject(&server, client.dev.ip, &late);
	inject(&server, client.dev.ip, &client.latest[MAD_RTU]);
	pass(SECOND);
	assert_int_equal(server.sent[MAD_REJ], 1);
	assert_int_equal(server.latest[MAD_REJ].receiver_id, late.sender_id);
	hang_up(pair);
}

CASE(a_dialler_that_gave_up_unheard_rejects_the_reply)
{
	struct rdmsg_cm_id *dialler = dial(), *acceptor = await(&server, RDMSG_DEV_REQUEST).id;

	client.lose[MAD_REJ] = 1;
	client.ops.cm_release(dialler);
	pass(30 * SECOND);
	answer(acceptor);
	assert_ptr_equal(await(&server, RDMSG_DEV_DISCONNECTED).id, acceptor);
	/* Linux finds the connection by this GUID. */
	assert_int_equal(client.latest[MAD_REJ].reason, MAD_REASON_TIMEOUT);
	assert_int_equal(client.latest[MAD_REJ].guid, client.latest[MAD_REQ].guid);
}

CASE(a_slow_application_asks_for_time)
{
	struct rdmsg_cm_id *dialler = dial(), *acceptor = await(&server, RDMSG_DEV_REQUEST).id;

	pass(60 * SECOND);
	assert_int_equal(server.latest[MAD_MRA].subject, MAD_ABOUT_REQ);
	answer(acceptor);
	await(&client, RDMSG_DEV_RESPONSE);
	pass(60 * SECOND);
	assert_int_equal(client.latest[MAD_MRA].subject, MAD_ABOUT_REP);
	assert_int_equal(client.ops.cm_establish(dialler), 0);
	await(&server, RDMSG_DEV_ESTABLISHED);
}

CASE(time_is_granted_as_asked_up_to_a_limit)
{
	struct mad_message mra = {.kind = MAD_MRA, .time = 31};

	client.lose[MAD_REQ] = UINT_MAX;
	dial();
	mra.receiver_id = client.latest[MAD_REQ].sender_id;
	inject(&client, server.dev.ip, &mra);
	await(&client, RDMSG_DEV_UNREACHABLE);
	assert_in_range(test_clock_ns, 68 * SECOND, 72 * SECOND);
}

CASE(silence_is_named_at_every_step)
{
	client.lose[MAD_REQ] = UINT_MAX;
	dial();
	assert_contains(await(&client, RDMSG_DEV_UNREACHABLE).detail, "198.18.0.2:7400 does not");
	assert_in_range(test_clock_ns, 8 * SECOND, 9 * SECOND);

	client.lose[MAD_REQ] = 0;
	dial();
	server.lose[MAD_REP] = client.lose[MAD_REJ] = UINT_MAX;
	answer(await(&server, RDMSG_DEV_REQUEST).id);
	assert_contains(await(&server, RDMSG_DEV_UNREACHABLE).detail, "never confirmed");
}

CASE(arp_is_repeated_shared_and_given_up)
{
	client.arp_requests_needed = 4;
	hang_up(connect_pair());

	client.arp_requests_needed = UINT_MAX;
	for (unsigned int i = 0; i < 100; i++)
		resolve();
	for (unsigned int i = 0; i < 100; i++)
		assert_int_equal(await(&client, RDMSG_DEV_UNREACHABLE).error, EHOSTUNREACH);
	assert_in_range(client.arp_requests, 20, 100);
}

CASE(a_released_id_repeats_its_dreq_and_then_goes)
{
	struct pair pair = connect_pair();

	client.lose[MAD_DREQ] = UINT_MAX;
	client.ops.cm_release(pair.dialler);
	pass(30 * SECOND);
	assert_in_range(client.sent[MAD_DREQ], CM_RETRIES, 2 * CM_RETRIES);
	assert_int_equal(id_count(&client), 0);
}

CASE(both_ends_can_hang_up_at_once)
{
	struct pair pair = connect_pair();

	client.ops.cm_release(pair.dialler);
	server.ops.cm_release(pair.acceptor);
	assert_all_is_forgotten();
	assert_int_equal(client.sent[MAD_DREQ] + server.sent[MAD_DREQ], 2);
}

CASE(closing_tells_every_peer)
{
	struct pair released = connect_pair(), open = connect_pair();
	struct rdmsg_cm_id *waiting = dial();

	await(&server, RDMSG_DEV_REQUEST);
	server.lose[MAD_DREQ] = 1;
	server.ops.cm_release(released.acceptor);
	host_close(&server);
	assert_ptr_equal(await(&client, RDMSG_DEV_DISCONNECTED).id, released.dialler);
	assert_ptr_equal(await(&client, RDMSG_DEV_REJECTED).id, waiting);
	assert_ptr_equal(await(&client, RDMSG_DEV_DISCONNECTED).id, open.dialler);
}

CASE(a_restarted_peer_ends_its_stale_connection)
{
	struct pair old = connect_pair();

	client.lose[MAD_DREQ] = UINT_MAX;
	host_close(&client);
	host_open(&client, 1);
	dial();
	await(&server, RDMSG_DEV_REQUEST);
	assert_ptr_equal(await(&server, RDMSG_DEV_DISCONNECTED).id, old.acceptor);
}

static void
refuse_latest_req(enum mad_reason reason)
{
	struct mad_message rej = {
		.kind = MAD_REJ, .receiver_id = client.latest[MAD_REQ].sender_id, .reason = reason};

	inject(&client, server.dev.ip, &rej);
}

CASE(a_dial_that_is_called_stale_is_made_anew)
{
	uint32_t first;

	client.lose[MAD_REQ] = 1;
	dial();
	first = client.latest[MAD_REQ].sender_id;
	refuse_latest_req(MAD_REASON_STALE);
	await(&server, RDMSG_DEV_REQUEST);
	assert_int_not_equal(client.latest[MAD_REQ].sender_id, first);
}

CASE(the_smaller_mtu_wins)
{
	for (unsigned int i = 0; i < 2; i++) {
		struct pair pair;

		client.dev.mtu = i == 0 ? 4096 : 512;
		server.dev.mtu = i == 0 ? 512 : 4096;
		pair = connect_pair();
		assert_int_equal(pair.dialler_path.mtu, 512);
		assert_int_equal(pair.acceptor_path.mtu, 512);
	}
	assert_int_equal(client.sent[MAD_REQ], 3);
}

CASE(a_peer_that_takes_no_mtu_ends_the_dial)
{
	client.lose[MAD_REQ] = UINT_MAX;
	dial();
	for (unsigned int mtu = 512; mtu >= 256; mtu /= 2) {
		refuse_latest_req(MAD_REASON_MTU);
		pass(0);
		assert_int_equal(client.latest[MAD_REQ].mtu, mtu);
	}
	refuse_latest_req(MAD_REASON_MTU);
	assert_contains(await(&client, RDMSG_DEV_UNREACHABLE).detail, "reason 26");
}

CASE(a_stranger_cannot_touch_a_connection)
{
	struct pair pair = connect_pair();
	struct mad_message forged = client.latest[MAD_RTU];

	forged.qp_num = 2000;
	for (forged.kind = MAD_MRA; forged.kind <= MAD_DREP; forged.kind++)
		inject(&server, STRANGER, &forged);
	/* Nor can the peer's address with wrong numbers. */
	forged.kind = MAD_DREQ;
	forged.qp_num++;
	inject(&server, client.dev.ip, &forged);
	forged.qp_num--;
	forged.sender_id++;
	inject(&server, client.dev.ip, &forged);
	pass(SECOND);
	assert_int_equal(COUNTED(server, DROP_CM_WRONG_PEER), MAD_DREP - MAD_REQ);
	hang_up(pair);
}

CASE(an_unusable_request_is_refused_with_its_reason)
{
	static const struct {
		unsigned int byte;
		uint8_t value;
		enum mad_reason reason;
	} flaws[] = {
		{37, 0x11, MAD_REASON_NO_LISTENER}, /* UDP's port space */
		{39, 0, MAD_REASON_NO_LISTENER},
		{67, 2, MAD_REASON_TRANSPORT},
		{74, 0x60, MAD_REASON_MTU},
		{80, 0x20, MAD_REASON_GID}, /* IPv6 */
		{95, 9, MAD_REASON_GID}, /* not its sender's */
		{111, 9, MAD_REASON_GID}, /* not its receiver's */
		{165, 0x60, MAD_REASON_UNSUPPORTED},
	};
	struct mad_message req = request(1);
	uint8_t bytes[ROCE_MAD_SIZE];

	for (unsigned int i = 0; i < RTE_DIM(flaws); i++) {
		roce_mad_build(&req, bytes);
		bytes[flaws[i].byte] = flaws[i].value;
		inject_bytes(&server, client.dev.ip, bytes);
		pass(0);
		assert_int_equal(COUNTED(server, CM_REFUSED), i + 1);
		assert_int_equal(server.latest[MAD_REJ].reason, flaws[i].reason);
	}
	assert_int_equal(id_count(&server), 0);
}

CASE(other_datagrams_are_counted_and_a_query_is_declined)
{
	const uint8_t nothing[ROCE_MAD_SIZE] = {0}, query[ROCE_MAD_SIZE] = {1, 4, 1, 1};
	const uint8_t declined[ROCE_MAD_SIZE] = {1, 4, 1, 0x81, 0, 0x0c};
	struct mad_message req = request(1);

	req.qp_num = 1;
	inject(&server, client.dev.ip, &req);
	inject_bytes(&server, client.dev.ip, nothing);
	inject_bytes(&server, client.dev.ip, query);
	pass(SECOND);
	assert_int_equal(COUNTED(server, DROP_CM_MALFORMED), 2);
	assert_int_equal(COUNTED(server, DROP_CM_UNSUPPORTED), 1);
	assert_int_equal(client.tail, 1);
	assert_memory_equal(client.inbox[0].bytes, declined, sizeof(declined));
}

/* Sends so many requests from a stranger, and lets `serve` have each that is reported. */
static void
flood(unsigned int count, void (*serve)(struct rdmsg_cm_id *))
{
	static uint32_t number;
	struct rdmsg_dev_event event;

	while (count-- > 0) {
		struct mad_message req = request(++number);

		req.sender_ip = STRANGER;
		inject(&server, STRANGER, &req);
		if (take_event(&server, &event) && serve != NULL)
			serve(event.id);
	}
}

static void
accept_and_release(struct rdmsg_cm_id *id)
{
	answer(id);
	server.ops.cm_release(id);
}

CASE(a_flood_of_requests_takes_bounded_memory)
{
	struct pair pair = connect_pair();

	flood(20000, server.ops.cm_release);
	assert_int_equal(id_count(&server), 1 + CM_MAX_TIME_WAIT);
	flood(20000, accept_and_release);
	assert_int_equal(id_count(&server), 1 + CM_MAX_TIME_WAIT + CM_MAX_CLOSING);
	hang_up(connect_pair());
	pass(30 * SECOND);
	flood(20000, NULL);
	assert_int_equal(id_count(&server), 1 + CM_MAX_UNANSWERED);
	assert_int_equal(COUNTED(server, DROP_CM_BACKLOG), 20000 - CM_MAX_UNANSWERED);
	hang_up(pair);
}

CASE(ten_thousand_ids_are_found_in_short_chains)
{
	for (unsigned int i = 0; i < 10000; i++)
		connect_pair();
	for (unsigned int index = 0; index < CM_INDEX_COUNT; index++) {
		for (unsigned int bucket = 0; bucket < 1 << CM_BUCKET_BITS; bucket++) {
			struct cm_id *id = LIST_FIRST(&server.dev.cm->buckets[index][bucket]);

			for (unsigned int length = 0; id != NULL; length++) {
				assert_true(length < 20);
				id = LIST_NEXT(id, index[index].link);
			}
		}
	}
	host_close(&client);
	for (unsigned int i = 0; i < 10000; i++)
		await(&server, RDMSG_DEV_DISCONNECTED);
}

CASE(addresses_are_checked)
{
	struct rdmsg_dev *dev = &server.dev.base;
	char text[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *id;

	assert_int_equal(server.ops.cm_listen(dev, ":0", &id, text), 0);
	assert_contains(text, "198.18.0.2:");
	assert_int_equal(server.ops.cm_listen(dev, "198.18.0.2:7400", &id, text), -EADDRINUSE);
	assert_int_equal(server.ops.cm_listen(dev, "198.18.0.9:1", &id, text), -EADDRNOTAVAIL);
	assert_contains(rdmsg_error_text(), "listen on 198.18.0.2:1");
	assert_int_equal(server.ops.address_parse(dev, "[::1]:1", false, text), -EINVAL);
	assert_contains(rdmsg_error_text(), "IPv6");
}
