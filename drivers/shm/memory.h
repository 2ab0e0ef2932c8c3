/* SPDX-License-Identifier: BSD-3-Clause */
/* Making shared memory, and mapping a peer's. Failures leave a sentence. */
#ifndef RDMSG_SHM_MEMORY_H
#define RDMSG_SHM_MEMORY_H

#include <sys/stat.h>

#include "device.h"

/* Another device's doorbells, mapped once for all the connections to it. */
struct shm_peer_bells {
	LIST_ENTRY(shm_peer_bells) entry;
	struct shm_bell *bells;
	dev_t device;
	ino_t inode;
	unsigned int users;
};

/* Returns a sealed descriptor, or -errno. Unless peers may write, only this mapping ever can. */
int shm_memory_create(const char *name, size_t size, bool peers_write, void **memory);

/* Whether a peer's file can be touched, up to its size, without ever raising a signal. */
bool shm_memory_is_sound(int fd, struct stat *file);

/* Maps a peer's descriptor, if it is sound and that long. */
int shm_memory_map(int fd, size_t size, void **memory);

int shm_peer_bells_get(struct shm_dev *dev, int fd, struct shm_peer_bells **result);
void shm_peer_bells_put(struct shm_peer_bells *peer);

#endif
