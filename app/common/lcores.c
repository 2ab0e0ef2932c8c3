/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a busy loop on several lcores, each with a CPU to itself where there is one. */
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_launch.h>
#include <rte_lcore.h>

#include "common/eal.h"
#include "common/lcores.h"

struct launch {
	app_lcore_fn *function;
	void *arg;
	unsigned int index;
	/* Orders the lcore's work with the main lcore's, in a way that TSan can see. */
	atomic_bool running;
};

static _Thread_local bool pinned;

/*
 * Copies of the apps keep off each other's CPUs by holding a socket name for each. The name is
 * abstract, so it is no file, and it ends with the process. Nothing can connect to it.
 */
static bool
claim_cpu(int cpu)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	int length =
		snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "rdmsg-app-cpu-%d", cpu);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return false;
	if (bind(fd, (struct sockaddr *)&name,
		 offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0)
		return true;
	close(fd);
	return false;
}

/* Starts from where the scheduler put it. If every CPU is taken, the scheduler decides. */
static void
pin_to_a_free_cpu(void)
{
	int first = RTE_MAX(sched_getcpu(), 0);
	cpu_set_t cpus;

	if (pinned || sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return;
	for (int i = 0; i < CPU_SETSIZE; i++) {
		int cpu = (first + i) % CPU_SETSIZE;

		if (CPU_ISSET(cpu, &cpus) && claim_cpu(cpu)) {
			CPU_ZERO(&cpus);
			CPU_SET(cpu, &cpus);
			pinned = rte_thread_set_affinity(&cpus) == 0;
			return;
		}
	}
}

static int
run_launch(void *arg)
{
	struct launch *launch = arg;

	while (!launch->running)
		rte_pause();
	if (!app_eal_owns_lcores())
		pin_to_a_free_cpu();
	launch->function(launch->index, launch->arg);
	launch->running = false;
	return 0;
}

void
app_lcores_run(unsigned int count, app_lcore_fn *function, void *arg)
{
	static struct launch launches[RTE_MAX_LCORE];
	unsigned int lcore = rte_get_main_lcore();

	for (unsigned int i = 0; i < count; i++) {
		launches[i].function = function;
		launches[i].arg = arg;
		launches[i].index = i;
		launches[i].running = true;
		if (i > 0) {
			lcore = rte_get_next_lcore(lcore, true, true);
			rte_eal_remote_launch(run_launch, &launches[i], lcore);
		}
	}
	run_launch(&launches[0]);
	for (unsigned int i = 1; i < count; i++)
		while (launches[i].running)
			sched_yield();
	rte_eal_mp_wait_lcore();
}
