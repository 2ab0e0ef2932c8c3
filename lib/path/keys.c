/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registered memory, hashed by rkey. A lane announces the bucket that it is about to walk, and
 * deregistration unlinks a range and then looks at the announcements. All of those accesses are
 * sequentially consistent, so either the lane misses the range, or deregistration waits for its
 * one copy.
 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "path/keys.h"

#define BUCKET_BITS 16

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

struct range {
	struct rdmsg_mr base;
	struct range *next;
	uint8_t *addr;
	size_t length;
	unsigned int access;
};

struct rdmsg_keys {
	struct rdmsg_dev_env env;
	struct range **buckets;
	pthread_mutex_t lock; /* for changing those; lanes never take it */
	bool is_taken[RDMSG_KEYS_MAX_LANES];
	/* Two cache lines each, since processors fetch them in pairs. */
	struct {
		_Alignas(128) struct range **pinned; /* the bucket that it uses, or NULL */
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
		.buckets = calloc(1 << BUCKET_BITS, sizeof(struct range *)),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (keys->buckets != NULL)
		return keys;
	free(keys);
	return NULL;
}

void
rdmsg_keys_free(struct rdmsg_keys *keys)
{
	if (keys == NULL)
		return;
	for (unsigned int i = 0; i < 1 << BUCKET_BITS; i++) {
		for (struct range *mr = keys->buckets[i], *next; mr != NULL; mr = next) {
			next = mr->next;
			free(mr);
		}
	}
	free(keys->buckets);
	free(keys);
}

/* A NIC's rkeys, which a range may have been given, differ in few bits. */
static struct range **
bucket_of(const struct rdmsg_keys *keys, uint32_t rkey)
{
	return &keys->buckets[rkey * UINT32_C(0x9e3779b1) >> (32 - BUCKET_BITS)];
}

static void
link_range(struct rdmsg_keys *keys, struct range *mr)
{
	struct range **bucket = bucket_of(keys, mr->base.rkey);

	pthread_mutex_lock(&keys->lock);
	mr->next = *bucket;
	STORE(*bucket, mr);
	pthread_mutex_unlock(&keys->lock);
}

static void
unlink_range(struct rdmsg_keys *keys, struct range *mr)
{
	struct range **bucket = bucket_of(keys, mr->base.rkey), **place = bucket;

	pthread_mutex_lock(&keys->lock);
	while (*place != mr)
		place = &(*place)->next;
	STORE(*place, mr->next);
	pthread_mutex_unlock(&keys->lock);
	for (unsigned int i = 0; i < RDMSG_KEYS_MAX_LANES; i++)
		while (LOAD(keys->lanes[i].pinned) == bucket)
			sched_yield();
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
rdmsg_keys_register(struct rdmsg_dev *dev, void *addr, size_t length, unsigned int access,
		    struct rdmsg_mr **result)
{
	struct rdmsg_keys *keys = dev->keys;
	struct range *mr;

	access &= ~(RDMSG_ACCESS_RELAXED | RDMSG_ACCESS_READ_TARGET);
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
	mr->base.lkey = mr->base.rkey = keys->env.random(keys->env.arg);
	/* Above every real address, and with room for any length. */
	mr->base.remote_addr = keys->env.random(keys->env.arg) >> 2;
	mr->base.remote_addr = RTE_MIN(mr->base.remote_addr, (UINT64_C(1) << 62) - length);
	mr->base.remote_addr |= access & RDMSG_ACCESS_MAP ? RDMSG_KEYS_MAPPABLE : UINT64_C(1) << 62;
	link_range(keys, mr);
	*result = &mr->base;
	return 0;
}

int
rdmsg_keys_deregister(struct rdmsg_dev *dev, struct rdmsg_mr *mr)
{
	unlink_range(dev->keys, (struct range *)mr);
	free(mr);
	return 0;
}

void
rdmsg_keys_rename(struct rdmsg_dev *dev, struct rdmsg_mr *mr, const struct rdmsg_mr *name)
{
	unlink_range(dev->keys, (struct range *)mr);
	mr->rkey = name->rkey;
	mr->remote_addr = name->remote_addr;
	link_range(dev->keys, (struct range *)mr);
}

int
rdmsg_keys_take_lane(struct rdmsg_keys *keys)
{
	bool *lane = memchr(keys->is_taken, false, sizeof(keys->is_taken));

	if (lane == NULL)
		return -1;
	*lane = true;
	return (int)(lane - keys->is_taken);
}

void
rdmsg_keys_return_lane(struct rdmsg_keys *keys, unsigned int lane)
{
	keys->is_taken[lane] = false;
}

uint8_t *
rdmsg_keys_pin(struct rdmsg_keys *keys, unsigned int lane, const struct rdmsg_target *target,
	       unsigned int access)
{
	struct range **bucket = bucket_of(keys, target->rkey);

	STORE(keys->lanes[lane].pinned, bucket);
	for (const struct range *mr = LOAD(*bucket); mr != NULL; mr = LOAD(mr->next)) {
		uint64_t offset = target->addr - mr->base.remote_addr;

		if (mr->base.rkey == target->rkey && (mr->access & access) &&
		    offset <= mr->length && target->length <= mr->length - offset)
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
