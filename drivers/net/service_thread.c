/* SPDX-License-Identifier: BSD-3-Clause */
/* The thread that looks after the queues which nobody polls, and after the link's status. */
#include <rte_alarm.h>
#include <rte_cycles.h>

#include "port.h"

#define PERIOD_US 1000
#define CONNECTING_SECONDS 3

bool
port_set_link(struct rte_eth_dev *dev, bool up)
{
	const struct rte_eth_link link = {
		.link_speed = up ? LINK_SPEED : RTE_ETH_SPEED_NUM_NONE,
		.link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
		.link_autoneg = RTE_ETH_LINK_FIXED,
		.link_status = up ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN,
	};

	return rte_eth_linkstatus_set(dev, &link) == 0;
}

/* As on a NIC, a caller can wait for the link of a port that has just started. */
int
port_await_link(struct rte_eth_dev *dev, int wait)
{
	struct rte_eth_link link = {0};

	while (wait && rte_get_timer_cycles() < port_of(dev)->link_due_cycles) {
		if (rte_eth_link_get_nowait(dev->data->port_id, &link) != 0 ||
		    link.link_status == RTE_ETH_LINK_UP)
			break;
		rte_delay_us_sleep(PERIOD_US);
	}
	return 0;
}

/* These two run on EAL's interrupt thread, so a callback may be slow, or stop the port. */
static void
announce_link(void *dev)
{
	rte_eth_dev_callback_process(dev, RTE_ETH_EVENT_INTR_LSC, NULL);
}

static void
ask_for_reset(void *dev)
{
	rte_eth_dev_callback_process(dev, RTE_ETH_EVENT_INTR_RESET, NULL);
}

static void
interrupt(const struct port *port, rte_eal_alarm_callback event)
{
	if (rte_eal_alarm_set(1, event, port->dev) < 0)
		NET_LOG(ERR, port->name, "An event cannot be announced: free some memory.");
}

static void
service_thread_main(void *arg)
{
	struct port *port = arg;
	bool asked_for_reset = false;

	while (!__atomic_load_n(&port->service_thread_stopping, __ATOMIC_RELAXED)) {
		bool up = true, alive = true;

		for (unsigned int i = 0; i < port->running_count; i++) {
			alive &= queue_service(port->running[i]);
			up &= rdmsg_pkt_conns(port->running[i]->link) > 0;
		}
		if (port_set_link(port->dev, up) && port->dev->data->dev_conf.intr_conf.lsc)
			interrupt(port, announce_link);
		if (!alive && !asked_for_reset)
			interrupt(port, ask_for_reset);
		asked_for_reset |= !alive;
		rte_delay_us_sleep(PERIOD_US);
	}
}

int
service_thread_start(struct port *port)
{
	int rc;

	port->service_thread = (struct compat_thread){.run = service_thread_main, .arg = port};
	port->service_thread_stopping = false;
	rc = compat_control_thread_create(&port->service_thread, "rdmsg-service");
	if (rc < 0)
		return net_fail(-rc, port->name,
				"A thread cannot be started (%s): raise the limit on processes.",
				rte_strerror(-rc));
	port->link_due_cycles = rte_get_timer_cycles() + CONNECTING_SECONDS * rte_get_timer_hz();
	return 0;
}

void
service_thread_stop(struct port *port)
{
	__atomic_store_n(&port->service_thread_stopping, true, __ATOMIC_RELAXED);
	pthread_join(port->service_thread.id, NULL);
	rte_eal_alarm_cancel(announce_link, port->dev);
	rte_eal_alarm_cancel(ask_for_reset, port->dev);
	port->link_due_cycles = 0;
	port_set_link(port->dev, false);
}
