/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers' shares: mapped read-only by the control thread, and kept for as long as their links. */
#include <fcntl.h>
#include <sys/mman.h>

#include "borrow.h"
#include "memory.h"

#define MAX_MAPPINGS 4096 /* so that peers cannot use up the process's */
#define STAT_BLOCK 512

/* A file with holes would have this process pay for the pages that it reads. */
static struct shm_peer_share *
map_share(struct shm_dev *dev, int fd, const struct stat *file)
{
	size_t size = file->st_size;
	struct shm_peer_share *share;
	void *bytes;

	if (dev->peer_share_count == MAX_MAPPINGS ||
	    size > dev->options.max_mapped - dev->peer_share_bytes ||
	    size > (size_t)file->st_blocks * STAT_BLOCK)
		return NULL;
	bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	share = malloc(sizeof(*share));
	if (share == NULL) {
		munmap(bytes, size);
		return NULL;
	}
	madvise(bytes, size, MADV_DONTDUMP);
	*share =
		(struct shm_peer_share){bytes, size, .device = file->st_dev, .inode = file->st_ino};
	LIST_INSERT_HEAD(&dev->peer_shares, share, entry);
	dev->peer_share_count++;
	dev->peer_share_bytes += size;
	return share;
}

static struct shm_peer_share *
get_share(struct shm_dev *dev, int fd)
{
	struct shm_peer_share *share;
	struct stat file;

	/* Without one of these seals, the peer could make holes once it has been checked. */
	if (!(fcntl(fd, F_GET_SEALS) & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) ||
	    !shm_memory_is_sound(fd, &file))
		return NULL;
	LIST_FOREACH(share, &dev->peer_shares, entry)
		if (share->device == file.st_dev && share->inode == file.st_ino)
			return share;
	return map_share(dev, fd, &file);
}

bool
shm_borrow_consider(struct shm_link *link, int fd)
{
	struct shm_peer_share *share;

	if (link->offers_seen == SHM_MAX_SHARES)
		return false;
	share = get_share(shm_dev_of(link->base.dev), fd);
	if (share != NULL)
		share->users++;
	else
		SHM_LOG(INFO, "A shared pool of process %d was not mapped, so its data is copied.",
			link->peer_pid);
	__atomic_store_n(&link->peer_shares[link->offers_seen++], share, __ATOMIC_RELEASE);
	return true;
}

void
shm_borrow_end(struct shm_link *link)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);

	for (unsigned int i = 0; i < link->offers_seen; i++) {
		struct shm_peer_share *share = link->peer_shares[i];

		if (share == NULL || --share->users != 0)
			continue;
		dev->peer_share_count--;
		dev->peer_share_bytes -= share->size;
		LIST_REMOVE(share, entry);
		munmap((void *)(uintptr_t)share->bytes, share->size);
		free(share);
	}
}

const uint8_t *
shm_borrow_find(const struct shm_link *link, const struct shm_piece *piece)
{
	const struct shm_peer_share *share;

	if (unlikely(piece->share >= SHM_MAX_SHARES))
		return NULL;
	share = __atomic_load_n(&link->peer_shares[piece->share], __ATOMIC_ACQUIRE);
	if (unlikely(share == NULL || piece->offset > share->size ||
		     piece->length > share->size - piece->offset))
		return NULL;
	return share->bytes + piece->offset;
}
