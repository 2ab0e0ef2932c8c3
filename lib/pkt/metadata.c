/* SPDX-License-Identifier: BSD-3-Clause */
/* Carries an mbuf's fields and flags into a header, and back. */
#include <rte_byteorder.h>
#include <rte_errno.h>

#include "pkt/metadata.h"
#include "pkt/rdmsg_pkt.h"
#include "util/error.h"

struct wire_metadata {
	rte_le16_t flags;
	rte_le16_t port;
	rte_le32_t rss_hash;
	rte_le64_t timestamp;
	rte_le32_t original_length;
	rte_le16_t vlan_tci;
	rte_le16_t vlan_tci_outer;
	uint8_t reserved[8]; /* keeps the packet aligned to 32 bytes */
};

_Static_assert(sizeof(struct wire_metadata) == RDMSG_PKT_METADATA_SIZE, "doc/wire.md");

/* By their bit on the wire. The timestamp's flag is dynamic, and follows these. */
static const uint64_t static_flags[] = {
	RTE_MBUF_F_RX_RSS_HASH, RTE_MBUF_F_RX_VLAN,	     RTE_MBUF_F_RX_VLAN_STRIPPED,
	RTE_MBUF_F_RX_QINQ,	RTE_MBUF_F_RX_QINQ_STRIPPED,
};
#define WIRE_HAS_TIMESTAMP (1u << 5)

static struct {
	int timestamp_offset;
	int length_offset;
	uint64_t timestamp_flag;
	uint64_t length_flag; /* 0 until all are registered */
} dynamic;

#define TIMESTAMP(pkt) (*RTE_MBUF_DYNFIELD(pkt, dynamic.timestamp_offset, rte_mbuf_timestamp_t *))
#define ORIGINAL_LENGTH(pkt) (*RTE_MBUF_DYNFIELD(pkt, dynamic.length_offset, uint32_t *))

int
metadata_register(void)
{
	static const struct rte_mbuf_dynfield field = {
		.name = "rdmsg_dynfield_original_length",
		.size = sizeof(uint32_t),
		.align = __alignof__(uint32_t),
	};
	static const struct rte_mbuf_dynflag flag = {.name = "rdmsg_dynflag_original_length"};
	int bit;

	if (dynamic.length_flag != 0)
		return 0;
	dynamic.length_offset = rte_mbuf_dynfield_register(&field);
	bit = rte_mbuf_dynflag_register(&flag);
	if (dynamic.length_offset < 0 || bit < 0 ||
	    rte_mbuf_dyn_rx_timestamp_register(&dynamic.timestamp_offset,
					       &dynamic.timestamp_flag) != 0)
		return rdmsg_fail(ENOSPC, "Mbufs have no room for the dynamic fields of metadata: "
					  "register fewer others, or use metadata=off.");
	dynamic.length_flag = RTE_BIT64(bit);
	return 0;
}

void
rdmsg_pkt_set_original_length(struct rte_mbuf *pkt, uint32_t length)
{
	if (dynamic.length_flag == 0)
		return;
	ORIGINAL_LENGTH(pkt) = length;
	pkt->ol_flags |= dynamic.length_flag;
}

uint32_t
rdmsg_pkt_original_length(const struct rte_mbuf *pkt)
{
	if (pkt->ol_flags & dynamic.length_flag)
		return RTE_MAX(ORIGINAL_LENGTH(pkt), pkt->pkt_len);
	return pkt->pkt_len;
}

/* A field whose flag is clear holds something of an earlier packet, which must not travel. */
void
metadata_prepend(struct rte_mbuf *head, struct rte_mbuf *pkt)
{
	struct wire_metadata wire = {
		.port = rte_cpu_to_le_16(pkt->port),
		.original_length = rte_cpu_to_le_32(rdmsg_pkt_original_length(pkt)),
	};
	uint16_t flags = 0;

	for (unsigned int bit = 0; bit < RTE_DIM(static_flags); bit++)
		flags |= ((pkt->ol_flags & static_flags[bit]) != 0) << bit;
	if (pkt->ol_flags & RTE_MBUF_F_RX_RSS_HASH)
		wire.rss_hash = rte_cpu_to_le_32(pkt->hash.rss);
	if (pkt->ol_flags & RTE_MBUF_F_RX_VLAN)
		wire.vlan_tci = rte_cpu_to_le_16(pkt->vlan_tci);
	if (pkt->ol_flags & RTE_MBUF_F_RX_QINQ)
		wire.vlan_tci_outer = rte_cpu_to_le_16(pkt->vlan_tci_outer);
	if (pkt->ol_flags & dynamic.timestamp_flag) {
		flags |= WIRE_HAS_TIMESTAMP;
		wire.timestamp = rte_cpu_to_le_64(TIMESTAMP(pkt));
	}
	wire.flags = rte_cpu_to_le_16(flags);
	memcpy(rte_pktmbuf_mtod(head, void *), &wire, sizeof(wire));
	head->data_len = sizeof(wire);
	head->pkt_len = sizeof(wire) + pkt->pkt_len;
	head->nb_segs = 1 + pkt->nb_segs;
	head->next = pkt;
}

void
metadata_discard(struct rte_mbuf *head)
{
	head->next = NULL;
	head->nb_segs = 1;
	rte_pktmbuf_free_seg(head);
}

/* A first fragment is full and has 64 bytes or more, so a tagged Ethernet header stays whole. */
bool
metadata_strip(struct rte_mbuf *msg)
{
	struct wire_metadata wire;
	uint32_t original_length;
	uint16_t flags, port;

	if (msg->data_len < sizeof(wire))
		return false;
	memcpy(&wire, rte_pktmbuf_mtod(msg, const void *), sizeof(wire));
	rte_pktmbuf_adj(msg, sizeof(wire));
	original_length = rte_le_to_cpu_32(wire.original_length);
	if (original_length < msg->pkt_len)
		return false;
	if (original_length > msg->pkt_len)
		rdmsg_pkt_set_original_length(msg, original_length);

	/* Applications index their tables with the port. */
	port = rte_le_to_cpu_16(wire.port);
	msg->port = port < RTE_MAX_ETHPORTS ? port : RTE_MBUF_PORT_INVALID;
	msg->hash.rss = rte_le_to_cpu_32(wire.rss_hash);
	msg->vlan_tci = rte_le_to_cpu_16(wire.vlan_tci);
	msg->vlan_tci_outer = rte_le_to_cpu_16(wire.vlan_tci_outer);
	flags = rte_le_to_cpu_16(wire.flags);
	for (unsigned int bit = 0; bit < RTE_DIM(static_flags); bit++)
		if (flags & (1u << bit))
			msg->ol_flags |= static_flags[bit];
	if (flags & WIRE_HAS_TIMESTAMP) {
		TIMESTAMP(msg) = rte_le_to_cpu_64(wire.timestamp);
		msg->ol_flags |= dynamic.timestamp_flag;
	}
	return true;
}
