/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds engines and workers by id. A visitor counts itself in and then looks for the object; the
 * owner takes the object away and then looks for visitors. All four steps are sequentially
 * consistent, so at least one of the two sees the other.
 */
#include <unistd.h>

#include "msg/roster.h"
#include "msg/worker.h"

#define VISITOR_WAIT_US 50

/* Never freed, since a visitor may be about to count itself in. The next engine takes it over. */
struct roster_entry {
	struct roster_entry *next;
	uint64_t id; /* 0 while it is vacant */
	struct seat engine;
	struct seat workers[MAX_WORKER_ID + 1];
};

static struct roster_entry *entries;
static uint64_t last_id;

static struct roster_entry *
first_entry(void)
{
	return __atomic_load_n(&entries, __ATOMIC_ACQUIRE);
}

static bool
is_taken(const struct seat *seat)
{
	return __atomic_load_n(&seat->object, __ATOMIC_RELAXED) != NULL;
}

static void *
visit(struct seat *seat)
{
	void *object;

	/* So that late visitors cannot keep an owner waiting. */
	if (!is_taken(seat))
		return NULL;
	__atomic_fetch_add(&seat->visitors, 1, __ATOMIC_SEQ_CST);
	object = __atomic_load_n(&seat->object, __ATOMIC_SEQ_CST);
	if (object == NULL)
		roster_leave(seat);
	return object;
}

void
roster_leave(struct seat *seat)
{
	__atomic_fetch_sub(&seat->visitors, 1, __ATOMIC_SEQ_CST);
}

static void
vacate(struct seat *seat)
{
	__atomic_store_n(&seat->object, NULL, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&seat->visitors, __ATOMIC_SEQ_CST) != 0)
		usleep(VISITOR_WAIT_US);
}

static struct roster_entry *
claim_entry(uint64_t id)
{
	struct roster_entry *fresh;

	for (struct roster_entry *entry = first_entry(); entry != NULL; entry = entry->next) {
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
roster_add_engine(struct rdmsg *engine)
{
	engine->id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
	engine->entry = claim_entry(engine->id);
	if (engine->entry == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for an engine: free some.");
	__atomic_store_n(&engine->entry->engine.object, engine, __ATOMIC_SEQ_CST);
	return 0;
}

void
roster_remove_engine(struct rdmsg *engine)
{
	if (engine->entry == NULL)
		return;
	vacate(&engine->entry->engine);
	__atomic_store_n(&engine->entry->id, 0, __ATOMIC_RELEASE);
}

void
roster_add_worker(struct rdmsg_worker *w)
{
	__atomic_store_n(&w->engine->entry->workers[w->id].object, w, __ATOMIC_SEQ_CST);
}

void
roster_remove_worker(struct rdmsg_worker *w)
{
	vacate(&w->engine->entry->workers[w->id]);
}

uint64_t
roster_next_engine(uint64_t from)
{
	uint64_t lowest = 0;

	for (struct roster_entry *entry = first_entry(); entry != NULL; entry = entry->next) {
		uint64_t id = __atomic_load_n(&entry->id, __ATOMIC_RELAXED);

		if (id != 0 && id >= from && (lowest == 0 || id < lowest) &&
		    is_taken(&entry->engine))
			lowest = id;
	}
	return lowest;
}

unsigned int
roster_next_worker(const struct rdmsg *engine, uint64_t from)
{
	for (uint64_t id = from; id <= MAX_WORKER_ID; id++)
		if (is_taken(&engine->entry->workers[id]))
			return id;
	return 0;
}

const struct rdmsg *
roster_visit_engine(uint64_t id, struct seat **seat)
{
	for (struct roster_entry *entry = first_entry(); entry != NULL; entry = entry->next) {
		const struct rdmsg *engine;

		if (__atomic_load_n(&entry->id, __ATOMIC_RELAXED) != id)
			continue;
		*seat = &entry->engine;
		engine = visit(*seat);
		if (engine == NULL)
			continue;
		/* Another may have taken the entry meanwhile. */
		if (engine->id == id)
			return engine;
		roster_leave(*seat);
	}
	return NULL;
}

const struct rdmsg_worker *
roster_visit_worker(const struct rdmsg *engine, uint64_t id, struct seat **seat)
{
	if (id > MAX_WORKER_ID)
		return NULL;
	*seat = &engine->entry->workers[id];
	return visit(*seat);
}
