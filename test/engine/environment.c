/* SPDX-License-Identifier: BSD-3-Clause */
/* What the process around an engine does to it: forks, execs, and runs out of descriptors. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/fixture.h"
#include "kit/pool.h"

#define MESSAGES_PER_STAGE 50

struct child {
	pid_t pid;
	int gate; /* closing it lets the child exec */
	int output;
};

/* The child shares every page and descriptor until its gate closes, and then lists what it has. */
static struct child
fork_child(void)
{
	int gate[2], output[2];
	pid_t pid;
	char byte;

	assert_int_equal(pipe2(gate, O_CLOEXEC), 0);
	assert_int_equal(pipe2(output, O_CLOEXEC), 0);
	pid = fork();
	assert_true(pid >= 0);
	if (pid == 0) {
		close(gate[1]);
		if (read(gate[0], &byte, 1) == 0 && dup2(output[1], STDOUT_FILENO) >= 0)
			execl("/bin/ls", "ls", "/proc/self/fd", NULL);
		_exit(1);
	}
	close(gate[0]);
	close(output[1]);
	return (struct child){pid, gate[1], output[0]};
}

/* Returns how many descriptors the child had after its exec. */
static unsigned int
end_child(struct child child)
{
	unsigned int lines = 0;
	int status = -1;
	char byte;

	close(child.gate);
	await(waitpid(child.pid, &status, WNOHANG) == child.pid);
	assert_int_equal(status, 0);
	while (read(child.output, &byte, 1) == 1)
		lines += byte == '\n';
	close(child.output);
	return lines;
}

static void
await_progress(struct pair pair)
{
	uint64_t a = pair.a->received, b = pair.b->received;

	await(pair.a->received > a + MESSAGES_PER_STAGE &&
	      pair.b->received > b + MESSAGES_PER_STAGE);
}

CASE(process_fork_and_exec_under_traffic)
{
	unsigned int without_engines = end_child(fork_child());
	struct pair steady = connect_new_nodes("tx_cap=16");
	struct pair brief = connect_to(steady.a->node, listen_on(add_node()));
	struct child child;

	queue_messages(steady.a, UINT64_MAX, 0, 5000);
	queue_messages(steady.b, UINT64_MAX, 0, 5000);
	await_progress(steady);
	child = fork_child();
	await_progress(steady);

	/* The child's copies of the descriptors must not keep a connection's end from its peer. */
	test_link_abort(brief.a);
	await_closed(brief.b, RDMSG_REASON_DISCONNECTED);

	assert_int_equal(end_child(child), without_engines);
	await_progress(steady);
	steady.a->traffic.count = steady.b->traffic.count = 0;
	finish_both(steady);
}

/* Takes an engine as far as listening, and undoes it. Returns whether every call succeeded. */
static bool
start_with_descriptors_below(rlim_t limit, struct rte_mempool *pool)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf), .rx_pool = pool};
	struct rdmsg_worker *worker = NULL;
	struct rdmsg *engine;
	struct rlimit usual;
	bool started;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max}), 0);
	engine = rdmsg_open(spec_with(NULL));
	if (engine != NULL)
		worker = rdmsg_worker_create(engine, &conf);
	started = worker != NULL && rdmsg_listen(worker, given_address, NULL) == 0;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	if (!started)
		assert_sentence("ulimit -n");
	rdmsg_worker_destroy(worker);
	assert_int_equal(rdmsg_close(engine), 0);
	return started;
}

CASE(process_nth_descriptor_is_lacking)
{
	struct pair bystander = connect_new_nodes(NULL);
	struct rte_mempool *pool = test_pool_create(512, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	unsigned int before, spare = 0;
	int lowest_free;

	/* On tcp, a control thread may have a socket yet to close. Two calls span a step of it. */
	for (int i = 0; i < 4; i++)
		listen_on((i % 2 == 0 ? bystander.a : bystander.b)->node);
	lowest_free = dup(STDERR_FILENO);
	close(lowest_free);
	before = test_open_descriptors();
	for (; !start_with_descriptors_below(lowest_free + spare, pool); spare++) {
		assert_int_equal(test_open_descriptors(), before);
		assert_in_range(spare, 0, 100);
	}
	assert_true(spare > 2);
	assert_true(rte_mempool_full(pool));
	rte_mempool_free(pool);
	exchange(bystander);
}
