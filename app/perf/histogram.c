/* SPDX-License-Identifier: BSD-3-Clause */
/* Merges histograms and reads their quantiles. */
#include <string.h>

#include <rte_common.h>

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
	into->min = RTE_MIN(into->min, from->min);
	into->max = RTE_MAX(into->max, from->max);
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
}

static uint64_t
bucket_middle(unsigned int bucket)
{
	unsigned int shift = bucket < HISTOGRAM_STEPS ? 0 : bucket / HISTOGRAM_STEPS - 1;
	uint64_t step = bucket - shift * HISTOGRAM_STEPS;

	return (step << shift) + (UINT64_C(1) << shift) / 2;
}

uint64_t
histogram_quantile(const struct histogram *histogram, unsigned int per_mille)
{
	uint64_t rank = (histogram->count * per_mille + 999) / 1000;
	uint64_t seen = histogram->buckets[0], value;
	unsigned int bucket = 0;

	if (histogram->count == 0)
		return 0;
	while (seen < rank)
		seen += histogram->buckets[++bucket];
	value = RTE_MAX(bucket_middle(bucket), histogram->min);
	return RTE_MIN(value, histogram->max);
}
