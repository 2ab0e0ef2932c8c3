/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers' shares: mapped read-only by the control thread, and kept for as long as their links. */
#include <fcntl.h>
#include <sys/mman.h>

#include "arena.h"
#include "borrow.h"
#include "memory.h"

#define MAX_PEER_SHARES 4096 /* so that peers cannot use up the process's mappings */
#define STAT_BLOCK 512

static bool
is_writable(int fd)
{
	return !(fcntl(fd, F_GET_SEALS) & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE));
}

/* A file with holes would have this process pay for the pages that it reads. */
static struct shm_peer_share *
map_share(struct shm_dev *dev, int fd, const struct stat *file)
{
	bool writable = is_writable(fd);
	size_t size = file->st_size;
	struct shm_peer_share *share;
	void *bytes;

	if (dev->peer_share_count == MAX_PEER_SHARES ||
	    size > dev->options.max_mapped - dev->peer_share_bytes ||
	    size > (size_t)file->st_blocks * STAT_BLOCK)
		return NULL;
	bytes = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	share = malloc(sizeof(*share));
	if (share == NULL) {
		munmap(bytes, size);
		return NULL;
	}
	madvise(bytes, size, MADV_DONTDUMP);
	*share = (struct shm_peer_share){bytes, size, writable, .device = file->st_dev,
					 .inode = file->st_ino};
	LIST_INSERT_HEAD(&dev->peer_shares, share, entry);
	dev->peer_share_count++;
	dev->peer_share_bytes += size;
	return share;
}

struct shm_peer_share *
shm_borrow_get(struct shm_dev *dev, int fd)
{
	struct shm_peer_share *share;
	struct stat file;

	if (!shm_memory_is_sound(fd, &file))
		return NULL;
	LIST_FOREACH(share, &dev->peer_shares, entry)
		if (share->device == file.st_dev && share->inode == file.st_ino)
			break;
	if (share == NULL)
		share = map_share(dev, fd, &file);
	if (share != NULL)
		share->users++;
	return share;
}

void
shm_borrow_put(struct shm_dev *dev, struct shm_peer_share *share)
{
	if (share == NULL || --share->users != 0)
		return;
	dev->peer_share_count--;
	dev->peer_share_bytes -= share->size;
	LIST_REMOVE(share, entry);
	munmap(share->bytes, share->size);
	free(share);
}

bool
shm_borrow_consider(struct shm_link *link, int fd)
{
	struct shm_peer_share *share;

	if (link->offers_seen == SHM_MAX_SHARES)
		return false;
	/* A peer that could write to the file could make holes once it has been checked. */
	share = is_writable(fd) ? NULL : shm_borrow_get(shm_dev_of(link->base.dev), fd);
	if (share == NULL)
		SHM_LOG(INFO, "A shared pool of process %d was not mapped, so its data is copied.",
			link->peer_pid);
	__atomic_store_n(&link->peer_shares[link->offers_seen++], share, __ATOMIC_RELEASE);
	return true;
}

void
shm_borrow_end(struct shm_link *link)
{
	for (unsigned int i = 0; i < link->offers_seen; i++)
		shm_borrow_put(shm_dev_of(link->base.dev), link->peer_shares[i]);
}

static const uint8_t *
find_in(const uint8_t *bytes, size_t size, const struct shm_piece *piece)
{
	return piece->offset <= size && piece->length <= size - piece->offset
		       ? bytes + piece->offset
		       : NULL;
}

const uint8_t *
shm_borrow_find(const struct shm_link *link, const struct shm_piece *piece)
{
	const struct shm_peer_share *share = NULL;
	const struct shm_arena *arena = NULL;

	if (piece->share < SHM_MAX_SHARES)
		share = __atomic_load_n(&link->peer_shares[piece->share], __ATOMIC_ACQUIRE);
	else if (piece->share == SHM_ARENA_SHARE)
		arena = __atomic_load_n(&link->peer_arena, __ATOMIC_ACQUIRE);
	if (share != NULL)
		return find_in(share->bytes, share->size, piece);
	return arena != NULL ? find_in(arena->bytes, shm_arena_size(arena->slots), piece) : NULL;
}
