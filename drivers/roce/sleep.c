/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a lane sleeps. Three things end that:
 *
 *   its slot's doorbell  for a frame in the inbox, a control packet, or a frame taken since arming
 *   an Rx interrupt      if the application has configured the port with them
 *   a time               of the next timer; or a nap's end, while nothing would tell of some work
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_interrupts.h>

#include "dpdk_compat.h"
#include "lane.h"
#include "link.h"

#define SHORTEST_NAP_NS (50 * RDMSG_MICROSECOND)
#define LONGEST_NAP_NS (4 * RDMSG_MILLISECOND)

/* An ixgbe has one interrupt mask for all of its queues, and changes it with no lock. */
static pthread_mutex_t mask_lock = PTHREAD_MUTEX_INITIALIZER;

void
roce_slot_ring(struct slot *slot)
{
	/* Pairs with the fence in enter_idle(): this sees the flag, or that sees the work. */
	rte_atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (__atomic_load_n(&slot->asleep, __ATOMIC_RELAXED) &&
	    __atomic_exchange_n(&slot->asleep, false, __ATOMIC_ACQUIRE))
		eventfd_write(slot->doorbell_fd, 1);
}

static void
watch_interrupt(struct roce_wire *wire)
{
	uint16_t port = wire->link->port;
	struct rte_eth_conf conf = {0};

	wire->sleep.has_sought_interrupt = true;
	if (rte_eth_dev_conf_get(port, &conf) != 0 || !conf.intr_conf.rxq)
		return;
	wire->sleep.interrupt_fd = rte_eth_dev_rx_intr_ctl_q_get_fd(port, wire->queue);
	wire->sleep.has_interrupt = wire->sleep.interrupt_fd >= 0 &&
				    rte_eth_dev_rx_intr_ctl_q(port, wire->queue, wire->sleep.fd,
							      RTE_INTR_EVENT_ADD, NULL) == 0;
	if (!wire->sleep.has_interrupt)
		ROCE_LOG(INFO, "Queue %u of port %u has no Rx interrupt, so its worker naps.",
			 wire->queue, port);
}

static int
fail_descriptor(int error)
{
	return rdmsg_fail(error, "Cannot create a descriptor to sleep on (%s): raise `ulimit -n`.",
			  strerror(error));
}

int
roce_lane_fd(struct rdmsg_lane *base)
{
	struct roce_wire *wire = roce_lane_of(base)->wire;
	struct epoll_event readable = {.events = EPOLLIN};
	struct slot *slot = wire->slot;
	int fd;

	if (wire->sleep.is_open)
		return wire->sleep.fd;
	if (!slot->has_doorbell) {
		slot->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		if (slot->doorbell_fd < 0)
			return fail_descriptor(errno);
		slot->has_doorbell = true;
	}
	fd = epoll_create1(EPOLL_CLOEXEC);
	if (fd < 0)
		return fail_descriptor(errno);
	if (epoll_ctl(fd, EPOLL_CTL_ADD, slot->doorbell_fd, &readable) != 0) {
		int error = errno;

		close(fd);
		return fail_descriptor(error);
	}
	wire->sleep = (struct sleep){.is_open = true, .fd = fd};
	__atomic_store_n(&wire->link->has_sleepers, true, __ATOMIC_RELAXED);
	return fd;
}

static int
switch_interrupt(struct roce_wire *wire, bool on)
{
	int rc;

	pthread_mutex_lock(&mask_lock);
	rc = on ? rte_eth_dev_rx_intr_enable(wire->link->port, wire->queue)
		: rte_eth_dev_rx_intr_disable(wire->link->port, wire->queue);
	pthread_mutex_unlock(&mask_lock);
	wire->sleep.interrupt_is_on = on && rc == 0;
	return rc;
}

static void
mask_interrupt(struct roce_wire *wire)
{
	if (wire->sleep.interrupt_is_on)
		switch_interrupt(wire, false);
}

void
roce_sleep_forget_interrupt(struct roce_wire *wire)
{
	mask_interrupt(wire);
	if (wire->sleep.has_interrupt)
		rte_eth_dev_rx_intr_ctl_q(wire->link->port, wire->queue, wire->sleep.fd,
					  RTE_INTR_EVENT_DEL, NULL);
	wire->sleep.has_interrupt = wire->sleep.has_sought_interrupt = false;
}

void
roce_sleep_review(struct roce_wire *wire)
{
	if (!wire->sleep.armed_lately)
		mask_interrupt(wire);
	wire->sleep.armed_lately = false;
}

void
roce_sleep_close(struct roce_wire *wire)
{
	if (!wire->sleep.is_open)
		return;
	__atomic_store_n(&wire->slot->asleep, false, __ATOMIC_RELAXED);
	roce_sleep_forget_interrupt(wire);
	close(wire->sleep.fd);
}

/* Returns whether the next frame in the wire's own queue will make the descriptor readable. */
static bool
renew_interrupt(struct roce_wire *wire)
{
	struct pollfd source = {.events = POLLIN};
	struct rte_epoll_event events[2];
	int rc;

	if (!wire->reads_port || wire->link->shares_queues || !wire_may_use_port(wire))
		return false;
	if (!wire->sleep.has_sought_interrupt)
		watch_interrupt(wire);
	if (!wire->sleep.has_interrupt)
		return false;
	source.fd = wire->sleep.interrupt_fd;
	/* Some ports take the last interrupt back in the first call, and some in the second. */
	mask_interrupt(wire);
	rte_epoll_wait(wire->sleep.fd, events, RTE_DIM(events), 0);
	rc = switch_interrupt(wire, true);
	/* One with no switch is always on. EAL watches for edges, and none may be left to come. */
	return (rc == 0 || rc == -ENOTSUP) && poll(&source, 1, 0) == 0;
}

/* Returns whether it will be told of every frame, rather than having to look. */
static bool
enter_idle(struct roce_wire *wire)
{
	/* The first sleep is short: a thread that has not seen has_sleepers does not ring. */
	bool is_told = renew_interrupt(wire) && wire->sleep.has_slept;
	eventfd_t rings;

	wire->sleep.has_slept = wire->sleep.armed_lately = true;
	eventfd_read(wire->slot->doorbell_fd, &rings);
	/* Releases doorbell_fd to roce_slot_ring(), whose fence pairs with this one. */
	__atomic_store_n(&wire->slot->asleep, true, __ATOMIC_RELEASE);
	rte_atomic_thread_fence(__ATOMIC_SEQ_CST);
	return is_told;
}

static bool
reads_unowned_queues(const struct roce_wire *wire)
{
	const struct roce_link *link = wire->link;

	if (!wire->reads_port || link_has_wire_before(link, wire->index))
		return false;
	for (unsigned int i = 0; i < link->slot_count; i++)
		if (!__atomic_load_n(&link->slots[i].has_wire, __ATOMIC_RELAXED))
			return true;
	return false;
}

/* Half the time since a frame last came or went. */
static uint64_t
nap_ns(struct roce_wire *wire)
{
	const uint64_t *counters = wire->counters;
	uint64_t frames = counters[ROCE_COUNT_RX_FRAMES] + counters[ROCE_COUNT_TX_FRAMES] +
			  counters[ROCE_COUNT_LOOPED];
	uint64_t now_ns = wire->lane->now_ns, half_ns;

	if (frames != wire->sleep.frames || !wire->sleep.has_slept) {
		wire->sleep.frames = frames;
		wire->sleep.quiet_since_ns = now_ns;
	}
	half_ns = RTE_MAX((now_ns - wire->sleep.quiet_since_ns) / 2, SHORTEST_NAP_NS);
	return RTE_MIN(half_ns, LONGEST_NAP_NS);
}

static uint64_t
prepare_sleep(const struct roce_lane *lane)
{
	struct roce_wire *wire = lane->wire;
	/* Nothing says when a full queue has room again. */
	bool is_backed_up = wire->to_port.count > 0 || wire->to_self.count > 0;
	uint64_t now_ns = lane->base.now_ns, nap_end_ns = now_ns + nap_ns(wire);
	bool is_told, has_unowned;

	if (!is_backed_up && !list_is_empty(&lane->awake))
		return now_ns;
	is_told = enter_idle(wire);
	has_unowned = reads_unowned_queues(wire);
	if (roce_wire_look(wire, has_unowned ? wire->link->slot_count : 1) ||
	    (!is_backed_up && compat_ring_has_entries(wire->link->ctrl_tx_ring)))
		return now_ns;
	return is_told && !has_unowned && !is_backed_up ? UINT64_MAX : nap_end_ns;
}

int
roce_lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns)
{
	struct roce_lane *lane = roce_lane_of(base);
	int fd = roce_lane_fd(base);
	uint64_t due_ns;

	if (fd < 0)
		return fd;
	due_ns = prepare_sleep(lane);
	due_ns = RTE_MIN(due_ns, lane->wire->next_state_check_ns);
	if (lane->timer_count > 0)
		due_ns = RTE_MIN(due_ns, lane->timers[1]->timer_ns);
	due_ns = RTE_MAX(due_ns, base->now_ns);
	*wake_ns = RTE_MIN(*wake_ns, due_ns);
	return 0;
}
