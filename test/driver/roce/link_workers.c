/* SPDX-License-Identifier: BSD-3-Clause */
/* Several wires on one port: packets reach the right one, wherever they land. */
#include <sched.h>

#include "driver/roce/link_rig.h"

#define THREADED_PACKETS 1000
#define THREADED_WINDOW 32

static struct frame
numbered(unsigned int wire, uint32_t psn)
{
	struct frame frame = make_roce(ROCE_SEND_ONLY, QP_OF(wire), 8);

	frame.headers.bth.psn = rte_cpu_to_be_32(psn);
	seal(&frame);
	return frame;
}

CASE(a_packet_is_handed_to_its_wire_in_order)
{
	rig_open("", 3);
	for (uint32_t psn = 0; psn < 10; psn++)
		for (unsigned int wire = 0; wire < 3; wire++)
			arrive(1, numbered(wire, psn));
	assert_int_equal(rig_poll(1), 10);
	assert_int_equal(COUNTED(1, HANDED_OVER), 20);
	for (unsigned int wire = 0; wire < 3; wire += 2) {
		assert_int_equal(rig_poll(wire), 10);
		for (uint32_t psn = 0; psn < 10; psn++)
			assert_int_equal(rig.lanes[wire].packets[psn].psn, psn);
	}
	assert_true(send_to(2, OWN_IP, QP_OF(1), 0) && send_to(2, PEER_IP, 9, 0));
	assert_int_equal(rig_poll(2), 0);
	assert_int_equal(rig_poll(1), 1);
	assert_int_equal(count_sent(2), 1);
}

static unsigned int
poll_a_round(unsigned int lane)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < RING_PORT_QUEUES; i++)
		count += rig_poll(lane);
	return count;
}

CASE(queues_without_a_wire_are_drained_and_taken_again)
{
	rig_open("", 2);
	arrive(2, numbered(0, 0));
	arrive(3, numbered(0, 0));
	assert_int_equal(poll_a_round(0), 2);
	rig_remove_wire(0);
	arrive(0, numbered(1, 0));
	arrive(0, numbered(0, 0));
	assert_int_equal(poll_a_round(1), 1);
	assert_int_equal(COUNTED(1, DROP_NO_QP), 1);

	rig_add_wire(0);
	assert_int_equal(roce_wire_index(rig.lanes[0].wire), 0);
	arrive(0, numbered(0, 0));
	assert_int_equal(poll_a_round(1), 0);
	assert_int_equal(rig_poll(0), 1);
}

CASE(a_wire_that_does_not_poll_costs_only_its_own_packets)
{
	rig_open("", 2);
	for (uint32_t psn = 0; psn < 1500; psn++) {
		arrive(0, numbered(1, psn));
		arrive(0, numbered(0, psn));
		assert_int_equal(rig_poll(0), 1);
	}
	assert_true(COUNTED(0, DROP_WORKER_BUSY) > 0);
	assert_int_equal(COUNTED(0, DROP_WORKER_BUSY) + COUNTED(0, HANDED_OVER), 1500);
}

static uint32_t received[2];
static unsigned int out_of_order, lives;
static bool stopping;

static void *
receive_in_order(void *arg)
{
	unsigned int lane = (uint32_t *)arg - received;

	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
		unsigned int count = rig_poll(lane);

		for (unsigned int i = 0; i < count; i++)
			if (rig.lanes[lane].packets[i].psn != received[lane] + i)
				__atomic_add_fetch(&out_of_order, 1, __ATOMIC_RELAXED);
		__atomic_store_n(&received[lane], received[lane] + count, __ATOMIC_RELAXED);
		if (count == 0)
			sched_yield();
	}
	return NULL;
}

static void *
come_and_go(void *arg __rte_unused)
{
	struct rig_lane *lane = &rig.lanes[2];

	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED) &&
	       roce_wire_create(rig.dev, &lane->base, lane->counters, &lane->wire) == 0) {
		rig_poll(2);
		sched_yield();
		rig_poll(2);
		rig_remove_wire(2);
		__atomic_add_fetch(&lives, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void
await_received(uint32_t count)
{
	const uint64_t deadline_ns = test_now_ns() + 120 * RDMSG_SECOND;
	struct roce_mad mad;

	while (__atomic_load_n(&received[0], __ATOMIC_RELAXED) < count ||
	       __atomic_load_n(&received[1], __ATOMIC_RELAXED) < count ||
	       __atomic_load_n(&lives, __ATOMIC_RELAXED) < count / THREADED_WINDOW ||
	       rte_ring_count(rig.port.rx[2]) > THREADED_WINDOW) {
		assert_true(test_now_ns() < deadline_ns);
		if (!roce_link_receive_mad(rig.dev, &mad))
			sched_yield();
	}
}

struct layout {
	const char *keys;
	unsigned int wires; /* that get packets */
	unsigned int queues[4]; /* on which each wire's packets arrive */
};

static void
hands_over_in_order(void **state)
{
	const struct layout *layout = *state;
	static struct rte_mbuf *frames[THREADED_PACKETS][RTE_DIM(layout->queues)];
	pthread_t threads[3];

	stopping = false;
	received[0] = received[1] = lives = 0;
	rig_open(layout->keys, 2);
	/* Made beforehand, since a sanitizer cannot see the order that the port's driver keeps. */
	for (uint32_t psn = 0; psn < THREADED_PACKETS; psn++) {
		for (unsigned int wire = 0; wire < layout->wires; wire++) {
			struct frame frame =
				wire == 3 && psn % 8 == 0 ? make_mad() : numbered(wire, psn);

			frames[psn][wire] = make_mbuf(&frame, frame.size);
		}
	}
	for (unsigned int i = 0; i < 3; i++)
		threads[i] =
			test_thread_start(i < 2 ? receive_in_order : come_and_go, &received[i % 2]);
	for (uint32_t psn = 0; psn < THREADED_PACKETS; psn++) {
		if (psn % THREADED_WINDOW == 0)
			await_received(psn);
		for (unsigned int wire = 0; wire < layout->wires; wire++)
			assert_int_equal(rte_ring_enqueue(rig.port.rx[layout->queues[wire]],
							  frames[psn][wire]),
					 0);
	}
	await_received(THREADED_PACKETS);
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	for (unsigned int i = 0; i < 3; i++)
		test_thread_join(threads[i]);
	assert_int_equal(out_of_order, 0);
}

static const struct layout own_queues = {"", 4, {1, 0, 1, 2}};
/* Packets for the others would give a ring two producers, whose order TSan cannot see. */
static const struct layout one_queue = {"queues=1,workers=3", 2, {0, 0}};

CASE_WITH(threaded_hand_over_survives_wires_that_come_and_go, hands_over_in_order, &own_queues)
CASE_WITH(threaded_wires_share_one_queue_in_order, hands_over_in_order, &one_queue)
