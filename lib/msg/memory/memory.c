/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers or allocates the application's memory, wraps it as mbufs, and exports it to peers. */
#include <sys/mman.h>

#include <rte_errno.h>

#include "msg/memory/host.h"
#include "msg/memory/key.h"
#include "msg/memory/memory.h"
#include "util/chain.h"
#include "util/list.h"
#include "util/mbufs.h"

/* The most that an mbuf holds in whole pages, so that fragments seldom straddle two. */
#define SEGMENT_SIZE (60u * 1024)

#define MIN_DATA_ROOM 128

/*
 * What one segment of a wrapped buffer is attached to. Each has its own, since DPDK counts
 * references in 16 bits. It lives in an mbuf, so that freeing it needs no allocator.
 */
struct piece {
	struct rte_mbuf_ext_shared_info shared;
	struct rte_mbuf *home;
	struct piece *first; /* which alone has the rest, and goes last */
	uint64_t *pin_count;
	void (*on_free)(void *arg);
	void *arg;
	uint32_t pieces_left;
};

_Static_assert(sizeof(struct piece) <= MIN_DATA_ROOM, "a piece must fit its mbuf");

static struct rdmsg *
engine_of(const struct region *region)
{
	return LIST_MEMBER(region->table, struct rdmsg, regions);
}

int
rdmsg_mem_register(struct rdmsg *engine, void *addr, size_t length, unsigned int flags,
		   struct rdmsg_mem **mem)
{
	unsigned int access = flags & RDMSG_MEM_READ_ONLY ? 0 : RDMSG_ACCESS_LOCAL_WRITE;
	struct region *region;
	int rc;

	if (addr == NULL || length == 0 || length > KEY_MAX_LENGTH ||
	    length > UINTPTR_MAX - (uintptr_t)addr)
		return rdmsg_fail(EINVAL,
				  "%zu bytes at %p cannot be registered: give a real range.",
				  length, addr);
	if ((flags & ~RDMSG_MEM_READ_ONLY) != 0)
		return rdmsg_fail(
			EINVAL, "The flags %#x are unknown: give 0 or RDMSG_MEM_READ_ONLY.", flags);
	rc = region_add(&engine->regions, REGION_APP, engine->regions.all, addr, length, access,
			NULL, &region);
	if (rc == 0)
		*mem = (struct rdmsg_mem *)region;
	return rc;
}

static unsigned int
remote_rights(unsigned int access)
{
	return (access & RDMSG_EXPORT_READ ? RDMSG_ACCESS_REMOTE_READ : 0) |
	       (access & RDMSG_EXPORT_WRITE ? RDMSG_ACCESS_REMOTE_WRITE : 0);
}

static int
map_private(size_t length, void **addr)
{
	*addr = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (*addr == MAP_FAILED)
		return rdmsg_fail(ENOMEM, "There are no %zu bytes to allocate: ask for fewer.",
				  length);
	return 0;
}

/* Revoking an area's key puts other pages in its place, which a NIC would not follow. */
static struct rdmsg_dev *
device_with_areas(const struct rdmsg *engine)
{
	struct rdmsg_dev *dev = engine->regions.devs[0];

	if (engine_has_choice(engine) && (engine->regions.namer >= 0 || device_is_dead(engine, 0)))
		return NULL;
	return dev->ops->area_open != NULL ? dev : NULL;
}

static int
allocate(struct rdmsg *engine, size_t length, unsigned int access, struct region **region)
{
	struct rdmsg_dev *dev = device_with_areas(engine);
	void *bytes;
	int rc = dev != NULL ? dev->ops->area_open(dev, length, remote_rights(access), &bytes)
			     : map_private(length, &bytes);

	if (rc != 0)
		return rc;
	rc = region_add(&engine->regions, REGION_APP, engine->regions.all, bytes, length,
			RDMSG_ACCESS_LOCAL_WRITE | (dev != NULL ? RDMSG_ACCESS_MAP : 0), NULL,
			region);
	if (rc == 0) {
		(*region)->allocated = bytes;
		return 0;
	}
	if (dev != NULL)
		dev->ops->area_close(dev, bytes);
	munmap(bytes, length);
	return rc;
}

int
rdmsg_mem_alloc(struct rdmsg *engine, size_t length, unsigned int access, void **addr,
		struct rdmsg_mem **mem)
{
	struct region *region;
	int rc;

	if (length == 0 || (access & ~RDMSG_EXPORT_WRITE) != RDMSG_EXPORT_READ)
		return rdmsg_fail(EINVAL,
				  "Give at least one byte, and RDMSG_EXPORT_READ with or without "
				  "RDMSG_EXPORT_WRITE: a peer can read whatever it maps.");
	if (mem_exceeds_host(length))
		return rdmsg_fail(ENOMEM, "%zu bytes are more than this host has: ask for fewer.",
				  length);
	pthread_mutex_lock(&engine->devices_lock);
	rc = allocate(engine, length, access, &region);
	pthread_mutex_unlock(&engine->devices_lock);
	if (rc == 0) {
		*mem = (struct rdmsg_mem *)region;
		*addr = region->allocated;
	}
	return rc;
}

int
rdmsg_mem_deregister(struct rdmsg_mem *mem)
{
	struct region_table *table;
	int rc;

	if (mem == NULL)
		return 0;
	table = mem_region(mem)->table;
	if (!region_withdraw(mem_region(mem)))
		return rdmsg_fail(EBUSY,
				  "The memory is in use by a wrapped buffer, a read or a write: "
				  "wait for its callback or DONE, or abort its connection.");
	rc = region_remove_withdrawn(mem_region(mem));
	region_table_settle(table);
	return rc;
}

static int
check_range(struct rdmsg_mem *mem, const void *addr, size_t length)
{
	const struct region *region = mem_region(mem);
	uint64_t offset;

	if (mem == NULL)
		return rdmsg_fail(EINVAL,
				  "The memory handle is NULL: get one from rdmsg_mem_register().");
	offset = (uintptr_t)addr - region->start;
	if (offset > region->length || length > region->length - offset)
		return rdmsg_fail(
			EFAULT,
			"%zu bytes at %p are not within the registered memory: register all "
			"of them.",
			length, addr);
	return 0;
}

int
mem_check_piece(const struct rdmsg *engine, const struct rdmsg_iov *piece, bool written)
{
	const struct region *region = mem_region(piece->mem);
	int rc = check_range(piece->mem, piece->addr, piece->length);

	if (rc != 0)
		return rc;
	if (region->table != &engine->regions)
		return rdmsg_fail(EINVAL, "The memory is registered with another engine: register "
					  "it with this one too.");
	if (written && !(region->access & RDMSG_ACCESS_LOCAL_WRITE))
		return rdmsg_fail(EROFS,
				  "A read's target or a call's sink cannot be read-only memory: "
				  "register it without RDMSG_MEM_READ_ONLY.");
	return 0;
}

int
rdmsg_mem_export(struct rdmsg_mem *mem, void *addr, size_t length, unsigned int access,
		 struct rdmsg_key *key)
{
	struct region *parent = mem_region(mem), *region;
	unsigned int rights = remote_rights(access);
	int rc = check_range(mem, addr, length);

	if (rc < 0)
		return rc;
	if (length == 0 || access == 0 || (access & ~(RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE)) != 0)
		return rdmsg_fail(EINVAL, "There is nothing to export: give at least one byte, and "
					  "RDMSG_EXPORT_READ, RDMSG_EXPORT_WRITE or both.");
	if ((access & RDMSG_EXPORT_WRITE) && !(parent->access & RDMSG_ACCESS_LOCAL_WRITE))
		return rdmsg_fail(EROFS,
				  "Read-only memory cannot be exported for writing: register it "
				  "without RDMSG_MEM_READ_ONLY.");
	if (access & RDMSG_EXPORT_WRITE)
		rights |= RDMSG_ACCESS_LOCAL_WRITE;
	rights |= parent->access & RDMSG_ACCESS_MAP;
	/* A registration of its own, so that the device enforces exactly this range. */
	rc = region_add(parent->table, REGION_EXPORT, parent->devices, addr, length, rights, parent,
			&region);
	if (rc < 0)
		return rc;
	key_encode(&(struct key){region->name.remote_addr, length, engine_of(parent)->incarnation,
				 region->name.rkey, access},
		   key);
	return 0;
}

int
rdmsg_mem_revoke(struct rdmsg_mem *mem, const struct rdmsg_key *bytes)
{
	struct key key;
	int rc = key_decode(bytes, &key);

	if (rc < 0)
		return rc;
	rc = -ENOENT;
	if (mem != NULL && key.incarnation == engine_of(mem_region(mem))->incarnation)
		rc = region_remove_export(
			mem_region(mem),
			&(struct region_export){key.remote_addr, key.length, key.rkey});
	if (rc == -ENOENT)
		return rdmsg_fail(
			ENOENT,
			"The key is not a live export of this memory: revoke each key once, "
			"where it was made.");
	region_table_settle(mem_region(mem)->table);
	return rc;
}

static void
on_last_reference(void *addr __rte_unused, void *opaque)
{
	struct piece *piece = opaque, *first = piece->first;
	struct piece whole;

	if (piece != first)
		rte_pktmbuf_free(piece->home);
	/* Segments may be freed on several lcores: the last must see the others' writes. */
	if (__atomic_sub_fetch(&first->pieces_left, 1, __ATOMIC_ACQ_REL) > 0)
		return;
	whole = *first;
	rte_pktmbuf_free(whole.home);
	/* First, so that the callback may deregister the memory. */
	region_unpin(whole.pin_count);
	if (whole.on_free != NULL)
		whole.on_free(whole.arg);
}

static int
check_wrap(struct rdmsg_mem *mem, struct rte_mempool *pool, const void *addr, size_t length)
{
	int rc = check_range(mem, addr, length);

	if (rc == 0)
		rc = pool_check(pool);
	if (rc != 0)
		return rc;
	if (rte_pktmbuf_data_room_size(pool) < MIN_DATA_ROOM || rdmsg_pool_is_pinned(pool))
		return rdmsg_fail(EINVAL,
				  "Pool '%s' cannot wrap memory: use an ordinary one with a data "
				  "room of at least 128 bytes.",
				  pool->name);
	if (length > (size_t)SEGMENT_SIZE * RTE_MBUF_MAX_NB_SEGS)
		return rdmsg_fail(EMSGSIZE,
				  "%zu bytes are more than an mbuf chain can hold: wrap them in "
				  "parts.",
				  length);
	return 0;
}

struct rte_mbuf *
rdmsg_mem_wrap(struct rdmsg_mem *mem, struct rte_mempool *pool, const void *addr, size_t length,
	       void (*on_free)(void *arg), void *arg)
{
	uint32_t segments = length == 0 ? 1 : (length - 1) / SEGMENT_SIZE + 1;
	char *at = (char *)(uintptr_t)addr;
	struct rte_mbuf *head;
	struct piece *first;
	uint64_t *pin_count;

	if (check_wrap(mem, pool, addr, length) < 0)
		return NULL;
	/* A byte for each mbuf: they get their real lengths below. */
	head = rdmsg_chain_alloc(pool, 2 * segments, 1);
	if (head == NULL) {
		rdmsg_error_set(
			ENOBUFS,
			"Pool '%s' lacks the %u mbufs to wrap %zu bytes: try again once some "
			"are freed, or enlarge it.",
			pool->name, 2 * segments, length);
		return NULL;
	}
	first = head->next->buf_addr;
	head->nb_segs = segments;
	head->pkt_len = length;
	pin_count = region_pin_count(mem_region(mem), region_own_stripe());
	region_pin(pin_count);

	/* Every second mbuf leaves the chain, to hold the piece of the one before it. */
	for (struct rte_mbuf *segment = head; segment != NULL; segment = segment->next) {
		uint16_t size = RTE_MIN(length, (size_t)SEGMENT_SIZE);
		struct rte_mbuf *home = segment->next;
		struct piece *piece = home->buf_addr;

		segment->next = home->next;
		home->next = NULL;
		*piece = (struct piece){{on_last_reference, piece, 1},
					home,
					first,
					pin_count,
					on_free,
					arg,
					segments};
		rte_pktmbuf_attach_extbuf(segment, at, RTE_BAD_IOVA, size, &piece->shared);
		segment->data_len = size;
		at += size;
		length -= size;
	}
	return head;
}
