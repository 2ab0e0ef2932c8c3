/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line of the random simulation, and the report of a seed that fails. */
#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include <rte_eal.h>

#include "kit/ethernet/nic.h"
#include "sim/random/run.h"

#define EAL_MEGABYTES 64
#define ROCE_EAL_MEGABYTES 512
#define HANG_SECONDS 120
#define KEPT_HEAP (32 << 20)
#define LEAST_UNFAULTED_PERCENT 40
#define DIALS_FOR_A_SHARE 1000 /* among fewer it varies too much */

static const char usage[] =
	"usage: simulate [--seed N | --seeds FIRST..LAST] [--seconds S] [--roce | --shm | --tcp] "
	"[--calls] [--psk] [--verbose]\n"
	"Runs real engines on virtual time, with a workload and faults drawn from each seed.\n"
	"  --seed N             one seed\n"
	"  --seeds FIRST..LAST  each of these; by default 1..1000, or with --seconds no end\n"
	"  --seconds S          stop after about this long\n"
	"  --roce               use the driver roce, on a simulated Ethernet\n"
	"  --shm                use the driver shm\n"
	"  --tcp                use the driver tcp, on sockets that cut what they carry\n"
	"  --calls              add calls, with deadlines and cancels\n"
	"  --psk                give every host a key, and most runs encryption\n"
	"  --verbose            tell all that happens\n";

static const char *const transport_flags[] = {
	[ON_SIM] = "", [ON_ROCE] = " --roce", [ON_SHM] = " --shm", [ON_TCP] = " --tcp"};

bool verbose, with_calls, with_psk;
enum transport transport;

static char replay[4096];

/* A sanitizer's runtime has it. */
void __sanitizer_set_death_callback(void (*callback)(void)) __attribute__((weak));

static void
print_safely(const char *text)
{
	if (write(STDERR_FILENO, text, strlen(text)) < 0)
		_exit(EXIT_FAILURE);
}

/* A trap or an assertion of the engine gives its cause only in the log. */
static void
print_replay(void)
{
	if (!verbose && world_log_last()[0] != '\0') {
		print_safely("\nLast logged: ");
		print_safely(world_log_last());
	}
	print_safely(replay);
}

static void
on_fatal_signal(int number)
{
	print_replay();
	if (number == SIGABRT)
		_exit(EXIT_FAILURE);
	raise(number);
}

static void
report_failures(void)
{
	static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
	const struct sigaction once = {.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND};

	setenv("CMOCKA_TEST_ABORT", "1", 1);
	sigaction(SIGABRT, &once, NULL);
	sigaction(SIGALRM, &once, NULL);
	if (__sanitizer_set_death_callback != NULL) {
		__sanitizer_set_death_callback(print_replay);
		return;
	}
	for (unsigned int i = 0; i < RTE_DIM(crashes); i++)
		sigaction(crashes[i], &once, NULL);
}

/* Returns what follows the number, or NULL if there is none. */
static const char *
parse_number(const char *text, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, 10);
	return isdigit((unsigned char)text[0]) && errno == 0 ? end : NULL;
}

struct request {
	uint64_t first, last, seconds;
	bool has_seeds;
};

static bool
parse_option(int option, const char *text, struct request *request)
{
	const char *rest = parse_number(text, option == 't' ? &request->seconds : &request->first);

	request->has_seeds |= option != 't';
	if (option == 's')
		request->last = request->first;
	else if (option == 'r')
		rest = rest != NULL && strncmp(rest, "..", 2) == 0
			       ? parse_number(rest + 2, &request->last)
			       : NULL;
	return rest != NULL && *rest == '\0';
}

static bool
parse_arguments(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{"seed", required_argument, NULL, 's'},
		{"seeds", required_argument, NULL, 'r'},
		{"seconds", required_argument, NULL, 't'},
		{"verbose", no_argument, NULL, 'v'},
		{"roce", no_argument, NULL, 'e'},
		{"shm", no_argument, NULL, 'm'},
		{"tcp", no_argument, NULL, 'c'},
		{"calls", no_argument, NULL, 'a'},
		{"psk", no_argument, NULL, 'k'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'h') {
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		}
		if (option == 'v')
			verbose = true;
		else if (option == 'a')
			with_calls = true;
		else if (option == 'k')
			with_psk = true;
		else if (option == 'e' || option == 'm' || option == 'c')
			transport = option == 'e' ? ON_ROCE : option == 'm' ? ON_SHM : ON_TCP;
		else if (option == '?' || !parse_option(option, optarg, request))
			return false;
	}
	if (request->seconds != 0 && !request->has_seeds)
		request->last = UINT64_MAX;
	return optind == argc && request->first <= request->last;
}

/* Where a fault allows a close, a wrong one can hide. So many dials must have met no fault. */
static bool
enough_were_unfaulted(void)
{
	uint64_t dials = total_of("dials", "all");
	uint64_t percent = 100 * total_of("dials", "with_no_allowed_reason") / dials;

	if (dials < DIALS_FOR_A_SHARE || percent >= LEAST_UNFAULTED_PERCENT)
		return true;
	fprintf(stderr, "Only %" PRIu64 "%% of the dials had no allowed reason, and not %u%%.\n",
		percent, LEAST_UNFAULTED_PERCENT);
	return false;
}

int
main(int argc, char **argv)
{
	struct request request = {.first = 1, .last = 1000};
	uint64_t start_ns, seed, trace = 0;

	if (!parse_arguments(argc, argv, &request)) {
		fputs(usage, stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	/* Each seed then finds its pools' memory mapped already. */
	mallopt(M_MMAP_THRESHOLD, KEPT_HEAP);
	mallopt(M_TRIM_THRESHOLD, KEPT_HEAP);
	test_eal_init(transport == ON_ROCE ? ROCE_EAL_MEGABYTES : EAL_MEGABYTES);
	world_log_start(verbose);
	report_failures();
	start_ns = test_now_ns();
	for (seed = request.first;; seed++) {
		uint64_t own_trace;

		snprintf(replay, sizeof(replay),
			 "\nSeed %" PRIu64 " failed. To replay it: %s%s%s%s --seed %" PRIu64
			 " --verbose\n",
			 seed, argv[0], transport_flags[transport], with_calls ? " --calls" : "",
			 with_psk ? " --psk" : "", seed);
		alarm(HANG_SECONDS);
		if (verbose)
			printf("Seed %" PRIu64 " begins\n", seed);
		own_trace = run_seed(seed);
		if (verbose)
			printf("Seed %" PRIu64 " ends with trace %016" PRIx64 "\n", seed,
			       own_trace);
		trace = test_mix(trace, own_trace);
		if (seed == request.last ||
		    (request.seconds != 0 &&
		     (test_now_ns() - start_ns) / RDMSG_SECOND >= request.seconds))
			break;
	}
	replay[0] = '\0';
	totals_print();
	if (!enough_were_unfaulted())
		return EXIT_FAILURE;
	printf("Seeds %" PRIu64 "..%" PRIu64 " passed in %.1f s, with trace %016" PRIx64 ".\n",
	       request.first, seed, (double)(test_now_ns() - start_ns) / RDMSG_SECOND, trace);
	nics_close();
	rte_eal_cleanup();
	return EXIT_SUCCESS;
}
