/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs one end of a test as rdmsg-perf does. The client prints the figures, under the same keys. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "perf/histogram.h"
#include "perf/peers/peer.h"

#define USAGE \
	"usage: server|client BOARD lat|rate|mixed|read|write VARIANT SIZE WINDOW WARMUP SECONDS"
#define SENDS_PER_CLOCK_READ 32
/* An end whose partner has died would otherwise poll for ever. */
#define SPARE_SECONDS 120
#define NAP_US 200

/* A file that both ends map. Neither writes it while messages flow. */
struct board {
	struct peer_card cards[2];
	atomic_bool has_card[2];
	_Atomic uint64_t sent; /* by the client, at the end of a round */
	_Atomic uint64_t received; /* by the server, once it has that many */
	_Atomic uint64_t server_errors;
	atomic_bool client_done;
	atomic_bool server_done;
};

struct peer_end self;
static struct board *board;
static struct histogram round_trips;

void
peer_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	_exit(1);
}

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* As cheap as rdmsg-perf's clock. */
static uint64_t
ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return (uint64_t)(now() * 1e9);
#endif
}

static void
send_one(void)
{
	while (!transport_send())
		transport_poll();
	self.sent++;
}

static void
await_replies(void)
{
	while (self.received < self.sent)
		transport_poll();
}

static void
serve(void)
{
	uint64_t confirmed = 0;

	while (!atomic_load_explicit(&board->client_done, memory_order_relaxed)) {
		transport_poll();
		if (self.test == PEER_LAT && self.sent < self.received)
			send_one();
		if (self.received > confirmed &&
		    self.received == atomic_load_explicit(&board->sent, memory_order_relaxed)) {
			confirmed = self.received;
			board->server_errors = self.errors;
			board->received = confirmed;
		}
	}
	board->server_done = true;
}

/* The clock is read while the next ping travels, and so costs nothing. */
static void
ping_until(uint64_t deadline)
{
	uint64_t before, after;

	send_one();
	for (before = ticks(); before < deadline; before = after) {
		await_replies();
		send_one();
		after = ticks();
		histogram_add(&round_trips, after - before);
	}
}

static void
stream_until(uint64_t deadline)
{
	while (ticks() < deadline)
		for (int i = 0; i < SENDS_PER_CLOCK_READ; i++)
			send_one();
}

/* Returns the seconds until the server had everything. */
static double
run_round(double duration_ticks)
{
	double start = now();

	histogram_reset(&round_trips);
	(self.test == PEER_LAT ? ping_until : stream_until)(ticks() + (uint64_t)duration_ticks);
	if (self.test != PEER_RATE)
		await_replies();
	board->sent = self.sent;
	while (board->received != self.sent)
		transport_poll();
	return now() - start;
}

static double
ticks_per_second(void)
{
	double start = now();
	uint64_t first = ticks();

	usleep(10000);
	return (double)(ticks() - first) / (now() - start);
}

static void
measure(double warmup, double seconds)
{
	double hz = ticks_per_second(), rate;
	uint64_t messages;

	run_round(warmup * hz);
	messages = self.sent;
	seconds = run_round(seconds * hz);
	messages = self.sent - messages;
	rate = (double)messages / seconds;
	printf("{\"messages\": %" PRIu64 ", \"errors\": %" PRIu64
	       ", \"msgs_per_sec\": %g, \"p50_us\": %g",
	       messages, self.errors + board->server_errors, rate,
	       (double)histogram_quantile(&round_trips, 500) / 2 / hz * 1e6);
	if (!self.mixed)
		printf(", \"bytes_per_sec\": %g", rate * self.size);
	puts("}");
	board->client_done = true;
	/* Over TCP, a server that is still polling would take this end's exit for a failure. */
	while (!board->server_done)
		usleep(NAP_US);
}

static void
meet(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || ftruncate(fd, sizeof(*board)) < 0 ||
	    (board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
		    MAP_FAILED)
		peer_fail("%s cannot be mapped: %s.", path, strerror(errno));
	transport_open(&board->cards[self.is_server]);
	board->has_card[self.is_server] = true;
	fputs("ready\n", stderr);
	while (!board->has_card[!self.is_server])
		usleep(NAP_US);
	transport_connect(&board->cards[!self.is_server]);
}

static enum peer_test
parse_test(const char *name)
{
	static const char *const names[] = {[PEER_LAT] = "lat",
					    [PEER_RATE] = "rate",
					    [PEER_READ] = "read",
					    [PEER_WRITE] = "write"};

	for (enum peer_test test = PEER_LAT; test <= PEER_WRITE; test++)
		if (strcmp(name, names[test]) == 0)
			return test;
	peer_fail(USAGE);
}

static double
parse_positive(const char *text, double most)
{
	double value = strtod(text, NULL);

	if (!(value > 0 && value <= most))
		peer_fail(USAGE);
	return value;
}

int
main(int argc, char **argv)
{
	double warmup, seconds;

	if (argc == 2 && strcmp(argv[1], "--version") == 0)
		return puts(transport_version()) < 0;
	if (argc != 9)
		peer_fail(USAGE);
	self = (struct peer_end){
		.is_server = strcmp(argv[1], "server") == 0,
		.mixed = strcmp(argv[3], "mixed") == 0,
		.test = strcmp(argv[3], "mixed") == 0 ? PEER_RATE : parse_test(argv[3]),
		.variant = argv[4],
		.size = (uint32_t)parse_positive(argv[5], 1 << 30),
		.window = (uint32_t)parse_positive(argv[6], 1 << 16),
	};
	warmup = parse_positive(argv[7], 3600);
	seconds = parse_positive(argv[8], 3600);
	alarm((unsigned int)(warmup + seconds) + SPARE_SECONDS);
	meet(argv[2]);
	if (self.is_server)
		serve();
	else
		measure(warmup, seconds);
	/* The kernel frees all that the libraries hold. */
	_exit(fflush(stdout) != 0);
}
