/* SPDX-License-Identifier: BSD-3-Clause */
/* The choice of a port and a GID, and with siblings of a device, for an IP address. */
#ifndef RDMSG_VERBS_GID_H
#define RDMSG_VERBS_GID_H

#include <netinet/in.h>

#include "verbs.h"

/* A fit is a sum of these, and with siblings of the leading bits that `near` has in common. */
enum verbs_fit {
	VERBS_FIT_USABLE = 1,
	VERBS_FIT_EXACT = 1 << 8,
	VERBS_FIT_SUBNET = 1 << 9, /* only with siblings */
};

/* IPv4 addresses are mapped, as in a GID. */
struct verbs_gid_wish {
	struct in6_addr exact;
	uint32_t zone; /* of that, or 0 */
	struct in6_addr near;
	bool ipv4; /* what the GID must be */
};

struct verbs_gid {
	struct ibv_gid_entry entry;
	struct ibv_port_attr port;
	unsigned int fit;
};

/* For that very address, or else one near it. */
struct verbs_gid_wish verbs_gid_wish_for(const struct sockaddr_storage *address);
/* Finds the one that fits best. With siblings, a port that is down has none. */
bool verbs_gid_find(const struct verbs_dev *dev, const struct verbs_gid_wish *wish,
		    struct verbs_gid *best);
/* Of those in use, but for the one of that number. */
unsigned int verbs_count_active_ports(const struct verbs_dev *dev, unsigned int except);
/* Of a RoCE GID, with port 0. */
void verbs_gid_address(const struct ibv_gid_entry *entry, struct sockaddr_storage *address);
/* For a dial by a device that is not on the address's subnet: fails if a sibling is. */
int verbs_gid_yield(const struct verbs_dev *dev, const struct sockaddr_storage *address);
/* The contract's own_address(). */
bool verbs_own_address(struct rdmsg_dev *base, int family, struct sockaddr_storage *address);

#endif
