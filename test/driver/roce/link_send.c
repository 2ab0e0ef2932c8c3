/* SPDX-License-Identifier: BSD-3-Clause */
/* The frames that a wire sends, and what it does when the port takes none. */
#include "driver/roce/link_rig.h"

CASE(a_payload_is_gathered_from_any_offset)
{
	const struct roce_path path = {{PEER_IP, peer_mac}, .peer_qp_num = 0x123456};
	const char text[] = "abcdefghijklmnopqrstuvwxyz";
	const struct rdmsg_sge list[] = {
		{(uintptr_t)text, 3}, {(uintptr_t)text + 3, 1}, {(uintptr_t)text + 4, 22}};
	struct roce_packet sent = {.opcode = ROCE_WRITE_ONLY, .psn = 0xfffffe, .ack_request = true};
	struct roce_template template;

	rig_open("", 1);
	roce_template_init(&template, rig.dev, &path, QP_OF(0));
	sent.remote_addr = 0x0102030405060708;
	sent.rkey = 0xdeadbeef;
	for (uint32_t offset = 0; offset < 9; offset++) {
		enum roce_counter reason;
		struct roce_packet got = {.payload = (const uint8_t *)text};
		struct frame frame;

		sent.dma_length = sent.length = 2 * offset + 1;
		assert_true(roce_wire_send(rig.lanes[0].wire, &template, &sent, list, offset));
		rig_poll(0);
		frame = take_sent(0);
		assert_memory_equal(frame.to, &peer_mac, sizeof(peer_mac));
		assert_memory_equal(frame.from, &rig.dev->mac, sizeof(peer_mac));
		assert_true(roce_packet_parse(frame.bytes + 14, frame.size - 14, &got, &reason));
		assert_int_equal(got.length, sent.length);
		assert_memory_equal(got.payload, text + offset, sent.length);
		assert_int_equal(got.payload[got.length], 0);
		assert_true(got.dest_qp == 0x123456 && got.psn == sent.psn && got.ack_request);
		assert_true(got.remote_addr == sent.remote_addr && got.rkey == sent.rkey &&
			    got.dma_length == sent.dma_length);
	}
}

static void
compare_run_with_singles(uint32_t length)
{
	const struct roce_path path = {{PEER_IP, peer_mac}, .peer_qp_num = 9};
	const struct frame source = make_roce(ROCE_SEND_ONLY, 0, 256);
	const uint8_t *const payloads[] = {source.bytes, source.bytes + 1, source.bytes + 2};
	struct roce_wire *wire = rig.lanes[0].wire;
	struct roce_template template;
	struct frame run[3];

	roce_template_init(&template, rig.dev, &path, QP_OF(0));
	assert_int_equal(roce_wire_send_alike(wire, &template, ROCE_PSN_MASK, length, payloads, 3),
			 3);
	rig_poll(0);
	for (unsigned int i = 0; i < 3; i++)
		run[i] = take_sent(0);
	for (unsigned int i = 0; i < 3; i++) {
		const struct rdmsg_sge sge = {(uintptr_t)payloads[i], length};
		const struct roce_packet packet = {.opcode = ROCE_SEND_ONLY,
						   .psn = (i - 1) & ROCE_PSN_MASK,
						   .length = length,
						   .ack_request = i == 2};
		struct frame single;

		assert_true(roce_wire_send(wire, &template, &packet, &sge, 0));
		rig_poll(0);
		single = take_sent(0);
		assert_int_equal(run[i].size, single.size);
		assert_int_equal(run[i].ol_flags, single.ol_flags);
		assert_memory_equal(run[i].bytes, single.bytes, single.size);
	}
}

CASE(a_run_of_sends_has_the_bytes_of_single_ones)
{
	for (unsigned int vlan = 0; vlan < 2; vlan++) {
		rig_open(vlan ? "vlan=1" : "", 1);
		for (uint32_t length = 256; length > 0; length--)
			compare_run_with_singles(length);
		rig_close();
	}
}

static struct frame
first_frame_with(const char *keys)
{
	struct frame frame;

	rig_open(keys, 1);
	assert_true(send_to(0, PEER_IP, 9, 0));
	rig_poll(0);
	frame = take_sent(0);
	rig_close();
	return frame;
}

CASE(frames_carry_the_vlan_dscp_and_ecn)
{
	const uint8_t tag[] = {0x81, 0x00, 3 << 5 | 0x0f, 0xfe, 0x08, 0x00, 0x45, 26 << 2 | 2};
	struct frame frame = first_frame_with("");

	assert_int_equal(frame.headers.ip.type_of_service, 2);
	assert_int_equal(frame.size, 60);
	assert_true(frame.bytes[58] == 0 && frame.bytes[59] == 0);
	assert_int_equal(first_frame_with("dscp=46,ecn=off").headers.ip.type_of_service, 46 << 2);
	frame = first_frame_with("vlan=4094,dscp=26");
	assert_memory_equal(frame.bytes + 12, tag, sizeof(tag));
	assert_int_equal(rte_raw_cksum(frame.bytes + 18, 20), 0xffff);
}

CASE(a_diallers_priority_outranks_that_of_its_traffic_class)
{
	const struct roce_path path = {
		{PEER_IP, peer_mac}, .traffic_class = 26 << 2, .priority = 5};
	const struct roce_packet packet = {.opcode = ROCE_SEND_ONLY};
	struct roce_template template;

	rig_open("vlan=7", 1);
	roce_template_init(&template, rig.dev, &path, QP_OF(0));
	assert_true(roce_wire_send(rig.lanes[0].wire, &template, &packet, NULL, 0));
	rig_poll(0);
	assert_int_equal(take_sent(0).bytes[14], 5 << 5);
}

CASE(source_ports_spread_qps_and_keep_each_together)
{
	unsigned int buckets[4] = {0};

	rig_open("", 1);
	for (uint32_t qp = 2; qp < 202; qp++) {
		uint16_t port;

		assert_true(send_to(0, PEER_IP, qp, 0) && send_to(0, PEER_IP, qp, 1));
		rig_poll(0);
		port = take_sent(0).headers.source_port;
		assert_int_equal(take_sent(0).headers.source_port, port);
		assert_true(rte_be_to_cpu_16(port) >= 0xc000);
		buckets[rte_be_to_cpu_16(port) % 4]++;
	}
	for (unsigned int i = 0; i < 4; i++)
		assert_in_range(buckets[i], 25, 75);
}

static uint32_t
send_until_refused(rte_be32_t ip)
{
	uint32_t psn = 0;

	while (send_to(0, ip, QP_OF(0), psn))
		assert_true(++psn < 10000);
	return psn;
}

CASE(a_full_tx_queue_holds_the_sender_back_and_loses_nothing)
{
	uint32_t count;

	rig_open("", 1);
	count = send_until_refused(PEER_IP);
	assert_true(count > RING_PORT_DEPTH && COUNTED(0, TX_QUEUE_FULL) > 0);
	for (uint32_t psn = 0; psn < count; psn++) {
		assert_int_equal(rte_be_to_cpu_32(take_sent(0).headers.bth.psn), psn);
		rig_advance(100 * RDMSG_MILLISECOND);
		rig_poll(0);
	}
	assert_int_equal(rig_drops(), 0);
}

CASE(a_dead_port_does_not_hold_the_sender_for_ever)
{
	const char *const keys[] = {"", "queues=1,frames=100"};

	for (unsigned int i = 0; i < RTE_DIM(keys); i++) {
		rig_open(keys[i], 1);
		send_until_refused(PEER_IP);
		rig_poll(0);
		assert_int_equal(COUNTED(0, TX_POOL_EMPTY) > 0, i == 1);
		rig_advance(RDMSG_SECOND);
		for (uint32_t psn = 0; psn < 1000; psn++)
			assert_true(send_to(0, PEER_IP, 9, psn));
		assert_true(COUNTED(0, DROP_TX_STALLED) > 900);

		rig_poll(0);
		ring_port_empty(&rig.port);
		assert_true(send_to(0, PEER_IP, 9, 77));
		rig_poll(0);
		assert_int_equal(take_sent(0).headers.bth.psn, RTE_BE32(77));
		rig_close();
	}
}

CASE(loopback_holds_back_too_and_never_reaches_the_port)
{
	uint32_t count, psn = 0;

	rig_open("", 1);
	count = send_until_refused(OWN_IP);
	for (unsigned int n; (n = rig_poll(0)) > 0;)
		for (unsigned int i = 0; i < n; i++)
			assert_int_equal(rig.lanes[0].packets[i].psn, psn++);
	assert_int_equal(psn, count);
	assert_int_equal(COUNTED(0, LOOPED), count);
	assert_int_equal(count_sent(0) + rig_drops(), 0);
}
