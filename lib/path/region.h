/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory: a table that any thread may change, and each worker's index of it. */
#ifndef RDMSG_PATH_REGION_H
#define RDMSG_PATH_REGION_H

#include <pthread.h>
#include <sys/queue.h>

#include <rte_branch_prediction.h>

#include "path/device.h"
#include "util/apart.h"

/* Threads count their pins in separate stripes, so that they can use one region at no cost. */
#define PIN_STRIPES 64

enum region_kind {
	REGION_ENGINE, /* a pool, or a worker's send slots */
	REGION_APP,
	REGION_EXPORT, /* for peers alone, so no index has it */
};

LIST_HEAD(region_list, region);

struct region {
	/* Workers read these without the lock. */
	uint64_t generation; /* counts up, and is odd while workers may use the region */
	uint64_t start;
	uint64_t length;
	uint32_t kind;
	uint32_t lkeys[RDMSG_MAX_DEVICES];

	uint32_t access;
	void *allocated; /* its start, if its removal is to unmap it */
	struct region_table *table;
	uint32_t devices; /* a bit for each that it is for; 0 in a free slot */
	struct rdmsg_mr *mrs[RDMSG_MAX_DEVICES]; /* NULL where a device is gone */
	struct rdmsg_mr name; /* of an export: what its key says, whichever devices come and go */
	struct region *sibling; /* for whoever registered it to chain its regions */
	struct region *parent; /* of an export */
	struct region_list exports;
	LIST_ENTRY(region) in_parent;
	LIST_ENTRY(region) in_table; /* an export's bucket, or the free slots */
};

struct region_table {
	struct rdmsg_dev *devs[RDMSG_MAX_DEVICES]; /* the engine's; NULL where one is closed */
	uint32_t all; /* these four: a bit for each device */
	uint32_t keyed; /* it needs lkeys */
	uint32_t dead; /* it has failed, and nothing new is registered with it */
	uint32_t expendable; /* it is rather given up than let fail a registration */
	int namer; /* the first whose rkeys cannot be chosen, and so name the exports; or -1 */
	struct region *slots; /* every region but the exports */
	/* By stripe, then by slot: the wrapped buffers and operations that use it. */
	uint64_t *pins;
	uint32_t stripe_length;
	uint32_t capacity;
	uint32_t version; /* changes whenever an index would */
	uint32_t slots_used; /* those past it have never held a region */
	char gap[RDMSG_APART]; /* so that an export writes no line that workers read */

	pthread_rwlock_t devs_lock; /* held to write while a device comes or goes; taken first */
	pthread_mutex_t lock;
	uint32_t count; /* with the exports */
	struct region_list free_slots;
	struct region_list *buckets; /* the exports, hashed by key */
};

struct region_range {
	uint64_t start;
	uint64_t end;
	uint64_t reach; /* the furthest end so far, since ranges may overlap */
	uint32_t lkey;
	bool of_app;
	bool overlaps;
};

/* It starts with no device. */
int region_table_init(struct region_table *table, uint32_t capacity);
/* Registers all that there is with a device that is new, or back. If that fails, remove it. */
int region_table_add_device(struct region_table *table, unsigned int index, struct rdmsg_dev *dev);
/* Returns false, with nothing changed, while the device has an area. */
bool region_table_remove_device(struct region_table *table, unsigned int index);
void region_table_free(struct region_table *table);

int region_add(struct region_table *table, enum region_kind kind, uint32_t devices, void *start,
	       size_t length, unsigned int access, struct region *parent, struct region **added);
int region_remove(struct region *region);
/* Devices reuse rkeys, so it takes all of this to name an export. */
struct region_export {
	uint64_t remote_addr;
	uint64_t length;
	uint32_t rkey;
};

/* Returns -ENOENT, with no sentence, if the parent has no such export. */
int region_remove_export(struct region *parent, const struct region_export *which);
/* Changes a key's name for what one device knows it by, or gives -ENOENT, or -EBUSY if it would
 * wait. */
int region_try_translate(struct region_table *table, unsigned int device, struct rdmsg_mr *key);
/* Hides it from workers, unless it or a region that overlaps it is pinned. */
bool region_withdraw(struct region *region);
/* With its exports. */
int region_remove_withdrawn(struct region *region);
/* Returns once no peer touches what this thread has removed. */
void region_table_settle(struct region_table *table);
uint64_t region_pins(const struct region *region);
/* These two are for a table that nobody is changing. */
uint64_t region_table_pins(const struct region_table *table);
void region_table_clear(struct region_table *table);

/* The calling thread's. A pin is undone in the stripe that counted it, on whichever thread. */
unsigned int region_own_stripe(void);

static inline uint64_t *
region_pin_count(const struct region *region, size_t stripe)
{
	const struct region_table *table = region->table;

	return &table->pins[stripe * table->stripe_length + (region - table->slots)];
}

/* Sequentially consistent, like region_withdraw(): either that sees the pin, or the user's next
 * refresh sees that. */
static inline void
region_pin(uint64_t *count)
{
	__atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
}

static inline void
region_unpin(uint64_t *count)
{
	__atomic_fetch_sub(count, 1, __ATOMIC_RELEASE);
}

/* Takes no lock. Returns false unless the slot holds a region that workers may use. */
bool region_read_range(const struct region *slot, unsigned int device, struct region_range *range);

#endif
