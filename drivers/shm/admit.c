/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Decides who may be a peer. The kernel reports every user or group that this user namespace does
 * not map as one number, the overflow id, so a match on that number proves nothing.
 */
#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

/* Adds up the last number of each line, or returns -errno. */
static int64_t
sum_last_column(const char *path)
{
	FILE *file = fopen(path, "re");
	int64_t sum = -ENODATA;
	char line[64];

	if (file == NULL)
		return -errno;
	while (fgets(line, sizeof(line), file) != NULL) {
		const char *space = strrchr(line, ' ');

		sum = RTE_MAX(sum, 0) + strtoll(space != NULL ? space : line, NULL, 10);
	}
	fclose(file);
	return sum;
}

/* Returns 0 if the two are certainly one id, -EACCES if they differ, or another error if unsure. */
static int
compare_ids(uint32_t peer, uint32_t own, const char *overflow_path, const char *map_path)
{
	int64_t overflow, mapped;

	if (peer != own)
		return -EACCES;
	overflow = sum_last_column(overflow_path);
	if (overflow >= 0 && overflow != peer)
		return 0;
	mapped = sum_last_column(map_path);
	/* A kernel without user namespaces has no map. */
	if (mapped == UINT32_MAX || (mapped == -ENOENT && access("/proc/self/stat", F_OK) == 0))
		return 0;
	return mapped == -EMFILE || mapped == -ENFILE ? (int)mapped : -EOVERFLOW;
}

static bool
may_have_capability(unsigned int capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	return syscall(SYS_capget, &header, sets) < 0 ||
	       (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

/*
 * Has the kernel compare the true ids. Without CAP_SYS_RESOURCE, prlimit() reads only a process
 * whose real, effective and saved users and groups are all the caller's real ones.
 */
static bool
runs_as_this_user(const struct shm_link *link)
{
	struct pollfd process = {.events = POLLIN};
	socklen_t length = sizeof(process.fd);
	struct rlimit limit;
	bool same;

	/* A peer outside this PID namespace has pid 0, which prlimit() takes for the caller. */
	if (link->peer_pid == 0 || getuid() != geteuid() || may_have_capability(CAP_SYS_RESOURCE) ||
	    getsockopt(link->fd, SOL_SOCKET, SO_PEERPIDFD, &process.fd, &length) < 0)
		return false;
	/* If the peer still lives afterwards, the pid had not passed to another process. */
	same = prlimit(link->peer_pid, RLIMIT_NOFILE, NULL, &limit) == 0 &&
	       poll(&process, 1, 0) == 0;
	close(process.fd);
	return same;
}

int
shm_link_admit(struct shm_link *link)
{
	uint64_t admit = shm_dev_of(link->base.dev)->options.admit;
	struct ucred peer;
	socklen_t length = sizeof(peer);
	int user, group = -EACCES, rc;

	if (getsockopt(link->fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
		return shm_fail_system(errno, "learn the peer's user");
	link->peer_pid = peer.pid;
	if (admit == SHM_ADMIT_ANY)
		return 0;
	user = compare_ids(peer.uid, geteuid(), "/proc/sys/kernel/overflowuid",
			   "/proc/self/uid_map");
	if (user < 0 && admit == SHM_ADMIT_GROUP)
		group = compare_ids(peer.gid, getegid(), "/proc/sys/kernel/overflowgid",
				    "/proc/self/gid_map");
	if (user == 0 || group == 0 || (user == -EOVERFLOW && runs_as_this_user(link)))
		return 0;
	rc = user != -EACCES ? user : group;
	if (rc == -EACCES)
		return rdmsg_fail(EACCES,
				  "The peer is user %u, and this is user %u: run both as one user, "
				  "or give both admit=group or admit=any.",
				  peer.uid, geteuid());
	if (rc == -EOVERFLOW)
		return rdmsg_fail(
			EOVERFLOW,
			"The peer shows as %s %u, as may any that this user namespace does "
			"not map: run this end under another id, or give admit=any.",
			user == rc ? "user" : "group", user == rc ? peer.uid : peer.gid);
	return shm_fail_system(-rc, "learn the peer's user");
}
