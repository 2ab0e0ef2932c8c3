/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of registered memory, and a worker's sorted copy of it. */
#include <errno.h>

#include "msg/region.h"

enum {
	REGION_FREE,
	REGION_CLAIMED,
	REGION_LIVE,
	REGION_LEAVING,
	REGION_STATES,
};

int
region_table_init(struct region_table *table, struct rdmsg_dev *dev, uint32_t capacity)
{
	*table = (struct region_table){
		.dev = dev,
		.slots = calloc(capacity, sizeof(*table->slots)),
		.capacity = capacity,
	};
	if (table->slots == NULL)
		return rdmsg_fail(ENOMEM,
				  "There is no memory for the region table: lower max_regions.");
	return 0;
}

void
region_table_free(struct region_table *table)
{
	free(table->slots);
}

static struct region *
claim_slot(struct region_table *table)
{
	for (uint32_t i = 0; i < table->capacity; i++) {
		struct region *slot = &table->slots[i];
		uint64_t state = __atomic_load_n(&slot->state, __ATOMIC_RELAXED);

		/* Acquires the last holder's advance(), after which it left the slot alone. */
		if (state % REGION_STATES == REGION_FREE &&
		    __atomic_compare_exchange_n(&slot->state, &state, state + 1, false,
						__ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return slot;
	}
	return NULL;
}

/* Both releases pair with the acquires in region_index_rebuild(). */
static void
advance(struct region_table *table, struct region *slot, unsigned int steps)
{
	__atomic_fetch_add(&slot->state, steps, __ATOMIC_RELEASE);
	__atomic_fetch_add(&table->version, 1, __ATOMIC_RELEASE);
}

int
region_add(struct region_table *table, void *start, size_t length, unsigned int access,
	   struct region **region)
{
	struct region *slot = claim_slot(table);
	int rc;

	if (slot == NULL)
		return rdmsg_fail(
			ENOSPC,
			"All %u memory regions are in use: raise max_regions, or register "
			"fewer and larger ranges.",
			table->capacity);
	rc = table->dev->ops->mr_register(table->dev, start, length, access, &slot->mr);
	if (rc < 0) {
		advance(table, slot, REGION_STATES - REGION_CLAIMED);
		return rc;
	}
	/* Released one by one, so a reader that sees any of them also sees that the slot was
	 * reused. */
	__atomic_store_n(&slot->start, (uintptr_t)start, __ATOMIC_RELEASE);
	__atomic_store_n(&slot->length, length, __ATOMIC_RELEASE);
	__atomic_store_n(&slot->lkey, slot->mr->lkey, __ATOMIC_RELEASE);
	slot->sibling = NULL;
	advance(table, slot, 1);
	*region = slot;
	return 0;
}

int
region_remove(struct region_table *table, struct region *region)
{
	int rc;

	advance(table, region, 1);
	rc = table->dev->ops->mr_deregister(table->dev, region->mr);
	advance(table, region, 1);
	return rc;
}

int
region_index_init(struct region_index *index, const struct region_table *table)
{
	index->table = table;
	index->ranges = calloc(table->capacity, sizeof(*index->ranges));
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

static bool
read_slot(const struct region *slot, struct region_range *range)
{
	uint64_t state = __atomic_load_n(&slot->state, __ATOMIC_ACQUIRE);

	if (state % REGION_STATES != REGION_LIVE)
		return false;
	range->start = __atomic_load_n(&slot->start, __ATOMIC_ACQUIRE);
	range->end = range->start + __atomic_load_n(&slot->length, __ATOMIC_ACQUIRE);
	range->lkey = __atomic_load_n(&slot->lkey, __ATOMIC_ACQUIRE);
	return __atomic_load_n(&slot->state, __ATOMIC_RELAXED) == state;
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
	uint64_t reach = 0;

	index->version = __atomic_load_n(&table->version, __ATOMIC_ACQUIRE);
	index->count = 0;
	/* Where keys do not matter, one range that covers everything spares the data path a test.
	 */
	index->rx_hit = (struct region_range){.end = table->dev->caps.needs_lkey ? 0 : UINT64_MAX};
	index->tx_hit = index->rx_hit;
	if (!table->dev->caps.needs_lkey)
		return;

	for (uint32_t i = 0; i < table->capacity; i++)
		if (read_slot(&table->slots[i], &index->ranges[index->count]))
			index->count++;
	sort_ranges(index->ranges, index->count);
	for (uint32_t i = 0; i < index->count; i++) {
		reach = RTE_MAX(reach, index->ranges[i].end);
		index->ranges[i].reach = reach;
	}
}

bool
region_index_search(const struct region_index *index, uint64_t start, uint64_t end,
		    struct region_range *hit)
{
	uint32_t low = 0, high = index->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (index->ranges[middle].start <= start)
			low = middle + 1;
		else
			high = middle;
	}
	while (low-- > 0 && index->ranges[low].reach >= end) {
		if (index->ranges[low].end >= end) {
			*hit = index->ranges[low];
			return true;
		}
	}
	return false;
}
