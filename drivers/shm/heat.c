/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's heat, its flags, and the peer's doorbell. */
#include "heat.h"
#include "link.h"

/* A path that is woken within this of going cold is slower to cool next time. */
#define RECURRENCE_NS (5 * RDMSG_MILLISECOND)

/* Fenced, so that a mark is out before this end looks for what came without a ring. */
void
shm_set_flags(struct shm_path *p, uint32_t set, uint32_t clear)
{
	uint32_t flags = (p->polling.flags | set) & ~clear;

	if (flags == p->polling.flags)
		return;
	p->polling.flags = flags;
	if (set != 0)
		__atomic_store_n(&p->in.ring->flags, flags, __ATOMIC_SEQ_CST);
	else
		__atomic_store_n(&p->in.ring->flags, flags, __ATOMIC_RELEASE);
}

void
shm_reheat(struct shm_path *p)
{
	struct shm_group *g = shm_group_of(p->base.group);

	if (!shm_is_live(p))
		return;
	if (p->polling.heat == SHM_HEAT_COLD) {
		p->polling.recurs = g->base.ctx->now_ns - p->polling.active_ns < RECURRENCE_NS;
		p->polling.hot_index = g->hot_count;
		g->hot[g->hot_count++] = p;
	}
	p->polling.heat = SHM_HEAT_HOT;
	shm_set_flags(p, 0, SHM_COLD);
}

void
shm_stop_polling(struct shm_path *p)
{
	struct shm_group *g = shm_group_of(p->base.group);
	struct shm_path *last;

	if (p->polling.heat == SHM_HEAT_COLD)
		return;
	last = g->hot[--g->hot_count];
	last->polling.hot_index = p->polling.hot_index;
	g->hot[p->polling.hot_index] = last;
	p->polling.heat = SHM_HEAT_COLD;
}

void
shm_cool(struct shm_path *p)
{
	p->polling.active_ns = path_ctx(&p->base)->now_ns;
	if (p->polling.heat == SHM_HEAT_HOT)
		shm_set_flags(p, SHM_COLD | (p->polling.waits ? SHM_WAITS : 0), 0);
	if (p->polling.heat != SHM_HEAT_GRACE) {
		p->polling.heat--;
		return;
	}
	shm_stop_polling(p);
	shm_count(p, SHM_COUNT_COOLED);
}

void
shm_set_waiting(struct shm_path *p, bool waits)
{
	if (waits == p->polling.waits)
		return;
	p->polling.waits = waits;
	if (waits)
		shm_warm(p);
	else
		shm_set_flags(p, 0, SHM_WAITS);
}

void
shm_ring_bell(struct shm_path *p)
{
	struct shm_bell *bell = p->peer_bell;
	uint64_t sleeps;

	shm_bell_set(bell, p->link->peer.path);
	shm_count(p, SHM_COUNT_BELLS);
	sleeps = __atomic_load_n(&bell->sleeps, __ATOMIC_SEQ_CST);
	if (sleeps == p->peer_sleeps)
		return;
	/* A full socket has a WAKE in it already. */
	if (shm_link_send(p->link, &(struct shm_message){.type = SHM_MESSAGE_WAKE}, NULL, 0) == 0)
		p->peer_sleeps = sleeps;
	shm_count(p, SHM_COUNT_ALARMS);
}

void
shm_set_failed(struct shm_path *p, enum rdmsg_reason reason, uint32_t code)
{
	if (!shm_is_live(p))
		return;
	path_fail(&p->base, reason, code);
	shm_stop_polling(p);
}

void
shm_fail_protocol(struct shm_path *p, const char *what)
{
	if (shm_is_live(p))
		path_log_protocol_error(&p->base, what);
	shm_set_failed(p, RDMSG_REASON_PROTOCOL, 0);
}
