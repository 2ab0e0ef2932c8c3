/* SPDX-License-Identifier: BSD-3-Clause */
/* A port that asks for a reset. The linker lets a ring port pretend to be a virtual function. */
#include "driver/roce/link_rig.h"

static struct {
	rte_eth_dev_cb_fn callback;
	void *arg;
	unsigned int resets, failures_left;
	bool hides_its_queues;
	bool lacks_the_call;
} function;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(rte_eth_dev_callback_register) __wrap_rte_eth_dev_callback_register,
	__real_rte_eth_dev_callback_register;
__typeof__(rte_eth_dev_reset) __wrap_rte_eth_dev_reset;
__typeof__(rte_eth_rx_queue_info_get) __wrap_rte_eth_rx_queue_info_get;
__typeof__(rte_eth_tx_queue_info_get) __wrap_rte_eth_tx_queue_info_get;

int
__wrap_rte_eth_dev_callback_register(uint16_t port, enum rte_eth_event_type type,
				     rte_eth_dev_cb_fn callback, void *arg)
{
	assert_int_equal(type, RTE_ETH_EVENT_INTR_RESET);
	function = (__typeof__(function)){callback, arg};
	return __real_rte_eth_dev_callback_register(port, type, callback, arg);
}

/* It forgets its queues, as a PMD does. */
int
__wrap_rte_eth_dev_reset(uint16_t port)
{
	const struct rte_eth_conf blank = {0};

	function.resets++;
	if (function.lacks_the_call)
		return -ENOTSUP;
	assert_int_equal(rte_eth_dev_stop(port), 0);
	assert_int_equal(rte_eth_dev_configure(port, 1, 1, &blank), 0);
	if (function.failures_left == 0)
		return 0;
	function.failures_left--;
	return -EAGAIN;
}

int
__wrap_rte_eth_rx_queue_info_get(uint16_t port __rte_unused, uint16_t queue __rte_unused,
				 struct rte_eth_rxq_info *info)
{
	*info = (struct rte_eth_rxq_info){.mp = rig.pool, .nb_desc = RING_PORT_DEPTH};
	return function.hides_its_queues ? -ENOTSUP : 0;
}

int
__wrap_rte_eth_tx_queue_info_get(uint16_t port __rte_unused, uint16_t queue __rte_unused,
				 struct rte_eth_txq_info *info)
{
	*info = (struct rte_eth_txq_info){0};
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

void
ask_for_reset(void)
{
	function.callback(rig.port.id, RTE_ETH_EVENT_INTR_RESET, function.arg, NULL);
}

static void
assert_event(enum rdmsg_dev_event_type type)
{
	struct rdmsg_dev_event event;

	assert_int_equal(roce_link_next_event(rig.dev, &event), 1);
	assert_int_equal(event.type, type);
}

static void
poll_later(unsigned int lane)
{
	rig_advance(RDMSG_SECOND);
	rig_poll(lane);
}

static void
assert_port_works(void)
{
	assert_event(RDMSG_DEV_PORT_UP);
	rig_poll(0);
	assert_int_equal(take_sent(0).arp.target_ip, OWN_IP);
	arrive(1, make_roce(ROCE_SEND_ONLY, QP_OF(0), 8));
	rig_poll(1);
	assert_int_equal(rig_poll(0), 1);
}

CASE(a_port_is_reset_once_every_wire_has_let_go)
{
	rig_open("reset=driver", 2);
	rig_poll(1);
	ask_for_reset();
	assert_event(RDMSG_DEV_PORT_DOWN);
	for (unsigned int i = 0; i < 3; i++) {
		poll_later(0);
		rig_settle();
	}
	assert_int_equal(function.resets, 0);
	poll_later(1);
	assert_port_works();
	assert_int_equal(function.resets, 1);
}

CASE(a_port_that_lacks_the_call_is_stopped_and_started)
{
	rig_open("reset=driver", 2);
	function.lacks_the_call = true;
	ask_for_reset();
	assert_event(RDMSG_DEV_PORT_DOWN);
	poll_later(0);
	poll_later(1);
	assert_port_works();
}

static void
is_left_alone_until_a_reset_succeeds(const char *keys)
{
	rig_open(keys, 2);
	function.failures_left = 2;
	ask_for_reset();
	assert_event(RDMSG_DEV_PORT_DOWN);
	for (unsigned int tries = 1; tries <= 2; tries++) {
		poll_later(1);
		rig_settle();
		/* ethdev would say so, if it were given a burst for a port that is stopped. */
		rte_errno = 0;
		rig_advance(RDMSG_SECOND / 2);
		for (unsigned int i = 0; i < RING_PORT_QUEUES; i++)
			rig_settle();
		assert_int_equal(rte_errno, 0);
		assert_int_equal(function.resets, tries);
	}
	poll_later(0);
	assert_port_works();
}

CASE_CALL(a_reset_is_tried_until_it_succeeds, is_left_alone_until_a_reset_succeeds("reset=driver"))
CASE_CALL(wires_that_share_queues_wait_for_a_reset,
	  is_left_alone_until_a_reset_succeeds("reset=driver,queues=2,workers=3"))

static void
is_not_reset(const char *keys, bool hides_its_queues)
{
	rig_open(keys, 1);
	function.hides_its_queues = hides_its_queues;
	ask_for_reset();
	for (unsigned int i = 0; i < 3; i++) {
		poll_later(0);
		rig_settle();
	}
	assert_int_equal(function.resets, 0);
}

CASE_CALL(a_programs_port_is_its_own_to_reset, is_not_reset("", false))
CASE_CALL(a_port_that_could_not_be_set_up_again_is_not_reset, is_not_reset("reset=driver", true))

CASE(a_port_is_not_reset_under_another_engine)
{
	struct rdmsg *other = rdmsg_open("roce,ip=198.18.0.3/24,queue=2");

	assert_non_null(other);
	is_not_reset("reset=driver,queues=2", false);
	assert_int_equal(rdmsg_close(other), 0);

	ask_for_reset();
	assert_event(RDMSG_DEV_PORT_DOWN);
	poll_later(0);
	assert_event(RDMSG_DEV_PORT_UP);
	assert_int_equal(function.resets, 1);
}

CASE(a_device_may_close_while_a_reset_waits)
{
	assert_fails(rdmsg_spec_check("roce,ip=198.18.0.1/24,rx=app,reset=driver"), EINVAL,
		     "reset=app");
	rig_open("reset=driver", 1);
	ask_for_reset();
	assert_event(RDMSG_DEV_PORT_DOWN);
	rig_close();
	assert_int_equal(function.resets, 0);
}
