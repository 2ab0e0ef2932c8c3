/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds engines and workers by id. A visitor counts itself in and then looks for the object; the
 * owner takes the object away and then looks for visitors. All four steps are sequentially
 * consistent, so at least one of the two sees the other.
 */
#include <unistd.h>

#include "msg/watch/registry.h"
#include "msg/worker.h"

#define VISITOR_WAIT_US 50

/* Never freed, since a visitor may be about to count itself in. The next engine takes it over. */
struct registry_entry {
	struct registry_entry *next;
	uint64_t id; /* 0 while it is vacant */
	struct slot engine;
	struct slot workers[MAX_WORKER_ID + 1];
};

static struct registry_entry *entries;
static uint64_t last_id;

static struct registry_entry *
first_entry(void)
{
	return __atomic_load_n(&entries, __ATOMIC_ACQUIRE);
}

static bool
is_taken(const struct slot *slot)
{
	return __atomic_load_n(&slot->object, __ATOMIC_RELAXED) != NULL;
}

static void *
visit(struct slot *slot)
{
	void *object;

	/* So that late visitors cannot keep an owner waiting. */
	if (!is_taken(slot))
		return NULL;
	__atomic_fetch_add(&slot->visitors, 1, __ATOMIC_SEQ_CST);
	object = __atomic_load_n(&slot->object, __ATOMIC_SEQ_CST);
	if (object == NULL)
		registry_leave(slot);
	return object;
}

void
registry_leave(struct slot *slot)
{
	__atomic_fetch_sub(&slot->visitors, 1, __ATOMIC_SEQ_CST);
}

static void
vacate(struct slot *slot)
{
	__atomic_store_n(&slot->object, NULL, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&slot->visitors, __ATOMIC_SEQ_CST) != 0)
		usleep(VISITOR_WAIT_US);
}

static struct registry_entry *
claim_entry(uint64_t id)
{
	struct registry_entry *fresh;

	for (struct registry_entry *entry = first_entry(); entry != NULL; entry = entry->next) {
		uint64_t vacant = 0;

		if (__atomic_compare_exchange_n(&entry->id, &vacant, id, false, __ATOMIC_ACQUIRE,
						__ATOMIC_RELAXED))
			return entry;
	}
	fresh = calloc(1, sizeof(*fresh));
	if (fresh == NULL)
		return NULL;
	fresh->id = id;
	while (!__atomic_compare_exchange_n(&entries, &fresh->next, fresh, false, __ATOMIC_ACQ_REL,
					    __ATOMIC_RELAXED))
		continue;
	return fresh;
}

int
registry_add_engine(struct rdmsg *engine)
{
	engine->id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
	engine->entry = claim_entry(engine->id);
	if (engine->entry == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for an engine: free some.");
	__atomic_store_n(&engine->entry->engine.object, engine, __ATOMIC_SEQ_CST);
	return 0;
}

void
registry_remove_engine(struct rdmsg *engine)
{
	if (engine->entry == NULL)
		return;
	vacate(&engine->entry->engine);
	__atomic_store_n(&engine->entry->id, 0, __ATOMIC_RELEASE);
}

void
registry_add_worker(struct rdmsg_worker *w)
{
	__atomic_store_n(&w->engine->entry->workers[w->id].object, w, __ATOMIC_SEQ_CST);
}

void
registry_remove_worker(struct rdmsg_worker *w)
{
	vacate(&w->engine->entry->workers[w->id]);
}

uint64_t
registry_next_engine(uint64_t from)
{
	uint64_t lowest = 0;

	for (struct registry_entry *entry = first_entry(); entry != NULL; entry = entry->next) {
		uint64_t id = __atomic_load_n(&entry->id, __ATOMIC_RELAXED);

		if (id != 0 && id >= from && (lowest == 0 || id < lowest) &&
		    is_taken(&entry->engine))
			lowest = id;
	}
	return lowest;
}

unsigned int
registry_next_worker(const struct rdmsg *engine, uint64_t from)
{
	for (uint64_t id = from; id <= MAX_WORKER_ID; id++)
		if (is_taken(&engine->entry->workers[id]))
			return id;
	return 0;
}

const struct rdmsg *
registry_visit_engine(uint64_t id, struct slot **slot)
{
	for (struct registry_entry *entry = first_entry(); entry != NULL; entry = entry->next) {
		const struct rdmsg *engine;

		if (__atomic_load_n(&entry->id, __ATOMIC_RELAXED) != id)
			continue;
		*slot = &entry->engine;
		engine = visit(*slot);
		if (engine == NULL)
			continue;
		/* Another may have taken the entry meanwhile. */
		if (engine->id == id)
			return engine;
		registry_leave(*slot);
	}
	return NULL;
}

const struct rdmsg_worker *
registry_visit_worker(const struct rdmsg *engine, uint64_t id, struct slot **slot)
{
	if (id > MAX_WORKER_ID)
		return NULL;
	*slot = &engine->entry->workers[id];
	return visit(*slot);
}
