/* SPDX-License-Identifier: BSD-3-Clause */
/* Sealed memfds: they have no name to leave behind, and cannot shrink under a mapping. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "memory.h"

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static int
map(int fd, size_t size, void **memory)
{
	void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (address == MAP_FAILED)
		return shm_fail_system(errno, "map shared memory");
	*memory = address;
	return 0;
}

int
shm_memory_create(const char *name, size_t size, bool peers_write, void **memory)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int rc;

	if (fd < 0)
		return shm_fail_system(errno, "create shared memory");
	if (ftruncate(fd, (off_t)size) < 0)
		rc = shm_fail_system(errno, "size shared memory");
	else
		rc = map(fd, size, memory);
	if (rc == 0 &&
	    fcntl(fd, F_ADD_SEALS, SEALS | (peers_write ? 0 : F_SEAL_FUTURE_WRITE)) < 0) {
		rc = shm_fail_system(errno, "seal shared memory");
		munmap(*memory, size);
		*memory = NULL;
	}
	if (rc < 0) {
		close(fd);
		return rc;
	}
	return fd;
}

bool
shm_memory_is_sound(int fd, struct stat *file)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;

	/* Hugetlbfs has seals too, but a fault there can fail. */
	return seals >= 0 && (seals & SEALS) == SEALS && fstatfs(fd, &system) == 0 &&
	       system.f_type == TMPFS_MAGIC && fstat(fd, file) == 0;
}

int
shm_memory_map(int fd, size_t size, void **memory)
{
	struct stat file;

	if (!shm_memory_is_sound(fd, &file) || (size_t)file.st_size < size)
		return rdmsg_fail(EPROTO, "The peer's shared memory is unsealed or too small: "
					  "check that it is an rdmsg program.");
	return map(fd, size, memory);
}

int
shm_peer_bells_get(struct shm_dev *dev, int fd, struct shm_peer_bells **result)
{
	struct shm_peer_bells *peer;
	struct stat file;
	void *bells;
	int rc;

	if (fstat(fd, &file) < 0)
		return shm_fail_system(errno, "examine the peer's doorbells");
	LIST_FOREACH(peer, &dev->peer_bells, entry)
		if (peer->device == file.st_dev && peer->inode == file.st_ino)
			break;
	if (peer == NULL) {
		peer = malloc(sizeof(*peer));
		if (peer == NULL)
			return shm_fail_system(ENOMEM, "map the peer's doorbells");
		rc = shm_memory_map(fd, SHM_BELLS_SIZE, &bells);
		if (rc < 0) {
			free(peer);
			return rc;
		}
		*peer = (struct shm_peer_bells){
			.bells = bells,
			.device = file.st_dev,
			.inode = file.st_ino,
		};
		LIST_INSERT_HEAD(&dev->peer_bells, peer, entry);
	}
	peer->users++;
	*result = peer;
	return 0;
}

void
shm_peer_bells_put(struct shm_peer_bells *peer)
{
	if (--peer->users != 0)
		return;
	LIST_REMOVE(peer, entry);
	munmap(peer->bells, SHM_BELLS_SIZE);
	free(peer);
}
