/* SPDX-License-Identifier: BSD-3-Clause */
/* Frees a link, with all that it has mapped or been granted. */
#include <sys/mman.h>
#include <unistd.h>

#include "area.h"
#include "arena.h"
#include "borrow.h"
#include "mappings.h"
#include "memory.h"
#include "socket_file.h"

void
shm_link_free(struct shm_link *link)
{
	/* While it still listens, no other listener replaces the file. */
	shm_socket_file_remove(link);
	shm_link_hang_up(link);
	if (link->fd >= 0)
		close(link->fd);
	shm_link_set_ready(link, false);
	shm_link_end_greeting(link);
	shm_area_end_grants(link);
	if (link->rings != NULL)
		munmap(link->rings, link->rings_size);
	if (link->peer_bells != NULL)
		shm_peer_bells_put(link->peer_bells);
	shm_borrow_end(link);
	shm_arena_end(link);
	shm_mappings_end(link);
	TAILQ_REMOVE(&shm_dev_of(link->base.dev)->links, link, entry);
	free(link);
}
