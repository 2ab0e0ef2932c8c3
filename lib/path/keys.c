/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registered memory. A lane announces the table entry that it is about to use, and deregistration
 * empties the entry and then looks at the announcements. All four accesses are sequentially
 * consistent, so either the lane finds nothing, or deregistration waits for its one copy.
 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "path/keys.h"

#define MAX_RANGES (1 << 16)

struct range {
	struct rdmsg_mr base;
	uint8_t *addr;
	size_t length;
	unsigned int access;
};

struct rdmsg_keys {
	struct rdmsg_dev_env env;
	struct range **ranges; /* indexed by the low bits of the rkey */
	pthread_mutex_t lock; /* of the next two; lanes never take it */
	uint32_t free_count;
	uint16_t *free_entries;
	/* Two cache lines each, since processors fetch them in pairs. */
	struct {
		_Alignas(128) struct range **pinned; /* the entry whose range it copies, or NULL */
	} lanes[RDMSG_KEYS_MAX_LANES];
};

struct rdmsg_keys *
rdmsg_keys_create(const struct rdmsg_dev_env *env)
{
	struct rdmsg_keys *keys = aligned_alloc(_Alignof(struct rdmsg_keys), sizeof(*keys));

	if (keys == NULL)
		return NULL;
	*keys = (struct rdmsg_keys){
		.env = *env,
		.ranges = calloc(MAX_RANGES, sizeof(struct range *)),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.free_count = MAX_RANGES,
		.free_entries = malloc(MAX_RANGES * sizeof(uint16_t)),
	};
	if (keys->ranges == NULL || keys->free_entries == NULL) {
		rdmsg_keys_free(keys);
		return NULL;
	}
	for (unsigned int i = 0; i < MAX_RANGES; i++)
		keys->free_entries[i] = i;
	return keys;
}

void
rdmsg_keys_free(struct rdmsg_keys *keys)
{
	if (keys == NULL)
		return;
	for (unsigned int i = 0; keys->ranges != NULL && i < MAX_RANGES; i++)
		if (keys->ranges[i] != NULL)
			free(keys->ranges[i]);
	free(keys->free_entries);
	free(keys->ranges);
	free(keys);
}

static struct range **
entry_of(const struct rdmsg_keys *keys, uint32_t rkey)
{
	return &keys->ranges[rkey % MAX_RANGES];
}

/* Draws an rkey whose entry is free. Both its halves are random. Returns false if none is free. */
static bool
take_rkey(struct rdmsg_keys *keys, uint32_t *rkey)
{
	uint64_t random = keys->env.random(keys->env.arg);
	bool found;

	pthread_mutex_lock(&keys->lock);
	found = keys->free_count > 0;
	if (found) {
		uint16_t *entry = &keys->free_entries[(random >> 32) % keys->free_count];

		*rkey = (uint32_t)random / MAX_RANGES * MAX_RANGES + *entry;
		*entry = keys->free_entries[--keys->free_count];
	}
	pthread_mutex_unlock(&keys->lock);
	return found;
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
rdmsg_keys_register(struct rdmsg_keys *keys, void *addr, size_t length, unsigned int access,
		    struct rdmsg_mr **result)
{
	struct range *mr;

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
		return rdmsg_fail(
			ENOMEM,
			"Cannot register memory: the process is out of it; raise \"ulimit -v\".");
	*mr = (struct range){.addr = addr, .length = length, .access = access};
	if (!take_rkey(keys, &mr->base.rkey)) {
		free(mr);
		return rdmsg_fail(ENOSPC,
				  "%u ranges are registered already: use fewer, larger ones.",
				  MAX_RANGES);
	}
	mr->base.lkey = mr->base.rkey;
	/* Above every real address, and with room for any length. */
	mr->base.remote_addr = keys->env.random(keys->env.arg) >> 2;
	mr->base.remote_addr = RTE_MIN(mr->base.remote_addr, (UINT64_C(1) << 62) - length);
	mr->base.remote_addr |= access & RDMSG_ACCESS_MAP ? RDMSG_KEYS_MAPPABLE : UINT64_C(1) << 62;
	__atomic_store_n(entry_of(keys, mr->base.rkey), mr, __ATOMIC_SEQ_CST);
	*result = &mr->base;
	return 0;
}

void
rdmsg_keys_deregister(struct rdmsg_keys *keys, struct rdmsg_mr *mr)
{
	struct range **entry = entry_of(keys, mr->rkey);

	__atomic_store_n(entry, NULL, __ATOMIC_SEQ_CST);
	for (unsigned int i = 0; i < RDMSG_KEYS_MAX_LANES; i++)
		while (__atomic_load_n(&keys->lanes[i].pinned, __ATOMIC_SEQ_CST) == entry)
			sched_yield();
	pthread_mutex_lock(&keys->lock);
	keys->free_entries[keys->free_count++] = mr->rkey % MAX_RANGES;
	pthread_mutex_unlock(&keys->lock);
	free(mr);
}

uint8_t *
rdmsg_keys_pin(struct rdmsg_keys *keys, unsigned int lane, const struct rdmsg_target *target,
	       unsigned int access)
{
	struct range **entry = entry_of(keys, target->rkey);
	const struct range *mr;

	__atomic_store_n(&keys->lanes[lane].pinned, entry, __ATOMIC_SEQ_CST);
	mr = __atomic_load_n(entry, __ATOMIC_SEQ_CST);
	if (mr != NULL && mr->base.rkey == target->rkey && (mr->access & access)) {
		uint64_t offset = target->addr - mr->base.remote_addr;

		if (offset <= mr->length && target->length <= mr->length - offset)
			return mr->addr + offset;
	}
	rdmsg_keys_unpin(keys, lane);
	return NULL;
}

/* Releases the copy to rdmsg_keys_deregister(). */
void
rdmsg_keys_unpin(struct rdmsg_keys *keys, unsigned int lane)
{
	__atomic_store_n(&keys->lanes[lane].pinned, NULL, __ATOMIC_RELEASE);
}
