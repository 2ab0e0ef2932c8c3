/* SPDX-License-Identifier: BSD-3-Clause */
/* What must hold of paths on shm after every step. */
#include "shm/group.h"
#include "sim/random/census.h"

void
count_shm(struct census *census, const struct rdmsg_worker *w)
{
	const struct shm_group *g = shm_group_of(w->group);
	uint32_t polled = 0;

	for (const struct shm_path *p = g->paths; p < g->paths + g->paths_used; p++) {
		/* It holds mbufs only for the message that it is copying. */
		uint32_t held = count_chain(census, p->rx.message.first);

		HOLDS(p->rx.message.length > p->in.max_payload ? held : 0, ==,
		      p->rx.message.claimed);
		census->claimed += p->rx.message.claimed;
		if (p->polling.heat == SHM_HEAT_COLD)
			continue;
		HOLDS(g->hot[p->polling.hot_index] == p && p->link != NULL, ==, true);
		polled++;
	}
	HOLDS(g->hot_count, ==, polled);
}
