/* SPDX-License-Identifier: BSD-3-Clause */
/* The ACK timeout and the retry count that both ends' QPs get, for each timeout of the engine. */
#include <inttypes.h>

#include "engine/fixture.h"
#include "mlx5_model.h"
#include "util/option.h"

#define LONGEST_WAIT_NS (4300 * RDMSG_MILLISECOND)

struct retries {
	uint64_t wait_ns;
	unsigned int count;
};

/* Both ends must have the same. */
static struct retries
retries_of(struct pair pair)
{
	struct mlx5_model_qp_info ends[2];
	uint32_t qps[2];

	assert_int_equal(mlx5_model_list_qps(qps, 2), 2);
	for (int i = 0; i < 2; i++)
		ends[i] = mlx5_model_query_qp(qps[i]);
	assert_int_equal(ends[0].ack_timeout, ends[1].ack_timeout);
	assert_int_equal(ends[0].retries, ends[1].retries);
	test_link_abort(pair.a);
	await(pair.a->closed.type != 0 && pair.b->closed.type != 0);
	return (struct retries){UINT64_C(4096) << ends[0].ack_timeout, ends[0].retries};
}

static struct retries
retries_between(const char *dialler, const char *listener)
{
	return retries_of(connect_nodes(dialler, listener));
}

/* All fit into the timeout, and they last for as much of it as powers of two allow. */
static void
assert_spread_over(struct retries retries, uint64_t timeout_ns)
{
	assert_int_equal(retries.count, 7);
	assert_in_range(7 * retries.wait_ns, timeout_ns * 45 / 100, timeout_ns);
}

CASE(retries_are_spread_over_the_timeout)
{
	static const uint64_t seconds[] = {2, 3, 5, 10, 30, 60};

	for (size_t i = 0; i < RTE_DIM(seconds); i++) {
		const char *keys = test_format("timeout=%" PRIu64 "s", seconds[i]);

		assert_spread_over(retries_between(keys, keys), seconds[i] * RDMSG_SECOND);
	}
}

/* An end's retries carry the heartbeats that its peer waits for. */
CASE(retries_fit_the_shorter_of_two_timeouts)
{
	assert_spread_over(retries_between("timeout=1h", "timeout=5s"), 5 * RDMSG_SECOND);
	assert_spread_over(retries_between("timeout=5s", "timeout=1h"), 5 * RDMSG_SECOND);
}

CASE(retries_fit_a_connections_own_timeout)
{
	struct test_node *dialler = add_node(.spec = "timeout=5s");
	struct test_node *listener = add_node(.spec = "timeout=5s");
	const char *address = listen_on(listener);

	dialler->timeout_ms = listener->timeout_ms = 60000;
	assert_spread_over(retries_of(connect_to(dialler, address)), 60 * RDMSG_SECOND);
	listener->timeout_ms = 2048;
	assert_spread_over(retries_of(connect_to(dialler, address)), 2048 * RDMSG_MILLISECOND);
}

CASE(retries_stay_seconds_apart_under_a_very_long_timeout)
{
	assert_in_range(retries_between("timeout=24h", "timeout=24h").wait_ns, LONGEST_WAIT_NS / 2,
			LONGEST_WAIT_NS);
}

CASE(retries_obey_their_options)
{
	const char *keys = "timeout=5s,ack_timeout=2s,retries=3";
	struct retries retries = retries_between(keys, keys);

	assert_int_equal(retries.wait_ns, UINT64_C(4096) << 19);
	assert_int_equal(retries.count, 3);
}

CASE(retries_of_soft_roce_are_close_and_endless_unless_an_option_is_given)
{
	struct retries plain, fewer, timed;

	setenv("MLX5_MODEL_VENDOR", "0xffffff", 1);
	plain = retries_between("timeout=5s", "timeout=5s");
	fewer = retries_between("timeout=5s,retries=6", "timeout=5s,retries=6");
	timed = retries_between("ack_timeout=1s", "ack_timeout=1s");
	unsetenv("MLX5_MODEL_VENDOR");
	assert_int_equal(plain.count, 7);
	assert_in_range(14 * plain.wait_ns, RDMSG_SECOND, 5 * RDMSG_SECOND);
	assert_int_equal(fewer.count, 6);
	assert_int_equal(fewer.wait_ns, UINT64_C(4096) << 17);
	assert_int_equal(timed.count, 6);
}
