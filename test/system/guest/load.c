/* SPDX-License-Identifier: BSD-3-Clause */
/* Traffic that goes on while a case changes the guest's devices. */
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/rdma_cma.h>

#include "load.h"

/* librdmacm keeps each device open from its first use, which is no case's leak. */
RTE_INIT(open_every_device)
{
	rdma_free_devices(rdma_get_devices(NULL));
}

void
run_command(const char *command)
{
	int status = -1;
	pid_t child = fork();

	assert_true(child >= 0);
	if (child == 0) {
		execl("/bin/sh", "sh", "-ec", command, NULL);
		_exit(1);
	}
	await(waitpid(child, &status, WNOHANG) == child);
	assert_int_equal(status, 0);
}

void
await_progress(struct pair pair)
{
	uint64_t a = pair.a->received, b = pair.b->received;

	await(pair.a->received > a + 40 && pair.b->received > b + 40);
}

struct pair
loaded(struct pair pair)
{
	queue_messages(pair.a, UINT64_MAX, 0, 3000);
	queue_messages(pair.b, UINT64_MAX, 0, 3000);
	await_progress(pair);
	return pair;
}

void
assert_survived(struct pair pair)
{
	await_progress(pair);
	pair.a->traffic.count = pair.b->traffic.count = 0;
	finish_both(pair);
}
