/* SPDX-License-Identifier: BSD-3-Clause */
/* Races for a failed QP's cause, which are played with a key and without. */
#ifndef TEST_SIM_CAUSES_H
#define TEST_SIM_CAUSES_H

#include "sim/resume.h"

#define LATE_SENDS "srq=0,fault_send_delay=always,fault_delay=20ms"
#define FEW_RETRIES ",sim_retry_time=16ms"

/* The flush of its receives is heard first, and the abort ends the wait for the cause. */
static inline void
abort_before_the_cause_is_known(struct test_link *link, enum rdmsg_reason cause)
{
	await(test_node_counter(link->node, "flushes") > 0);
	assert_int_equal(test_node_counter(link->node, "completion_errors"), 0);
	test_link_abort(link);
	await_closed(link, cause);
	assert_int_equal(world_log_count("firmware"), 0);
}

/* The target, `b`, learns of it from an event, which waits for its control thread. */
static inline void
abort_before_its_own_refusal_is_known(struct pair pair)
{
	for (unsigned int i = 0; i < 100; i++) {
		test_node_step(pair.a->node);
		test_node_step(pair.b->node);
		world_skip(10 * RDMSG_MICROSECOND);
	}
	assert_true(test_node_counter(pair.b->node, "flushes") > 0);
	assert_int_equal(test_node_counter(pair.b->node, "async_events"), 0);
	test_link_abort(pair.b);
}

static inline void
abort_as_retries_run_out(struct pair pair)
{
	world_crash(pair.b->node, WORLD_POWER_CUT);
	queue_plain(pair.a, 1, 100);
	abort_before_the_cause_is_known(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
}

/* One poll brings the disconnect that explains the retries, and the dial that ends the wait. */
static inline void
redial_right_behind_a_disconnect(struct pair pair)
{
	sim_net_cut(pair.a->node->host, pair.b->node->host);
	queue_plain(pair.b, 1, 100);
	await(test_node_counter(pair.b->node, "retry_errors") > 0);
	pair.b->node->frozen = true;
	sim_net_heal(pair.a->node->host, pair.b->node->host);
	fail_qp(pair.a);
	run_for_ms(20);
	pair.b->node->frozen = false;
	await_resumes(pair, 1);
	assert_int_equal(pair.b->interrupted.interrupted.reason, RDMSG_REASON_DISCONNECTED);
}

#endif
