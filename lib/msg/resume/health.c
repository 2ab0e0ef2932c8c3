/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of health records, and how long a way to a peer is left alone after it has failed. */
#include <rte_jhash.h>

#include "msg/resume/health.h"

#define WAYS 8
#define FIRST_RETRY_NS (100 * RDMSG_MILLISECOND)
#define MAX_RETRY_NS (4 * RDMSG_SECOND)
#define NOT_LOCAL_RETRY_NS (60 * RDMSG_SECOND)
#define FIRST_HOLD_NS (250 * RDMSG_MILLISECOND)
#define MAX_FLAPS 8 /* so a hold is at most 32 s */
#define FORGIVE_NS (60 * RDMSG_SECOND) /* one flap, for each such time without any */

struct health_table *
health_table_create(uint32_t conns, unsigned int devices)
{
	uint32_t size = rte_align32pow2(RTE_MAX(2 * conns * devices, 1024u));
	struct health_table *table = calloc(1, sizeof(*table) + size * sizeof(struct health));

	if (table != NULL)
		table->mask = size - 1;
	return table;
}

uint64_t
health_key(const char *address, unsigned int device, uint64_t incarnation)
{
	uint32_t low = incarnation, high = incarnation >> 32 | device << 24;

	rte_jhash_2hashes(address, strlen(address), &low, &high);
	return (uint64_t)high << 32 | low | 1;
}

static uint32_t
revivals_of(const struct rdmsg_worker *w, unsigned int device)
{
	return __atomic_load_n(&w->engine->devices[device].revivals, __ATOMIC_RELAXED);
}

struct health *
health_find(struct rdmsg_worker *w, uint64_t key, unsigned int device)
{
	struct health *set = &w->health->records[(key >> 32) & w->health->mask & ~(WAYS - 1)];
	struct health *health = set;

	for (struct health *at = set; at < set + WAYS && health->key != key; at++)
		if (at->key == key || at->used_ns < health->used_ns)
			health = at;
	if (health->key != key)
		*health = (struct health){key};
	health->is_slow &= w->ctx.now_ns - health->verdict_ns < FORGIVE_NS;
	health->used_ns = w->ctx.polled_ns + 1;
	/* What kept probes from working may be over. Flaps are not forgotten for that. */
	if (health->revivals != revivals_of(w, device)) {
		health->revivals = revivals_of(w, device);
		health->retry_ns = health->failures = 0;
		health->is_slow = false;
	}
	return health;
}

void
health_note_probing(const struct rdmsg_worker *w, struct health *health)
{
	health->is_probing = true;
	health->probed_ns = w->ctx.polled_ns;
	health->wanted_ns = 0;
}

uint64_t
health_note_wanting(const struct rdmsg_worker *w, struct health *health)
{
	if (health->wanted_ns == 0)
		health->wanted_ns = w->ctx.polled_ns;
	return w->ctx.polled_ns - health->wanted_ns;
}

void
health_note_put_off(const struct rdmsg_worker *w, struct health *health)
{
	health->is_probing = false;
	health->is_put_off = true;
	health->retry_ns = w->ctx.polled_ns + engine_random(w->engine) % FIRST_RETRY_NS;
}

static void
set_verdict(const struct rdmsg_worker *w, struct health *health, enum rdmsg_reason failure)
{
	health->has_verdict = true;
	health->verdict_ns = w->ctx.now_ns;
	health->verdict_tick = w->ticks;
	health->failure = failure;
}

void
health_note_probed(const struct rdmsg_worker *w, struct health *health, unsigned int device,
		   enum rdmsg_reason failure, bool is_slow)
{
	uint64_t wait_ns = RTE_MIN(FIRST_RETRY_NS << health->failures, MAX_RETRY_NS);

	if (failure == RDMSG_REASON_UNREACHABLE &&
	    w->engine->devices[device].rank == RDMSG_RANK_MEMORY)
		wait_ns = NOT_LOCAL_RETRY_NS;
	set_verdict(w, health, failure);
	health->is_probing = health->is_put_off = false;
	health->is_slow = failure != 0 && is_slow;
	health->failures = failure != 0 ? health->failures + (wait_ns < MAX_RETRY_NS) : 0;
	health->retry_ns = failure != 0 ? w->ctx.polled_ns + wait_ns : 0;
}

void
health_note_lost(const struct rdmsg_worker *w, struct health *health, enum rdmsg_reason failure)
{
	uint64_t now_ns = w->ctx.polled_ns;

	set_verdict(w, health, failure);
	/* Paths that fail together are one flap. */
	if (now_ns < health->hold_ns)
		return;
	health->flaps -= RTE_MIN((uint64_t)health->flaps, (now_ns - health->hold_ns) / FORGIVE_NS);
	health->flaps += health->flaps < MAX_FLAPS;
	health->hold_ns = now_ns + (FIRST_HOLD_NS << (health->flaps - 1));
}
