/* SPDX-License-Identifier: BSD-3-Clause */
/* A wire's life: it takes one of the link's slots, and gives it back. */
#include <errno.h>

#include <rte_mbuf.h>

#include "dpdk_compat.h"
#include "link.h"
#include "util/apart.h"

#define SEND_ALONE_TRIES 1000

static struct slot *
take_slot(struct roce_link *link)
{
	for (struct slot *slot = link->slots; slot < link->slots + link->slot_count; slot++) {
		bool taken = false;

		/* Pairs with roce_wire_destroy(), for the inbox's reading end. */
		if (__atomic_compare_exchange_n(&slot->has_wire, &taken, true, false,
						__ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return slot;
	}
	return NULL;
}

static void
wire_init(struct roce_wire *wire, struct roce_dev *dev, struct slot *slot,
	  const struct rdmsg_lane *lane, uint64_t *counters)
{
	wire->dev = dev;
	wire->link = dev->link;
	wire->slot = slot;
	wire->pool = dev->link->pools[0];
	wire->lane = lane;
	wire->counters = counters;
	wire->index = slot - dev->link->slots;
	wire->queue_slot = &dev->link->slots[wire->index % dev->link->claimed_queues];
	wire->queue = dev->link->first_queue + wire->index % dev->link->claimed_queues;
	wire->vlan = dev->options->vlan;
	wire->reads_port = dev->options->rx == ROCE_RX_DRIVER;
}

static void
wire_free(struct roce_wire *wire)
{
	rte_pktmbuf_free_bulk(wire->held, wire->held_count);
	rte_pktmbuf_free_bulk(wire->arrivals + wire->examined,
			      wire->arrival_count - wire->examined);
	rte_pktmbuf_free_bulk(wire->to_port.frames, wire->to_port.count);
	rte_pktmbuf_free_bulk(wire->to_self.frames, wire->to_self.count);
	rte_pktmbuf_free_bulk(wire->spare, wire->spare_count);
	if (wire->has_claim)
		slot_unclaim(wire->queue_slot);
	free(wire);
}

int
roce_wire_create(struct roce_dev *dev, const struct rdmsg_lane *lane, uint64_t *counters,
		 struct roce_wire **result)
{
	struct roce_wire *wire = rdmsg_calloc_apart(1, sizeof(*wire));
	struct slot *slot;

	if (wire == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a worker's frames: free some.");
	slot = take_slot(dev->link);
	if (slot == NULL) {
		free(wire);
		return rdmsg_fail(ENOSPC,
				  "Each worker needs a queue pair of port %u, and the engine's %u "
				  "are in use: configure the port with more, and allow for them in "
				  "queues=, or share them with workers=.",
				  dev->link->port, dev->link->slot_count);
	}
	wire_init(wire, dev, slot, lane, counters);
	*result = wire;
	return 0;
}

void
roce_wire_destroy(struct roce_wire *wire)
{
	struct roce_link *link = wire->link;
	struct slot *slot = wire->slot;

	roce_wire_send_ctrl(wire);
	roce_wire_flush(wire);
	/* A frame that is handed over just now waits for the slot's next wire, or for the close. */
	roce_slot_empty(slot);
	roce_sleep_close(wire);
	wire_free(wire);
	__atomic_store_n(&slot->has_wire, false, __ATOMIC_RELEASE);
	/* A control packet may have come since, and this may have been the last wire. */
	roce_link_wake(link);
	/* Its queue is now another's to read. */
	link_wake_wires(link);
}

void
roce_wire_send_ctrl_alone(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;
	struct rdmsg_lane lane = {0};
	struct roce_wire *wire;

	if (!compat_ring_has_entries(link->ctrl_tx_ring) ||
	    link_has_wire_before(link, link->slot_count))
		return;
	wire = rdmsg_calloc_apart(1, sizeof(*wire));
	if (wire != NULL) {
		uint64_t counters[ROCE_COUNTER_COUNT] = {0};

		wire_init(wire, dev, &link->slots[0], &lane, counters);
		for (unsigned int i = 0; i < SEND_ALONE_TRIES && wire_may_use_port(wire); i++) {
			roce_wire_send_ctrl(wire);
			roce_wire_flush(wire);
			if (!compat_ring_has_entries(link->ctrl_tx_ring) &&
			    wire->to_port.count == 0)
				break;
		}
		wire_free(wire);
	}
}

unsigned int
roce_wire_index(const struct roce_wire *wire)
{
	return wire->index;
}
