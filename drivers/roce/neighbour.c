/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds the next hop towards a peer. Only this host's own questions add to the table of neighbours,
 * so nothing that arrives can fill it or push an entry out.
 */
#include <errno.h>

#include <rte_ring.h>

#include "link.h"

#define REFRESH_NS (30 * RDMSG_SECOND) /* an answer this old is used, and asked for again */
#define EXPIRY_NS (60 * RDMSG_SECOND)
#define IN_USE_NS (5 * RDMSG_SECOND)
#define ASK_GAP_NS (10 * RDMSG_MILLISECOND) /* many dials to one host share a question */
#define DOUBT_GAP_NS (200 * RDMSG_MILLISECOND) /* and so do its silent connections */

static struct neighbour *
find(struct roce_link *link, rte_be32_t ip)
{
	for (unsigned int i = 0; i < link->neighbour_count; i++)
		if (link->neighbours[i].route.ip == ip)
			return &link->neighbours[i];
	return NULL;
}

static struct neighbour *
find_room(struct roce_link *link, uint64_t now_ns)
{
	struct neighbour *oldest = NULL;

	if (link->neighbour_count < LINK_MAX_NEIGHBOURS)
		return &link->neighbours[link->neighbour_count++];
	for (unsigned int i = 0; i < LINK_MAX_NEIGHBOURS; i++) {
		struct neighbour *entry = &link->neighbours[i];

		if (entry->resolved && now_ns - entry->used_ns < IN_USE_NS)
			continue;
		if (oldest == NULL || entry->used_ns < oldest->used_ns)
			oldest = entry;
	}
	return oldest;
}

static void
ask_for(struct roce_dev *dev, struct neighbour *entry)
{
	entry->next_ask_ns = link_now_ns(dev) + ASK_GAP_NS;
	roce_link_ask(dev, entry->route.ip);
}

static int
resolve(struct roce_dev *dev, rte_be32_t ip, bool ask, struct rte_ether_addr *mac)
{
	struct neighbour *entry = find(dev->link, ip);
	uint64_t now_ns = link_now_ns(dev);

	if (entry == NULL) {
		entry = ask ? find_room(dev->link, now_ns) : NULL;
		if (entry == NULL)
			return -EAGAIN;
		*entry = (struct neighbour){.route.ip = ip};
	}
	entry->used_ns = now_ns;
	if (now_ns - entry->heard_ns >= EXPIRY_NS)
		entry->resolved = false;
	if (entry->resolved)
		ask = now_ns - entry->heard_ns >= REFRESH_NS;
	if (ask && now_ns >= entry->next_ask_ns)
		ask_for(dev, entry);
	*mac = entry->route.next_hop;
	return entry->resolved ? 0 : -EAGAIN;
}

int
roce_link_route(struct roce_dev *dev, rte_be32_t ip, bool ask, struct roce_route *route)
{
	*route = (struct roce_route){.ip = ip, .next_hop = dev->mac};
	if (ip == dev->ip)
		return 0;
	if (!link_is_host(dev, ip))
		return rdmsg_fail(ENETUNREACH,
				  "%s names a network or a group: dial the address of one host.",
				  ip_text(ip).text);
	if (link_is_on_subnet(dev, ip))
		return resolve(dev, ip, ask, &route->next_hop);
	if (dev->gateway == 0)
		return rdmsg_fail(ENETUNREACH,
				  "%s is outside the subnet of ip=%s: name a router with gateway=.",
				  ip_text(ip).text, dev->options->ip);
	return resolve(dev, dev->gateway, ask, &route->next_hop);
}

void
roce_link_reroute(struct roce_dev *dev, uint32_t qp_num, struct roce_route *route)
{
	struct rte_ring *moves = dev->link->slots[qp_num >> ROCE_QP_INDEX_BITS].moves;
	struct roce_move move = {.qp_num = qp_num};
	int rc = roce_link_route(dev, route->ip, true, &move.route);
	struct neighbour *entry =
		find(dev->link, link_is_on_subnet(dev, route->ip) ? route->ip : dev->gateway);

	if (rc != 0 || entry == NULL)
		return;
	if (!rte_is_same_ether_addr(&move.route.next_hop, &route->next_hop)) {
		if (rte_ring_sp_enqueue_elem(moves, &move, sizeof(move)) == 0)
			*route = move.route;
	} else if (link_now_ns(dev) >= entry->next_ask_ns + DOUBT_GAP_NS) {
		ask_for(dev, entry);
	}
}

bool
roce_wire_take_move(struct roce_wire *wire, struct roce_move *move)
{
	return rte_ring_sc_dequeue_elem(wire->slot->moves, move, sizeof(*move)) == 0;
}

static void
report_conflict(struct roce_dev *dev, const struct rte_ether_addr *mac)
{
	char text[RTE_ETHER_ADDR_FMT_SIZE];

	if (dev->link->conflict_reported || rte_is_same_ether_addr(mac, &dev->mac))
		return;
	dev->link->conflict_reported = true;
	rte_ether_format_addr(text, sizeof(text), mac);
	ROCE_LOG(WARNING, "The host at %s also uses %s: give ip= an address that no other has.",
		 text, ip_text(dev->ip).text);
}

void
roce_neighbour_heard(struct roce_dev *dev, const struct roce_route *sender)
{
	struct neighbour *entry = find(dev->link, sender->ip);

	if (sender->ip == dev->ip)
		report_conflict(dev, &sender->next_hop);
	if (entry == NULL)
		return;
	entry->route = *sender;
	entry->resolved = true;
	entry->heard_ns = link_now_ns(dev);
}
