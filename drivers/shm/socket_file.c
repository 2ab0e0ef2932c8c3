/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes and removes a listener's socket file. It replaces only one that nobody listens on. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "link.h"
#include "name.h"
#include "socket_file.h"

#define LOCK_TRIES 100
#define LOCK_PAUSE_US 2000

static const char *
base_name(const char *path)
{
	return strrchr(path, '/') + 1;
}

static int
fail_create(int error, const char *path)
{
	if (error == ENOENT || error == ENOTDIR)
		return rdmsg_fail(
			error,
			"The folder of \"%s\" does not exist: create it, or mount the volume.",
			path);
	if (error == EACCES || error == EPERM || error == EROFS)
		return rdmsg_fail(error,
				  "The folder of \"%s\" cannot be written (%s): allow this user "
				  "to, or pick another.",
				  path, strerror(error));
	return shm_fail_system(error, "make a socket file");
}

/*
 * Between its bind and its listen a socket looks dead, so listeners that start together take turns.
 * Any program can hold that lock, and a folder that cannot be read has none, so it is only tried.
 */
static int
lock_folder(int folder_fd)
{
	int fd = openat(folder_fd, ".", O_RDONLY | O_CLOEXEC);

	for (int tries = LOCK_TRIES;
	     fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK && tries > 0;
	     tries--)
		usleep(LOCK_PAUSE_US);
	return fd;
}

/* Returns 0 if the path is free now. */
static int
remove_if_stale(const char *path, const struct sockaddr *address, socklen_t length)
{
	struct stat file;
	int probe, error;

	if (lstat(path, &file) < 0)
		return errno == ENOENT ? 0 : fail_create(errno, path);
	if (!S_ISSOCK(file.st_mode))
		return rdmsg_fail(
			EADDRINUSE,
			"\"%s\" exists and is not a socket: remove it, or pick another path.",
			path);
	probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (probe < 0)
		return shm_fail_system(errno, "open a socket");
	error = connect(probe, address, length) < 0 ? errno : 0;
	close(probe);
	if (error == EACCES)
		return rdmsg_fail(EADDRINUSE,
				  "\"%s\" is another user's socket: remove it if nobody listens "
				  "there, or pick another path.",
				  path);
	if (error != ECONNREFUSED && error != ENOENT)
		return rdmsg_fail(
			EADDRINUSE,
			"\"%s\" is already in use: stop its listener, or pick another path.", path);
	return unlink(path) == 0 || errno == ENOENT ? 0 : fail_create(errno, path);
}

static int
bind_and_listen(struct shm_link *link)
{
	uint64_t admit = shm_dev_of(link->base.dev)->options.admit;
	struct sockaddr_un address;
	socklen_t length = shm_name_address(link->name, &address);
	int rc = remove_if_stale(link->name, (struct sockaddr *)&address, length);

	if (rc < 0)
		return rc;
	if (bind(link->fd, (struct sockaddr *)&address, length) < 0 ||
	    lstat(link->name, &link->file) < 0)
		return fail_create(errno, link->name);
	/* A dial needs write permission, which the usual umask gives to no other user. */
	if (admit != SHM_ADMIT_USER)
		fchmodat(link->folder_fd, base_name(link->name),
			 admit == SHM_ADMIT_ANY ? 0666 : 0660, AT_SYMLINK_NOFOLLOW);
	return listen(link->fd, SOMAXCONN) == 0 ? 0 : shm_fail_system(errno, "listen");
}

int
shm_socket_file_listen(struct shm_link *link)
{
	char folder[RDMSG_ADDRESS_SIZE];
	int lock, rc;

	snprintf(folder, sizeof(folder), "%.*s", (int)(base_name(link->name) - link->name),
		 link->name);
	/* It is kept, since the working folder may change. */
	link->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (link->folder_fd < 0)
		return fail_create(errno, link->name);
	lock = lock_folder(link->folder_fd);
	rc = bind_and_listen(link);
	if (lock >= 0) {
		/* A forked child may hold the descriptor too. */
		flock(lock, LOCK_UN);
		close(lock);
	}
	return rc;
}

void
shm_socket_file_remove(struct shm_link *link)
{
	struct stat file;

	if (link->folder_fd < 0)
		return;
	if (fstatat(link->folder_fd, base_name(link->name), &file, AT_SYMLINK_NOFOLLOW) == 0 &&
	    file.st_dev == link->file.st_dev && file.st_ino == link->file.st_ino)
		unlinkat(link->folder_fd, base_name(link->name), 0);
	close(link->folder_fd);
}

int
shm_socket_file_fail_dial(int error, const char *path)
{
	if (error == EACCES || error == EPERM)
		return rdmsg_fail(EACCES,
				  "This user may not dial \"%s\": give both ends admit=any, and "
				  "check the folder's permissions.",
				  path);
	if (error == ECONNREFUSED || error == ENOENT || error == ENOTDIR || error == EPROTOTYPE)
		return rdmsg_fail(ECONNREFUSED,
				  "Nobody is listening on \"%s\": start the listener first, on the "
				  "same volume.",
				  path);
	return shm_fail_system(error, "dial");
}
