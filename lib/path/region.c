/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The table of registered memory. Its lock is never held across a call to the device, and workers
 * never wait for it. Exports are kept apart from the slots that workers read, so no call costs more
 * when there are many.
 */
#include <errno.h>
#include <sys/mman.h>

#include "path/region.h"
#include "path/region_devices.h"

/* Each store is a release, so a reader that sees any of them also sees that the slot was reused. */
#define PUBLISH(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define PEEK(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

int
region_table_init(struct region_table *table, uint32_t capacity)
{
	/* With a gap, since calloc() aligns to no line. It leaves unused stripes untouched. */
	uint32_t length = capacity + RDMSG_APART / sizeof(uint64_t);

	*table = (struct region_table){
		.namer = -1,
		.slots = calloc(capacity, sizeof(*table->slots)),
		.pins = calloc((size_t)PIN_STRIPES * length, sizeof(uint64_t)),
		.stripe_length = length,
		.capacity = capacity,
		.devs_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.buckets = calloc(capacity, sizeof(*table->buckets)),
	};
	if (table->slots == NULL || table->pins == NULL || table->buckets == NULL)
		return rdmsg_fail(ENOMEM,
				  "There is no memory for the region table: lower max_regions.");
	return 0;
}

void
region_table_free(struct region_table *table)
{
	free(table->slots);
	free(table->pins);
	free(table->buckets);
}

static bool
is_visible(uint64_t generation)
{
	return generation % 2 != 0;
}

/* Under the lock. Pairs with the acquires in region_read_range() and region_index_rebuild(). */
static void
toggle_visible(struct region *slot)
{
	PUBLISH(slot->generation, slot->generation + 1);
	__atomic_fetch_add(&slot->table->version, 1, __ATOMIC_SEQ_CST);
}

static struct region_list *
bucket_of(const struct region_table *table, uint64_t remote_addr, uint32_t rkey)
{
	uint64_t mixed = (remote_addr ^ rkey) * UINT64_C(0x9e3779b97f4a7c15);

	return &table->buckets[(mixed >> 32) % table->capacity];
}

/* Under the lock. */
static int
allocate(struct region_table *table, enum region_kind kind, struct region **region)
{
	if (table->count == table->capacity)
		return rdmsg_fail(
			ENOSPC,
			"All %u memory regions are in use: raise max_regions, or register "
			"fewer and larger ranges.",
			table->capacity);
	if (kind == REGION_EXPORT) {
		*region = calloc(1, sizeof(**region));
		if (*region == NULL)
			return rdmsg_fail(ENOMEM, "There is no memory for an export: free some.");
	} else if (!LIST_EMPTY(&table->free_slots)) {
		*region = LIST_FIRST(&table->free_slots);
		LIST_REMOVE(*region, in_table);
	} else {
		*region = &table->slots[table->slots_used];
		PUBLISH(table->slots_used, table->slots_used + 1);
	}
	table->count++;
	(*region)->table = table;
	PUBLISH((*region)->kind, kind);
	return 0;
}

static void
release(struct region *region)
{
	struct region_table *table = region->table;

	pthread_mutex_lock(&table->lock);
	table->count--;
	region->devices = 0;
	if (region->kind == REGION_EXPORT)
		free(region);
	else
		LIST_INSERT_HEAD(&table->free_slots, region, in_table);
	pthread_mutex_unlock(&table->lock);
}

static int
deregister(struct region *region)
{
	int rc = region_deregister_all(region);

	release(region);
	return rc;
}

static void
publish(struct region *region, struct region *parent)
{
	struct region_table *table = region->table;

	pthread_mutex_lock(&table->lock);
	region->allocated = NULL;
	region->parent = parent;
	region->sibling = NULL;
	if (region->kind == REGION_EXPORT) {
		struct region_list *bucket =
			bucket_of(table, region->name.remote_addr, region->name.rkey);

		LIST_INSERT_HEAD(bucket, region, in_table);
		LIST_INSERT_HEAD(&parent->exports, region, in_parent);
	} else {
		toggle_visible(region);
	}
	pthread_mutex_unlock(&table->lock);
}

int
region_add(struct region_table *table, enum region_kind kind, uint32_t devices, void *start,
	   size_t length, unsigned int access, struct region *parent, struct region **added)
{
	struct region *region = NULL;
	int rc;

	pthread_mutex_lock(&table->lock);
	rc = allocate(table, kind, &region);
	if (rc == 0) {
		PUBLISH(region->start, (uintptr_t)start);
		PUBLISH(region->length, length);
	}
	pthread_mutex_unlock(&table->lock);
	if (rc != 0)
		return rc;
	pthread_rwlock_rdlock(&table->devs_lock);
	region->access = access;
	region->devices = devices;
	rc = region_register_all(region);
	if (rc == 0) {
		publish(region, parent);
		*added = region;
	} else {
		release(region);
	}
	pthread_rwlock_unlock(&table->devs_lock);
	return rc;
}

/* Under the lock. With no parent, of any, and of any length. */
static struct region *
find_export(const struct region_table *table, const struct region *parent,
	    const struct region_export *which)
{
	struct region *export;

	LIST_FOREACH(export, bucket_of(table, which->remote_addr, which->rkey), in_table)
		if (export->name.rkey == which->rkey &&
		    export->name.remote_addr == which->remote_addr &&
		    (parent == NULL ||
		     (export->parent == parent && export->length == which->length)))
			break;
	return export;
}

int
region_try_translate(struct region_table *table, unsigned int device, struct rdmsg_mr *key)
{
	const struct region *export;
	bool is_live;

	if (pthread_mutex_trylock(&table->lock) != 0)
		return -EBUSY;
	export = find_export(table, NULL, &(struct region_export){key->remote_addr, 0, key->rkey});
	is_live = export != NULL && export->mrs[device] != NULL;
	if (is_live)
		*key = *export->mrs[device];
	pthread_mutex_unlock(&table->lock);
	return is_live ? 0 : -ENOENT;
}

int
region_remove_export(struct region *parent, const struct region_export *which)
{
	struct region_table *table = parent->table;
	struct region *export;
	int rc;

	pthread_rwlock_rdlock(&table->devs_lock);
	pthread_mutex_lock(&table->lock);
	export = find_export(table, parent, which);
	if (export != NULL) {
		LIST_REMOVE(export, in_table);
		LIST_REMOVE(export, in_parent);
	}
	pthread_mutex_unlock(&table->lock);
	rc = export != NULL ? deregister(export) : -ENOENT;
	pthread_rwlock_unlock(&table->devs_lock);
	return rc;
}

int
region_remove_withdrawn(struct region *region)
{
	struct region_table *table = region->table;
	void *allocated = region->allocated;
	size_t length = region->length;
	struct region *export, *next;
	int first_error = 0, rc;

	pthread_rwlock_rdlock(&table->devs_lock);
	if (region->access & RDMSG_ACCESS_MAP)
		table->devs[0]->ops->area_close(table->devs[0], allocated);
	pthread_mutex_lock(&table->lock);
	LIST_FOREACH(export, &region->exports, in_parent)
		LIST_REMOVE(export, in_table);
	export = LIST_FIRST(&region->exports);
	LIST_INIT(&region->exports);
	pthread_mutex_unlock(&table->lock);
	for (; export != NULL; export = next) {
		next = LIST_NEXT(export, in_parent);
		rc = deregister(export);
		first_error = first_error < 0 ? first_error : rc;
	}
	rc = deregister(region);
	pthread_rwlock_unlock(&table->devs_lock);
	rc = first_error < 0 ? first_error : rc;
	/* A device that has failed may still touch it. */
	if (allocated != NULL && rc == 0)
		munmap(allocated, length);
	return rc;
}

int
region_remove(struct region *region)
{
	pthread_mutex_lock(&region->table->lock);
	toggle_visible(region);
	pthread_mutex_unlock(&region->table->lock);
	return region_remove_withdrawn(region);
}

void
region_table_clear(struct region_table *table)
{
	for (uint32_t i = 0; i < table->slots_used; i++)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a slot is never freed */
		if (is_visible(table->slots[i].generation))
			region_remove(&table->slots[i]);
}

unsigned int
region_own_stripe(void)
{
	static unsigned int threads;
	static __thread unsigned int number;

	if (unlikely(number == 0))
		number = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
	return number % PIN_STRIPES;
}

uint64_t
region_pins(const struct region *region)
{
	const uint64_t *first = region_pin_count(region, 0);
	size_t stride = region->table->stripe_length;
	uint64_t pins = 0;

	for (unsigned int stripe = 0; stripe < PIN_STRIPES; stripe++)
		pins += __atomic_load_n(&first[stripe * stride], __ATOMIC_SEQ_CST);
	return pins;
}

uint64_t
region_table_pins(const struct region_table *table)
{
	uint64_t pins = 0;

	for (uint32_t i = 0; i < table->slots_used; i++)
		pins += region_pins(&table->slots[i]);
	return pins;
}

/* Keys are found by address, so an overlapping region's buffers may be using this one's. */
static bool
is_in_use(const struct region *region)
{
	const struct region_table *table = region->table;

	for (struct region *slot = table->slots; slot < table->slots + table->slots_used; slot++)
		if (slot->start < region->start + region->length &&
		    slot->start + slot->length > region->start && region_pins(slot) > 0)
			return true;
	return false;
}

bool
region_withdraw(struct region *region)
{
	bool in_use;

	pthread_mutex_lock(&region->table->lock);
	/* Looking first spares the buffers in flight a moment without their key. */
	in_use = is_in_use(region);
	if (!in_use) {
		toggle_visible(region);
		in_use = is_in_use(region);
		if (in_use)
			toggle_visible(region);
	}
	pthread_mutex_unlock(&region->table->lock);
	return !in_use;
}

bool
region_read_range(const struct region *slot, unsigned int device, struct region_range *range)
{
	uint64_t generation = PEEK(slot->generation);

	if (!is_visible(generation))
		return false;
	range->start = PEEK(slot->start);
	range->end = range->start + PEEK(slot->length);
	range->lkey = PEEK(slot->lkeys[device]);
	range->of_app = PEEK(slot->kind) == REGION_APP;
	return __atomic_load_n(&slot->generation, __ATOMIC_RELAXED) == generation;
}
