/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a SEND's pieces in the device's shares, offers those to the peer, and refers to them. */
#include <fcntl.h>
#include <unistd.h>

#include "lend.h"
#include "link.h"

#define OFFER_RETRY_NS (10 * RDMSG_MILLISECOND)

/* Each is a release, so a lane that sees any of them also sees that the slot was reused. */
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
find_share(const struct shm_qp *qp, const struct rdmsg_sge *sge, struct shm_offer *found)
{
	const struct shm_dev *dev = shm_dev_of(qp->base.lane->dev);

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

bool
shm_lend_applies(const struct shm_qp *qp, const struct rdmsg_send_wr *wr)
{
	struct shm_offer found;

	for (unsigned int i = 0; i < wr->num_sge; i++)
		if (wr->sg_list[i].length >= SHM_MIN_LENT &&
		    find_share(qp, &wr->sg_list[i], &found))
			return true;
	return false;
}

/* Returns whether the piece is in any share. The request keeps that, and its descriptor, alive. */
static __rte_noinline bool
offer_share_of(struct shm_qp *qp, const struct rdmsg_sge *sge)
{
	struct shm_message message = {.type = SHM_MESSAGE_SHARE};
	uint64_t now = qp->base.lane->now_ns;
	struct shm_offer found;
	int fd;

	if (!find_share(qp, sge, &found))
		return false;
	if (qp->offer_count == SHM_MAX_SHARES || now < qp->next_offer_ns)
		return true;
	fd = PEEK(found.share->fd);
	if (shm_link_send(qp->link, &message, &fd, 1) == 0)
		qp->offers[qp->offer_count++] = found;
	else
		qp->next_offer_ns = now + OFFER_RETRY_NS;
	return true;
}

/* Returns the number under which the peer has mapped the piece, or SHM_PIECE_INLINE. */
static inline uint32_t
place_of(struct shm_qp *qp, const struct rdmsg_sge *sge, bool *is_shared)
{
	if (sge->length < SHM_MIN_LENT)
		return SHM_PIECE_INLINE;
	for (uint32_t i = 0; i < qp->offer_count; i++) {
		if (holds(&qp->offers[i], sge)) {
			*is_shared = true;
			return PEEK(qp->requests_out.ring->mapped) & RTE_BIT32(i)
				       ? i
				       : SHM_PIECE_INLINE;
		}
	}
	*is_shared |= offer_share_of(qp, sge);
	return SHM_PIECE_INLINE;
}

/* The queue's copy of each lkey, which this device has no use for, keeps the piece's place. */
void
shm_lend_plan(struct shm_qp *qp, struct shm_work *work, unsigned int sge_count)
{
	uint64_t *counters = shm_lane_of(qp->base.lane)->counters;
	bool is_shared = false;
	uint32_t copied = 0, length;

	for (struct rdmsg_sge *sge = work->sges; sge < work->sges + sge_count; sge++) {
		sge->lkey = place_of(qp, sge, &is_shared);
		copied += sge->lkey == SHM_PIECE_INLINE ? sge->length : 0;
	}
	length = sge_count * sizeof(struct shm_piece) + copied;
	if (copied == work->target.length || length > qp->requests_out.max_payload ||
	    work->target.length > SHM_MAX_SHARED_SEND) {
		rdmsg_count(&counters[SHM_COUNT_NOT_LENT], is_shared);
		return;
	}
	for (struct rdmsg_sge *sge = work->sges; sge < work->sges + sge_count; sge++)
		if (sge->lkey != SHM_PIECE_INLINE)
			sge->addr -= qp->offers[sge->lkey].start;
	work->lent_length = length;
	rdmsg_count(&counters[SHM_COUNT_LENT], 1);
}

void
shm_lend_write(const struct shm_work *work, uint8_t *to)
{
	const uint8_t *end = to + work->lent_length;

	for (const struct rdmsg_sge *sge = work->sges; to < end; sge++) {
		bool is_inline = sge->lkey == SHM_PIECE_INLINE;
		const struct shm_piece piece = {is_inline ? 0 : sge->addr, sge->length, sge->lkey};

		memcpy(to, &piece, sizeof(piece));
		to += sizeof(piece);
		if (is_inline) {
			shm_copy(to, shm_sge_bytes(sge), sge->length);
			to += sge->length;
		}
	}
}
