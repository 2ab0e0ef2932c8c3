/* SPDX-License-Identifier: BSD-3-Clause */
/* Bounds what unproven peers hold, so that no flood of them keeps a real one out for good. */
#include "secure/greetings.h"

#define EXPIRE_NS (5 * RDMSG_SECOND)
/* A dialler that is dropped before its last piece cannot start again, so it gets this long. */
#define GRACE_NS RDMSG_SECOND

void
greetings_init(struct greetings *table)
{
	list_init(&table->strangers.list);
	list_init(&table->answered.list);
}

static void
enter(struct greeting *greeting, struct greeting_queue *queue, uint64_t now_ns)
{
	greeting->queue = queue;
	greeting->since_ns = now_ns;
	list_append(&queue->list, &greeting->node);
	queue->count++;
}

static void
leave(struct greeting *greeting)
{
	list_remove(&greeting->node);
	greeting->queue->count--;
}

void
greetings_forget(struct greetings *table, struct greeting *greeting)
{
	table->by_slot[greeting->slot] = NULL;
	leave(greeting);
	tls_release(greeting->tls);
	free(greeting);
}

/* Forgets those of that age, until no more than so many are left. */
static void
thin_out(struct greetings *table, const struct greeting_queue *queue, unsigned int most,
	 uint64_t age_ns, uint64_t now_ns)
{
	struct greeting *greeting;

	LIST_EACH(greeting, &queue->list) {
		if (queue->count <= most || now_ns - greeting->since_ns < age_ns)
			break;
		greetings_forget(table, greeting);
	}
}

struct greeting *
greetings_add(struct greetings *table, uint64_t now_ns)
{
	struct greeting *greeting = calloc(1, sizeof(*greeting));

	if (greeting == NULL)
		return NULL;
	thin_out(table, &table->strangers, SECURE_MAX_GREETINGS - 1, 0, now_ns);
	while (table->by_slot[table->next_slot] != NULL)
		table->next_slot = (table->next_slot + 1) % RTE_DIM(table->by_slot);
	greeting->slot = table->next_slot;
	table->by_slot[greeting->slot] = greeting;
	enter(greeting, &table->strangers, now_ns);
	return greeting;
}

struct greeting *
greetings_find(const struct greetings *table, unsigned int slot)
{
	return slot < RTE_DIM(table->by_slot) ? table->by_slot[slot] : NULL;
}

bool
greetings_promote(struct greetings *table, struct greeting *greeting, uint64_t now_ns)
{
	thin_out(table, &table->answered, SECURE_MAX_GREETINGS - 1, GRACE_NS, now_ns);
	if (table->answered.count == SECURE_MAX_GREETINGS)
		return false;
	leave(greeting);
	enter(greeting, &table->answered, now_ns);
	return true;
}

void
greetings_expire(struct greetings *table, uint64_t now_ns)
{
	thin_out(table, &table->strangers, 0, EXPIRE_NS, now_ns);
	thin_out(table, &table->answered, 0, EXPIRE_NS, now_ns);
}
