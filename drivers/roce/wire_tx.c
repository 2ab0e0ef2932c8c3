/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds frames, and gives them to the port or loops them back. */
#include <rte_ethdev.h>

#include "dpdk_compat.h"
#include "link.h"

/* A long run of sends goes out in bursts of this many, so that the peer works meanwhile. */
#define FLUSH_AT 32
/* A payload this long gets its ICRC while it is in the nearest cache. */
#define SEAL_AT_ONCE 1024
#define STALL_LIMIT_NS (200 * RDMSG_MILLISECOND)
#define CTRL_PACKETS_PER_POLL 32

#define VLAN_PRIORITY_SHIFT 13
#define FIRST_SOURCE_PORT 0xc000
#define SOURCE_PORT_BITS 14

static unsigned int
write_ethernet(uint8_t *frame, const struct roce_dev *dev, const struct rte_ether_addr *to,
	       uint16_t type, uint8_t priority)
{
	rte_be16_t words[3];
	unsigned int count = 0;

	if (dev->options->vlan != 0) {
		words[count++] = RTE_BE16(RTE_ETHER_TYPE_VLAN);
		words[count++] =
			rte_cpu_to_be_16(priority << VLAN_PRIORITY_SHIFT | dev->options->vlan);
	}
	words[count++] = rte_cpu_to_be_16(type);
	memcpy(frame, to, sizeof(*to));
	memcpy(frame + sizeof(*to), &dev->mac, sizeof(*to));
	memcpy(frame + 2 * sizeof(*to), words, count * sizeof(words[0]));
	return 2 * sizeof(*to) + count * sizeof(words[0]);
}

/* Switches and RSS spread flows by this, and keep each one in order. */
static uint16_t
source_port(uint32_t qp_num, uint32_t peer_qp_num)
{
	uint64_t hash = ((uint64_t)qp_num << 24 | peer_qp_num) * UINT64_C(0x9e3779b97f4a7c15);

	return FIRST_SOURCE_PORT | hash >> (64 - SOURCE_PORT_BITS);
}

void
roce_template_init(struct roce_template *template, const struct roce_dev *dev,
		   const struct roce_path *path, uint32_t qp_num)
{
	static uint64_t serials;
	uint8_t service = path->traffic_class & ~IP_ECN_MASK;
	struct roce_headers headers = {
		.ip.version_and_size = IP_VERSION_AND_SIZE,
		.ip.fragment = RTE_BE16(IP_DONT_FRAGMENT),
		.ip.time_to_live = IP_HOP_LIMIT,
		.ip.protocol = IPPROTO_UDP,
		.ip.source = dev->ip,
		.ip.destination = path->route.ip,
		.source_port = rte_cpu_to_be_16(source_port(qp_num, path->peer_qp_num)),
		.destination_port = RTE_BE16(ROCE_UDP_PORT),
		.bth.pkey = RTE_BE16(ROCE_DEFAULT_PKEY),
		.bth.qp = rte_cpu_to_be_32(path->peer_qp_num & ROCE_QP_MASK),
	};

	if (service == 0)
		service = dev->options->dscp << 2;
	/* Management has no window that a mark could shrink. */
	if (dev->options->ecn && qp_num != ROCE_MANAGEMENT_QP)
		service |= IP_ECN_CAPABLE;
	headers.ip.type_of_service = service;
	*template = (struct roce_template){
		.serial = __atomic_add_fetch(&serials, 1, __ATOMIC_RELAXED),
		.ip_sum = ip_header_sum(&headers.ip),
		.loopback = path->route.ip == dev->ip,
	};
	template->ethernet_size =
		write_ethernet(template->ethernet, dev, &path->route.next_hop, RTE_ETHER_TYPE_IPV4,
			       path->priority != 0 ? path->priority : roce_priority_of(service));
	RTE_BUILD_BUG_ON(sizeof(template->headers) != sizeof(headers));
	memcpy(template->headers, &headers, sizeof(headers));
}

void
roce_template_move(struct roce_template *template, const struct rte_ether_addr *next_hop)
{
	memcpy(template->ethernet, next_hop, sizeof(*next_hop));
}

/* Notes that there was no progress just now, and says whether that has gone on for too long. */
static bool
stall_is_over_limit(struct stall *stall, uint64_t now_ns)
{
	if (!stall->stalled)
		*stall = (struct stall){true, now_ns};
	return now_ns - stall->since_ns >= STALL_LIMIT_NS;
}

static void
backlog_advance(struct roce_wire *wire, struct backlog *backlog, unsigned int taken)
{
	backlog->count -= taken;
	if (likely(taken > 0)) {
		backlog->stall.stalled = false;
		if (unlikely(backlog->count > 0))
			memmove(backlog->frames, backlog->frames + taken,
				backlog->count * sizeof(struct rte_mbuf *));
	} else if (stall_is_over_limit(&backlog->stall, wire->lane->now_ns)) {
		wire_count(wire, ROCE_COUNT_DROP_TX_STALLED, backlog->count);
		rte_pktmbuf_free_bulk(backlog->frames, backlog->count);
		backlog->count = 0;
	}
}

static void
flush_to_port(struct roce_wire *wire)
{
	struct backlog *backlog = &wire->to_port;
	unsigned int taken =
		rte_eth_tx_burst(wire->link->port, wire->queue, backlog->frames, backlog->count);

	wire_count(wire, ROCE_COUNT_TX_FRAMES, taken);
	backlog_advance(wire, backlog, taken);
}

static void
flush_to_self(struct roce_wire *wire)
{
	struct backlog *backlog = &wire->to_self;
	unsigned int taken = 0;

	for (; taken < backlog->count; taken++) {
		struct rte_mbuf *frame = backlog->frames[taken];
		const struct roce_headers *headers =
			rte_pktmbuf_mtod_offset(frame, const struct roce_headers *, frame->l2_len);
		struct slot *slot = link_slot_of(wire->link, headers);

		/* What no wire is there for, this one answers or counts. */
		if (slot == NULL)
			slot = wire->slot;
		if (rte_ring_mp_enqueue(slot->inbox, frame) != 0)
			break;
		slot_wake(wire->link, slot);
	}
	wire_count(wire, ROCE_COUNT_LOOPED, taken);
	backlog_advance(wire, backlog, taken);
}

static inline void
write_icrc(uint32_t head_crc, uint8_t *ip, size_t size)
{
	rte_le32_t icrc = rte_cpu_to_le_32(icrc_after_head(head_crc, ip, size));

	memcpy(ip + size, &icrc, sizeof(icrc));
}

/* Put off until the frames' bytes have settled: see icrc.h. */
static void
seal(struct roce_wire *wire)
{
	for (unsigned int i = 0; i < wire->unsealed_count; i++)
		write_icrc(wire->unsealed[i].head_crc, wire->unsealed[i].ip,
			   wire->unsealed[i].size);
	wire->unsealed_count = 0;
}

void
roce_wire_flush(struct roce_wire *wire)
{
	if (wire->unsealed_count > 0)
		seal(wire);
	if (wire->to_port.count > 0 && wire_may_use_port(wire))
		flush_to_port(wire);
	wire_end_turn(wire);
	if (wire->to_self.count > 0)
		flush_to_self(wire);
}

void
roce_wire_kick_port(struct roce_wire *wire)
{
	if (wire_may_use_port(wire))
		rte_eth_tx_burst(wire->link->port, wire->queue, wire->to_port.frames, 0);
	wire_end_turn(wire);
}

static __rte_noinline bool
make_room(struct roce_wire *wire, const struct backlog *backlog)
{
	if (backlog->count == ROCE_BURST)
		roce_wire_flush(wire);
	if (backlog->count == ROCE_BURST) {
		wire_count(wire, ROCE_COUNT_TX_QUEUE_FULL, 1);
		return false;
	}
	if (wire->spare_count == 0 && !roce_pools_refill(wire)) {
		wire_count(wire, ROCE_COUNT_TX_POOL_EMPTY, 1);
		return false;
	}
	wire->pool_stall.stalled = false;
	return true;
}

static inline bool
has_room(struct roce_wire *wire, const struct backlog *backlog)
{
	return likely(backlog->count < ROCE_BURST && wire->spare_count > 0) ||
	       make_room(wire, backlog);
}

/* Needs room. A short frame is padded with zeros, so that no old bytes leave the host. */
static inline struct rte_mbuf *
add_frame(struct roce_wire *wire, struct backlog *backlog, uint32_t size)
{
	struct rte_mbuf *frame = wire->spare[--wire->spare_count];

	if (unlikely(size < LINK_MIN_FRAME)) {
		size = LINK_MIN_FRAME;
		memset(rte_pktmbuf_mtod(frame, void *), 0, LINK_MIN_FRAME);
	}
	frame->data_len = size;
	frame->pkt_len = size;
	backlog->frames[backlog->count++] = frame;
	return frame;
}

void *
roce_wire_append(struct roce_wire *wire, const struct rte_ether_addr *to, uint16_t type,
		 uint32_t size)
{
	uint8_t ethernet[LINK_MAX_ETHERNET];
	unsigned int ethernet_size = write_ethernet(ethernet, wire->dev, to, type, 0);
	struct rte_mbuf *frame;
	uint8_t *bytes;

	if (!has_room(wire, &wire->to_port)) {
		wire_count(wire, ROCE_COUNT_DROP_NO_FRAME, 1);
		return NULL;
	}
	frame = add_frame(wire, &wire->to_port, ethernet_size + size);
	bytes = rte_pktmbuf_mtod(frame, uint8_t *);
	memcpy(bytes, ethernet, ethernet_size);
	return bytes + ethernet_size;
}

static inline void
write_extension(void *extension, struct roce_opcode_info info, const struct roce_packet *packet)
{
	if (info.traits & ROCE_HAS_AETH)
		*(struct roce_aeth *)extension = (struct roce_aeth){rte_cpu_to_be_32(
			(uint32_t)packet->syndrome << 24 | (packet->msn & ROCE_PSN_MASK))};
	else if (info.traits & ROCE_HAS_RETH)
		*(struct roce_reth *)extension = (struct roce_reth){
			rte_cpu_to_be_64(packet->remote_addr), rte_cpu_to_be_32(packet->rkey),
			rte_cpu_to_be_32(packet->dma_length)};
	else if (info.traits & ROCE_HAS_DETH)
		*(struct roce_deth *)extension = (struct roce_deth){
			rte_cpu_to_be_32(packet->qkey), rte_cpu_to_be_32(packet->source_qp)};
	else
		memset(extension, 0, info.extension_size);
}

static inline void
gather(uint8_t *to, uint32_t length, const struct rdmsg_sge *list, uint32_t offset)
{
	if (likely(offset + length <= list->length)) {
		memcpy(to, (const uint8_t *)(uintptr_t)list->addr + offset, length);
		return;
	}
	while (offset >= list->length)
		offset -= list++->length;
	for (; length > 0; list++, offset = 0) {
		uint32_t part = RTE_MIN(length, list->length - offset);

		memcpy(to, (const uint8_t *)(uintptr_t)list->addr + offset, part);
		to += part;
		length -= part;
	}
}

/* Frames that never come back to the pool are a dead link too. */
static bool
gives_up(struct roce_wire *wire, const struct backlog *backlog)
{
	if (backlog->count == ROCE_BURST ||
	    !stall_is_over_limit(&wire->pool_stall, wire->lane->now_ns))
		return false;
	wire_count(wire, ROCE_COUNT_DROP_TX_STALLED, 1);
	roce_pools_report_empty(wire->link);
	return true;
}

static __rte_noinline void
cut_cached_header(struct cached_tx_header *cached, const struct roce_template *template,
		  const struct roce_packet *packet, uint32_t covered)
{
	const rte_be16_t ip_length = rte_cpu_to_be_16(covered + ROCE_ICRC_SIZE);
	struct roce_headers *headers = &cached->headers;

	memcpy(headers, template->headers, sizeof(*headers));
	headers->ip.length = ip_length;
	headers->ip.checksum = ~sum_fold(template->ip_sum + ip_length);
	headers->udp_length = rte_cpu_to_be_16(covered + ROCE_ICRC_SIZE - sizeof(headers->ip));
	headers->bth.opcode = packet->opcode;
	if (packet->opcode == ROCE_CNP)
		headers->bth.qp |= RTE_BE32(ROCE_BTH_BECN);
	else
		headers->bth.flags = ROCE_BTH_MIGRATED | (-packet->length & 3)
								 << ROCE_BTH_PAD_SHIFT;
	cached->template_serial = template->serial;
	cached->length = packet->length;
	cached->head_crc = icrc_of_head((const uint8_t *)headers);
}

static inline const struct cached_tx_header *
cached_header_for(struct roce_wire *wire, const struct roce_template *template,
		  const struct roce_packet *packet, uint32_t covered)
{
	struct cached_tx_header *cached =
		&wire->tx_header_cache[packet->opcode % WIRE_OPCODE_PLACES];

	if (unlikely(cached->template_serial != template->serial ||
		     cached->length != packet->length ||
		     cached->headers.bth.opcode != packet->opcode))
		cut_cached_header(cached, template, packet, covered);
	return cached;
}

/* Up to the PSN. They have their IP checksum, so an offload would gain nothing. */
static inline struct roce_headers *
write_headers(const struct roce_template *template, const struct cached_tx_header *cached,
	      struct rte_mbuf *frame)
{
	uint8_t *bytes = rte_pktmbuf_mtod(frame, uint8_t *);
	struct roce_headers *headers = (struct roce_headers *)(bytes + template->ethernet_size);

	/* Without a VLAN tag this is too long, and the IP header covers the excess. */
	memcpy(bytes, template->ethernet, sizeof(template->ethernet));
	*headers = cached->headers;
	return headers;
}

static inline void
set_psn(struct roce_headers *headers, uint32_t psn, bool ack_request)
{
	headers->bth.psn =
		rte_cpu_to_be_32((psn & ROCE_PSN_MASK) | (ack_request ? ROCE_BTH_ACK_REQUEST : 0));
}

static __rte_always_inline bool
send_as(struct roce_opcode_info info, struct roce_wire *wire, const struct roce_template *template,
	const struct roce_packet *packet, const struct rdmsg_sge *list, uint32_t offset)
{
	struct backlog *backlog = template->loopback ? &wire->to_self : &wire->to_port;
	const struct cached_tx_header *cached;
	const uint32_t length = packet->length, ethernet_size = template->ethernet_size;
	const uint32_t covered =
		sizeof(struct roce_headers) + info.extension_size + RTE_ALIGN_CEIL(length, 4);
	struct roce_headers *headers;
	struct rte_mbuf *frame;
	uint8_t *ip;

	RDMSG_ASSERT(length <= wire->dev->mtu);
	if (unlikely(!has_room(wire, backlog)))
		return gives_up(wire, backlog);
	cached = cached_header_for(wire, template, packet, covered);
	frame = add_frame(wire, backlog, ethernet_size + covered + ROCE_ICRC_SIZE);
	frame->tx_offload = rte_mbuf_tx_offload(ethernet_size, sizeof(headers->ip), 0, 0, 0, 0, 0);
	headers = write_headers(template, cached, frame);
	ip = (uint8_t *)headers;
	wire->unsealed[wire->unsealed_count++] = (struct unsealed){ip, covered, cached->head_crc};
	set_psn(headers, packet->psn, packet->ack_request);
	if (info.extension_size > 0)
		write_extension(headers + 1, info, packet);
	if (length > 0) {
		memset(ip + covered - 4, 0, 4);
		gather(ip + sizeof(*headers) + info.extension_size, length, list, offset);
	}
	if (length >= SEAL_AT_ONCE)
		seal(wire);
	if (backlog->count == FLUSH_AT)
		roce_wire_flush(wire);
	return true;
}

bool
roce_wire_send(struct roce_wire *wire, const struct roce_template *template,
	       const struct roce_packet *packet, const struct rdmsg_sge *list, uint32_t offset)
{
	/* Short messages come at the highest rate, and have no extension header. */
	if (packet->opcode == ROCE_SEND_ONLY)
		return send_as((struct roce_opcode_info){0}, wire, template, packet, list, offset);
	return send_as(roce_opcodes[packet->opcode], wire, template, packet, list, offset);
}

/* From data_off to the hash: with tx_offload, all that tells a frame from a free mbuf. */
static inline frame_words *
mbuf_fields(struct rte_mbuf *frame)
{
	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, data_off) + 2 * sizeof(frame_words) !=
			 offsetof(struct rte_mbuf, hash) + sizeof(frame->hash.rss));
	return RTE_PTR_ADD(frame, offsetof(struct rte_mbuf, data_off));
}

/* Stores are what this costs, so the first frame is prepared and the rest get wide copies of it. */
unsigned int
roce_wire_send_alike(struct roce_wire *wire, const struct roce_template *template, uint32_t psn,
		     uint32_t length, const uint8_t *const *payloads, unsigned int n)
{
	const struct roce_packet packet = {.opcode = ROCE_SEND_ONLY, .length = length};
	const size_t covered = sizeof(struct roce_headers) + RTE_ALIGN_CEIL(length, 4);
	const size_t ethernet_size = template->ethernet_size;
	const uint32_t size = ethernet_size + covered + ROCE_ICRC_SIZE;
	const uint64_t offload =
		rte_mbuf_tx_offload(ethernet_size, sizeof(struct ip_header), 0, 0, 0, 0, 0);
	struct backlog *backlog = template->loopback ? &wire->to_self : &wire->to_port;
	const struct cached_tx_header *cached = cached_header_for(wire, template, &packet, covered);
	struct rte_mbuf **frames = &backlog->frames[backlog->count];
	uint8_t *ips[ROCE_BURST];
	frame_words fields[2], start[4];

	n = RTE_MIN(n, ROCE_BURST - backlog->count);
	if (size < LINK_MIN_FRAME || n == 0 ||
	    rte_mempool_get_bulk(wire->pool, (void **)frames, n) != 0)
		return 0;
	wire->pool_stall.stalled = false;
	rte_pktmbuf_reset(frames[0]);
	frames[0]->pkt_len = frames[0]->data_len = size;
	write_headers(template, cached, frames[0]);
	memcpy(fields, mbuf_fields(frames[0]), sizeof(fields));
	memcpy(start, rte_pktmbuf_mtod(frames[0], void *), sizeof(start));
	for (size_t i = 0; i < n; i++) {
		struct rte_mbuf *frame = frames[i];
		uint8_t *bytes = RTE_PTR_ADD(frame->buf_addr, RTE_PKTMBUF_HEADROOM);
		uint8_t *ip = ips[i] = bytes + ethernet_size;

		memcpy(mbuf_fields(frame), fields, sizeof(fields));
		frame->tx_offload = offload;
		memcpy(bytes, start, sizeof(start));
		memset(ip + covered - 4, 0, 4);
		set_psn((struct roce_headers *)ip, psn + i, i == n - 1);
		memcpy(ip + sizeof(struct roce_headers), payloads[i], length);
	}
	for (size_t i = 0; i < n; i++)
		write_icrc(cached->head_crc, ips[i], covered);
	backlog->count += n;
	if (backlog->count >= FLUSH_AT)
		roce_wire_flush(wire);
	return n;
}

static void
send_mad(struct roce_wire *wire, const struct ctrl_packet *ctrl)
{
	const struct roce_path path = {.route = ctrl->to, .peer_qp_num = ROCE_MANAGEMENT_QP};
	const struct rdmsg_sge sge = {(uintptr_t)ctrl->mad, sizeof(ctrl->mad)};
	const struct roce_packet packet = {
		.opcode = ROCE_DATAGRAM,
		.length = sge.length,
		.qkey = ROCE_MANAGEMENT_QKEY,
		.source_qp = ROCE_MANAGEMENT_QP,
	};
	struct roce_template template;

	roce_template_init(&template, wire->dev, &path, ROCE_MANAGEMENT_QP);
	roce_wire_send(wire, &template, &packet, &sge, 0);
}

void
roce_wire_send_ctrl(struct roce_wire *wire)
{
	struct rte_ring *ctrl_tx_ring = wire->link->ctrl_tx_ring;
	struct ctrl_packet ctrl;

	for (unsigned int i = 0; i < CTRL_PACKETS_PER_POLL && compat_ring_has_entries(ctrl_tx_ring);
	     i++) {
		if (!has_room(wire, &wire->to_port) || !has_room(wire, &wire->to_self) ||
		    rte_ring_mc_dequeue_elem(ctrl_tx_ring, &ctrl, sizeof(ctrl)) != 0)
			return;
		if (ctrl.is_arp)
			roce_send_arp(wire, ARP_REQUEST, &ctrl.to);
		else
			send_mad(wire, &ctrl);
	}
}
