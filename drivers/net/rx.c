/* SPDX-License-Identifier: BSD-3-Clause */
/* The Rx burst: hands out the frames that a NIC would, in the shape that it would. */
#include <rte_ether.h>

#include "log.h"
#include "pkt/pad.h"
#include "queue.h"
#include "util/mbufs.h"

/* What NICs take beside the MTU. */
#define HEADER_AND_TAGS (RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN)

#define FILTER(queue, field) __atomic_load_n(&(queue)->filter->field, __ATOMIC_RELAXED)

const char *const rx_drop_names[RX_PASSED] = {
	[RX_TOO_LONG] = "rx_dropped_too_long",
	[RX_RUNT] = "rx_dropped_runt",
	[RX_FILTERED] = "rx_filtered",
};

static inline void
count(uint64_t *counter, uint64_t n)
{
	__atomic_store_n(counter, *counter + n, __ATOMIC_RELAXED);
}

static inline uint32_t
longest_frame(const struct queue *queue)
{
	uint32_t longest = FILTER(queue, mtu) + HEADER_AND_TAGS;

	return queue->scatters ? longest : RTE_MIN(longest, (uint32_t)queue->buffer_size);
}

static bool
is_for_us(const struct queue *queue, const struct rte_mbuf *frame)
{
	const struct rte_ether_addr *to = rte_pktmbuf_mtod(frame, const struct rte_ether_addr *);
	uint64_t mac = FILTER(queue, mac);

	if (rte_is_multicast_ether_addr(to))
		return FILTER(queue, all_multicast) || rte_is_broadcast_ether_addr(to);
	return memcmp(to, &mac, RTE_ETHER_ADDR_LEN) == 0;
}

static enum rx_verdict
judge(const struct queue *queue, struct rte_mbuf *frame)
{
	/* No NIC hands out a frame that is too short for another to send. */
	if (frame->pkt_len < RTE_ETHER_HDR_LEN ||
	    (frame->pkt_len < PAD_SHORTEST_SAFE && !pad_runt(frame)))
		return RX_RUNT;
	if (frame->pkt_len > longest_frame(queue))
		return RX_TOO_LONG;
	return FILTER(queue, promiscuous) || is_for_us(queue, frame) ? RX_PASSED : RX_FILTERED;
}

static void
log_first_drop(const struct queue *queue, enum rx_verdict verdict, const struct rte_mbuf *frame)
{
	uint32_t length = frame->pkt_len;
	uint16_t mtu = FILTER(queue, mtu);

	if (verdict == RX_RUNT)
		NET_LOG(WARNING, queue->port_name,
			"A frame of %u bytes is dropped, since it has no Ethernet header: see what "
			"the peer sends.",
			length);
	else if (verdict == RX_TOO_LONG && length - HEADER_AND_TAGS > mtu)
		NET_LOG(WARNING, queue->port_name,
			"A frame of %u bytes is dropped, since the MTU is %u: raise that, or lower "
			"the peer's.",
			length, mtu);
	else if (verdict == RX_TOO_LONG)
		NET_LOG(WARNING, queue->port_name,
			"A frame of %u bytes is dropped, since an mbuf holds %u: turn on the Rx "
			"offload SCATTER, or use larger mbufs.",
			length, queue->buffer_size);
	else
		NET_LOG(NOTICE, queue->port_name,
			"A frame is dropped, since it is for " RTE_ETHER_ADDR_PRT_FMT
			": turn on promiscuous mode to receive such frames.",
			RTE_ETHER_ADDR_BYTES(
				rte_pktmbuf_mtod(frame, const struct rte_ether_addr *)));
}

/* It came in pieces of the peer's smaller buffers, or behind metadata. */
static void
join_segments(struct rte_mbuf *frame)
{
	memmove(RTE_PTR_ADD(frame->buf_addr, RTE_PKTMBUF_HEADROOM), rte_pktmbuf_mtod(frame, void *),
		frame->data_len);
	frame->data_off = RTE_PKTMBUF_HEADROOM;
	rte_pktmbuf_linearize(frame);
}

/* Returns false, having freed it, if the frame is not to be handed out. */
static __rte_noinline bool
screen(struct queue *queue, struct rte_mbuf *frame)
{
	enum rx_verdict verdict = judge(queue, frame);

	if (verdict == RX_PASSED) {
		if (frame->nb_segs > 1 && frame->pkt_len <= queue->buffer_size)
			join_segments(frame);
		return true;
	}
	if (queue->rx.dropped[verdict] == 0)
		log_first_drop(queue, verdict, frame);
	count(&queue->rx.dropped[verdict], 1);
	rte_pktmbuf_free(frame);
	return false;
}

/* A frame for which the pool has no mbufs waits, and so holds the peer back. */
static __rte_noinline uint16_t
receive_copies(struct queue *queue, struct rte_mbuf **pkts, uint16_t n)
{
	uint16_t got = 0;

	for (uint16_t i = 0; i < n; i++) {
		if (queue->bounced == NULL) {
			struct rte_mbuf *frame;

			if (rdmsg_pkt_rx_burst(queue->link, &frame, 1) == 0)
				break;
			if (!screen(queue, frame))
				continue;
			queue->bounced = frame;
		}
		pkts[got] = rdmsg_mbuf_copy(queue->bounced, queue->pool);
		if (pkts[got] == NULL) {
			count(&queue->rx.no_mbuf, 1);
			break;
		}
		got++;
		rte_pktmbuf_free(queue->bounced);
		queue->bounced = NULL;
	}
	return got;
}

static inline uint16_t
hand_out(struct queue *queue, struct rte_mbuf **pkts, uint16_t n)
{
	const uint32_t spread = longest_frame(queue) - PAD_SHORTEST_SAFE;
	const bool filters = !FILTER(queue, promiscuous), keeps_port = queue->keeps_input_port;
	const uint16_t port_id = queue->port_id;
	uint64_t bytes = 0;
	uint16_t kept = 0;

	for (uint16_t i = 0; i < n; i++) {
		struct rte_mbuf *frame = pkts[i];

		if (unlikely(frame->pkt_len - PAD_SHORTEST_SAFE > spread || frame->nb_segs > 1 ||
			     filters) &&
		    !screen(queue, frame)) {
			pkts[i] = NULL;
			continue;
		}
		/* Programs index their tables with it, and a frame that its sender made has none.
		 */
		if (likely(!keeps_port) || frame->port == RTE_MBUF_PORT_INVALID)
			frame->port = port_id;
		bytes += frame->pkt_len;
		pkts[kept++] = frame;
	}
	count(&queue->rx.packets, kept);
	count(&queue->rx.bytes, bytes);
	return kept;
}

uint16_t
queue_rx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n)
{
	struct queue *queue = arg;

	if (!queue_claim_for_burst(queue))
		return 0;
	rdmsg_pkt_poll(queue->link, 0);
	n = likely(queue->bounce_pool == NULL) ? rdmsg_pkt_rx_burst(queue->link, pkts, n)
					       : receive_copies(queue, pkts, n);
	queue_unclaim(queue);
	return n > 0 ? hand_out(queue, pkts, n) : 0;
}
