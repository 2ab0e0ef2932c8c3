/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's own sorted copy of the regions, in which it finds keys without a lock. */
#ifndef RDMSG_PATH_REGION_INDEX_H
#define RDMSG_PATH_REGION_INDEX_H

#include "path/region.h"

struct region_index {
	const struct region_table *table;
	uint32_t device;
	uint32_t version;
	uint32_t count;
	struct region_range *ranges; /* by start */
	struct region_range own_hit; /* the last found for a buffer of the engine's own */
	struct region_range tx_hit; /* and for a message */
};

int region_index_init(struct region_index *index, const struct region_table *table,
		      unsigned int device);
void region_index_free(struct region_index *index);
void region_index_rebuild(struct region_index *index);
bool region_index_search(const struct region_index *index, uint64_t start, uint64_t end,
			 struct region_range *hit);

/* Comes before any lookup of data that may have been registered or deregistered since the last. */
static inline void
region_index_refresh(struct region_index *index)
{
	if (unlikely(__atomic_load_n(&index->table->version, __ATOMIC_SEQ_CST) != index->version))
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
