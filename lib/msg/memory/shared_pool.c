/* SPDX-License-Identifier: BSD-3-Clause */
/* A shared pool: mbufs in EAL's memory, and their buffers, with nothing else, in a sealed memfd. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_errno.h>

#include "msg/core/engine.h"
#include "msg/memory/host.h"
#include "msg/memory/shared_pool.h"

/* The one mapping that was made before these is the last through which the file can change. */
#define SEALS (F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* It stands in for the destructor of the pool's first chunk, so rte_mempool_free() ends it. */
struct shared_pool {
	struct rdmsg_share memory;
	rte_mempool_memchunk_free_cb_t *free_chunk;
	void *chunk_arg;
};

static void
shared_free(struct shared_pool *shared)
{
	if (shared->memory.addr != MAP_FAILED)
		munmap(shared->memory.addr, shared->memory.length);
	if (shared->memory.fd >= 0)
		close(shared->memory.fd);
	free(shared);
}

static void
on_pool_free(struct rte_mempool_memhdr *chunk, void *arg)
{
	struct shared_pool *shared = arg;

	if (shared->free_chunk != NULL)
		shared->free_chunk(chunk, shared->chunk_arg);
	shared_free(shared);
}

const struct rdmsg_share *
shared_pool_memory(const struct rte_mempool *pool)
{
	const struct rte_mempool_memhdr *chunk = STAILQ_FIRST(&pool->mem_list);

	if (chunk == NULL || chunk->free_cb != on_pool_free)
		return NULL;
	return &((const struct shared_pool *)chunk->opaque)->memory;
}

/* Best effort: a sandbox may forbid the call, and the pool works without. */
static void
prefer_socket(const struct rdmsg_share *memory, int socket_id)
{
	unsigned long nodes;

	if (socket_id < 0 || socket_id >= (int)sizeof(nodes) * CHAR_BIT)
		return;
	nodes = 1UL << socket_id;
	syscall(SYS_mbind, memory->addr, memory->length, MPOL_PREFERRED, &nodes,
		sizeof(nodes) * CHAR_BIT + 1, 0);
}

/* Every page is allocated now, so that no later touch can fail. Sets errno if it returns false. */
static bool
open_memory(struct rdmsg_share *memory, int socket_id)
{
	if (mem_exceeds_host(memory->length)) {
		errno = ENOMEM;
		return false;
	}
	memory->fd = memfd_create("rdmsg-pool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (memory->fd < 0 || ftruncate(memory->fd, (off_t)memory->length) < 0)
		return false;
	memory->addr =
		mmap(NULL, memory->length, PROT_READ | PROT_WRITE, MAP_SHARED, memory->fd, 0);
	if (memory->addr == MAP_FAILED)
		return false;
	prefer_socket(memory, socket_id);
	while (fallocate(memory->fd, 0, 0, (off_t)memory->length) < 0)
		if (errno != EINTR)
			return false;
	return fcntl(memory->fd, F_ADD_SEALS, SEALS) == 0;
}

static struct rte_mempool *
fail(struct shared_pool *shared, int error, const char *name, const char *remedy)
{
	if (shared != NULL)
		shared_free(shared);
	rdmsg_error_set(error, "Cannot make the shared pool '%s' (%s): %s.", name,
			rte_strerror(error), remedy);
	return NULL;
}

struct rte_mempool *
rdmsg_pool_create_shared(const char *name, unsigned int n, unsigned int cache_size,
			 uint16_t priv_size, uint16_t data_room_size, int socket_id)
{
	uint32_t stride = RTE_CACHE_LINE_ROUNDUP((uint32_t)data_room_size);
	struct rte_pktmbuf_extmem buffers = {
		.buf_iova = RTE_BAD_IOVA,
		.elt_size = stride <= UINT16_MAX ? stride : data_room_size,
	};
	struct rte_mempool_memhdr *chunk;
	struct shared_pool *shared;
	struct rte_mempool *pool;

	if (name == NULL || n == 0 || data_room_size == 0)
		return fail(NULL, EINVAL, name != NULL ? name : "",
			    "give a name, a number of mbufs and a data room");
	shared = malloc(sizeof(*shared));
	if (shared == NULL)
		return fail(NULL, ENOMEM, name, "free some memory");
	buffers.buf_len = RTE_ALIGN_CEIL((size_t)n * buffers.elt_size, (size_t)getpagesize());
	shared->memory = (struct rdmsg_share){MAP_FAILED, buffers.buf_len, -1};
	if (!open_memory(&shared->memory, socket_id))
		return fail(shared, errno, name,
			    "it needs memory, a descriptor and Linux 5.1; make it smaller, or use "
			    "rte_pktmbuf_pool_create()");
	buffers.buf_ptr = shared->memory.addr;
	pool = rte_pktmbuf_pool_create_extbuf(name, n, cache_size, priv_size, data_room_size,
					      socket_id, &buffers, 1);
	if (pool == NULL)
		return fail(shared, rte_errno, name,
			    "give what rte_pktmbuf_pool_create() takes, and EAL the memory for the "
			    "mbufs' headers");
	chunk = STAILQ_FIRST(&pool->mem_list);
	shared->free_chunk = chunk->free_cb;
	shared->chunk_arg = chunk->opaque;
	chunk->free_cb = on_pool_free;
	chunk->opaque = shared;
	return pool;
}
