/* SPDX-License-Identifier: BSD-3-Clause */
/* The options: when a fault strikes, what the seed and the profiles decide, and what is refused. */
#include <errno.h>
#include <stdio.h>

#include "cases.h"
#include "kit/spec.h"

static uint64_t clock_ns;

static uint64_t
read_clock(void *arg __rte_unused)
{
	return clock_ns;
}

static int
try_open(struct host *host, const char *text)
{
	struct rdmsg_dev_env env = rdmsg_dev_env_real();
	int rc = test_spec_parse(&host->spec, text, NULL, NULL);

	env.now_ns = read_clock;
	if (rc == 0)
		rc = rdmsg_spec_open(&host->spec, &env, &host->dev);
	if (rc < 0)
		rdmsg_spec_free(&host->spec);
	return rc;
}

static void
close_device(struct host *host)
{
	host->dev->ops->close(host->dev);
	host->dev = NULL;
	rdmsg_spec_free(&host->spec);
}

/* A bit for each of 64 registrations that failed, which are a millisecond apart. */
static uint64_t
failures_with(const char *keys)
{
	uint64_t failures = 0;
	struct rdmsg_mr *mr;
	char text[128];

	snprintf(text, sizeof(text), "sim,%s", keys);
	assert_ok(try_open(&client, text));
	for (unsigned int i = 0; i < 64; i++, clock_ns += RDMSG_MILLISECOND) {
		if (client.dev->ops->mr_register(client.dev, text, 1, 0, &mr) < 0)
			failures |= UINT64_C(1) << i;
		else
			assert_ok(client.dev->ops->mr_deregister(client.dev, mr));
	}
	assert_int_equal(fault_struck(client.dev, FAULT_SETUP), __builtin_popcountll(failures));
	close_device(&client);
	return failures;
}

CASE(exact_rules_strike_exactly)
{
	assert_int_equal(failures_with("fault_setup=never"), 0);
	assert_int_equal(failures_with("fault_setup=off"), 0);
	assert_int_equal(failures_with("fault_setup=0%"), 0);
	assert_int_equal(failures_with("fault_setup=always"), UINT64_MAX);
	assert_int_equal(failures_with("Fault-Setup = On"), UINT64_MAX);
	assert_int_equal(failures_with("fault_setup=100%"), UINT64_MAX);
	assert_int_equal(failures_with("fault_setup=@3"), 4);
	assert_int_equal(failures_with("fault_setup=@3+"), UINT64_MAX << 2);
	assert_int_equal(failures_with("fault_setup=each:4"), 0x8888888888888888);
}

CASE(rates_and_times_replay_from_the_seed)
{
	uint64_t quarter = failures_with("fault_setup=1/4,fault_seed=7");

	assert_in_range(__builtin_popcountll(quarter), 8, 24);
	assert_int_equal(failures_with("fault_setup=25.0%,fault_seed=7"), quarter);
	assert_int_not_equal(failures_with("fault_setup=1/4,fault_seed=8"), quarter);
	assert_in_range(__builtin_popcountll(failures_with("fault_setup=8ms")), 6, 10);
}

CASE(nonsense_is_refused_by_name)
{
	static const char *const wrong[] = {"",	 "5",  "1",	"101%",	  "%",	"2/1",	    "1/0",
					    "@", "@0", "each:", "each:0", "0s", "sometimes"};
	char text[64];

	for (unsigned int i = 0; i < RTE_DIM(wrong); i++) {
		snprintf(text, sizeof(text), "sim,fault_cut=%s", wrong[i]);
		assert_int_equal(try_open(&client, text), -EINVAL);
		assert_contains(rdmsg_error_text(), "fault_cut");
	}
	assert_ok(try_open(&client, "sim,fault=none"));
	assert_int_equal(fault_set(client.dev, "fault_max_sge=1"), -EINVAL);
	assert_int_equal(fault_set(client.dev, "fault_gremlins=always"), -EINVAL);
	close_device(&client);
}

CASE(a_device_is_wrapped_only_if_asked_and_options_beat_the_profile)
{
	const struct rdmsg_dev_caps *caps;

	assert_ok(try_open(&server, "sim"));
	assert_ok(try_open(&client,
			   "sim,sim_lkey=off,fault_max_sge=2,fault=minimal,fault_needs_lkey=off"));
	caps = &client.dev->caps;
	assert_ptr_not_equal(client.dev->ops, server.dev->ops);
	assert_int_equal(caps->max_sge, 2);
	assert_int_equal(caps->max_inline + caps->max_srq_wr, 0);
	assert_int_equal(caps->max_cqe, 4096);
	assert_int_equal(caps->max_qps, server.dev->caps.max_qps);
	assert_false(caps->needs_lkey || caps->last_wqe_event || caps->flushes_receives);
	close_device(&client);
	close_device(&server);
}

CASE(the_memlock_limit_names_the_bytes_needed)
{
	static char memory[3000];
	struct rdmsg_mr *first, *second;
	const struct rdmsg_dev_ops *ops;

	assert_ok(try_open(&client, "sim,fault_memlock=4k"));
	ops = client.dev->ops;
	assert_ok(ops->mr_register(client.dev, memory, sizeof(memory), 0, &first));
	assert_int_equal(ops->mr_register(client.dev, memory, sizeof(memory), 0, &second), -ENOMEM);
	assert_contains(rdmsg_error_text(), "6000");
	assert_ok(ops->mr_deregister(client.dev, first));
	assert_ok(ops->mr_register(client.dev, memory, sizeof(memory), 0, &second));
	fault_fire(client.dev, FAULT_DESTROY, 0);
	assert_int_equal(ops->mr_deregister(client.dev, second), -EIO);
	close_device(&client);
}
