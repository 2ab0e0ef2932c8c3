/* SPDX-License-Identifier: BSD-3-Clause */
/* The sender's half of the single copy: it offers its shared memory, and sends references to it. */
#ifndef RDMSG_SHM_LEND_H
#define RDMSG_SHM_LEND_H

#include "lane.h"

/* A shorter piece is copied sooner than its buffer could be waited for. */
#define SHM_MIN_LENT 1024

/* The contract's share_add() and share_remove(). */
void shm_share_add(struct rdmsg_dev *base, const struct rdmsg_share *share);
void shm_share_remove(struct rdmsg_dev *base, const struct rdmsg_share *share);
void shm_share_remove_all(struct shm_dev *dev);

/* Whether a SEND has a piece that is worth lending, and so should go by way of the send queue. */
bool shm_lend_applies(const struct shm_qp *qp, const struct rdmsg_send_wr *wr);

/* Decides on a newly queued SEND, and sets work->lent_length if it is to go by reference. */
void shm_lend_plan(struct shm_qp *qp, struct shm_work *work, unsigned int sge_count);

/* Writes the payload of its record. */
void shm_lend_write(const struct shm_work *work, uint8_t *to);

#endif
