/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lets a worker sleep. Three things wake it: its paths, the control thread, and its own timers. The
 * first two are asked to first and looked at afterwards, so nothing can slip in between.
 */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "dpdk_compat.h"
#include "msg/control/control.h"
#include "msg/worker/worker.h"
#include "util/apart.h"

void
sleeper_free(struct sleeper *sleeper)
{
	if (sleeper == NULL)
		return;
	const int fds[] = {sleeper->epoll_fd, sleeper->timer_fd, sleeper->wake_fd};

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
	sleeper->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return watch(sleeper, sleeper->wake_fd);
}

static int
fail_descriptor(void)
{
	return rdmsg_fail(errno, "A worker has no descriptor to sleep on (%s): raise ulimit -n.",
			  strerror(errno));
}

/* Those that are not in the set yet. A group that has no descriptor is not asked again. */
static int
watch_groups(const struct rdmsg_worker *w)
{
	FOR_EACH_DEVICE(d, w->engine) {
		struct path_group *group = w->devices[d].group;
		int fd;

		if (group == NULL || w->devices[d].has_failed || w->sleeper->group_fds[d] != -1)
			continue;
		fd = group->ops->fd(group);
		if (fd != -ENOTSUP && (fd < 0 || !watch(w->sleeper, fd)))
			return fd < 0 ? fd : fail_descriptor();
		w->sleeper->group_fds[d] = fd;
	}
	return 0;
}

static int
sleeper_create(struct rdmsg_worker *w)
{
	struct sleeper *sleeper;

	if (control_is_manual(w->engine->control))
		return rdmsg_fail(ENOTSUP,
				  "Nothing could wake a worker whose engine has no control "
				  "thread: keep polling it.");
	sleeper = rdmsg_calloc_apart(1, sizeof(*sleeper));
	if (sleeper == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a worker to sleep: free some.");
	memset(sleeper, -1, sizeof(*sleeper));
	if (!open_descriptors(sleeper)) {
		int rc = fail_descriptor();

		sleeper_free(sleeper);
		return rc;
	}
	w->sleeper = sleeper;
	return 0;
}

int
rdmsg_worker_fd(struct rdmsg_worker *w)
{
	int rc = worker_check_owner(w);

	if (rc == 0 && w->sleeper == NULL)
		rc = sleeper_create(w);
	if (rc == 0 && w->sleeper != NULL)
		rc = watch_groups(w);
	return rc != 0 || w->sleeper == NULL ? rc : w->sleeper->epoll_fd;
}

static bool
has_work(const struct rdmsg_worker *w)
{
	const struct worker_ctx *ctx = &w->ctx;
	const struct list *const lists[] = {
		&ctx->readable, &ctx->writable,	 &ctx->changed,
		&ctx->slow,	&ctx->wheel.due, &w->eventful,
	};

	for (size_t i = 0; i < RTE_DIM(lists); i++)
		if (!list_is_empty(lists[i]))
			return true;
	FOR_EACH_DEVICE(d, w->engine)
		if (w->devices[d].group != NULL && w->devices[d].group->failure != 0 &&
		    !w->devices[d].has_failed)
			return true;
	return w->failure_due || compat_ring_has_entries(w->cm_events);
}

static uint64_t
next_timer_ns(const struct rdmsg_worker *w)
{
	/* Nothing says when a pool or the control thread's ring has room again. */
	if (w->cmd_unsent || !list_is_empty(&w->ctx.rx.waiting))
		return w->next_tick_ns;
	if (engine_has_choice(w->engine))
		return RTE_MIN(wheel_next_ns(&w->ctx.wheel),
			       RTE_MAX(w->groups_due_ns, w->next_tick_ns));
	return wheel_next_ns(&w->ctx.wheel);
}

void
sleeper_forget(struct sleeper *sleeper, unsigned int device)
{
	if (sleeper == NULL)
		return;
	if (sleeper->group_fds[device] >= 0)
		epoll_ctl(sleeper->epoll_fd, EPOLL_CTL_DEL, sleeper->group_fds[device], NULL);
	sleeper->group_fds[device] = -1;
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
sleeper_arm(struct rdmsg_worker *w, uint64_t wake_ns)
{
	struct worker_ctx *ctx = &w->ctx;
	int rc = rdmsg_worker_fd(w);
	eventfd_t count;

	if (rc < 0)
		return rc;
	if (has_work(w))
		return fail_busy();
	eventfd_read(w->sleeper->wake_fd, &count);
	mailbox_wake_on(w, w->sleeper->wake_fd);
	ctx->now_ns = engine_now_ns(w->engine);
	FOR_EACH_DEVICE(d, w->engine) {
		struct path_group *group = w->devices[d].group;
		uint64_t due_ns = group != NULL ? group->ops->arm(group) : UINT64_MAX;

		wake_ns = RTE_MIN(wake_ns, due_ns);
	}
	wake_ns = RTE_MIN(wake_ns, next_timer_ns(w));
	if (wake_ns <= ctx->now_ns || has_work(w))
		return fail_busy();
	ctx_publish(ctx);
	w->sleep_ns = wake_ns - ctx->now_ns;
	arm_timer(w->sleeper, w->sleep_ns);
	COUNT(ctx, sleeps, 1);
	return 0;
}

int
sleeper_wait(struct rdmsg_worker *w, int armed, int timeout_ms)
{
	int rc;

	if (armed < 0)
		return armed == -EAGAIN ? 0 : armed;
	rc = poll(&(struct pollfd){.fd = w->sleeper->epoll_fd, .events = POLLIN}, 1, timeout_ms);
	if (rc < 0)
		return rdmsg_fail(errno, "The wait was cut short (%s): poll, and wait again.",
				  strerror(errno));
	return rc > 0 ? 0 : rdmsg_fail(ETIMEDOUT, "Nothing woke the worker in time: wait again.");
}

int
rdmsg_worker_arm(struct rdmsg_worker *w)
{
	return sleeper_arm(w, UINT64_MAX);
}

int
rdmsg_worker_wait(struct rdmsg_worker *w, int timeout_ms)
{
	return sleeper_wait(w, rdmsg_worker_arm(w), timeout_ms);
}
