/* SPDX-License-Identifier: BSD-3-Clause */
/* The owner's half of direct reads and writes: memory that peers with a key to it may map. */
#ifndef RDMSG_SHM_AREA_H
#define RDMSG_SHM_AREA_H

#include "link.h"

/* The contract's calls of these names. */
int shm_area_open(struct rdmsg_dev *base, size_t length, unsigned int access, void **addr);
void shm_area_close(struct rdmsg_dev *base, void *addr);
int shm_mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
		    struct rdmsg_mr **mr);
int shm_mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *mr);

/* The control thread's. Returns false if the question is impossible, or cannot be answered. */
bool shm_area_answer(struct shm_link *link, struct shm_grant grant);
void shm_area_end_grants(struct shm_link *link);

#endif
