/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the registered cases on the device that the command line names, and audits each. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>

#include "engine/fixture.h"
#include "kit/ethernet/switch.h"
#include "kit/internals.h"
#include "kit/psk.h"
#include "kit/raw.h"

#define EAL_MEGABYTES 256
#define PORT_MEGABYTES 64 /* for the frames of a driver that needs a port */
#define IDLE_STEPS_PER_NAP 64
#define SHORTEST_NAP_US 50
#define LONGEST_NAP_US 2000u
#define LEAST_LINGER_STEPS 10
#define SMALL_AND_PATIENT \
	"max_conns=8,max_message=256k,window=64,rx_budget=256,send_budget=256," \
	"timeout=10min,connect_timeout=10min,drain_timeout=10min"

const char *given_spec, *given_address;

static unsigned int descriptors_before;
static bool has_queues, encrypts_queues, is_iwarp;
static const char *queue_cases[64];
static unsigned int queue_case_count;
static bool has_broken_qps[SCENARIO_MAX_NODES];

bool
device_is_roce(void)
{
	return strncmp(given_spec, "roce", strlen("roce")) == 0;
}

bool
device_has_queues(void)
{
	return has_queues;
}

bool
device_is_iwarp(void)
{
	return is_iwarp;
}

bool
device_encrypts_queues(void)
{
	return encrypts_queues;
}

bool
is_on_shm(const struct test_node *node)
{
	return strcmp(rdmsg_driver(node->engine), "shm") == 0;
}

void
assert_no_copies(const struct test_node *node)
{
	if (!encrypts_queues)
		assert_counter(node, "tx_copies", 0);
}

void
case_needs_queues(const char *name)
{
	if (queue_case_count == RTE_DIM(queue_cases))
		abort();
	queue_cases[queue_case_count++] = name;
}

const char *
policed(void)
{
	return has_queues ? "fault_needs_lkey=on,fault_police=abort" : "fault=none";
}

unsigned int
full_or_light(unsigned int full, unsigned int light)
{
	return getenv("RDMSG_TEST_LIGHT") != NULL ? light : full;
}

const char *
spec_with(const char *keys)
{
	return test_format("%s%s," SMALL_AND_PATIENT "%s%s", given_spec,
			   test_network_keys(given_spec, scenario_node_count),
			   keys != NULL ? "," : "", keys != NULL ? keys : "");
}

struct test_node *
add_configured_node(struct test_node_conf conf)
{
	conf.spec = spec_with(conf.spec);
	conf.seed = scenario_node_count;
	return scenario_open_node(&conf);
}

uint64_t
scenario_now_ns(void)
{
	return test_now_ns();
}

/* Naps grow for as long as no engine has work, as while a case waits for a timeout. */
static void
nap(bool is_first)
{
	static uint64_t last_busy_polls;
	static unsigned int nap_us;
	uint64_t busy_polls = 0;

	for (unsigned int i = 0; i < scenario_node_count; i++)
		if (scenario_nodes[i]->worker != NULL)
			busy_polls += test_node_counter(scenario_nodes[i], "busy_polls");
	if (is_first || busy_polls != last_busy_polls)
		nap_us = 0;
	last_busy_polls = busy_polls;
	nap_us = RTE_MIN(nap_us + SHORTEST_NAP_US, LONGEST_NAP_US);
	usleep(nap_us);
}

/* Naps when nothing happens, since the control threads and the kernel need the processor too. */
static void
step(void)
{
	static unsigned int idle_steps;
	bool busy = raw_peers_step();

	for (unsigned int i = 0; i < scenario_node_count; i++)
		busy |= test_node_step(scenario_nodes[i]);
	idle_steps = busy ? 0 : idle_steps + 1;
	if (idle_steps % IDLE_STEPS_PER_NAP == IDLE_STEPS_PER_NAP - 1)
		nap(idle_steps < IDLE_STEPS_PER_NAP);
}

void
step_or_fail(uint64_t since_ns, const char *condition, const char *file, int line)
{
	step();
	if (test_now_ns() - since_ns < full_or_light(30000, 240000) * RDMSG_MILLISECOND)
		return;
	scenario_print();
	fail_msg("%s:%d: waited in vain for %s", file, line, condition);
}

/* Time that the process spends descheduled counts little, or one step could use it all. */
void
linger_polling(bool (*poll_others)(void))
{
	const uint64_t wanted_ns = full_or_light(30, 200) * RDMSG_MILLISECOND;

	for (uint64_t spent_ns = 0; spent_ns < wanted_ns;) {
		uint64_t before_ns = test_now_ns();

		step();
		if (poll_others != NULL)
			poll_others();
		spent_ns += RTE_MIN(test_now_ns() - before_ns, wanted_ns / LEAST_LINGER_STEPS);
	}
}

void
linger(void)
{
	linger_polling(NULL);
}

struct rdmsg_listener *
listener_on(struct test_node *node, const char *address)
{
	struct rdmsg_listener *listener = NULL;

	if (rdmsg_listen(node->worker, address, &listener) != 0)
		fail_msg("%s", rdmsg_last_error());
	return listener;
}

const char *
listen_on(struct test_node *node)
{
	return rdmsg_listener_address(listener_on(node, given_address));
}

bool
is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

void
expect_broken_qps(const struct test_node *node)
{
	for (unsigned int i = 0; i < scenario_node_count; i++)
		has_broken_qps[i] |= scenario_nodes[i] == node;
}

static int
begin_case(void **state __rte_unused)
{
	scenario_node_count = 0;
	raw_peers_forget();
	memset(has_broken_qps, 0, sizeof(has_broken_qps));
	descriptors_before = test_open_descriptors();
	return 0;
}

/* Unless a case makes a device fail, no close may look as if one had. */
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

	await(scenario_wind_down());
	for (unsigned int i = 0; i < scenario_node_count; i++)
		if (!has_broken_qps[i])
			alarms += false_alarms(scenario_nodes[i]);
	raw_peers_close();
	test_nodes_close(scenario_nodes, scenario_node_count);
	assert_int_equal(alarms, 0);
	assert_int_equal(test_open_descriptors(), descriptors_before);
	return 0;
}

/* A device's libraries keep descriptors from their first use, which are no case's leak. */
static int
warm_up(void **state __rte_unused)
{
	listen_on(add_node());
	test_nodes_close(scenario_nodes, scenario_node_count);
	return 0;
}

static void
choose_cases(void)
{
	struct rdmsg *engine = rdmsg_open(spec_with(NULL));

	if (engine == NULL)
		rte_exit(EXIT_FAILURE, "%s\n", rdmsg_last_error());
	/* Encrypted, a QP carries a stream, and behaves as tcp does. */
	encrypts_queues =
		engine_device(engine)->queues != NULL && engine_device(engine)->env.encrypts;
	has_queues = engine_device(engine)->queues != NULL && !encrypts_queues;
	is_iwarp = engine_device(engine)->caps.ends_with_connection;
	/* Only an SRQ lets buffers be taken back. */
	if (engine_device(engine)->caps.max_srq_wr == 0 && has_queues)
		cases_remove("flow_idle_connections_give_their_windows_back");
	rdmsg_close(engine);
	for (unsigned int i = 0; !has_queues && i < queue_case_count; i++)
		cases_remove(queue_cases[i]);
	/* It needs an end with no key. */
	if (getenv("RDMSG_TEST_PSK") != NULL)
		cases_remove("psk_at_one_end_is_refused");
	/* It cuts one device again and again, which a connection with another soon shuns. */
	if (strchr(given_spec, '+') != NULL)
		cases_remove("resume_loses_and_repeats_no_message");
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
	if (getenv("RDMSG_TEST_PSK") != NULL)
		given_spec = test_format("%s,psk_file=%s", given_spec, test_psk_file("k"));
	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(EAL_MEGABYTES + (device_is_roce() ? PORT_MEGABYTES : 0));
	choose_cases();
	failures = cases_run("engine", warm_up, begin_case, audit_case);
	rte_eal_cleanup();
	return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
