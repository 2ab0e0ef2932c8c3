/* SPDX-License-Identifier: BSD-3-Clause */
/* The API's own rules: structures that grow, tables that are listed, and bad input. */
#include <stdio.h>

#include "engine/fixture.h"

#define MAX_COUNTERS 256

/* The structure as a later release might have it. */
#define GROWN(type) \
	struct { \
		struct type known; \
		uint64_t tail; \
	}

CASE(size_may_be_smaller)
{
	struct pair pair = connect_new_nodes(NULL);
	struct rdmsg_pool_plan whole = {.size = sizeof(whole), .workers = 1};
	struct rdmsg_pool_plan old = {
		.size = offsetof(struct rdmsg_pool_plan, held),
		.workers = 1,
		.held = 1000,
	};
	struct rdmsg_conn_info info = {
		.size = offsetof(struct rdmsg_conn_info, max_message),
		.max_message = 12345,
	};

	assert_int_equal(rdmsg_mbufs_needed(pair.a->node->engine, &old),
			 rdmsg_mbufs_needed(pair.a->node->engine, &whole));
	assert_int_equal(rdmsg_conn_query(pair.a->node->worker, pair.a->conn, &info), 0);
	assert_int_equal(info.state, RDMSG_CONN_ESTABLISHED);
	assert_int_equal(info.max_message, 12345);
}

CASE(size_may_be_larger_with_a_zero_tail)
{
	struct pair pair = connect_new_nodes(NULL);
	struct rdmsg_pool_plan whole = {.size = sizeof(whole), .held = 1000};
	GROWN(rdmsg_pool_plan) plan = {{.size = sizeof(plan), .held = 1000}};
	GROWN(rdmsg_conn_info) info = {{.size = sizeof(info)}, .tail = 1};

	assert_int_equal(rdmsg_mbufs_needed(pair.a->node->engine, &plan.known),
			 rdmsg_mbufs_needed(pair.a->node->engine, &whole));
	assert_int_equal(rdmsg_conn_query(pair.a->node->worker, pair.a->conn, &info.known), 0);
	assert_int_equal(info.known.max_message, 256 << 10);
	assert_int_equal(info.tail, 0);
}

CASE(size_larger_with_unknown_fields_is_refused)
{
	struct test_node *node = add_node();
	const char *address = listen_on(node);
	GROWN(rdmsg_env) env = {{.size = sizeof(env)}, 1};
	GROWN(rdmsg_pool_plan) plan = {{.size = sizeof(plan)}, 1};
	GROWN(rdmsg_worker_conf) conf = {{.size = sizeof(conf), .rx_pool = node->source.pool}, 1};
	GROWN(rdmsg_conn_params) params = {{.size = sizeof(params)}, 1};
	struct pair pair;
	rdmsg_conn_t conn;

	assert_not_made(rdmsg_open_env(given_spec, &env.known), E2BIG, "rdmsg_env");
	assert_fails(rdmsg_mbufs_needed(node->engine, &plan.known), E2BIG, "rdmsg_pool_plan");
	assert_not_made(rdmsg_worker_create(node->engine, &conf.known), E2BIG, "rdmsg_worker_conf");
	assert_fails(rdmsg_connect(node->worker, address, &params.known, &conn), E2BIG,
		     "rdmsg_conn_params");

	node->undecided = true;
	pair.a = dial(node, address);
	pair.b = await_request(pair.a);
	assert_fails(rdmsg_accept(node->worker, pair.b->conn, &params.known), E2BIG,
		     "rdmsg_conn_params");
	node->undecided = false;
	exchange(pair);
}

CASE(size_of_an_event_is_fixed)
{
	assert_int_equal(sizeof(struct rdmsg_event), 96);
}

static struct rdmsg_option_info
option_named(const struct rdmsg *engine, const char *name)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	unsigned int index = 0;

	do
		assert_int_equal(rdmsg_option_describe(engine, index++, &info), 0);
	while (strcmp(info.name, name) != 0);
	return info;
}

CASE(list_options_with_values_that_parse_back)
{
	struct rdmsg *engine = add_node(.spec = "Keepalive=0.25 s,max-message=64kb")->engine;
	struct rdmsg_option_info info = {.size = sizeof(info)};
	unsigned int count = 0;
	char spec[256];

	for (; rdmsg_option_describe(engine, count, &info) == 0; count++) {
		assert_true(info.help[0] != '\0' && info.range[0] != '\0');
		assert_true(info.driver == NULL ||
			    strstr(rdmsg_driver(engine), info.driver) != NULL);
		assert_string_equal(option_named(NULL, info.name).name, info.name);
		snprintf(spec, sizeof(spec), "%s,%s=%s",
			 info.driver != NULL ? info.driver : rdmsg_driver(engine), info.name,
			 info.value);
		/* It is refused, lest an unset variable leave the engine open. */
		if (strcmp(info.name, "psk_file") == 0 && info.value[0] == '\0')
			assert_int_equal(rdmsg_spec_check(spec), -EINVAL);
		else if (rdmsg_spec_check(spec) != 0)
			fail_msg("%s", rdmsg_last_error());
	}
	assert_int_equal(rdmsg_option_describe(engine, count, &info), -ENOENT);
	info = option_named(engine, "keepalive");
	assert_string_equal(info.value, "250ms");
	assert_string_equal(info.default_value, "1s");
	info = option_named(engine, "max_message");
	assert_string_equal(info.value, "64KiB");
	assert_string_equal(info.default_value, "16MiB");
}

CASE(list_options_of_a_device_string_as_of_its_engine)
{
	char spec[512];
	struct rdmsg_option_info ours = {.size = sizeof(ours)}, theirs = ours;
	struct rdmsg *engine;
	unsigned int count = 0;

	snprintf(spec, sizeof(spec), "%s", spec_with("Keepalive=0.25 s"));
	engine = add_node(.spec = "Keepalive=0.25 s")->engine;
	for (; rdmsg_option_describe(engine, count, &theirs) == 0; count++) {
		assert_int_equal(rdmsg_spec_describe(spec, count, &ours), 0);
		assert_string_equal(ours.name, theirs.name);
		assert_string_equal(ours.value, theirs.value);
	}
	assert_fails(rdmsg_spec_describe(spec, count, &ours), ENOENT, "no more");
	assert_fails(rdmsg_spec_describe(spec_with("copy=never"), 0, &ours), EINVAL,
		     "auto, always");
}

CASE(list_counters_by_index_and_by_name)
{
	struct pair pair = connect_new_nodes(NULL);
	const struct test_node *node = pair.a->node;
	uint64_t values[MAX_COUNTERS], two[2] = {0, 77};
	unsigned int count;

	exchange(pair);
	count = rdmsg_counters_read(node->worker, values, MAX_COUNTERS);
	assert_in_range(count, 1, MAX_COUNTERS);
	for (unsigned int i = 0; i < count; i++) {
		const char *help = "", *name = rdmsg_counter_describe(node->engine, i, &help);

		assert_string_not_equal(help, "");
		assert_int_equal(test_node_counter(node, name), values[i]);
		for (unsigned int j = 0; j < i; j++)
			assert_string_not_equal(rdmsg_counter_describe(node->engine, j, NULL),
						name);
	}
	assert_null(rdmsg_counter_describe(node->engine, count, NULL));
	assert_int_equal(rdmsg_counters_read(node->worker, two, 1), count);
	assert_int_equal(two[1], 77);
	assert_fails(rdmsg_counter_read(node->worker, "beans", two), ENOENT, "beans");
}

CASE(list_reasons)
{
	for (unsigned int i = RDMSG_REASON_FINISHED; i <= RDMSG_REASON_DEVICE_FAILED; i++)
		for (unsigned int j = 0; j < i; j++) {
			assert_string_not_equal(rdmsg_reason_name(i), rdmsg_reason_name(j));
			assert_string_not_equal(rdmsg_reason_text(i), rdmsg_reason_text(j));
		}
	assert_string_equal(rdmsg_reason_name(UINT32_MAX), "unknown");
	assert_string_equal(rdmsg_stall_name(UINT32_MAX), "unknown");
}

CASE(bad_device_string)
{
	assert_not_made(rdmsg_open(NULL), EINVAL, "name a driver");
	assert_not_made(rdmsg_open("pigeon"), EINVAL, "no driver 'pigeon'");
	assert_sentence("shm");
	assert_not_made(rdmsg_open(spec_with("windw=3")), EINVAL, "no option 'windw'");
	assert_sentence("window");
	assert_not_made(rdmsg_open(spec_with("window=0")), EINVAL, "1 to 16384");
	assert_not_made(rdmsg_open(spec_with("timeout=soon")), EINVAL, "'soon'");
	assert_fails(rdmsg_spec_check(spec_with("copy=never")), EINVAL, "auto, always");
}

CASE(bad_address)
{
	struct test_node *node = add_node();
	char endless[3 * RDMSG_ADDRESS_MAX] = "";
	const char *const addresses[] = {NULL, "", endless};
	struct rdmsg_listener *listener;
	rdmsg_conn_t conn;

	memset(endless, 'x', sizeof(endless) - 1);
	for (size_t i = 0; i < RTE_DIM(addresses); i++) {
		assert_fails(rdmsg_listen(node->worker, addresses[i], &listener), EINVAL, ": ");
		assert_fails(rdmsg_connect(node->worker, addresses[i], NULL, &conn), EINVAL, ": ");
	}
	assert_fails(rdmsg_listen(node->worker, listen_on(node), &listener), EADDRINUSE, "in use");
	assert_int_equal(test_node_counter(node, "conns"), 0);
}

CASE(bad_private_data)
{
	struct test_node *node = add_node();
	const char *address = listen_on(node);
	struct rdmsg_conn_params params = {.size = sizeof(params), .data_length = 1};
	char data[RDMSG_PRIVATE_DATA_MAX + 1] = "";
	rdmsg_conn_t conn;

	assert_fails(rdmsg_connect(node->worker, address, &params, &conn), EINVAL, "data");
	params.data = data;
	params.data_length = sizeof(data);
	assert_fails(rdmsg_connect(node->worker, address, &params, &conn), EMSGSIZE, "32");
}

CASE(bad_worker_conf)
{
	struct test_node *node = add_node(.worker_id = 5);
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};

	assert_not_made(rdmsg_worker_create(node->engine, &conf), EINVAL, "rx_pool");
	conf.rx_pool = node->source.pool;
	conf.id = 1024;
	assert_not_made(rdmsg_worker_create(node->engine, &conf), ERANGE, "1023");
	conf.id = 5;
	assert_not_made(rdmsg_worker_create(node->engine, &conf), EEXIST, "5");
	assert_int_equal(rdmsg_worker_id(add_node(.sibling = node)->worker), 1);
}

static void
assert_pool_refused(struct rdmsg *engine, unsigned int count, uint16_t data_room, int error,
		    const char *part)
{
	struct rdmsg_worker_conf conf = {
		.size = sizeof(conf),
		.rx_pool = rte_pktmbuf_pool_create("bad", count, 0, 0, data_room, SOCKET_ID_ANY),
	};

	assert_non_null(conf.rx_pool);
	assert_not_made(rdmsg_worker_create(engine, &conf), error, part);
	assert_true(rte_mempool_full(conf.rx_pool));
	assert_fails(rdmsg_pool_unregister(engine, conf.rx_pool), ENOENT, "registration");
	rte_mempool_free(conf.rx_pool);
}

CASE(bad_pool)
{
	struct rdmsg *engine = add_node()->engine;

	assert_pool_refused(engine, device_has_queues() ? 7 : 1, RTE_MBUF_DEFAULT_BUF_SIZE, ENOBUFS,
			    "rdmsg_mbufs_needed");
	assert_pool_refused(engine, 1023, RTE_PKTMBUF_HEADROOM + 8, EINVAL, "data room");
}

CASE(pool_registrations_nest)
{
	struct pair pair = connect_new_nodes(NULL);
	struct test_node *node = pair.a->node;

	assert_int_equal(rdmsg_pool_register(node->engine, node->source.pool), 0);
	for (int i = 0; i < 2; i++) {
		exchange(pair);
		await(test_node_counter(node, "tx_mbufs") == 0);
		assert_int_equal(rdmsg_pool_unregister(node->engine, node->source.pool), 0);
	}
	assert_fails(rdmsg_pool_unregister(node->engine, node->source.pool), ENOENT,
		     "registration");
	exchange(pair);
	finish_both(pair);
}

static void
assert_stale(struct test_node *node, rdmsg_conn_t conn)
{
	struct rte_mbuf *msg = test_message_make(&node->source, 0, 1, TEST_SHAPE_PLAIN);
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct rdmsg_worker *worker = node->worker;

	assert_fails(rdmsg_accept(worker, conn, NULL), ESTALE, "handle");
	assert_fails(rdmsg_reject(worker, conn, 0), ESTALE, "handle");
	assert_fails(rdmsg_finish(worker, conn), ESTALE, "handle");
	assert_fails(rdmsg_abort(worker, conn), ESTALE, "handle");
	assert_fails(rdmsg_pause(worker, conn), ESTALE, "handle");
	assert_fails(rdmsg_unpause(worker, conn), ESTALE, "handle");
	assert_fails(rdmsg_conn_set_user(worker, conn, 1), ESTALE, "handle");
	assert_fails(rdmsg_conn_query(worker, conn, &info), ESTALE, "handle");
	assert_int_equal(rdmsg_conn_user(worker, conn), 0);
	assert_int_equal(rdmsg_tx_burst(worker, conn, &msg, 1), 0);
	assert_int_equal(rte_errno, ESTALE);
	rte_pktmbuf_free(msg);
}

CASE(bad_handle_of_a_closed_connection)
{
	struct test_node *client = add_node(.spec = "max_conns=1");
	const char *address = listen_on(add_node());
	struct pair old = connect_to(client, address), young;

	finish_both(old);
	await(test_node_counter(client, "conns") == 0);
	young = connect_to(client, address);
	assert_stale(client, old.a->conn);
	assert_stale(client, 0);
	assert_stale(client, UINT64_MAX);
	exchange(young);
}

CASE(bad_handle_of_another_worker)
{
	struct test_node *client = add_node(), *sibling = add_node(.sibling = client);
	const char *address = listen_on(add_node());
	struct pair own = connect_to(client, address), other = connect_to(sibling, address);

	assert_stale(client, other.a->conn);
	assert_stale(client, own.b->conn);
	exchange(own);
	exchange(other);
}

/* A proxy passes a finish on, whether or not the other leg is up yet. */
CASE(finish_before_connected_takes_effect_then)
{
	struct test_node *server = add_node();
	struct pair pair = {dial(add_node(), listen_on(server))};

	test_link_finish(pair.a);
	pair.b = await_request(pair.a);
	await(pair.a->connected.type != 0 && pair.b->finished.type != 0);
	queue_messages(pair.b, 3, 100, 100);
	finish_both(pair);
	assert_int_equal(pair.a->received, 3);
}

CASE(bad_call_for_the_state)
{
	struct test_node *node = add_node();
	const char *address = listen_on(node);
	struct pair pair = connect_to(node, address);
	struct test_link *early = dial(node, address);

	assert_fails(rdmsg_accept(node->worker, early->conn, NULL), EINVAL, "request");
	assert_fails(rdmsg_accept(node->worker, pair.b->conn, NULL), EINVAL, "request");
	assert_fails(rdmsg_reject(node->worker, pair.b->conn, 1), EINVAL, "request");
	assert_fails(rdmsg_control_step(node->engine), EINVAL, "RDMSG_ENV_MANUAL_CONTROL");
	exchange(pair);
}
