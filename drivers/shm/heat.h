/* SPDX-License-Identifier: BSD-3-Clause */
/* Which paths are polled, and how an end that is not gets its peer's attention. */
#ifndef RDMSG_SHM_HEAT_H
#define RDMSG_SHM_HEAT_H

#include "group.h"

void shm_set_flags(struct shm_path *p, uint32_t set, uint32_t clear);
void shm_reheat(struct shm_path *p);
/* One step colder. */
void shm_cool(struct shm_path *p);
void shm_stop_polling(struct shm_path *p);
void shm_set_waiting(struct shm_path *p, bool waits);
void shm_ring_bell(struct shm_path *p);
/* To FAILED, if it is live. */
void shm_set_failed(struct shm_path *p, enum rdmsg_reason reason, uint32_t code);
void shm_fail_protocol(struct shm_path *p, const char *what);

/* It has just done something, so it is polled for a while. */
static inline void
shm_warm(struct shm_path *p)
{
	if (unlikely(p->polling.heat != SHM_HEAT_HOT))
		shm_reheat(p);
	p->polling.active_ns = path_ctx(&p->base)->now_ns;
}

/* Only the compiler is fenced: the peer's grace period outlasts the processor's store buffer. */
static inline uint32_t
shm_flags_after_store(const struct shm_path *p)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	return shm_peer_flags(p);
}

/* After writing a record or a flag. */
static inline void
shm_announce(struct shm_path *p)
{
	if (unlikely(shm_flags_after_store(p) & (SHM_COLD | SHM_ASLEEP)))
		shm_ring_bell(p);
}

/* After consuming or answering a record. */
static inline void
shm_announce_progress(struct shm_path *p)
{
	uint32_t flags = shm_flags_after_store(p);

	if (unlikely(flags & SHM_WAITS) && (flags & (SHM_COLD | SHM_ASLEEP)))
		shm_ring_bell(p);
}

#endif
