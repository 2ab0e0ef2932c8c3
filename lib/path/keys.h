/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory, for drivers that check a peer's keys and copy its data in software. */
#ifndef RDMSG_PATH_KEYS_H
#define RDMSG_PATH_KEYS_H

#include "path/device.h"

#define RDMSG_KEYS_MAX_LANES 256
/* Set in the remote addresses of a range with RDMSG_ACCESS_MAP, and of no other. */
#define RDMSG_KEYS_MAPPABLE (UINT64_C(1) << 63)

/* What a peer wants to touch. */
struct rdmsg_target {
	uint64_t addr;
	uint32_t rkey;
	uint32_t length;
};

struct rdmsg_keys;

/* Returns NULL if there is no memory. Freeing takes NULL, and ranges that are still registered. */
struct rdmsg_keys *rdmsg_keys_create(const struct rdmsg_dev_env *env);
void rdmsg_keys_free(struct rdmsg_keys *keys);

/* The contract's calls, on dev->keys. */
int rdmsg_keys_register(struct rdmsg_dev *dev, void *addr, size_t length, unsigned int access,
			struct rdmsg_mr **result);
int rdmsg_keys_deregister(struct rdmsg_dev *dev, struct rdmsg_mr *mr);
void rdmsg_keys_rename(struct rdmsg_dev *dev, struct rdmsg_mr *mr, const struct rdmsg_mr *name);

/* A number for a lane, or -1 if all are taken. One thread at a time. */
int rdmsg_keys_take_lane(struct rdmsg_keys *keys);
void rdmsg_keys_return_lane(struct rdmsg_keys *keys, unsigned int lane);

/*
 * Returns the target's first byte, which stays registered until the unpin; or NULL if denied.
 * Each lane has a number of its own, and pins one target at a time.
 */
uint8_t *rdmsg_keys_pin(struct rdmsg_keys *keys, unsigned int lane,
			const struct rdmsg_target *target, unsigned int access);
void rdmsg_keys_unpin(struct rdmsg_keys *keys, unsigned int lane);

#endif
