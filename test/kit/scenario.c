/* SPDX-License-Identifier: BSD-3-Clause */
/* The running case's nodes, and the steps that most cases take. */
#include <inttypes.h>
#include <stdio.h>

#include "kit/scenario.h"
#include "util/option.h"

struct test_node *scenario_nodes[SCENARIO_MAX_NODES];
unsigned int scenario_node_count;

struct test_node *
scenario_open_node(const struct test_node_conf *conf)
{
	assert_in_range(scenario_node_count, 0, SCENARIO_MAX_NODES - 1);
	scenario_nodes[scenario_node_count] = test_node_open(conf);
	return scenario_nodes[scenario_node_count++];
}

bool
scenario_wind_down(void)
{
	bool quiet = true;

	for (unsigned int i = 0; i < scenario_node_count; i++) {
		test_node_wind_down(scenario_nodes[i]);
		quiet &= test_node_is_quiet(scenario_nodes[i]);
	}
	return quiet;
}

static void
print_node(const struct test_node *node)
{
	const struct test_link *link;
	const char *name;

	for (unsigned int i = 0; (name = rdmsg_counter_describe(node->engine, i, NULL)); i++)
		if (test_node_counter(node, name) != 0)
			fprintf(stderr, " %s=%" PRIu64, name, test_node_counter(node, name));
	fprintf(stderr, "\n");
	TAILQ_FOREACH(link, &node->open_links, in_open) {
		struct rdmsg_conn_info info = query(link);

		fprintf(stderr,
			"  %#" PRIx64 ": state %u, stall %s, sent %" PRIu64 ", to send %" PRIu64
			"%s, received %" PRIu64 ", tx_mbufs %u, credits %u, window %u\n",
			link->conn, info.state, rdmsg_stall_name(info.stall), link->sent,
			link->traffic.count, link->blocked ? " (blocked)" : "", link->received,
			info.tx_mbufs, info.tx_credits, info.rx_window);
	}
}

void
scenario_print(void)
{
	for (unsigned int i = 0; i < scenario_node_count; i++) {
		if (scenario_nodes[i]->worker == NULL)
			continue;
		fprintf(stderr, "Node %u:", i);
		print_node(scenario_nodes[i]);
	}
}

void
run_for_ms(unsigned int milliseconds)
{
	uint64_t end_ns = scenario_now_ns() + milliseconds * RDMSG_MILLISECOND;

	await(scenario_now_ns() >= end_ns);
}

struct test_link *
dial(struct test_node *node, const char *address)
{
	return test_link_dial(node, address, (struct rdmsg_conn_params){0});
}

struct test_link *
find_peer(const struct test_link *link)
{
	struct test_link *peer = NULL;

	for (unsigned int i = 0; peer == NULL && i < scenario_node_count; i++)
		peer = test_link_find_peer(link, scenario_nodes[i]);
	return peer;
}

void
assert_open(const struct test_link *link)
{
	if (link->closed.type != 0)
		fail_msg("It closed: %s", rdmsg_reason_text(link->closed.closed.reason));
}

struct test_link *
await_request(const struct test_link *dialled)
{
	while (find_peer(dialled) == NULL) {
		assert_open(dialled);
		await(find_peer(dialled) != NULL || dialled->closed.type != 0);
	}
	return find_peer(dialled);
}

struct pair
connect_to(struct test_node *node, const char *address)
{
	struct pair pair = {.a = dial(node, address)};

	pair.b = await_request(pair.a);
	await((pair.a->connected.type != 0 && pair.b->connected.type != 0) ||
	      pair.a->closed.type != 0);
	assert_open(pair.a);
	return pair;
}

struct pair
connect_nodes(const char *client_keys, const char *server_keys)
{
	struct test_node *client = add_node(.spec = client_keys);

	return connect_to(client, listen_on(add_node(.spec = server_keys)));
}

struct pair
connect_new_nodes(const char *keys)
{
	return connect_nodes(keys, keys);
}

struct pair
redial(struct pair pair)
{
	return connect_to(pair.a->node, pair.a->address);
}

void
connect_many(struct pair *pairs, unsigned int count, const char *keys)
{
	for (unsigned int i = 0; i < count; i++)
		pairs[i] = i == 0 ? connect_new_nodes(keys) : redial(pairs[0]);
}

void
queue_messages(struct test_link *link, uint64_t count, uint32_t min_length, uint32_t max_length)
{
	link->traffic = (struct test_traffic){
		.count = count,
		.min_length = min_length,
		.max_length = max_length,
		.shape = TEST_SHAPE_RANDOM,
	};
}

void
queue_plain(struct test_link *link, uint64_t count, uint32_t length)
{
	queue_messages(link, count, length, length);
	link->traffic.shape = TEST_SHAPE_PLAIN;
}

void
send_at_once(struct test_link *link, uint16_t count, uint32_t length, enum test_shape shape)
{
	struct rte_mbuf *msgs[TEST_MAX_BURST];

	for (uint16_t i = 0; i < count; i++) {
		msgs[i] = test_link_make(link, i, length, shape);
		assert_non_null(msgs[i]);
	}
	assert_int_equal(test_link_send(link, msgs, count), count);
}

bool
all_taken(const struct test_link *link, const struct test_link *peer)
{
	assert_open(link);
	return link->traffic.count == 0 && peer->received == link->sent;
}

void
exchange(struct pair pair)
{
	uint64_t sent = pair.a->sent + pair.b->sent;

	queue_messages(pair.a, 10, 0, 5000);
	queue_messages(pair.b, 10, 0, 5000);
	await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
	assert_int_equal(pair.a->received + pair.b->received, sent + 20);
}

void
await_closed(const struct test_link *link, enum rdmsg_reason reason)
{
	await(link->closed.type != 0);
	assert_string_equal(rdmsg_reason_name(link->closed.closed.reason),
			    rdmsg_reason_name(reason));
}

void
finish_both(struct pair pair)
{
	pair.a->traffic.then_finish = true;
	pair.b->traffic.then_finish = true;
	await_closed(pair.a, RDMSG_REASON_FINISHED);
	await_closed(pair.b, RDMSG_REASON_FINISHED);
}

struct rdmsg_conn_info
query(const struct test_link *link)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	assert_open(link);
	assert_int_equal(rdmsg_conn_query(link->node->worker, link->conn, &info), 0);
	return info;
}

void
hoard_pool(struct test_node *node, struct rte_mempool *pool, unsigned int left)
{
	while (rte_mempool_avail_count(pool) > left)
		test_node_hoard(node, rte_pktmbuf_alloc(pool));
}

struct rdmsg_mem *
register_memory(const struct test_node *node, void *bytes, size_t length)
{
	struct rdmsg_mem *mem = NULL;

	if (rdmsg_mem_register(node->engine, bytes, length, 0, &mem) != 0)
		fail_msg("%s", rdmsg_last_error());
	return mem;
}

struct rdmsg_key
export_memory(struct rdmsg_mem *mem, void *bytes, size_t length, unsigned int access)
{
	struct rdmsg_key key;

	if (rdmsg_mem_export(mem, bytes, length, access, &key) != 0)
		fail_msg("%s", rdmsg_last_error());
	assert_int_equal(rdmsg_key_length(&key), length);
	return key;
}
