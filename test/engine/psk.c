/* SPDX-License-Identifier: BSD-3-Clause */
/* Pre-shared keys: who is let in, with which key, and what each end is told. */
#include "kit/psk.h"
#include "engine/fixture.h"
#include "kit/internals.h"
#include "msg/core/conn.h"

static const char *
keyed(const char *keys, const char *more)
{
	return test_format("psk_file=%s,%s", test_psk_file(keys), more);
}

static bool
crosses_a_network(struct pair pair)
{
	return strcmp(query(pair.a).device, "shm") != 0;
}

/* The listener's application hears nothing, and its only connection stays free. */
static struct test_node *
expect_refusal(const char *client_keys, const char *server_keys, enum rdmsg_reason reason)
{
	struct test_node *server = add_node(.spec = server_keys);

	await_closed(dial(add_node(.spec = client_keys), listen_on(server)), reason);
	await(test_node_counter(server, "peers_unproven") > 0);
	assert_int_equal(server->link_count, 0);
	assert_counter(server, "conns", 0);
	assert_counter(server, "qps_created", 0);
	return server;
}

CASE(psk_that_is_wrong_is_refused)
{
	expect_refusal(keyed("a", ""), keyed("b", ""), RDMSG_REASON_WRONG_PSK);
	expect_refusal(keyed("ac", ""), keyed("bd", ""), RDMSG_REASON_WRONG_PSK);
	expect_refusal(keyed("a", "encrypt=off"), keyed("b", "encrypt=off"),
		       RDMSG_REASON_WRONG_PSK);
}

CASE(psk_at_one_end_is_refused)
{
	expect_refusal(keyed("a", ""), NULL, RDMSG_REASON_NO_PSK);
	expect_refusal(NULL, keyed("a", ""), RDMSG_REASON_NO_PSK);
	expect_refusal(NULL, keyed("a", "encrypt=off"), RDMSG_REASON_NO_PSK);
}

CASE(psk_with_encryption_at_one_end_is_refused)
{
	expect_refusal(keyed("a", "encrypt=off"), keyed("a", ""), RDMSG_REASON_ENCRYPT_DIFFERS);
	expect_refusal(keyed("a", ""), keyed("a", "encrypt=off"), RDMSG_REASON_ENCRYPT_DIFFERS);
}

CASE(psk_keys_change_one_host_at_a_time)
{
	static const struct {
		const char *client, *server;
		uint16_t client_key, server_key;
	} steps[] = {{"a", "a", 1, 1},	 {"ba", "a", 2, 1}, {"a", "ba", 1, 2},
		     {"ba", "ba", 1, 1}, {"b", "ab", 1, 2}, {"cdb", "b", 3, 1}};
	char ids[2][sizeof(query(NULL).psk_id)] = {""};

	for (size_t i = 0; i < RTE_DIM(steps); i++) {
		struct pair pair =
			connect_nodes(keyed(steps[i].client, ""), keyed(steps[i].server, ""));
		char *id = ids[steps[i].client[steps[i].client_key - 1] - 'a'];
		struct rdmsg_conn_info a = query(pair.a), b = query(pair.b);

		assert_int_equal(a.psk, steps[i].client_key);
		assert_int_equal(b.psk, steps[i].server_key);
		if (id[0] == '\0')
			memcpy(id, a.psk_id, sizeof(a.psk_id));
		assert_string_equal(a.psk_id, id);
		assert_string_equal(b.psk_id, id);
		assert_int_equal(a.encrypted + b.encrypted, 2 * crosses_a_network(pair));
		exchange(pair);
		finish_both(pair);
	}
	assert_string_not_equal(ids[0], ids[1]);
}

CASE(psk_is_known_before_a_request_is_answered)
{
	struct test_node *server = add_node(.spec = keyed("ba", ""));
	struct test_link *dialled, *asked;

	server->undecided = true;
	dialled = dial(add_node(.spec = keyed("a", "")), listen_on(server));
	asked = await_request(dialled);
	assert_int_equal(query(asked).psk, 2);
	assert_int_equal(query(dialled).psk, 0);
	test_link_abort(asked);
	await_closed(dialled, RDMSG_REASON_REJECTED);
}

CASE(psk_with_encrypt_off_only_authenticates)
{
	struct pair pair = connect_new_nodes(keyed("a", "encrypt=off,coalesce=0"));

	assert_int_equal(query(pair.b).psk, 1);
	assert_false(query(pair.a).encrypted || query(pair.b).encrypted);
	queue_plain(pair.a, 20, 1500);
	await(all_taken(pair.a, pair.b));
	assert_counter(pair.a->node, "tx_copies", 0);
	finish_both(pair);
}

CASE(psk_dial_goes_on_past_an_address_with_another_key)
{
	const char *stranger = listen_on(add_node(.spec = keyed("b", "")));
	const char *clear = listen_on(add_node(.spec = keyed("a", "encrypt=off")));
	struct test_node *server = add_node(.spec = keyed("a", ""));
	struct pair pair = connect_to(add_node(.spec = keyed("a", "")),
				      test_format("%s,%s,%s", stranger, clear, listen_on(server)));

	assert_ptr_equal(pair.b->node, server);
	/* They would count against it when it resumes. */
	assert_int_equal(conn_of(pair.a)->resume.refusals, 0);
}

CASE(psk_many_dials_in_a_row_are_all_proven)
{
	struct pair pairs[200];
	unsigned int count = full_or_light(RTE_DIM(pairs), 20);

	connect_many(pairs, count, keyed("a", "max_conns=200"));
	assert_counter(pairs[0].b->node, "conns_established", count);
	assert_counter(pairs[0].b->node, "handshake_errors", 0);
}

CASE(psk_many_dials_at_once_are_all_proven)
{
	struct test_node *client = add_node(.spec = keyed("a", "max_conns=100"));
	struct test_node *server = add_node(.spec = keyed("ba", "max_conns=100"));
	const char *address = listen_on(server);
	struct test_link *links[100];
	unsigned int count = full_or_light(RTE_DIM(links), 10);

	for (unsigned int i = 0; i < count; i++)
		links[i] = dial(client, address);
	for (unsigned int i = 0; i < count; i++) {
		struct pair pair = {links[i], await_request(links[i])};

		queue_plain(pair.a, 1, 100);
		finish_both(pair);
		assert_int_equal(pair.b->received_bytes, 100);
	}
	assert_counter(server, "conns_established", count);
	assert_counter(server, "handshake_errors", 0);
	assert_counter(server, "peers_unproven", 0);
}

CASE(psk_options_that_would_leave_the_door_open_are_refused)
{
	assert_int_equal(rdmsg_spec_check("tcp,psk_file="), -EINVAL);
	assert_int_equal(rdmsg_spec_check("tcp,encrypt=on"), -EINVAL);
	assert_int_equal(rdmsg_spec_check("tcp,encrypt"), -EINVAL);
	assert_int_equal(rdmsg_spec_check("shm+tcp,encrypt=yes,psk_file=key"), 0);
	assert_null(rdmsg_open(spec_with("psk_file=/nonexistent/key")));
}
