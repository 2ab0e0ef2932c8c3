/* SPDX-License-Identifier: BSD-3-Clause */
/* The shm driver's entry: its options, its table of calls, and opening and closing. */
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "area.h"
#include "arena.h"
#include "group.h"
#include "lend.h"
#include "link.h"
#include "memory.h"
#include "name.h"
#include "util/apart.h"

RTE_LOG_REGISTER(shm_log_type, rdmsg.shm, NOTICE);

static const char *const admit_choices[] = {
	[SHM_ADMIT_USER] = "user",
	[SHM_ADMIT_GROUP] = "group",
	[SHM_ADMIT_ANY] = "any",
	NULL,
};

static const struct rdmsg_option option_rows[] = {
	{"ring", RDMSG_OPTION_SIZE, offsetof(struct shm_options, ring_size), "1MiB", SHM_MIN_RING,
	 SHM_MAX_RING, "Bytes in flight each way, a power of two; the two ends use the smaller"},
	{"admit", RDMSG_OPTION_CHOICE, offsetof(struct shm_options, admit), "user", 0, 0,
	 "Who may be a peer: this user, also this primary group, or anyone", admit_choices},
	{"max_mapped", RDMSG_OPTION_SIZE, offsetof(struct shm_options, max_mapped), "16GiB", 0,
	 UINT64_C(1) << 46,
	 "Bytes of peers' pools and allocations to map at most; with 0, everything is copied "
	 "through the rings"},
	{"arena", RDMSG_OPTION_SIZE, offsetof(struct shm_options, arena_size), "32MiB", 0,
	 (uint64_t)SHM_MAX_SLOTS *SHM_SLOT_DATA,
	 "Bytes each way for messages that are sent or received in place, in whole MiB; the two "
	 "ends use the smaller"},
	{"max_arenas", RDMSG_OPTION_NUMBER, offsetof(struct shm_options, max_arenas), "256", 0,
	 1 << 20,
	 "Arenas, of this end's and of peers', that may be mapped at once; further connections "
	 "copy"},
};

static const struct rdmsg_dev_counter counters[SHM_COUNTERS] = {
	[SHM_COUNT_BELLS] = {"shm_bells", "Times that a cold peer's doorbell had to be rung"},
	[SHM_COUNT_WAKES] = {"shm_wakes", "Cold connections that their doorbell woke"},
	[SHM_COUNT_SWEPT] = {"shm_swept", "Cold connections that the background sweep woke"},
	[SHM_COUNT_COOLED] = {"shm_cooled",
			      "Connections that went cold, and were no longer polled"},
	[SHM_COUNT_QUEUED] = {"shm_queued", "Times that a sender had to wait for its peer"},
	[SHM_COUNT_ALARMS] = {"shm_alarms", "System calls made to wake a sleeping peer"},
	[SHM_COUNT_LENT] = {"shm_lent",
			    "Pieces left in a shared pool or an arena for the peer to copy"},
	[SHM_COUNT_NOT_LENT] = {"shm_not_lent",
				"Pieces that could have been lent, but were copied into the ring"},
	[SHM_COUNT_BORROWED] = {"shm_borrowed",
				"Pieces copied straight from a peer's shared pool or arena"},
	[SHM_COUNT_TX_IN_PLACE] = {"shm_tx_in_place",
				   "Messages given to the peer to receive in place"},
	[SHM_COUNT_ARENA_COPIES] = {"shm_arena_copies",
				    "Messages that had to be copied into the arena for that"},
	[SHM_COUNT_RX_IN_PLACE] = {"shm_rx_in_place", "Messages received in place"},
	[SHM_COUNT_ARENA_FULL] = {"shm_arena_full",
				  "Times that a message found no arena, or no room in it"},
	[SHM_COUNT_NOT_DIRECT] = {"shm_not_direct",
				  "Times that data for a direct key had to go through the ring"},
	[SHM_COUNT_DIRECT_BYTES] = {"shm_direct_bytes",
				    "Bytes of reads and writes that this end copied directly"},
};

static void
close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

static void
device_close(struct rdmsg_dev *base)
{
	struct shm_dev *dev = shm_dev_of(base);

	while (!TAILQ_EMPTY(&dev->links))
		shm_link_free(TAILQ_LAST(&dev->links, shm_link_list));
	shm_share_remove_all(dev);
	shm_arena_count_put(dev->arenas);
	rdmsg_keys_free(dev->base.keys);
	if (dev->bells != NULL)
		munmap(dev->bells, SHM_BELLS_SIZE);
	for (unsigned int i = 0; i < SHM_MAX_GROUPS; i++)
		close_if_open(dev->group_fds[i]);
	close_if_open(dev->bells_fd);
	close_if_open(dev->timer_fd);
	close_if_open(dev->wake_fd);
	close_if_open(base->event_fd);
	free(dev);
}

static const struct rdmsg_dev_ops ops = {
	.mr_register = shm_mr_register,
	.mr_deregister = shm_mr_deregister,
	.mr_rename = rdmsg_keys_rename,
	.area_open = shm_area_open,
	.area_close = shm_area_close,
	.share_add = shm_share_add,
	.share_remove = shm_share_remove,
	.address_parse = shm_name_parse,
	.cm_listen = shm_cm_listen,
	.cm_resolve = shm_cm_resolve,
	.cm_connect = shm_cm_connect,
	.cm_accept = shm_cm_accept,
	.cm_reject = shm_cm_reject,
	.cm_establish = shm_cm_establish,
	.cm_release = shm_cm_release,
	.next_event = shm_next_event,
	.close = device_close,
};

/* Takes the result of the call that made the descriptor. Its place names it in epoll's reports. */
static bool
watch_new(struct shm_dev *dev, int *place, int fd)
{
	struct epoll_event interest = {.events = EPOLLIN, .data.ptr = place};

	*place = fd;
	return fd >= 0 && epoll_ctl(dev->base.event_fd, EPOLL_CTL_ADD, fd, &interest) == 0;
}

static int
acquire_resources(struct shm_dev *dev)
{
	void *bells;

	dev->base.keys = rdmsg_keys_create(&dev->base.env);
	dev->arenas = shm_arena_count_create();
	if (dev->base.keys == NULL || dev->arenas == NULL)
		return shm_fail_system(ENOMEM, "open the shm device");
	dev->base.event_fd = epoll_create1(EPOLL_CLOEXEC);
	if (dev->base.event_fd < 0 ||
	    !watch_new(dev, &dev->wake_fd, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) ||
	    !watch_new(dev, &dev->timer_fd,
		       timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)))
		return shm_fail_system(errno, "open the shm device");
	dev->bells_fd = shm_memory_create("rdmsg-bells", SHM_BELLS_SIZE, true, &bells);
	if (dev->bells_fd < 0)
		return dev->bells_fd;
	dev->bells = bells;
	return 0;
}

static int
check_options(const void *values)
{
	const struct shm_options *options = values;

	if (!rte_is_power_of_2(options->ring_size))
		return rdmsg_fail(EINVAL, "The option ring must be a power of two: try ring=%uKiB.",
				  rte_align32pow2(options->ring_size) >> 10);
	if (options->arena_size % (1 << 20) != 0)
		return rdmsg_fail(EINVAL, "The option arena must be in whole MiB: try arena=%uMiB.",
				  (uint32_t)(options->arena_size >> 20) + 1);
	return 0;
}

static int
device_open(const void *values, const struct rdmsg_dev_env *env, struct rdmsg_dev **result)
{
	const struct shm_options *options = values;
	struct shm_dev *dev;
	int rc;

	dev = rdmsg_calloc_apart(1, sizeof(*dev));
	if (dev == NULL)
		return shm_fail_system(ENOMEM, "open the shm device");
	dev->base = (struct rdmsg_dev){
		.ops = &ops,
		.transport = &shm_transport,
		.env = *env,
		.name = "shm",
		.event_fd = -1,
		.counters = counters,
		.counter_count = SHM_COUNTERS,
	};
	dev->wake_fd = dev->timer_fd = dev->bells_fd = -1;
	for (unsigned int i = 0; i < SHM_MAX_GROUPS; i++)
		dev->group_fds[i] = -1;
	dev->options = *options;
	dev->area_lock = dev->revoke_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	TAILQ_INIT(&dev->links);
	TAILQ_INIT(&dev->ready);
	TAILQ_INIT(&dev->waiting);
	rc = acquire_resources(dev);
	if (rc < 0) {
		device_close(&dev->base);
		return rc;
	}
	*result = &dev->base;
	return 0;
}

static struct rdmsg_driver shm_driver = {
	.name = "shm",
	.summary = "Shared memory between the processes and lcores of one host",
	.options = {option_rows, RTE_DIM(option_rows), sizeof(struct shm_options), check_options},
	.open = device_open,
	.transport = &shm_transport,
	.rank = RDMSG_RANK_MEMORY,
};

RDMSG_DRIVER_REGISTER(shm_driver)
