/* SPDX-License-Identifier: BSD-3-Clause */
/* Merges histograms, and reads their quantiles and bands. */
#include <string.h>
#include <sys/param.h>

#include "perf/histogram.h"

void
histogram_reset(struct histogram *histogram)
{
	memset(histogram, 0, sizeof(*histogram));
	histogram->min = UINT64_MAX;
}

void
histogram_merge(struct histogram *into, const struct histogram *from)
{
	into->count += from->count;
	into->sum += from->sum;
	into->min = MIN(into->min, from->min);
	into->max = MAX(into->max, from->max);
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
}

/* Its middle, unless no sample is that far out. */
static uint64_t
bucket_value(const struct histogram *histogram, unsigned int bucket)
{
	unsigned int shift = bucket < HISTOGRAM_STEPS ? 0 : bucket / HISTOGRAM_STEPS - 1;
	uint64_t step = bucket - shift * HISTOGRAM_STEPS;
	uint64_t middle = (step << shift) + (UINT64_C(1) << shift) / 2;

	middle = MAX(middle, histogram->min);
	return MIN(middle, histogram->max);
}

uint64_t
histogram_quantile(const struct histogram *histogram, unsigned int per_mille)
{
	uint64_t rank = (histogram->count * per_mille + 999) / 1000;
	uint64_t seen = histogram->buckets[0];
	unsigned int bucket = 0;

	if (histogram->count == 0)
		return 0;
	while (seen < rank)
		seen += histogram->buckets[++bucket];
	return bucket_value(histogram, bucket);
}

static double
power(double base, unsigned int exponent)
{
	double product = 1;

	while (exponent-- > 0)
		product *= base;
	return product;
}

double
histogram_band_start(uint64_t low, uint64_t high, unsigned int band)
{
	double first = (double)MAX(low, UINT64_C(1)), multiple = 1;

	/* The root, bit by bit. */
	for (uint64_t bit = UINT64_C(1) << 48; bit > 0; bit >>= 1) {
		double larger = multiple + (double)bit / 0x1p40;

		if (first * power(larger, HISTOGRAM_BANDS - 1) <= (double)high)
			multiple = larger;
	}
	return first * power(multiple, band);
}

void
histogram_count_bands(const struct histogram *histogram, uint64_t high,
		      uint64_t counts[HISTOGRAM_BANDS])
{
	unsigned int bucket = 0;

	for (unsigned int band = 0; band < HISTOGRAM_BANDS; band++) {
		double end = histogram_band_start(histogram->min, high, band + 1);

		if (band == HISTOGRAM_BANDS - 2)
			end = (double)high;
		counts[band] = 0;
		while (bucket < HISTOGRAM_BUCKETS &&
		       (band == HISTOGRAM_BANDS - 1 ||
			(double)bucket_value(histogram, bucket) <= end))
			counts[band] += histogram->buckets[bucket++];
	}
}
