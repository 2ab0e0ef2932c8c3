/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's life: joining a link's rings, the flags and heartbeats in them, and letting go. */
#include <errno.h>

#include "memory.h"
#include "slots.h"

struct path *
shm_attach(struct path_group *group, uint32_t index)
{
	struct shm_group *g = shm_group_of(group);
	struct shm_path *p = memset(&g->paths[index], 0, sizeof(*p));
	const struct shm_end end = {g->index, index, group->ctx->limits.window,
				    shm_dev_slots(shm_dev_of(group->dev))};

	path_init(&p->base, group);
	g->paths_used = RTE_MAX(g->paths_used, index + 1);
	memcpy(p->base.endpoint.driver_data, &end, sizeof(end));
	return &p->base;
}

int
shm_open_path(struct path *path)
{
	path->endpoint.qp_num = shm_path_of(path) - shm_group_of(path->group)->paths + 1;
	return path_open_software(path);
}

static uint32_t
detach_link(struct shm_path *p)
{
	uint32_t dropped;

	if (p->link == NULL)
		return 0;
	dropped = shm_rx_drop(p);
	shm_slots_end(p);
	shm_link_send_cmd(p->link, SHM_CMD_DETACH);
	p->link = NULL;
	return dropped;
}

static void
use_rings(struct shm_path *p, struct shm_link *link)
{
	memset(&p->in, 0, sizeof(*p) - offsetof(struct shm_path, in));
	p->link = link;
	p->in = shm_link_reader(link, SHM_MESSAGES);
	p->out = shm_link_writer(link, SHM_MESSAGES);
	p->peer_bell = &link->peer_bells->bells[link->peer.group];
	shm_requester_reset(p);
	shm_responder_reset(p);
	shm_tx_reset(p);
	shm_rx_reset(p);
	shm_in_place_reset(p);
}

int
shm_join(struct path *path)
{
	struct shm_link *link = shm_link_of_route(path->terms.route);
	struct shm_path *p = shm_path_of(path);

	detach_link(p);
	__atomic_store_n(&link->attached, true, __ATOMIC_RELEASE);
	use_rings(p, link);
	/* The peer kept nothing that it had not taken. */
	path_note_taken(path, path->sent);
	path_set_state(path, PATH_JOINED);
	shm_warm(p);
	return 0;
}

void
shm_tell(struct path *path)
{
	struct shm_path *p = shm_path_of(path);

	if (path->state != PATH_UP)
		return;
	shm_rx_tell(p);
	shm_set_flags(p, path->flags, 0);
	shm_announce(p);
	path->flags_out = path->flags;
	COUNT(path_ctx(path), tx_control, 1);
}

/* Whatever the peer has sent or taken counts too, but not this end's reading of old messages. */
static bool
has_shown_life(struct shm_path *p)
{
	uint32_t heartbeats = __atomic_load_n(&p->out.ring->heartbeats, __ATOMIC_RELAXED) +
			      (uint32_t)__atomic_load_n(&p->out.ring->tail, __ATOMIC_RELAXED) +
			      p->responder.requests.tail;
	bool silent = heartbeats == p->peer_heartbeats;
	uint32_t head = silent ? shm_find_head(p, p->peer_head) : p->in.tail;
	bool has_sent = p->was_silent && head != p->peer_head;

	p->peer_heartbeats = heartbeats;
	p->peer_head = head;
	p->was_silent = silent;
	return !silent || has_sent;
}

bool
shm_visit(struct path *path, uint64_t period_ns __rte_unused)
{
	struct shm_path *p = shm_path_of(path);

	path_retry_starved(path);
	/* The peer has said that it is closed, even if it then took that back. */
	if (p->rx.ended)
		shm_fail(path, RDMSG_REASON_DISCONNECTED, 0);
	if (path->state != PATH_UP)
		return false;
	__atomic_store_n(&p->in.ring->heartbeats, ++p->heartbeats, __ATOMIC_RELAXED);
	shm_direct_update(p);
	if (shm_arena_can_retry(p->link))
		shm_link_send_cmd(p->link, SHM_CMD_ROOM);
	if (p->in_place.arena != NULL)
		shm_in_place_return(p);
	/* It may have been just after the visit before. */
	if (has_shown_life(p))
		path_note_heard(path, RTE_MAX(path->heard_ns, p->visited_ns));
	p->visited_ns = path_ctx(path)->polled_ns;
	/* The news that ended a wait may have been seen outside a poll. */
	shm_update_waiting(p);
	return !p->polling.waits && p->rx.message.first == NULL;
}

void
shm_query(struct path *path, struct path_info *info)
{
	struct shm_path *p = shm_path_of(path);
	bool up = path->state == PATH_UP;

	if (up && path->sent != path->peer_taken && shm_writer_has_news(&p->out))
		shm_tx_refresh(p);
	*info = (struct path_info){up ? p->tx.window - (path->sent - path->peer_taken) : 0,
				   path_ctx(path)->limits.window, p->rx.message.claimed};
	if (path->stall == RDMSG_STALL_CREDIT)
		info->tx_credits = 0;
}

/* Whatever the peer did is in the rings already, so there is nothing to wait for. */
void
shm_fail(struct path *path, enum rdmsg_reason reason, uint32_t code)
{
	struct shm_path *p = shm_path_of(path);

	if (!shm_is_live(p))
		return;
	if (p->requester.outstanding > 0)
		shm_requester_turn(p, p->requester.responses.mask);
	shm_follow_peer(p);
	shm_set_failed(p, reason, code);
}

void
shm_stop(struct path *path, bool farewell)
{
	struct shm_path *p = shm_path_of(path);

	if (path->state != PATH_OPEN) {
		if (shm_is_live(p))
			shm_tx_refresh(p);
		path->cut_short = p->tx.cursor.segment != NULL || shm_slots_begun(p) > 0;
		/* This must be seen before any later store to a buffer that was lent. */
		shm_set_flags(p, SHM_CLOSED | (farewell ? PATH_FAREWELL : 0), 0);
		shm_announce(p);
		path->borrowing = false;
		shm_stop_polling(p);
	}
	path_set_stopping(path);
	/* A peer's data is for a connection that the application has heard of. */
	if (p->link != NULL && p->rx.stop_at == 0 && !path->was_up)
		detach_link(p);
	if (p->link != NULL)
		shm_rx_stop(p);
	path_queue_step(path);
}

void
shm_close(struct path *path)
{
	if (!path->unread)
		detach_link(shm_path_of(path));
	path_set_state(path, PATH_IDLE);
}

void
shm_discard(struct path *path)
{
	uint32_t dropped = detach_link(shm_path_of(path));

	COUNT(path_ctx(path), rx_discarded, dropped);
}
