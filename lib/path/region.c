/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of registered memory, which any thread may change without a lock. */
#include <errno.h>

#include "path/region.h"
#include "util/apart.h"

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
	/* With a gap, since calloc() aligns to no line. It leaves unused stripes untouched. */
	uint32_t length = capacity + RDMSG_APART / sizeof(uint64_t);

	*table = (struct region_table){
		.dev = dev,
		.slots = calloc(capacity, sizeof(*table->slots)),
		.pins = calloc((size_t)PIN_STRIPES * length, sizeof(uint64_t)),
		.stripe_length = length,
	};
	if (table->slots == NULL || table->pins == NULL)
		return rdmsg_fail(ENOMEM,
				  "There is no memory for the region table: lower max_regions.");
	table->capacity = capacity;
	for (uint32_t i = 0; i < capacity; i++)
		table->slots[i].table = table;
	return 0;
}

void
region_table_free(struct region_table *table)
{
	free(table->slots);
	free(table->pins);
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

/* Pairs with the acquires in region_read_range() and region_index_rebuild(). */
static void
advance(struct region *slot, unsigned int steps)
{
	struct region_table *table = slot->table;
	bool indexed = slot->kind != REGION_EXPORT;

	__atomic_fetch_add(&slot->state, steps, __ATOMIC_RELEASE);
	if (indexed)
		__atomic_fetch_add(&table->version, 1, __ATOMIC_SEQ_CST);
}

/* Each is a release, so a reader that sees any of them also sees that the slot was reused. */
#define PUBLISH(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define PEEK(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

int
region_add(struct region_table *table, enum region_kind kind, void *start, size_t length,
	   unsigned int access, struct region *parent, struct region **region)
{
	struct region *slot = claim_slot(table);
	int rc;

	if (slot == NULL)
		return rdmsg_fail(
			ENOSPC,
			"All %u memory regions are in use: raise max_regions, or register "
			"fewer and larger ranges.",
			table->capacity);
	PUBLISH(slot->kind, kind);
	rc = table->dev->ops->mr_register(table->dev, start, length, access, &slot->mr);
	if (rc < 0) {
		advance(slot, REGION_STATES - REGION_CLAIMED);
		return rc;
	}
	PUBLISH(slot->start, (uintptr_t)start);
	PUBLISH(slot->length, length);
	PUBLISH(slot->lkey, slot->mr->lkey);
	PUBLISH(slot->rkey, slot->mr->rkey);
	PUBLISH(slot->remote_addr, slot->mr->remote_addr);
	PUBLISH(slot->parent, parent);
	slot->access = access;
	slot->sibling = NULL;
	advance(slot, 1);
	*region = slot;
	return 0;
}

static int
deregister(struct region *region)
{
	struct rdmsg_dev *dev = region->table->dev;
	int rc = dev->ops->mr_deregister(dev, region->mr);

	advance(region, 1);
	return rc;
}

int
region_remove(struct region *region)
{
	advance(region, 1);
	return deregister(region);
}

/* With NULL, all of them. Whoever moves an export's state on is the one to remove it. */
int
region_remove_export(struct region *parent, const struct region_export *which)
{
	const struct region_table *table = parent->table;
	int rc = 0;

	for (struct region *slot = table->slots; slot < table->slots + table->capacity; slot++) {
		uint64_t state = PEEK(slot->state);
		int removed;

		if (state % REGION_STATES != REGION_LIVE || PEEK(slot->parent) != parent ||
		    (which != NULL &&
		     (PEEK(slot->rkey) != which->rkey || PEEK(slot->length) != which->length ||
		      PEEK(slot->remote_addr) != which->remote_addr)) ||
		    !__atomic_compare_exchange_n(&slot->state, &state, state + 1, false,
						 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			continue;
		removed = deregister(slot);
		if (which != NULL)
			return removed;
		rc = rc < 0 ? rc : removed;
	}
	return which != NULL ? -ENOENT : rc;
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
	uint64_t pins = 0;

	for (unsigned int stripe = 0; stripe < PIN_STRIPES; stripe++)
		pins += __atomic_load_n(region_pin_count(region, stripe), __ATOMIC_SEQ_CST);
	return pins;
}

static bool
has_pins_within(const struct region_table *table, uint64_t start, uint64_t end)
{
	for (struct region *slot = table->slots; slot < table->slots + table->capacity; slot++)
		if (PEEK(slot->start) < end && PEEK(slot->start) + PEEK(slot->length) > start &&
		    region_pins(slot) > 0)
			return true;
	return false;
}

uint64_t
region_table_pins(const struct region_table *table)
{
	uint64_t pins = 0;

	for (uint32_t i = 0; i < table->capacity; i++)
		if (PEEK(table->slots[i].state) != 0)
			pins += region_pins(&table->slots[i]);
	return pins;
}

void
region_table_clear(struct region_table *table)
{
	for (uint32_t i = 0; i < table->capacity; i++)
		if (table->slots[i].state % REGION_STATES == REGION_LIVE)
			region_remove(&table->slots[i]);
}

/* Keys are found by address, so an overlapping region's buffers may be using this one's. */
bool
region_withdraw(struct region *region)
{
	uint64_t end = region->start + region->length;

	/* Looking first spares the buffers in flight a moment without their key. */
	if (has_pins_within(region->table, region->start, end))
		return false;
	advance(region, 1);
	if (!has_pins_within(region->table, region->start, end))
		return true;
	advance(region, REGION_STATES - 1);
	return false;
}

int
region_remove_withdrawn(struct region *region)
{
	int exports = region_remove_export(region, NULL);
	int rc = deregister(region);

	return exports < 0 ? exports : rc;
}

bool
region_read_range(const struct region *slot, struct region_range *range)
{
	uint64_t state = PEEK(slot->state);
	uint32_t kind = PEEK(slot->kind);

	if (state % REGION_STATES != REGION_LIVE || kind == REGION_EXPORT)
		return false;
	range->start = PEEK(slot->start);
	range->end = range->start + PEEK(slot->length);
	range->lkey = PEEK(slot->lkey);
	range->of_app = kind == REGION_APP;
	return __atomic_load_n(&slot->state, __ATOMIC_RELAXED) == state;
}
