/* SPDX-License-Identifier: BSD-3-Clause */
/* Failover and failback: the same handle moves between devices, and loses nothing. */
#include "sim/machine.h"

static struct machine *client, *server;

static struct pair
connect_machines(struct machine_conf conf)
{
	struct pair pair;

	conf.keys = conf.keys != NULL ? conf.keys : RESUMABLE;
	client = add_configured_machine(conf);
	server = add_configured_machine(conf);
	pair = connect_to(client->node, machine_address(server, 0));
	await_on(pair, 0);
	return pair;
}

/* With messages, reads and writes under way in both directions. */
static void
start_work(struct pair pair)
{
	queue_messages(pair.a, 200, 0, 5000);
	queue_messages(pair.b, 200, 0, 5000);
	await(pair.a->traffic.count < 150);
	assert_true(start_transfers(pair.a, pair.b) && start_transfers(pair.b, pair.a));
}

static void
end_work_on(struct pair pair, unsigned int device)
{
	await_on(pair, device);
	await_transfers(pair.a, pair.b);
	await_transfers(pair.b, pair.a);
	use_fully(pair);
}

static void
lose_both_and_regain_one(bool at_client)
{
	struct pair pair = connect_machines((struct machine_conf){0});
	const struct machine *victim = at_client ? client : server;

	start_work(pair);
	sim_host_unplug(victim->nics[0], true);
	end_work_on(pair, 1);
	start_work(pair);
	sim_host_unplug(victim->nics[1], true);
	end_work_on(pair, ON_TCP);
	assert_non_null(strstr(query(at_client ? pair.a : pair.b).why, "device failed"));

	/* A key from when no NIC was there must work on one too. */
	server->key = export_memory(server->mem, server->bytes, (size_t)2 * AREA,
				    RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	run_for_ms(30000);
	sim_host_unplug(victim->nics[0], false);
	start_work(pair);
	end_work_on(pair, 0);
	assert_int_equal(pair.a->interrupted.interrupted.reason, RDMSG_REASON_MOVING);
	assert_int_equal(pair.a->paths, 4);
	assert_counter(client->node, "path_moves", 3);
	finish_both(pair);
}

CASE_CALL(failover_rdma_rdma_tcp_rdma_as_the_dialler_loses_nics, lose_both_and_regain_one(true))
CASE_CALL(failover_rdma_rdma_tcp_rdma_as_the_listener_loses_nics, lose_both_and_regain_one(false))

CASE(failover_starts_at_a_port_down_event)
{
	struct pair pair = connect_machines((struct machine_conf){0});
	uint64_t start_ns;

	start_work(pair);
	start_ns = scenario_now_ns();
	sim_port_set(client->nics[0], 0, false);
	await_on(pair, 1);
	assert_in_range(ms_since(start_ns), 0, TIMEOUT_MS / 20);
	assert_int_equal(pair.a->interrupted.interrupted.reason, RDMSG_REASON_PORT_DOWN);
	end_work_on(pair, 1);
}

CASE(failover_outlives_a_device_that_keeps_its_qps)
{
	struct pair pair = connect_machines((struct machine_conf){.nic_keys = "fault=none"});

	world_allow("quarantined leftovers post_errors");
	for (unsigned int nic = 0; nic < NICS; nic++) {
		start_work(pair);
		fault_fire(client->node->engine->regions.devs[nic], FAULT_REMOVAL, 0);
		await(pair.a->paths == nic + 2);
		await_transfers(pair.a, pair.b);
		await_transfers(pair.b, pair.a);
		await(world_log_count("is back") == nic + 1);
	}
	finish_both(pair);
	await(rdmsg_tx_in_flight(client->node->engine) == 0);
}

CASE(failover_without_resume_ends_only_the_dead_devices_connections)
{
	struct pair first = connect_machines((struct machine_conf){"max_conns=2", "fault=none"});
	struct pair second = connect_to(client->node, machine_address(server, 1));

	world_allow("quarantined leftovers post_errors");
	/* Its messages must neither be lost, nor keep the device from coming back. */
	test_link_pause(first.a, true);
	send_at_once(first.b, 2, 100, TEST_SHAPE_PLAIN);
	run_for_ms(5);
	queue_plain(first.a, 100, 3000);
	await(first.a->sent > 0);
	fault_fire(client->node->engine->regions.devs[0], FAULT_REMOVAL, 0);
	await(world_log_count("is back") == 1);
	use_fully(second);
	test_link_pause(first.a, false);
	await_closed(first.a, RDMSG_REASON_DEVICE_FAILED);
	assert_int_equal(first.a->received, 2);
	await(first.b->closed.type != 0 && rdmsg_tx_in_flight(client->node->engine) == 0);
	first = redial(first);
	await_on(first, 0);
	use_fully(first);
}

CASE(failover_a_worker_fails_with_its_last_device)
{
	struct pair pair = connect_machines((struct machine_conf){.no_tcp = true});

	world_allow("worker_failed");
	sim_host_unplug(client->nics[0], true);
	await_on(pair, 1);
	assert_int_equal(client->node->failure.type, 0);
	sim_host_unplug(client->nics[1], true);
	await_closed(pair.a, RDMSG_REASON_DEVICE_FAILED);
	assert_int_equal(client->node->failure.type, RDMSG_EVENT_WORKER_FAILED);
}

CASE(failover_a_dead_cq_is_replaced_and_spares_the_other_workers)
{
	struct pair pair = connect_machines((struct machine_conf){.no_tcp = true});
	struct test_node *other = add_node(.sibling = client->node);
	struct pair spared = connect_to(other, machine_address(server, 0));

	sim_net_cut(client->nics[1], 0);
	start_work(pair);
	sim_host_raise(client->nics[0], RDMSG_DEV_LANE_FATAL,
		       (uint64_t)rdmsg_worker_id(client->node->worker) << TAG_WORKER_SHIFT);
	await_resumes(pair, 1);
	end_work_on(pair, 0);
	assert_int_equal(spared.a->interruptions, 0);
}

CASE(failover_keeps_what_a_paused_connection_has_received)
{
	struct pair pair = connect_machines((struct machine_conf){0});

	test_link_pause(pair.b, true);
	send_at_once(pair.a, 2, 100, TEST_SHAPE_PLAIN);
	test_link_finish(pair.a);
	run_for_ms(5);
	sim_net_cut(client->nics[0], 0);
	sim_net_cut(client->nics[1], 0);
	await_on(pair, ON_TCP);
	sim_net_heal(client->nics[1], 0);
	await_on(pair, 1);
	assert_int_equal(pair.b->finished.type, 0);
	test_link_pause(pair.b, false);
	finish_both(pair);
	assert_int_equal(pair.b->received, 2);
}

CASE(failover_again_and_again_is_no_loss_to_a_paused_connection)
{
	struct pair pair = connect_machines((struct machine_conf){0});

	sim_host_unplug(client->nics[1], true);
	test_link_pause(pair.b, true);
	send_at_once(pair.a, 2, 100, TEST_SHAPE_PLAIN);
	for (unsigned int i = 0; i < 3; i++) {
		run_for_ms(PATIENCE_MS);
		fail_qp(pair.a);
		await_on(pair, ON_TCP);
		await_on(pair, 0);
	}
	test_link_pause(pair.b, false);
	finish_both(pair);
}

static uint64_t
lose_data_on_first_network(struct sim_packet *packet, void *arg __rte_unused)
{
	return packet->type < SIM_CM_REQUEST && packet->from.host % NICS == 1 ? SIM_NEVER : 0;
}

CASE(failback_probes_for_ever_and_never_moves_to_a_path_that_loses_data)
{
	struct pair pair = connect_machines((struct machine_conf){.nic_keys = APART});
	uint64_t probes, start_ns;

	sim_net_set_filter(lose_data_on_first_network, NULL);
	sim_host_unplug(client->nics[1], true);
	await_on(pair, ON_TCP);
	world_set_stride(10 * RDMSG_MILLISECOND);
	run_for_ms(50000);
	probes = test_node_counter(client->node, "path_probes");
	run_for_ms(100000);
	/* Two addresses, about every four seconds. */
	assert_in_range(test_node_counter(client->node, "path_probes") - probes, 40, 52);
	assert_int_equal(pair.a->interruptions, 1);
	sim_net_set_filter(NULL, NULL);
	start_ns = scenario_now_ns();
	await_on(pair, 0);
	assert_in_range(ms_since(start_ns), 0, 5000);
}

CASE(failback_waits_longer_for_a_path_that_flaps_and_forgives_it_in_time)
{
	struct pair pair = connect_machines((struct machine_conf){0});
	uint64_t waited_ms[10];

	sim_host_unplug(client->nics[1], true);
	world_set_stride(10 * RDMSG_MILLISECOND);
	for (size_t i = 0; i < RTE_DIM(waited_ms); i++) {
		uint64_t start_ns;

		for (unsigned int minute = 0; i == RTE_DIM(waited_ms) - 1 && minute < 8; minute++)
			run_for_ms(61000);
		start_ns = scenario_now_ns();
		sim_port_set(client->nics[0], 0, false);
		await_on(pair, ON_TCP);
		sim_port_set(client->nics[0], 0, true);
		await_on(pair, 0);
		waited_ms[i] = ms_since(start_ns);
	}
	assert_in_range(waited_ms[0], 250, 500);
	assert_in_range(waited_ms[4], 4000, 4500);
	assert_in_range(waited_ms[8], 32000, 32500);
	assert_in_range(waited_ms[9], 250, 500);
}

CASE(failback_reaches_a_worker_that_polls_seldom)
{
	struct pair pair = connect_machines((struct machine_conf){
		RESUMABLE ",timeout=5s,connect_timeout=10s,drain_timeout=2s"});

	sim_host_unplug(client->nics[1], true);
	fail_qp(pair.a);
	await_on(pair, ON_TCP);
	client->node->frozen = true;
	for (unsigned int i = 0; i < 200 && pair.a->paths < 3; i++) {
		run_for_ms(50);
		client->node->frozen = false;
		test_node_step(client->node);
		client->node->frozen = true;
	}
	assert_true(is_on(pair.a, 0));
}

CASE(failover_passes_over_another_host_in_the_list)
{
	struct machine *stranger;
	struct pair pair;

	client = add_machine(.keys = RESUMABLE);
	server = add_machine(.keys = RESUMABLE);
	stranger = add_machine(.keys = RESUMABLE);
	pair = connect_to(client->node,
			  either(machine_address(server, 0), machine_address(stranger, 0)));
	start_work(pair);
	sim_net_cut(server->nics[0], 0);
	sim_net_cut(server->nics[1], 0);
	end_work_on(pair, ON_TCP);
	run_for_ms(5000);
	assert_int_equal(pair.a->interruptions, 1);
	assert_int_equal(stranger->node->link_count, 0);
}

CASE(failover_learns_that_the_peer_has_restarted)
{
	struct pair pair = connect_machines((struct machine_conf){0});
	struct test_node *again;

	world_crash(server->node, WORLD_KILLED);
	again = add_node(.host = server->nics[0]);
	world_listen(again, server->service, 0);
	await_closed(pair.a, RDMSG_REASON_PEER_RESTARTED);
}

static uint64_t
pass_only_probes(struct sim_packet *packet, void *arg __rte_unused)
{
	struct handshake hello;

	if (packet->type != SIM_CM_REQUEST)
		return 0;
	assert_int_equal(wire_handshake_decode(packet->data, packet->length, &hello), 0);
	return hello.features & WIRE_FEATURE_PROBE ? 0 : SIM_NEVER;
}

CASE(failover_that_fails_leaves_what_had_arrived)
{
	struct pair pair = connect_machines((struct machine_conf){.no_tcp = true});

	test_link_pause(pair.a, true);
	send_at_once(pair.b, 2, 100, TEST_SHAPE_PLAIN);
	run_for_ms(5);
	sim_net_cut(client->nics[0], 0);
	sim_net_set_filter(pass_only_probes, NULL);
	await_closed(pair.b, RDMSG_REASON_GAVE_UP);
	test_link_pause(pair.a, false);
	await_closed(pair.a, RDMSG_REASON_GAVE_UP);
	assert_int_equal(pair.a->received, 2);
}
