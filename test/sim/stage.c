/* SPDX-License-Identifier: BSD-3-Clause */
/* The stage: its subject, and the watch on its bystander. */

#include "sim/stage.h"

#define SERVICE 7000
#define ROUND_NS (5 * RDMSG_MILLISECOND)
#define PATIENCE_MS 10
#define SOURCE_MBUFS 512

struct test_node *subject;
const char *subject_address;
struct pair bystander;

const char *const error_statuses[] = {
	[RDMSG_WC_LOCAL_LENGTH] = "local_length",
	[RDMSG_WC_LOCAL_PROTECTION] = "local_protection",
	[RDMSG_WC_REMOTE_ACCESS] = "remote_access",
	[RDMSG_WC_REMOTE_INVALID] = "remote_invalid",
	[RDMSG_WC_RETRY_EXCEEDED] = "retry_exceeded",
	[RDMSG_WC_RNR_EXCEEDED] = "rnr_exceeded",
	[RDMSG_WC_BAD_RESPONSE] = "bad_response",
	[RDMSG_WC_OTHER] = "other",
};

static uint64_t round_start_ns;

static bool
round_is_over(void)
{
	return all_taken(bystander.a, bystander.b) && all_taken(bystander.b, bystander.a);
}

static void
watch_bystander(void *arg __rte_unused)
{
	if (subject->frozen) {
		round_start_ns = scenario_now_ns();
	} else if (!round_is_over()) {
		if (ms_since(round_start_ns) > PATIENCE_MS)
			fail_msg("The bystander has not moved for %d ms", PATIENCE_MS);
	} else if (scenario_now_ns() - round_start_ns >= ROUND_NS) {
		round_start_ns = scenario_now_ns();
		queue_plain(bystander.a, 1, 300);
		queue_plain(bystander.b, 1, 300);
	}
}

static struct test_node *
add_stage_node(const char *first_keys, const char *keys)
{
	const char *spec = test_format(
		"%stimeout=%dms,connect_timeout=%dms,drain_timeout=%dms,sim_retry_time=%dms,"
		"tx_cap=32%s%s",
		first_keys, TIMEOUT_MS, CONNECT_TIMEOUT_MS, DRAIN_TIMEOUT_MS, RETRY_MS,
		keys != NULL ? "," : "", keys != NULL ? keys : "");

	return add_node(.spec = spec, .source_mbufs = SOURCE_MBUFS);
}

struct test_node *
add_peer(const char *keys)
{
	return add_stage_node("", keys);
}

static void
add_subject(const char *keys)
{
	subject = add_stage_node("fault_seed=1,", keys);
	subject_address = world_listen(subject, SERVICE, 0);
}

static void
add_bystander(const char *address)
{
	bystander = connect_to(add_peer(NULL), address);
	round_start_ns = scenario_now_ns();
	world_watch(watch_bystander, NULL);
}

void
stage_open(const char *keys)
{
	char address[RDMSG_ADDRESS_SIZE];

	add_subject(keys);
	sim_address((struct sim_place){subject->host, 1}, SERVICE, address);
	add_bystander(address);
}

void
stage_open_apart(const char *keys)
{
	add_subject(keys);
	add_bystander(listen_on(add_peer(NULL)));
}

void
stage_close(void)
{
	uint64_t received = bystander.a->received;

	await(bystander.a->received > received && round_is_over());
	world_watch(NULL, NULL);
	exchange(bystander);
	finish_both(bystander);
	/* Destroying the worker would hide a receive buffer that it had lost track of. */
	if (subject->worker != NULL)
		assert_int_equal(rc_group_of(subject->worker->group)->stock.free_count +
					 counted("rx_posted"),
				 rc_group_of(subject->worker->group)->stock.slot_count);
}

void
stage_await_lull(void)
{
	await(round_is_over() && ms_since(round_start_ns) == 2);
}

struct pair
connect_peer(const char *keys)
{
	return connect_to(subject, listen_on(add_peer(keys)));
}

struct pair
accept_peer(void)
{
	struct pair pair = connect_to(add_peer(NULL), subject_address);

	exchange(pair);
	run_for_ms(200);
	return pair;
}

void
load(struct pair pair)
{
	uint64_t a = pair.a->received, b = pair.b->received;

	queue_messages(pair.a, ENDLESS, 0, 5000);
	queue_messages(pair.b, ENDLESS, 0, 5000);
	await(pair.a->received > a + 50 && pair.b->received > b + 50);
}

void
unload_and_finish(struct pair pair)
{
	pair.a->traffic.count = pair.b->traffic.count = 0;
	finish_both(pair);
}

void
set_faults(const char *options)
{
	if (fault_set(subject->engine->regions.devs[0], options) != 0)
		fail_msg("%s", rdmsg_last_error());
}

void
afflict(const struct test_link *link, const char *fault)
{
	set_faults(test_format("fault_qp=%u,fault_%s", rc_of(link)->qp.number, fault));
}

uint64_t
counted(const char *counter)
{
	return test_node_counter(subject, counter);
}

uint64_t
struck(enum fault_kind kind)
{
	return fault_struck(subject->engine->regions.devs[0], kind);
}
