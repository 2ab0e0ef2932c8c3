/* SPDX-License-Identifier: BSD-3-Clause */
/* Admits large messages while the pool has room, and keeps the largest from starving. */
#include "path/rx_pool.h"
#include "util/mbufs.h"
#include "util/option.h"

#define TAKE_BATCH 64
/* Messages are stalled if they fill a longest one more slowly than this, over so many ticks. */
#define SLOWEST_FILL_TICKS 256
#define STALL_TICKS 16
#define NEXT_STALL_TICKS 2 /* the waiters behind a stall are often of its kind */
#define TURN_MBUFS 64 /* the most that one message fills before the next has its turn */
#define FAR_BEHIND 16 /* times less than an equal share */
#define FIRST_PRIORITY_NS (8 * RDMSG_MILLISECOND)
#define LONGEST_PRIORITY_NS (250 * RDMSG_MILLISECOND)

#define AFTER(first, second) (offsetof(struct rte_mbuf, second) - offsetof(struct rte_mbuf, first))
_Static_assert(AFTER(data_off, ol_flags) == 8 && AFTER(data_len, vlan_tci) == 2,
	       "buffer_set_length() sets neighbours with one store");

void
rx_pool_init(struct rx_pool *rx, struct rte_mempool *pool, const struct limits *limits,
	     uint64_t cap)
{
	uint32_t rest = limits->rx_pool_claim - limits_large_mbufs(limits);
	struct rte_mbuf fresh = {
		.data_off = RTE_PKTMBUF_HEADROOM,
		.refcnt = 1,
		.nb_segs = 1,
		.port = RTE_MBUF_PORT_INVALID,
		.ol_flags = rdmsg_pool_is_pinned(pool) ? RTE_MBUF_F_EXTERNAL : 0,
	};

	memcpy(&rx->rearm, RTE_PTR_ADD(&fresh, offsetof(struct rte_mbuf, data_off)),
	       sizeof(rx->rearm));
	rx->pool = pool;
	rx->planned = limits->moving_mbufs;
	rx->longest = limits_large_mbufs(limits);
	rx->headroom = rest / 8;
	rx->allowance = cap != 0 && cap < pool->size ? cap - rest : UINT32_MAX;
	list_init(&rx->waiting);
	list_init(&rx->movers);
}

/* The mbufs that this thread could take now. */
static uint32_t
free_mbufs(const struct rx_pool *rx)
{
	const struct rte_mempool_cache *cache = rte_mempool_default_cache(rx->pool, rte_lcore_id());

	return rte_mempool_get_ops(rx->pool->ops_index)->get_count(rx->pool) +
	       (cache != NULL ? cache->len : 0);
}

bool
rx_pool_can_spare(const struct rx_pool *rx, uint32_t mbufs)
{
	return rx->allowance == UINT32_MAX && free_mbufs(rx) >= mbufs + rx->headroom;
}

/* The longest message that could start now. A lone one may use the headroom too. */
static uint32_t
admissible(const struct rx_pool *rx)
{
	uint32_t room = free_mbufs(rx);

	if (rx->claimed > 0)
		room -= RTE_MIN(room, rx->headroom);
	room = RTE_MIN(room, rx->allowance - rx->claimed);
	/* With the headroom, a short one can pass a longest one. */
	return RTE_MIN(room, rx->planned + rx->headroom - rx->moving);
}

static void
start_period(struct rx_pool *rx)
{
	rx->filled = rx->judged = 0;
	for (struct list *at = rx->movers.next; at != &rx->movers; at = at->next, rx->judged++)
		LIST_MEMBER(at, struct rx_wait, mover_link)->filled = 0;
}

/* All are stalled if they are slow together. One is, if it falls far behind the others. */
void
rx_pool_tick(struct rx_pool *rx)
{
	bool slow;

	if (rx->ticks++ == 0)
		start_period(rx);
	if (rx->ticks <= (rx->stalled ? NEXT_STALL_TICKS : STALL_TICKS))
		return;
	slow = rx->filled <= (uint64_t)rx->longest * (rx->ticks - 1) / SLOWEST_FILL_TICKS;
	if (!slow && rx->filled < rx->judged * TURN_MBUFS)
		return;
	for (struct list *at = rx->movers.next; at != &rx->movers;) {
		struct rx_wait *mover = LIST_MEMBER(at, struct rx_wait, mover_link);

		at = at->next;
		if (slow || mover->filled < rx->filled / (rx->judged * FAR_BEHIND + 1)) {
			rx->stalled = true;
			rx_pool_halt(rx, mover, UINT32_MAX);
		}
	}
	rx->ticks = 0;
}

static struct rx_wait *
oldest(const struct rx_pool *rx)
{
	return LIST_FRONT(&rx->waiting, struct rx_wait, link);
}

/*
 * Shorter messages pass the oldest waiter, since what it lacks may never come back. They could so
 * starve it, and each time that its wait doubles they stand back for an eighth of that.
 */
static bool
has_priority(const struct rx_wait *wait, uint64_t now_ns)
{
	uint64_t waited_ns = now_ns - wait->since_ns, doubled_ns = rte_align64prevpow2(waited_ns);

	return waited_ns >= FIRST_PRIORITY_NS &&
	       waited_ns - doubled_ns < RTE_MIN(doubled_ns / 8, LONGEST_PRIORITY_NS);
}

static bool
may_go_first(const struct rx_pool *rx, const struct rx_wait *wait, uint32_t mbufs, uint64_t now_ns)
{
	return list_is_empty(&rx->waiting) || wait == oldest(rx) ||
	       (mbufs < oldest(rx)->mbufs && !has_priority(oldest(rx), now_ns));
}

void
rx_pool_put_list(struct rte_mbuf *list)
{
	while (list != NULL) {
		struct rte_mbuf *mbuf = list;

		list = mbuf->next;
		mbuf->next = NULL;
		mbuf->nb_segs = 1;
		rte_mbuf_raw_free(mbuf);
	}
}

struct rte_mbuf *
rx_pool_take(const struct rx_pool *rx, uint32_t count)
{
	struct rte_mbuf *list = NULL, **end = &list, *mbufs[TAKE_BATCH];

	for (uint32_t n; count > 0; count -= n) {
		n = RTE_MIN(count, (uint32_t)TAKE_BATCH);
		if (rte_mempool_get_bulk(rx->pool, (void **)mbufs, n) != 0) {
			rx_pool_put_list(list);
			return NULL;
		}
		for (uint32_t i = 0; i < n; i++) {
			*end = mbufs[i];
			end = &mbufs[i]->next;
		}
	}
	return list;
}

struct rte_mbuf *
rx_pool_claim(struct rx_pool *rx, struct rx_wait *wait, uint32_t mbufs, uint64_t now_ns)
{
	struct rte_mbuf *list = NULL;

	if (may_go_first(rx, wait, mbufs, now_ns) && mbufs <= admissible(rx))
		list = rx_pool_take(rx, mbufs);
	if (list != NULL) {
		wait->moving += mbufs;
		wait->filled = INT32_MAX; /* it is not judged on a part of a period */
		list_append(&rx->movers, &wait->mover_link);
		rx->moving += mbufs;
		rx->claimed += mbufs;
		rx_pool_stop_waiting(wait);
	} else if (!list_is_linked(&wait->link)) {
		if (list_is_empty(&rx->waiting))
			rx->ticks = 0;
		wait->mbufs = mbufs;
		wait->since_ns = now_ns;
		list_append(&rx->waiting, &wait->link);
	}
	return list;
}

struct rx_wait *
rx_pool_next(struct rx_pool *rx, bool all, uint64_t now_ns)
{
	uint32_t room = admissible(rx);

	for (struct list *at = rx->waiting.next; at != &rx->waiting; at = at->next) {
		struct rx_wait *wait = LIST_MEMBER(at, struct rx_wait, link);

		if (wait->mbufs <= room && may_go_first(rx, wait, wait->mbufs, now_ns))
			return wait;
		if (!all)
			break;
	}
	return NULL;
}
