/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's data path: sends, holds back or drops each packet, and counts it once. */
#include <rte_errno.h>

#include "pkt/link.h"
#include "pkt/metadata.h"
#include "util/mbufs.h"

#define CHUNK 64u

/* `why` is an errno of rdmsg_tx_burst(), or ENOBUFS. */
static void
drop(struct rdmsg_pkt *link, struct rte_mbuf **pkts, unsigned int n, int why)
{
	if (why == EINVAL) /* rdmsg_mbufs_free() would leave a wrong nb_segs in the pool */
		rte_pktmbuf_free_bulk(pkts, n);
	else
		rdmsg_mbufs_free(pkts, n);
	if (why == EAGAIN)
		PKT_COUNT(link, tx_dropped_slow, n);
	else if (why == EMSGSIZE)
		PKT_COUNT(link, tx_dropped_too_long, n);
	else if (why == EINVAL)
		PKT_COUNT(link, tx_dropped_malformed, n);
	else if (why == ENOBUFS)
		PKT_COUNT(link, tx_dropped_no_mbuf, n);
	else
		PKT_COUNT(link, tx_dropped_down, n);
}

static __rte_noinline unsigned int
send_with_metadata(struct rdmsg_pkt *link, rdmsg_conn_t conn, struct rte_mbuf **pkts,
		   unsigned int n)
{
	unsigned int sent = 0;

	while (sent < n) {
		unsigned int count = RTE_MIN(n - sent, CHUNK), taken;
		struct rte_mbuf *heads[CHUNK];
		uint64_t bytes = 0;

		if (rte_pktmbuf_alloc_bulk(link->tx_pool, heads, count) != 0) {
			rte_errno = ENOBUFS;
			break;
		}
		for (unsigned int i = 0; i < count; i++) {
			bytes += pkts[sent + i]->pkt_len;
			metadata_prepend(heads[i], pkts[sent + i]);
		}
		taken = rdmsg_tx_burst(link->worker, conn, heads, count);
		for (unsigned int i = taken; i < count; i++) {
			bytes -= pkts[sent + i]->pkt_len;
			metadata_discard(heads[i]);
		}
		PKT_COUNT(link, tx_bytes, bytes);
		sent += taken;
		if (taken < count)
			break;
	}
	return sent;
}

static __rte_noinline void
log_limit_once(struct rdmsg_pkt *link, struct channel *channel, const struct rte_mbuf *pkt)
{
	uint32_t overhead = link->options.metadata ? RDMSG_PKT_METADATA_SIZE : 0;
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	if (channel->limit_logged || rdmsg_conn_query(link->worker, channel->conn, &info) < 0)
		return;
	channel->limit_logged = true;
	PKT_LOG(link, WARNING,
		"lane %u: %s: Dropping packets of over %u bytes, the first of %u: set max_message "
		"to at least %u at both ends.",
		link->terms.lane, channel->address,
		info.max_message - RTE_MIN(info.max_message, overhead), pkt->pkt_len,
		pkt->pkt_len + overhead);
}

/* Returns how many were sent or can never be. If that is fewer than n, refused_for says why. */
static inline unsigned int
send_on(struct rdmsg_pkt *link, struct channel *channel, struct rte_mbuf **pkts, unsigned int n)
{
	unsigned int done = 0;

	do {
		unsigned int sent =
			link->options.metadata
				? send_with_metadata(link, channel->conn, pkts + done, n - done)
				: rdmsg_tx_burst(link->worker, channel->conn, pkts + done,
						 n - done);

		channel->accepted += sent;
		PKT_COUNT(link, tx_packets, sent);
		done += sent;
		if (likely(done == n))
			break;
		channel->refused_for = rte_errno;
		if (channel->refused_for != EMSGSIZE && channel->refused_for != EINVAL)
			break;
		if (channel->refused_for == EMSGSIZE)
			log_limit_once(link, channel, pkts[done]);
		drop(link, &pkts[done++], 1, channel->refused_for);
	} while (done < n);
	return done;
}

/* Offers those that share the first packet's channel. Clears their buckets, and the packets taken.
 */
static void
send_group(struct rdmsg_pkt *link, struct rte_mbuf **pkts, struct bucket **buckets, unsigned int n)
{
	struct channel *channel = buckets[0]->channel;
	const uint64_t before = channel != NULL ? channel->accepted : 0;
	struct rte_mbuf *group[CHUNK];
	unsigned int count = 0, done = 0;
	uint8_t places[CHUNK];

	for (unsigned int i = 0; i < n; i++) {
		if (buckets[i] != NULL && buckets[i]->channel == channel) {
			places[count] = i;
			group[count++] = pkts[i];
		}
	}
	if (channel != NULL && channel->refused_in != link->bursts) {
		done = send_on(link, channel, group, count);
		if (done < count)
			channel->refused_in = link->bursts;
	}
	for (unsigned int i = 0; i < count; i++) {
		if (i < done)
			buckets[places[i]]->sent_until = RTE_MIN(before + i + 1, channel->accepted);
		if (i < done || link->options.slow == SLOW_DROP)
			pkts[places[i]] = NULL;
		buckets[places[i]] = NULL;
	}
	if (link->options.slow == SLOW_DROP)
		drop(link, group + done, count - done,
		     channel != NULL ? channel->refused_for : ENOTCONN);
}

static __rte_noinline uint16_t
spread(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n)
{
	unsigned int kept = 0;

	link->bursts++;
	for (unsigned int start = 0; start < n; start += CHUNK) {
		unsigned int count = RTE_MIN(n - start, CHUNK);
		struct rte_mbuf *chunk[CHUNK];
		struct bucket *buckets[CHUNK];

		for (unsigned int i = 0; i < count; i++) {
			chunk[i] = pkts[start + i];
			buckets[i] = flow_bucket(link, chunk[i]);
		}
		for (unsigned int i = 0; i < count; i++) {
			if (buckets[i] != NULL)
				send_group(link, chunk + i, buckets + i, count - i);
			if (chunk[i] != NULL)
				pkts[kept++] = chunk[i];
		}
	}
	if (kept > 0)
		memmove(pkts + n - kept, pkts, kept * sizeof(struct rte_mbuf *));
	return n - kept;
}

uint16_t
rdmsg_pkt_tx_burst(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n)
{
	struct channel *channel = link->only;
	unsigned int done;

	if (unlikely(channel == NULL))
		return spread(link, pkts, n);
	done = send_on(link, channel, pkts, n);
	if (likely(done == n) || link->options.slow == SLOW_HOLD)
		return done;
	drop(link, pkts + done, n - done, channel->refused_for);
	return n;
}

void
rdmsg_pkt_drop(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n)
{
	drop(link, pkts, n, link->counters.conns > 0 ? EAGAIN : ENOTCONN);
}

static __rte_noinline uint16_t
strip_metadata(struct rdmsg_pkt *link, struct rte_mbuf **msgs, uint16_t n)
{
	uint64_t bytes = 0;
	uint16_t kept = 0;

	for (unsigned int i = 0; i < n; i++) {
		if (likely(metadata_strip(msgs[i]))) {
			bytes += msgs[i]->pkt_len;
			msgs[kept++] = msgs[i];
		} else {
			rte_pktmbuf_free(msgs[i]);
		}
	}
	PKT_COUNT(link, rx_bytes, bytes);
	PKT_COUNT(link, rx_dropped, n - kept);
	return kept;
}

uint16_t
rdmsg_pkt_rx_burst(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n)
{
	if (unlikely(link->terms.direction == RDMSG_PKT_SEND))
		return 0;
	n = rdmsg_rx_burst(link->worker, pkts, n);
	if (n == 0)
		return 0;
	if (link->options.metadata)
		n = strip_metadata(link, pkts, n);
	PKT_COUNT(link, rx_packets, n);
	return n;
}
