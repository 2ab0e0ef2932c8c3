/* SPDX-License-Identifier: BSD-3-Clause */
/* ARP, routes, ping, and what passes between wires and the control thread. */
#include <poll.h>

#include "driver/roce/link_rig.h"

#define FAR_IP RTE_BE32(RTE_IPV4(198U, 19, 0, 9))

static struct roce_route route;

static int
route_to(rte_be32_t ip)
{
	return roce_link_route(rig.dev, ip, true, &route);
}

static void
assert_asked(rte_be32_t ip)
{
	struct frame frame;

	rig_poll(0);
	frame = take_sent(0);
	assert_memory_equal(frame.to, "\xff\xff\xff\xff\xff\xff", sizeof(frame.to));
	assert_int_equal(frame.type, RTE_BE16(0x806));
	assert_int_equal(frame.arp.operation, RTE_BE16(1));
	assert_int_equal(frame.arp.sender_ip, OWN_IP);
	assert_int_equal(frame.arp.target_ip, ip);
	assert_int_equal(count_sent(0), 0);
}

static void
hear(struct frame frame)
{
	arrive(0, frame);
	rig_settle();
}

static void
learn(rte_be32_t ip)
{
	assert_int_equal(route_to(ip), -EAGAIN);
	assert_asked(ip);
	hear(make_arp(ARP_REPLY, ip, OWN_IP));
	assert_int_equal(route_to(ip), 0);
	assert_memory_equal(&route.next_hop, &peer_mac, sizeof(peer_mac));
}

static bool
control_is_woken(void)
{
	struct pollfd source = {rig.dev->base.event_fd, POLLIN};

	return poll(&source, 1, 0) == 1;
}

CASE(a_device_announces_itself_and_answers_arp)
{
	struct frame frame;

	assert_int_equal(rig_try_open("roce,ip=198.18.0.1/24"), 0);
	rig_add_wire(0);
	assert_asked(OWN_IP);
	hear(make_arp(ARP_REQUEST, PEER_IP, OWN_IP));
	frame = take_sent(0);
	assert_memory_equal(frame.to, &peer_mac, sizeof(peer_mac));
	assert_int_equal(frame.arp.operation, RTE_BE16(2));
	assert_memory_equal(frame.arp.sender_mac, &rig.dev->mac, sizeof(peer_mac));
	assert_memory_equal(frame.arp.target_mac, &peer_mac, sizeof(peer_mac));
	assert_true(frame.arp.sender_ip == OWN_IP && frame.arp.target_ip == PEER_IP);
	hear(make_arp(ARP_REPLY, PEER_IP, OWN_IP));
	hear(make_arp(ARP_REQUEST, OWN_IP, OWN_IP));
	assert_int_equal(count_sent(0), 0);
}

CASE(a_neighbour_is_refreshed_moved_and_forgotten)
{
	struct frame moved;

	rig_open("", 1);
	assert_int_equal(route_to(PEER_IP), -EAGAIN);
	learn(PEER_IP);
	rig_advance(40 * RDMSG_SECOND);
	assert_int_equal(route_to(PEER_IP), 0);
	assert_asked(PEER_IP);

	moved = make_arp(ARP_REQUEST, PEER_IP, PEER_IP);
	moved.arp.sender_mac[5] = 0x33;
	hear(moved);
	rig_advance(25 * RDMSG_SECOND);
	assert_int_equal(route_to(PEER_IP), 0);
	assert_int_equal(route.next_hop.addr_bytes[5], 0x33);
	rig_advance(40 * RDMSG_SECOND);
	learn(PEER_IP);
}

static void
silence_leads_to_the_new_next_hop(const char *keys, rte_be32_t peer, rte_be32_t next_hop)
{
	struct roce_route way = {peer, peer_mac};
	struct roce_move move;
	struct frame answer;

	rig_open(keys, 2);
	/* A listener has the way from the request, and has never asked. */
	roce_link_reroute(rig.dev, QP_OF(1), &way);
	assert_asked(next_hop);
	answer = make_arp(ARP_REPLY, next_hop, OWN_IP);
	hear(answer);
	rig_advance(RDMSG_SECOND);
	for (unsigned int i = 0; i < 3; i++, rig_advance(20 * RDMSG_MILLISECOND))
		roce_link_reroute(rig.dev, QP_OF(1), &way);
	assert_asked(next_hop);
	assert_false(roce_wire_take_move(rig.lanes[1].wire, &move));

	answer.arp.sender_mac[5] = 0x33;
	hear(answer);
	roce_link_reroute(rig.dev, QP_OF(1), &way);
	assert_true(way.ip == peer && way.next_hop.addr_bytes[5] == 0x33);
	assert_false(roce_wire_take_move(rig.lanes[0].wire, &move));
	assert_true(roce_wire_take_move(rig.lanes[1].wire, &move));
	assert_true(move.qp_num == QP_OF(1) && move.route.ip == peer);
	assert_memory_equal(&move.route.next_hop, &way.next_hop, sizeof(peer_mac));
}

CASE_CALL(a_silent_qp_follows_its_peer_to_another_mac,
	  silence_leads_to_the_new_next_hop("", PEER_IP, PEER_IP))
CASE_CALL(a_silent_qp_follows_its_gateway_to_another_mac,
	  silence_leads_to_the_new_next_hop("gateway=198.18.0.254", FAR_IP, HOST(254)))

CASE(other_subnets_are_reached_through_the_gateway)
{
	rig_open("", 1);
	assert_fails(route_to(FAR_IP), ENETUNREACH, "gateway=");
	assert_fails(route_to(HOST(255)), ENETUNREACH, "one host");
	assert_int_equal(route_to(OWN_IP), 0);
	rig_close();

	rig_open("gateway=198.18.0.254", 1);
	assert_int_equal(route_to(FAR_IP), -EAGAIN);
	assert_asked(HOST(254));
	hear(make_arp(ARP_REPLY, HOST(254), OWN_IP));
	assert_int_equal(route_to(FAR_IP), 0);
	assert_int_equal(route.ip, FAR_IP);
	assert_memory_equal(&route.next_hop, &peer_mac, sizeof(peer_mac));
}

CASE(neither_strangers_nor_dials_evict_a_neighbour_in_use)
{
	assert_int_equal(rig_try_open("roce,ip=198.18.0.1/16"), 0);
	rig_add_wire(0);
	assert_asked(OWN_IP);
	learn(PEER_IP);
	for (uint32_t i = 0; i < 3 * LINK_MAX_NEIGHBOURS; i++)
		hear(make_arp(ARP_REPLY, rte_cpu_to_be_32(RTE_IPV4(198U, 18, 1, 0) + i), OWN_IP));
	assert_int_equal(rig.dev->link->neighbour_count, 1);
	for (uint32_t i = 0; i < 2 * LINK_MAX_NEIGHBOURS; i++) {
		rte_be32_t ip = rte_cpu_to_be_32(RTE_IPV4(198U, 18, 1, 0) + i);

		rig_advance(1);
		assert_int_equal(route_to(ip), -EAGAIN);
		assert_asked(ip);
	}
	assert_int_equal(route_to(PEER_IP), 0);
	learn(HOST(3));
}

CASE(a_ping_is_echoed)
{
	const uint32_t lengths[] = {8, 9, 64, 1480};

	rig_open("mtu=256", 1);
	for (unsigned int i = 0; i < RTE_DIM(lengths); i++) {
		struct frame request = make_ping(lengths[i]), reply;

		hear(request);
		reply = take_sent(0);
		assert_memory_equal(reply.to, &peer_mac, sizeof(peer_mac));
		assert_int_equal(reply.headers.ip.source, OWN_IP);
		assert_int_equal(reply.headers.ip.destination, PEER_IP);
		assert_int_equal(rte_raw_cksum(reply.bytes + 14, 20), 0xffff);
		assert_int_equal(reply.bytes[34], 0);
		assert_int_equal(rte_raw_cksum(reply.bytes + 34, lengths[i]), 0xffff);
		assert_memory_equal(reply.bytes + 38, request.bytes + 38, lengths[i] - 4);
	}
	assert_int_equal(COUNTED(0, PING_REPLIES), RTE_DIM(lengths));
}

CASE(a_datagram_wakes_the_control_thread_until_it_is_taken)
{
	struct roce_mad mad;

	rig_open("", 1);
	assert_false(control_is_woken());
	arrive(0, make_mad());
	arrive(0, make_mad());
	rig_poll(0);
	for (unsigned int i = 0; i < 2; i++) {
		assert_true(control_is_woken());
		assert_true(roce_link_receive_mad(rig.dev, &mad));
	}
	assert_int_equal(mad.from.ip, PEER_IP);
	assert_memory_equal(&mad.from.next_hop, &peer_mac, sizeof(peer_mac));
	assert_int_equal(mad.bytes[255], 255);
	assert_false(roce_link_receive_mad(rig.dev, &mad));
	assert_false(control_is_woken());
}

CASE(a_flood_of_datagrams_is_bounded_and_leaves_room_for_arp)
{
	rig_open("", 1);
	assert_int_equal(route_to(PEER_IP), -EAGAIN);
	for (unsigned int i = 0; i < 3000; i++) {
		arrive(0, make_mad());
		rig_poll(0);
	}
	arrive(0, make_arp(ARP_REPLY, PEER_IP, OWN_IP));
	assert_int_equal(rig_settle() + COUNTED(0, DROP_CONTROL_BUSY), 3000);
	assert_true(COUNTED(0, DROP_CONTROL_BUSY) > 0);
	assert_int_equal(route_to(PEER_IP), 0);
}

CASE(what_is_queued_at_the_close_is_still_sent)
{
	const struct roce_route to = {PEER_IP, peer_mac};
	const uint8_t bytes[ROCE_MAD_SIZE] = {0};

	rig_open("", 1);
	for (unsigned int i = 0; i < 200; i++)
		roce_link_send_mad(rig.dev, &to, bytes);
	rig_close();
	assert_int_equal(count_sent(0), 200);
	assert_int_equal(take_sent(0).headers.bth.opcode, ROCE_DATAGRAM);
}

CASE(the_control_thread_sends_for_itself_once_no_wire_is_left)
{
	const struct roce_route to = {PEER_IP, peer_mac};
	const uint8_t bytes[ROCE_MAD_SIZE] = {0};
	struct rdmsg_dev_event event;

	rig_open("", 1);
	rig_remove_wire(0);
	assert_int_equal(rig.dev->base.ops->next_event(&rig.dev->base, &event), 0);
	roce_link_send_mad(rig.dev, &to, bytes);
	assert_true(control_is_woken());
	assert_int_equal(rig.dev->base.ops->next_event(&rig.dev->base, &event), 0);
	assert_int_equal(take_sent(0).headers.bth.opcode, ROCE_DATAGRAM);
	rig_add_wire(0);
	assert_true(send_to(0, PEER_IP, 9, 0));
	rig_poll(0);
	assert_int_equal(count_sent(0), 1);
}

static void
assert_port_event(enum rdmsg_dev_event_type type)
{
	struct rdmsg_dev *dev = &rig.dev->base;
	struct rdmsg_dev_event event;

	rig_advance(RDMSG_SECOND);
	rig_poll(0);
	assert_true(control_is_woken());
	assert_int_equal(dev->ops->next_event(dev, &event), 1);
	assert_int_equal(event.type, type);
	assert_int_equal(dev->ops->next_event(dev, &event), 0);
	assert_false(control_is_woken());
}

CASE(the_links_state_is_reported)
{
	rig_open("", 1);
	assert_int_equal(rte_eth_dev_set_link_down(rig.port.id), 0);
	assert_port_event(RDMSG_DEV_PORT_DOWN);
	assert_int_equal(rte_eth_dev_set_link_up(rig.port.id), 0);
	assert_port_event(RDMSG_DEV_PORT_UP);
	assert_asked(OWN_IP);
}
