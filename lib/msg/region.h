/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory: the engine's table, which any thread may change, and a worker's index of it.
 */
#ifndef RDMSG_MSG_REGION_H
#define RDMSG_MSG_REGION_H

#include <rte_branch_prediction.h>

#include "dev/dev.h"

struct region {
	uint64_t state; /* counts up through free, claimed and live, so a reader sees any change */
	uint64_t start;
	uint64_t length;
	uint32_t lkey;
	struct rdmsg_mr *mr;
	struct region *sibling; /* the registrant's own */
};

struct region_table {
	struct rdmsg_dev *dev;
	struct region *slots;
	uint32_t capacity;
	uint32_t version;
};

struct region_range {
	uint64_t start;
	uint64_t end;
	uint64_t reach; /* the furthest end so far, since ranges may overlap */
	uint32_t lkey;
};

struct region_index {
	const struct region_table *table;
	uint32_t version;
	uint32_t count;
	struct region_range *ranges; /* by start */
	struct region_range rx_hit; /* the last found, for each direction */
	struct region_range tx_hit;
};

int region_table_init(struct region_table *table, struct rdmsg_dev *dev, uint32_t capacity);
void region_table_free(struct region_table *table);

/* Registers a range for local use. */
int region_add(struct region_table *table, void *start, size_t length, unsigned int access,
	       struct region **region);
int region_remove(struct region_table *table, struct region *region);

int region_index_init(struct region_index *index, const struct region_table *table);
void region_index_free(struct region_index *index);
void region_index_rebuild(struct region_index *index);
bool region_index_search(const struct region_index *index, uint64_t start, uint64_t end,
			 struct region_range *hit);

/* Comes before any lookup of data that may have been registered or deregistered since the last. */
static inline void
region_index_refresh(struct region_index *index)
{
	if (unlikely(__atomic_load_n(&index->table->version, __ATOMIC_RELAXED) != index->version))
		region_index_rebuild(index);
}

/* Fills in the lkey, if the whole of the data is in one region. */
static inline bool
region_index_find(const struct region_index *index, struct region_range *hit, struct rdmsg_sge *sge)
{
	uint64_t end = sge->addr + sge->length;

	if (unlikely(sge->addr < hit->start || end > hit->end) &&
	    !region_index_search(index, sge->addr, end, hit))
		return false;
	sge->lkey = hit->lkey;
	return true;
}

#endif
