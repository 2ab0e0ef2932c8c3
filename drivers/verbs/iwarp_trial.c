/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps what a trial's READs overwrite, and puts it back if the trial fails. */
#include "iwarp.h"

bool
iwarp_trial_add(struct iwarp_trial *trial, uint32_t position, const struct rdmsg_send_wr *read,
		struct rdmsg_sge *piece)
{
	if (trial->count == 0) {
		trial->start = position;
		trial->rkey = read->rkey;
		trial->remote_addr = read->remote_addr;
	}
	if (trial->rkey != read->rkey || trial->count == RTE_DIM(trial->pieces) ||
	    trial->used == sizeof(trial->saved))
		return false;
	piece->length = RTE_MIN(piece->length, sizeof(trial->saved) - trial->used);
	memcpy(trial->saved + trial->used, (void *)(uintptr_t)piece->addr, piece->length);
	trial->used += piece->length;
	trial->pieces[trial->count++] = *piece;
	return true;
}

void
iwarp_trial_end(struct iwarp_trial *trial, bool has_failed)
{
	/* Backwards, since pieces may overlap. */
	while (has_failed && trial->count > 0) {
		const struct rdmsg_sge *piece = &trial->pieces[--trial->count];

		trial->used -= piece->length;
		memcpy((void *)(uintptr_t)piece->addr, trial->saved + trial->used, piece->length);
	}
	trial->count = trial->used = 0;
	trial->is_rechecked = false;
}
