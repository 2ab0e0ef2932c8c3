/* SPDX-License-Identifier: BSD-3-Clause */
/* What the two files of the shm_ring target share. */
#ifndef TEST_FUZZ_SHM_RING_H
#define TEST_FUZZ_SHM_RING_H

#include "shm/borrow.h"
#include "shm/slots.h"
#include "victim.h"

#define VICTIM shm_path_of(world.victim.path)
#define PEER shm_path_of(world.victim.peer)

static inline struct shm_writer *
writer_of(struct shm_path *p, enum shm_stream stream)
{
	return (struct shm_writer *[]){&p->out, &p->requester.requests,
				       &p->responder.responses}[stream];
}

static inline struct shm_reader *
reader_of(struct shm_path *p, enum shm_stream stream)
{
	return (struct shm_reader *[]){&p->in, &p->responder.requests,
				       &p->requester.responses}[stream];
}

#endif
