/* SPDX-License-Identifier: BSD-3-Clause */
/* What to say when a system call fails. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>

#include "device.h"
#include "util/error.h"

int
shm_fail_system(int error, const char *action)
{
	struct rlimit limit = {0};

	switch (error) {
	case EMFILE:
		getrlimit(RLIMIT_NOFILE, &limit);
		return rdmsg_fail(error,
				  "Cannot %s: the process is out of file descriptors, and each shm "
				  "connection needs one; raise \"ulimit -n\" above %llu.",
				  action, (unsigned long long)limit.rlim_cur);
	case ENFILE:
		return rdmsg_fail(error,
				  "Cannot %s: the system is out of file descriptors; raise "
				  "fs.file-max.",
				  action);
	case EFBIG:
		return rdmsg_fail(
			error,
			"Cannot %s: it counts as a file, and is over the size limit; raise "
			"\"ulimit -f\".",
			action);
	case ENOMEM:
		return rdmsg_fail(error,
				  "Cannot %s: out of memory or of mappings; use fewer connections, "
				  "or raise \"ulimit -v\" or vm.max_map_count.",
				  action);
	default:
		return rdmsg_fail(error, "Cannot %s: %s; check the process's limits and sandbox.",
				  action, strerror(error));
	}
}
