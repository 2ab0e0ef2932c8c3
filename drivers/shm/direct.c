/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads and writes that this end copies by itself, in a peer's area. Whatever cannot be done so, or
 * may have missed the peer's memory, goes through the ring, where the peer judges the key.
 */
#include <rte_atomic.h>

#include "heat.h"
#include "mappings.h"

static uint64_t
withdrawn(const struct shm_path *p)
{
	return __atomic_load_n(&p->out.ring->withdrawn, __ATOMIC_RELAXED);
}

static void
ask(struct shm_path *p, uint32_t rkey, uint64_t addr)
{
	p->link->question = (struct shm_grant){.addr = addr, .rkey = rkey};
	__atomic_store_n(&p->link->asking, true, __ATOMIC_RELAXED);
	p->direct.asking = true;
	shm_link_send_errand(p->link, SHM_ERRAND_MAP);
}

bool
shm_direct_has_answer(const struct shm_path *p)
{
	return p->direct.asking && !__atomic_load_n(&p->link->asking, __ATOMIC_ACQUIRE);
}

void
shm_direct_update(struct shm_path *p)
{
	if (shm_direct_has_answer(p))
		p->direct = (struct shm_direct){p->link->mappings};
	if (!p->direct.asking && p->direct.mappings != NULL &&
	    (p->direct.mappings->mapped & withdrawn(p)))
		ask(p, 0, 0);
}

static const struct shm_mapping *
find(const struct shm_mappings *mappings, uint32_t rkey)
{
	for (uint64_t left = mappings != NULL ? mappings->known : 0; left != 0; left &= left - 1)
		if (mappings->entries[rte_bsf64(left)].rkey == rkey)
			return &mappings->entries[rte_bsf64(left)];
	return NULL;
}

static bool
is_peers_memory(const struct shm_path *p, const struct shm_mapping *mapping)
{
	return !(withdrawn(p) & RTE_BIT64(mapping - p->direct.mappings->entries)) &&
	       !(shm_peer_flags(p) & SHM_CLOSED);
}

/* Returns the bytes that have moved: all or none. */
static uint32_t
copy(const struct shm_path *p, const struct shm_mapping *mapping,
     const struct path_transfer *transfer)
{
	const struct shm_peer_share *share = mapping->share;
	uint64_t offset = transfer->remote_addr - mapping->addr;
	bool writes = transfer->opcode == RDMSG_OP_WRITE;
	uint32_t bytes = 0;

	for (unsigned int i = 0; i < transfer->count; i++)
		bytes += transfer->pieces[i].length;
	if (share == NULL || offset > share->size || bytes > share->size - offset ||
	    (writes && !share->writable) || !is_peers_memory(p, mapping))
		return 0;
	for (unsigned int i = 0; i < transfer->count; offset += transfer->pieces[i++].length) {
		uint8_t *local = sge_bytes(&transfer->pieces[i]), *remote = share->bytes + offset;

		memcpy(writes ? remote : local, writes ? local : remote,
		       transfer->pieces[i].length);
	}
	rte_smp_mb();
	return is_peers_memory(p, mapping) ? bytes : 0;
}

int
shm_direct_transfer(struct shm_path *p, const struct path_transfer *transfer)
{
	const struct shm_mappings *mappings;
	const struct shm_mapping *mapping;
	uint32_t bytes = 0;

	shm_direct_update(p);
	if (p->direct.asking)
		return 0;
	mappings = p->direct.mappings;
	mapping = find(mappings, transfer->rkey);
	if (mapping == NULL && (mappings == NULL || mappings->mapped != UINT64_MAX)) {
		ask(p, transfer->rkey, transfer->remote_addr);
		return 0;
	}
	if (mapping != NULL && mapping->share != NULL) {
		/* It must not overtake what is in the ring. */
		if (p->requester.outstanding > 0)
			return 0;
		bytes = copy(p, mapping, transfer);
	}
	if (bytes == 0)
		return -1;
	rdmsg_count(&shm_group_of(p->base.group)->counters[SHM_COUNT_DIRECT_BYTES], bytes);
	path_note_transferred(&p->base, bytes);
	return (int)bytes;
}
