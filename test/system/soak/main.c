/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The soak's supervisor. It kills, stops and restarts victims at random. Between rounds it calls a
 * rest, in which the lasting processes must come back to the figures of the first rest.
 */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit/test.h"
#include "soak.h"
#include "util/error.h"

#define TICK_US 20000
#define MAX_ROUND_NS (20 * RDMSG_SECOND)
#define PATIENCE_NS (30 * RDMSG_SECOND)
#define TIMEOUT_NS (SOAK_TIMEOUT_MS * RDMSG_MILLISECOND)

/* ASan maps as it goes and keeps what was freed. It has a check for leaks of its own. */
#ifdef __SANITIZE_ADDRESS__
#define MEMORY_SLACK(slack) UINT32_MAX
#else
#define MEMORY_SLACK(slack) (slack)
#endif

static const struct {
	const char *name;
	uint64_t slack; /* for malloc's caches, and pages that were not yet used */
} figure_table[FIGURES] = {
	[FIGURE_RSS] = {"RSS, KiB", MEMORY_SLACK(1024)},
	[FIGURE_HEAP] = {"heap, KiB", MEMORY_SLACK(64)},
	[FIGURE_MAPPINGS] = {"mappings", MEMORY_SLACK(0)},
	[FIGURE_DESCRIPTORS] = {"descriptors", 0},
	[FIGURE_MBUFS] = {"mbufs held", 0},
};

struct process {
	pid_t pid; /* 0 while there is none */
	bool stopped;
	uint64_t due_ns; /* of the next thing to befall a victim */
	struct {
		uint64_t first, last, max;
	} at_rest[FIGURES];
};

static struct board *board;
static struct process processes[MEMBERS];
static uint64_t random_state;
static unsigned int kills, stops, rests;

static void
start(unsigned int index)
{
	uint64_t seed = test_random(&random_state);
	pid_t pid;

	board->members[index].connections = 0;
	pid = fork();
	if (pid < 0)
		err(EXIT_FAILURE, "Cannot start a process");
	if (pid == 0) {
		/* However the supervisor ends, it leaves none behind. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() == board->supervisor)
			member_run(board, index, seed);
		exit(EXIT_SUCCESS);
	}
	processes[index].pid = pid;
}

static void
tick(void)
{
	int status;
	pid_t pid;

	usleep(TICK_US);
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		unsigned int index = 0;

		while (processes[index].pid != pid)
			index++;
		if (status != 0 || !board->quit)
			errx(EXIT_FAILURE, "Member %u ended with wait status %#x: see above.",
			     index, status);
		processes[index].pid = 0;
	}
}

/* Takes a victim to its next state, and returns the longest that it may stay there. */
static uint64_t
strike(unsigned int index)
{
	struct process *victim = &processes[index];
	unsigned int choice = test_random(&random_state) % 4;

	if (victim->pid == 0) {
		start(index);
		return 4 * TIMEOUT_NS;
	}
	if (!victim->stopped && choice < 2 && board->members[index].connections > 0) {
		kill(victim->pid, SIGSTOP);
		victim->stopped = true;
		stops++;
		return 3 * TIMEOUT_NS;
	}
	if (victim->stopped && choice > 0) {
		kill(victim->pid, SIGCONT);
		victim->stopped = false;
		return 3 * TIMEOUT_NS;
	}
	kill(victim->pid, SIGKILL);
	waitpid(victim->pid, NULL, 0);
	*victim = (struct process){0};
	kills++;
	return TIMEOUT_NS / 2;
}

/* On a slow machine it goes on until both kinds of death were seen. */
static void
run_round(uint64_t end_ns)
{
	uint64_t start_ns = test_now_ns(), now_ns;
	uint64_t timed_out = board->timed_out, disconnected = board->disconnected;
	unsigned int kills_before = kills;

	board->rest = 0;
	while ((now_ns = test_now_ns()) < end_ns || kills == kills_before ||
	       board->timed_out == timed_out || board->disconnected == disconnected) {
		if (now_ns - start_ns > MAX_ROUND_NS + 2 * PATIENCE_NS)
			errx(EXIT_FAILURE, "Peers were killed and stopped, and nobody noticed.");
		for (unsigned int index = LASTING; index < MEMBERS; index++) {
			if (now_ns >= processes[index].due_ns) {
				uint64_t longest_ns = strike(index);

				processes[index].due_ns =
					now_ns + test_random(&random_state) % longest_ns;
			}
		}
		tick();
	}
}

/* Returns a figure that has grown since the first rest, or FIGURES. */
static enum figure
find_growth(unsigned int index)
{
	for (enum figure figure = 0; index < LASTING && rests > 1 && figure < FIGURES; figure++)
		if (board->members[index].figures[figure] >
		    processes[index].at_rest[figure].first + figure_table[figure].slack)
			return figure;
	return FIGURES;
}

static void
await_rest(unsigned int index)
{
	const struct member *member = &board->members[index];
	uint64_t deadline_ns = test_now_ns() + PATIENCE_NS;

	for (;; tick()) {
		bool rested = member->rested == rests;
		enum figure grown = find_growth(index);

		if (rested && grown == FIGURES)
			return;
		if (test_now_ns() < deadline_ns)
			continue;
		if (!rested)
			errx(EXIT_FAILURE, "Member %u still has connections or Tx buffers.", index);
		errx(EXIT_FAILURE, "Member %u leaks: %s went from %" PRIu64 " to %" PRIu64 ".",
		     index, figure_table[grown].name, processes[index].at_rest[grown].first,
		     (uint64_t)member->figures[grown]);
	}
}

static void
take_rest(void)
{
	board->rest = ++rests;
	for (unsigned int index = LASTING; index < MEMBERS; index++) {
		if (processes[index].stopped)
			kill(processes[index].pid, SIGCONT);
		processes[index].stopped = false;
	}
	for (unsigned int index = 0; index < MEMBERS; index++)
		if (processes[index].pid != 0)
			await_rest(index);
	for (unsigned int index = 0; index < LASTING; index++) {
		for (enum figure figure = 0; figure < FIGURES; figure++) {
			uint64_t value = board->members[index].figures[figure];

			if (rests == 1)
				processes[index].at_rest[figure].first = value;
			if (value > processes[index].at_rest[figure].max)
				processes[index].at_rest[figure].max = value;
			processes[index].at_rest[figure].last = value;
		}
	}
}

static void
finish(void)
{
	uint64_t deadline_ns = test_now_ns() + PATIENCE_NS;

	board->quit = true;
	for (unsigned int index = 0; index < MEMBERS; index++)
		for (; processes[index].pid != 0; tick())
			if (test_now_ns() > deadline_ns)
				errx(EXIT_FAILURE, "Member %u does not wind down.", index);
	if (board->messages == 0)
		errx(EXIT_FAILURE, "No message arrived.");
}

static void
report(double seconds)
{
	struct rusage usage;
	struct timeval cpu;

	getrusage(RUSAGE_CHILDREN, &usage);
	timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
	printf("%.0f s, %.1f s of CPU: %u kills, %u stops, %u rests\n", seconds,
	       (double)cpu.tv_sec + (double)cpu.tv_usec / 1e6, kills, stops, rests);
	printf("The lasting processes verified %" PRIu64 " messages, %" PRIu64 " MiB. Of their "
	       "connections %" PRIu64 " finished, %" PRIu64 " were cut, %" PRIu64 " timed out.\n\n",
	       (uint64_t)board->messages, board->bytes >> 20, (uint64_t)board->finished,
	       (uint64_t)board->disconnected, (uint64_t)board->timed_out);
	printf("%-20s %11s %11s %11s %11s\n", "", "first rest", "last rest", "max at rest",
	       "max in all");
	for (unsigned int index = 0; index < LASTING; index++)
		for (enum figure figure = 0; figure < FIGURES; figure++)
			printf("%-7s %-12s %11" PRIu64 " %11" PRIu64 " %11" PRIu64 " %11" PRIu64
			       "\n",
			       figure > 0 ? "" : (index == SERVER ? "server" : "client"),
			       figure_table[figure].name, processes[index].at_rest[figure].first,
			       processes[index].at_rest[figure].last,
			       processes[index].at_rest[figure].max,
			       (uint64_t)board->members[index].peaks[figure]);
	printf("\nAll stayed flat, and every buffer came back.\n");
}

struct settings {
	uint64_t length_ns, seed;
};

static struct settings
parse_arguments(int argc, char **argv)
{
	static const struct rdmsg_option rows[] = {
		{"seconds", RDMSG_OPTION_TIME, offsetof(struct settings, length_ns), "5",
		 RDMSG_SECOND, 1000 * (3600 * RDMSG_SECOND)},
		{"seed", RDMSG_OPTION_NUMBER, offsetof(struct settings, seed), "1", 0, UINT32_MAX},
	};
	static const struct option names[] = {
		{"seconds", required_argument, NULL, 0},
		{"seed", required_argument, NULL, 1},
		{0},
	};
	struct settings settings;
	int row;

	for (size_t i = 0; i < RTE_DIM(rows); i++)
		rdmsg_option_parse(&rows[i], rows[i].default_value, &settings);
	while ((row = getopt_long(argc, argv, "", names, NULL)) == 0 || row == 1)
		if (rdmsg_option_parse(&rows[row], optarg, &settings) < 0)
			errx(2, "%s", rdmsg_error_text());
	if (row != -1 || optind < argc)
		errx(2, "The options are --seconds N (5 by default) and --seed N.");
	return settings;
}

int
main(int argc, char **argv)
{
	const struct settings settings = parse_arguments(argc, argv);
	const uint64_t rounds = 2 + settings.length_ns / MAX_ROUND_NS;
	const uint64_t start_ns = test_now_ns();

	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (board == MAP_FAILED)
		err(EXIT_FAILURE, "Cannot map shared memory");
	board->supervisor = getpid();
	random_state = settings.seed;
	/* The members check with cmocka's assertions, which outside a case only speak if they
	 * abort. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setvbuf(stdout, NULL, _IOLBF, 0);

	for (unsigned int index = 0; index < LASTING; index++)
		start(index);
	for (uint64_t round = 1; round <= rounds; round++) {
		run_round(start_ns + settings.length_ns / rounds * round);
		take_rest();
	}
	finish();
	report((double)(test_now_ns() - start_ns) / RDMSG_SECOND);
	return EXIT_SUCCESS;
}
