/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps a runtime folder for this process alone. In a shared one, a stopped process could block
 * EAL's start in the others. Its owner keeps it locked, so one that is not locked is abandoned.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/eal_folder.h"

#define PREFIX_START "rdmsg-pid"
#define TELEMETRY_SOCKET "dpdk_telemetry.v2"
#define FOLDER_ATTEMPTS 64

static struct {
	char parent[PATH_MAX];
	char prefix[32];
	bool parent_is_private; /* as EAL makes it, and not as someone prepared it */
	int lock;
} folder = {.lock = -1};

/* Returns a descriptor that holds the lock, or -1. */
static int
lock_folder(int parent, const char *prefix)
{
	int lock = openat(parent, prefix, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat locked, named;

	if (lock < 0)
		return -1;
	/* Whoever held it last may have removed it. */
	if (flock(lock, LOCK_EX | LOCK_NB) == 0 && fstat(lock, &locked) == 0 &&
	    fstatat(parent, prefix, &named, 0) == 0 && locked.st_ino == named.st_ino)
		return lock;
	close(lock);
	return -1;
}

static void
remove_folder(int parent, const char *path, int lock)
{
	unlinkat(lock, TELEMETRY_SOCKET, 0);
	unlinkat(lock, "telemetry", 0); /* the socket of the older protocol */
	unlinkat(parent, path, AT_REMOVEDIR);
	close(lock);
}

/* The start, a pid, and perhaps a dash and a number. */
static bool
is_own_prefix(const char *name)
{
	int end = 0, longer_end = 0;

	sscanf(name, PREFIX_START "%*[0-9]%n-%*[0-9]%n", &end, &longer_end);
	return end > 0 && name[longer_end > 0 ? longer_end : end] == '\0';
}

static void
remove_abandoned_folders(DIR *parent)
{
	const struct dirent *entry;

	while ((entry = readdir(parent)) != NULL) {
		bool ours = is_own_prefix(entry->d_name);
		int lock = ours ? lock_folder(dirfd(parent), entry->d_name) : -1;

		if (lock >= 0)
			remove_folder(dirfd(parent), entry->d_name, lock);
	}
}

/* Where EAL and its tools look. In /tmp it may be another user's, and is then not to be trusted. */
static DIR *
open_parent(void)
{
	const char *base = getenv("RUNTIME_DIRECTORY");
	struct stat status;
	DIR *parent = NULL;
	int fd;

	if (base == NULL)
		base = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
	snprintf(folder.parent, sizeof(folder.parent), "%s/dpdk", base != NULL ? base : "/tmp");
	mkdir(folder.parent, 0700);
	/* Only its true owner gets O_NOATIME. In a user namespace, a stranger may show as this
	 * user. */
	fd = open(folder.parent, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC | O_NOATIME);
	if (fd < 0)
		return NULL;
	if (fstat(fd, &status) == 0 && status.st_uid == geteuid()) {
		folder.parent_is_private = (status.st_mode & ACCESSPERMS) == 0700;
		parent = fdopendir(fd);
	}
	if (parent == NULL)
		close(fd);
	return parent;
}

void
app_eal_folder_release(void)
{
	char path[sizeof(folder.parent) + sizeof(folder.prefix)];

	snprintf(path, sizeof(path), "%s/%s", folder.parent, folder.prefix);
	if (folder.lock >= 0)
		remove_folder(AT_FDCWD, path, folder.lock);
	folder.lock = -1;
	/* In /tmp it would keep other users' DPDK programs from starting. */
	if (folder.parent_is_private)
		rmdir(folder.parent);
	folder.parent_is_private = false;
}

/* EAL does not start if it cannot bind, as when the path is too long or the disk is full. */
static bool
folder_takes_socket(void)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	int length = snprintf(name.sun_path, sizeof(name.sun_path), "%s/%s/" TELEMETRY_SOCKET,
			      folder.parent, folder.prefix);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	bool bound;

	if (fd < 0)
		return false;
	bound = length < (int)sizeof(name.sun_path) &&
		bind(fd, (struct sockaddr *)&name, sizeof(name)) == 0;
	close(fd);
	return bound && unlink(name.sun_path) == 0;
}

/* Another copy may remove either folder before the lock is held, or have this pid in a container.
 */
const char *
app_eal_folder_claim(void)
{
	unsigned int namesakes = 0;

	for (int attempt = 0; folder.lock < 0 && attempt < FOLDER_ATTEMPTS; attempt++) {
		DIR *parent = open_parent();

		if (parent == NULL)
			continue;
		remove_abandoned_folders(parent);
		snprintf(folder.prefix, sizeof(folder.prefix),
			 namesakes == 0 ? PREFIX_START "%d" : PREFIX_START "%d-%u", getpid(),
			 namesakes);
		if (mkdirat(dirfd(parent), folder.prefix, 0700) == 0)
			folder.lock = lock_folder(dirfd(parent), folder.prefix);
		else if (errno == EEXIST)
			namesakes++;
		closedir(parent);
	}
	/* EAL may call exit(), as for its --help. */
	if (folder.lock >= 0 && folder_takes_socket() && atexit(app_eal_folder_release) == 0)
		return folder.prefix;
	app_eal_folder_release();
	return NULL;
}
