/* SPDX-License-Identifier: BSD-3-Clause */
/* A wire's life: it takes one of the link's slots, and gives it back. */
#include <errno.h>

#include <rte_mbuf.h>

#include "link.h"

static struct slot *
take_slot(struct roce_link *link)
{
	for (struct slot *slot = link->slots; slot < link->slots + link->slot_count; slot++) {
		bool taken = false;

		/* Pairs with roce_wire_destroy(), for the inbox's end and the Tx queue. */
		if (__atomic_compare_exchange_n(&slot->has_wire, &taken, true, false,
						__ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return slot;
	}
	return NULL;
}

int
roce_wire_create(struct roce_dev *dev, const struct rdmsg_lane *lane, uint64_t *counters,
		 struct roce_wire **result)
{
	struct roce_link *link = dev->link;
	struct roce_wire *wire = calloc(1, sizeof(*wire));

	if (wire == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a worker's frames: free some.");
	wire->slot = take_slot(link);
	if (wire->slot == NULL) {
		free(wire);
		return rdmsg_fail(ENOSPC,
				  "Each worker needs a queue pair of port %u, and the engine's %u "
				  "are in use: configure the port with more, and allow for them in "
				  "queues=.",
				  link->port, link->slot_count);
	}
	wire->dev = dev;
	wire->link = link;
	wire->lane = lane;
	wire->counters = counters;
	wire->index = wire->slot - link->slots;
	wire->queue = link->first_queue + wire->index;
	wire->vlan = dev->options->vlan;
	wire->reads_port = dev->options->rx == ROCE_RX_DRIVER;
	*result = wire;
	return 0;
}

void
roce_wire_destroy(struct roce_wire *wire)
{
	roce_wire_release(wire);
	roce_wire_flush(wire);
	rte_pktmbuf_free_bulk(wire->arrivals + wire->examined,
			      wire->arrival_count - wire->examined);
	rte_pktmbuf_free_bulk(wire->to_port.frames, wire->to_port.count);
	rte_pktmbuf_free_bulk(wire->to_self.frames, wire->to_self.count);
	rte_pktmbuf_free_bulk(wire->spare, wire->spare_count);
	/* A frame that is handed over just now waits for the slot's next wire, or for the close. */
	roce_slot_empty(wire->slot);
	if (wire->has_rx_claim)
		__atomic_store_n(&wire->slot->rx_claimed, false, __ATOMIC_RELEASE);
	__atomic_store_n(&wire->slot->has_wire, false, __ATOMIC_RELEASE);
	free(wire);
}

unsigned int
roce_wire_index(const struct roce_wire *wire)
{
	return wire->index;
}
