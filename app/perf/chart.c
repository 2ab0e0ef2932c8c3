/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses the charts for a session's results, and fills in their bars. */
#include "perf/chart.h"
#include "perf/bars.h"

#define TITLE_SIZE 128

typedef struct bar measure_fn(const struct result *result);

static struct bar
median_latency(const struct result *result)
{
	double us = microseconds(result->trial, (double)result->figures[FIGURE_P50]);

	return (struct bar){.caption = time_cell(us), .value = us};
}

static struct bar
message_rate(const struct result *result)
{
	double rate = messages_per_second(result->figures);

	return (struct bar){.caption = message_rate_cell(result->trial, rate), .value = rate};
}

static struct bar
bandwidth(const struct result *result)
{
	double rate =
		1e9 * ratio(result->figures[FIGURE_BYTES], result->figures[FIGURE_NANOSECONDS]);

	return (struct bar){.caption = rate_cell(rate, "B"), .value = rate};
}

static void
draw_by_size(const struct canvas *canvas, const struct result *results, unsigned int count,
	     const char *name, measure_fn *measure)
{
	struct bar bars[MAX_TRIALS];
	char title[TITLE_SIZE];

	for (unsigned int i = 0; i < count; i++) {
		bars[i] = measure(&results[i]);
		bars[i].label = size_cell(results[i].trial->size);
	}
	snprintf(title, sizeof(title), "%s: %s by size", test_names[results->trial->test], name);
	bars_draw(canvas, title, bars, count);
}

static void
draw_sweep(const struct canvas *canvas, const struct result *results, unsigned int count)
{
	enum test test = results->trial->test;

	if (test == TEST_LAT)
		draw_by_size(canvas, results, count, "median latency", median_latency);
	else
		draw_by_size(canvas, results, count, "rate", message_rate);
	if (test != TEST_LAT && test != TEST_CHURN)
		draw_by_size(canvas, results, count, "bandwidth", bandwidth);
}

static void
draw_distribution(const struct canvas *canvas, const struct result *result)
{
	const struct trial *trial = result->trial;
	const uint64_t *figures = result->figures, *counts = &figures[FIGURE_BANDS];
	struct bar bars[HISTOGRAM_BANDS];
	char title[TITLE_SIZE];
	uint64_t samples = 0;

	for (unsigned int i = 0; i < HISTOGRAM_BANDS; i++)
		samples += counts[i];
	for (unsigned int i = 0; i < HISTOGRAM_BANDS; i++) {
		double start = histogram_band_start(figures[FIGURE_MIN], figures[FIGURE_P999], i);

		bars[i].label = cell("%s%s", i == HISTOGRAM_BANDS - 1 ? "over " : "",
				     time_cell(microseconds(trial, start)).text);
		bars[i].value = 100 * ratio(counts[i], samples);
		bars[i].caption = cell("%.2f%%", bars[i].value);
	}
	snprintf(title, sizeof(title), "%s %s: share of samples by latency; the slowest took %s",
		 test_names[trial->test], size_cell(trial->size).text,
		 time_cell(microseconds(trial, (double)figures[FIGURE_MAX])).text);
	bars_draw(canvas, title, bars, HISTOGRAM_BANDS);
}

void
chart_results(const struct session *session)
{
	const struct canvas canvas = bars_canvas(session->json ? stderr : stdout);
	const struct result *first = session->results, *end = first + session->result_count;

	if (session->result_count == 1 && !trial_has_latency(first->trial))
		app_say("There is no chart of one rate: sweep the sizes, as in --size 8..1M.");
	while (first < end) {
		unsigned int count = 1;

		while (first + count < end && first[count].trial->test == first->trial->test)
			count++;
		if (count > 1)
			draw_sweep(&canvas, first, count);
		else if (trial_has_latency(first->trial))
			draw_distribution(&canvas, first);
		first += count;
	}
}
