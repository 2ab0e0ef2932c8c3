/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP: what rdma_cm would find out, namely the port, the GID and the path's terms. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "cm_tcp.h"
#include "gid.h"

#define HOP_LIMIT 64

static void
describe_source(const struct verbs_dev *dev, const struct verbs_gid *gid,
		struct cm_tcp_source *source)
{
	const struct verbs_options *options = dev->options;
	const struct ibv_gid_entry *entry = &gid->entry;
	const struct ibv_port_attr *port = &gid->port;
	struct cm_tcp_offer *offer = &source->offer;

	*source = (struct cm_tcp_source){
		.port = entry->port_num, .gid_index = entry->gid_index, .fit = gid->fit};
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

static int
fail_no_gid(const struct verbs_dev *dev, const char *family)
{
	if (verbs_lacks_descriptors())
		return verbs_fail(dev, EMFILE, "read its GIDs");
	if (dev->base.env.siblings != NULL && verbs_count_active_ports(dev, 0) == 0)
		return rdmsg_fail(EADDRNOTAVAIL,
				  "The port of %s is down: bring its link up, and see 'rdma link'.",
				  dev->base.name);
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
	struct verbs_gid_wish wish = verbs_gid_wish_for(local);
	struct verbs_gid gid;

	if (peer != NULL)
		wish.near = peer->gid;
	if (peer != NULL && peer->network == CM_TCP_ROCE_V2)
		wish.ipv4 = IN6_IS_ADDR_V4MAPPED(&peer->gid);
	if (!verbs_gid_find(dev, &wish, &gid))
		return fail_no_gid(dev, wish.ipv4 ? "IPv4" : "IPv6");
	if (peer == NULL && gid.fit < VERBS_FIT_EXACT && verbs_gid_yield(dev, local) < 0)
		return -EHOSTUNREACH;
	describe_source(dev, &gid, source);
	source->offer.psn = dev->base.env.random(dev->base.env.arg) & CM_TCP_24_BITS;
	if (source->offer.network != CM_TCP_INFINIBAND)
		return 0;
	return cm_tcp_find_pkeys(dev, peer, gid.port.pkey_tbl_len, source);
}

int
cm_tcp_check_any_source(const struct verbs_dev *dev, const struct sockaddr_storage *local)
{
	struct verbs_gid_wish wish = verbs_gid_wish_for(local);
	struct verbs_gid gid;

	if (verbs_gid_find(dev, &wish, &gid))
		return 0;
	wish.ipv4 = !wish.ipv4;
	return verbs_gid_find(dev, &wish, &gid) ? 0 : fail_no_gid(dev, "IPv4 or IPv6");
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
	if (strcmp(network_name(own), network_name(peer)) != 0)
		return rdmsg_fail(
			ENETUNREACH,
			"The peer is on %s and this end on %s: change dev=, port= or gid= "
			"at one of them.",
			network_name(peer), network_name(own));
	if (own->network == CM_TCP_INFINIBAND && cm_tcp_shared_pkey(own, peer) < 0)
		return rdmsg_fail(
			ENETUNREACH,
			"The peer chose the P_Key %#x, which this end cannot use: give both "
			"the same pkey=.",
			peer->pkeys[0]);
	return 0;
}

struct verbs_path
cm_tcp_agree(const struct cm_tcp_source *source, const struct cm_tcp_offer *peer)
{
	const struct cm_tcp_offer *own = &source->offer;
	struct verbs_path path = {
		.port = source->port,
		.pkey_index = source->pkey_indexes[RTE_MAX(cm_tcp_shared_pkey(own, peer), 0)],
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
