/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the files of the link layer share.
 *
 *   port's Rx queue --> wire --+--> the transport
 *   application -----> inbox   +--> another wire's inbox
 *   loopback --------> inbox   +--> mads, arp_rx_ring --> control thread
 *
 *   control thread --> ctrl_tx_ring --> any wire
 *                  --> moves ---------> the wire of a QP
 */
#ifndef RDMSG_ROCE_LINK_H
#define RDMSG_ROCE_LINK_H

#include <arpa/inet.h>

#include <rte_branch_prediction.h>
#include <rte_mbuf_core.h>
#include <rte_ring_core.h>

#include "icrc.h"
#include "wire.h"

#define LINK_MAX_NEIGHBOURS 1024
/* From 1024 frames, these reach twice the largest Tx ring. */
#define LINK_MAX_POOLS 8
/* Room for every header and trailer of a frame, beside a path MTU of payload. */
#define LINK_FRAME_OVERHEAD 128
#define LINK_MAX_FRAME (ROCE_MAX_MTU + LINK_FRAME_OVERHEAD)
#define LINK_MIN_FRAME (RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN)
#define LINK_MAX_ETHERNET (RTE_ETHER_HDR_LEN + sizeof(struct rte_vlan_hdr))

#define ARP_HARDWARE_ETHERNET 1
#define ARP_REQUEST 1
#define ARP_REPLY 2

struct arp_packet {
	rte_be16_t hardware;
	rte_be16_t protocol;
	uint8_t hardware_size;
	uint8_t protocol_size;
	rte_be16_t operation;
	uint8_t sender_mac[RTE_ETHER_ADDR_LEN];
	rte_be32_t sender_ip;
	uint8_t target_mac[RTE_ETHER_ADDR_LEN];
	rte_be32_t target_ip;
} __attribute__((packed, may_alias));

/* What the control thread wants sent: a datagram, or an ARP request for to.ip. */
struct ctrl_packet {
	struct roce_route to;
	uint8_t mad[ROCE_MAD_SIZE];
	bool is_arp;
};

struct neighbour {
	struct roce_route route;
	bool resolved;
	uint64_t heard_ns;
	uint64_t used_ns;
	uint64_t next_ask_ns;
};

/*
 * A place for a wire and, for the first claimed_queues of them, one queue pair of the port. It
 * lasts as long as the device, so any wire may use any inbox.
 */
struct slot {
	struct rte_ring *inbox; /* frames for the slot's wire */
	struct rte_ring *moves; /* of struct roce_move, for its QPs */
	bool has_wire;
	/* The right to use its queues: its wire's, or briefly another's. None waits for it. */
	bool claimed;
	bool asleep; /* its wire is armed, and nobody has rung since */
	bool has_doorbell; /* from when a wire first sleeps there */
	int doorbell_fd;
} __rte_cache_aligned;

struct roce_link {
	/* Fixed once open. */
	uint16_t port;
	uint16_t first_queue;
	uint16_t slot_count;
	uint16_t claimed_queues;
	bool shares_queues; /* there are more slots than that */
	uint32_t frame_room;
	uint32_t first_frames; /* in the first pool */
	bool may_grow;
	bool is_bond;
	struct rte_ring *mads; /* of struct roce_mad */
	struct rte_ring *arp_rx_ring; /* of struct roce_route: the senders of ARP packets */
	struct rte_ring *ctrl_tx_ring;
	struct rte_ring *denials; /* the tags of QPs that refused a peer's key */
	struct rte_ring *silences; /* of struct roce_peer_qp: those that do not acknowledge */
	int wake_fd;
	bool has_sleepers; /* set for good by the first wire that means to sleep */

	/* The control thread appends to these. */
	unsigned int pool_count;
	struct rte_mempool *pools[LINK_MAX_POOLS];

	/* Between the wires and the control thread. */
	bool woken __rte_cache_aligned; /* wake_fd has been written, or is about to be */
	bool state_check_due;
	bool empty_reported;
	bool reset_due; /* the port has asked for one */
	bool port_wanted; /* by the control thread, so wires give up their claims and take none */
	unsigned int pools_wanted;

	/* The control thread's. */
	bool up __rte_cache_aligned;
	bool conflict_reported;
	uint64_t next_growth_ns;
	struct rte_flow *roce_flow, *arp_flow;
	bool hears_resets;
	struct reset *reset; /* the one under way */
	unsigned int neighbour_count;
	struct neighbour neighbours[LINK_MAX_NEIGHBOURS];

	struct slot slots[ROCE_MAX_WIRES];
};

/* Since when something has made no progress. */
struct stall {
	bool stalled;
	uint64_t since_ns;
};

/* Frames that are built and not yet taken. */
struct backlog {
	unsigned int count;
	struct stall stall;
	struct rte_mbuf *frames[ROCE_BURST];
};

typedef uint64_t frame_words __attribute__((vector_size(16), aligned(1), may_alias));

/* A frame's bytes before the PSN, in pieces that overlap. */
struct frame_head {
	frame_words ethernet; /* and what follows, or a tag's first half */
	frame_words ip; /* from the EtherType on: it has the id and the checksum */
	frame_words rest[2];
};

/*
 * The last frame with some opcode that passed every check. A twin of it has the same length and
 * head, but for the IP id and checksum, so only that checksum and the ICRC are left to check.
 */
struct cached_rx_header {
	struct frame_head head;
	rte_be16_t ip_id;
	uint16_t covered; /* by the ICRC */
	uint16_t ethernet_size;
	uint32_t size; /* 0 if there is none */
	uint16_t vlan_tci;
	uint64_t ol_flags;
	const struct rte_mempool *pool; /* which tells a looped frame */
	struct roce_packet packet;
};

/* The headers last sent with some opcode, which suit any packet of that template and length. */
struct cached_tx_header {
	uint64_t template_serial;
	uint32_t length;
	uint32_t head_crc;
	struct roce_headers headers;
};

struct unsealed {
	uint8_t *ip;
	uint32_t size;
	uint32_t head_crc;
};

struct sleep {
	bool is_open;
	bool has_slept;
	bool armed_lately; /* since the last review */
	bool has_sought_interrupt;
	bool has_interrupt;
	bool interrupt_is_on;
	int fd; /* an epoll set of the slot's doorbell and the interrupt */
	int interrupt_fd; /* the port's */
	uint64_t frames; /* that had come and gone at quiet_since_ns */
	uint64_t quiet_since_ns;
};

#define WIRE_OPCODE_PLACES 32
#define WIRE_SPARE_FRAMES 32
#define WIRE_MAX_ARRIVALS (3 * ROCE_BURST) /* from the inbox, the queue, and one without a wire */

struct roce_wire {
	struct roce_dev *dev;
	struct roce_link *link;
	struct slot *slot;
	struct slot *queue_slot; /* the same, unless it shares another's queues */
	const struct rdmsg_lane *lane;
	uint64_t *counters;
	uint16_t index;
	uint16_t queue;
	uint16_t vlan;
	uint16_t next_unowned; /* the slot to look at next, in case it has no wire */
	bool reads_port;
	bool has_claim;
	uint64_t next_tick_ns;
	uint64_t next_state_check_ns;

	/* Of the arrivals before `examined`, those that were not handed over are held. */
	unsigned int arrival_count;
	unsigned int examined;
	unsigned int held_count;
	struct rte_mbuf *arrivals[WIRE_MAX_ARRIVALS];
	struct rte_mbuf *held[WIRE_MAX_ARRIVALS];

	struct rte_mempool *pool; /* the last that had frames */
	unsigned int spare_count;
	struct stall pool_stall;
	struct rte_mbuf *spare[WIRE_SPARE_FRAMES];
	struct backlog to_port;
	struct backlog to_self;
	/* Frames of either backlog that lack their ICRC. */
	unsigned int unsealed_count;
	struct unsealed unsealed[2 * ROCE_BURST];

	struct cached_rx_header rx_header_cache[WIRE_OPCODE_PLACES];
	struct cached_tx_header tx_header_cache[WIRE_OPCODE_PLACES];

	uint8_t joined[ROCE_BURST][LINK_MAX_FRAME]; /* copies of frames that came in pieces */

	struct sleep sleep;
};

struct ip_text {
	char text[INET_ADDRSTRLEN];
};

static inline struct ip_text
ip_text(rte_be32_t ip)
{
	struct ip_text result;

	inet_ntop(AF_INET, &ip, result.text, sizeof(result.text));
	return result;
}

static inline bool
link_is_on_subnet(const struct roce_dev *dev, rte_be32_t ip)
{
	return ((ip ^ dev->ip) & dev->netmask) == 0;
}

/* Whether one host can have it. A subnet of more than two addresses reserves its first and last. */
static inline bool
link_is_host(const struct roce_dev *dev, rte_be32_t ip)
{
	uint32_t last = ~rte_be_to_cpu_32(dev->netmask);
	uint32_t host = rte_be_to_cpu_32(ip) & last;

	return ip_is_unicast(ip) &&
	       (!link_is_on_subnet(dev, ip) || last <= 1 || (host != 0 && host != last));
}

static inline uint64_t
link_now_ns(const struct roce_dev *dev)
{
	return dev->base.env.now_ns(dev->base.env.arg);
}

static inline unsigned int
link_pool_count(const struct roce_link *link)
{
	return __atomic_load_n(&link->pool_count, __ATOMIC_ACQUIRE);
}

static inline bool
link_owns_frame(const struct roce_link *link, const struct rte_mbuf *frame)
{
	for (unsigned int i = link_pool_count(link); i-- > 0;)
		if (frame->pool == link->pools[i])
			return true;
	return false;
}

static inline void
wire_count(struct roce_wire *wire, enum roce_counter counter, uint64_t n)
{
	rdmsg_count(&wire->counters[counter], n);
}

static inline bool
slot_claim(struct slot *slot)
{
	return !__atomic_exchange_n(&slot->claimed, true, __ATOMIC_ACQUIRE);
}

/* Pairs with the next claim, for the state of the port's queues. */
static inline void
slot_unclaim(struct slot *slot)
{
	__atomic_store_n(&slot->claimed, false, __ATOMIC_RELEASE);
}

static inline bool
link_wants_port(const struct roce_link *link)
{
	return __atomic_load_n(&link->port_wanted, __ATOMIC_RELAXED);
}

static inline bool
wire_may_use_port(struct roce_wire *wire)
{
	if (unlikely(!wire->has_claim))
		wire->has_claim = !link_wants_port(wire->link) && slot_claim(wire->queue_slot);
	return wire->has_claim;
}

/* A wire keeps queues that are its alone. */
static inline void
wire_end_turn(struct roce_wire *wire)
{
	if (unlikely(wire->link->shares_queues) && wire->has_claim) {
		wire->has_claim = false;
		slot_unclaim(wire->queue_slot);
	}
}

static inline bool
link_has_wire_before(const struct roce_link *link, unsigned int index)
{
	for (unsigned int i = 0; i < index; i++)
		if (__atomic_load_n(&link->slots[i].has_wire, __ATOMIC_RELAXED))
			return true;
	return false;
}

/* The slot of the wire that a packet is for, or NULL if there is no such wire. */
static inline struct slot *
link_slot_of(struct roce_link *link, const struct roce_headers *headers)
{
	uint32_t index = (rte_be_to_cpu_32(headers->bth.qp) & ROCE_QP_MASK) >> ROCE_QP_INDEX_BITS;

	return __atomic_load_n(&link->slots[index].has_wire, __ATOMIC_RELAXED) ? &link->slots[index]
									       : NULL;
}

/* link.c. The device's addresses and event_fd must be set. A failed open needs a close too. */
int roce_link_open(struct roce_dev *dev);
void roce_link_close(struct roce_dev *dev);
/* Returns 1 with QP_FATAL, PORT_UP or PORT_DOWN, or 0. */
int roce_link_next_event(struct roce_dev *dev, struct rdmsg_dev_event *event);
/* From a wire: has the control thread look at the link. */
void roce_link_wake(struct roce_link *link);
/* The same, and it looks at the port too. */
void roce_link_prompt(struct roce_link *link);
/* From a wire: copies an entry into one of the control thread's rings, or counts its loss. */
void roce_link_pass(struct roce_wire *wire, struct rte_ring *ring, const void *entry, size_t size);
void roce_link_ask(struct roce_dev *dev, rte_be32_t ip);
void roce_slot_empty(struct slot *slot);

/* port.c. Sets dev->mac and dev->mtu, and the link's queues and first pool. */
int roce_port_open(struct roce_dev *dev);
void roce_port_close(struct roce_link *link);
bool roce_port_has_other_engine(const struct roce_link *link);
bool roce_port_is_up(const struct roce_link *link);
int roce_port_admit_vlan(const struct roce_dev *dev);

/* reset.c. All but the last are the control thread's. */
void roce_reset_open(struct roce_link *link);
void roce_reset_close(struct roce_link *link);
/* Takes a reset one step further, if one is due. Returns whether the port may be used. */
bool roce_reset_step(struct roce_dev *dev);
/* From time to time: hands the wire's queues to the control thread, if that wants them. */
void roce_reset_yield(struct roce_wire *wire);

/* pool.c. The first three are the control thread's. */
int roce_pools_open(struct roce_dev *dev);
void roce_pools_close(struct roce_link *link);
void roce_pools_grow(struct roce_dev *dev);
/* Gives a wire that has none some spare frames, or returns false. */
bool roce_pools_refill(struct roce_wire *wire);
void roce_pools_report_empty(struct roce_link *link);

/* flow.c */
void roce_flows_create(struct roce_dev *dev);
void roce_flows_destroy(struct roce_link *link);

/* neighbour.c */
void roce_neighbour_heard(struct roce_dev *dev, const struct roce_route *sender);

/* answer.c. A ping's IP header has been checked. */
void roce_answer_arp(struct roce_wire *wire, const struct arp_packet *arp);
void roce_answer_ping(struct roce_wire *wire, const struct roce_route *from,
		      const struct ip_header *request);
void roce_send_arp(struct roce_wire *wire, uint16_t operation, const struct roce_route *to);

/* wire.c. If no lane is there to send the control packets, the calling control thread does. */
void roce_wire_send_ctrl_alone(struct roce_dev *dev);

/* sleep.c */
int roce_lane_fd(struct rdmsg_lane *base);
int roce_lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns);
void roce_slot_ring(struct slot *slot);
/* From time to time: spares a wire that has gone back to busy polling its interrupts. */
void roce_sleep_review(struct roce_wire *wire);
/* Before the wire gives up its queue. Its next sleep looks for the interrupt again. */
void roce_sleep_forget_interrupt(struct roce_wire *wire);
void roce_sleep_close(struct roce_wire *wire);

/* Follows whatever gives a slot's wire work. */
static inline void
slot_wake(struct roce_link *link, struct slot *slot)
{
	if (unlikely(__atomic_load_n(&link->has_sleepers, __ATOMIC_RELAXED)))
		roce_slot_ring(slot);
}

static inline void
link_wake_wires(struct roce_link *link)
{
	for (unsigned int i = 0; i < link->slot_count; i++)
		slot_wake(link, &link->slots[i]);
}

/* wire_rx.c. Fetches frames for the next receive, in so many tries. Says whether there are any. */
bool roce_wire_look(struct roce_wire *wire, unsigned int tries);

/* wire_tx.c */
void roce_wire_send_ctrl(struct roce_wire *wire);
/* An empty Tx burst, for a bond: it sends LACPDUs only within one. Other PMDs may not bear it. */
void roce_wire_kick_port(struct roce_wire *wire);
/*
 * Queues a frame for the port, and returns where the caller must write its size bytes after the
 * Ethernet header. Returns NULL, and counts that, if there is no room.
 */
void *roce_wire_append(struct roce_wire *wire, const struct rte_ether_addr *to, uint16_t type,
		       uint32_t size);

#endif
