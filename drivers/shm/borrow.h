/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiver's half of the single copy: it maps what a peer offers, and follows references. */
#ifndef RDMSG_SHM_BORROW_H
#define RDMSG_SHM_BORROW_H

#include "link.h"

/* A peer's share, mapped once for all the links on which it was offered. */
struct shm_peer_share {
	uint8_t *bytes;
	size_t size;
	bool writable;
	LIST_ENTRY(shm_peer_share) entry;
	dev_t device;
	ino_t inode;
	unsigned int users;
};

/*
 * The control thread's. An offer that cannot be taken, -1 for one, is left unanswered, and the
 * peer goes on copying. Returns false if the peer has made too many.
 */
bool shm_borrow_consider(struct shm_link *link, int fd);
void shm_borrow_end(struct shm_link *link);

/* Maps a peer's file, or shares its mapping. NULL if the file is unsound or over a limit. */
struct shm_peer_share *shm_borrow_get(struct shm_dev *dev, int fd);
void shm_borrow_put(struct shm_dev *dev, struct shm_peer_share *share);

/* A worker's. Returns NULL unless all of the piece is in memory that this link's peer offered. */
const uint8_t *shm_borrow_find(const struct shm_link *link, const struct shm_piece *piece);

#endif
