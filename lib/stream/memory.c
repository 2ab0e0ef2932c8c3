/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's ring and backlog, which take pages only while they hold something. */
#include <errno.h>
#include <sys/mman.h>

#include "stream/stream.h"

#define TRIM_NS RDMSG_SECOND

static size_t
memory_size(const struct stream_path *p)
{
	return stream_ring_size(p) + STREAM_BACKLOG_SIZE;
}

int
stream_memory_map(struct stream_path *p)
{
	void *bytes;

	if (p->memory.bytes != NULL)
		return 0;
	bytes = mmap(NULL, memory_size(p), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (bytes == MAP_FAILED)
		return rdmsg_fail(errno,
				  "Cannot map a connection's ring (%s): free some memory, raise "
				  "'ulimit -v', or use fewer connections.",
				  strerror(errno));
	/* A quiet connection is to cost one small page. */
	madvise(bytes, memory_size(p), MADV_NOHUGEPAGE);
	p->memory.bytes = bytes;
	return 0;
}

void
stream_memory_note_used(struct stream_path *p)
{
	p->memory.used_ns = path_ctx(&p->base)->now_ns | 1;
}

void
stream_memory_trim(struct stream_path *p)
{
	if (p->memory.used_ns == 0 || path_ctx(&p->base)->now_ns < p->memory.used_ns + TRIM_NS)
		return;
	madvise(p->memory.bytes, memory_size(p), MADV_DONTNEED);
	p->memory.used_ns = 0;
}

void
stream_memory_unmap(struct stream_path *p)
{
	if (p->memory.bytes != NULL)
		munmap(p->memory.bytes, memory_size(p));
	p->memory.bytes = NULL;
}
