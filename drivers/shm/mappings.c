/* SPDX-License-Identifier: BSD-3-Clause */
/* Asks the peer's control thread for an area, and maps what it grants. */
#include <errno.h>

#include "mappings.h"

static void
unmap(struct shm_link *link, uint64_t which)
{
	struct shm_mappings *mappings = link->mappings;

	for (which &= mappings->mapped; which != 0; which &= which - 1) {
		struct shm_mapping *mapping = &mappings->entries[rte_bsf64(which)];

		shm_borrow_put(shm_dev_of(link->base.dev), mapping->share);
		mapping->share = NULL;
		mappings->mapped &= ~RTE_BIT64(rte_bsf64(which));
	}
}

static void
answer_worker(struct shm_link *link)
{
	link->awaits_grant = false;
	__atomic_store_n(&link->asking, false, __ATOMIC_RELEASE);
	shm_link_wake(link, true);
}

/* A key that is asked for again keeps its entry. Some entry must have no share. */
static uint32_t
choose_entry(struct shm_mappings *mappings, uint32_t rkey)
{
	const struct shm_mapping *refused = shm_mappings_find(mappings, rkey);

	if (refused != NULL)
		return refused - mappings->entries;
	while (mappings->mapped & RTE_BIT64(mappings->next % SHM_MAX_MAPPINGS))
		mappings->next++;
	return mappings->next++ % SHM_MAX_MAPPINGS;
}

void
shm_mappings_ask(struct shm_link *link)
{
	const struct shm_ring *ring = shm_link_ring(link, link->side, SHM_MESSAGES);
	struct shm_grant *question = &link->question;
	struct shm_mappings *mappings;

	if (link->mappings == NULL)
		link->mappings = calloc(1, sizeof(*link->mappings));
	mappings = link->mappings;
	if (mappings == NULL) {
		shm_link_end(link, RDMSG_DEV_DISCONNECTED,
			     -shm_fail_system(ENOMEM, "map a peer's memory"));
		shm_link_hang_up(link);
		return;
	}
	unmap(link, __atomic_load_n(&ring->withdrawn, __ATOMIC_RELAXED));
	if (question->addr != 0 && mappings->mapped != UINT64_MAX) {
		question->index = choose_entry(mappings, question->rkey);
		mappings->entries[question->index] = (struct shm_mapping){.rkey = question->rkey};
		mappings->known |= RTE_BIT64(question->index);
		link->awaits_grant = shm_link_send_grant(link, SHM_MESSAGE_ASK, question, -1);
	}
	if (!link->awaits_grant)
		answer_worker(link);
}

bool
shm_mappings_take_grant(struct shm_link *link, const struct shm_grant *grant, int fd)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	struct shm_peer_share *share;

	if (!link->awaits_grant)
		return false;
	share = shm_borrow_get(dev, fd);
	if (share != NULL) {
		link->mappings->entries[link->question.index] =
			(struct shm_mapping){grant->addr, link->question.rkey, share};
		link->mappings->mapped |= RTE_BIT64(link->question.index);
	} else if (grant->length != 0) {
		SHM_LOG_SELDOM(dev, NOTICE,
			       "Memory of process %d was not mapped, so its polls must copy the "
			       "data: check max_mapped and \"ulimit -n\".",
			       link->peer_pid);
	}
	answer_worker(link);
	return true;
}

void
shm_mappings_end(struct shm_link *link)
{
	if (link->mappings != NULL)
		unmap(link, UINT64_MAX);
	free(link->mappings);
}
