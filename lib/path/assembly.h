/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a received message together in mbufs, for a transport that copies it there as it comes. */
#ifndef RDMSG_PATH_ASSEMBLY_H
#define RDMSG_PATH_ASSEMBLY_H

#include "path/path.h"

/* While `first` is set, a message has all of its mbufs, and lacks `left` bytes. */
struct assembly {
	struct rte_mbuf *first;
	struct rte_mbuf *segment;
	uint32_t offset;
	uint32_t length;
	uint32_t left;
	uint32_t claimed;
};

/* Blocks rx() until the next visit, for want of mbufs. Returns false. */
bool path_starve(struct path *path);

/*
 * Returns false, with the path blocked, if there are no mbufs. A long message may never be
 * finished, so it must be admitted by rx_pool_claim(). A short one must be all there.
 */
bool assembly_begin(struct assembly *a, struct path *path, uint32_t length, bool is_long);
/* The message must lack that many bytes. */
void assembly_fill(struct assembly *a, struct path *path, const uint8_t *from, uint32_t length);
/* It must lack none. */
struct rte_mbuf *assembly_end(struct assembly *a, struct path *path);
/* Frees what it has, and ends any wait for mbufs. */
void assembly_drop(struct assembly *a, struct path *path);
/* The contract's update_rx(). */
void assembly_update(struct assembly *a, struct path *path);

/* At the end of rx(). */
static inline void
path_update_starved(struct path *path, bool moved)
{
	if (unlikely(path->starved) && (moved || !path->rx_blocked))
		path_set_starved(path, false);
	if (unlikely(path->rx_blocked) && !list_is_linked(&path->rx_wait.link))
		path_set_starved(path, true);
}

/* At each visit, since nothing says when a pool fills again. */
static inline void
path_retry_starved(struct path *path)
{
	if (path->starved && path->unread) {
		path->rx_blocked = false;
		path_wake_rx(path);
	}
}

#endif
