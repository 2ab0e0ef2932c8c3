/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells a sender whether its core shares a cache with this one. Nothing says where a peer runs, or
 * for how long, so a load of what it has just written is timed now and then.
 */
#include <rte_atomic.h>

#include "group.h"

/* A load from a cache that the two cores share takes under half of this. */
#define FAR_NS 100
#define BYTES_PER_TIMING (1u << 20)
#define MOST_VOTES 7

static uint64_t
time_after_loads(const struct shm_path *p)
{
	uint64_t now_ns;

	rte_rmb();
	now_ns = shm_dev_now(shm_dev_of(p->base.group->dev));
	rte_rmb();
	return now_ns;
}

/* Neither finding the page nor reading the clock is to count, so it loads the page's other half. */
static __attribute__((no_sanitize_address)) bool
is_slow_to_load(const struct shm_path *p, const volatile uint8_t *byte)
{
	uint64_t before_ns, start_ns;

	(void)byte[(uintptr_t)byte % SHM_PAGE < SHM_PAGE / 2 ? SHM_PAGE / 2 : -SHM_PAGE / 2];
	before_ns = time_after_loads(p);
	start_ns = time_after_loads(p);
	(void)*byte;
	return time_after_loads(p) - start_ns > start_ns - before_ns + FAR_NS;
}

void
shm_distance_note(struct shm_path *p, const uint8_t *bytes, uint32_t length)
{
	struct shm_distance *d = &p->distance;

	/* The end of a shorter run may have been prefetched. */
	if (length < SHM_PAGE)
		return;
	d->untimed += length;
	if (d->untimed < BYTES_PER_TIMING)
		return;
	d->untimed = 0;
	if (is_slow_to_load(p, bytes + length - 1))
		d->votes += d->votes < MOST_VOTES;
	else
		d->votes -= d->votes > 0;
	if (d->votes == (d->is_far ? 0 : MOST_VOTES)) {
		d->is_far = !d->is_far;
		__atomic_store_n(&p->in.ring->far, d->is_far, __ATOMIC_RELAXED);
	}
}
