/* SPDX-License-Identifier: BSD-3-Clause */
/* The device, which joins the workers' world to the control thread's. */
#ifndef RDMSG_SHM_DEVICE_H
#define RDMSG_SHM_DEVICE_H

#include <pthread.h>
#include <sys/queue.h>

#include "layout.h"

#define SHM_MAX_OWN_SHARES (2 * SHM_MAX_GROUPS)

extern int shm_log_type;
#define SHM_LOG(level, ...) RDMSG_LOG(shm_log_type, level, __VA_ARGS__)
/* For the control thread, of what each of many connections may meet. */
#define SHM_LOG_SELDOM(dev, level, ...) \
	do { \
		if (log_limit_allows(&(dev)->log_limit, shm_dev_now(dev))) \
			SHM_LOG(level, __VA_ARGS__); \
	} while (0)

enum shm_admit {
	SHM_ADMIT_USER,
	SHM_ADMIT_GROUP,
	SHM_ADMIT_ANY
};

struct shm_options {
	uint64_t ring_size;
	uint64_t admit;
	uint64_t max_mapped;
	uint64_t arena_size;
	uint64_t max_arenas;
};

/* A place for one of this end's shares. Workers read it while another thread may be changing it. */
struct shm_share {
	uint64_t serial; /* never used twice; 0 while the place is free */
	uint64_t start, length;
	int fd;
};

TAILQ_HEAD(shm_link_list, shm_link);

struct shm_dev {
	struct rdmsg_dev base; /* event_fd is an epoll set of the next two, and every socket */
	int wake_fd;
	int timer_fd;
	int bells_fd;
	struct shm_bell *bells;
	struct shm_options options;
	struct shm_arena_count *arenas;
	struct shm_group *groups[SHM_MAX_GROUPS];
	int group_fds[SHM_MAX_GROUPS]; /* -1 until asked for; kept, since a WAKE may come late */

	uint32_t shares_used; /* ever */
	uint64_t share_serial;
	struct shm_share shares[SHM_MAX_OWN_SHARES];

	/* area.c */
	pthread_mutex_t revoke_lock; /* taken first, and never by the control thread */
	pthread_mutex_t area_lock; /* of the rest, and of the links' grants */
	LIST_HEAD(, shm_area) areas;
	LIST_HEAD(, shm_grants) grants;
	bool told_of_slow_key;

	struct shm_link *cmds; /* a stack that workers push on */

	/* The control thread's own. */
	struct shm_link *cmd_batch; /* taken off that stack */
	struct shm_link_list links;
	struct shm_link_list ready; /* with an event that no socket will announce */
	struct shm_link_list waiting; /* for the timer */
	LIST_HEAD(, shm_peer_bells) peer_bells;
	LIST_HEAD(, shm_peer_share) peer_shares;
	unsigned int peer_share_count;
	uint64_t peer_share_bytes;
	bool timer_armed;
	uint64_t next_warning_ns;
	struct log_limit log_limit;
};

static inline struct shm_dev *
shm_dev_of(struct rdmsg_dev *dev)
{
	return (struct shm_dev *)dev;
}

/* The most that an arena may have. */
static inline uint32_t
shm_dev_slots(const struct shm_dev *dev)
{
	return dev->options.max_mapped > 0 ? dev->options.arena_size / SHM_SLOT_DATA : 0;
}

static inline uint64_t
shm_dev_now(const struct shm_dev *dev)
{
	return dev->base.env.now_ns(dev->base.env.arg);
}

static inline uint64_t
shm_dev_random(const struct shm_dev *dev)
{
	return dev->base.env.random(dev->base.env.arg);
}

/* Like rdmsg_fail(), for a system call: "Cannot ACTION: cause and remedy." */
int shm_fail_system(int error, const char *action);

#endif
