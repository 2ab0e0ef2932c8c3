/* SPDX-License-Identifier: BSD-3-Clause */
/* Protection domains, keys, and every access that the NIC makes to a program's buffers. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "model.h"

#define FIRST_KEY_INDEX 0x10
#define MAX_KEYS (1 << 18)
#define SIZE_CLASSES 64

/*
 * As in Linux, a key that is deregistered goes on a stack for its size, and the next registration
 * of that size gets it back unchanged. Index 0 is no key, and ends a stack.
 */
static struct {
	struct mr *mr;
	uint32_t below;
} keys[MAX_KEYS];
static uint32_t stacks[SIZE_CLASSES], keys_made;

static uint32_t *
stack_of(const struct mr *mr)
{
	uint64_t pages = howmany(mr->start % getpagesize() + mr->length, getpagesize());

	/* Powers of two, from four pages up. */
	return &stacks[64 - __builtin_clzll((pages - 1) | 3)];
}

static uint32_t
index_of(uint32_t key)
{
	return (key >> 8) - FIRST_KEY_INDEX;
}

static void
give_key(struct mr *mr)
{
	uint32_t *top = stack_of(mr);
	uint32_t index = *top != 0 ? *top : ++keys_made;

	if (index == MAX_KEYS)
		violation("%d keys have been made: something leaks them.", MAX_KEYS);
	*top = keys[index].below;
	keys[index].mr = mr;
	mr->key = (FIRST_KEY_INDEX + index) << 8 | (uint8_t)index;
}

void
mr_release(struct mr *mr)
{
	uint32_t *top = stack_of(mr);
	uint32_t index = index_of(mr->key);

	late_write_land();
	keys[index].mr = NULL;
	keys[index].below = *top;
	*top = index;
	mr->pd->users--;
}

void
keys_forget(void)
{
	memset(keys, 0, (keys_made + 1) * sizeof(keys[0]));
	memset(stacks, 0, sizeof(stacks));
	keys_made = 0;
}

int
command_alloc_pd(const struct command *command)
{
	struct ib_uverbs_alloc_pd_resp *out = command->out;
	const struct object *pd = object_create(command->context, KIND_PD, sizeof(*pd));

	out->pd_handle = pd->handle;
	return 0;
}

/* Pinning touches every page. Before Linux 5.14, all that can be asked is whether it is mapped. */
static bool
could_be_pinned(uint64_t start, uint64_t length, bool for_writing)
{
	int touch = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	uint64_t lead = start % getpagesize();
	void *first = (void *)(uintptr_t)(start - lead);

	if (madvise(first, 0, touch) == 0)
		return madvise(first, lead + length, touch) == 0;
	return msync(first, lead + length, MS_ASYNC) == 0;
}

int
command_reg_mr(const struct command *command)
{
	const struct ib_uverbs_reg_mr *in = command->in;
	struct ib_uverbs_reg_mr_resp *out = command->out;
	struct object *pd = object_find(command->context, KIND_PD, in->pd_handle);
	struct mr *mr;

	if (pd == NULL || in->length == 0 || in->start + in->length < in->start ||
	    in->hca_va + in->length < in->hca_va || (in->start ^ in->hca_va) % getpagesize() != 0 ||
	    ((in->access_flags & IBV_ACCESS_REMOTE_WRITE) &&
	     !(in->access_flags & IBV_ACCESS_LOCAL_WRITE)))
		return EINVAL;
	if (in->hca_va != in->start && !setting("IOVA", 1))
		return EINVAL;
	if (!could_be_pinned(in->start, in->length, in->access_flags & IBV_ACCESS_LOCAL_WRITE))
		return EFAULT;
	mr = object_create(command->context, KIND_MR, sizeof(*mr));
	mr->pd = pd;
	pd->users++;
	mr->access = in->access_flags;
	mr->start = in->start;
	mr->iova = in->hca_va;
	mr->length = in->length;
	give_key(mr);
	out->mr_handle = mr->base.handle;
	out->lkey = out->rkey = mr->key;
	return 0;
}

/* NULL unless the key belongs to the domain, covers the range and grants the access. */
uint8_t *
memory_at(const struct object *pd, uint32_t key, uint64_t address, uint64_t length, uint32_t access)
{
	const struct mr *mr = index_of(key) < MAX_KEYS ? keys[index_of(key)].mr : NULL;

	if (mr == NULL || mr->key != key || mr->pd != pd || (mr->access & access) != access ||
	    address < mr->iova || length > mr->length || address - mr->iova > mr->length - length)
		return NULL;
	return (uint8_t *)(uintptr_t)(mr->start + (address - mr->iova));
}

static uint8_t *
segment_memory(const struct qp *qp, const struct segment *segment, uint32_t access)
{
	uint8_t *memory =
		memory_at(qp->pd, segment->lkey, segment->address, segment->length, access);

	if (memory == NULL)
		complain("QP %#x may not %s %u bytes at %#" PRIx64 " with lkey %#x.", qp->num,
			 access != 0 ? "write" : "read", segment->length, segment->address,
			 segment->lkey);
	return memory;
}

/* The part of a packet that lies in one segment. */
struct overlap {
	uint64_t in_segment, in_packet, length;
};

static bool
find_overlap(uint64_t start, const struct segment *segment, const struct packet *packet,
	     struct overlap *overlap)
{
	uint64_t from = MAX(start, packet->offset);
	uint64_t to = MIN(start + segment->length, (uint64_t)packet->offset + packet->length);

	*overlap = (struct overlap){from - start, from - packet->offset, to - from};
	return from < to;
}

bool
buffers_gather(const struct qp *qp, const struct buffers *buffers, struct packet *packet)
{
	uint64_t start = 0;

	for (unsigned int i = 0; i < buffers->count; start += buffers->segments[i++].length) {
		const struct segment *segment = &buffers->segments[i];
		const uint8_t *memory = segment->inline_data;
		struct overlap part;

		if (!find_overlap(start, segment, packet, &part))
			continue;
		if (memory == NULL && (memory = segment_memory(qp, segment, 0)) == NULL)
			return false;
		memcpy(packet->payload + part.in_packet, memory + part.in_segment, part.length);
	}
	return true;
}

bool
buffers_scatter(const struct qp *qp, const struct buffers *buffers, const struct packet *packet,
		bool check_only)
{
	uint64_t start = 0;

	for (unsigned int i = 0; i < buffers->count; start += buffers->segments[i++].length) {
		struct overlap part;
		uint8_t *memory;

		if (!find_overlap(start, &buffers->segments[i], packet, &part))
			continue;
		memory = segment_memory(qp, &buffers->segments[i], IBV_ACCESS_LOCAL_WRITE);
		if (memory == NULL)
			return false;
		if (!check_only)
			memcpy(memory + part.in_segment, packet->payload + part.in_packet,
			       part.length);
	}
	return true;
}
