/* SPDX-License-Identifier: BSD-3-Clause */
/* Probes at the default timeouts: silent peers, busy peers and old verdicts cost nobody else. */
#include "sim/machine.h"

#define DEFAULTS "timeout=5s,connect_timeout=10s,patience=30s,max_conns=128"
#define RESUMING DEFAULTS ",resume=on"
#define PATIENT "sim_retry_time=20s"
#define FIRST_SERVICE 1000
#define WORKERS 12 /* more than a worker answers at once */

/* Each service is another peer to the one who dials. */
static const char *
at_service(const struct machine *machine, unsigned int number)
{
	char text[RDMSG_ADDRESS_SIZE];

	sim_address((struct sim_place){machine->nics[0], 0}, FIRST_SERVICE + number, text);
	return test_format("%s", text);
}

static struct rdmsg_listener *
serve(const struct machine *machine, unsigned int number)
{
	struct rdmsg_listener *listener;

	assert_int_equal(rdmsg_listen(machine->node->worker,
				      test_format(":%u", FIRST_SERVICE + number), &listener),
			 0);
	return listener;
}

static void
connect_to_many(const struct machine *client, const struct machine *server, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		serve(server, i);
		connect_to(client->node, at_service(server, i));
	}
}

static void
cut_off(const struct machine *machine)
{
	for (unsigned int nic = 0; nic < NICS; nic++)
		sim_net_cut(machine->nics[nic], 0);
}

static void
dial_after_a_silence(unsigned int later_ms)
{
	struct machine *client = add_machine(DEFAULTS, PATIENT);
	struct machine *server = add_machine(DEFAULTS, PATIENT);
	struct test_link *link;

	world_set_stride(10 * RDMSG_MILLISECOND);
	sim_host_unplug(client->nics[1], true);
	cut_off(server);
	link = dial(client->node, at_service(server, 0));
	await(link->closed.type != 0);
	sim_net_heal(server->nics[0], 0);
	serve(server, 0);
	run_for_ms(later_ms);
	await_on(connect_to(client->node, at_service(server, 0)), 0);
}

CASE_CALL(probes_a_silence_just_now_costs_no_rdma, dial_after_a_silence(1))
CASE_CALL(probes_a_silence_long_ago_costs_no_rdma, dial_after_a_silence(100000))

CASE(probes_take_none_of_a_listeners_room)
{
	struct machine *client = add_machine(DEFAULTS, APART, .one_network = true);
	struct machine *server = add_machine(DEFAULTS ",max_conns=1", APART, .one_network = true);
	struct test_link *link = dial(client->node, machine_address(server, 0));

	server->node->frozen = true;
	run_for_ms(3000);
	server->node->frozen = false;
	await(link->paths > 0 || link->closed.type != 0);
	assert_open(link);
}

static void
crowd_a_listener(bool loses_data)
{
	struct machine *client = add_machine(RESUMING, APART),
		       *server = add_machine(RESUMING, APART);
	struct test_link *links[WORKERS];

	sim_net_set_filter(loses_data ? lose_data : NULL, NULL);
	for (unsigned int i = 0; i < WORKERS; i++)
		links[i] = dial(add_node(.sibling = client->node), machine_address(server, 0));
	world_set_stride(5 * RDMSG_MILLISECOND);
	run_for_ms(15000);
	for (unsigned int i = 0; i < WORKERS; i++) {
		assert_true(is_on(links[i], loses_data ? ON_TCP : 0));
		assert_int_equal(links[i]->interruptions, 0);
	}
}

CASE_CALL(probes_that_a_listener_has_no_room_for_prove_nothing, crowd_a_listener(true))
CASE_CALL(probes_that_a_listener_has_no_room_for_are_made_again, crowd_a_listener(false))

CASE(probes_of_dead_hosts_delay_no_dial)
{
	struct machine *client = add_machine(DEFAULTS, PATIENT), *dead = add_machine();
	struct machine *server = add_machine(DEFAULTS, PATIENT);
	uint64_t start_ns;

	cut_off(dead);
	for (unsigned int i = 0; i < 40; i++)
		dial(client->node, at_service(dead, i));
	run_for_ms(300);
	start_ns = scenario_now_ns();
	await_on(connect_to(client->node, machine_address(server, 0)), 0);
	assert_in_range(ms_since(start_ns), 0, 100);
}

CASE(probes_of_dead_peers_delay_no_failover)
{
	struct machine *client = add_machine(RESUMING, PATIENT, .no_tcp = true);
	struct machine *dead = add_machine(RESUMING, PATIENT, .no_tcp = true);
	struct machine *server = add_machine(RESUMING, PATIENT, .no_tcp = true);
	struct pair pair = connect_to(client->node, machine_address(server, 0));
	uint64_t start_ns;

	connect_to_many(client, dead, 60);
	cut_off(dead);
	run_for_ms(7000);
	start_ns = scenario_now_ns();
	sim_port_set(client->nics[0], 0, false);
	await_on(pair, 1);
	assert_in_range(ms_since(start_ns), 0, 100);
}

CASE(probes_of_silent_ways_starve_no_failback)
{
	struct machine *client = add_machine(RESUMING, PATIENT),
		       *deaf = add_machine(RESUMING, PATIENT);
	struct machine *server = add_machine(RESUMING, PATIENT);
	struct pair pair;
	uint64_t start_ns;

	cut_off(deaf);
	cut_off(server);
	world_set_stride(10 * RDMSG_MILLISECOND);
	connect_to_many(client, deaf, 40);
	pair = connect_to(client->node, machine_address(server, 0));
	run_for_ms(20000);
	sim_net_heal(server->nics[0], 0);
	start_ns = scenario_now_ns();
	await_on(pair, 0);
	/* 82 silent ways, 16 at a time, for 2.5 s each; and one more round at worst. */
	assert_in_range(ms_since(start_ns), 0, 2 * 82 * 2500 / 16);
}

CASE(probes_spare_a_listener_that_lets_a_request_wait_a_second_one)
{
	struct machine *client = add_machine(DEFAULTS, .one_network = true);
	struct machine *server = add_machine(DEFAULTS, .one_network = true);
	uint64_t start_ns = scenario_now_ns();

	server->node->undecided = true;
	await_closed(dial(client->node, machine_address(server, 0)), RDMSG_REASON_EXPIRED);
	assert_int_equal(server->node->link_count, 1);
	assert_in_range(ms_since(start_ns), 10000, 10100);
}

CASE(probes_tell_a_way_that_died_during_a_dial_from_such_a_listener)
{
	struct machine *client = add_machine(DEFAULTS, PATIENT),
		       *server = add_machine(DEFAULTS, PATIENT);
	struct test_link *link = dial(client->node, machine_address(server, 0));

	await_request(link);
	cut_off(server);
	await(is_on(link, ON_TCP));
	TAILQ_FIRST(&server->node->links)->id++; /* the first request is not its peer */
}

CASE(probes_are_acted_on_before_a_listener_may_have_closed)
{
	struct machine *client = add_machine(RESUMING), *server = add_machine(RESUMING);
	struct rdmsg_listener *listener = serve(server, 0);
	struct pair pair;
	uint64_t probes;

	sim_host_unplug(client->nics[1], true);
	sim_port_set(client->nics[0], 0, false);
	pair = connect_to(client->node, at_service(server, 0));
	run_for_ms(2000);
	probes = test_node_counter(client->node, "path_probes");
	sim_port_set(client->nics[0], 0, true);
	await(test_node_counter(client->node, "path_probes") > probes);
	run_for_ms(30);
	rdmsg_listener_close(listener);
	await_on(pair, 0);
}
