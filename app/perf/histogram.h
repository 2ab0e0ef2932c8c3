/* SPDX-License-Identifier: BSD-3-Clause */
/* A log-linear histogram: exact up to 255, and within 0.4% above. */
#ifndef RDMSG_PERF_HISTOGRAM_H
#define RDMSG_PERF_HISTOGRAM_H

#include <stdint.h>

/* Each power of two is cut into this many buckets. */
#define HISTOGRAM_STEP_BITS 7
#define HISTOGRAM_STEPS (1U << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_BUCKETS ((65 - HISTOGRAM_STEP_BITS) << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_BANDS 13

struct histogram {
	uint64_t count;
	uint64_t sum;
	uint64_t min;
	uint64_t max;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_reset(struct histogram *histogram);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* The value that this many thousandths of the samples do not exceed; 0 if there are none. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned int per_mille);

/*
 * A coarse view, for drawing. Each band begins at a fixed multiple of where the one before does,
 * the first at `low`. The last holds whatever is above `high`.
 */
double histogram_band_start(uint64_t low, uint64_t high, unsigned int band);
/* With the least sample as `low`. */
void histogram_count_bands(const struct histogram *histogram, uint64_t high,
			   uint64_t counts[HISTOGRAM_BANDS]);

static inline void
histogram_add(struct histogram *histogram, uint64_t value)
{
	unsigned int shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(value | HISTOGRAM_STEPS);

	histogram->buckets[(shift << HISTOGRAM_STEP_BITS) + (value >> shift)]++;
	histogram->count++;
	histogram->sum += value;
	if (value < histogram->min)
		histogram->min = value;
	if (value > histogram->max)
		histogram->max = value;
}

#endif
