/* SPDX-License-Identifier: BSD-3-Clause */
/* An arena's life at either end: made and offered, or mapped, and unmapped by its last user. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arena.h"
#include "memory.h"

struct shm_arena_count *
shm_arena_count_create(void)
{
	struct shm_arena_count *count = malloc(sizeof(*count));

	if (count != NULL)
		count->users = 1;
	return count;
}

void
shm_arena_count_put(struct shm_arena_count *count)
{
	if (count != NULL && __atomic_sub_fetch(&count->users, 1, __ATOMIC_ACQ_REL) == 0)
		free(count);
}

static bool
has_room(const struct shm_dev *dev)
{
	return __atomic_load_n(&dev->arenas->users, __ATOMIC_RELAXED) <= dev->options.max_arenas;
}

/* Takes over the mapping. */
static struct shm_arena *
create(struct shm_dev *dev, void *bytes, uint32_t slots, bool sends)
{
	size_t size = sizeof(struct shm_arena) + slots * sizeof(struct rte_mbuf_ext_shared_info);
	struct shm_arena *arena = calloc(1, size + (sends ? sizeof(struct shm_slot_alloc) : 0));

	if (arena == NULL) {
		munmap(bytes, shm_arena_size(slots));
		return NULL;
	}
	*arena = (struct shm_arena){bytes, slots, dev->arenas,
				    .alloc = sends ? RTE_PTR_ADD(arena, size) : NULL};
	__atomic_fetch_add(&dev->arenas->users, 1, __ATOMIC_RELAXED);
	/* A core dump would fill its holes. */
	madvise(bytes, shm_arena_size(slots), MADV_DONTDUMP);
	return arena;
}

/* The balance is below zero from the first free until the link's end. */
static void
add_to_balance(struct shm_arena *arena, int64_t change)
{
	if (__atomic_add_fetch(&arena->balance, change, __ATOMIC_ACQ_REL) != 0)
		return;
	munmap(arena->bytes, shm_arena_size(arena->slots));
	shm_arena_count_put(arena->count);
	free(arena);
}

void
shm_slot_freed(void *buffer, void *opaque)
{
	struct shm_arena *arena = opaque;
	uint32_t slot = (uint32_t)((uint8_t *)buffer - arena->bytes) / SHM_SLOT_SIZE;

	__atomic_fetch_xor(&arena->back[slot / SHM_WORD_SLOTS], RTE_BIT64(slot % SHM_WORD_SLOTS),
			   __ATOMIC_RELEASE);
	add_to_balance(arena, -1);
}

static void
log_no_arena(const struct shm_link *link, const char *way)
{
	SHM_LOG_SELDOM(
		shm_dev_of(link->base.dev), NOTICE,
		"A connection has no arena, so its messages %s process %d are copied: check "
		"memory, \"ulimit -n\" and max_arenas, which counts each that a held mbuf lies in.",
		way, link->peer_pid);
}

void
shm_arena_offer(struct shm_link *link)
{
	struct shm_message message = {.type = SHM_MESSAGE_ARENA};
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	uint32_t slots = shm_link_slots(link);
	struct shm_arena *arena = NULL;
	bool waits = !has_room(dev);
	void *bytes;
	int fd =
		waits ? -1 : shm_memory_create("rdmsg-arena", shm_arena_size(slots), false, &bytes);

	__atomic_store_n(&link->arena_waits, waits, __ATOMIC_RELAXED);
	if (fd >= 0)
		arena = create(dev, bytes, slots, true);
	__atomic_store_n(&link->arena, arena, __ATOMIC_RELEASE);
	if (arena == NULL || shm_link_send(link, &message, &fd, 1) < 0)
		log_no_arena(link, "to");
	if (fd >= 0)
		close(fd);
}

/* It has holes, which a peer could have this process pay for: the options bound that. */
static void
map_peers(struct shm_link *link, int fd)
{
	uint32_t slots = shm_link_slots(link);
	struct shm_arena *arena = NULL;
	void *bytes = MAP_FAILED;
	struct stat file;

	if (shm_memory_is_sound(fd, &file) && (size_t)file.st_size == shm_arena_size(slots))
		bytes = mmap(NULL, shm_arena_size(slots), PROT_READ, MAP_SHARED, fd, 0);
	if (bytes != MAP_FAILED)
		arena = create(shm_dev_of(link->base.dev), bytes, slots, false);
	__atomic_store_n(&link->peer_arena, arena, __ATOMIC_RELEASE);
}

bool
shm_arena_consider(struct shm_link *link, int fd)
{
	struct stat file;

	if (link->arena_seen)
		return false;
	link->arena_seen = true;
	if (has_room(shm_dev_of(link->base.dev)))
		map_peers(link, fd);
	else if (shm_memory_is_sound(fd, &file))
		__atomic_store_n(&link->peer_arena_fd, fcntl(fd, F_DUPFD_CLOEXEC, 0),
				 __ATOMIC_RELAXED);
	if (link->peer_arena == NULL)
		log_no_arena(link, "from");
	return true;
}

bool
shm_arena_can_retry(const struct shm_link *link)
{
	return (__atomic_load_n(&link->arena_waits, __ATOMIC_RELAXED) ||
		__atomic_load_n(&link->peer_arena_fd, __ATOMIC_RELAXED) >= 0) &&
	       has_room(shm_dev_of(link->base.dev));
}

void
shm_arena_retry(struct shm_link *link)
{
	const struct shm_dev *dev = shm_dev_of(link->base.dev);

	if (link->peer_arena_fd >= 0 && has_room(dev)) {
		map_peers(link, link->peer_arena_fd);
		close(__atomic_exchange_n(&link->peer_arena_fd, -1, __ATOMIC_RELAXED));
		shm_link_tell_mapped(link);
	}
	if (link->arena_waits && has_room(dev))
		shm_arena_offer(link);
}

void
shm_arena_end(struct shm_link *link)
{
	if (link->peer_arena_fd >= 0)
		close(link->peer_arena_fd);
	if (link->arena != NULL)
		add_to_balance(link->arena, (int64_t)link->arena->mbufs_made);
	if (link->peer_arena != NULL)
		add_to_balance(link->peer_arena, (int64_t)link->peer_arena->mbufs_made);
}
