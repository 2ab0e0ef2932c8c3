/* SPDX-License-Identifier: BSD-3-Clause */
/* Spreads flows over a link's channels, and moves none that still has packets on the way. */
#include <netinet/in.h>

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_jhash.h>

#include "pkt/link.h"
#include "util/bytes.h"

#define VLAN_TAGS_MAX 2
#define PORTS_SIZE 4
/* Ethernet, the tags, IPv4 with all its options, and the ports. */
#define HEADERS_MAX (RTE_ETHER_HDR_LEN + VLAN_TAGS_MAX * RTE_VLAN_HLEN + 60 + PORTS_SIZE)
/* A flow that always has packets on their way is then held back, so that it can move. */
#define MOVE_PATIENCE_NS RDMSG_SECOND
#define GOLDEN_RATIO 0x9e3779b9u

/* rte_jhash() reads whole words, so every length here is a multiple of 4. */
static uint32_t
hash_words(const uint8_t *at, uint32_t length, uint32_t hash)
{
	uint32_t words[8];

	memcpy(words, at, length);
	return rte_jhash_32b(words, length / sizeof(*words), hash);
}

static uint32_t
with_ports(uint32_t hash, uint8_t protocol, const uint8_t *ip, uint32_t offset, uint32_t length)
{
	if (offset + PORTS_SIZE > length ||
	    (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP && protocol != IPPROTO_SCTP))
		return hash;
	return hash_words(ip + offset, PORTS_SIZE, hash);
}

static uint32_t
hash_ipv4(const uint8_t *ip, uint32_t length)
{
	uint32_t hash = hash_words(ip + offsetof(struct rte_ipv4_hdr, src_addr),
				   2 * sizeof(struct in_addr), 0);

	if (read_be16(ip + offsetof(struct rte_ipv4_hdr, fragment_offset)) &
	    (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK))
		return hash;
	return with_ports(hash, ip[offsetof(struct rte_ipv4_hdr, next_proto_id)], ip,
			  (ip[0] & RTE_IPV4_HDR_IHL_MASK) * RTE_IPV4_IHL_MULTIPLIER, length);
}

static uint32_t
hash_ipv6(const uint8_t *ip, uint32_t length)
{
	uint32_t hash = hash_words(ip + offsetof(struct rte_ipv6_hdr, src_addr),
				   2 * sizeof(struct in6_addr), 0);

	return with_ports(hash, ip[offsetof(struct rte_ipv6_hdr, proto)], ip,
			  sizeof(struct rte_ipv6_hdr), length);
}

/* Does not trust pkt_len, which the engine has yet to check. */
static uint32_t
gather_headers(const struct rte_mbuf *pkt, uint8_t copy[HEADERS_MAX], const uint8_t **headers)
{
	uint32_t length = 0;

	*headers = rte_pktmbuf_mtod(pkt, const uint8_t *);
	if (likely(pkt->nb_segs == 1 || pkt->data_len >= HEADERS_MAX))
		return pkt->data_len;
	for (unsigned int left = pkt->nb_segs; pkt != NULL && left > 0; pkt = pkt->next, left--) {
		uint32_t part = RTE_MIN(pkt->data_len, HEADERS_MAX - length);

		memcpy(copy + length, rte_pktmbuf_mtod(pkt, const void *), part);
		length += part;
	}
	*headers = copy;
	return length;
}

static uint32_t
flow_hash(const struct rte_mbuf *pkt)
{
	uint32_t length, offset = RTE_ETHER_HDR_LEN;
	uint8_t copy[HEADERS_MAX];
	const uint8_t *frame;
	uint16_t type;

	if (pkt->ol_flags & RTE_MBUF_F_RX_RSS_HASH)
		return pkt->hash.rss;
	length = gather_headers(pkt, copy, &frame);
	if (length < offset)
		return 0;
	type = read_be16(frame + offset - sizeof(type));
	for (unsigned int tags = 0; tags < VLAN_TAGS_MAX && offset + RTE_VLAN_HLEN <= length &&
				    (type == RTE_ETHER_TYPE_VLAN || type == RTE_ETHER_TYPE_QINQ);
	     tags++) {
		offset += RTE_VLAN_HLEN;
		type = read_be16(frame + offset - sizeof(type));
	}
	if (type == RTE_ETHER_TYPE_IPV4 && length - offset >= sizeof(struct rte_ipv4_hdr))
		return hash_ipv4(frame + offset, length - offset);
	if (type == RTE_ETHER_TYPE_IPV6 && length - offset >= sizeof(struct rte_ipv6_hdr))
		return hash_ipv6(frame + offset, length - offset);
	return hash_words(frame, 2 * RTE_ETHER_ADDR_LEN, 0);
}

/* Rendezvous hashing: a channel that comes or goes moves only its own share of the buckets. */
static struct channel *
find_home(struct rdmsg_pkt *link, uint32_t bucket)
{
	struct channel *channel, *home = NULL;
	uint32_t best = 0;

	LIST_EACH(channel, &link->channels) {
		uint32_t weight;

		if (!channel->sends || channel->state != CHANNEL_UP)
			continue;
		weight = rte_jhash_3words(channel->incarnation, channel->peer.lane,
					  channel->peer.route, bucket);
		if (weight >= best) {
			best = weight;
			home = channel;
		}
	}
	return home;
}

void
flows_assign(struct rdmsg_pkt *link)
{
	struct channel *channel, *last = NULL;
	unsigned int senders = 0;

	for (unsigned int i = 0; i < FLOW_BUCKETS; i++) {
		struct bucket *bucket = &link->buckets[i];

		if (link->only != NULL) {
			bucket->channel = link->only;
			bucket->sent_until = link->only->accepted;
		}
		bucket->home = find_home(link, i);
	}
	LIST_EACH(channel, &link->channels) {
		if (channel->sends) {
			last = channel;
			senders++;
		}
	}
	link->only = senders == 1 ? last : NULL;
	link->flows_stale = false;
	link->flows_assigned_ns = link->now_ns;
}

void
flows_forget(struct rdmsg_pkt *link, const struct channel *channel)
{
	if (!channel->sends)
		return;
	for (unsigned int i = 0; i < FLOW_BUCKETS; i++)
		if (link->buckets[i].channel == channel)
			link->buckets[i].channel = NULL;
	if (link->only == channel)
		link->only = NULL;
	link->flows_stale = true;
}

/* The answer is the same throughout a burst, or a packet could overtake one that was refused. */
static bool
may_move(struct rdmsg_pkt *link, const struct bucket *bucket)
{
	struct channel *channel = bucket->channel;

	if (channel == NULL)
		return true;
	if (channel->refreshed_in != link->bursts) {
		channel->refreshed_in = link->bursts;
		channel_refresh(link, channel);
	}
	return channel->delivered >= bucket->sent_until;
}

struct bucket *
flow_bucket(struct rdmsg_pkt *link, const struct rte_mbuf *pkt)
{
	/* The NIC chose the queue by the low bits of an RSS hash, so here those hardly vary. */
	struct bucket *bucket =
		&link->buckets[(uint64_t)(flow_hash(pkt) * GOLDEN_RATIO) * FLOW_BUCKETS >> 32];

	if (likely(bucket->channel == bucket->home))
		return bucket;
	if (may_move(link, bucket)) {
		bucket->channel = bucket->home;
		bucket->sent_until = 0;
	} else if (link->options.slow == SLOW_HOLD &&
		   link->now_ns - link->flows_assigned_ns >= MOVE_PATIENCE_NS) {
		return NULL;
	}
	return bucket;
}
