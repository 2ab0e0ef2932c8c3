/* SPDX-License-Identifier: BSD-3-Clause */
/* An arena's life at either end: made and offered, or mapped, and unmapped by its last user. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arena.h"
#include "borrow.h"
#include "memory.h"

/* Takes over the mapping. */
static struct shm_arena *
create(void *bytes, uint32_t slots, bool sends)
{
	size_t size = sizeof(struct shm_arena) + slots * sizeof(struct rte_mbuf_ext_shared_info);
	struct shm_arena *arena = calloc(1, size + (sends ? sizeof(struct shm_stock) : 0));

	if (arena == NULL)
		munmap(bytes, shm_arena_size(slots));
	else
		*arena = (struct shm_arena){bytes, slots,
					    .stock = sends ? RTE_PTR_ADD(arena, size) : NULL};
	return arena;
}

/* The balance is below zero from the first free until the link's end. */
static void
add_to_balance(struct shm_arena *arena, int64_t change)
{
	if (__atomic_add_fetch(&arena->balance, change, __ATOMIC_ACQ_REL) != 0)
		return;
	munmap(arena->bytes, shm_arena_size(arena->slots));
	free(arena);
}

void
shm_slot_freed(void *buffer, void *opaque)
{
	struct shm_arena *arena = opaque;
	uint32_t slot = (uint32_t)((uint8_t *)buffer - arena->bytes) / SHM_SLOT_SIZE;

	__atomic_fetch_xor(&arena->back[slot / SHM_WORD_SLOTS], shm_slot_bit(slot),
			   __ATOMIC_RELEASE);
	add_to_balance(arena, -1);
}

void
shm_arena_offer(struct shm_link *link)
{
	uint32_t slots = shm_link_slots(link);
	struct shm_arena *arena;
	void *bytes;
	int fd = shm_memory_create("rdmsg-arena", shm_arena_size(slots), false, &bytes), rc = fd;

	if (fd >= 0) {
		arena = create(bytes, slots, true);
		__atomic_store_n(&link->arena, arena, __ATOMIC_RELEASE);
		rc = arena == NULL
			     ? -ENOMEM
			     : shm_link_send(link, &(struct shm_message){.type = SHM_MESSAGE_ARENA},
					     &fd, 1);
		close(fd);
	}
	if (rc < 0)
		SHM_LOG_SELDOM(
			shm_dev_of(link->base.dev), NOTICE,
			"No arena could be made for process %d (%s), so its messages are copied.",
			link->peer_pid, strerror(-rc));
}

/* It has holes, which a peer could have this process pay for: the option `arena` bounds that. */
bool
shm_arena_consider(struct shm_link *link, int fd)
{
	uint32_t slots = shm_link_slots(link);
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	struct shm_arena *arena = NULL;
	struct stat file;
	void *bytes;

	if (link->arena_seen)
		return false;
	link->arena_seen = true;
	if (shm_memory_is_sound(fd, &file) && (size_t)file.st_size == shm_arena_size(slots) &&
	    (bytes = shm_borrow_map(dev, fd, shm_arena_size(slots), false)) != NULL) {
		arena = create(bytes, slots, false);
		if (arena == NULL)
			shm_borrow_forget(dev, shm_arena_size(slots));
	}
	if (arena == NULL)
		SHM_LOG_SELDOM(dev, NOTICE,
			       "The arena of process %d was not mapped, so its messages are "
			       "copied: check max_mapped and \"ulimit -n\".",
			       link->peer_pid);
	__atomic_store_n(&link->peer_arena, arena, __ATOMIC_RELEASE);
	return true;
}

void
shm_arena_end(struct shm_link *link)
{
	if (link->arena != NULL)
		add_to_balance(link->arena, (int64_t)link->arena->attached);
	if (link->peer_arena == NULL)
		return;
	shm_borrow_forget(shm_dev_of(link->base.dev), shm_arena_size(link->peer_arena->slots));
	add_to_balance(link->peer_arena, (int64_t)link->peer_arena->attached);
}
