/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registered memory, under local keys of the driver's own so that they can be checked. A key is a
 * generation and an index into a table whose entries stay until the device closes.
 */
#include <inttypes.h>

#include "device.h"

#define CHUNK_SIZE 256
#define INDEX_BITS 16
#define GENERATIONS UINT16_MAX

struct fault_mr {
	struct rdmsg_mr base;
	struct rdmsg_mr *inner;
	uint32_t uses;
	bool claimed; /* these two: under the device's lock */

	/* What lanes read. Storing the key, whose generation is never 0, releases the rest. */
	uint32_t key;
	uint32_t inner_key;
	unsigned int access;
	uint64_t addr, length;
};

/* Under the device's lock. */
static struct fault_mr *
claim_entry(struct fault_dev *dev)
{
	for (uint32_t index = 0; index < FAULT_MR_CHUNKS * CHUNK_SIZE; index++) {
		struct fault_mr **chunk = &dev->mr_chunks[index / CHUNK_SIZE], *mr;

		/* Pairs with fault_mr_translate(). */
		if (*chunk == NULL)
			__atomic_store_n(chunk, calloc(CHUNK_SIZE, sizeof(*mr)), __ATOMIC_RELEASE);
		if (*chunk == NULL)
			break;
		mr = *chunk + index % CHUNK_SIZE;
		if (!mr->claimed) {
			mr->claimed = true;
			mr->base.lkey = (mr->uses++ % GENERATIONS + 1) << INDEX_BITS | index;
			return mr;
		}
	}
	return NULL;
}

static void
release_entry(struct fault_dev *dev, struct fault_mr *mr)
{
	SHARED_ADD(dev->registered_bytes, -mr->length);
	SHARED_SET(mr->key, 0);
	pthread_mutex_lock(&dev->lock);
	mr->claimed = false;
	pthread_mutex_unlock(&dev->lock);
}

static int
mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
	    struct rdmsg_mr **result)
{
	struct fault_dev *dev = fault_dev_of(base);
	uint64_t limit = fault_setting(dev, SETTING_MEMLOCK), needed;
	int rc = fault_check_setup(dev, "register memory");
	struct fault_mr *mr;

	if (rc < 0)
		return rc;
	pthread_mutex_lock(&dev->lock);
	mr = claim_entry(dev);
	pthread_mutex_unlock(&dev->lock);
	if (mr == NULL)
		return fault_fail_memory();
	SHARED_SET(mr->length, length);
	needed = SHARED_ADD(dev->registered_bytes, length);
	if (needed > limit)
		rc = rdmsg_fail(ENOMEM,
				"Cannot register %zu bytes: the locked-memory limit is %" PRIu64
				" bytes; raise fault_memlock to %" PRIu64 " or more.",
				length, limit, needed);
	else
		rc = dev->wrap.inner_ops->mr_register(base, addr, length, access, &mr->inner);
	if (rc < 0) {
		release_entry(dev, mr);
		return rc;
	}
	mr->base.rkey = mr->inner->rkey;
	mr->base.remote_addr = mr->inner->remote_addr;
	SHARED_SET(mr->inner_key, mr->inner->lkey);
	SHARED_SET(mr->access, access);
	SHARED_SET(mr->addr, (uintptr_t)addr);
	__atomic_store_n(&mr->key, mr->base.lkey, __ATOMIC_RELEASE);
	/* Only queues have their keys translated. */
	if (base->queues == NULL)
		mr->base.lkey = mr->inner->lkey;
	*result = &mr->base;
	return 0;
}

static int
mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *handle)
{
	struct fault_dev *dev = fault_dev_of(base);
	struct fault_mr *mr = container_of(handle, struct fault_mr, base);
	int rc = dev->wrap.inner_ops->mr_deregister(base, mr->inner);

	release_entry(dev, mr);
	return rc < 0 ? rc : fault_check_destroy(dev, 0, "a registered range");
}

static void
mr_rename(struct rdmsg_dev *base, struct rdmsg_mr *handle, const struct rdmsg_mr *name)
{
	struct fault_mr *mr = container_of(handle, struct fault_mr, base);

	fault_dev_of(base)->wrap.inner_ops->mr_rename(base, mr->inner, name);
	handle->rkey = name->rkey;
	handle->remote_addr = name->remote_addr;
}

bool
fault_mr_translate(const struct fault_dev *dev, struct rdmsg_sge *sge, unsigned int access)
{
	uint32_t index = sge->lkey & ((1U << INDEX_BITS) - 1);
	const struct fault_mr *mr =
		__atomic_load_n(&dev->mr_chunks[index / CHUNK_SIZE], __ATOMIC_ACQUIRE);
	uint64_t offset, length;

	if (mr == NULL || sge->lkey >> INDEX_BITS == 0)
		return false;
	mr += index % CHUNK_SIZE;
	if (__atomic_load_n(&mr->key, __ATOMIC_ACQUIRE) != sge->lkey)
		return false;
	offset = sge->addr - SHARED_GET(mr->addr);
	length = SHARED_GET(mr->length);
	if (offset > length || sge->length > length - offset ||
	    (SHARED_GET(mr->access) & access) != access)
		return false;
	sge->lkey = SHARED_GET(mr->inner_key);
	return true;
}

void
fault_memory_ops(struct rdmsg_dev_ops *ops)
{
	ops->mr_register = mr_register;
	if (ops->mr_rename != NULL)
		ops->mr_rename = mr_rename;
	ops->mr_deregister = mr_deregister;
}
