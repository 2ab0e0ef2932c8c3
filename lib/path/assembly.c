/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a received message together in mbufs. */
#include <rte_memcpy.h>

#include "path/assembly.h"

bool
path_starve(struct path *path)
{
	COUNT(path_ctx(path), stalls_pool, !path->starved);
	path_set_starved(path, true);
	path->rx_blocked = true;
	return false;
}

static inline uint32_t
mbufs_for(const struct assembly *a, const struct path *path)
{
	return pieces_of(a->length, path_ctx(path)->limits.rx_buffer_size);
}

static bool
claim(struct assembly *a, struct path *path)
{
	struct worker_ctx *ctx = path_ctx(path);
	bool was_waiting = list_is_linked(&path->rx_wait.link);

	a->segment = a->first =
		rx_pool_claim(&ctx->rx, &path->rx_wait, mbufs_for(a, path), ctx->tick_ns);
	path->rx_blocked = a->first == NULL;
	COUNT(ctx, stalls_pool, a->first == NULL && !was_waiting);
	a->claimed = a->first != NULL ? mbufs_for(a, path) : 0;
	return a->first != NULL;
}

bool
assembly_begin(struct assembly *a, struct path *path, uint32_t length, bool is_long)
{
	a->left = a->length = length;
	a->offset = 0;
	if (is_long)
		return claim(a, path);
	/* A peer that shares memory may have named another length at the last look. */
	rx_pool_stop_waiting(&path->rx_wait);
	a->segment = a->first = rx_pool_take(&path_ctx(path)->rx, mbufs_for(a, path));
	return a->first != NULL || path_starve(path);
}

void
assembly_fill(struct assembly *a, struct path *path, const uint8_t *from, uint32_t length)
{
	struct worker_ctx *ctx = path_ctx(path);
	const uint32_t size = ctx->limits.rx_buffer_size;

	for (uint32_t part; length > 0; from += part, length -= part) {
		if (a->offset == size) {
			a->segment = a->segment->next;
			a->offset = 0;
			if (a->claimed != 0)
				rx_pool_note_filled(&ctx->rx, &path->rx_wait);
		}
		if (a->offset == 0)
			buffer_set_length(a->segment, ctx->rx.rearm, RTE_MIN(a->left, size));
		part = RTE_MIN(length, size - a->offset);
		/* It goes front to back, as prefetchers need, which libc's does not always. */
		rte_memcpy(buffer_payload(a->segment) + a->offset, from, part);
		a->offset += part;
		a->left -= part;
	}
}

struct rte_mbuf *
assembly_end(struct assembly *a, struct path *path)
{
	struct rx_pool *rx = &path_ctx(path)->rx;
	struct rte_mbuf *msg = a->first;

	if (unlikely(a->length == 0))
		buffer_set_length(msg, rx->rearm, 0);
	msg->pkt_len = a->length;
	msg->nb_segs = mbufs_for(a, path);
	message_set_conn(msg, path->handle);
	rx_pool_unclaim(rx, &path->rx_wait, a->claimed);
	a->claimed = 0;
	a->first = NULL;
	return msg;
}

void
assembly_drop(struct assembly *a, struct path *path)
{
	rx_pool_put_list(a->first);
	rx_pool_unclaim(&path_ctx(path)->rx, &path->rx_wait, a->claimed);
	rx_pool_stop_waiting(&path->rx_wait);
	path_set_starved(path, false);
	*a = (struct assembly){0};
	path->unread = path->rx_blocked = false;
}

void
assembly_update(struct assembly *a, struct path *path)
{
	if (path->paused) {
		rx_pool_stop_waiting(&path->rx_wait);
		path->rx_blocked = false;
	} else if (list_is_linked(&path->rx_wait.link) && claim(a, path)) {
		path_wake_rx(path);
	}
}
