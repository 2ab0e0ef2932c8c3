/* SPDX-License-Identifier: BSD-3-Clause */
/* What a wire makes of each frame that arrives. */
#include "driver/roce/link_rig.h"

static struct frame
good(void)
{
	return make_roce(ROCE_SEND_ONLY, QP_OF(0), 61);
}

static void
assert_delivered(uint32_t length)
{
	const struct roce_packet *packet = &rig.lanes[0].packets[0];

	assert_int_equal(rig_poll(0), 1);
	assert_int_equal(packet->source_ip, PEER_IP);
	assert_int_equal(packet->length, length);
	for (uint32_t i = 0; i < length; i++)
		assert_int_equal(packet->payload[i], i & 0xff);
}

/* Spoils `f`, and expects that one counter, and no other drop, to rise. */
#define DROPPED(reason, start, change) \
	do { \
		uint64_t before = COUNTED(0, DROP_##reason), all = rig_drops(); \
		struct frame f = (start); \
		change; \
		arrive(0, f); \
		assert_int_equal(rig_settle(), 0); \
		assert_int_equal(COUNTED(0, DROP_##reason), before + 1); \
		assert_int_equal(rig_drops(), all + 1); \
		assert_int_equal(count_sent(0), 0); \
	} while (0)
#define SEALED(change) (change, seal(&f))

CASE(frames_of_others_are_dropped)
{
	rig_open("", 1);
	DROPPED(FOREIGN, good(), f.to[5]++);
	DROPPED(FOREIGN, good(), f.type = RTE_BE16(RTE_ETHER_TYPE_IPV6));
	DROPPED(FOREIGN, good(), f = with_vlan(f, 7));
	DROPPED(FOREIGN, good(), SEALED(f.headers.ip.destination = HOST(3)));
	DROPPED(FOREIGN, good(), SEALED(f.headers.ip.protocol = IPPROTO_TCP));
	DROPPED(FOREIGN, good(), SEALED(f.headers.destination_port = RTE_BE16(53)));
	DROPPED(FOREIGN, make_arp(ARP_REQUEST, PEER_IP, HOST(3)), (void)0);
	DROPPED(NO_QP, make_roce(ROCE_SEND_ONLY, QP_OF(1), 0), (void)0);
	DROPPED(NO_QP, make_roce(ROCE_SEND_ONLY, QP_OF(127), 0), (void)0);
}

CASE(bad_ip_is_dropped_by_reason)
{
	rig_open("", 1);
	for (uint32_t size = 0; size < good().size; size++)
		DROPPED(TRUNCATED, good(), f.size = size);
	DROPPED(IP_HEADER, good(), SEALED(f.headers.ip.version_and_size = 0x65));
	DROPPED(IP_HEADER, good(), SEALED(f.headers.ip.source = 0));
	DROPPED(IP_HEADER, good(), SEALED(f.headers.ip.source = RTE_BE32(0xe0000001)));
	DROPPED(IP_HEADER, good(), SEALED(f.headers.ip.source = OWN_IP));
	DROPPED(CHECKSUM, good(), f.headers.ip.checksum++);
	DROPPED(CHECKSUM, good(), f.ol_flags = RTE_MBUF_F_RX_IP_CKSUM_BAD);
	DROPPED(FRAGMENT, good(), SEALED(f.headers.ip.fragment = RTE_BE16(0x2000)));
	DROPPED(TRUNCATED, good(), SEALED(f.headers.ip.length = RTE_BE16(8)));
	DROPPED(LENGTH, good(), SEALED(f.headers.udp_length = RTE_BE16(8)));
}

CASE(bad_roce_is_dropped_by_reason)
{
	rig_open("", 1);
	DROPPED(ICRC, good(), f.bytes[70] ^= 1);
	DROPPED(ICRC, good(), f.headers.bth.psn++);
	DROPPED(VERSION, good(), SEALED(f.headers.bth.flags |= 1));
	DROPPED(PKEY, good(), SEALED(f.headers.bth.pkey = RTE_BE16(0x8001)));
	DROPPED(OPCODE, good(), SEALED(f.headers.bth.opcode = 0x24));
	DROPPED(OPCODE, make_roce(ROCE_SEND_ONLY, 1, 0), (void)0);
	DROPPED(LENGTH, make_roce(ROCE_ACKNOWLEDGE, QP_OF(0), 4), (void)0);
	DROPPED(LENGTH, make_roce(ROCE_SEND_ONLY, QP_OF(0), ROCE_MAX_MTU + 1), (void)0);
	DROPPED(TRUNCATED, make_roce(ROCE_SEND_ONLY, QP_OF(0), 0),
		SEALED(f.headers.bth.flags = 0x30));
	DROPPED(TRUNCATED, make_roce(ROCE_SEND_ONLY, QP_OF(0), 12),
		SEALED(f.headers.bth.opcode = ROCE_WRITE_ONLY));
}

/* Hands in a sound frame, which fills the header cache, and then says whether the other gets
 * through. */
static bool
passes_after(struct frame sound, struct frame other)
{
	arrive(0, sound);
	assert_delivered(61);
	arrive(0, other);
	return rig_poll(0) == 1;
}

/* The source's Ethernet address, UDP's checksum and the congestion bits. */
static bool
is_unchecked(size_t offset)
{
	size_t in_ip = offset - RTE_ETHER_HDR_LEN;

	return offset / RTE_ETHER_ADDR_LEN == 1 ||
	       in_ip / 2 == offsetof(struct roce_headers, udp_checksum) / 2 ||
	       in_ip == offsetof(struct roce_headers, bth.qp);
}

CASE(a_frame_like_the_last_is_checked_as_strictly)
{
	struct frame vouched, other;

	rig_open("", 1);
	for (uint32_t i = 0; i < good().size; i++) {
		other = good();
		other.bytes[i] ^= 2;
		assert_int_equal(passes_after(good(), other), is_unchecked(i));
	}
	other = good();
	other.size--;
	assert_false(passes_after(good(), other));
	other = good();
	other.headers.ip.checksum = 0;
	vouched = other;
	vouched.ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	assert_false(passes_after(vouched, other));
}

static struct frame
with_id(uint16_t id)
{
	struct frame frame = good();

	frame.headers.ip.id = rte_cpu_to_be_16(id);
	frame.headers.bth.psn = rte_cpu_to_be_32(id);
	seal(&frame);
	return frame;
}

/* Only the fast path reports twins. */
CASE(a_peer_that_varies_the_ip_id_takes_the_fast_path)
{
	const struct roce_packet *packets = rig.lanes[0].packets;

	for (uint16_t vlan = 0; vlan < 2; vlan++) {
		rig_open(vlan ? "vlan=1" : "", 1);
		arrive(0, vlan ? with_vlan(with_id(0x1234), vlan) : with_id(0x1234));
		assert_delivered(61);
		/* Each byte of the id takes every value. */
		for (uint32_t id = 0; id <= UINT16_MAX;) {
			for (unsigned int i = 0; i < 32; i++, id += 0x101)
				arrive(0, vlan ? with_vlan(with_id(id), vlan) : with_id(id));
			assert_int_equal(rig_poll(0), 32);
			assert_int_equal(packets[0].twins, 31);
			assert_int_equal(packets[31].psn, id - 0x101);
			assert_int_equal(packets[31].payload[60], 60);
		}
		assert_int_equal(rig_drops(), 0);
		rig_close();
	}
}

/* Hands it in amid frames on the fast path, and says whether it gets through. They must. */
static bool
passes_amid_twins(struct frame frame)
{
	unsigned int count;

	arrive(0, with_id(1));
	assert_delivered(61);
	arrive(0, with_id(2));
	arrive(0, with_id(3));
	arrive(0, frame);
	arrive(0, with_id(5));
	count = rig_poll(0);
	assert_in_range(count, 3, 4);
	assert_int_equal(rig.lanes[0].packets[0].twins, 1);
	assert_int_equal(rig.lanes[0].packets[count - 1].psn, 5);
	return count == 4;
}

CASE(a_frame_with_another_ip_id_is_checked_as_strictly)
{
	struct frame frame;

	rig_open("", 1);
	frame = with_id(4);
	frame.headers.ip.checksum = with_id(1).headers.ip.checksum;
	assert_false(passes_amid_twins(frame));
	assert_int_equal(COUNTED(0, DROP_CHECKSUM), 1);
	/* Its ICRC is right for the id of the cached frame. */
	frame = with_id(1);
	frame.headers.ip.id = RTE_BE16(4);
	seal_ip(&frame);
	assert_false(passes_amid_twins(frame));
	assert_int_equal(COUNTED(0, DROP_ICRC), 1);
	assert_int_equal(rig_drops(), 2);

	for (uint32_t i = 0; i < good().size; i++) {
		size_t in_ip = i - RTE_ETHER_HDR_LEN;

		frame = with_id(4);
		frame.bytes[i] ^= 2;
		assert_int_equal(passes_amid_twins(frame), is_unchecked(i));
		/* With a checksum to match, only what a router may change gets through as well. */
		if (in_ip >= sizeof(struct ip_header) ||
		    in_ip / 2 == offsetof(struct ip_header, checksum) / 2)
			continue;
		seal_ip(&frame);
		assert_int_equal(passes_amid_twins(frame),
				 in_ip == offsetof(struct ip_header, type_of_service) ||
					 in_ip == offsetof(struct ip_header, time_to_live));
	}
}

CASE(the_icrc_is_isals_at_every_length)
{
	uint8_t bytes[1024];

	for (size_t size = sizeof(struct roce_headers); size <= sizeof(bytes); size += 4) {
		uint32_t head_crc = test_clock_random(NULL);

		for (size_t i = 0; i < size; i++)
			bytes[i] = test_clock_random(NULL);
		assert_int_equal(
			icrc_after_head(head_crc, bytes, size),
			crc32_gzip_refl(head_crc, bytes + ICRC_HEAD_SIZE, size - ICRC_HEAD_SIZE));
	}
}

CASE(bad_datagrams_arp_and_pings_are_dropped_by_reason)
{
	rig_open("", 1);
	DROPPED(OPCODE, make_mad(), SEALED(f.headers.bth.qp = RTE_BE32(5)));
	DROPPED(DATAGRAM, make_mad(), SEALED(f.bytes[54]++));
	DROPPED(DATAGRAM, make_mad(), SEALED(f.headers.bth.flags = 0x10));
	DROPPED(IP_HEADER, make_mad(), f.from[0] = 1);
	DROPPED(TRUNCATED, make_arp(ARP_REQUEST, PEER_IP, OWN_IP), f.size--);
	DROPPED(ARP, make_arp(3, PEER_IP, OWN_IP), (void)0);
	DROPPED(ARP, make_arp(ARP_REQUEST, PEER_IP, OWN_IP), f.arp.hardware_size = 8);
	DROPPED(ARP, make_arp(ARP_REQUEST, PEER_IP, OWN_IP), f.arp.sender_mac[0] = 1);
	DROPPED(CHECKSUM, make_ping(64), f.bytes[60]++);
	DROPPED(LENGTH, make_ping(3000), (void)0);
	DROPPED(IP_HEADER, make_ping(64), (f.headers.ip.source = HOST(255), seal_ip(&f)));
}

CASE(padding_pieces_and_a_routers_changes_do_no_harm)
{
	struct frame frame;

	rig_open("", 1);
	frame = make_roce(ROCE_SEND_ONLY, QP_OF(0), 0);
	frame.size = 64;
	arrive(0, frame);
	assert_delivered(0);
	assert_false(rig.lanes[0].packets[0].congested);

	frame = make_roce(ROCE_SEND_ONLY, QP_OF(0), ROCE_MAX_MTU);
	frame.headers.ip.time_to_live--;
	frame.headers.ip.type_of_service = 0x63;
	frame.headers.udp_checksum = 0x1234;
	seal_ip(&frame);
	for (uint32_t piece = 7; piece < 2048; piece *= 5) {
		assert_int_equal(rte_ring_enqueue(rig.port.rx[0], make_mbuf(&frame, piece)), 0);
		assert_delivered(ROCE_MAX_MTU);
		assert_true(rig.lanes[0].packets[0].congested);
	}
	assert_int_equal(rig_drops(), 0);
}

CASE(a_checksum_that_the_port_vouches_for_is_not_summed)
{
	struct frame frame;

	rig_open("", 1);
	frame = good();
	frame.headers.ip.checksum = 0;
	frame.ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	arrive(0, frame);
	assert_delivered(61);
}

CASE(only_its_own_vlan_arrives_tagged_or_stripped)
{
	struct frame stripped;

	rig_open("vlan=7", 1);
	arrive(0, with_vlan(good(), 0xa007));
	assert_delivered(61);
	stripped = good();
	stripped.ol_flags = RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
	stripped.vlan_tci = 7;
	arrive(0, stripped);
	assert_delivered(61);
	DROPPED(FOREIGN, stripped, f.vlan_tci = 8);
	DROPPED(FOREIGN, with_vlan(good(), 8), (void)0);
	DROPPED(FOREIGN, good(), (void)0);
}

CASE(a_short_receive_keeps_the_rest_in_order)
{
	struct rig_lane *lane = &rig.lanes[0];

	rig_open("", 1);
	for (uint32_t i = 0; i < 100; i++)
		arrive(0, make_roce(ROCE_SEND_ONLY, QP_OF(0), i));
	for (uint32_t i = 0; i < 100; i++) {
		assert_int_equal(roce_wire_receive(lane->wire, lane->packets, 1), 1);
		assert_int_equal(lane->packets[0].length, i);
		roce_wire_release(lane->wire);
	}
	assert_int_equal(roce_wire_receive(lane->wire, lane->packets, 1), 0);
}
