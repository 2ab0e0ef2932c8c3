/* SPDX-License-Identifier: BSD-3-Clause */
/* Lists of addresses: what makes a dial or a listener go on to the next, and what does not. */

#include "sim/resume.h"

#define VERSION_OFFSET 2

static const char *
address_of(unsigned int host, char text[RDMSG_ADDRESS_SIZE])
{
	sim_address((struct sim_place){host, 0}, SERVICE, text);
	return text;
}

static const char *
listen_as_stranger(enum rdmsg_reason reason, bool rejects)
{
	struct raw_peer *stranger = raw_open(NULL);

	stranger->answer[reason == RDMSG_REASON_VERSION ? VERSION_OFFSET : 0]++;
	stranger->rejects = rejects;
	return raw_listen(stranger);
}

/* Alone, the address must fail for that reason. */
static void
expect_fall(struct test_node *client, const char *address, enum rdmsg_reason reason)
{
	struct test_node *server = add_node();
	const char *second = listen_on(server);
	struct test_link *link;

	await_closed(dial(client, address), reason);
	link = dial(client, either(address, second));
	await(link->connected.type != 0 || link->closed.type != 0);
	assert_open(link);
	assert_string_equal(query(link).peer_address, second);
	exchange((struct pair){link, TAILQ_FIRST(&server->links)});
}

CASE(dial_goes_on_from_a_host_that_cannot_serve)
{
	struct test_node *client = add_node(), *idle = add_node();
	struct test_node *full = add_node(.spec = "max_conns=1");
	struct raw_peer *mute = raw_open(NULL);
	const char *full_address = listen_on(full);
	char text[RDMSG_ADDRESS_SIZE];

	expect_fall(client, address_of(idle->host, text), RDMSG_REASON_NO_LISTENER);
	sim_net_cut(client->host, idle->host);
	expect_fall(client, text, RDMSG_REASON_UNREACHABLE);
	connect_to(client, full_address);
	expect_fall(client, full_address, RDMSG_REASON_PEER_FULL);
	mute->last_step = RAW_REQUESTED;
	expect_fall(client, raw_listen(mute), RDMSG_REASON_EXPIRED);
}

CASE(dial_goes_on_from_a_stranger)
{
	struct test_node *client = add_node();

	for (int rejects = 0; rejects < 2; rejects++) {
		expect_fall(client, listen_as_stranger(RDMSG_REASON_VERSION, rejects),
			    RDMSG_REASON_VERSION);
		expect_fall(client, listen_as_stranger(RDMSG_REASON_PROTOCOL, rejects),
			    RDMSG_REASON_PROTOCOL);
	}
}

CASE(resume_goes_on_from_a_stranger_at_another_address)
{
	struct test_node *client = add_node(.spec = RESUMABLE);
	struct raw_peer *stranger = raw_open(NULL);
	const char *first = listen_on(add_node(.spec = RESUMABLE));
	struct pair pair = connect_to(client, either(first, raw_listen(stranger)));

	stranger->answer[VERSION_OFFSET]++;
	stranger->rejects = true;
	load(pair);
	interrupt(pair);
	await(stranger->conn_count > 1 || pair.a->closed.type != 0);
	assert_int_equal(pair.a->closed.type, 0);
	world_calm();
	await_resumes(pair, 1);
	unload_and_finish(pair);
}

/* The application acts on these answers, and the next address's would hide them. */
CASE(dial_stops_at_the_peers_own_answer)
{
	struct test_node *client = add_node(), *server = add_node();
	struct test_node *standby = add_node();
	const char *both = either(listen_on(server), listen_on(standby));
	struct test_link *link;

	link = test_link_dial(client, both, (struct rdmsg_conn_params){.peer_worker = 9});
	await_closed(link, RDMSG_REASON_NO_WORKER);
	server->undecided = true;
	link = dial(client, both);
	assert_int_equal(rdmsg_reject(server->worker, await_request(link)->conn, 1), 0);
	await_closed(link, RDMSG_REASON_REJECTED);
	assert_int_equal(test_node_counter(standby, "handshake_errors") + standby->link_count, 0);
}

CASE(listener_takes_the_first_address_that_is_its_own)
{
	struct test_node *client = add_node(), *server = add_node();
	char foreign[RDMSG_ADDRESS_SIZE], own[RDMSG_ADDRESS_SIZE];
	struct rdmsg_listener *listener;

	address_of(client->host, foreign);
	address_of(server->host, own);
	assert_int_equal(rdmsg_listen(server->worker, either(foreign, foreign), NULL),
			 -EADDRNOTAVAIL);
	assert_int_equal(rdmsg_listen(server->worker, either(foreign, own), &listener), 0);
	assert_string_equal(rdmsg_listener_address(listener), own);
	exchange(connect_to(client, own));
	assert_int_equal(rdmsg_listen(server->worker, either(own, ":0"), NULL), -EADDRINUSE);
}
