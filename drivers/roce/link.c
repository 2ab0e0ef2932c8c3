/* SPDX-License-Identifier: BSD-3-Clause */
/* The link's life, and the rings between its wires and the control thread. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_mbuf.h>
#include <rte_ring.h>

#include "dpdk_compat.h"
#include "link.h"

#define INBOX_SIZE 1024
#define MADS_SIZE 1024
#define ARP_RX_RING_SIZE 256
#define CTRL_TX_RING_SIZE 1024
#define DENIALS_SIZE 1024
#define SILENCES_SIZE 256
#define MOVES_SIZE 256

static struct rte_ring *
ring_create(unsigned int entry_size, unsigned int size, unsigned int flags)
{
	struct rte_ring *ring =
		aligned_alloc(RTE_CACHE_LINE_SIZE, rte_ring_get_memsize_elem(entry_size, size));

	if (ring != NULL)
		rte_ring_init(ring, "roce", size, flags);
	return ring;
}

static bool
create_rings(struct roce_link *link)
{
	for (unsigned int i = 0; i < link->slot_count; i++) {
		link->slots[i].inbox = ring_create(sizeof(void *), INBOX_SIZE, RING_F_SC_DEQ);
		if (link->slots[i].inbox == NULL)
			return false;
		link->slots[i].moves = ring_create(sizeof(struct roce_move), MOVES_SIZE,
						   RING_F_SP_ENQ | RING_F_SC_DEQ);
		if (link->slots[i].moves == NULL)
			return false;
	}
	link->mads = ring_create(sizeof(struct roce_mad), MADS_SIZE, RING_F_SC_DEQ);
	link->arp_rx_ring = ring_create(sizeof(struct roce_route), ARP_RX_RING_SIZE, RING_F_SC_DEQ);
	link->ctrl_tx_ring =
		ring_create(sizeof(struct ctrl_packet), CTRL_TX_RING_SIZE, RING_F_SP_ENQ);
	link->denials = ring_create(sizeof(uint64_t), DENIALS_SIZE, RING_F_SC_DEQ);
	link->silences = ring_create(sizeof(struct roce_peer_qp), SILENCES_SIZE, RING_F_SC_DEQ);
	return link->mads != NULL && link->arp_rx_ring != NULL && link->ctrl_tx_ring != NULL &&
	       link->denials != NULL && link->silences != NULL;
}

static int
fail_memory(void)
{
	return rdmsg_fail(ENOMEM, "There is no memory for a roce device's queues: free some.");
}

int
roce_link_open(struct roce_dev *dev)
{
	struct roce_link *link = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*link));
	struct epoll_event readable = {.events = EPOLLIN};
	int rc;

	if (link == NULL)
		return fail_memory();
	memset(link, 0, sizeof(*link));
	dev->link = link;
	link->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (link->wake_fd < 0 ||
	    epoll_ctl(dev->base.event_fd, EPOLL_CTL_ADD, link->wake_fd, &readable) != 0)
		return rdmsg_fail(errno,
				  "Cannot create an event descriptor (%s): raise `ulimit -n`.",
				  strerror(errno));
	rc = roce_port_open(dev);
	if (rc < 0)
		return rc;
	if (!create_rings(link))
		return fail_memory();
	roce_flows_create(dev);
	roce_reset_open(link);
	link->up = roce_port_is_up(link);
	/* Asking for its own address is how a host announces it. */
	roce_link_ask(dev, dev->ip);
	return 0;
}

void
roce_slot_empty(struct slot *slot)
{
	void *frame;

	for (unsigned int i = 0; i < INBOX_SIZE && rte_ring_sc_dequeue(slot->inbox, &frame) == 0;
	     i++)
		rte_pktmbuf_free(frame);
}

void
roce_link_close(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;

	if (link->ctrl_tx_ring != NULL)
		roce_wire_send_ctrl_alone(dev);
	roce_reset_close(link);
	roce_flows_destroy(link);
	for (unsigned int i = 0; i < link->slot_count && link->slots[i].inbox != NULL; i++) {
		roce_slot_empty(&link->slots[i]);
		free(link->slots[i].inbox);
		free(link->slots[i].moves);
		if (link->slots[i].has_doorbell)
			close(link->slots[i].doorbell_fd);
	}
	roce_port_close(link);
	free(link->mads);
	free(link->arp_rx_ring);
	free(link->ctrl_tx_ring);
	free(link->denials);
	free(link->silences);
	if (link->wake_fd >= 0)
		close(link->wake_fd);
	free(link);
	dev->link = NULL;
}

/* A flood costs a worker one system call for each time that the control thread catches up. */
void
roce_link_wake(struct roce_link *link)
{
	/* Pairs with rest(), which so sees whatever was queued before this. */
	if (!__atomic_exchange_n(&link->woken, true, __ATOMIC_ACQ_REL))
		eventfd_write(link->wake_fd, 1);
}

void
roce_link_prompt(struct roce_link *link)
{
	__atomic_store_n(&link->state_check_due, true, __ATOMIC_RELAXED);
	roce_link_wake(link);
}

/* Clears the wake-up, unless there is work after all. */
static void
rest(struct roce_link *link)
{
	eventfd_t count;

	if (!__atomic_load_n(&link->woken, __ATOMIC_RELAXED) ||
	    eventfd_read(link->wake_fd, &count) != 0)
		return;
	(void)__atomic_exchange_n(&link->woken, false, __ATOMIC_ACQ_REL);
	if (compat_ring_has_entries(link->mads) || compat_ring_has_entries(link->arp_rx_ring) ||
	    compat_ring_has_entries(link->denials) || compat_ring_has_entries(link->silences) ||
	    __atomic_load_n(&link->state_check_due, __ATOMIC_RELAXED))
		roce_link_wake(link);
}

void
roce_link_pass(struct roce_wire *wire, struct rte_ring *ring, const void *entry, size_t size)
{
	if (rte_ring_mp_enqueue_bulk_elem(ring, entry, size, 1, NULL) == 1)
		roce_link_wake(wire->link);
	else
		wire_count(wire, ROCE_COUNT_DROP_CONTROL_BUSY, 1);
}

void
roce_wire_report_denial(struct roce_wire *wire, uint64_t tag)
{
	roce_link_pass(wire, wire->link->denials, &tag, sizeof(tag));
}

void
roce_wire_report_silence(struct roce_wire *wire, const struct roce_peer_qp *peer)
{
	roce_link_pass(wire, wire->link->silences, peer, sizeof(*peer));
}

bool
roce_link_receive_silence(struct roce_dev *dev, struct roce_peer_qp *peer)
{
	return rte_ring_sc_dequeue_elem(dev->link->silences, peer, sizeof(*peer)) == 0;
}

bool
roce_link_receive_mad(struct roce_dev *dev, struct roce_mad *mad)
{
	struct roce_link *link = dev->link;
	struct roce_route sender;

	for (unsigned int i = 0; i < ARP_RX_RING_SIZE; i++) {
		if (rte_ring_sc_dequeue_elem(link->arp_rx_ring, &sender, sizeof(sender)) != 0)
			break;
		roce_neighbour_heard(dev, &sender);
	}
	if (rte_ring_sc_dequeue_elem(link->mads, mad, sizeof(*mad)) == 0)
		return true;
	rest(link);
	return false;
}

static void
post(struct roce_dev *dev, struct ctrl_packet *ctrl)
{
	struct roce_link *link = dev->link;

	if (!link_has_wire_before(link, link->slot_count)) {
		if (rte_ring_full(link->ctrl_tx_ring))
			roce_wire_send_ctrl_alone(dev);
		roce_link_wake(link);
	}
	if (rte_ring_sp_enqueue_elem(link->ctrl_tx_ring, ctrl, sizeof(*ctrl)) != 0)
		ROCE_LOG(DEBUG, "A packet for %s is lost: no worker has polled for a while.",
			 ip_text(ctrl->to.ip).text);
	link_wake_wires(link);
}

void
roce_link_send_mad(struct roce_dev *dev, const struct roce_route *to, const void *bytes)
{
	struct ctrl_packet ctrl = {.to = *to};

	memcpy(ctrl.mad, bytes, sizeof(ctrl.mad));
	post(dev, &ctrl);
}

void
roce_link_ask(struct roce_dev *dev, rte_be32_t ip)
{
	struct ctrl_packet ctrl = {.to.ip = ip, .is_arp = true};

	memset(&ctrl.to.next_hop, UINT8_MAX, sizeof(ctrl.to.next_hop));
	post(dev, &ctrl);
}

int
roce_link_next_event(struct roce_dev *dev, struct rdmsg_dev_event *event)
{
	struct roce_link *link = dev->link;
	uint64_t tag;

	if (rte_ring_sc_dequeue_elem(link->denials, &tag, sizeof(tag)) == 0) {
		*event = (struct rdmsg_dev_event){RDMSG_DEV_QP_FATAL, EACCES, tag,
						  .detail = RDMSG_ACCESS_DENIED_DETAIL};
		return 1;
	}
	if (!__atomic_exchange_n(&link->state_check_due, false, __ATOMIC_RELAXED))
		return 0;
	roce_pools_grow(dev);
	if ((roce_reset_step(dev) && roce_port_is_up(link)) == link->up)
		return 0;
	link->up = !link->up;
	if (link->up)
		roce_link_ask(dev, dev->ip);
	*event = (struct rdmsg_dev_event){.type = link->up ? RDMSG_DEV_PORT_UP
							   : RDMSG_DEV_PORT_DOWN};
	return 1;
}
