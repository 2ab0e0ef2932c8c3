/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the shm driver's own cases, and supplies their fixture. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include <rte_eal.h>

#include "fixture.h"
#include "msg/core/conn.h"

#define STEP_NS (20 * RDMSG_MICROSECOND)
#define PATIENCE_NS (20 * RDMSG_SECOND)

static struct rlimit descriptor_limit;
static char *log_text;
static size_t log_size, log_seen;

uint64_t
scenario_now_ns(void)
{
	return test_now_ns();
}

struct test_node *
add_configured_node(struct test_node_conf conf)
{
	static const struct rdmsg_env env = {sizeof(env), RDMSG_ENV_MANUAL_CONTROL,
					     test_clock_read};
	char spec[256];

	/* The clock may jump, and another process has its own. */
	snprintf(spec, sizeof(spec), "shm,timeout=3600s,connect_timeout=3600s,max_message=%u%s%s",
		 LONGEST, conf.spec != NULL ? "," : "", conf.spec != NULL ? conf.spec : "");
	conf.spec = spec;
	conf.env = &env;
	conf.seed = scenario_node_count;
	conf.strict_pools = true;
	return scenario_open_node(&conf);
}

const char *
listen_on(struct test_node *node)
{
	struct rdmsg_listener *listener;

	assert_int_equal(rdmsg_listen(node->worker, "test:0", &listener), 0);
	return rdmsg_listener_address(listener);
}

void
step_node(struct test_node *node)
{
	if (!node->frozen)
		rdmsg_control_step(node->engine);
	test_node_step(node);
}

static void
step_all(void)
{
	test_clock_ns += STEP_NS;
	for (unsigned int i = 0; i < scenario_node_count; i++)
		step_node(scenario_nodes[i]);
}

void
step_or_fail(uint64_t since_ns, const char *condition, const char *file, int line)
{
	if (test_now_ns() - since_ns > PATIENCE_NS) {
		scenario_print();
		fail_msg("%s:%d: waited in vain for %s", file, line, condition);
	}
	step_all();
}

void
run_a_while(void)
{
	for (unsigned int i = 0; i < 200; i++)
		step_all();
}

struct shm_path *
shm_of(const struct test_link *link)
{
	return shm_path_of(conn_of(link)->path);
}

uint64_t
counted(const struct test_link *link, const char *name)
{
	return test_node_counter(link->node, name);
}

void
send_one(struct test_link *link, uint32_t length)
{
	send_at_once(link, 1, length, TEST_SHAPE_PLAIN);
}

bool
carry(struct pair pair, uint32_t length)
{
	uint64_t before = counted(pair.b, "shm_borrowed");

	send_one(pair.a, length);
	await(all_taken(pair.a, pair.b) && query(pair.a).tx_mbufs == 0);
	return counted(pair.b, "shm_borrowed") != before;
}

struct test_node *
add_lender(const char *keys)
{
	return add_node(.spec = keys, .shared_source = true, .source_room = SHARE_ROOM,
			.source_mbufs = SHARE_SIZE / SHARE_ROOM);
}

bool
is_lent_once_offered(struct pair pair)
{
	assert_false(carry(pair, 4 * KIB));
	await(shm_of(pair.b)->link->offers_seen == shm_of(pair.a)->lend.offer_count);
	return carry(pair, 4 * KIB);
}

struct pair
connect_lender(const char *lender_keys, const char *borrower_keys)
{
	struct test_node *lender = add_lender(lender_keys);
	struct pair pair = connect_to(lender, listen_on(add_node(.spec = borrower_keys)));

	assert_true(is_lent_once_offered(pair));
	return pair;
}

void
await_arena(struct pair pair)
{
	for (int i = 0; shm_of(pair.a)->slots.arena == NULL; i++) {
		assert_true(i < 3);
		carry(pair, SHM_MIN_IN_PLACE);
		run_a_while();
	}
}

void
forge(struct shm_writer *writer, unsigned int kind, uint32_t length, const void *payload,
      size_t size)
{
	uint32_t span = shm_span(RTE_MIN(length, writer->max_payload));

	memcpy(shm_writer_payload(writer), payload, size);
	shm_draft_publish(shm_writer_draft(writer, kind, length, writer->head + span));
}

void
assert_logged(const char *part)
{
	fflush(rte_log_get_stream());
	assert_contains(log_text + log_seen, part);
	log_seen = log_size;
}

void
assert_zeros(const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (((const uint8_t *)bytes)[i] != 0)
			fail_msg("Byte %zu is not 0", i);
}

unsigned int
count_mappings(const char *text)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned int count = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps) != NULL)
		count += strstr(line, text) != NULL;
	fclose(maps);
	return count;
}

uint8_t *
find_mapping(const char *name, const char *rights)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	void *start = NULL;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps) != NULL) {
		if (strstr(line, name) == NULL || strstr(line, rights) == NULL)
			continue;
		assert_null(start);
		assert_int_equal(sscanf(line, "%p", &start), 1);
	}
	fclose(maps);
	assert_non_null(start);
	return start;
}

void
leave_descriptors(unsigned int spare)
{
	struct rlimit limit = descriptor_limit;
	int fd = 0;

	for (; fcntl(fd, F_GETFD) >= 0 || spare-- > 0; fd++)
		continue;
	limit.rlim_cur = fd;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static int
begin(void **state __rte_unused)
{
	fflush(rte_log_get_stream());
	log_seen = log_size;
	scenario_node_count = 0;
	return 0;
}

static int
audit(void **state __rte_unused)
{
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &descriptor_limit), 0);
	await(scenario_wind_down());
	test_nodes_close(scenario_nodes, scenario_node_count);
	assert_int_equal(count_mappings("memfd:rdmsg-"), 0);
	return 0;
}

int
main(int argc, char **argv)
{
	int failed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	getrlimit(RLIMIT_NOFILE, &descriptor_limit);
	descriptor_limit.rlim_cur = descriptor_limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptor_limit);
	test_eal_init(256);
	if (argc == 2)
		lend_until_killed(argv[1]);
	if (argc == 3)
		give_until_killed(argv[1]);
	rte_openlog_stream(open_memstream(&log_text, &log_size));
	failed = cases_run("shm", NULL, begin, audit);
	rte_eal_cleanup();
	return failed != 0;
}
