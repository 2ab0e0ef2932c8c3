/* SPDX-License-Identifier: BSD-3-Clause */
/* A result's figures in the units that people read. */
#ifndef RDMSG_PERF_UNITS_H
#define RDMSG_PERF_UNITS_H

#include "perf/protocol.h"
#include "perf/settings.h"

struct cell {
	char text[32];
};

struct cell cell(const char *format, ...) __rte_format_printf(1, 2);
struct cell size_cell(uint32_t bytes);
struct cell rate_cell(double per_second, const char *unit);
struct cell message_rate_cell(const struct trial *trial, double per_second);
struct cell time_cell(double us);

static inline double
ratio(uint64_t dividend, uint64_t divisor)
{
	return divisor == 0 ? 0 : (double)dividend / (double)divisor;
}

static inline double
messages_per_second(const uint64_t figures[FIGURE_COUNT])
{
	return 1e9 * ratio(figures[FIGURE_MESSAGES], figures[FIGURE_NANOSECONDS]);
}

/* The latency of a ping-pong is half of its round trip. */
static inline double
microseconds(const struct trial *trial, double picoseconds)
{
	return picoseconds / (trial->test == TEST_LAT ? 2e6 : 1e6);
}

#endif
