/* SPDX-License-Identifier: BSD-3-Clause */
/* Calls from threads that EAL does not know, through queues, to workers that sleep. */
#include "engine/ends.h"

#define CALLERS 3
#define DEPTH 8
#define SINK_LENGTH 5000
#define UNSERVED (METHOD + 1)

static bool stopping;

struct job {
	struct rdmsg_call call;
	struct rdmsg_iov piece;
	uint8_t sink[SINK_LENGTH];
};

/* Pushes a sink full of the request's first letter, and sends the request back. */
static void
serve(struct end *end, const struct rdmsg_rpc_event *event)
{
	if (event->type == RDMSG_RPC_REQUEST) {
		uint8_t *bytes = test_zeroed(SINK_LENGTH);

		memset(bytes, *rte_pktmbuf_mtod(event->msg, const char *), SINK_LENGTH);
		if (rdmsg_rpc_push(end->rpc, event->request, 0, bytes, event->sink_length,
				   (uintptr_t)bytes) != 0)
			free(bytes);
		assert_int_equal(rdmsg_rpc_reply(end->rpc, event->request, 0, event->msg), 0);
	} else if (event->type == RDMSG_RPC_MOVED) {
		free((void *)(uintptr_t)event->user);
	} else {
		assert_int_not_equal(event->type, RDMSG_RPC_COMPLETED);
	}
}

static void *
run_worker(void *arg)
{
	struct end *end = arg;
	struct rdmsg_rpc_event events[4];

	while (!__atomic_load_n(&stopping, __ATOMIC_ACQUIRE)) {
		unsigned int n = rdmsg_rpc_poll(end->rpc, events, RTE_DIM(events), 0);

		for (unsigned int i = 0; i < n; i++)
			serve(end, &events[i]);
		if (n == 0)
			rdmsg_rpc_wait(end->rpc, 50);
	}
	rdmsg_worker_detach(end->node->worker);
	return NULL;
}

static void
submit(struct rdmsg_rpc_queue *queue, struct job *job, uint64_t *dice)
{
	const char text[] = {(char)('a' + test_random(dice) % 26), '\0'};
	struct rdmsg_call *call = &job->call;

	job->piece = (struct rdmsg_iov){NULL, job->sink, SINK_LENGTH};
	*call = (struct rdmsg_call){.address = server.address,
				    .request = end_text(&client, text),
				    .user = (uint8_t)text[0],
				    .sink = &job->piece,
				    .sink_count = 1,
				    .method = METHOD};
	assert_int_equal(rdmsg_rpc_queue_submit(queue, &call, 1), 1);
}

static bool
check(struct job *job)
{
	if (job->call.outcome == RDMSG_CALL_CANCELLED)
		return false;
	assert_int_equal(job->call.outcome, RDMSG_CALL_REPLIED);
	assert_text(job->call.reply, (const char[]){(char)job->call.user, '\0'});
	assert_int_equal(job->sink[0], job->call.user);
	assert_int_equal(job->sink[SINK_LENGTH - 1], job->call.user);
	return true;
}

/* Each job is freed on completion, so that a sanitizer sees any later use. */
static void *
run_caller(void *arg)
{
	struct rdmsg_rpc_queue *queue = rdmsg_rpc_queue_create(client.rpc, DEPTH);
	unsigned int left = full_or_light(600, 60), outstanding = 0, replied = 0;
	uint64_t dice = (uintptr_t)arg;
	struct job *jobs[DEPTH] = {0};

	assert_non_null(queue);
	while (left + outstanding > 0) {
		unsigned int place = test_random(&dice) % DEPTH;
		struct rdmsg_call *done;

		if (jobs[place] == NULL && left > 0) {
			jobs[place] = test_zeroed(sizeof(struct job));
			submit(queue, jobs[place], &dice);
			left--;
			outstanding++;
			continue;
		}
		if (jobs[place] != NULL && test_random(&dice) % 4 == 0)
			rdmsg_rpc_queue_cancel(queue, &jobs[place]->call);
		if (rdmsg_rpc_queue_take(queue, &done, 1, -1) == 0)
			continue;
		for (place = 0; jobs[place] == NULL || &jobs[place]->call != done;)
			assert_true(++place < DEPTH);
		replied += check(jobs[place]);
		free(jobs[place]);
		jobs[place] = NULL;
		outstanding--;
	}
	assert_true(replied > 0);
	assert_int_equal(rdmsg_rpc_queue_destroy(queue), 0);
	return NULL;
}

static bool
server_has_no_request(void)
{
	struct rdmsg_peer_info info = {.size = sizeof(info)};

	while (end_has(&server, RDMSG_RPC_REQUEST) || end_has(&server, RDMSG_RPC_MOVED) ||
	       end_has(&server, RDMSG_RPC_CANCELLED)) {
		struct rdmsg_rpc_event event = end_take(&server, server.events[0].type);

		serve(&server, &event);
	}
	assert_int_equal(rdmsg_peer_query(server.rpc, server.peer, &info), 0);
	return info.requests == 0 && test_node_counter(server.node, "rx_messages") ==
					     test_node_counter(client.node, "tx_messages");
}

CASE(threads_call_and_cancel_through_queues)
{
	pthread_t workers[2], callers[CALLERS];

	ends_connect(NULL, NULL);
	stopping = false;
	rdmsg_worker_detach(client.node->worker);
	rdmsg_worker_detach(server.node->worker);
	workers[0] = test_thread_start(run_worker, &client);
	workers[1] = test_thread_start(run_worker, &server);
	for (size_t i = 0; i < CALLERS; i++)
		callers[i] = test_thread_start(run_caller, (void *)(i + 1));
	for (size_t i = 0; i < CALLERS; i++)
		test_thread_join(callers[i]);
	__atomic_store_n(&stopping, true, __ATOMIC_RELEASE);
	test_thread_join(workers[0]);
	test_thread_join(workers[1]);
	await_ends(server_has_no_request());
	assert_counter(client.node, "calls", (uint64_t)CALLERS * full_or_light(600, 60));
	assert_counter(client.node, "conns_established", 1);
	ends_close();
}

CASE(calls_through_a_queue_wake_the_worker_and_then_their_thread)
{
	struct rdmsg_call calls[2] = {{.method = UNSERVED}, {.method = UNSERVED}}, *done;
	struct rdmsg_call *const both[] = {&calls[0], &calls[1]};
	struct rdmsg_rpc_queue *queue;
	static uint8_t sink[100];
	struct rdmsg_iov piece = {NULL, sink, sizeof(sink)};
	int fd, worker_fd;

	ends_connect(NULL, NULL);
	assert_not_made(rdmsg_rpc_queue_create(client.rpc, 0), EINVAL, "queue");
	queue = rdmsg_rpc_queue_create(client.rpc, 1);
	assert_int_equal(rdmsg_rpc_queue_take(queue, &done, 1, -1), 0);
	worker_fd = rdmsg_worker_fd(client.node->worker);
	await_ends(rdmsg_rpc_arm(client.rpc) == 0 && !is_readable(worker_fd, 0));

	calls[0].peer = client.peer;
	assert_int_equal(rdmsg_rpc_queue_submit(queue, both, 2), 1);
	assert_int_equal(rte_errno, EAGAIN);
	assert_true(is_readable(worker_fd, 0));
	assert_fails(rdmsg_rpc_arm(client.rpc), EAGAIN, "work");
	assert_fails(rdmsg_rpc_cancel(client.rpc, &calls[0]), EINVAL, "queue");
	assert_fails(rdmsg_rpc_queue_destroy(queue), EBUSY, "outstanding");
	assert_fails(rdmsg_rpc_destroy(client.rpc), EBUSY, "queues");
	fd = rdmsg_rpc_queue_arm(queue);
	assert_false(is_readable(fd, 0));
	await_ends(is_readable(fd, 0));
	assert_fails(rdmsg_rpc_queue_arm(queue), EAGAIN, "completed");
	assert_fails(rdmsg_rpc_queue_cancel(queue, &calls[0]), EALREADY, "over");
	assert_int_equal(rdmsg_rpc_queue_take(queue, &done, 1, 0), 1);
	assert_int_equal(done->error, ENOSYS);

	/* What the worker refuses comes back too, even with a cancel behind it. */
	calls[1].request = end_text(&client, "to nobody");
	calls[1].sink = &piece;
	calls[1].sink_count = 1;
	piece.mem = register_memory(client.node, piece.addr, piece.length);
	assert_int_equal(rdmsg_rpc_queue_submit(queue, &both[1], 1), 1);
	assert_fails(rdmsg_mem_deregister(piece.mem), EBUSY, "in use");
	assert_int_equal(rdmsg_rpc_queue_cancel(queue, &calls[1]), 0);
	await_ends(rdmsg_rpc_queue_take(queue, &done, 1, 0) == 1);
	assert_int_equal(calls[1].error, ESTALE);
	calls[1].address = "no such address";
	assert_int_equal(rdmsg_rpc_queue_submit(queue, &both[1], 1), 1);
	await_ends(rdmsg_rpc_queue_take(queue, &done, 1, 0) == 1);
	assert_contains(rdmsg_call_text(done), "address");
	assert_int_equal(rdmsg_mem_deregister(piece.mem), 0);
	assert_int_equal(rdmsg_rpc_queue_destroy(queue), 0);
	ends_close();
}
