/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * sim_threads=on: the device for real threads on the real clock. One lock covers the whole network,
 * and every call runs it up to the present. Between calls a timer wakes the control threads to do
 * that, so the device starts no thread of its own.
 */
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kit/device/device.h"

#ifdef __SANITIZE_THREAD__
/* A real NIC does not synchronise threads, so the lock must not hide their races from TSan. */
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
void AnnotateIgnoreSyncBegin(const char *file, int line);
void AnnotateIgnoreSyncEnd(const char *file, int line);
#define TSAN_BLIND(edge) \
	(AnnotateIgnoreReads##edge(__FILE__, __LINE__), \
	 AnnotateIgnoreSync##edge(__FILE__, __LINE__))
#else
#define TSAN_BLIND(edge) ((void)0)
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_table devices;
static uint64_t entered_ns;

/* Makes event_fd unreadable until then. */
static void
set_alarm(struct sim_dev *dev, uint64_t at_ns)
{
	uint64_t wait_ns = at_ns > agenda_now_ns() ? at_ns - agenda_now_ns() : 1;
	struct itimerspec alarm = {0};

	if (at_ns != SIM_NEVER)
		alarm.it_value = (struct timespec){wait_ns / RDMSG_SECOND, wait_ns % RDMSG_SECOND};
	timerfd_settime(dev->base.event_fd, 0, &alarm, NULL);
	dev->alarm_ns = at_ns;
}

static void
wake_users(struct sim_dev *dev)
{
	uint64_t due_ns = TAILQ_EMPTY(&dev->events) ? sim_net_next_ns() : 0;

	if (due_ns < dev->alarm_ns)
		set_alarm(dev, due_ns);
	for (uint32_t i = 0; i < dev->lanes.size; i++) {
		struct sim_lane *lane = dev->lanes.items[i];

		if (lane != NULL && lane->armed && lane->send_cq.count + lane->recv_cq.count > 0) {
			lane->armed = false;
			eventfd_write(lane->fd, 1);
		}
	}
}

void
threads_enter(const struct rdmsg_dev_env *env)
{
	TSAN_BLIND(Begin);
	pthread_mutex_lock(&lock);
	entered_ns = env->now_ns(env->arg);
	sim_net_run(entered_ns);
	entered_ns = 0;
}

uint64_t
threads_lag_ns(void)
{
	return entered_ns - RTE_MIN(entered_ns, agenda_now_ns());
}

int
threads_leave(int rc)
{
	sim_net_run(agenda_now_ns());
	for (uint32_t i = 0; i < devices.size; i++)
		if (devices.items[i] != NULL)
			wake_users(devices.items[i]);
	pthread_mutex_unlock(&lock);
	TSAN_BLIND(End);
	return rc;
}

/* Defines a call of one of the two tables that takes the lock. */
#define LOCKED(table, name, device, arguments, ...) \
	static int name(__VA_ARGS__) \
	{ \
		threads_enter(&(device)->env); \
		return threads_leave((table).name arguments); \
	}

LOCKED(sim_ops, mr_deregister, dev, (dev, mr), struct rdmsg_dev *dev, struct rdmsg_mr *mr)
LOCKED(sim_ops, cm_listen, dev, (dev, address, id, bound), struct rdmsg_dev *dev,
       const char *address, struct rdmsg_cm_id **id, char bound[RDMSG_ADDRESS_SIZE])
LOCKED(sim_ops, cm_resolve, dev, (dev, address, id), struct rdmsg_dev *dev, const char *address,
       struct rdmsg_cm_id **id)
LOCKED(sim_ops, cm_connect, id->dev, (id, endpoint, data, length), struct rdmsg_cm_id *id,
       const struct rdmsg_endpoint *endpoint, const void *data, size_t length)
LOCKED(sim_ops, cm_accept, id->dev, (id, endpoint, data, length), struct rdmsg_cm_id *id,
       const struct rdmsg_endpoint *endpoint, const void *data, size_t length)
LOCKED(sim_ops, cm_reject, id->dev, (id, data, length), struct rdmsg_cm_id *id, const void *data,
       size_t length)
LOCKED(sim_ops, cm_establish, id->dev, (id), struct rdmsg_cm_id *id)
LOCKED(sim_queues, post_send, qp->lane->dev, (qp, wrs, n, posted), struct rdmsg_qp *qp,
       const struct rdmsg_send_wr *wrs, unsigned int n, unsigned int *posted)
LOCKED(sim_queues, post_recv, lane->dev, (lane, qp, wrs, n, posted), struct rdmsg_lane *lane,
       struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs, unsigned int n, unsigned int *posted)
LOCKED(sim_queues, poll_send, lane->dev, (lane, wcs, n), struct rdmsg_lane *lane,
       struct rdmsg_wc *wcs, unsigned int n)
LOCKED(sim_queues, poll_recv, lane->dev, (lane, wcs, n), struct rdmsg_lane *lane,
       struct rdmsg_wc *wcs, unsigned int n)
LOCKED(sim_queues, qp_create, lane->dev, (lane, conf, qp), struct rdmsg_lane *lane,
       const struct rdmsg_qp_conf *conf, struct rdmsg_qp **qp)
LOCKED(sim_queues, qp_modify, qp->lane->dev, (qp, state, path), struct rdmsg_qp *qp,
       enum rdmsg_qp_state state, const struct rdmsg_route *path)
LOCKED(sim_queues, qp_query, qp->lane->dev, (qp, state, peer), struct rdmsg_qp *qp,
       enum rdmsg_qp_state *state, uint32_t *peer)
LOCKED(sim_queues, qp_destroy, qp->lane->dev, (qp), struct rdmsg_qp *qp)

/* It faults the pages in, as the kernel does to pin them. */
static int
mr_register(struct rdmsg_dev *dev, void *addr, size_t length, unsigned int access,
	    struct rdmsg_mr **mr)
{
	size_t lead = (uintptr_t)addr % getpagesize();
	int use = access & RDMSG_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	if (madvise((char *)addr - lead, lead + length, use) != 0)
		return rdmsg_fail(EFAULT,
				  "The memory cannot be pinned: it must be mapped and writable.");
	threads_enter(&dev->env);
	return threads_leave(sim_ops.mr_register(dev, addr, length, access, mr));
}

static void
cm_release(struct rdmsg_cm_id *id)
{
	threads_enter(&id->dev->env);
	sim_ops.cm_release(id);
	threads_leave(0);
}

static int
next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct sim_dev *dev = (struct sim_dev *)base;
	int count;

	threads_enter(&base->env);
	count = sim_ops.next_event(base, event);
	if (count == 0 && dev->alarm_ns != sim_net_next_ns())
		set_alarm(dev, sim_net_next_ns());
	return threads_leave(count);
}

static void
device_close(struct rdmsg_dev *base)
{
	struct sim_dev *dev = (struct sim_dev *)base;

	threads_enter(&base->env);
	for (uint32_t i = 0; i < dev->lanes.size; i++)
		if (dev->lanes.items[i] != NULL)
			close(((struct sim_lane *)dev->lanes.items[i])->fd);
	close(base->event_fd);
	devices.items[dev->index] = NULL;
	sim_ops.close(base);
	threads_leave(0);
}

static int
no_descriptor(void)
{
	return rdmsg_fail(errno, "The device has no descriptor: raise ulimit -n.");
}

static int
lane_create(struct rdmsg_dev *dev, const struct rdmsg_lane_conf *conf, struct rdmsg_lane **lane)
{
	int rc, fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (fd < 0)
		return no_descriptor();
	threads_enter(&dev->env);
	rc = sim_queues.lane_create(dev, conf, lane);
	if (rc == 0)
		((struct sim_lane *)*lane)->fd = fd;
	else
		close(fd);
	return threads_leave(rc);
}

static int
lane_fd(struct rdmsg_lane *lane)
{
	return ((struct sim_lane *)lane)->fd;
}

static int
lane_destroy(struct rdmsg_lane *lane)
{
	int rc, fd = lane_fd(lane);

	threads_enter(&lane->dev->env);
	rc = sim_queues.lane_destroy(lane);
	if (rc == 0)
		close(fd);
	return threads_leave(rc);
}

static int
lane_arm(struct rdmsg_lane *lane, uint64_t *wake_ns __rte_unused)
{
	threads_enter(&lane->dev->env);
	eventfd_read(lane_fd(lane), &(eventfd_t){0});
	((struct sim_lane *)lane)->armed = true;
	return threads_leave(0);
}

static int
address_parse(const struct rdmsg_dev *dev, const char *text, bool listening,
	      char canonical[RDMSG_ADDRESS_SIZE])
{
	return sim_ops.address_parse(dev, text, listening, canonical);
}

int
threads_adopt(struct sim_dev *dev)
{
	static const struct rdmsg_dev_ops ops = {
		.mr_register = mr_register,
		.mr_deregister = mr_deregister,
		.address_parse = address_parse,
		.cm_listen = cm_listen,
		.cm_resolve = cm_resolve,
		.cm_connect = cm_connect,
		.cm_accept = cm_accept,
		.cm_reject = cm_reject,
		.cm_establish = cm_establish,
		.cm_release = cm_release,
		.next_event = next_event,
		.close = device_close,
	};
	static const struct rdmsg_queue_ops queues = {
		.post_send = post_send,
		.post_recv = post_recv,
		.poll_send = poll_send,
		.poll_recv = poll_recv,
		.lane_fd = lane_fd,
		.lane_arm = lane_arm,
		.lane_create = lane_create,
		.lane_destroy = lane_destroy,
		.qp_create = qp_create,
		.qp_modify = qp_modify,
		.qp_query = qp_query,
		.qp_destroy = qp_destroy,
	};

	dev->base.event_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (dev->base.event_fd < 0)
		return no_descriptor();
	dev->base.ops = &ops;
	dev->base.queues = &queues;
	dev->alarm_ns = SIM_NEVER;
	dev->index = table_add(&devices, dev);
	return 0;
}
