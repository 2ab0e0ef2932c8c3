/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds engines and workers by id. Only their creation, destruction and telemetry take the lock. */
#include <pthread.h>

#include "msg/core/worker.h"
#include "msg/watch/registry.h"

struct registry_entry {
	struct list node;
	const struct rdmsg *engine;
	const struct rdmsg_worker *workers[MAX_WORKER_ID + 1];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list entries = {&entries, &entries}; /* by id */
static uint64_t last_id;

void
registry_lock(void)
{
	pthread_mutex_lock(&lock);
}

void
registry_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

int
registry_add_engine(struct rdmsg *engine)
{
	engine->entry = calloc(1, sizeof(*engine->entry));
	if (engine->entry == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for an engine: free some.");
	engine->entry->engine = engine;
	registry_lock();
	engine->id = ++last_id;
	list_append(&entries, &engine->entry->node);
	registry_unlock();
	return 0;
}

void
registry_remove_engine(struct rdmsg *engine)
{
	if (engine->entry == NULL)
		return;
	registry_lock();
	list_remove(&engine->entry->node);
	registry_unlock();
	free(engine->entry);
}

void
registry_add_worker(struct rdmsg_worker *w)
{
	registry_lock();
	w->engine->entry->workers[w->ctx.id] = w;
	registry_unlock();
}

void
registry_remove_worker(struct rdmsg_worker *w)
{
	registry_lock();
	w->engine->entry->workers[w->ctx.id] = NULL;
	registry_unlock();
}

uint64_t
registry_next_engine(uint64_t from)
{
	const struct registry_entry *entry;

	LIST_EACH(entry, &entries)
		if (entry->engine->id >= from)
			return entry->engine->id;
	return 0;
}

unsigned int
registry_next_worker(const struct rdmsg *engine, uint64_t from)
{
	for (uint64_t id = from; id <= MAX_WORKER_ID; id++)
		if (engine->entry->workers[id] != NULL)
			return id;
	return 0;
}

const struct rdmsg *
registry_find_engine(uint64_t id)
{
	const struct registry_entry *entry;

	LIST_EACH(entry, &entries)
		if (entry->engine->id == id)
			return entry->engine;
	return NULL;
}

const struct rdmsg_worker *
registry_find_worker(const struct rdmsg *engine, uint64_t id)
{
	return id <= MAX_WORKER_ID ? engine->entry->workers[id] : NULL;
}
