/* SPDX-License-Identifier: BSD-3-Clause */
/* A peer's areas, as one link has them mapped. The control thread changes them, when asked to. */
#ifndef RDMSG_SHM_MAPPINGS_H
#define RDMSG_SHM_MAPPINGS_H

#include "borrow.h"

struct shm_mapping {
	uint64_t addr;
	uint32_t rkey;
	struct shm_peer_share *share; /* NULL if the key was refused or withdrawn */
};

struct shm_mappings {
	uint64_t known; /* bit N: entry N is for some key */
	uint64_t mapped; /* and has a share */
	uint32_t next;
	struct shm_mapping entries[SHM_MAX_MAPPINGS];
};

static inline const struct shm_mapping *
shm_mappings_find(const struct shm_mappings *mappings, uint32_t rkey)
{
	for (uint64_t left = mappings != NULL ? mappings->known : 0; left != 0; left &= left - 1)
		if (mappings->entries[rte_bsf64(left)].rkey == rkey)
			return &mappings->entries[rte_bsf64(left)];
	return NULL;
}

/* Unmaps what was withdrawn, and then puts link->question to the peer, if it has an address. */
void shm_mappings_ask(struct shm_link *link);
/* Returns false if nothing was asked. */
bool shm_mappings_take_grant(struct shm_link *link, const struct shm_grant *grant, int fd);
void shm_mappings_end(struct shm_link *link);

#endif
