/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lets a worker sleep. Three things wake it: its lane, the control thread, and its own timers. The
 * first two are asked to first and looked at afterwards, so nothing can slip in between.
 */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "dpdk_compat.h"
#include "msg/control/control.h"
#include "msg/sleep.h"
#include "msg/tx.h"
#include "util/apart.h"

#define FIRST_NAP_NS (50 * RDMSG_MICROSECOND)
#define LONGEST_NAP_NS (4 * RDMSG_MILLISECOND)

void
sleeper_free(struct sleeper *sleeper)
{
	if (sleeper == NULL)
		return;
	const int fds[] = {sleeper->epoll_fd, sleeper->timer_fd, sleeper->notice_fd};

	for (size_t i = 0; i < RTE_DIM(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	free(sleeper);
}

/* Takes the result of the call that made the descriptor. */
static bool
watch(const struct sleeper *sleeper, int fd)
{
	struct epoll_event interest = {.events = EPOLLIN};

	return fd >= 0 && epoll_ctl(sleeper->epoll_fd, EPOLL_CTL_ADD, fd, &interest) == 0;
}

static bool
open_descriptors(struct sleeper *sleeper)
{
	sleeper->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sleeper->epoll_fd < 0)
		return false;
	sleeper->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (!watch(sleeper, sleeper->timer_fd))
		return false;
	sleeper->notice_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return watch(sleeper, sleeper->notice_fd);
}

static int
sleeper_create(struct rdmsg_worker *w)
{
	struct sleeper *sleeper;
	int lane_fd = -1;

	if (control_is_manual(w->engine->control))
		return rdmsg_fail(ENOTSUP,
				  "Nothing could wake a worker whose engine has no control "
				  "thread: keep polling it.");
	if (w->queues->lane_fd != NULL) {
		lane_fd = w->queues->lane_fd(w->lane);
		if (lane_fd < 0)
			return lane_fd;
	}
	sleeper = rdmsg_calloc_apart(1, sizeof(*sleeper));
	if (sleeper == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a worker to sleep: free some.");
	*sleeper = (struct sleeper){-1, -1, -1, lane_fd, FIRST_NAP_NS};
	if (!open_descriptors(sleeper) || (lane_fd >= 0 && !watch(sleeper, lane_fd))) {
		int error = errno;

		sleeper_free(sleeper);
		return rdmsg_fail(error,
				  "A worker has no descriptor to sleep on (%s): raise ulimit -n.",
				  strerror(error));
	}
	w->sleeper = sleeper;
	return 0;
}

int
rdmsg_worker_fd(struct rdmsg_worker *w)
{
	int rc;

	ASSERT_OWNER(w);
	rc = w->sleeper == NULL ? sleeper_create(w) : 0;
	return w->sleeper == NULL ? rc : w->sleeper->epoll_fd;
}

static bool
has_work(const struct rdmsg_worker *w)
{
	const struct list *const queues[] = {
		&w->rx_ready,	&w->tx_ready, &w->credits_due, &w->eventful,
		&w->timers_due, &w->slow,     &w->retired,
	};

	for (size_t i = 0; i < RTE_DIM(queues); i++)
		if (!list_is_empty(queues[i]))
			return true;
	return w->failure_due || compat_ring_has_entries(w->mailbox.events);
}

/* Nothing says when a pool or the control thread's ring has room again. */
static bool
needs_every_tick(const struct rdmsg_worker *w)
{
	return w->order_unsent || !list_is_empty(&w->grant_queue) ||
	       (w->failure == 0 && w->stock.srq.posted < w->stock.srq.promised);
}

static uint64_t
next_nap_ns(const struct rdmsg_worker *w)
{
	struct sleeper *sleeper = w->sleeper;
	uint64_t completions = w->counters.tx_completions + w->counters.rx_completions;

	sleeper->nap_ns = completions != sleeper->completions
				  ? FIRST_NAP_NS
				  : RTE_MIN(sleeper->nap_ns + sleeper->nap_ns / 2, LONGEST_NAP_NS);
	sleeper->completions = completions;
	return sleeper->nap_ns;
}

/* Returns when the lane needs a poll at the latest. */
static uint64_t
arm_lane(struct rdmsg_worker *w, uint64_t now_ns)
{
	uint64_t wake_ns = UINT64_MAX;

	w->lane->now_ns = now_ns;
	if (w->queues->lane_arm == NULL || w->queues->lane_arm(w->lane, &wake_ns) < 0)
		wake_ns = now_ns + next_nap_ns(w);
	return poll_completions(w) ? now_ns : wake_ns;
}

/* A failed worker polls its lane no more, so that would stay readable for ever. */
static uint64_t
forget_lane(struct sleeper *sleeper)
{
	if (sleeper->lane_fd >= 0)
		epoll_ctl(sleeper->epoll_fd, EPOLL_CTL_DEL, sleeper->lane_fd, NULL);
	sleeper->lane_fd = -1;
	return UINT64_MAX;
}

static void
arm_notices(const struct rdmsg_worker *w)
{
	eventfd_t count;

	eventfd_read(w->sleeper->notice_fd, &count);
	/* With the control thread's exchange, one side is sure to see the other's step. */
	__atomic_exchange_n(w->mailbox.wake_fd, w->sleeper->notice_fd, __ATOMIC_ACQ_REL);
}

static void
arm_timer(const struct sleeper *sleeper, uint64_t after_ns)
{
	const struct itimerspec once = {
		.it_value = {(time_t)(after_ns / RDMSG_SECOND), (long)(after_ns % RDMSG_SECOND)}};

	timerfd_settime(sleeper->timer_fd, 0, &once, NULL);
}

static int
fail_busy(void)
{
	return rdmsg_fail(EAGAIN, "The worker has work: poll it and take its messages first.");
}

int
rdmsg_worker_arm(struct rdmsg_worker *w)
{
	uint64_t now_ns, wake_ns;
	int rc = rdmsg_worker_fd(w);

	if (rc < 0)
		return rc;
	if (has_work(w))
		return fail_busy();
	arm_notices(w);
	now_ns = engine_now_ns(w->engine);
	wake_ns = w->failure == 0 ? arm_lane(w, now_ns) : forget_lane(w->sleeper);
	wake_ns = RTE_MIN(wake_ns, needs_every_tick(w) ? w->next_tick_ns : timer_next_ns(w));
	if (wake_ns <= now_ns || has_work(w))
		return fail_busy();
	tx_publish(w);
	arm_timer(w->sleeper, wake_ns - now_ns);
	w->sleep_ns = wake_ns - now_ns;
	COUNT(w, sleeps, 1);
	return 0;
}

int
rdmsg_worker_wait(struct rdmsg_worker *w, int timeout_ms)
{
	int rc = rdmsg_worker_arm(w);

	if (rc < 0)
		return rc == -EAGAIN ? 0 : rc;
	rc = poll(&(struct pollfd){.fd = w->sleeper->epoll_fd, .events = POLLIN}, 1, timeout_ms);
	if (rc < 0)
		return rdmsg_fail(errno, "The wait was cut short (%s): poll, and wait again.",
				  strerror(errno));
	return rc > 0 ? 0 : rdmsg_fail(ETIMEDOUT, "Nothing woke the worker in time: wait again.");
}
