/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's sorted copy of the table of registered memory, in which it finds keys by address. */
#include <errno.h>

#include "path/region_index.h"

int
region_index_init(struct region_index *index, const struct region_table *table, unsigned int device)
{
	index->table = table;
	index->device = device;
	index->ranges = rdmsg_calloc_apart(table->capacity, sizeof(*index->ranges));
	if (index->ranges == NULL)
		return rdmsg_fail(ENOMEM,
				  "There is no memory for the region index: lower max_regions.");
	region_index_rebuild(index);
	return 0;
}

void
region_index_free(struct region_index *index)
{
	free(index->ranges);
}

/* Shell sort, because qsort() may allocate. */
static void
sort_ranges(struct region_range *ranges, uint32_t count)
{
	for (uint32_t gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11) {
		for (uint32_t i = gap; i < count; i++) {
			struct region_range moved = ranges[i];
			uint32_t at = i;

			for (; at >= gap && ranges[at - gap].start > moved.start; at -= gap)
				ranges[at] = ranges[at - gap];
			ranges[at] = moved;
		}
	}
}

void
region_index_rebuild(struct region_index *index)
{
	const struct region_table *table = index->table;
	bool needs_lkey = table->keyed & RTE_BIT32(index->device);
	uint64_t reach = 0;

	index->version = __atomic_load_n(&table->version, __ATOMIC_ACQUIRE);
	index->count = 0;
	/* Where keys do not matter, a range that covers everything spares the data path a test. */
	index->own_hit = (struct region_range){.end = needs_lkey ? 0 : UINT64_MAX};
	index->tx_hit = index->own_hit;
	if (!needs_lkey)
		return;

	for (uint32_t i = 0; i < __atomic_load_n(&table->slots_used, __ATOMIC_RELAXED); i++)
		if (region_read_range(&table->slots[i], index->device,
				      &index->ranges[index->count]))
			index->count++;
	sort_ranges(index->ranges, index->count);
	for (uint32_t i = 0; i < index->count; i++) {
		struct region_range *range = &index->ranges[i];

		range->overlaps = reach > range->start ||
				  (i + 1 < index->count && range[1].start < range->end);
		reach = RTE_MAX(reach, range->end);
		range->reach = reach;
	}
}

bool
region_index_search(const struct region_index *index, uint64_t start, uint64_t end,
		    struct region_range *hit)
{
	const struct region_range *found = NULL;
	uint32_t low = 0, high = index->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (index->ranges[middle].start <= start)
			low = middle + 1;
		else
			high = middle;
	}
	/* A pool's key comes first, since the application's may be read-only, or go away. */
	while (low-- > 0 && index->ranges[low].reach >= end)
		if (index->ranges[low].end >= end && (found == NULL || !index->ranges[low].of_app))
			found = &index->ranges[low];
	if (found == NULL)
		return false;
	*hit = *found;
	if (found->of_app && found->overlaps) {
		hit->start = start;
		hit->end = end;
	}
	return true;
}
