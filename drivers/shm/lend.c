/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a message's pieces in the device's shares, offers those to the peer, and refers to them. */
#include <fcntl.h>
#include <unistd.h>

#include "arena.h"
#include "lend.h"

#define OFFER_RETRY_NS (10 * RDMSG_MILLISECOND)

/* Each is a release, so a worker that sees any of them also sees that the slot was reused. */
#define PUBLISH(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define PEEK(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

void
shm_share_add(struct rdmsg_dev *base, const struct rdmsg_share *share)
{
	struct shm_dev *dev = shm_dev_of(base);
	struct shm_share *slot = dev->shares;
	int fd = -1;

	while (slot < dev->shares + dev->shares_used && slot->serial != 0)
		slot++;
	/* Its own, so that a pool that is freed too soon can never have another file offered. */
	if (slot < dev->shares + RTE_DIM(dev->shares))
		fd = fcntl(share->fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0) {
		SHM_LOG(WARNING,
			"A shared pool will be copied from like any other: register at most %zu, "
			"and check \"ulimit -n\".",
			RTE_DIM(dev->shares));
		return;
	}
	PUBLISH(slot->start, (uintptr_t)share->addr);
	PUBLISH(slot->length, share->length);
	PUBLISH(slot->fd, fd);
	PUBLISH(slot->serial, ++dev->share_serial);
	if (slot == dev->shares + dev->shares_used)
		PUBLISH(dev->shares_used, dev->shares_used + 1);
}

static void
vacate(struct shm_share *slot)
{
	if (slot->serial == 0)
		return;
	PUBLISH(slot->serial, 0);
	close(slot->fd);
}

void
shm_share_remove_all(struct shm_dev *dev)
{
	for (uint32_t i = 0; i < dev->shares_used; i++)
		vacate(&dev->shares[i]);
}

void
shm_share_remove(struct rdmsg_dev *base, const struct rdmsg_share *share)
{
	struct shm_dev *dev = shm_dev_of(base);

	for (uint32_t i = 0; i < dev->shares_used; i++)
		if (dev->shares[i].start == (uintptr_t)share->addr)
			vacate(&dev->shares[i]);
}

/* The serial comes last: other memory may be at the address of a share that was removed. */
static inline bool
holds(const struct shm_offer *offer, const struct rdmsg_sge *sge)
{
	uint64_t offset = sge->addr - offer->start;

	return offset < offer->length && sge->length <= offer->length - offset &&
	       PEEK(offer->share->serial) == offer->serial;
}

static bool
find_share(const struct shm_path *p, const struct rdmsg_sge *sge, struct shm_offer *found)
{
	const struct shm_dev *dev = shm_dev_of(p->base.group->dev);

	for (uint32_t i = PEEK(dev->shares_used); i-- > 0;) {
		found->share = &dev->shares[i];
		found->serial = PEEK(found->share->serial);
		found->start = PEEK(found->share->start);
		found->length = PEEK(found->share->length);
		if (found->serial != 0 && holds(found, sge))
			return true;
	}
	return false;
}

/* Returns whether the piece is in any share. The message keeps that, and its descriptor, alive. */
static __rte_noinline bool
offer_share_of(struct shm_path *p, const struct rdmsg_sge *sge)
{
	struct shm_message message = {.type = SHM_MESSAGE_SHARE};
	uint64_t now = path_ctx(&p->base)->now_ns;
	struct shm_offer found;
	int fd;

	if (!find_share(p, sge, &found))
		return false;
	if (p->lend.offer_count == SHM_MAX_SHARES || now < p->lend.next_offer_ns)
		return true;
	fd = PEEK(found.share->fd);
	if (shm_link_send(p->link, &message, &fd, 1) == 0)
		p->lend.offers[p->lend.offer_count++] = found;
	else
		p->lend.next_offer_ns = now + OFFER_RETRY_NS;
	return true;
}

struct shm_piece
shm_lend_piece(struct shm_path *p, const struct rdmsg_sge *bytes)
{
	const struct shm_piece inlined = {0, bytes->length, SHM_PIECE_INLINE};
	const struct shm_arena *arena = p->slots.arena;
	uint32_t i = 0;

	if (bytes->length < SHM_MIN_LENT)
		return inlined;
	if (arena != NULL && bytes->addr - (uintptr_t)arena->bytes < shm_arena_size(arena->slots)) {
		shm_count(p, SHM_COUNT_LENT);
		return (struct shm_piece){bytes->addr - (uintptr_t)arena->bytes, bytes->length,
					  SHM_ARENA_SHARE};
	}
	while (i < p->lend.offer_count && !holds(&p->lend.offers[i], bytes))
		i++;
	if (i < p->lend.offer_count && (PEEK(p->out.ring->mapped) & RTE_BIT32(i))) {
		shm_count(p, SHM_COUNT_LENT);
		return (struct shm_piece){bytes->addr - p->lend.offers[i].start, bytes->length, i};
	}
	if (i < p->lend.offer_count || offer_share_of(p, bytes))
		shm_count(p, SHM_COUNT_NOT_LENT);
	return inlined;
}
