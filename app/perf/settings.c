/* SPDX-License-Identifier: BSD-3-Clause */
/* What the user asked for, and the list of trials that it comes to. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/process.h"
#include "perf/job.h"
#include "perf/settings.h"

#define AT(field) offsetof(struct settings, field)
#define AUTO RDMSG_OPTION_AUTO
#define DAY (RDMSG_SECOND * 24 * 3600)

#define MAX_SIZE (1 << 30)
#define MAX_OUTSTANDING (1 << 22)
#define DEFAULT_SIZE 64
#define DEFAULT_WINDOW 32
/* What is outstanding when the time is up must still finish, and each takes a slot of memory. */
#define DEFAULT_BYTES_OUTSTANDING (64 << 20)
#define LONE_TRIAL_NS (2 * RDMSG_SECOND)
#define SHORT_TRIAL_NS (RDMSG_SECOND / 2)
#define LARGE_SEGMENT 32768
#define SIZES_SAMPLED (1 << 18)

const char *const test_names[] = {
	[TEST_LAT] = "lat",	[TEST_RATE] = "rate", [TEST_RPC] = "rpc",
	[TEST_CALL] = "call",	[TEST_READ] = "read", [TEST_WRITE] = "write",
	[TEST_CHURN] = "churn", [TEST_TOUR] = "tour", NULL,
};

const char *const payload_names[] = {[PAYLOAD_SUMMED] = "summed",
				     [PAYLOAD_UNTOUCHED] = "untouched",
				     [PAYLOAD_VERIFIED] = "verified",
				     NULL};

const char *const in_place_names[] = {[IN_PLACE_OFF] = "off",
				      [IN_PLACE_TX] = "tx",
				      [IN_PLACE_RX] = "rx",
				      [IN_PLACE_ON] = "on",
				      NULL};

static const char *const share_names[] = {
	[SHARE_AUTO] = "auto", [SHARE_ON] = "on", [SHARE_OFF] = "off", NULL};

static const struct rdmsg_option rows[] = {
	{"test", RDMSG_OPTION_CHOICE, AT(test), "tour", 0, 0,
	 "Ping-pong, one-way stream, request and reply, the same as calls, one-sided, or connect "
	 "and close",
	 test_names},
	{"size", RDMSG_OPTION_TEXT, AT(size), "", 0, 0,
	 "Bytes of a message or operation, such as 4k, or a doubling sweep such as 8..1M; 64 by "
	 "default"},
	{"burst", RDMSG_OPTION_NUMBER, AT(burst), "32", 1, MAX_BURST,
	 "Messages handed over at once, in rate, rpc and call"},
	{"conns", RDMSG_OPTION_NUMBER, AT(conns), "auto", 1, 100000,
	 "Connections in all; auto is one per worker"},
	{"idle", RDMSG_OPTION_NUMBER, AT(idle), "0", 0, 100000,
	 "Further connections in all, which stay open and carry nothing"},
	{"background-churn", RDMSG_OPTION_NUMBER, AT(background_churn), "0", 0, 1000000,
	 "Further connections in all that open and close each second"},
	{"background-stream", RDMSG_OPTION_SIZE, AT(background_stream), "0", 0, MAX_SIZE,
	 "A further connection on each worker streams messages of this size; in call, each "
	 "measured one has bulk calls of this size too; 0 is none"},
	{"workers", RDMSG_OPTION_NUMBER, AT(workers), "1", 1, MAX_WORKERS,
	 "Workers at each end, on an lcore each while there are enough"},
	{"paired", RDMSG_OPTION_SWITCH, AT(paired), "off", 0, 0,
	 "With no address, each client worker shares one lcore with its server worker"},
	{"window", RDMSG_OPTION_NUMBER, AT(window), "auto", 1, MAX_WINDOW,
	 "Requests, calls, reads or writes outstanding on each connection; auto is 32, or fewer "
	 "for large calls, reads and writes"},
	{"reply-size", RDMSG_OPTION_SIZE, AT(reply_size), "auto", 0, MAX_SIZE,
	 "Reply bytes, in rpc and call; auto is --size"},
	{"bulk", RDMSG_OPTION_SWITCH, AT(bulk), "off", 0, 0,
	 "In call, the server pulls and pushes the bytes, as it does anyway past 4 KiB"},
	{"cancel", RDMSG_OPTION_NUMBER, AT(cancel_percent), "0", 0, 100,
	 "In call, the percentage of calls to cancel, at random moments"},
	{"deadline", RDMSG_OPTION_TIME, AT(deadline_ns), "0", 0, DAY,
	 "In call, how long each call may take; 0 is no limit"},
	{"seconds", RDMSG_OPTION_TIME, AT(duration_ns), "auto", RDMSG_MILLISECOND, 365 * DAY,
	 "How long to measure; auto is 2s, 0.5s in a tour or sweep, and no limit with --count"},
	{"count", RDMSG_OPTION_NUMBER, AT(count), "auto", 1, UINT64_C(1) << 60,
	 "Stop after this many messages in all; auto is no limit"},
	{"warmup", RDMSG_OPTION_TIME, AT(warmup_ns), "100ms", 0, DAY,
	 "How long to run before measuring"},
	{"data-room", RDMSG_OPTION_SIZE, AT(data_room), "auto", 512, UINT16_MAX,
	 "Bytes of each mbuf's buffer, headroom included; auto is DPDK's usual 2176"},
	{"share", RDMSG_OPTION_CHOICE, AT(share), "off", 0, 0,
	 "Send from a shared pool, which an shm peer copies from directly; auto is on for shm from "
	 "1 KiB",
	 share_names},
	{"in-place", RDMSG_OPTION_CHOICE, AT(in_place), "off", 0, 0,
	 "Send in place, receive in place, or both; any of them has reads and writes copied "
	 "directly",
	 in_place_names},
	{"mixed", RDMSG_OPTION_SWITCH, AT(mixed), "off", 0, 0,
	 "In rate, each message has a random size, from about 16 bytes up to --size"},
	{"payload", RDMSG_OPTION_CHOICE, AT(payload), "summed", 0, 0,
	 "Write every byte and check its sum, do neither, or compare every byte", payload_names},
	{"verify", RDMSG_OPTION_SWITCH, AT(verify), "off", 0, 0, "Short for --payload verified"},
	{"json", RDMSG_OPTION_SWITCH, AT(json), "off", 0, 0,
	 "Print each result as one line of JSON"},
	{"chart", RDMSG_OPTION_SWITCH, AT(chart), "off", 0, 0,
	 "At the end, draw each test's latency distribution, or its sweep of sizes; on standard "
	 "error with --json"},
};

const struct rdmsg_option_table settings_table = {rows, RTE_DIM(rows), sizeof(struct settings)};

static uint64_t
value_or(uint64_t value, uint64_t fallback)
{
	return value == AUTO ? fallback : value;
}

static int
parse_sizes(const char *text, uint64_t *first, uint64_t *last)
{
	static const struct rdmsg_option size = {"size", RDMSG_OPTION_SIZE, 0, "0", 0, MAX_SIZE};
	char copy[RDMSG_OPTION_TEXT_SIZE];
	char *dots;

	snprintf(copy, sizeof(copy), "%s", text);
	dots = strstr(copy, "..");
	if (dots != NULL)
		*dots = '\0';
	if (rdmsg_option_parse(&size, rdmsg_trim(copy), first) < 0 ||
	    rdmsg_option_parse(&size, rdmsg_trim(dots != NULL ? dots + 2 : copy), last) < 0)
		return -APP_EUSAGE;
	if (*first > *last)
		return app_fail_usage("The sweep '%s' runs backwards: put the smaller size first.",
				      text);
	return 0;
}

/* DPDK's usual mbuf, unless no chain of those could hold the message. */
static uint32_t
data_room_for(uint32_t size)
{
	bool fits = size <= (uint32_t)RTE_MBUF_DEFAULT_DATAROOM * RTE_MBUF_MAX_NB_SEGS;

	return fits ? RTE_MBUF_DEFAULT_BUF_SIZE : RTE_PKTMBUF_HEADROOM + LARGE_SEGMENT;
}

static uint32_t
window_for(const struct settings *settings, enum test test, uint64_t bytes_of_one_each)
{
	uint64_t fitting = DEFAULT_BYTES_OUTSTANDING / RTE_MAX(bytes_of_one_each, UINT64_C(1));

	if (test == TEST_RPC)
		return value_or(settings->window, DEFAULT_WINDOW);
	if (!test_is_one_sided(test) && test != TEST_CALL)
		return 1;
	fitting = RTE_MIN(fitting, (uint64_t)DEFAULT_WINDOW);
	return value_or(settings->window, RTE_MAX(fitting, UINT64_C(1)));
}

static void
adapt_to_calls(struct trial *trial, const struct settings *settings)
{
	uint32_t longer = RTE_MAX(trial->size, trial->reply_size);

	trial->cancel_percent = settings->cancel_percent;
	trial->deadline_ns = settings->deadline_ns;
	/* What is verified of a call that ends early is its bulk buffers. */
	trial->bulk = settings->bulk || longer > MAX_CALL_MESSAGE ||
		      (trial->payload == PAYLOAD_VERIFIED && trial_ends_calls_early(trial));
	if (trial->bulk) {
		trial->request_size = 0;
		trial->burst = 1;
	}
	trial->window =
		window_for(settings, TEST_CALL, trial->bulk ? (uint64_t)trial->conns * longer : 0);
	trial->background_call_size = trial->background_stream;
	if (trial->background_stream > 0)
		trial->background_window = value_or(settings->window, DEFAULT_WINDOW);
	trial->background_stream = 0;
}

static void
add_trial(struct schedule *schedule, const struct settings *settings, enum test test, uint32_t size)
{
	uint32_t request_size = test_is_one_sided(test) ? 0 : size;
	bool has_replies = test == TEST_RPC || test == TEST_CALL;
	uint32_t reply_size = has_replies ? value_or(settings->reply_size, size) : request_size;
	uint64_t conns = value_or(settings->conns, settings->workers);
	struct trial *trial = &schedule->trials[schedule->count];

	*trial = (struct trial){
		.index = schedule->count,
		.test = test,
		.size = size,
		.request_size = request_size,
		.reply_size = test == TEST_RATE ? 0 : reply_size,
		.burst = test == TEST_RATE || has_replies ? settings->burst : 1,
		.conns = conns,
		.idle = settings->idle,
		.background_churn = settings->background_churn,
		.background_stream = settings->background_stream,
		.workers = settings->workers,
		.paired = settings->paired,
		.window = window_for(settings, test, conns * size),
		.count = value_or(settings->count, UNLIMITED),
		.warmup_ns = settings->warmup_ns,
		.payload = settings->verify ? PAYLOAD_VERIFIED : settings->payload,
		.share = settings->share,
		.in_place = settings->in_place,
		.mixed = settings->mixed,
	};
	if (test == TEST_CALL)
		adapt_to_calls(trial, settings);
	trial->data_room =
		value_or(settings->data_room, data_room_for(trial_longest_message(trial)));
	schedule->count++;
}

static int
add_trials(struct schedule *schedule, const struct settings *settings)
{
	bool tour = settings->test == TEST_TOUR, sized = settings->size[0] != '\0';
	uint64_t first = DEFAULT_SIZE, last = DEFAULT_SIZE;

	if (sized && parse_sizes(settings->size, &first, &last) < 0)
		return -APP_EUSAGE;
	if (!tour && settings->test != TEST_CALL &&
	    (settings->bulk || settings->cancel_percent > 0 || settings->deadline_ns > 0))
		return app_fail_usage(
			"--bulk, --cancel and --deadline are for calls: give --test call.");
	schedule->count = 0;
	for (enum test test = 0; test < TEST_TOUR; test++) {
		if (!tour && test != settings->test)
			continue;
		if (tour && !sized && test_is_one_sided(test)) {
			add_trial(schedule, settings, test, 1 << 20);
			continue;
		}
		for (uint64_t size = first; size <= last; size = size == 0 ? 1 : 2 * size)
			add_trial(schedule, settings, test, size);
		if (tour && !sized && test == TEST_RATE) {
			add_trial(schedule, settings, test, 4 << 10);
			add_trial(schedule, settings, test, 64 << 10);
			add_trial(schedule, settings, test, 1 << 20);
		}
		if (tour && !sized && test == TEST_CALL)
			add_trial(schedule, settings, test, 64 << 10);
	}
	return 0;
}

static int
check_trial(const struct trial *trial)
{
	uint64_t longest_chain = (uint64_t)trial_segment(trial) * RTE_MBUF_MAX_NB_SEGS;

	if (trial->mixed && (trial->test != TEST_RATE || trial->background_stream > 0 ||
			     trial->size < 2 * JOB_LEAST_MIXED))
		return app_fail_usage("--mixed is for a lone stream: give --test rate, a --size of "
				      "%d or more, and no --background-stream.",
				      2 * JOB_LEAST_MIXED);
	if (trial->conns < trial->workers)
		return app_fail_usage(
			"%u workers cannot share %u connections: raise --conns, which "
			"is the total.",
			trial->workers, trial->conns);
	if ((uint64_t)trial->conns * trial->window > MAX_OUTSTANDING)
		return app_fail_usage(
			"That is more than %d requests outstanding: lower --window or "
			"--conns.",
			MAX_OUTSTANDING);
	if (trial_longest_message(trial) > longest_chain)
		return app_fail_usage("A chain of such mbufs holds at most %" PRIu64
				      " bytes: raise --data-room.",
				      longest_chain);
	return 0;
}

int
settings_schedule(const struct settings *settings, struct schedule *schedule)
{
	int rc = add_trials(schedule, settings);
	uint64_t usual_ns = schedule->count == 1 ? LONE_TRIAL_NS : SHORT_TRIAL_NS;

	for (unsigned int i = 0; rc == 0 && i < schedule->count; i++) {
		schedule->trials[i].duration_ns = value_or(
			settings->duration_ns, settings->count == AUTO ? usual_ns : UNLIMITED);
		rc = check_trial(&schedule->trials[i]);
	}
	return rc;
}

double
trial_mean_size(const struct trial *trial)
{
	uint64_t bytes = 0;

	if (!trial->mixed)
		return trial->size;
	for (uint32_t key = 0; key < SIZES_SAMPLED; key++)
		bytes += job_mixed_size(trial->size, key);
	return (double)bytes / SIZES_SAMPLED;
}

void
settings_write(const struct settings *settings, char *text, size_t size)
{
	text[0] = '\0';
	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		char value[RDMSG_OPTION_TEXT_SIZE];
		size_t used = strlen(text);

		rdmsg_option_format(&rows[i], settings, value, sizeof(value));
		snprintf(text + used, size - used, "%s=%s\n", rows[i].name, rdmsg_trim(value));
	}
}

static void
set_defaults(struct settings *settings)
{
	*settings = (struct settings){0};
	for (unsigned int i = 0; i < RTE_DIM(rows); i++)
		rdmsg_option_parse(&rows[i], rows[i].default_value, settings);
}

static int
read_line(char *line, struct settings *settings)
{
	const char *key = strsep(&line, "=");

	for (unsigned int i = 0; i < RTE_DIM(rows); i++)
		if (strcmp(key, rows[i].name) == 0)
			return rdmsg_option_parse(&rows[i], line, settings);
	return rdmsg_fail(EINVAL, "There is no setting '%.40s': use one release at both ends.",
			  key);
}

int
settings_read(char *text, struct settings *settings)
{
	int rc = 0;

	set_defaults(settings);
	while (rc == 0 && text != NULL && text[0] != '\0')
		rc = read_line(strsep(&text, "\n"), settings);
	return rc;
}

int
settings_check_for_server(const struct settings *settings)
{
	struct settings defaults;

	set_defaults(&defaults);
	defaults.json = settings->json;
	defaults.chart = settings->chart;
	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		char given[RDMSG_OPTION_TEXT_SIZE], usual[RDMSG_OPTION_TEXT_SIZE];

		rdmsg_option_format(&rows[i], settings, given, sizeof(given));
		rdmsg_option_format(&rows[i], &defaults, usual, sizeof(usual));
		if (strcmp(given, usual) != 0)
			return rdmsg_fail(EINVAL,
					  "--%s is ignored here: the client sets up the run.",
					  rows[i].name);
	}
	return 0;
}
