/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Shares of a budget that cannot be taken back. One holder may have half of what the others leave,
 * and in any case an equal share. Holders that stall keep what they got, so a latecomer's equal
 * share comes on top of the budget.
 */
#ifndef RDMSG_UTIL_SHARE_H
#define RDMSG_UTIL_SHARE_H

#include <stdint.h>

#include <rte_common.h>

struct share {
	uint32_t used;
	uint32_t holders;
};

static inline uint32_t
equal_share(uint32_t budget, uint32_t holders)
{
	uint32_t share = budget / RTE_MAX(holders, 2u);

	return share > 0 ? share : 1;
}

/* How many more, up to `wanted`, may go to a holder that has `own`. */
static inline uint32_t
share_room(const struct share *share, uint32_t budget, uint32_t own, uint32_t wanted)
{
	int32_t room = ((int32_t)(budget - share->used) - (int32_t)own) / 2;

	if (room >= (int32_t)wanted)
		return wanted;
	room = RTE_MAX(room, (int32_t)(equal_share(budget, share->holders + (own == 0)) - own));
	return room > 0 ? RTE_MIN((uint32_t)room, wanted) : 0;
}

/* Both take n > 0. */
static inline void
share_take(struct share *share, uint32_t *own, uint32_t n)
{
	if (*own == 0)
		share->holders++;
	*own += n;
	share->used += n;
}

static inline void
share_return(struct share *share, uint32_t *own, uint32_t n)
{
	*own -= n;
	share->used -= n;
	share->holders -= *own == 0;
}

/* The most that is ever held in all, if no holder has more than `cap`. */
static inline uint64_t
share_total(uint32_t budget, uint32_t holders, uint32_t cap)
{
	uint64_t total = budget, all_full = (uint64_t)holders * cap;
	uint32_t k;

	for (k = 1; k <= holders && equal_share(budget, k) > 1; k++)
		total += RTE_MIN(equal_share(budget, k), cap);
	return RTE_MIN(total + holders - (k - 1), all_full);
}

#endif
