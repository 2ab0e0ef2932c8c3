/* SPDX-License-Identifier: BSD-3-Clause */
/* What ends a lane's sleep, on a port with no Rx interrupts and on one that is given some. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_interrupts.h>

#include "../../../drivers/roce/lane.h"
#include "driver/roce/link_rig.h"

#define LONGEST_NAP_NS (4 * RDMSG_MILLISECOND)
#define LINK_CHECK_NS (250 * RDMSG_MILLISECOND)

/* As a NIC's: it is raised only while it is on. */
static struct interrupt {
	int fd;
	bool on;
} interrupts[RING_PORT_QUEUES];

static struct rdmsg_lane *lanes[RING_PORT_QUEUES];
static unsigned int switching, overlaps;

/* An ixgbe reads its one mask, changes a queue's bit and writes the mask back. */
static void
switch_slowly(uint16_t queue, bool on)
{
	if (__atomic_fetch_add(&switching, 1, __ATOMIC_RELAXED) > 0)
		__atomic_fetch_add(&overlaps, 1, __ATOMIC_RELAXED);
	usleep(200);
	interrupts[queue].on = on;
	__atomic_fetch_sub(&switching, 1, __ATOMIC_RELAXED);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(rte_eth_dev_rx_intr_ctl_q_get_fd) __wrap_rte_eth_dev_rx_intr_ctl_q_get_fd;
__typeof__(rte_eth_dev_rx_intr_ctl_q) __wrap_rte_eth_dev_rx_intr_ctl_q;
__typeof__(rte_eth_dev_rx_intr_enable) __wrap_rte_eth_dev_rx_intr_enable;
__typeof__(rte_eth_dev_rx_intr_disable) __wrap_rte_eth_dev_rx_intr_disable;

int
__wrap_rte_eth_dev_rx_intr_ctl_q_get_fd(uint16_t port __rte_unused, uint16_t queue)
{
	interrupts[queue].fd = eventfd(0, EFD_NONBLOCK);
	return interrupts[queue].fd;
}

int
__wrap_rte_eth_dev_rx_intr_ctl_q(uint16_t port __rte_unused, uint16_t queue, int epoll_fd,
				 int operation, void *data __rte_unused)
{
	struct epoll_event edges = {.events = EPOLLIN | EPOLLET};

	if (operation == RTE_INTR_EVENT_ADD)
		return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, interrupts[queue].fd, &edges);
	assert_false(interrupts[queue].on);
	close(interrupts[queue].fd);
	interrupts[queue].fd = -1;
	return 0;
}

int
__wrap_rte_eth_dev_rx_intr_enable(uint16_t port __rte_unused, uint16_t queue)
{
	switch_slowly(queue, true);
	return 0;
}

int
__wrap_rte_eth_dev_rx_intr_disable(uint16_t port __rte_unused, uint16_t queue)
{
	eventfd_t count;

	eventfd_read(interrupts[queue].fd, &count);
	switch_slowly(queue, false);
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
arrive_loudly(unsigned int queue, struct frame frame)
{
	arrive(queue, frame);
	if (interrupts[queue].on)
		eventfd_write(interrupts[queue].fd, 1);
}

static void
poll_lane(unsigned int index)
{
	struct rdmsg_wc wc;

	lanes[index]->now_ns = test_clock_ns;
	assert_int_equal(rig.dev->base.queues->poll_recv(lanes[index], &wc, 1), 0);
}

/* Returns for how long the lane may sleep. */
static uint64_t
arm(unsigned int index)
{
	uint64_t wake_ns = UINT64_MAX;

	lanes[index]->now_ns = test_clock_ns;
	assert_int_equal(rig.dev->base.queues->lane_arm(lanes[index], &wake_ns), 0);
	return wake_ns - test_clock_ns;
}

static bool
is_woken(unsigned int index)
{
	struct pollfd wanted = {.fd = rig.dev->base.queues->lane_fd(lanes[index]),
				.events = POLLIN};

	return poll(&wanted, 1, 0) == 1;
}

static void
open_sleepers(const char *keys, unsigned int count, bool with_interrupts)
{
	const struct rdmsg_lane_conf conf = {.max_qps = 1};

	rig_open(keys, 1);
	rig_remove_wire(0);
	rig.has_interrupts = with_interrupts;
	for (unsigned int i = 0; i < count; i++) {
		assert_int_equal(
			rig.dev->base.queues->lane_create(&rig.dev->base, &conf, &lanes[i]), 0);
		poll_lane(i);
		assert_in_range(arm(i), 1, LONGEST_NAP_NS);
		assert_false(is_woken(i));
	}
}

static uint64_t
sleep_for_a_while(void)
{
	uint64_t nap_ns = 0;

	for (int i = 0; i < 20; i++) {
		rig_advance(nap_ns);
		poll_lane(0);
		nap_ns = arm(0);
	}
	return nap_ns;
}

CASE(naps_grow_while_it_is_quiet_and_shrink_with_a_frame)
{
	open_sleepers("queues=1", 1, false);
	assert_int_equal(sleep_for_a_while(), LONGEST_NAP_NS);
	arrive(0, make_ping(8));
	assert_int_equal(arm(0), 0);
	poll_lane(0);
	assert_int_equal(count_sent(0), 1);
	assert_in_range(arm(0), 1, 100 * RDMSG_MICROSECOND);
}

CASE(an_interrupt_takes_the_place_of_naps)
{
	open_sleepers("queues=1", 1, true);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(arm(0), LINK_CHECK_NS);
		assert_false(is_woken(0));
		arrive_loudly(0, make_ping(8));
		assert_true(is_woken(0));
		poll_lane(0);
	}
	/* One that came while the interrupt was off. */
	arrive(0, make_ping(8));
	assert_int_equal(arm(0), 0);
}

CASE(a_qp_gets_its_timer_and_its_turn)
{
	const struct rdmsg_qp_conf conf = {.send_depth = 1, .recv_depth = 1};
	struct rdmsg_qp *qp;

	open_sleepers("queues=1", 1, true);
	assert_int_equal(rig.dev->base.queues->qp_create(lanes[0], &conf, &qp), 0);
	roce_timer_start(roce_qp_of(qp), test_clock_ns + 7 * RDMSG_MILLISECOND);
	assert_int_equal(arm(0), 7 * RDMSG_MILLISECOND);
	roce_qp_wake(roce_qp_of(qp));
	assert_int_equal(arm(0), 0);
}

CASE(busy_polling_turns_the_interrupt_off)
{
	open_sleepers("queues=1", 1, true);
	for (int i = 0; i < 2; i++) {
		assert_true(interrupts[0].on);
		rig_advance(LINK_CHECK_NS);
		poll_lane(0);
	}
	assert_false(interrupts[0].on);
}

static void *
arm_often(void *lane)
{
	uint64_t wake_ns = UINT64_MAX;

	for (int i = 0; i < 50; i++)
		rig.dev->base.queues->lane_arm(lane, &wake_ns);
	return NULL;
}

CASE(threaded_lanes_switch_their_interrupts_one_at_a_time)
{
	pthread_t other;

	open_sleepers("queues=2", 2, true);
	other = test_thread_start(arm_often, lanes[1]);
	arm_often(lanes[0]);
	test_thread_join(other);
	assert_int_equal(overlaps, 0);
	assert_true(interrupts[0].on && interrupts[1].on);
}

CASE(a_lane_naps_through_a_reset_and_then_has_the_new_interrupt)
{
	struct rdmsg_dev_event event;

	open_sleepers("queues=1,reset=driver", 1, true);
	ask_for_reset();
	assert_int_equal(roce_link_next_event(rig.dev, &event), 1);
	assert_true(is_woken(0));
	rig_advance(LINK_CHECK_NS);
	poll_lane(0);
	assert_int_equal(interrupts[0].fd, -1);
	assert_in_range(arm(0), 1, LONGEST_NAP_NS);
	assert_int_equal(roce_link_next_event(rig.dev, &event), 1);
	poll_lane(0);
	assert_int_equal(arm(0), LINK_CHECK_NS);
	arrive_loudly(0, make_ping(8));
	assert_true(is_woken(0));
}

CASE(a_frame_that_the_last_poll_takes_ends_the_sleep)
{
	open_sleepers("queues=1", 1, true);
	arrive(0, make_roce(ROCE_SEND_ONLY, QP_OF(0), 8));
	poll_lane(0);
	assert_true(is_woken(0));
}

CASE(a_frame_that_is_handed_over_wakes_its_lane)
{
	open_sleepers("queues=2", 2, true);
	arrive(0, make_roce(ROCE_SEND_ONLY, QP_OF(1), 8));
	poll_lane(0);
	assert_true(is_woken(1));
	assert_int_equal(arm(1), 0);
	poll_lane(1);
	assert_int_equal(arm(1), LINK_CHECK_NS);
	assert_false(is_woken(1));
}

CASE(a_frame_that_is_looped_back_wakes_its_lane)
{
	open_sleepers("queues=2", 1, true);
	rig_add_wire(1);
	assert_true(send_to(1, OWN_IP, QP_OF(0), 0));
	rig_poll(1);
	assert_true(is_woken(0));
}

CASE(a_control_packet_wakes_a_lane)
{
	open_sleepers("queues=1", 1, true);
	roce_link_ask(rig.dev, PEER_IP);
	assert_true(is_woken(0));
	assert_int_equal(arm(0), 0);
	poll_lane(0);
	assert_int_equal(count_sent(0), 1);
}

CASE(a_queue_that_loses_its_lane_is_looked_at_between_naps)
{
	open_sleepers("", RING_PORT_QUEUES, true);
	assert_int_equal(arm(0), LINK_CHECK_NS);
	assert_int_equal(rig.dev->base.queues->lane_destroy(lanes[1]), 0);
	assert_true(is_woken(0));
	assert_int_equal(sleep_for_a_while(), LONGEST_NAP_NS);
	arrive(1, make_ping(8));
	assert_int_equal(arm(0), 0);
}

CASE(frames_that_the_port_refused_are_not_slept_on)
{
	open_sleepers("queues=1", 1, true);
	for (unsigned int i = 0; i <= RING_PORT_DEPTH; i++) {
		arrive(0, make_ping(8));
		poll_lane(0);
	}
	assert_in_range(arm(0), 1, LONGEST_NAP_NS);
	ring_port_empty(&rig.port);
	poll_lane(0);
	assert_int_equal(count_sent(0), 1);
	assert_int_equal(arm(0), LINK_CHECK_NS);
}

CASE(an_application_that_owns_the_port_keeps_its_interrupts_and_gets_naps)
{
	struct rte_mbuf *mbuf;
	struct frame frame;

	open_sleepers("queues=2,rx=app", 2, true);
	assert_int_equal(sleep_for_a_while(), LONGEST_NAP_NS);
	assert_false(interrupts[0].on);
	frame = make_roce(ROCE_SEND_ONLY, QP_OF(1), 8);
	mbuf = make_mbuf(&frame, frame.size);
	assert_int_equal(rig.dev->base.queues->port_input(lanes[0], &mbuf, 1), 0);
	assert_true(is_woken(1));
}
