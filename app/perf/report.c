/* SPDX-License-Identifier: BSD-3-Clause */
/* What rdmsg-perf prints: results as a table or as JSON, and progress on a terminal. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>

#include "perf/client.h"
#include "perf/report.h"
#include "perf/units.h"
#include "util/mbufs.h"

#define ROW_FORMAT "%-5s %9s %5s %6s %7s %7s %14s %11s %10s %10s %10s %8s %6s\n"
#define ERASE_LINE "\r\033[K"

static const char *const payload_captions[] = {
	[PAYLOAD_SUMMED] = "written and summed",
	[PAYLOAD_UNTOUCHED] = "untouched",
	[PAYLOAD_VERIFIED] = "written and verified",
};

static const struct {
	const char *key;
	enum figure figure;
} latencies[] = {
	{"min_us", FIGURE_MIN}, {"avg_us", FIGURE_AVG},	  {"p50_us", FIGURE_P50},
	{"p99_us", FIGURE_P99}, {"p999_us", FIGURE_P999}, {"max_us", FIGURE_MAX},
};

static double
messages_per_send(const struct run *run)
{
	return ratio(run->result[FIGURE_TX_MESSAGES], run->result[FIGURE_TX_SENDS]);
}

static double
per_second(const struct run *run, enum figure figure)
{
	return 1e9 * ratio(run->result[figure], run->result[FIGURE_NANOSECONDS]);
}

static uint32_t
background_size(const struct trial *trial)
{
	return RTE_MAX(trial->background_stream, trial->background_call_size);
}

static double
background_bandwidth(const struct run *run)
{
	return per_second(run, FIGURE_BACKGROUND_MESSAGES) * background_size(run->trial);
}

static void
print_background(const struct run *run)
{
	const struct trial *trial = run->trial;

	if (trial->idle > 0)
		printf("  beside %u idle connections; set-up took %s\n", trial->idle,
		       time_cell(ratio(run->result[FIGURE_SETUP_NANOSECONDS], 1000)).text);
	if (trial->background_churn > 0)
		printf("  beside %.0f connections a second that opened and closed\n",
		       per_second(run, FIGURE_BACKGROUND_CONNS));
	if (trial->background_stream > 0)
		printf("  beside a stream of %s messages at %s\n",
		       size_cell(trial->background_stream).text,
		       rate_cell(background_bandwidth(run), "B").text);
	if (trial->background_window > 0)
		printf("  beside %u bulk calls of %s on each connection, at %s each way\n",
		       trial->background_window, size_cell(trial->background_call_size).text,
		       rate_cell(background_bandwidth(run), "B").text);
}

static struct cell
latency_cell(const struct run *run, enum figure figure)
{
	if (!trial_has_latency(run->trial))
		return cell("-");
	return time_cell(microseconds(run->trial, (double)run->result[figure]));
}

/* A client may have had to fall back on a private pool. A server knows only what was asked. */
static bool
has_shared(const struct run *run)
{
	return run->clients == NULL ? run_shares(run, run->trial->request_size)
				    : rdmsg_pool_is_pinned(run->clients[0].end.tx_pool);
}

static const char *
device_of(const struct run *run)
{
	const char *device = run->session->path.device;

	return device[0] != '\0' ? device : rdmsg_driver(run->engine);
}

static void
print_row(const struct run *run)
{
	const struct trial *trial = run->trial;
	double rate = messages_per_second(run->result);

	if (run->session->result_count == 0) {
		printf("rdmsg %s on %s%s: %u worker%s at each end, %s%u lcore%s; payload %s\n",
		       rdmsg_version(), device_of(run),
		       run->session->path.encrypted ? ", encrypted" : "", trial->workers,
		       trial->workers == 1 ? "" : "s",
		       run->session->args.role == APP_ROLE_NONE ? "both on " : "this one on ",
		       run->lcores, run->lcores == 1 ? "" : "s", payload_captions[trial->payload]);
		printf(ROW_FORMAT, "test", "size", "burst", "conns", "mbuf", "pool", "rate",
		       "bandwidth", "p50", "p99", "p99.9", "msg/send", "errors");
	}
	printf(ROW_FORMAT, test_names[trial->test], size_cell(trial->size).text,
	       cell("%u", trial->burst).text, cell("%u", trial->conns).text,
	       size_cell(trial_segment(trial)).text, has_shared(run) ? "shared" : "private",
	       message_rate_cell(trial, rate).text,
	       rate_cell(per_second(run, FIGURE_BYTES), "B").text,
	       latency_cell(run, FIGURE_P50).text, latency_cell(run, FIGURE_P99).text,
	       latency_cell(run, FIGURE_P999).text,
	       (test_is_one_sided(trial->test) ? cell("-") : cell("%.2f", messages_per_send(run)))
		       .text,
	       cell("%" PRIu64, run->result[FIGURE_ERRORS]).text);
	if (run->keys[0] != '\0' && trial->payload != PAYLOAD_VERIFIED)
		printf("  with %s, unless --dev says otherwise\n", run->keys);
	if (trial->in_place != IN_PLACE_OFF)
		printf("  with --in-place %s\n", in_place_names[trial->in_place]);
	if (trial->mixed)
		printf("  of mixed sizes, %.0f bytes on average\n",
		       ratio(run->result[FIGURE_BYTES], run->result[FIGURE_MESSAGES]));
	if (trial_ends_calls_early(trial))
		printf("  of %" PRIu64 " calls, %" PRIu64 " were cancelled and %" PRIu64
		       " timed out\n",
		       run->result[FIGURE_MESSAGES], run->result[FIGURE_CANCELLED],
		       run->result[FIGURE_TIMED_OUT]);
	print_background(run);
}

static json_t *
options_object(const struct rdmsg *engine)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	json_t *options = json_object();

	for (unsigned int i = 0; rdmsg_option_describe(engine, i, &info) == 0; i++)
		json_object_set_new(options, info.name, json_string(info.value));
	return options;
}

static int
print_json(const struct run *run)
{
	const struct trial *trial = run->trial;
	double rate = messages_per_second(run->result);
	const struct {
		const char *key;
		json_t *value;
	} members[] = {
		{"test", json_string(test_names[trial->test])},
		{"driver", json_string(rdmsg_driver(run->engine))},
		{"device", json_string(device_of(run))},
		{"psk_id", json_string(run->session->path.psk_id)},
		{"encrypted", json_boolean(run->session->path.encrypted)},
		{"size", json_integer(trial->size)},
		{"burst", json_integer(trial->burst)},
		{"conns", json_integer(trial->conns)},
		{"idle", json_integer(trial->idle)},
		{"background_churn", json_integer(trial->background_churn)},
		{"background_stream", json_integer(background_size(trial))},
		{"paired", json_boolean(trial->paired)},
		{"workers", json_integer(trial->workers)},
		{"lcores", json_integer(run->lcores)},
		{"window", json_integer(trial->window)},
		{"reply_size", json_integer(trial->reply_size)},
		{"bulk", json_boolean(trial->bulk)},
		{"cancel", json_integer(trial->cancel_percent)},
		{"deadline_seconds", json_real(ratio(trial->deadline_ns, RDMSG_SECOND))},
		{"data_room", json_integer(trial->data_room)},
		{"share", json_boolean(has_shared(run))},
		{"in_place", json_string(in_place_names[trial->in_place])},
		{"mixed", json_boolean(trial->mixed)},
		{"app_keys", json_string(run->keys)},
		{"payload", json_string(payload_names[trial->payload])},
		{"verify", json_boolean(trial->payload == PAYLOAD_VERIFIED)},
		{"interrupted", json_boolean(run->result[FIGURE_INTERRUPTED])},
		{"seconds", json_real(ratio(run->result[FIGURE_NANOSECONDS], RDMSG_SECOND))},
		{"messages", json_integer((json_int_t)run->result[FIGURE_MESSAGES])},
		{"cancelled", json_integer((json_int_t)run->result[FIGURE_CANCELLED])},
		{"timed_out", json_integer((json_int_t)run->result[FIGURE_TIMED_OUT])},
		{"msgs_per_sec", json_real(rate)},
		{"bytes_per_sec", json_real(per_second(run, FIGURE_BYTES))},
		{"msgs_per_send", json_real(messages_per_send(run))},
		{"background_conns_per_sec", json_real(per_second(run, FIGURE_BACKGROUND_CONNS))},
		{"background_bytes_per_sec", json_real(background_bandwidth(run))},
		{"setup_seconds",
		 json_real(ratio(run->result[FIGURE_SETUP_NANOSECONDS], RDMSG_SECOND))},
		{"memory_bytes", json_integer((json_int_t)run->result[FIGURE_MEMORY_BYTES])},
		{"in_flight_updates",
		 json_integer((json_int_t)run->result[FIGURE_IN_FLIGHT_UPDATES])},
		{"errors", json_integer((json_int_t)run->result[FIGURE_ERRORS])},
	};
	json_t *object = json_object();
	int rc = 0;

	for (unsigned int i = 0; i < RTE_DIM(members); i++)
		rc |= json_object_set_new(object, members[i].key, members[i].value);
	for (unsigned int i = 0; trial_has_latency(trial) && i < RTE_DIM(latencies); i++)
		rc |= json_object_set_new(
			object, latencies[i].key,
			json_real(microseconds(trial, (double)run->result[latencies[i].figure])));
	rc |= json_object_set_new(object, "version", json_string(rdmsg_version()));
	rc |= json_object_set_new(object, "options", options_object(run->engine));
	if (rc == 0) {
		json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
		putchar('\n');
	}
	json_decref(object);
	return rc != 0 ? rdmsg_fail(ENOMEM, "There is no memory for the result: free some.") : 0;
}

int
report_result(const struct run *run)
{
	struct result *result = &run->session->results[run->session->result_count];
	int rc = 0;

	if (run->session->json)
		rc = print_json(run);
	else
		print_row(run);
	result->trial = run->trial;
	memcpy(result->figures, run->result, sizeof(result->figures));
	run->session->result_count++;
	return rc < 0 ? rc : app_flush_output();
}

void
progress_start(struct progress *progress, bool wanted)
{
	uint64_t now = rte_rdtsc();

	*progress = (struct progress){
		.due_cycles = wanted && isatty(STDERR_FILENO) ? now + rte_get_tsc_hz() : UINT64_MAX,
		.shown_cycles = now,
	};
}

void
progress_show(struct progress *progress, const struct trial *trial, uint64_t messages)
{
	uint64_t now = rte_rdtsc();
	double rate = (double)rte_get_tsc_hz() *
		      ratio(messages - progress->shown_messages, now - progress->shown_cycles);

	fprintf(stderr, ERASE_LINE "%s %s: %u s, %s, %s", test_names[trial->test],
		size_cell(trial->size).text, ++progress->seconds,
		message_rate_cell(trial, rate).text,
		rate_cell(rate * trial_mean_size(trial), "B").text);
	progress->due_cycles = now + rte_get_tsc_hz();
	progress->shown_cycles = now;
	progress->shown_messages = messages;
}

void
progress_clear(const struct progress *progress)
{
	if (progress->seconds > 0)
		fputs(ERASE_LINE, stderr);
}
