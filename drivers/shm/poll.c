/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Polls the hot paths in turn. A doorbell wakes the rest, and a sweep finds what that missed.
 *
 * A group that sleeps marks its hot paths too, and its doorbell, so that peers also send WAKE on
 * the connection's socket. The control thread then raises the group's eventfd, which no peer holds,
 * so none can block on it or take another's wake-up.
 */
#include <errno.h>
#include <sys/eventfd.h>

#include "heat.h"

#define POLL_BYTES (2 * SHM_TURN_BYTES)
#define POLL_PATHS 64
/* Once more than POLL_PATHS are hot, when each look misses the cache. */
#define POLL_QUIET_PATHS 6
/* Each step of cooling takes this long. A few hot paths cost little, so they get longer. */
#define COOLING_NS (50 * RDMSG_MICROSECOND)
#define SLOW_COOLING_NS (5 * RDMSG_MILLISECOND)
#define FEW_PATHS 4
#define SWEEP_NS (100 * RDMSG_MICROSECOND)
#define SWEEP_PATHS 2
/* A peer does not fence, so it can miss a new mark while its record is still on the way. */
#define GRACE_NS (200 * RDMSG_MICROSECOND)

static inline bool
has_message_news(const struct shm_path *p)
{
	return !p->base.unread && shm_reader_has_record(&p->in);
}

static inline bool
has_other_news(const struct shm_path *p)
{
	const struct shm_requester *requester = &p->requester;
	const struct shm_responder *responder = &p->responder;

	if (unlikely((shm_peer_flags(p) & SHM_NEWS & ~p->peer_flags) != 0))
		return true;
	if (unlikely(p->peer_flags & SHM_HAS_REQUESTS) &&
	    (responder->is_full ? shm_writer_has_news(&responder->responses)
				: shm_reader_has_record(&responder->requests)))
		return true;
	if (likely(!p->polling.waits))
		return false;
	return shm_writer_has_news(&p->out) ||
	       ((p->polling.flags & SHM_HAS_REQUESTS) &&
		(shm_writer_has_news(&requester->requests) || shm_direct_has_answer(p) ||
		 (requester->oldest != requester->end &&
		  shm_reader_has_record(&requester->responses))));
}

static inline bool
has_news(const struct shm_path *p)
{
	return has_message_news(p) || has_other_news(p);
}

void
shm_follow_peer(struct shm_path *p)
{
	uint32_t flags = shm_peer_flags(p) & SHM_NEWS;

	p->peer_flags |= flags;
	if (p->base.state == PATH_JOINED &&
	    ((flags & (PATH_FINISH | SHM_HAS_REQUESTS)) || shm_reader_has_record(&p->in)))
		path_set_up(&p->base);
	if (p->base.sent != p->base.peer_taken || p->polling.waits)
		shm_tx_refresh(p);
	shm_rx_look(p);
	path_note_flags(&p->base, flags & (PATH_FINISH_ACK | PATH_FINISH_SEEN | PATH_FAREWELL));
	if (likely(!(flags & (SHM_CLOSED | SHM_DENIED))))
		return;
	if (p->requester.outstanding > 0)
		shm_requester_turn(p, p->requester.responses.mask);
	if ((flags & SHM_DENIED) && p->requester.outstanding > 0 && shm_is_live(p)) {
		p->base.denied = true;
		shm_set_failed(p, RDMSG_REASON_ACCESS_DENIED, 0);
	}
	shm_set_failed(p, RDMSG_REASON_DISCONNECTED, 0);
}

void
shm_update_waiting(struct shm_path *p)
{
	const struct path *path = &p->base;

	shm_set_waiting(p, path->stall != RDMSG_STALL_NONE || path->borrowing ||
				   (path->terms.resumable && path->peer_taken != path->sent) ||
				   p->requester.outstanding > 0 || p->responder.is_full);
}

/* Returns the bytes that it has moved. */
static __rte_noinline uint32_t
full_turn(struct shm_path *p)
{
	uint32_t moved = 0;

	shm_follow_peer(p);
	if ((p->polling.flags & SHM_HAS_REQUESTS) && shm_is_live(p))
		moved += shm_requester_turn(p, SHM_TURN_BYTES);
	if (p->peer_flags & SHM_HAS_REQUESTS)
		moved += shm_responder_turn(p);
	if (shm_is_live(p))
		shm_update_waiting(p);
	return moved;
}

/* The doorbell is only a hint, since any peer can write to it. */
static void
wake_if_needed(struct shm_group *g, uint32_t index, enum shm_counter counter)
{
	struct shm_path *p = index < g->paths_used ? &g->paths[index] : NULL;

	if (p == NULL || !shm_is_live(p))
		return;
	if (counter == SHM_COUNT_WAKES)
		shm_set_flags(p, 0, SHM_ASLEEP);
	if (p->polling.heat != SHM_HEAT_COLD || !has_news(p))
		return;
	shm_warm(p);
	shm_count(p, counter);
}

/* The exchanges acquire the records that shm_ring_bell() released. */
static __rte_noinline void
answer_bell(struct shm_group *g)
{
	unsigned int looked = 0;

	if (g->rung == 0)
		g->rung = __atomic_exchange_n(&g->bell->summary, 0, __ATOMIC_SEQ_CST);
	for (; g->rung != 0 && looked < POLL_PATHS; g->rung &= g->rung - 1) {
		for (uint32_t word = rte_bsf64(g->rung); word * 64 < g->paths_used; word += 64) {
			uint64_t bits =
				__atomic_exchange_n(&g->bell->words[word], 0, __ATOMIC_ACQUIRE);

			for (looked++; bits != 0; bits &= bits - 1, looked++)
				wake_if_needed(g, word * 64 + rte_bsf64(bits), SHM_COUNT_WAKES);
		}
	}
}

static __rte_noinline void
sweep(struct shm_group *g)
{
	g->sweep_ns = g->base.ctx->now_ns;
	for (unsigned int i = 0; i < SWEEP_PATHS; i++) {
		if (++g->sweep_cursor >= g->paths_used)
			g->sweep_cursor = 0;
		wake_if_needed(g, g->sweep_cursor, SHM_COUNT_SWEPT);
	}
}

bool
shm_poll(struct path_group *group)
{
	struct shm_group *g = shm_group_of(group);
	uint64_t now = group->ctx->now_ns, cooling_ns;
	uint32_t moved = 0, quiet_looks;
	bool busy = !list_is_empty(&group->ctx->readable);

	if (unlikely((g->rung | __atomic_load_n(&g->bell->summary, __ATOMIC_RELAXED)) != 0))
		answer_bell(g);
	if (unlikely(now - g->sweep_ns >= SWEEP_NS))
		sweep(g);
	cooling_ns = g->hot_count > FEW_PATHS ? COOLING_NS : SLOW_COOLING_NS;
	quiet_looks = g->hot_count > POLL_PATHS ? POLL_QUIET_PATHS : POLL_PATHS;

	/* A turn drops no path but its own, so the list lasts for this many. */
	for (uint32_t turns = RTE_MIN(g->hot_count, (uint32_t)POLL_PATHS);
	     turns > 0 && moved < POLL_BYTES; turns--) {
		struct shm_path *p;

		/* Downwards, since a dropped path's place is taken by the last. */
		if (g->hot_cursor == 0 || g->hot_cursor > g->hot_count)
			g->hot_cursor = g->hot_count;
		p = g->hot[--g->hot_cursor];
		if (p->rx.unacked != 0)
			shm_rx_tell(p);
		if (has_other_news(p) ||
		    (unlikely(p->base.state != PATH_UP) && has_message_news(p))) {
			shm_warm(p);
			moved += full_turn(p);
			busy = true;
		} else if (has_message_news(p)) {
			shm_rx_look(p);
			busy = true;
		} else if (unlikely(now - p->polling.active_ns >=
				    (p->polling.recurs ? SLOW_COOLING_NS : cooling_ns))) {
			shm_cool(p);
		} else if (g->hot_count <= FEW_PATHS) {
			shm_reader_anticipate(&p->in);
		} else if (--quiet_looks == 0) {
			break;
		}
	}
	return busy;
}

int
shm_fd(struct path_group *group)
{
	int *place = &shm_dev_of(group->dev)->group_fds[shm_group_of(group)->index];

	if (*place < 0) {
		int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

		if (fd < 0)
			return shm_fail_system(errno, "let a worker sleep");
		__atomic_store_n(place, fd, __ATOMIC_RELEASE);
	}
	return *place;
}

uint64_t
shm_arm(struct path_group *group)
{
	struct shm_group *g = shm_group_of(group);
	uint64_t now_ns = group->ctx->now_ns, wake_ns = UINT64_MAX;
	bool was_behind = g->rung != 0;
	eventfd_t count;

	if (group->failure != 0)
		return wake_ns;
	eventfd_read(shm_fd(group), &count);
	__atomic_fetch_add(&g->bell->sleeps, 1, __ATOMIC_SEQ_CST);
	/* An answer takes a path's mark away, so rings that came with no WAKE go first. */
	answer_bell(g);
	if (was_behind || g->rung != 0)
		return now_ns;
	for (uint32_t i = 0; i < g->hot_count; i++) {
		struct shm_path *p = g->hot[i];
		uint32_t marks = SHM_ASLEEP | (p->polling.waits ? SHM_WAITS : 0);

		if (p->rx.unacked != 0)
			shm_rx_tell(p);
		if ((marks & ~p->polling.flags) != 0)
			wake_ns = now_ns + GRACE_NS;
		shm_set_flags(p, marks, 0);
		if (has_news(p))
			return now_ns;
	}
	return wake_ns;
}
