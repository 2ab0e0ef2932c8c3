/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Revives a port that asks for a reset, as a virtual function does once its host's NIC has had one.
 *
 * The control thread notes how the port is set up, collects the claims on its queues, resets it,
 * and sets it up as before. Connections see only a link that was down.
 */
#include <sched.h>

#include <rte_ethdev.h>

#include "link.h"
#include "util/ports.h"

#define RETRY_NS RDMSG_SECOND

struct reset {
	unsigned int claims; /* of the first slots */
	uint64_t next_try_ns;
	bool has_failed;
	uint16_t mtu, rx_count, tx_count;
	struct rte_ether_addr mac;
	struct rte_eth_conf conf;
	struct rte_eth_rxq_info rx[RTE_MAX_QUEUES_PER_PORT];
	struct rte_eth_txq_info tx[RTE_MAX_QUEUES_PER_PORT];
};

/* On EAL's interrupt thread, which a PMD may need for the reset itself. */
static int
on_request(uint16_t port __rte_unused, enum rte_eth_event_type type __rte_unused, void *arg,
	   void *result __rte_unused)
{
	struct roce_link *link = arg;

	__atomic_store_n(&link->reset_due, true, __ATOMIC_RELAXED);
	roce_link_prompt(link);
	return 0;
}

void
roce_reset_open(struct roce_link *link)
{
	link->hears_resets = rte_eth_dev_callback_register(link->port, RTE_ETH_EVENT_INTR_RESET,
							   on_request, link) == 0;
}

void
roce_reset_close(struct roce_link *link)
{
	while (link->hears_resets &&
	       rte_eth_dev_callback_unregister(link->port, RTE_ETH_EVENT_INTR_RESET, on_request,
					       link) == -EAGAIN)
		sched_yield();
	free(link->reset);
}

/* Returns NULL if the port does not say. */
static struct reset *
note_setup(uint16_t port)
{
	struct reset *reset = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*reset));
	struct rte_eth_dev_info info = {0};
	bool known;

	if (reset == NULL)
		return NULL;
	memset(reset, 0, sizeof(*reset));
	known = rte_eth_dev_info_get(port, &info) == 0 &&
		rte_eth_dev_conf_get(port, &reset->conf) == 0 &&
		rte_eth_macaddr_get(port, &reset->mac) == 0 &&
		rte_eth_dev_get_mtu(port, &reset->mtu) == 0;
	reset->conf.rxmode.mtu = reset->mtu;
	reset->rx_count = info.nb_rx_queues;
	reset->tx_count = info.nb_tx_queues;
	for (uint16_t i = 0; known && i < reset->rx_count; i++)
		known = rte_eth_rx_queue_info_get(port, i, &reset->rx[i]) == 0;
	for (uint16_t i = 0; known && i < reset->tx_count; i++)
		known = rte_eth_tx_queue_info_get(port, i, &reset->tx[i]) == 0;
	if (known)
		return reset;
	free(reset);
	return NULL;
}

static void
begin(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;

	/* Its workers would go on using queues that the reset frees. */
	if (roce_port_has_other_engine(link)) {
		ROCE_LOG(ERR,
			 "Port %u passes nothing until it is reset, and several engines use it: "
			 "close them all, call rte_eth_dev_reset() and start the port again.",
			 link->port);
		return;
	}
	if (dev->options->reset == ROCE_RESET_DRIVER)
		link->reset = note_setup(link->port);
	if (link->reset == NULL) {
		ROCE_LOG(ERR,
			 "Port %u passes nothing until it is reset: close the engine, call "
			 "rte_eth_dev_reset() and start the port again%s.",
			 link->port,
			 dev->options->reset == ROCE_RESET_APP ? ", or open with reset=driver"
							       : "");
		return;
	}
	ROCE_LOG(WARNING, "Port %u has asked for a reset, and gets one.", link->port);
	__atomic_store_n(&link->port_wanted, true, __ATOMIC_RELAXED);
	link_wake_wires(link);
}

void
roce_reset_yield(struct roce_wire *wire)
{
	if (!wire->has_claim || !link_wants_port(wire->link))
		return;
	roce_sleep_forget_interrupt(wire);
	wire->has_claim = false;
	slot_unclaim(wire->queue_slot);
	roce_link_prompt(wire->link);
}

/* A virtual function may come back with another, and peers know the old one. */
static int
restore_mac(uint16_t port, struct rte_ether_addr old)
{
	struct rte_ether_addr mac;

	if (rte_eth_macaddr_get(port, &mac) == 0 && rte_is_same_ether_addr(&mac, &old))
		return 0;
	return rte_eth_dev_default_mac_addr_set(port, &old);
}

static int
restore(const struct roce_dev *dev, const struct reset *reset)
{
	uint16_t port = dev->link->port;
	int socket = rte_eth_dev_socket_id(port);
	int rc = rte_eth_dev_configure(port, reset->rx_count, reset->tx_count, &reset->conf);

	/* Some NICs learn it from this call alone, and others lack the call. */
	if (rc == 0 && reset->mtu > RTE_ETHER_MTU)
		rte_eth_dev_set_mtu(port, reset->mtu);
	for (uint16_t i = 0; rc == 0 && i < reset->rx_count; i++)
		rc = rte_eth_rx_queue_setup(port, i, reset->rx[i].nb_desc, socket,
					    &reset->rx[i].conf, reset->rx[i].mp);
	for (uint16_t i = 0; rc == 0 && i < reset->tx_count; i++)
		rc = rte_eth_tx_queue_setup(port, i, reset->tx[i].nb_desc, socket,
					    &reset->tx[i].conf);
	if (rc == 0)
		rc = rte_eth_dev_start(port);
	if (rc == 0)
		rc = restore_mac(port, reset->mac);
	return rc == 0 ? roce_port_admit_vlan(dev) : rc;
}

/* It fails for as long as the host's NIC is down. */
static bool
try_reset(struct roce_dev *dev, struct reset *reset)
{
	struct roce_link *link = dev->link;
	int rc;

	roce_flows_destroy(link);
	rc = rdmsg_port_reset(link->port);
	/* That has answered every request so far. */
	__atomic_store_n(&link->reset_due, false, __ATOMIC_RELAXED);
	if (rc == 0)
		rc = restore(dev, reset);
	if (rc == 0)
		return true;
	if (!reset->has_failed)
		ROCE_LOG(WARNING, "Port %u does not come back yet (%s): check its host's NIC.",
			 link->port, strerror(abs(rc)));
	reset->has_failed = true;
	reset->next_try_ns = link_now_ns(dev) + RETRY_NS;
	return false;
}

static void
finish(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;

	free(link->reset);
	link->reset = NULL;
	roce_flows_create(dev);
	__atomic_store_n(&link->port_wanted, false, __ATOMIC_RELAXED);
	for (unsigned int i = 0; i < link->claimed_queues; i++)
		slot_unclaim(&link->slots[i]);
	link_wake_wires(link);
}

bool
roce_reset_step(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;
	struct reset *reset = link->reset;

	if (reset == NULL) {
		if (__atomic_exchange_n(&link->reset_due, false, __ATOMIC_RELAXED))
			begin(dev);
		return link->reset == NULL;
	}
	while (reset->claims < link->claimed_queues && slot_claim(&link->slots[reset->claims]))
		reset->claims++;
	if (reset->claims < link->claimed_queues || link_now_ns(dev) < reset->next_try_ns ||
	    !try_reset(dev, reset))
		return false;
	finish(dev);
	return true;
}
