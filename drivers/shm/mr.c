/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registered memory. A lane announces the table entry that it is about to use, and deregistration
 * empties the entry and then looks at the announcements. All four accesses are sequentially
 * consistent, so either the lane finds nothing, or deregistration waits for its one record.
 */
#include <errno.h>
#include <sched.h>
#include <stdio.h>

#include "device.h"

struct shm_mr {
	struct rdmsg_mr base;
	uint8_t *addr;
	size_t length;
	unsigned int access;
};

static struct shm_mr **
entry_of(const struct shm_dev *dev, uint32_t rkey)
{
	return &dev->mrs[rkey % SHM_MAX_MRS];
}

/* A device would refuse such a range, where a copy would crash. Without /proc, all is allowed. */
static bool
is_mapped(uintptr_t start, uintptr_t end, bool writable)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t size = 0;

	if (maps == NULL)
		return true;
	while (start < end && getline(&line, &size, maps) > 0) {
		char *at;
		uintptr_t from = strtoul(line, &at, 16), to = strtoul(at + 1, &at, 16);

		if (to <= start)
			continue;
		if (from > start || at[1] != 'r' || (writable && at[2] != 'w'))
			break;
		start = to;
	}
	free(line);
	fclose(maps);
	return start >= end;
}

int
shm_mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
		struct rdmsg_mr **result)
{
	struct shm_dev *dev = shm_dev_of(base);
	struct shm_mr *mr;

	if (addr == NULL || length == 0 || length > UINTPTR_MAX - (uintptr_t)addr)
		return rdmsg_fail(EINVAL, "Cannot register %zu bytes at %p: give a real range.",
				  length, addr);
	if ((access & RDMSG_ACCESS_REMOTE_WRITE) && !(access & RDMSG_ACCESS_LOCAL_WRITE))
		return rdmsg_fail(EINVAL,
				  "Memory that peers may write needs local write access too.");
	/* Looking is slow, and what is exported has been registered for local use before. */
	if ((access & ~RDMSG_ACCESS_LOCAL_WRITE) == 0 &&
	    !is_mapped((uintptr_t)addr, (uintptr_t)addr + length, access != 0))
		return rdmsg_fail(
			EFAULT,
			"Cannot register %zu bytes at %p: they must be mapped, and writable "
			"unless they are registered as read-only.",
			length, addr);
	mr = malloc(sizeof(*mr));
	if (mr == NULL)
		return shm_fail_system(ENOMEM, "register memory");
	*mr = (struct shm_mr){.addr = addr, .length = length, .access = access};
	mr->base.rkey = (uint32_t)shm_dev_random(dev);
	/* Above every real address, and with room for any length. */
	mr->base.remote_addr = shm_dev_random(dev) >> 2 | UINT64_C(1) << 62;
	for (unsigned int i = 0; i < SHM_MAX_MRS; i++, mr->base.rkey++) {
		struct shm_mr *none = NULL;

		mr->base.lkey = mr->base.rkey;
		if (__atomic_compare_exchange_n(entry_of(dev, mr->base.rkey), &none, mr, false,
						__ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
			*result = &mr->base;
			return 0;
		}
	}
	free(mr);
	return rdmsg_fail(ENOSPC, "%u ranges are registered already: use fewer, larger ones.",
			  SHM_MAX_MRS);
}

int
shm_mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *mr)
{
	struct shm_dev *dev = shm_dev_of(base);
	struct shm_mr **entry = entry_of(dev, mr->rkey);

	__atomic_store_n(entry, NULL, __ATOMIC_SEQ_CST);
	for (unsigned int i = 0; i < SHM_MAX_LANES; i++)
		while (__atomic_load_n(&dev->slots[i].pinned, __ATOMIC_SEQ_CST) == entry)
			sched_yield();
	free(mr);
	return 0;
}

uint8_t *
shm_mr_pin(struct shm_dev *dev, struct shm_lane_slot *slot, const struct shm_target *target,
	   unsigned int access)
{
	struct shm_mr **entry = entry_of(dev, target->rkey);
	const struct shm_mr *mr;

	__atomic_store_n(&slot->pinned, entry, __ATOMIC_SEQ_CST);
	mr = __atomic_load_n(entry, __ATOMIC_SEQ_CST);
	if (mr != NULL && mr->base.rkey == target->rkey && (mr->access & access)) {
		uint64_t offset = target->addr - mr->base.remote_addr;

		if (offset <= mr->length && target->length <= mr->length - offset)
			return mr->addr + offset;
	}
	shm_mr_unpin(slot);
	return NULL;
}

/* Releases the copy to shm_mr_deregister(). */
void
shm_mr_unpin(struct shm_lane_slot *slot)
{
	__atomic_store_n(&slot->pinned, NULL, __ATOMIC_RELEASE);
}
