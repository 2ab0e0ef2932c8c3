/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the registered cases on the device that the command line names, and audits each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>

#include "engine/fixture.h"

#define MAX_CASES 256
#define MAX_NODES 8
#define EAL_MEGABYTES 256
#define MILLISECOND UINT64_C(1000000)
#define IDLE_STEPS_PER_NAP 64
#define SMALL_AND_PATIENT \
	"max_conns=8,max_message=256k,window=64,rx_budget=256,send_budget=256," \
	"timeout=10min,connect_timeout=10min,drain_timeout=10min"

const char *given_spec, *given_address;

static struct CMUnitTest cases[MAX_CASES];
static unsigned int case_count;
static struct test_node *nodes[MAX_NODES];
static unsigned int node_count;
static unsigned int descriptors_before;

unsigned int
full_or_light(unsigned int full, unsigned int light)
{
	return getenv("RDMSG_TEST_LIGHT") != NULL ? light : full;
}

const char *
spec_with(const char *keys)
{
	static char spec[512];

	snprintf(spec, sizeof(spec), "%s," SMALL_AND_PATIENT "%s%s", given_spec,
		 keys != NULL ? "," : "", keys != NULL ? keys : "");
	return spec;
}

struct test_node *
add_configured_node(struct test_node_conf conf)
{
	assert_in_range(node_count, 0, MAX_NODES - 1);
	conf.spec = spec_with(conf.spec);
	conf.seed = node_count;
	nodes[node_count] = test_node_open(&conf);
	return nodes[node_count++];
}

/* Naps when nothing happens, since the control threads and the kernel need the processor too. */
static void
step(void)
{
	static unsigned int idle_steps;
	bool busy = false;

	for (unsigned int i = 0; i < node_count; i++)
		busy |= test_node_step(nodes[i]);
	idle_steps = busy ? 0 : idle_steps + 1;
	if (idle_steps % IDLE_STEPS_PER_NAP == IDLE_STEPS_PER_NAP - 1)
		usleep(50);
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
step_or_fail(uint64_t since_ns, const char *condition, const char *file, int line)
{
	step();
	if (test_now_ns() - since_ns < full_or_light(30000, 240000) * MILLISECOND)
		return;
	for (unsigned int i = 0; i < node_count; i++) {
		if (nodes[i]->worker == NULL)
			continue;
		fprintf(stderr, "Node %u:", i);
		print_node(nodes[i]);
	}
	fail_msg("%s:%d: waited in vain for %s", file, line, condition);
}

void
run_for_ms(unsigned int milliseconds)
{
	uint64_t end_ns = test_now_ns() + milliseconds * MILLISECOND;

	await(test_now_ns() >= end_ns);
}

void
linger(void)
{
	run_for_ms(full_or_light(30, 200));
}

const char *
listen_on(struct test_node *node)
{
	struct rdmsg_listener *listener = NULL;

	if (rdmsg_listen(node->worker, given_address, &listener) != 0)
		fail_msg("%s", rdmsg_last_error());
	return rdmsg_listener_address(listener);
}

struct test_link *
dial(struct test_node *node, const char *address)
{
	return test_link_dial(node, address, (struct rdmsg_conn_params){0});
}

static struct test_link *
find_peer(const struct test_link *link)
{
	struct test_link *peer = NULL;

	for (unsigned int i = 0; peer == NULL && i < node_count; i++)
		peer = test_link_find_peer(link, nodes[i]);
	return peer;
}

static void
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
connect_new_nodes(const char *keys)
{
	struct test_node *client = add_node(.spec = keys);

	return connect_to(client, listen_on(add_node(.spec = keys)));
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
assert_sentence(const char *part)
{
	const char *sentence = rdmsg_last_error();

	assert_contains(sentence, part);
	if (strchr(sentence, '\n') != NULL || sentence[strlen(sentence) - 1] != '.')
		fail_msg("\"%s\" is not one sentence", sentence);
}

static int
begin_case(void **state __rte_unused)
{
	node_count = 0;
	descriptors_before = test_open_descriptors();
	return 0;
}

/* A request may still be on its way, so winding down is repeated until all is quiet. */
static bool
wind_down(void)
{
	bool quiet = true;

	for (unsigned int i = 0; i < node_count; i++) {
		test_node_wind_down(nodes[i]);
		quiet &= test_node_is_quiet(nodes[i]);
	}
	return quiet;
}

/* No case makes a device fail, so no close may look as if one had. */
static uint64_t
false_alarms(const struct test_node *node)
{
	static const char *const names[] = {"unexpected_flushes", "post_errors", "drain_timeouts"};
	uint64_t count = node->failure.type != 0;
	const struct test_link *link;

	for (size_t i = 0; node->worker != NULL && i < RTE_DIM(names); i++) {
		if (test_node_counter(node, names[i]) != 0) {
			print_error("The counter %s is not zero\n", names[i]);
			count++;
		}
	}
	TAILQ_FOREACH(link, &node->links, in_all)
		count += link->closed.closed.reason == RDMSG_REASON_QP_ERROR;
	return count;
}

static int
audit_case(void **state __rte_unused)
{
	uint64_t alarms = 0;

	await(wind_down());
	for (unsigned int i = 0; i < node_count; i++)
		alarms += false_alarms(nodes[i]);
	test_nodes_close(nodes, node_count);
	assert_int_equal(alarms, 0);
	assert_int_equal(test_open_descriptors(), descriptors_before);
	return 0;
}

void
case_register(const char *name, CMUnitTestFunction function, const void *state)
{
	if (case_count == MAX_CASES)
		abort();
	cases[case_count++] =
		(struct CMUnitTest){name, function, begin_case, audit_case, (void *)state};
}

/* A device's libraries keep descriptors from their first use, which are no case's leak. */
static int
warm_up(void **state __rte_unused)
{
	listen_on(add_node(.spec = NULL));
	test_nodes_close(nodes, node_count);
	return 0;
}

int
main(int argc, char **argv)
{
	int failures;

	if (argc != 3) {
		fprintf(stderr, "Usage: %s SPEC ADDRESS, such as: shm test:0\n", argv[0]);
		return 2;
	}
	given_spec = argv[1];
	given_address = argv[2];
	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(EAL_MEGABYTES);
	failures = _cmocka_run_group_tests("engine", cases, case_count, warm_up, NULL);
	rte_eal_cleanup();
	return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
