/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP: what rdma_cm would find out, namely the port, the GID and the path's terms. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "cm_tcp.h"

#define HOP_LIMIT 64
#define IPV4_LINK_LOCAL_PREFIX 0xa9fe

enum fit {
	UNFIT,
	ROUTABLE,
	EXACT,
};

struct search {
	struct in6_addr address; /* the socket's, as a GID */
	uint32_t zone;
	bool ipv4; /* what the GID must be */
	enum fit best;
	struct cm_tcp_source *source;
};

static struct search
search_for(const struct sockaddr_storage *local, struct cm_tcp_source *source)
{
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)local;
	struct search search = {.source = source};

	if (local->ss_family == AF_INET6) {
		search.address = v6->sin6_addr;
		search.zone = v6->sin6_scope_id;
	} else {
		search.address.s6_addr16[5] = UINT16_MAX;
		search.address.s6_addr32[3] = ((const struct sockaddr_in *)local)->sin_addr.s_addr;
	}
	search.ipv4 = IN6_IS_ADDR_V4MAPPED(&search.address);
	return search;
}

static bool
is_link_local(const struct in6_addr *gid)
{
	if (IN6_IS_ADDR_V4MAPPED(gid))
		return ntohs(gid->s6_addr16[6]) == IPV4_LINK_LOCAL_PREFIX;
	return IN6_IS_ADDR_LINKLOCAL(gid);
}

static enum fit
judge(const struct search *search, const struct ibv_gid_entry *entry)
{
	struct in6_addr gid;

	memcpy(&gid, &entry->gid, sizeof(gid));
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || IN6_IS_ADDR_V4MAPPED(&gid) != search->ipv4)
		return UNFIT;
	/* The VLANs of a port share its link-local address. */
	if (IN6_ARE_ADDR_EQUAL(&gid, &search->address) &&
	    (search->zone == 0 || search->zone == entry->ndev_ifindex))
		return EXACT;
	return is_link_local(&gid) ? UNFIT : ROUTABLE;
}

static void
consider(const struct verbs_dev *dev, struct search *search, enum fit fit,
	 const struct ibv_port_attr *port, const struct ibv_gid_entry *entry)
{
	const struct verbs_options *options = dev->options;
	struct cm_tcp_offer *offer = &search->source->offer;

	if (fit <= search->best)
		return;
	search->best = fit;
	search->source->port = entry->port_num;
	search->source->gid_index = entry->gid_index;
	*offer = (struct cm_tcp_offer){
		.network =
			entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? CM_TCP_ROCE_V2 : CM_TCP_ROCE_V1,
		.mtu = options->mtu != 0 ? RTE_MIN(options->mtu, port->active_mtu)
					 : port->active_mtu,
		.reads_in = dev->max_reads_in,
		.reads_out = dev->max_reads_out,
	};
	memcpy(&offer->gid, &entry->gid, sizeof(offer->gid));
	if (port->link_layer == IBV_LINK_LAYER_ETHERNET)
		return;
	offer->network = CM_TCP_INFINIBAND;
	offer->lid = port->lid;
	if (options->gid != RDMSG_OPTION_AUTO || (port->flags & IBV_QPF_GRH_REQUIRED))
		offer->flags = CM_TCP_NEEDS_GRH;
}

/* Returns false if there is no such port. The table is read each time, since it changes. */
static bool
search_port(const struct verbs_dev *dev, unsigned int number, struct search *search)
{
	uint64_t chosen = dev->options->gid;
	struct ibv_gid_entry entry;
	struct ibv_port_attr port;

	if (ibv_query_port(dev->context, number, &port) != 0)
		return false;
	if (number != dev->port && port.state < IBV_PORT_ACTIVE)
		return true;
	if (chosen != RDMSG_OPTION_AUTO || port.link_layer != IBV_LINK_LAYER_ETHERNET) {
		if (number == dev->port &&
		    ibv_query_gid_ex(dev->context, number, chosen == RDMSG_OPTION_AUTO ? 0 : chosen,
				     &entry, 0) == 0)
			consider(dev, search, EXACT, &port, &entry);
		return true;
	}
	/* An address vector has one byte for the index. */
	for (int i = 0; i < port.gid_tbl_len && i <= UINT8_MAX && search->best != EXACT; i++)
		if (ibv_query_gid_ex(dev->context, number, i, &entry, 0) == 0)
			consider(dev, search, judge(search, &entry), &port, &entry);
	return true;
}

static bool
search_ports(const struct verbs_dev *dev, struct search *search)
{
	search_port(dev, dev->port, search);
	if (dev->options->port != RDMSG_OPTION_AUTO)
		return search->best != UNFIT;
	for (unsigned int number = 1; number <= UINT8_MAX && search->best != EXACT; number++)
		if (number != dev->port && !search_port(dev, number, search))
			break;
	return search->best != UNFIT;
}

static int
fail_no_gid(const struct verbs_dev *dev, const char *family)
{
	if (verbs_lacks_descriptors())
		return verbs_fail(dev, EMFILE, "read its GIDs");
	if (dev->options->gid != RDMSG_OPTION_AUTO)
		return rdmsg_fail(EADDRNOTAVAIL,
				  "GID %" PRIu64 " of %s has gone: pick one that 'ibv_devinfo -v' "
				  "lists, or leave gid= out.",
				  dev->options->gid, dev->base.name);
	return rdmsg_fail(EADDRNOTAVAIL,
			  "%s has no routable RoCE v2 GID for %s: give its interface such an "
			  "address, or pick a GID from 'ibv_devinfo -v' with gid=.",
			  dev->base.name, family);
}

int
cm_tcp_find_source(const struct verbs_dev *dev, const struct sockaddr_storage *local,
		   const struct cm_tcp_offer *peer, struct cm_tcp_source *source)
{
	struct search search = search_for(local, source);

	if (peer != NULL && peer->network == CM_TCP_ROCE_V2)
		search.ipv4 = IN6_IS_ADDR_V4MAPPED(&peer->gid);
	if (!search_ports(dev, &search))
		return fail_no_gid(dev, search.ipv4 ? "IPv4" : "IPv6");
	source->offer.psn = dev->base.env.random(dev->base.env.arg) & CM_TCP_24_BITS;
	return 0;
}

int
cm_tcp_check_any_source(const struct verbs_dev *dev, const struct sockaddr_storage *local)
{
	struct cm_tcp_source source;
	struct search search = search_for(local, &source);

	if (search_ports(dev, &search))
		return 0;
	search.ipv4 = !search.ipv4;
	return search_ports(dev, &search) ? 0 : fail_no_gid(dev, "IPv4 or IPv6");
}

static const char *
network_name(const struct cm_tcp_offer *offer)
{
	switch (offer->network) {
	case CM_TCP_INFINIBAND:
		return "InfiniBand";
	case CM_TCP_ROCE_V1:
		return "RoCE v1";
	case CM_TCP_ROCE_V2:
		return IN6_IS_ADDR_V4MAPPED(&offer->gid) ? "RoCE v2 over IPv4"
							 : "RoCE v2 over IPv6";
	default:
		return "an unknown network";
	}
}

int
cm_tcp_check_network(const struct cm_tcp_offer *own, const struct cm_tcp_offer *peer)
{
	if (strcmp(network_name(own), network_name(peer)) == 0)
		return 0;
	return rdmsg_fail(ENETUNREACH,
			  "The peer is on %s and this end on %s: change dev=, port= or gid= at one "
			  "of them.",
			  network_name(peer), network_name(own));
}

struct verbs_path
cm_tcp_agree(const struct cm_tcp_source *source, const struct cm_tcp_offer *peer)
{
	const struct cm_tcp_offer *own = &source->offer;
	struct verbs_path path = {
		.port = source->port,
		.address = {.grh = {.sgid_index = source->gid_index, .hop_limit = HOP_LIMIT},
			    .dlid = own->network == CM_TCP_INFINIBAND ? peer->lid : 0,
			    .is_global = own->network != CM_TCP_INFINIBAND ||
					 ((own->flags | peer->flags) & CM_TCP_NEEDS_GRH),
			    .port_num = source->port},
		.mtu = RTE_MIN(own->mtu, peer->mtu),
		.peer_qp_num = peer->qp_num,
		.receive_psn = peer->psn,
		.reads_in = RTE_MIN(own->reads_in, peer->reads_out),
		.reads_out = RTE_MIN(own->reads_out, peer->reads_in),
		.send_psn = own->psn,
	};

	memcpy(&path.address.grh.dgid, &peer->gid, sizeof(peer->gid));
	return path;
}
