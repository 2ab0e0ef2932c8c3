/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps what a trial's READs overwrite, and puts it back if the trial fails. */
#include "iwarp.h"

bool
iwarp_trial_add(struct iwarp_qp *qp, const struct rdmsg_send_wr *read, struct rdmsg_sge *sge)
{
	struct iwarp_trial *trial = qp->trial;

	/* The checks of all its keys go together. */
	if (trial->count == qp->path.reads_out || trial->used == sizeof(trial->saved))
		return false;
	if (trial->count == 0)
		trial->start = qp->sq.posted;
	else if (read->rkey != trial->pieces[0].rkey)
		trial->mixes_keys = true;
	sge->length = RTE_MIN(sge->length, sizeof(trial->saved) - trial->used);
	memcpy(trial->saved + trial->used, (void *)(uintptr_t)sge->addr, sge->length);
	trial->used += sge->length;
	trial->pieces[trial->count++] = (struct iwarp_piece){
		(void *)(uintptr_t)sge->addr, sge->length, read->rkey, read->remote_addr};
	return true;
}

void
iwarp_trial_end(struct iwarp_trial *trial, bool has_failed)
{
	/* Backwards, since pieces may overlap. */
	while (has_failed && trial->count > 0) {
		const struct iwarp_piece *piece = &trial->pieces[--trial->count];

		trial->used -= piece->length;
		memcpy(piece->bytes, trial->saved + trial->used, piece->length);
	}
	trial->count = trial->used = 0;
	trial->is_rechecked = trial->mixes_keys = false;
}
