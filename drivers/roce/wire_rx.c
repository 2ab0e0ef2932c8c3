/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes frames in, and finds out whose each is: the transport's, another wire's, or the link's. */
#include <rte_ethdev.h>

#include "dpdk_compat.h"
#include "link.h"
#include "util/bytes.h"
#include "util/mbufs.h"

/* A bond wants a burst each way every 100 ms. It has no Rx interrupts, so a sleeper naps. */
#define TICK_NS (50 * RDMSG_MILLISECOND)
#define STATE_CHECK_NS (250 * RDMSG_MILLISECOND)
#define VLAN_ID_MASK 0x0fff
#define ICMP_ECHO_REQUEST 8
#define PREFETCH_AHEAD 4
/* Enough of a frame to tell what it is, even behind the longest IP options. */
#define HEAD_SIZE 96

enum kind {
	KIND_FOREIGN,
	KIND_RUNT, /* too short to tell */
	KIND_ANNOUNCEMENT, /* a neighbour's ARP about itself: of interest, but not ours alone */
	KIND_ARP,
	KIND_PING,
	KIND_ROCE,
};

/* A frame's bytes in one piece, or at least its head. */
struct view {
	const uint8_t *ethernet;
	const uint8_t *network;
	uint32_t size; /* from `network` on */
};

static enum kind
classify_arp(const struct roce_dev *dev, const struct view *view)
{
	const struct arp_packet *arp = (const struct arp_packet *)view->network;

	if (view->size < sizeof(*arp))
		return KIND_RUNT;
	if (arp->target_ip == dev->ip)
		return KIND_ARP;
	return arp->target_ip == arp->sender_ip ? KIND_ANNOUNCEMENT : KIND_FOREIGN;
}

static inline enum kind
classify_ip(const struct roce_dev *dev, const struct view *view)
{
	const struct ip_header *ip = (const struct ip_header *)view->network;
	uint32_t next;

	if (unlikely(view->size < sizeof(*ip)))
		return KIND_RUNT;
	if (unlikely(ip->destination != dev->ip ||
		     memcmp(view->ethernet, &dev->mac, sizeof(dev->mac)) != 0))
		return KIND_FOREIGN;
	/* Only a first fragment says what it is part of. */
	if (unlikely(ip->fragment & RTE_BE16(RTE_IPV4_HDR_OFFSET_MASK)))
		return KIND_FOREIGN;
	next = (ip->version_and_size & RTE_IPV4_HDR_IHL_MASK) * RTE_IPV4_IHL_MULTIPLIER;
	if (unlikely(view->size < next + sizeof(struct rte_udp_hdr)))
		return KIND_RUNT;
	if (likely(ip->protocol == IPPROTO_UDP) &&
	    read_be16(view->network + next + offsetof(struct rte_udp_hdr, dst_port)) ==
		    ROCE_UDP_PORT)
		return KIND_ROCE;
	return ip->protocol == IPPROTO_ICMP && view->network[next] == ICMP_ECHO_REQUEST
		       ? KIND_PING
		       : KIND_FOREIGN;
}

static __rte_always_inline enum kind
classify(const struct roce_wire *wire, const struct rte_mbuf *frame, const uint8_t *bytes,
	 uint32_t size, struct view *view)
{
	uint32_t header = RTE_ETHER_HDR_LEN;
	uint16_t type, vlan = 0;

	if (unlikely(size < LINK_MAX_ETHERNET))
		return KIND_RUNT;
	type = read_be16(bytes + header - sizeof(type));
	if (frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) {
		vlan = frame->vlan_tci;
	} else if (type == RTE_ETHER_TYPE_VLAN) {
		vlan = read_be16(bytes + header);
		header = LINK_MAX_ETHERNET;
		type = read_be16(bytes + header - sizeof(type));
	}
	if (unlikely((vlan & VLAN_ID_MASK) != wire->vlan))
		return KIND_FOREIGN;
	*view = (struct view){bytes, bytes + header, size - header};
	if (likely(type == RTE_ETHER_TYPE_IPV4))
		return classify_ip(wire->dev, view);
	return type == RTE_ETHER_TYPE_ARP ? classify_arp(wire->dev, view) : KIND_FOREIGN;
}

/* The slot of the wire that a RoCE packet is for, if that is another. */
static inline struct slot *
other_slot(const struct roce_wire *wire, const struct view *view)
{
	const struct roce_headers *headers = (const struct roce_headers *)view->network;
	struct slot *slot;

	/* Any wire can pass a datagram on. */
	if (unlikely(view->size < sizeof(*headers)) || headers->bth.opcode == ROCE_DATAGRAM)
		return NULL;
	slot = link_slot_of(wire->link, headers);
	return slot == wire->slot ? NULL : slot;
}

static void
deposit(struct roce_wire *wire, struct slot *slot, struct rte_mbuf *frame)
{
	if (unlikely(rte_ring_mp_enqueue(slot->inbox, frame) != 0)) {
		wire_count(wire, ROCE_COUNT_DROP_WORKER_BUSY, 1);
		rte_pktmbuf_free(frame);
	} else if (slot != wire->slot) {
		wire_count(wire, ROCE_COUNT_HANDED_OVER, 1);
	}
	slot_wake(wire->link, slot);
}

uint16_t
roce_wire_input(struct roce_wire *wire, struct rte_mbuf **frames, uint16_t n)
{
	uint16_t kept = 0;

	for (uint16_t i = 0; i < n; i++) {
		struct rte_mbuf *frame = frames[i];
		uint32_t size = RTE_MIN(frame->pkt_len, (uint32_t)HEAD_SIZE);
		uint8_t copy[HEAD_SIZE];
		const uint8_t *head = rte_pktmbuf_read(frame, 0, size, copy);
		struct slot *slot;
		struct view view;
		enum kind kind =
			head == NULL ? KIND_RUNT : classify(wire, frame, head, size, &view);

		if (kind == KIND_ANNOUNCEMENT)
			roce_answer_arp(wire, (const struct arp_packet *)view.network);
		if (kind != KIND_ARP && kind != KIND_PING && kind != KIND_ROCE) {
			frames[kept++] = frame;
			continue;
		}
		slot = kind == KIND_ROCE ? other_slot(wire, &view) : NULL;
		deposit(wire, slot != NULL ? slot : wire->slot, frame);
	}
	wire_count(wire, ROCE_COUNT_RX_FRAMES, n - kept);
	return kept;
}

static inline void
read_queue(struct roce_wire *wire, uint16_t queue)
{
	unsigned int count = rte_eth_rx_burst(wire->link->port, queue,
					      wire->arrivals + wire->arrival_count, ROCE_BURST);

	if (count == 0)
		return;
	wire->arrival_count += count;
	wire_count(wire, ROCE_COUNT_RX_FRAMES, count);
	/* The last poll before a sleep may be the one to take these, and to leave an ACK due. */
	if (unlikely(__atomic_load_n(&wire->slot->asleep, __ATOMIC_RELAXED)))
		roce_slot_ring(wire->slot);
}

/* RSS fills queues that have no wire too. The first wire alone drains them, which keeps order. */
static void
read_unowned_queue(struct roce_wire *wire)
{
	struct roce_link *link = wire->link;
	struct slot *slot;

	if (link_has_wire_before(link, wire->index))
		return;
	if (++wire->next_unowned == link->slot_count)
		wire->next_unowned = 0;
	slot = &link->slots[wire->next_unowned];
	if (__atomic_load_n(&slot->has_wire, __ATOMIC_RELAXED) || link_wants_port(link) ||
	    !slot_claim(slot))
		return;
	read_queue(wire, link->first_queue + wire->next_unowned);
	slot_unclaim(slot);
}

/* All goes through the inboxes, under the claim, so that no wire's frames overtake each other. */
static __rte_noinline void
read_shared_queue(struct roce_wire *wire)
{
	struct roce_link *link = wire->link;
	struct rte_mbuf *frames[ROCE_BURST];
	uint16_t count;

	wire->next_unowned = (wire->next_unowned + 1) % link->claimed_queues;
	if (link_wants_port(link) || !slot_claim(&link->slots[wire->next_unowned]))
		return;
	count = rte_eth_rx_burst(link->port, link->first_queue + wire->next_unowned, frames,
				 ROCE_BURST);
	count = roce_wire_input(wire, frames, count);
	slot_unclaim(&link->slots[wire->next_unowned]);
	wire_count(wire, ROCE_COUNT_RX_FRAMES, count);
	wire_count(wire, ROCE_COUNT_DROP_FOREIGN, count);
	rte_pktmbuf_free_bulk(frames, count);
}

/* Always asks the port for a whole burst, since some vector drivers give nothing for less. */
static __rte_always_inline void
fetch(struct roce_wire *wire)
{
	struct rte_ring *inbox = wire->slot->inbox;

	wire->examined = 0;
	wire->arrival_count = 0;
	if (unlikely(wire->link->shares_queues) && wire->reads_port)
		read_shared_queue(wire);
	if (compat_ring_has_entries(inbox))
		wire->arrival_count =
			rte_ring_sc_dequeue_burst(inbox, (void **)wire->arrivals, ROCE_BURST, NULL);
	if (!wire->reads_port || unlikely(wire->link->shares_queues))
		return;
	if (wire_may_use_port(wire))
		read_queue(wire, wire->queue);
	if (wire->link->slot_count > 1)
		read_unowned_queue(wire);
}

bool
roce_wire_look(struct roce_wire *wire, unsigned int tries)
{
	for (; tries > 0 && wire->examined == wire->arrival_count; tries--)
		fetch(wire);
	return wire->examined < wire->arrival_count;
}

static inline bool
drop(struct roce_wire *wire, enum roce_counter reason)
{
	wire_count(wire, reason, 1);
	return false;
}

/* Answers go back by the way that the frame came, so a stranger's needs no neighbour entry. */
static bool
find_way_back(struct roce_wire *wire, const struct view *view, struct roce_route *route)
{
	*route = (struct roce_route){.ip = ((const struct ip_header *)view->network)->source};
	memcpy(&route->next_hop, view->ethernet + RTE_ETHER_ADDR_LEN, RTE_ETHER_ADDR_LEN);
	return (rte_is_unicast_ether_addr(&route->next_hop) &&
		link_is_host(wire->dev, route->ip)) ||
	       drop(wire, ROCE_COUNT_DROP_IP_HEADER);
}

static __rte_noinline void
take_datagram(struct roce_wire *wire, const struct view *view, const struct roce_packet *packet)
{
	struct roce_mad mad;

	if (packet->opcode != ROCE_DATAGRAM || packet->dest_qp != ROCE_MANAGEMENT_QP) {
		drop(wire, ROCE_COUNT_DROP_OPCODE);
	} else if (packet->qkey != ROCE_MANAGEMENT_QKEY || packet->length != ROCE_MAD_SIZE) {
		drop(wire, ROCE_COUNT_DROP_DATAGRAM);
	} else if (find_way_back(wire, view, &mad.from)) {
		memcpy(mad.bytes, packet->payload, ROCE_MAD_SIZE);
		roce_link_pass(wire, wire->link->mads, &mad, sizeof(mad));
	}
}

static inline bool
port_has_summed(const struct rte_mbuf *frame)
{
	return (frame->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) != RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN;
}

static inline bool
check_ip(struct roce_wire *wire, const struct rte_mbuf *frame, const struct view *view)
{
	const struct ip_header *ip = (const struct ip_header *)view->network;
	uint64_t verdict = frame->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK;
	enum roce_counter reason;

	if (unlikely(verdict == RTE_MBUF_F_RX_IP_CKSUM_BAD))
		return drop(wire, ROCE_COUNT_DROP_CHECKSUM);
	if (unlikely(!roce_ip_check(view->network, view->size, port_has_summed(frame), &reason)))
		return drop(wire, reason);
	/* Only a frame of the device's own may bear its address. */
	if (ip->source == wire->dev->ip && unlikely(!link_owns_frame(wire->link, frame)))
		return drop(wire, ROCE_COUNT_DROP_IP_HEADER);
	return true;
}

/* Of a frame of at least LINK_MIN_FRAME bytes. A wrong guess at its opcode costs only time. */
static inline struct cached_rx_header *
cached_header_for(struct roce_wire *wire, const uint8_t *bytes)
{
	size_t ethernet_size = read_be16(bytes + 2 * RTE_ETHER_ADDR_LEN) == RTE_ETHER_TYPE_VLAN
				       ? LINK_MAX_ETHERNET
				       : RTE_ETHER_HDR_LEN;

	return &wire->rx_header_cache[bytes[ethernet_size +
					    offsetof(struct roce_headers, bth.opcode)] %
				      WIRE_OPCODE_PLACES];
}

static inline struct frame_head
head_of(const uint8_t *ethernet, const uint8_t *ip)
{
	const uint8_t *type = ip - sizeof(rte_be16_t);

	return (struct frame_head){
		*(const frame_words *)ethernet,
		*(const frame_words *)type,
		{((const frame_words *)type)[1], ((const frame_words *)(ip + ICRC_HEAD_SIZE))[-1]},
	};
}

static inline void
set_cached_header(struct roce_wire *wire, const struct rte_mbuf *frame, const struct view *view,
		  const struct roce_packet *packet)
{
	const struct ip_header *ip = (const struct ip_header *)view->network;
	struct cached_rx_header *cached;

	if (frame->nb_segs > 1 || frame->data_len < LINK_MIN_FRAME)
		return;
	cached = cached_header_for(wire, view->ethernet);
	cached->head = head_of(view->ethernet, view->network);
	cached->ip_id = ip->id;
	cached->covered = rte_be_to_cpu_16(ip->length) - ROCE_ICRC_SIZE;
	cached->ethernet_size = view->network - view->ethernet;
	cached->size = frame->data_len;
	cached->vlan_tci = frame->vlan_tci;
	cached->ol_flags = frame->ol_flags;
	cached->pool = frame->pool;
	cached->packet = *packet;
}

static inline bool
is_zero(frame_words words)
{
	return (words[0] | words[1]) == 0;
}

static __rte_always_inline bool
is_sound_twin(const struct cached_rx_header *cached, const struct rte_mbuf *frame)
{
	static const struct {
		rte_be16_t type;
		struct ip_header ip;
	} may_vary = {.ip = {.id = UINT16_MAX, .checksum = UINT16_MAX}};
	const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *), *ip;
	uint32_t head_crc = cached->packet.head_crc;
	frame_words in_ip, elsewhere;
	struct frame_head head;

	if (unlikely(frame->data_len != cached->size) || unlikely(frame->nb_segs > 1) ||
	    unlikely(frame->ol_flags != cached->ol_flags) ||
	    unlikely(frame->vlan_tci != cached->vlan_tci) || unlikely(frame->pool != cached->pool))
		return false;
	ip = bytes + cached->ethernet_size;
	head = head_of(bytes, ip);
	in_ip = head.ip ^ cached->head.ip;
	elsewhere = (head.ethernet ^ cached->head.ethernet) |
		    (head.rest[0] ^ cached->head.rest[0]) | (head.rest[1] ^ cached->head.rest[1]);
	if (!is_zero(in_ip | elsewhere)) {
		const struct ip_header *header = (const struct ip_header *)ip;

		if (!is_zero((in_ip & ~*(const frame_words *)&may_vary) | elsewhere) ||
		    (!port_has_summed(frame) && ip_header_sum(header) != UINT16_MAX))
			return false;
		head_crc = icrc_change_id(head_crc, header->id ^ cached->ip_id);
	}
	return icrc_is_right(head_crc, ip, cached->covered);
}

/* The fast path. Takes up to `most` arrivals that are twins of one cached frame. */
static inline unsigned int
take_twins(struct roce_wire *wire, struct roce_packet *restrict packets, unsigned int most)
{
	struct rte_mbuf *const *frames = &wire->arrivals[wire->examined];
	struct rte_mbuf **held = &wire->held[wire->held_count];
	const struct cached_rx_header *cached;
	const unsigned int left = wire->arrival_count - wire->examined;
	struct roce_opcode_info info;
	size_t n;

	if (unlikely(frames[0]->data_len < LINK_MIN_FRAME))
		return 0;
	cached = cached_header_for(wire, rte_pktmbuf_mtod(frames[0], const uint8_t *));
	info = roce_opcodes[cached->packet.opcode];
	most = RTE_MIN(most, left);
	for (n = 0; n < most; n++) {
		if (n + PREFETCH_AHEAD < left)
			rte_prefetch0(rte_pktmbuf_mtod(frames[n + PREFETCH_AHEAD], void *));
		if (unlikely(!is_sound_twin(cached, frames[n])))
			break;
		packets[n] = cached->packet;
		parse_after_head(
			rte_pktmbuf_mtod_offset(frames[n], const uint8_t *, cached->ethernet_size),
			info, &packets[n]);
		held[n] = frames[n];
	}
	if (n > 0)
		packets[0].twins = n - 1;
	wire->examined += n;
	wire->held_count += n;
	return n;
}

/* Returns whether the packet is for the transport. */
static inline bool
take_roce(struct roce_wire *wire, const struct rte_mbuf *frame, const struct view *view,
	  struct roce_packet *packet)
{
	enum roce_counter reason;

	if (unlikely(!check_ip(wire, frame, view)))
		return false;
	if (unlikely(!roce_udp_parse(view->network, packet, &reason)))
		return drop(wire, reason);
	if (unlikely(packet->opcode == ROCE_DATAGRAM || packet->dest_qp == ROCE_MANAGEMENT_QP)) {
		take_datagram(wire, view, packet);
		return false;
	}
	if (unlikely(packet->dest_qp >> ROCE_QP_INDEX_BITS != wire->index))
		return drop(wire, ROCE_COUNT_DROP_NO_QP);
	set_cached_header(wire, frame, view, packet);
	return true;
}

static __rte_noinline void
take_other(struct roce_wire *wire, const struct rte_mbuf *frame, enum kind kind,
	   const struct view *view)
{
	struct roce_route from;

	if (kind == KIND_ARP || kind == KIND_ANNOUNCEMENT)
		roce_answer_arp(wire, (const struct arp_packet *)view->network);
	else if (kind != KIND_PING)
		drop(wire, kind == KIND_RUNT ? ROCE_COUNT_DROP_TRUNCATED : ROCE_COUNT_DROP_FOREIGN);
	else if (check_ip(wire, frame, view) && find_way_back(wire, view, &from))
		roce_answer_ping(wire, &from, (const struct ip_header *)view->network);
}

/* Returns whether it has filled in the packet, whose bytes may then be in `joined`. */
static __rte_noinline bool
examine(struct roce_wire *wire, struct rte_mbuf *frame, uint8_t *joined, struct roce_packet *packet)
{
	const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);
	uint32_t size = frame->data_len;
	struct slot *slot;
	struct view view;
	enum kind kind;

	if (unlikely(frame->nb_segs > 1)) {
		size = RTE_MIN(frame->pkt_len, (uint32_t)LINK_MAX_FRAME);
		bytes = rte_pktmbuf_read(frame, 0, size, joined);
	}
	kind = likely(bytes != NULL) ? classify(wire, frame, bytes, size, &view) : KIND_RUNT;
	if (likely(kind == KIND_ROCE) && (slot = other_slot(wire, &view)) != NULL) {
		deposit(wire, slot, frame);
		return false;
	}
	wire->held[wire->held_count++] = frame;
	if (likely(kind == KIND_ROCE))
		return take_roce(wire, frame, &view, packet);
	take_other(wire, frame, kind, &view);
	return false;
}

/* The control thread asks the port, which can be slow. Wires only tell it when. */
static void
prompt_state_check(struct roce_wire *wire)
{
	wire->next_state_check_ns = wire->lane->now_ns + STATE_CHECK_NS;
	roce_link_prompt(wire->link);
	roce_sleep_review(wire);
}

static __rte_noinline void
tick(struct roce_wire *wire)
{
	uint64_t now_ns = wire->lane->now_ns;

	roce_reset_yield(wire);
	if (now_ns >= wire->next_state_check_ns)
		prompt_state_check(wire);
	wire->next_tick_ns = RTE_MIN(now_ns + TICK_NS, wire->next_state_check_ns);
	if (wire->link->is_bond)
		roce_wire_kick_port(wire);
}

static void
collect_control_counts(struct roce_wire *wire)
{
	struct roce_dev *dev = wire->dev;

	/* Pairs with roce_control_count(). */
	if (!__atomic_exchange_n(&dev->control_counted, false, __ATOMIC_ACQUIRE))
		return;
	for (unsigned int i = 0; i < ROCE_COUNTER_COUNT; i++)
		wire_count(wire, i,
			   __atomic_exchange_n(&dev->control_counts[i], 0, __ATOMIC_RELAXED));
}

unsigned int
roce_wire_receive(struct roce_wire *wire, struct roce_packet *packets, unsigned int max)
{
	unsigned int count = 0;

	RDMSG_ASSERT(max <= ROCE_BURST && wire->held_count == 0);
	if (unlikely(wire->lane->now_ns >= wire->next_tick_ns))
		tick(wire);
	if (unlikely(compat_ring_has_entries(wire->link->ctrl_tx_ring)))
		roce_wire_send_ctrl(wire);
	if (unlikely(__atomic_load_n(&wire->dev->control_counted, __ATOMIC_RELAXED)))
		collect_control_counts(wire);
	if (wire->examined == wire->arrival_count)
		fetch(wire);
	while (count < max && wire->examined < wire->arrival_count) {
		unsigned int twins = take_twins(wire, &packets[count], max - count);

		count += twins;
		if (twins == 0)
			count += examine(wire, wire->arrivals[wire->examined++],
					 wire->joined[count], &packets[count]);
	}
	return count;
}

void
roce_wire_release(struct roce_wire *wire)
{
	if (wire->held_count == 0)
		return;
	rdmsg_mbufs_free(wire->held, wire->held_count);
	wire->held_count = 0;
}
