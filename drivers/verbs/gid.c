/* SPDX-License-Identifier: BSD-3-Clause */
/* Searches a device's GIDs. The tables are read each time, since they change. */
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <string.h>

#include "gid.h"

#define IPV4_LINK_LOCAL_PREFIX 0xa9fe

struct search {
	const struct verbs_dev *dev;
	const struct verbs_gid_wish *wish;
	struct ifaddrs *interfaces; /* NULL without siblings */
	unsigned int perfect; /* a fit that ends the search */
	struct verbs_gid *best;
};

static struct in6_addr
as_gid(const struct sockaddr *address)
{
	struct in6_addr gid = {0};

	if (address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)address)->sin6_addr;
	gid.s6_addr16[5] = UINT16_MAX;
	gid.s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
	return gid;
}

struct verbs_gid_wish
verbs_gid_wish_for(const struct sockaddr_storage *address)
{
	struct in6_addr gid = as_gid((const struct sockaddr *)address);
	struct verbs_gid_wish wish = {.exact = gid, .near = gid, IN6_IS_ADDR_V4MAPPED(&gid)};

	if (address->ss_family == AF_INET6)
		wish.zone = ((const struct sockaddr_in6 *)address)->sin6_scope_id;
	return wish;
}

void
verbs_gid_address(const struct ibv_gid_entry *entry, struct sockaddr_storage *address)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)address;
	struct sockaddr_in *v4 = (struct sockaddr_in *)address;
	struct in6_addr gid;

	memcpy(&gid, &entry->gid, sizeof(gid));
	memset(address, 0, sizeof(*address));
	if (IN6_IS_ADDR_V4MAPPED(&gid)) {
		v4->sin_family = AF_INET;
		v4->sin_addr.s_addr = gid.s6_addr32[3];
	} else {
		v6->sin6_family = AF_INET6;
		v6->sin6_addr = gid;
		v6->sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&gid) ? entry->ndev_ifindex : 0;
	}
}

static bool
is_link_local(const struct in6_addr *gid)
{
	if (IN6_IS_ADDR_V4MAPPED(gid))
		return ntohs(gid->s6_addr16[6]) == IPV4_LINK_LOCAL_PREFIX;
	return IN6_IS_ADDR_LINKLOCAL(gid);
}

static unsigned int
common_bits(const struct in6_addr *a, const struct in6_addr *b)
{
	for (unsigned int i = 0; i < RTE_DIM(a->s6_addr32); i++)
		if (a->s6_addr32[i] != b->s6_addr32[i])
			return 32 * i + __builtin_clz(ntohl(a->s6_addr32[i] ^ b->s6_addr32[i]));
	return sizeof(*a) * CHAR_BIT;
}

static bool
shares_subnet(const struct ifaddrs *at, const struct in6_addr *gid, const struct in6_addr *other)
{
	for (; at != NULL; at = at->ifa_next) {
		struct in6_addr address, mask;
		uint32_t differing = 0;

		/* Only IP addresses have a mask. */
		if (at->ifa_addr == NULL || at->ifa_netmask == NULL)
			continue;
		address = as_gid(at->ifa_addr);
		mask = as_gid(at->ifa_netmask);
		for (unsigned int i = 0; i < RTE_DIM(mask.s6_addr32); i++)
			differing |= (gid->s6_addr32[i] ^ other->s6_addr32[i]) & mask.s6_addr32[i];
		if (differing == 0 && IN6_ARE_ADDR_EQUAL(&address, gid))
			return true;
	}
	return false;
}

/* Rates a GID, with 0 for an unusable one. A GID that is `given` is always usable. */
static unsigned int
rate_gid(const struct search *search, const struct ibv_gid_entry *entry, bool given)
{
	const struct verbs_gid_wish *wish = search->wish;
	unsigned int fit = VERBS_FIT_USABLE;
	struct in6_addr gid;

	memcpy(&gid, &entry->gid, sizeof(gid));
	if (!given &&
	    (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || IN6_IS_ADDR_V4MAPPED(&gid) != wish->ipv4))
		return 0;
	/* The VLANs of a port share its link-local address. */
	if (IN6_ARE_ADDR_EQUAL(&gid, &wish->exact) &&
	    (wish->zone == 0 || wish->zone == entry->ndev_ifindex))
		fit += VERBS_FIT_EXACT;
	else if (!given && is_link_local(&gid))
		return 0;
	if (shares_subnet(search->interfaces, &gid, &wish->near))
		fit += VERBS_FIT_SUBNET;
	return search->interfaces != NULL ? fit + common_bits(&gid, &wish->near) : fit;
}

static void
consider(const struct search *search, unsigned int number, const struct ibv_port_attr *port,
	 unsigned int index, bool given)
{
	struct ibv_gid_entry entry;
	unsigned int fit;

	if (ibv_query_gid_ex(search->dev->context, number, index, &entry, 0) != 0)
		return;
	fit = rate_gid(search, &entry, given);
	if (fit > search->best->fit)
		*search->best = (struct verbs_gid){entry, *port, fit};
}

/* Returns whether the search is to go on. */
static bool
search_port(const struct search *search, unsigned int number)
{
	const struct verbs_dev *dev = search->dev;
	uint64_t chosen = dev->options->gid;
	struct ibv_port_attr port;

	if (ibv_query_port(dev->context, number, &port) != 0)
		return false;
	if (port.state < IBV_PORT_ACTIVE && (number != dev->port || dev->base.env.siblings != NULL))
		return true;
	if (chosen != RDMSG_OPTION_AUTO || port.link_layer != IBV_LINK_LAYER_ETHERNET) {
		if (number != dev->port)
			return true;
		consider(search, number, &port, chosen == RDMSG_OPTION_AUTO ? 0 : chosen, true);
		return search->best->fit == 0;
	}
	/* An address vector has one byte for the index. */
	for (int i = 0; i < port.gid_tbl_len && i <= UINT8_MAX; i++) {
		consider(search, number, &port, i, false);
		if (search->best->fit >= search->perfect)
			return false;
	}
	return true;
}

bool
verbs_gid_find(const struct verbs_dev *dev, const struct verbs_gid_wish *wish,
	       struct verbs_gid *best)
{
	struct search search = {dev, wish, NULL, VERBS_FIT_EXACT, best};
	bool more;

	best->fit = 0;
	if (dev->base.env.siblings != NULL && getifaddrs(&search.interfaces) == 0)
		search.perfect += VERBS_FIT_SUBNET;
	more = search_port(&search, dev->port) && dev->options->port == RDMSG_OPTION_AUTO;
	for (unsigned int number = 1; more && number <= UINT8_MAX; number++)
		more = number == dev->port || search_port(&search, number);
	freeifaddrs(search.interfaces);
	return best->fit != 0;
}

unsigned int
verbs_count_active_ports(const struct verbs_dev *dev, unsigned int except)
{
	struct ibv_port_attr port;
	unsigned int count = 0;

	for (unsigned int number = 1;
	     number <= UINT8_MAX && ibv_query_port(dev->context, number, &port) == 0; number++)
		count += number != except && port.state >= IBV_PORT_ACTIVE &&
			 (dev->options->port == RDMSG_OPTION_AUTO || number == dev->port);
	return count;
}

bool
verbs_own_address(struct rdmsg_dev *base, int family, struct sockaddr_storage *address)
{
	const struct verbs_gid_wish wish = {.ipv4 = family == AF_INET};
	struct in6_addr gid;
	struct verbs_gid best;

	if (!verbs_gid_find(verbs_dev_of(base), &wish, &best) ||
	    best.port.link_layer != IBV_LINK_LAYER_ETHERNET)
		return false;
	memcpy(&gid, &best.entry.gid, sizeof(gid));
	verbs_gid_address(&best.entry, address);
	return address->ss_family == family && !is_link_local(&gid);
}

int
verbs_gid_yield(const struct verbs_dev *dev, const struct sockaddr_storage *address)
{
	const struct verbs_gid_wish wish = verbs_gid_wish_for(address);
	struct rdmsg_dev *const *siblings = dev->base.env.siblings;
	struct verbs_gid best;

	for (unsigned int i = 0; siblings != NULL && i < RDMSG_MAX_DEVICES; i++) {
		struct rdmsg_dev *other = siblings[i];

		/* No wrapper replaces that call, so it tells this driver's devices. */
		if (other != NULL && other != &dev->base &&
		    other->ops->own_address == verbs_own_address &&
		    verbs_gid_find(verbs_dev_of(other), &wish, &best) &&
		    best.fit >= VERBS_FIT_SUBNET)
			return rdmsg_fail(EHOSTUNREACH,
					  "The peer is reached through %s, and not %s: dial an "
					  "address on the network of %s to use that too.",
					  other->name, dev->base.name, dev->base.name);
	}
	return 0;
}
