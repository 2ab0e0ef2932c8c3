/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory, and the memlock limit that it counts against. */
#include <errno.h>
#include <inttypes.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "verbs.h"

#define REMOTE_ACCESS (RDMSG_ACCESS_REMOTE_READ | RDMSG_ACCESS_REMOTE_WRITE)

struct verbs_mr {
	struct rdmsg_mr base;
	struct ibv_mr *mr;
	bool takes_writes;
	struct verbs_leftover leftover;
};

/* A WRITE may still be landing in memory that this thread has deregistered. */
static __thread bool is_unsettled;

static uint64_t
pinned_bytes(void)
{
	static const char key[] = "VmPin:";
	FILE *status = fopen("/proc/self/status", "re");
	uint64_t kibibytes = 0;
	char line[128];

	if (status == NULL)
		return 0;
	while (fgets(line, sizeof(line), status) != NULL)
		if (strncmp(line, key, strlen(key)) == 0)
			kibibytes = strtoull(line + strlen(key), NULL, 10);
	fclose(status);
	return kibibytes * 1024;
}

int
verbs_fail_pinning(const struct verbs_dev *dev, int error, const char *action, size_t bytes)
{
	uint64_t needed = pinned_bytes() + bytes;
	struct rlimit limit;

	/* The kernel says EPERM if the limit is 0. */
	if ((error != ENOMEM && error != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
	    needed <= limit.rlim_cur)
		return verbs_fail(dev, error, action);
	return rdmsg_fail(ENOMEM,
			  "The memlock limit of %" PRIu64 " bytes is too low for %s to %s, which "
			  "needs at least %" PRIu64 " bytes: raise it with 'ulimit -l unlimited', "
			  "in /etc/security/limits.conf, or with LimitMEMLOCK=infinity in a unit.",
			  (uint64_t)limit.rlim_cur, dev->base.name, action, needed);
}

static int
fail_registration(const struct verbs_dev *dev, int error, void *addr, size_t length)
{
	size_t page = getpagesize();

	if (error == EFAULT)
		return rdmsg_fail(EFAULT,
				  "The %zu bytes at %p cannot be registered: give memory that is "
				  "mapped, and writable if the device is to write it.",
				  length, addr);
	return verbs_fail_pinning(dev, error, "register memory",
				  RTE_ALIGN_CEIL((uintptr_t)addr % page + length, page));
}

static int
fail_iova(const struct verbs_dev *dev)
{
	return rdmsg_fail(ENOTSUP,
			  "The RDMA device %s cannot export memory at another address than its "
			  "own, so a revoked key could work again: send the data in messages.",
			  dev->base.name);
}

/*
 * A device may give a revoked rkey to the next registration, so it is the address that tells the
 * two apart. The low half stays, since a kernel may choose a page size of up to 2 GiB by the real
 * address. The top bit is 0, which leaves room for any length.
 */
static uint64_t
random_iova(const struct rdmsg_dev_env *env, const void *addr)
{
	return env->random(env->arg) >> 33 << 32 | (uint32_t)(uintptr_t)addr;
}

int
verbs_mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
		  struct rdmsg_mr **registered)
{
	struct verbs_dev *dev = verbs_dev_of(base);
	bool exported = access & REMOTE_ACCESS;
	bool moves = exported && !dev->quirks.ignores_iova;
	uint64_t iova = moves ? random_iova(&base->env, addr) : (uintptr_t)addr;
	unsigned int flags = 0;
	struct verbs_mr *mr;

	if (exported && !moves && !dev->quirks.random_keys)
		return fail_iova(dev);
	mr = calloc(1, sizeof(*mr));
	if (mr == NULL)
		return verbs_fail(dev, ENOMEM, "register memory");
	if (access & RDMSG_ACCESS_LOCAL_WRITE)
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (access & RDMSG_ACCESS_REMOTE_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	/* iWARP places the answer to a READ as it would a WRITE. */
	if ((access & RDMSG_ACCESS_REMOTE_WRITE) ||
	    ((access & RDMSG_ACCESS_READ_TARGET) && dev->is_iwarp))
		flags |= IBV_ACCESS_REMOTE_WRITE;
	/* Some hosts need this for full bandwidth. Linux turns it off on those that it harms. */
	if ((access & RDMSG_ACCESS_RELAXED) && dev->quirks.relaxes_ordering)
		flags |= IBV_ACCESS_RELAXED_ORDERING;
	mr->mr = ibv_reg_mr_iova2(dev->pd, addr, length, iova, flags);
	if (mr->mr == NULL) {
		int error = verbs_errno(-1);

		free(mr);
		if (exported && (error == EINVAL || error == EOPNOTSUPP))
			return fail_iova(dev);
		return fail_registration(dev, error, addr, length);
	}
	mr->base = (struct rdmsg_mr){mr->mr->lkey, mr->mr->rkey, iova};
	mr->takes_writes = access & RDMSG_ACCESS_REMOTE_WRITE;
	*registered = &mr->base;
	return 0;
}

static void
dispose_of_mr(struct verbs_leftover *leftover)
{
	struct verbs_mr *mr = container_of(leftover, struct verbs_mr, leftover);

	ibv_dereg_mr(mr->mr);
	free(mr);
}

int
verbs_mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *registered)
{
	struct verbs_mr *mr = container_of(registered, struct verbs_mr, base);
	struct verbs_dev *dev = verbs_dev_of(base);
	int rc = ibv_dereg_mr(mr->mr);

	is_unsettled |= mr->takes_writes && dev->quirks.writes_after_revoke;
	if (rc != 0) {
		verbs_leave_over(dev, &mr->leftover, dispose_of_mr);
		return verbs_fail(dev, verbs_errno(rc), "deregister memory");
	}
	free(mr);
	return 0;
}

/* The kernel places a packet without being preempted, so that ends within a grace period of RCU. */
void
verbs_mr_settle(struct rdmsg_dev *base __rte_unused)
{
	/* With nohz_full there is no such call. A packet takes a thousandth of this sleep. */
	if (is_unsettled && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0)
		rte_delay_us_sleep(10000);
	is_unsettled = false;
}
