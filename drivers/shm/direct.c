/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads and writes that this end copies by itself, in a peer's area. Whatever cannot be done so, or
 * may have missed the peer's memory, goes through the ring, where the peer judges the key.
 */
#include <rte_atomic.h>

#include "heat.h"
#include "mappings.h"

/* What kept a key from being mapped may pass. */
#define RETRY_NS RDMSG_SECOND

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
	shm_link_send_cmd(p->link, SHM_CMD_MAP);
}

bool
shm_direct_has_answer(const struct shm_path *p)
{
	return p->direct.asking && !__atomic_load_n(&p->link->asking, __ATOMIC_ACQUIRE);
}

void
shm_direct_update(struct shm_path *p)
{
	if (shm_direct_has_answer(p)) {
		p->direct.mappings = p->link->mappings;
		p->direct.asking = false;
		if (p->link->question.addr != 0)
			p->direct.answered_ns = path_ctx(&p->base)->now_ns;
	}
	if (!p->direct.asking && p->direct.mappings != NULL &&
	    (p->direct.mappings->mapped & withdrawn(p)))
		ask(p, 0, 0);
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

static bool
is_worth_asking(const struct shm_path *p, const struct shm_mapping *mapping)
{
	if (mapping == NULL)
		return p->direct.mappings == NULL || p->direct.mappings->mapped != UINT64_MAX;
	return mapping->share == NULL &&
	       path_ctx(&p->base)->now_ns - p->direct.answered_ns >= RETRY_NS;
}

static void
note_not_direct(struct shm_path *p)
{
	shm_count(p, SHM_COUNT_NOT_DIRECT);
	if (!p->direct.logged)
		WORKER_LOG(path_ctx(&p->base), NOTICE,
			   "A direct key of %s is left to its polls: a key to that memory was "
			   "revoked, the connection has %u others, or it could not be mapped.",
			   p->base.terms.peer, SHM_MAX_MAPPINGS);
	p->direct.logged = true;
}

int
shm_direct_transfer(struct shm_path *p, const struct path_transfer *transfer)
{
	const struct shm_mapping *mapping;
	uint32_t bytes = 0;

	shm_direct_update(p);
	if (p->direct.asking)
		return 0;
	mapping = shm_mappings_find(p->direct.mappings, transfer->rkey);
	if (is_worth_asking(p, mapping)) {
		ask(p, transfer->rkey, transfer->remote_addr);
		return 0;
	}
	if (mapping != NULL && mapping->share != NULL) {
		/* It must not overtake what is in the ring. */
		if (p->requester.outstanding > 0)
			return 0;
		bytes = copy(p, mapping, transfer);
	}
	if (bytes == 0) {
		note_not_direct(p);
		return -1;
	}
	rdmsg_count(&shm_group_of(p->base.group)->counters[SHM_COUNT_DIRECT_BYTES], bytes);
	path_note_transferred(&p->base, bytes);
	return (int)bytes;
}
