/* SPDX-License-Identifier: BSD-3-Clause */
/* Engines in the places where iWARP differs from InfiniBand, on siw. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <signal.h>

#include <infiniband/verbs.h>

#include "engine/bulk.h"
#include "kit/psk.h"
#include "kit/raw.h"

/* The case's script has made this address swallow all that is sent to it. */
#define BLACK_HOLE "198.18.0.99:7400"
#define DIALS 6

/* glibc would load it to end a dial's thread, and abort the process if it could not. */
CASE(the_unwinder_is_loaded_before_the_first_dial)
{
	assert_non_null(dlopen(LIBGCC_S_SO, RTLD_NOW | RTLD_NOLOAD));
}

static unsigned int rights_given;
static struct ibv_context *last_context;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
__typeof__(ibv_reg_mr_iova2) __real_ibv_reg_mr_iova2, __wrap_ibv_reg_mr_iova2;

struct ibv_mr *
__wrap_ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			unsigned int access)
{
	rights_given |= access;
	last_context = pd->context;
	return __real_ibv_reg_mr_iova2(pd, addr, length, iova, access);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static bool
opens_to_peers(const char *keys, unsigned int flags)
{
	rights_given = 0;
	area_register(area_make(AREA_MALLOC, KIB), add_node(.spec = keys), flags);
	return rights_given & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
}

BULK_CASE(peers_get_rights_only_to_where_a_read_can_land)
{
	assert_true(opens_to_peers(NULL, 0));
	assert_false(opens_to_peers(NULL, RDMSG_MEM_READ_ONLY));
	assert_false(opens_to_peers(test_format("psk_file=%s", test_psk_file("k")), 0));
}

static __typeof__(ibv_post_send) *real_post_send;
static unsigned int resets;

/* siw does this if a reset comes within the post, which is too brief to aim at. */
static int
post_into_a_reset(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	resets++;
	raise(SIGPIPE);
	return real_post_send(qp, wr, bad);
}

CASE(a_reset_does_not_kill_the_process)
{
	struct pair pair = connect_new_nodes(NULL);
	sigset_t blocked;

	signal(SIGPIPE, SIG_DFL);
	real_post_send = last_context->ops.post_send;
	last_context->ops.post_send = post_into_a_reset;
	exchange(pair);
	assert_true(resets > 0);
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	assert_false(sigismember(&blocked, SIGPIPE));
}

/* Heartbeats take no credit, and there are only four buffers for them. */
CASE(a_worker_that_is_not_polled_keeps_its_connection)
{
	struct pair pair = connect_new_nodes("keepalive=10ms");

	exchange(pair);
	pair.b->node->frozen = true;
	queue_messages(pair.a, 1000, 0, 100);
	run_for_ms(2000);
	pair.b->node->frozen = false;
	finish_both(pair);
}

/* In siw, rdma_connect() returns only when TCP has given up. */
CASE(a_dial_that_gets_no_answer_holds_up_nothing)
{
	struct pair pair = connect_new_nodes(NULL);
	struct test_link *links[DIALS];

	for (unsigned int i = 0; i < DIALS; i++)
		links[i] = dial(pair.a->node, BLACK_HOLE);
	await(test_threads_named("rdmsg-dial") == DIALS);
	exchange(redial(pair));
	for (unsigned int i = 1; i < DIALS; i++) {
		test_link_abort(links[i]);
		await_closed(links[i], RDMSG_REASON_ABORTED);
	}
	await(test_threads_named("rdmsg-dial") == 1);
	test_node_destroy_worker(pair.a->node);
	test_node_close_engine(pair.a->node);
}

/* The kernel keeps such a dial for ten seconds, and then the listener could no longer accept. */
CASE(a_dial_can_end_before_its_answer)
{
	struct test_node *client = add_node(), *server = add_node();
	const char *address = listen_on(server);
	struct test_link *early, *later, *asked[2];

	server->undecided = true;
	early = dial(client, address);
	asked[0] = await_request(early);
	later = dial(client, address);
	asked[1] = await_request(later);
	test_link_abort(early);
	await_closed(early, RDMSG_REASON_ABORTED);
	assert_int_equal(test_link_accept(asked[1], NULL, 0), 0);
	await(later->connected.type != 0 && asked[1]->connected.type != 0);

	/* Its QP outlives its worker too. */
	test_node_destroy_worker(client);
	assert_int_equal(test_link_accept(asked[0], NULL, 0), 0);
	await(asked[0]->closed.type != 0);
	assert_int_equal(asked[0]->connected.type, 0);
}

/* siw can lose a reject's data to the close behind it, and a key's handshake is made of rejects. */
CASE(a_piece_of_a_handshake_is_sent_again_if_its_answer_is_lost)
{
	static struct rdmsg_dev_env env;
	struct test_node *node = add_node(.spec = test_format("psk_file=%s", test_psk_file("k")));
	struct raw_peer *listener;

	env = rdmsg_dev_env_real();
	listener = raw_open_device(given_spec, &env);
	listener->rejects = true;
	listener->answer_length = 0;
	await_closed(dial(node, raw_listen_on(listener, given_address)), RDMSG_REASON_NO_LISTENER);
	assert_in_range(listener->conn_count, 2, RAW_MAX_CONNS);
}

BULK_CASE(a_dead_key_is_not_tried_at_every_resume)
{
	struct pair first = connect_new_nodes("resume=on");
	struct bulk bulk = bulk_over(first, KIB);
	struct rdmsg_iov piece = area_piece(bulk.local, 0, KIB);

	expect_broken_qps(bulk.b->node);
	assert_int_equal(rdmsg_mem_revoke(bulk.remote->mem, &bulk.key), 0);
	for (enum direction way = READ; way <= WRITE; way++) {
		struct pair pair = redial(first);

		assert_int_equal(try_op(pair.a, way, &bulk.key, 0, &piece, 1), 0);
		await(pair.a->closed.type != 0 || pair.a->resumes > 3);
		assert_int_equal(pair.a->closed.closed.reason, RDMSG_REASON_ACCESS_DENIED);
		assert_int_equal(ops_with_status(pair.a, EACCES), 1);
	}
}

/* Each has two queues of a page, so without padding one would be at the offset that libsiw refuses.
 */
CASE(many_short_queues_can_be_made)
{
	struct pair pairs[72];

	connect_many(pairs, RTE_DIM(pairs), "max_conns=72,window=2,min_window=2,send_queue=4");
	exchange(pairs[RTE_DIM(pairs) - 1]);
}
