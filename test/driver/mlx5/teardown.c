/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The engine's teardown when the model's NIC fails under it. After each case, the fixture finds
 * every mbuf back in its pool, and no completion taken for another QP's.
 */
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/mlx5dv.h>

#include "engine/fixture.h"
#include "kit/internals.h"
#include "mlx5_model.h"

#define VICTIM_DIALS "RDMSG_TEST_VICTIM_DIALS"
#define MAX_QPS 16

/* A connection, and its QPs at the dialling and the listening end. */
struct connection {
	struct test_link *a, *b;
	uint32_t qp_a, qp_b;
};

static void
flood(struct test_link *link)
{
	queue_messages(link, UINT64_MAX, 0, 3000);
}

static struct connection
with_qps(struct pair pair)
{
	uint32_t qps[MAX_QPS];
	unsigned int count = mlx5_model_list_qps(qps, MAX_QPS);
	struct connection conn = {pair.a, pair.b, qps[count - 2], qps[count - 1]};

	assert_int_equal(mlx5_model_query_qp(conn.qp_a).peer_qp_num, conn.qp_b);
	expect_broken_qps(pair.a->node);
	expect_broken_qps(pair.b->node);
	return conn;
}

static struct connection
flooded(struct pair pair)
{
	flood(pair.a);
	flood(pair.b);
	await(pair.a->received > 50 && pair.b->received > 50);
	return with_qps(pair);
}

/* Two busy connections between the same two workers, so that they share CQs and SRQs. */
static struct connection
beside_another(struct pair *other)
{
	struct test_node *client = add_node(.spec = "coalesce=0");
	const char *address = listen_on(add_node(.spec = "coalesce=0"));

	*other = connect_to(client, address);
	flooded(*other);
	return flooded(connect_to(client, address));
}

static void
expect_to_finish(struct pair pair)
{
	pair.a->traffic.count = pair.b->traffic.count = 100;
	finish_both(pair);
}

static void
expect_only_it_to_fail(struct connection conn, enum rdmsg_reason reason, struct pair other)
{
	await_closed(conn.a, reason);
	await(conn.b->closed.type != 0);
	assert_int_not_equal(conn.b->closed.closed.reason, RDMSG_REASON_FINISHED);
	expect_to_finish(other);
	assert_int_equal(test_node_counter(conn.a->node, "drain_timeouts"), 0);
	assert_int_equal(test_node_counter(conn.b->node, "drain_timeouts"), 0);
}

CASE(a_send_fails_in_a_burst)
{
	struct pair other;
	struct connection conn = beside_another(&other);

	mlx5_model_fail_send(conn.qp_a, 5, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR);
	expect_only_it_to_fail(conn, RDMSG_REASON_QP_ERROR, other);
	assert_int_equal(test_node_counter(conn.a->node, "completion_errors"), 1);
}

CASE(retries_run_out_in_a_burst)
{
	struct pair other;
	struct connection conn = beside_another(&other);

	mlx5_model_fail_send(conn.qp_a, 5, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
	expect_only_it_to_fail(conn, RDMSG_REASON_RETRY_EXCEEDED, other);
	assert_int_equal(test_node_counter(conn.a->node, "retry_errors"), 1);
}

CASE(a_receive_fails_in_a_burst)
{
	struct pair other;
	struct connection conn = beside_another(&other);

	mlx5_model_fail_receive(conn.qp_a, 5, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
	expect_only_it_to_fail(conn, RDMSG_REASON_QP_ERROR, other);
	assert_int_equal(test_node_counter(conn.a->node, "completion_errors"), 1);
}

/* The peer's disconnect is its consequence, and must not hide it. */
CASE(a_receive_fails_and_the_peer_notices_first)
{
	struct connection conn = with_qps(connect_new_nodes("coalesce=0"));

	conn.a->node->frozen = true;
	mlx5_model_fail_receive(conn.qp_a, 0, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
	queue_messages(conn.b, 1, 100, 100);
	await_closed(conn.b, RDMSG_REASON_QP_ERROR);
	linger();
	conn.a->node->frozen = false;
	await_closed(conn.a, RDMSG_REASON_QP_ERROR);
}

CASE(a_qp_dies)
{
	struct pair other;
	struct connection conn = beside_another(&other);

	mlx5_model_raise(conn.qp_a, IBV_EVENT_QP_FATAL);
	expect_only_it_to_fail(conn, RDMSG_REASON_QP_ERROR, other);
}

static void
the_worker_fails(void **state)
{
	struct pair other;
	struct connection conn = beside_another(&other);

	mlx5_model_raise(conn.qp_a, *(const enum ibv_event_type *)*state);
	await(conn.a->node->failure.type != 0);
	await(conn.a->closed.type != 0 && other.a->closed.type != 0);
	await(conn.b->closed.type != 0 && other.b->closed.type != 0);
	assert_int_equal(conn.b->node->failure.type, 0);
}

static const enum ibv_event_type device_fatal = IBV_EVENT_DEVICE_FATAL, cq_error = IBV_EVENT_CQ_ERR;
CASE_WITH(the_device_dies, the_worker_fails, &device_fatal)
CASE_WITH(a_cq_dies, the_worker_fails, &cq_error)

CASE(the_port_goes_down_and_comes_back)
{
	struct test_node *client = add_node(.spec = NULL);
	const char *address = listen_on(add_node(.spec = NULL));
	struct connection conn = flooded(connect_to(client, address));
	struct connection idle = with_qps(connect_to(client, address));

	mlx5_model_raise(conn.qp_a, IBV_EVENT_PORT_ERR);
	await(conn.a->closed.type != 0 && conn.b->closed.type != 0);
	assert_true(conn.a->closed.closed.reason == RDMSG_REASON_RETRY_EXCEEDED ||
		    conn.b->closed.closed.reason == RDMSG_REASON_RETRY_EXCEEDED);
	mlx5_model_raise(idle.qp_a, IBV_EVENT_PORT_ACTIVE);
	exchange(connect_to(client, address));
}

CASE(a_qp_is_kept_until_it_has_flushed)
{
	struct connection conn = flooded(connect_new_nodes(NULL));
	struct test_node *node = conn.a->node;

	mlx5_model_hold_flush(conn.qp_a, true);
	test_link_abort(conn.a);
	await_closed(conn.b, RDMSG_REASON_DISCONNECTED);
	linger();
	assert_int_equal(test_node_counter(node, "qps"), 1);
	assert_int_equal(conn.a->closed.type, 0);
	mlx5_model_hold_flush(conn.qp_a, false);
	await_closed(conn.a, RDMSG_REASON_ABORTED);
}

CASE(a_qp_on_an_srq_is_kept_until_its_last_wqe)
{
	struct connection conn = flooded(connect_new_nodes("srq=on"));
	struct test_node *node = conn.a->node;

	mlx5_model_hold_last_wqe(conn.qp_a, true);
	test_link_abort(conn.a);
	await(test_node_counter(node, "flushes") > 0 && test_node_counter(node, "tx_mbufs") == 0);
	linger();
	assert_int_equal(test_node_counter(node, "qps"), 1);
	mlx5_model_hold_last_wqe(conn.qp_a, false);
	await_closed(conn.a, RDMSG_REASON_ABORTED);
	assert_int_equal(test_node_counter(node, "last_wqe_events"), 1);
}

CASE(a_qp_that_never_flushes_is_given_up)
{
	struct connection conn = flooded(connect_new_nodes("drain_timeout=20ms"));

	mlx5_model_hold_flush(conn.qp_a, true);
	test_link_abort(conn.a);
	await_closed(conn.a, RDMSG_REASON_ABORTED);
	assert_int_equal(test_node_counter(conn.a->node, "drain_timeouts"), 1);
}

/* A QP that misbehaves, and what it does between the engine's last poll and its destruction. */
static struct {
	struct connection conn;
	bool refuses_to_fail;
	void (*last_act)(const struct connection *conn);
} doomed;

int __real_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int __wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int __real_ibv_destroy_qp(struct ibv_qp *qp);
int __wrap_ibv_destroy_qp(struct ibv_qp *qp);

int
__wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (doomed.refuses_to_fail && qp->qp_num == doomed.conn.qp_a)
		return EIO;
	return __real_ibv_modify_qp(qp, attr, mask);
}

int
__wrap_ibv_destroy_qp(struct ibv_qp *qp)
{
	if (doomed.last_act != NULL && qp->qp_num == doomed.conn.qp_a) {
		mlx5_model_pause();
		doomed.last_act(&doomed.conn);
		while (mlx5_model_step())
			;
		mlx5_model_resume();
		memset(&doomed, 0, sizeof(doomed));
	}
	return __real_ibv_destroy_qp(qp);
}

static void
flush_at_last(const struct connection *conn)
{
	mlx5_model_hold_flush(conn->qp_a, false);
}

static void
receive_at_last(const struct connection *conn)
{
	struct rte_mbuf *msg = test_link_make(conn->b, 0, 100, TEST_SHAPE_PLAIN);

	assert_int_equal(test_link_send(conn->b, &msg, 1), 1);
}

static void
expect_the_worker_to_go_on(struct test_node *node, const char *address, uint64_t stale)
{
	exchange(connect_to(node, address));
	assert_int_equal(node->failure.type, 0);
	assert_int_equal(test_node_counter(node, "bad_completions"), 0);
	assert_int_equal(test_node_counter(node, "stale_completions"), stale);
}

CASE(a_qp_flushes_as_it_is_destroyed)
{
	struct test_node *client = add_node(.spec = "drain_timeout=20ms");
	const char *address = listen_on(add_node(.spec = NULL));
	struct connection conn = flooded(connect_to(client, address));

	doomed.conn = conn;
	doomed.last_act = flush_at_last;
	mlx5_model_hold_flush(conn.qp_a, true);
	test_link_abort(conn.a);
	await_closed(conn.a, RDMSG_REASON_ABORTED);
	assert_null(doomed.last_act);
	expect_the_worker_to_go_on(client, address, 0);
}

CASE(a_qp_takes_an_srq_buffer_as_it_is_destroyed)
{
	struct test_node *client = add_node(.spec = "srq=on");
	const char *address = listen_on(add_node(.spec = NULL));
	struct connection conn = with_qps(connect_to(client, address));

	doomed.conn = conn;
	doomed.refuses_to_fail = true;
	doomed.last_act = receive_at_last;
	client->device_may_fail = true;
	conn.b->node->frozen = true;
	test_link_abort(conn.a);
	await_closed(conn.a, RDMSG_REASON_ABORTED);
	conn.b->node->frozen = false;
	expect_the_worker_to_go_on(client, address, 1);
}

/* The worker's QPs are destroyed at once, and hardware leaves their CQEs where they are. */
CASE(a_worker_is_destroyed_with_cqes_unread)
{
	struct pair other;
	struct connection conn = beside_another(&other);

	conn.a->node->frozen = true;
	linger();
	test_node_destroy_worker(conn.a->node);
	await(conn.b->closed.type != 0 && other.b->closed.type != 0);
}

CASE(a_qp_number_comes_back_on_busy_cqs)
{
	struct test_node *client = add_node(.spec = "coalesce=0");
	const char *address = listen_on(add_node(.spec = "coalesce=0"));
	struct pair steady = connect_to(client, address);
	uint32_t first = 0;

	flooded(steady);
	for (int round = 0; round < 10; round++) {
		struct connection brief = flooded(connect_to(client, address));

		first = round == 0 ? brief.qp_a : first;
		assert_int_equal(brief.qp_a, first);
		test_link_abort(round % 2 == 0 ? brief.a : brief.b);
		await(brief.a->closed.type != 0 && brief.b->closed.type != 0);
	}
	expect_to_finish(steady);
}

static void
flood_until_killed(void **state __rte_unused)
{
	struct test_link *link = dial(add_node(.spec = NULL), getenv(VICTIM_DIALS));

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	flood(link);
	await(link->closed.type != 0);
	fail_msg("The victim's connection closed before it was killed");
}

/* Only the copy of this program that the next case starts has this one. */
RTE_INIT(register_victim)
{
	if (getenv(VICTIM_DIALS) == NULL)
		return;
	case_register("victim", flood_until_killed, NULL);
	setenv("RDMSG_TEST_FILTER", "victim", 1);
}

CASE(the_peer_is_killed)
{
	const char *const words[] = {"victim", given_spec, given_address, NULL};
	struct test_node *node = add_node(.spec = NULL);
	const char *address = listen_on(node);
	struct test_link *link;
	pid_t victim;

	expect_broken_qps(node);
	setenv(VICTIM_DIALS, address, 1);
	assert_int_equal(
		posix_spawn(&victim, "/proc/self/exe", NULL, NULL, (char *const *)words, environ),
		0);
	unsetenv(VICTIM_DIALS);
	await((link = TAILQ_FIRST(&node->links)) != NULL);
	flood(link);
	await(link->received > 200 && link->sent > 200);
	kill(victim, SIGKILL);
	assert_int_equal(waitpid(victim, NULL, 0), victim);
	await(link->closed.type != 0);
	assert_true(link->closed.closed.reason == RDMSG_REASON_DISCONNECTED ||
		    link->closed.closed.reason == RDMSG_REASON_RETRY_EXCEEDED);
	exchange(connect_to(add_node(.spec = NULL), address));
}
